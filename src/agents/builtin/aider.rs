//! aider: `.aider.chat.history.md` in each project, a Markdown log of every launch.

use std::path::Path;

use anyhow::Result;
use jiff::{Timestamp, civil, tz::TimeZone};
use serde_json::json;

use crate::agents::api::wiring::{EntryFormat, Wiring, WiringEntry};
use crate::agents::kit::tool_calls;
use crate::agents::{
    Agent, Discovery, Event, EvidenceGrade, Extent, Format, Framing, ListedSession, Reader, Source,
};
use crate::model::{Role, TokenUsage};

pub const AGENT: Agent = Agent {
    home: &["~/.aider"],
    stores: &[
        "$DEJA_AIDER_ROOTS",
        "$AIDER_CHAT_HISTORY_FILE",
        "~/.aider.chat.history.md",
        "<projects>/.aider.chat.history.md",
    ],
    // It knows no sessions, and restores the project's whole log.
    resume_template: &["aider", "--restore-chat-history"],
    prompt_template: &["aider", "--message", "{prompt}"],
    wiring: WIRING,
    ..Agent::new("aider", "aider", &Aider, EvidenceGrade::Recorded, "0.86.2")
};

/// Run at each launch. Unlike `/run`, `/test` asks no question when its command succeeds.
const COMMANDS: &str = "\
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
            format: EntryFormat::WholeFile("#", COMMANDS),
        },
        WiringEntry {
            file: &["~/.aider.conf.yml"],
            format: EntryFormat::YamlBlock("hooks", SETTINGS),
        },
    ],
    ..Wiring::NONE
};

const LOG: &str = ".aider.chat.history.md";
const LAUNCH: &str = "# aider chat started at ";
const PROMPT: &str = "####";
/// The commands that carry the user's words or work. The others only set aider up.
const SAYING: &[&str] = &[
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

pub struct Aider;

impl Format for Aider {
    fn discover(&self, store: &Path, found: &mut Discovery) {
        match store.metadata() {
            Ok(meta) if meta.is_dir() => found.walk_files(store, 2, &|name, entry, found| {
                if name == LOG {
                    found.add_unlisted(entry.path(), entry.metadata());
                }
            }),
            meta => found.add_unlisted(store.to_owned(), meta),
        }
    }

    /// A launch has no id. It gets one from its lines up to the first prompt, which stays the
    /// same when the launch goes on or the project moves.
    fn list_sessions(&self, file: &Source) -> Result<Vec<ListedSession>> {
        let mut launches: Vec<ListedSession> = Vec::new();
        let (mut offset, mut hasher) = (0, blake3::Hasher::new());
        file.for_each_line(|line| {
            let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
            if text.starts_with(LAUNCH.as_bytes()) {
                hasher.reset();
                launches.push(ListedSession {
                    id: String::new(),
                    extent: Extent::From(offset),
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
                    if text.starts_with(PROMPT.as_bytes()) {
                        launch.id = hasher.finalize().to_hex()[..16].to_owned();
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
        Ok(Box::new(Launch::default()))
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        let project = self.base_folder(source).to_string_lossy();
        events.push(Event::Directory(project.into_owned()));
        Ok(())
    }
}

#[derive(Default)]
struct Launch {
    /// The only time that aider records.
    time: Option<Timestamp>,
    model: String,
    /// aider ends its own lines with two spaces, which tells them from a reply's headings and
    /// quotes, unless an editor has trimmed the file.
    has_breaks: Option<bool>,
    prompt: Vec<String>,
    reply: Vec<String>,
    thinking: bool,
    /// The last reply and the last prompt that were reported.
    answered: String,
    asked: String,
    turns: usize,
    /// The turns whose edits were committed, which `/undo` takes back one by one.
    committed: Vec<usize>,
}

impl Launch {
    fn flush_prompt(&mut self, events: &mut Vec<Event>) {
        let prompt = std::mem::take(&mut self.prompt).join("\n");
        let command = prompt
            .strip_prefix('/')
            .and_then(|p| p.split_whitespace().next());
        let is_setup = command.is_some_and(|name| !name.contains('/') && !SAYING.contains(&name));
        // `/ask` and its like log the question again.
        let is_echo = self.asked.starts_with('/')
            && (self.asked.split_once(' ')).is_some_and(|(_, words)| words == prompt);
        if prompt.is_empty() || prompt == "<blank>" || is_setup || is_echo {
            return;
        }
        self.turns += 1;
        events.push(Event::TurnStarted(None));
        events.extend(Event::text_message(Role::User, &prompt, self.time));
        self.asked = prompt;
    }

    fn flush_reply(&mut self, events: &mut Vec<Event>) {
        let reply = std::mem::take(&mut self.reply).join("\n");
        self.thinking = false;
        if !reply.trim().is_empty() {
            events.extend(Event::text_message(
                Role::Assistant,
                reply.trim(),
                self.time,
            ));
            (self.answered, self.asked) = (reply, String::new());
        }
    }

    /// One of aider's own lines.
    fn notice(&mut self, line: &str, events: &mut Vec<Event>) {
        let (first, rest) = line.split_once(' ').unwrap_or_default();
        let call =
            |tool, args| Event::Message(tool_calls::call_message(tool, None, args, self.time));
        if let Some(path) = line.strip_prefix("Applied edit to ") {
            let edits = edits(&self.answered, path);
            events.push(call("edit", json!({"path": path, "edits": edits})));
        } else if let Some(model) = line
            .strip_prefix("Main model: ")
            .or(line.strip_prefix("Model: "))
        {
            self.model = model.split(' ').next().unwrap_or_default().to_owned();
        } else if first == "Running" && self.turns > 0 {
            events.push(call("shell", json!({"command": rest})));
        } else if first == "Tokens:" {
            events.push(Event::Usage(self.model.clone(), tokens(rest)));
        } else if first == "Commit" {
            self.committed.extend(self.turns.checked_sub(1));
        } else if first == "Removed:" {
            events.extend(
                self.committed
                    .pop()
                    .map(|turn| Event::TurnUndone(turn, true)),
            );
        }
    }
}

impl Reader for Launch {
    fn read(&mut self, line: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        if let Some(time) = line.strip_prefix(LAUNCH) {
            let local = time.trim().parse::<civil::DateTime>();
            self.time = local.and_then(|t| TimeZone::system().to_timestamp(t)).ok();
            return Ok(());
        }
        let marked = |mark: &str| {
            let rest = line.trim_end().strip_prefix(mark)?;
            rest.strip_prefix(' ').or(rest.is_empty().then_some(rest))
        };
        let (prompt, notice, has_break) = (marked(PROMPT), marked(">"), line.ends_with("  "));
        let is_own = prompt.or(notice).is_some()
            && (has_break || !*self.has_breaks.get_or_insert(has_break));
        if is_own {
            self.has_breaks.get_or_insert(has_break);
            self.flush_reply(events);
        }
        match (prompt, notice) {
            (Some(text), _) if is_own => self.prompt.push(text.to_owned()),
            (_, Some(text)) if is_own => {
                self.flush_prompt(events);
                self.notice(text, events);
            }
            _ => {
                self.flush_prompt(events);
                if line.starts_with("<thinking-content-") || line.starts_with("</thinking-content-")
                {
                    self.thinking = !line.starts_with("</");
                } else if !self.thinking && self.turns > 0 {
                    self.reply.push(line.to_owned());
                }
            }
        }
        Ok(())
    }

    fn finish(&mut self, events: &mut Vec<Event>) {
        self.flush_prompt(events);
        self.flush_reply(events);
    }
}

/// The SEARCH/REPLACE blocks for one file. Each follows its file's name and a fence.
fn edits(reply: &str, path: &str) -> Vec<serde_json::Value> {
    let pieces: Vec<_> = reply.split("<<<<<<< SEARCH\n").collect();
    let mut file = "";
    let edit = |pair: &[&str]| {
        let (before, block) = (pair[0], pair[1]);
        let mut names = before
            .lines()
            .rev()
            .take(3)
            .map(|l| l.trim_matches(['`', '*', ' ']));
        if names.any(|name| name == path) {
            file = path;
        } else if !before.trim_end().ends_with(">>>>>>> REPLACE") {
            file = "";
        }
        let (old, new) = block
            .split_once(">>>>>>> REPLACE")?
            .0
            .split_once("=======\n")?;
        (file == path).then(|| json!({"old_string": old, "new_string": new}))
    };
    pieces.windows(2).filter_map(edit).collect()
}

/// `2.4k sent, 1k cache hit, 100 received.` aider rounds them.
fn tokens(line: &str) -> TokenUsage {
    let count = |label: &str| {
        let number = line.split_once(label)?.0.rsplit(' ').next()?;
        let (digits, unit) = number.strip_suffix('k').map_or((number, 1.0), |n| (n, 1e3));
        Some((digits.parse::<f64>().ok()? * unit).round() as u64)
    };
    let [sent, hit, written, output] =
        [" sent", " cache hit", " cache write", " received"].map(|l| count(l).unwrap_or(0));
    TokenUsage {
        output,
        ..TokenUsage::from_total_input(sent, hit, written)
    }
}
