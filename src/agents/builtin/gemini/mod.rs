//! Reads Gemini CLI's sessions: `tmp/<project>/chats/session-*.jsonl`, a log of changes to a list
//! of messages. Older releases kept that list in one JSON document.

mod project;
mod prompts;

use std::collections::{HashSet, VecDeque};
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::agents::api::wiring::{
    self, EntryFormat, Hook, HookConfig, HookFormat, HookGroups, JsonServer, SHARED_SKILLS, Wiring,
};
use crate::agents::api::{
    Agent, Discovery, Event, EvidenceGrade, Format, Framing, ListedSession, Reader, Source, hash_id,
};
use crate::agents::kit::content::Content;
use crate::agents::kit::google_parts::{self, GooglePart};
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::tool_calls;
use crate::model::{Role, SessionKind, TokenUsage};
use crate::util::files;

use project::ProjectHash;

pub const AGENT: Agent = Agent {
    home: &["$GEMINI_CLI_HOME/.gemini", "~/.gemini"],
    stores: &["$DEJA_GEMINI_ROOT", "<home>"],
    accepts_restored_files: true,
    resume_template: &["gemini", "--resume", "{id}"],
    prompt_template: &["gemini", "--prompt-interactive", "{prompt}"],
    wiring: WIRING,
    ..Agent::new(
        "gemini",
        "Gemini CLI",
        &Gemini,
        EvidenceGrade::Recorded,
        "0.72.0",
    )
};

/// The entry that registers deja's MCP server in `settings.json`. Qwen Code uses it too.
pub const SERVER: wiring::WiringEntry = wiring::WiringEntry {
    file: &["<home>/settings.json"],
    format: EntryFormat::JsonServer(JsonServer {
        allows_comments: true,
        ..JsonServer::STANDARD
    }),
};

const WIRING: Wiring = Wiring {
    mcp: &[SERVER],
    hooks: &[wiring::WiringEntry {
        file: SERVER.file,
        format: EntryFormat::Hooks(HookConfig {
            format: HookFormat::Groups(HookGroups {
                off_switch: Some((&["hooksConfig", "enabled"], false)),
                allows_comments: true,
                ..HookGroups::STANDARD
            }),
            timeout_unit: Duration::from_millis(1),
            wanted: &[
                // The overview uses BeforeAgent, because SessionStart's text is put in front of the
                // prompt, and resuming then drops that prompt.
                Hook::on("BeforeAgent", "hook-context --once"),
                Hook::on("BeforeAgent", "hook-prompt"),
                Hook::on("AfterTool", "hook-tool-after"),
                Hook::on("AfterAgent", "hook-stop"),
                Hook::on("SessionEnd", "hook-session-end"),
            ],
            ..HookConfig::STANDARD
        }),
    }],
    skills: SHARED_SKILLS,
    legacy: &[wiring::WiringEntry {
        file: &["<home>/extensions/deja/hooks/hooks.json"],
        format: EntryFormat::Hooks(HookConfig::STANDARD),
    }],
    legacy_guidance: &["<home>/GEMINI.md"],
    ..Wiring::NONE
};

/// The fixed replies that Gemini CLI writes in the model's name, at the start and after a compaction.
const ACKNOWLEDGEMENTS: &[&str] = &[
    "Got it. Thanks for the context!",
    "Got it. Thanks for the additional context!",
];
/// A message is written again only while its tools run, so remembering this many items is enough.
const MAX_RECENT_ITEMS: usize = 256;
/// The session's id is looked for in this many bytes at the start of its file.
const HEADER_BYTES: u64 = 4096;

/// Gemini CLI's session format.
pub struct Gemini;

/// Returns the parent of a subagent, whose file is in a folder that is named after the parent.
fn parent_session_id(source: &Source) -> Option<&str> {
    let folder = source.log.parent()?.file_name()?.to_str()?;
    (folder != "chats").then_some(folder)
}

/// Reads the session's id from inside a file, because the file's name has only its start.
fn read_session_id(file: &Path) -> Result<Option<String>> {
    let mut start = Vec::new();
    File::open(file)?
        .take(HEADER_BYTES)
        .read_to_end(&mut start)?;
    let start = String::from_utf8_lossy(&start);
    let field = start.split_once("\"sessionId\"");
    let id = field.and_then(|(_, rest)| Some(rest.split_once('"')?.1.split_once('"')?.0));
    Ok(id.map(str::to_owned))
}

/// Splits the name `session-<minute>-<start of id>` into the minute and the start of the id.
fn parse_file_name(file: &Path) -> Option<(&str, &str)> {
    file.file_stem()?
        .to_str()?
        .strip_prefix("session-")?
        .rsplit_once('-')
}

/// Returns the minute in a file's name, if an earlier file beside it has the same session id.
/// Early releases start a new file under the same id when they compress a chat.
fn continuation_minute<'a>(file: &'a Path, id: &str) -> Option<&'a str> {
    let (minute, id_start) = parse_file_name(file)?;
    let is_earlier_part = |other: &Path| {
        parse_file_name(other).is_some_and(|(time, start)| start == id_start && time < minute)
            && read_session_id(other).is_ok_and(|other_id| other_id.as_deref() == Some(id))
    };
    let mut siblings = file.parent()?.read_dir().ok()?.flatten();
    siblings
        .any(|entry| is_earlier_part(&entry.path()))
        .then_some(minute)
}

impl Format for Gemini {
    fn version(&self) -> u32 {
        2
    }

    fn discover(&self, store: &Path, discovery: &mut Discovery) {
        discovery.for_each_entry(&store.join("tmp"), |project, discovery| {
            discovery.walk_files(&project.join("chats"), 1, &|name, entry, discovery| {
                // Resuming a JSON document copies it into a log beside it, which then replaces it.
                let is_document =
                    || name.ends_with(".json") && !entry.path().with_extension("jsonl").exists();
                if name.ends_with(".jsonl") || is_document() {
                    discovery.add_unlisted(entry.path(), entry.metadata());
                }
            });
        });
    }

    /// Gemini CLI copies a hashed folder to one with a readable name, and continues in the copy.
    fn rank(&self, source: &Source) -> usize {
        usize::from(ProjectHash::of_folder(self.base_folder(source)).is_some())
    }

    /// A file that continues an earlier one is a session of its own, with the id `<id>-<minute>`.
    fn list_sessions(&self, file: &Source) -> Result<Vec<ListedSession>> {
        let name = file.log.file_stem().unwrap_or_default().to_string_lossy();
        let mut id = read_session_id(&file.log)?.unwrap_or_else(|| name.into_owned());
        if let Some(minute) = continuation_minute(&file.log, &id) {
            id = format!("{id}-{minute}");
        }
        Ok(vec![ListedSession::whole_file(&id, file)])
    }

    fn framing(&self, source: &Source) -> Framing {
        match source.log.extension() {
            Some(extension) if extension == "json" => Framing::JsonDocument(&["messages"]),
            _ => Framing::AppendOnlyLog,
        }
    }

    fn new_reader(&self, source: &Source, saved_state: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        let saved_state = saved_state.map(postcard::from_bytes).transpose()?;
        Ok(Box::new(GeminiReader {
            is_subagent: parent_session_id(source).is_some(),
            is_resumed: saved_state.is_some(),
            emitted: saved_state.unwrap_or_default(),
            prompt_hashes: Vec::new(),
            session_id: source.id.clone(),
            seen_messages: HashSet::new(),
            unresolved_project: ProjectHash::of_folder(self.base_folder(source)),
        }))
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        events.extend(
            parent_session_id(source).map(|id| Event::Parent(SessionKind::Subagent, id.to_owned())),
        );
        let chats = self.base_folder(source);
        let root = files::read_text_or_empty(&chats.with_file_name(".project_root"))?;
        let listed = || ProjectHash::of_folder(chats)?.find_in_home(chats.ancestors().nth(3)?);
        let root = Some(root.trim().to_owned()).filter(|root| !root.is_empty());
        events.extend(root.or_else(listed).map(Event::Directory));
        Ok(())
    }

    fn base_folder<'a>(&self, source: &'a Source) -> &'a Path {
        let chats = source.log.ancestors().find(|f| f.ends_with("chats"));
        chats.unwrap_or(&source.log)
    }
}

/// A message, or a change to the session. `$patch` records are ignored, because compaction and
/// resuming use them to remove messages that were really part of the conversation.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct GeminiRecord {
    id: String,
    #[serde(rename = "type")]
    kind: String,
    timestamp: LenientTime,
    content: Content<GooglePart>,
    /// The prompt as the user saw it, if that differs from what the model was sent.
    display_content: Option<Content<GooglePart>>,
    model: Option<String>,
    tokens: Option<GeminiUsage>,
    tool_calls: Option<Vec<GeminiToolCall>>,
    summary: Option<String>,
    #[serde(rename = "$set")]
    set: Option<MetadataUpdate>,
    /// The id of the prompt that the user rewound to.
    #[serde(rename = "$rewindTo")]
    rewind_to: Option<String>,
    /// Only the header has this field and the next.
    session_id: Option<String>,
    #[serde(rename = "kind")]
    session_kind: Option<String>,
}

/// A message whose content has been reduced to its text.
struct GeminiMessage {
    /// What the user typed, or what the model said.
    text: String,
    answers_tool: bool,
    record: GeminiRecord,
}

impl GeminiMessage {
    fn new(mut record: GeminiRecord) -> Self {
        let parts = std::mem::take(&mut record.content).into_blocks();
        let displayed = record.display_content.take().map(Content::into_blocks);
        let text = match record.kind.as_str() {
            "user" => prompts::typed_text(&parts, displayed.as_deref()),
            _ => parts.iter().filter_map(GooglePart::visible_text).collect(),
        };
        Self {
            text,
            answers_tool: prompts::answers_tool(&parts),
            record,
        }
    }

    /// Returns the hashes by which a checkpoint's copy is recognised. The copy can have a new id.
    fn fingerprints(&self) -> impl Iterator<Item = u64> {
        let values = [self.record.id.as_str(), self.text.trim()].into_iter();
        values
            .filter(|value| !value.is_empty())
            .map(|value| hash_id(value) ^ hash_id(&self.record.kind))
    }
}

/// A `$set` record, which changes the session's metadata.
#[derive(Default, Deserialize)]
#[serde(default)]
struct MetadataUpdate {
    /// A checkpoint: the whole list of messages, most of which earlier records have too.
    messages: Option<Vec<GeminiRecord>>,
    summary: Option<String>,
}

/// A tool call, with its result once the tool has run.
#[derive(Default, Deserialize)]
#[serde(default)]
struct GeminiToolCall {
    id: String,
    name: String,
    args: Value,
    status: String,
    result: Content<GooglePart>,
}

/// The token counts of one response. `input` includes `cached`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct GeminiUsage {
    input: u64,
    output: u64,
    cached: u64,
    thoughts: u64,
}

impl GeminiUsage {
    fn tokens(&self) -> TokenUsage {
        TokenUsage {
            output: self.output.saturating_add(self.thoughts),
            ..TokenUsage::from_total_input(self.input, self.cached, 0)
        }
    }
}

/// Hashes of the texts, calls, results and token counts that were emitted last. Gemini CLI writes a
/// whole message again whenever it changes, so most of a record can be a repeat.
#[derive(Default, Serialize, Deserialize)]
struct RecentItems(VecDeque<u64>);

impl RecentItems {
    /// Remembers the item of this kind and id, and returns whether it is new.
    fn insert(&mut self, kind: &str, id: &str) -> bool {
        let hash = hash_id(id) ^ hash_id(kind);
        if self.0.contains(&hash) {
            return false;
        }
        self.0
            .drain(..self.0.len().saturating_sub(MAX_RECENT_ITEMS));
        self.0.push_back(hash);
        true
    }
}

/// Turns the records of a session into events.
struct GeminiReader {
    is_subagent: bool,
    /// Whether reading continues from saved state, so that earlier prompts are unknown.
    is_resumed: bool,
    emitted: RecentItems,
    /// The hash of the prompt's id, for each turn read so far.
    prompt_hashes: Vec<u64>,
    session_id: String,
    /// The fingerprints of the messages read so far.
    seen_messages: HashSet<u64>,
    /// The hash that names the session's folder, until a path in the session has matched it.
    unresolved_project: Option<ProjectHash>,
}

impl GeminiReader {
    /// Links a file that continues an earlier one to the session whose id they share.
    fn read_header(&self, header: &GeminiRecord, events: &mut Vec<Event>) {
        let shared_id = header
            .session_id
            .clone()
            .filter(|id| *id != self.session_id);
        let kind = match header.session_kind.as_deref() {
            Some("subagent") => SessionKind::Subagent,
            _ => SessionKind::Fork,
        };
        events.extend(shared_id.map(|id| Event::Parent(kind, id)));
    }

    /// Reads the messages of a checkpoint that no earlier record had.
    fn read_checkpoint(&mut self, records: Vec<GeminiRecord>, events: &mut Vec<Event>) {
        if self.is_resumed {
            return events.push(Event::NeedsFullRead);
        }
        let mut messages = Vec::from_iter(records.into_iter().map(GeminiMessage::new));
        messages.retain(|message| {
            !message
                .fingerprints()
                .any(|hash| self.seen_messages.contains(&hash))
        });
        for message in messages {
            self.read_message(message, events);
        }
    }

    fn read_message(&mut self, message: GeminiMessage, events: &mut Vec<Event>) {
        self.seen_messages.extend(message.fingerprints());
        self.look_for_project(&message.text, events);
        match message.record.kind.as_str() {
            "user" => self.read_user_message(message, events),
            "gemini" => self.read_reply(message, events),
            _ => {}
        }
    }

    /// Emits the directory of a session in a hashed folder, once a text has a path in it.
    fn look_for_project(&mut self, text: &str, events: &mut Vec<Event>) {
        if let Some(hash) = &self.unresolved_project
            && let Some(directory) = hash.find_in_text(text)
        {
            events.push(Event::Directory(directory));
            self.unresolved_project = None;
        }
    }

    fn read_user_message(&mut self, message: GeminiMessage, events: &mut Vec<Event>) {
        let (typed, record) = (message.text, message.record);
        let time = record.timestamp.0;
        if typed.is_empty() || !self.emitted.insert("text", &record.id) {
            return;
        }
        let is_summary = typed.starts_with("<state_snapshot>") || typed.starts_with("<scratchpad>");
        if is_summary && let Some(summary) = google_parts::compaction_summary(&typed) {
            return events.extend(Event::text_message(Role::Summary, summary, time));
        }
        // Words that come with a tool's result steer the current turn.
        if !message.answers_tool {
            self.prompt_hashes.push(hash_id(&record.id));
            events.push(Event::TurnStarted(Some(record.id)));
        }
        events.extend(Event::text_message(Role::User, typed, time));
    }

    fn read_reply(&mut self, message: GeminiMessage, events: &mut Vec<Event>) {
        let (text, record) = (message.text, message.record);
        let time = record.timestamp.0;
        if !text.is_empty()
            && !ACKNOWLEDGEMENTS.contains(&text.as_str())
            && self.emitted.insert("text", &record.id)
        {
            events.extend(Event::text_message(Role::Assistant, text, time));
        }
        self.read_tool_calls(record.tool_calls.unwrap_or_default(), time, events);
        if let Some(usage) = record.tokens
            && self.emitted.insert("tokens", &record.id)
        {
            events.push(Event::Usage(
                record.model.unwrap_or_default(),
                usage.tokens(),
            ));
        }
    }

    /// Emits the calls that are new, followed by the results that are new.
    fn read_tool_calls(
        &mut self,
        calls: Vec<GeminiToolCall>,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        let mut outputs = Vec::new();
        for call in calls {
            let arguments = call.args.as_object().into_iter().flatten();
            for text in arguments.filter_map(|(_, value)| value.as_str()) {
                self.look_for_project(text, events);
            }
            let id = Some(call.id.as_str());
            if self.emitted.insert("call", &call.id) {
                events.push(Event::Message(tool_calls::call_message(
                    &call.name, id, call.args, time,
                )));
            }
            let mut result = call.result.into_blocks().into_iter();
            if let Some(mut response) = result.find_map(|part| part.function_response)
                && self.emitted.insert("result", &call.id)
            {
                response.id = Some(call.id);
                outputs.push(response.output_message(None, call.status == "error", time));
            }
        }
        for output in &outputs {
            self.look_for_project(&output.text, events);
        }
        events.extend(outputs.into_iter().map(Event::Message));
    }

    /// Marks the turn of a prompt, and every later turn, as undone.
    fn read_rewind(&self, prompt_id: &str, events: &mut Vec<Event>) {
        match self
            .prompt_hashes
            .iter()
            .rposition(|&id| id == hash_id(prompt_id))
        {
            Some(first) => {
                events.extend(
                    (first..self.prompt_hashes.len()).map(|turn| Event::TurnUndone(turn, true)),
                );
            }
            None => events.extend(self.is_resumed.then_some(Event::NeedsFullRead)),
        }
    }
}

impl Reader for GeminiReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let mut record: GeminiRecord = serde_json::from_str(record)?;
        // A summary is the session's title, except in a subagent, where it is the final answer.
        let update = record.set.take().unwrap_or_default();
        let summary = record.summary.take().or(update.summary);
        events.extend(summary.filter(|_| !self.is_subagent).map(Event::Title));
        self.read_header(&record, events);
        if let Some(prompt_id) = &record.rewind_to {
            self.read_rewind(prompt_id, events);
        } else if let Some(messages) = update.messages {
            self.read_checkpoint(messages, events);
        } else {
            self.read_message(GeminiMessage::new(record), events);
        }
        Ok(())
    }

    fn save_state(&self, out: &mut Vec<u8>) -> postcard::Result<()> {
        postcard::to_io(&self.emitted, out).map(drop)
    }
}
