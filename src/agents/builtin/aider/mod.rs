//! Reads aider's history: `.aider.chat.history.md` in each project, a Markdown log in which each
//! launch of aider is one session.

mod edits;

use std::path::Path;

use anyhow::Result;
use jiff::{Timestamp, civil, tz::TimeZone};
use serde_json::json;

use crate::agents::api::wiring::{EntryFormat, Wiring, WiringEntry};
use crate::agents::api::{
    Agent, Discovery, Event, EvidenceGrade, Extent, Format, Framing, ListedSession, Reader, Source,
};
use crate::agents::kit::tool_calls;
use crate::model::{Role, TokenUsage};

pub const AGENT: Agent = Agent {
    home: &["~/.aider"],
    stores: &[
        "$DEJA_AIDER_ROOTS",
        "$AIDER_CHAT_HISTORY_FILE",
        "~/.aider.chat.history.md",
        "<projects>/.aider.chat.history.md",
    ],
    // A store that is a folder holds the user's projects.
    history_folders: &[],
    // aider has no sessions to choose from. It restores the project's whole log.
    resume_template: &["aider", "--restore-chat-history"],
    prompt_template: &["aider", "--message", "{prompt}"],
    wiring: WIRING,
    ..Agent::new("aider", "aider", &Aider, EvidenceGrade::Recorded, "0.86.2")
};

/// The commands that aider runs at each launch, to load deja's overview. Unlike `/run`, `/test`
/// asks no question when its command succeeds.
const STARTUP_COMMANDS: &str = "\
/test {command} hook-context --plain --no-input > .aider.deja.md
/read-only .aider.deja.md
";
/// aider has no hooks, but it can run a command whenever a reply has ended.
const SETTINGS: &str = "\
load: {previous}
notifications: true
notifications-command: \"{command} hook-stop --no-input\"";

const WIRING: Wiring = Wiring {
    hooks: &[
        WiringEntry {
            file: &["<home>/deja.commands"],
            format: EntryFormat::WholeFile("#", STARTUP_COMMANDS),
        },
        WiringEntry {
            file: &["~/.aider.conf.yml"],
            format: EntryFormat::YamlBlock("hooks", SETTINGS),
        },
    ],
    ..Wiring::NONE
};

const LOG_FILE: &str = ".aider.chat.history.md";
/// Each launch starts with this heading, followed by the local time.
const LAUNCH_PREFIX: &str = "# aider chat started at ";
/// Each line of a prompt starts with this.
const PROMPT_MARKER: &str = "####";
/// The number of hexadecimal digits in the id that deja gives a launch.
const ID_LENGTH: usize = 16;
/// The slash commands that count as prompts. The others only configure aider.
const CONVERSATION_COMMANDS: &[&str] = &[
    "ask",
    "code",
    "architect",
    "context",
    "help",
    "run",
    "test",
    "git",
    "web",
];

/// aider's Markdown log format.
pub struct Aider;

impl Format for Aider {
    fn version(&self) -> u32 {
        3
    }

    fn discover(&self, store: &Path, discovery: &mut Discovery) {
        match store.metadata() {
            Ok(meta) if meta.is_dir() => {
                discovery.walk_files(store, 2, &|name, entry, discovery| {
                    if name == LOG_FILE {
                        discovery.add_unlisted(entry.path(), entry.metadata());
                    }
                })
            }
            meta => discovery.add_unlisted(store.to_owned(), meta),
        }
    }

    /// Lists the launches that have a prompt. A launch has no id, so it gets a hash of its lines up
    /// to the first prompt, which stays the same when the launch goes on or the project moves.
    fn list_sessions(&self, file: &Source) -> Result<Vec<ListedSession>> {
        let mut launches: Vec<ListedSession> = Vec::new();
        let (mut offset, mut hasher) = (0, blake3::Hasher::new());
        file.for_each_line(|line| {
            let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
            // A log whose start was cut off begins in the middle of a launch.
            if launches.is_empty() || text.starts_with(LAUNCH_PREFIX.as_bytes()) {
                hasher.reset();
                launches.push(ListedSession {
                    id: String::new(),
                    extent: Extent::StartingAt(offset),
                    size: 0,
                    stamp: 0,
                });
            }
            offset += line.len() as u64;
            if let Some(launch) = launches.last_mut() {
                launch.size += line.len() as u64;
                launch.stamp = xxhash_rust::xxh3::xxh3_64_with_seed(line, launch.stamp);
                if launch.id.is_empty() {
                    hasher.update(text.trim_ascii());
                    if text.starts_with(PROMPT_MARKER.as_bytes()) {
                        launch.id = hasher.finalize().to_hex()[..ID_LENGTH].to_owned();
                    }
                }
            }
            Ok(())
        })?;
        launches.retain(|launch| !launch.id.is_empty());
        Ok(launches)
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::TextLines
    }

    fn new_reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(AiderReader::default()))
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        let project = self.base_folder(source).to_string_lossy();
        events.push(Event::Directory(project.into_owned()));
        Ok(())
    }
}

/// Turns the lines of one launch into events.
#[derive(Default)]
struct AiderReader {
    /// When the launch started, which is the only time that aider records.
    time: Option<Timestamp>,
    model: String,
    /// Whether aider's own lines end with two spaces, which tells them from a reply's headings and
    /// quotes. They do unless an editor has trimmed the file.
    uses_trailing_spaces: Option<bool>,
    prompt_lines: Vec<String>,
    reply_lines: Vec<String>,
    /// Whether the current line is inside a block of the model's thinking.
    is_thinking: bool,
    /// The last reply that was emitted, which holds the edits that aider reports afterwards.
    last_reply: String,
    /// The last prompt that was emitted, until it has been answered.
    last_prompt: String,
    turn_count: usize,
    /// The turns whose edits were committed, which `/undo` takes back one by one.
    committed_turns: Vec<usize>,
}

impl AiderReader {
    /// Collects a line of the model's reply, unless it is part of the model's thinking.
    fn read_reply_line(&mut self, line: &str, events: &mut Vec<Event>) {
        if line.starts_with("<thinking-content-") {
            self.is_thinking = true;
        } else if line.starts_with("</thinking-content-") {
            self.is_thinking = false;
        } else if self.is_thinking {
            events.push(Event::Ignored("thinking"));
        } else if self.turn_count > 0 {
            self.reply_lines.push(line.to_owned());
        } else if !line.trim().is_empty() {
            events.push(Event::Ignored("output before the first prompt"));
        }
    }

    /// Starts a turn with the collected prompt, unless it is empty, a setup command or a repeat.
    fn flush_prompt(&mut self, events: &mut Vec<Event>) {
        let prompt = std::mem::take(&mut self.prompt_lines).join("\n");
        let command = prompt
            .strip_prefix('/')
            .and_then(|rest| rest.split_whitespace().next());
        let is_setup = command
            .is_some_and(|name| !name.contains('/') && !CONVERSATION_COMMANDS.contains(&name));
        // Commands such as `/ask` log their question a second time.
        let is_echo = self.last_prompt.starts_with('/')
            && (self.last_prompt.split_once(' ')).is_some_and(|(_, words)| words == prompt);
        // An answer of "all" or "skip all" is logged like a prompt for each later question.
        let is_confirmation =
            !prompt.contains('\n') && prompt.contains(" (Y)es/(N)o") && prompt.contains("]: ");
        if prompt.is_empty() {
            return;
        }
        if prompt == "<blank>" || is_setup || is_echo || is_confirmation {
            events.push(Event::Ignored("commands and confirmations"));
            return;
        }
        self.turn_count += 1;
        events.push(Event::TurnStarted(None));
        events.extend(Event::text_message(Role::User, &prompt, self.time));
        self.last_prompt = prompt;
    }

    /// Emits the collected reply.
    fn flush_reply(&mut self, events: &mut Vec<Event>) {
        let reply = std::mem::take(&mut self.reply_lines).join("\n");
        self.is_thinking = false;
        if !reply.trim().is_empty() {
            events.extend(Event::text_message(
                Role::Assistant,
                reply.trim(),
                self.time,
            ));
            self.last_reply = reply;
            self.last_prompt.clear();
        }
    }

    /// Reads one of aider's status lines, which start with `>` and report edits, commands and
    /// tokens.
    fn read_notice(&mut self, line: &str, events: &mut Vec<Event>) {
        let (first_word, rest) = line.split_once(' ').unwrap_or_default();
        let call =
            |tool, args| Event::Message(tool_calls::call_message(tool, None, args, self.time));
        if let Some(path) = line.strip_prefix("Applied edit to ") {
            let (tool, args) = edits::applied_edit(&self.last_reply, path);
            events.push(call(tool, args));
        } else if let Some(model) = line
            .strip_prefix("Main model: ")
            .or(line.strip_prefix("Model: "))
            .or(line.strip_prefix("Models: "))
        {
            self.model = model.split(' ').next().unwrap_or_default().to_owned();
        } else if first_word == "Running" && self.turn_count > 0 {
            events.push(call("shell", json!({"command": rest})));
        } else if first_word == "Tokens:" {
            events.push(Event::Usage(self.model.clone(), parse_token_counts(rest)));
        } else if first_word == "Commit" {
            self.committed_turns.extend(self.turn_count.checked_sub(1));
        } else if first_word == "Removed:" {
            events.extend(
                self.committed_turns
                    .pop()
                    .map(|turn| Event::TurnUndone(turn, true)),
            );
        } else if let Some(version) = line.strip_prefix("Aider v") {
            events.push(Event::ClientVersion(version.to_owned()));
        } else {
            events.push(Event::Ignored("status lines"));
        }
    }
}

impl Reader for AiderReader {
    fn read(&mut self, line: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        if let Some(time) = line.strip_prefix(LAUNCH_PREFIX) {
            let local = time.trim().parse::<civil::DateTime>();
            self.time = local.and_then(|t| TimeZone::system().to_timestamp(t)).ok();
            return Ok(());
        }
        let after_marker = |marker: &str| {
            let rest = line.trim_end().strip_prefix(marker)?;
            rest.strip_prefix(' ').or(rest.is_empty().then_some(rest))
        };
        let (prompt, notice, has_trailing_spaces) = (
            after_marker(PROMPT_MARKER),
            after_marker(">"),
            line.ends_with("  "),
        );
        // The first marked line shows whether the file has kept its trailing spaces.
        let is_from_aider = prompt.or(notice).is_some()
            && (has_trailing_spaces
                || !*self.uses_trailing_spaces.get_or_insert(has_trailing_spaces));
        if is_from_aider {
            self.uses_trailing_spaces.get_or_insert(has_trailing_spaces);
            self.flush_reply(events);
        }
        match (prompt, notice) {
            (Some(text), _) if is_from_aider => self.prompt_lines.push(text.to_owned()),
            (_, Some(text)) if is_from_aider => {
                self.flush_prompt(events);
                self.read_notice(text, events);
            }
            _ => {
                self.flush_prompt(events);
                self.read_reply_line(line, events);
            }
        }
        Ok(())
    }

    fn finish(&mut self, events: &mut Vec<Event>) {
        self.flush_prompt(events);
        self.flush_reply(events);
    }
}

/// Parses a line such as `2.4k sent, 1k cache hit, 100 received.` aider rounds these counts.
fn parse_token_counts(line: &str) -> TokenUsage {
    let count = |label: &str| {
        let number = line.split_once(label)?.0.rsplit(' ').next()?;
        let (digits, unit) = number.strip_suffix('k').map_or((number, 1.0), |n| (n, 1e3));
        Some((digits.parse::<f64>().ok()? * unit).round() as u64)
    };
    let [sent, cache_read, cache_write, output] =
        [" sent", " cache hit", " cache write", " received"].map(|text| count(text).unwrap_or(0));
    TokenUsage {
        output,
        ..TokenUsage::from_total_input(sent, cache_read, cache_write)
    }
}
