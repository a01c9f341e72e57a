//! Reads Gemini CLI's sessions: `tmp/<project>/chats/session-*.jsonl`, a log of changes to a list
//! of messages. Older releases kept that list in one JSON document.

use std::collections::VecDeque;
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

/// The elements that Gemini CLI adds to a prompt, which the user did not type.
const INJECTED_TAGS: &[&str] = &["hook_context", "session_context", "loaded_context"];
/// The fixed reply that Gemini CLI writes in the model's name after a compaction.
const COMPACTION_ACKNOWLEDGEMENT: &str = "Got it. Thanks for the additional context!";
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

impl Format for Gemini {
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

    /// Reads the session's id from inside the file, because the file's name has only its start.
    fn list_sessions(&self, file: &Source) -> Result<Vec<ListedSession>> {
        let mut start = Vec::new();
        File::open(&file.log)?
            .take(HEADER_BYTES)
            .read_to_end(&mut start)?;
        let start = String::from_utf8_lossy(&start);
        let field = start.split_once("\"sessionId\"");
        let id = field.and_then(|(_, rest)| Some(rest.split_once('"')?.1.split_once('"')?.0));
        let name = file.log.file_stem().unwrap_or_default().to_string_lossy();
        Ok(vec![ListedSession::whole_file(id.unwrap_or(&name), file)])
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
        }))
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        events.extend(
            parent_session_id(source).map(|id| Event::Parent(SessionKind::Subagent, id.to_owned())),
        );
        let root =
            files::read_text_or_empty(&self.base_folder(source).with_file_name(".project_root"))?;
        events.push(Event::Directory(root.trim().to_owned()));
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
}

/// A `$set` record, which changes the session's metadata.
#[derive(Default, Deserialize)]
#[serde(default)]
struct MetadataUpdate {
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
}

impl GeminiReader {
    fn read_user_message(
        &mut self,
        record: GeminiRecord,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        let content = record.display_content.unwrap_or(record.content);
        let parts = content.into_blocks();
        let typed = google_parts::typed_text(&parts, INJECTED_TAGS);
        let answers_tool = parts.iter().any(|part| part.function_response.is_some());
        if typed.is_empty() || answers_tool || !self.emitted.insert("text", &record.id) {
            return;
        }
        let is_summary = typed.starts_with("<state_snapshot>") || typed.starts_with("<scratchpad>");
        if is_summary && let Some(summary) = google_parts::compaction_summary(&typed) {
            return events.extend(Event::text_message(Role::Summary, summary, time));
        }
        self.prompt_hashes.push(hash_id(&record.id));
        events.push(Event::TurnStarted(Some(record.id)));
        events.extend(Event::text_message(Role::User, typed, time));
    }

    fn read_reply(
        &mut self,
        record: GeminiRecord,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        let parts = record.content.into_blocks();
        let text: String = parts.iter().filter_map(GooglePart::visible_text).collect();
        if !text.is_empty()
            && text != COMPACTION_ACKNOWLEDGEMENT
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
        let summary = record
            .summary
            .take()
            .or(record.set.take().and_then(|set| set.summary));
        events.extend(summary.filter(|_| !self.is_subagent).map(Event::Title));
        let time = record.timestamp.0;
        match (record.kind.as_str(), &record.rewind_to) {
            (_, Some(prompt_id)) => self.read_rewind(prompt_id, events),
            ("user", _) => self.read_user_message(record, time, events),
            ("gemini", _) => self.read_reply(record, time, events),
            _ => {}
        }
        Ok(())
    }

    fn save_state(&self, out: &mut Vec<u8>) -> postcard::Result<()> {
        postcard::to_io(&self.emitted, out).map(drop)
    }
}
