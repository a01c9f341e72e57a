//! Gemini CLI: `tmp/<project>/chats/session-*.jsonl`, a log of changes to a list of messages.
//! Older releases kept that list in one JSON document.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::agents::api::events::hash_id;
use crate::agents::api::wiring::{
    self, EntryFormat, Hook, HookConfig, HookFormat, HookGroups, JsonServer, SHARED_SKILLS, Wiring,
};
use crate::agents::kit::content::Content;
use crate::agents::kit::google_parts::{self, GooglePart};
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::tool_calls;
use crate::agents::{
    Agent, Discovery, Event, EvidenceGrade, Format, Framing, ListedSession, Reader, Source,
};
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

/// `settings.json`, which its relatives have too.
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
                // SessionStart's text goes in front of the prompt, which a resume then drops.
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

const INJECTED: &[&str] = &["hook_context", "session_context", "loaded_context"];
/// What the CLI says in the model's name after a compaction.
const CANNED: &str = "Got it. Thanks for the additional context!";
/// A message is written again only while its tools run, so this many are enough to remember.
const MAX_SEEN: usize = 256;

pub struct Gemini;

/// A sub-agent's file is in a folder that is named after its parent.
fn parent(source: &Source) -> Option<&str> {
    let folder = source.log.parent()?.file_name()?.to_str()?;
    (folder != "chats").then_some(folder)
}

impl Format for Gemini {
    fn discover(&self, store: &Path, found: &mut Discovery) {
        found.for_each_entry(&store.join("tmp"), |project, found| {
            found.walk_files(&project.join("chats"), 1, &|name, entry, found| {
                // Resuming a document copies it into a log beside it.
                let is_document =
                    || name.ends_with(".json") && !entry.path().with_extension("jsonl").exists();
                if name.ends_with(".jsonl") || is_document() {
                    found.add_unlisted(entry.path(), entry.metadata());
                }
            });
        });
    }

    /// The file's name has only the start of the id.
    fn list_sessions(&self, file: &Source) -> Result<Vec<ListedSession>> {
        let mut start = Vec::new();
        File::open(&file.log)?.take(4096).read_to_end(&mut start)?;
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

    fn new_reader(&self, source: &Source, saved: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        let saved = saved.map(postcard::from_bytes).transpose()?;
        Ok(Box::new(Changes {
            is_subagent: parent(source).is_some(),
            midway: saved.is_some(),
            seen: saved.unwrap_or_default(),
            prompts: Vec::new(),
        }))
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        events.extend(parent(source).map(|id| Event::Parent(SessionKind::Subagent, id.to_owned())));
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

/// `$patch` is left out: compaction and resume use it to remove messages that were really said.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Record {
    id: String,
    #[serde(rename = "type")]
    kind: String,
    timestamp: LenientTime,
    content: Content<GooglePart>,
    display_content: Option<Content<GooglePart>>,
    model: Option<String>,
    tokens: Option<Usage>,
    tool_calls: Option<Vec<ToolCall>>,
    summary: Option<String>,
    #[serde(rename = "$set")]
    set: Option<Metadata>,
    #[serde(rename = "$rewindTo")]
    rewind_to: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    summary: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ToolCall {
    id: String,
    name: String,
    args: Value,
    status: String,
    result: Content<GooglePart>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Usage {
    input: u64,
    output: u64,
    cached: u64,
    thoughts: u64,
}

#[derive(Default, Serialize, Deserialize)]
struct Seen(VecDeque<u64>);

impl Seen {
    fn is_new(&mut self, what: &str, id: &str) -> bool {
        let digest = hash_id(id) ^ hash_id(what);
        if self.0.contains(&digest) {
            return false;
        }
        self.0.drain(..self.0.len().saturating_sub(MAX_SEEN));
        self.0.push_back(digest);
        true
    }
}

struct Changes {
    is_subagent: bool,
    midway: bool,
    seen: Seen,
    /// The id of each turn's prompt.
    prompts: Vec<u64>,
}

impl Changes {
    fn user(&mut self, record: Record, time: Option<Timestamp>, events: &mut Vec<Event>) {
        let content = record.display_content.unwrap_or(record.content);
        let parts = content.into_parts();
        let typed = google_parts::typed_text(&parts, INJECTED);
        let answers_tool = parts.iter().any(|part| part.function_response.is_some());
        if typed.is_empty() || answers_tool || !self.seen.is_new("text", &record.id) {
            return;
        }
        let is_summary = ["<state_snapshot>", "<scratchpad>"].map(|tag| typed.starts_with(tag));
        if let Some(summary) =
            google_parts::compaction_summary(&typed).filter(|_| is_summary.contains(&true))
        {
            return events.extend(Event::text_message(Role::Summary, summary, time));
        }
        self.prompts.push(hash_id(&record.id));
        events.push(Event::TurnStarted(Some(record.id)));
        events.extend(Event::text_message(Role::User, typed, time));
    }

    fn reply(&mut self, record: Record, time: Option<Timestamp>, events: &mut Vec<Event>) {
        let parts = record.content.into_parts();
        let text: String = parts.iter().filter_map(GooglePart::visible_text).collect();
        if !text.is_empty() && text != CANNED && self.seen.is_new("text", &record.id) {
            events.extend(Event::text_message(Role::Assistant, text, time));
        }
        let mut outputs = Vec::new();
        for call in record.tool_calls.unwrap_or_default() {
            let id = Some(call.id.as_str());
            if self.seen.is_new("call", &call.id) {
                events.push(Event::Message(tool_calls::call_message(
                    &call.name, id, call.args, time,
                )));
            }
            let mut result = call.result.into_parts().into_iter();
            if let Some(mut response) = result.find_map(|part| part.function_response)
                && self.seen.is_new("result", &call.id)
            {
                response.id = Some(call.id);
                outputs.push(response.output_message(None, call.status == "error", time));
            }
        }
        events.extend(outputs.into_iter().map(Event::Message));
        if let Some(usage) = record.tokens
            && self.seen.is_new("tokens", &record.id)
        {
            let tokens = TokenUsage {
                output: usage.output.saturating_add(usage.thoughts),
                ..TokenUsage::from_total_input(usage.input, usage.cached, 0)
            };
            events.push(Event::Usage(record.model.unwrap_or_default(), tokens));
        }
    }

    fn rewind(&self, prompt: &str, events: &mut Vec<Event>) {
        match self.prompts.iter().rposition(|&id| id == hash_id(prompt)) {
            Some(first) => {
                events
                    .extend((first..self.prompts.len()).map(|turn| Event::TurnUndone(turn, true)));
            }
            None => events.extend(self.midway.then_some(Event::NeedsFullRead)),
        }
    }
}

impl Reader for Changes {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let mut record: Record = serde_json::from_str(record)?;
        // A sub-agent's summary is its answer.
        let summary = record
            .summary
            .take()
            .or(record.set.take().and_then(|set| set.summary));
        events.extend(summary.filter(|_| !self.is_subagent).map(Event::Title));
        let time = record.timestamp.0;
        match (record.kind.as_str(), &record.rewind_to) {
            (_, Some(prompt)) => self.rewind(prompt, events),
            ("user", _) => self.user(record, time, events),
            ("gemini", _) => self.reply(record, time, events),
            _ => {}
        }
        Ok(())
    }

    fn save_state(&self, out: &mut Vec<u8>) -> postcard::Result<()> {
        postcard::to_io(&self.seen, out).map(drop)
    }
}
