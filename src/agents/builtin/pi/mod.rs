//! pi: `sessions/<directory>/<time>_<session>.jsonl`, a tree of entries.

mod branches;

use std::borrow::Cow;
use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::agents::api::events::parse_record;
use crate::agents::api::wiring::{EntryFormat, SHARED_SKILLS, Wiring, WiringEntry};
use crate::agents::kit::content::Content;
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::{markup, tool_calls};
use crate::agents::{Agent, Discovery, Event, EvidenceGrade, Format, Framing, Reader, Source};
use crate::model::{Message, Role, TokenUsage};
pub use branches::Branches;

pub const AGENT: Agent = Agent {
    home: &["$PI_CODING_AGENT_DIR", "~/.pi/agent"],
    stores: &[
        "$DEJA_PI_ROOT",
        "$PI_CODING_AGENT_SESSION_DIR",
        "<home>/sessions",
    ],
    accepts_restored_files: true,
    resume_template: &["pi", "--session", "{id}"],
    prompt_template: &["pi", "{prompt}"],
    wiring: WIRING,
    ..Agent::new("pi", "pi", &Pi, EvidenceGrade::Recorded, "0.73.1")
};

const WIRING: Wiring = Wiring {
    mcp: &[WiringEntry {
        file: &["<home>/extensions/deja-tool.ts"],
        format: EntryFormat::WholeFile("//", include_str!("tool.js")),
    }],
    hooks: &[WiringEntry {
        file: &["<home>/extensions/deja.ts"],
        format: EntryFormat::WholeFile("//", include_str!("hooks.js")),
    }],
    skills: SHARED_SKILLS,
    ..Wiring::NONE
};

pub struct Pi;

pub fn id_in(file_name: &str) -> Option<&str> {
    let stem = file_name.strip_suffix(".jsonl")?;
    Some(stem.split_once("Z_").map_or(stem, |(_, id)| id))
}

/// The id in the path of a parent's file. Some of pi's relatives give the id itself.
pub fn parent_in(path: &str) -> Option<&str> {
    let name = path.rsplit(['/', '\\']).next()?;
    id_in(name).or((name == path).then_some(name))
}

impl Format for Pi {
    fn discover(&self, store: &Path, found: &mut Discovery) {
        found.add_logs_in(store, 1, &id_in);
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::AppendOnlyLog
    }

    fn new_reader(&self, _: &Source, saved: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(Entries(Branches::new(saved)?)))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry<'a> {
    #[serde(rename = "type", borrow)]
    kind: Cow<'a, str>,
    id: Option<String>,
    parent_id: Option<String>,
    timestamp: LenientTime,
    cwd: Option<String>,
    /// The path of the parent's file.
    parent_session: Option<String>,
    message: Option<AgentMessage>,
    summary: Option<String>,
    name: Option<String>,
    title: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct AgentMessage {
    role: String,
    content: Content<Block>,
    model: Option<String>,
    usage: Option<Usage>,
    stop_reason: Option<String>,
    tool_call_id: Option<String>,
    is_error: Option<bool>,
    command: String,
    output: String,
    exit_code: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Block {
    #[serde(rename = "type")]
    kind: String,
    text: Option<String>,
    id: Option<String>,
    name: String,
    arguments: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Usage {
    input: u64,
    output: u64,
    cache_read: u64,
    cache_write: u64,
}

struct Entries(Branches);

impl Reader for Entries {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let Some(entry) = parse_record::<Entry>(record, &["session", "message"])? else {
            return Ok(());
        };
        let time = entry.timestamp.0;
        match &*entry.kind {
            "session" => {
                self.0.start(entry.parent_session.as_deref(), time, events);
                events.extend(entry.cwd.map(Event::Directory));
                events.extend(entry.title.map(Event::Title));
                return Ok(());
            }
            "message" => message(entry.message.unwrap_or_default(), &entry.id, time, events),
            "compaction" | "branch_summary" => {
                let summary = entry.summary.unwrap_or_default();
                events.extend(Event::text_message(Role::Summary, summary, time));
            }
            "session_info" => events.extend(entry.name.map(Event::Title)),
            "title" | "title_change" => events.extend(entry.title.map(Event::Title)),
            _ => {}
        }
        let (id, parent) = (entry.id.as_deref(), entry.parent_id.as_deref());
        self.0.place(id, parent, time, events);
        Ok(())
    }

    fn save_state(&self, out: &mut Vec<u8>) -> postcard::Result<()> {
        self.0.save(out)
    }
}

pub(super) fn message(
    message: AgentMessage,
    key: &Option<String>,
    time: Option<Timestamp>,
    events: &mut Vec<Event>,
) {
    let (text, blocks) = match message.content {
        Content::Text(text) => (text, Vec::new()),
        Content::Blocks(blocks) => {
            let texts = blocks.iter().filter_map(|block| block.text.as_deref());
            (Vec::from_iter(texts).join("\n"), blocks)
        }
    };
    match message.role.as_str() {
        "user" => {
            events.push(Event::TurnStarted(key.clone()));
            events.extend(Event::text_message(Role::User, typed(&text), time));
        }
        "assistant" => {
            if !text.trim().is_empty() {
                events.push(Event::Message(Message {
                    is_partial: matches!(message.stop_reason.as_deref(), Some("aborted" | "error")),
                    ..Message::new(Role::Assistant, text, time)
                }));
            }
            for block in blocks.into_iter().filter(|block| block.kind == "toolCall") {
                let call = tool_calls::call_message(
                    &block.name,
                    block.id.as_deref(),
                    block.arguments,
                    time,
                );
                events.push(Event::Message(call));
            }
            let usage = message.usage.unwrap_or_default();
            let tokens = TokenUsage {
                input: usage.input,
                output: usage.output,
                cache_read: usage.cache_read,
                cache_write: usage.cache_write,
            };
            events.push(Event::Usage(message.model.unwrap_or_default(), tokens));
        }
        "toolResult" => {
            let (id, failed) = (message.tool_call_id, message.is_error == Some(true));
            let output = tool_calls::output_message(id.as_deref(), text, failed, time);
            events.push(Event::Message(output));
        }
        "bashExecution" => {
            let failed = message.exit_code.is_some_and(|code| code != 0);
            events.push(Event::TurnStarted(key.clone()));
            events.extend(markup::user_command_events(
                &message.command,
                &message.output,
                failed,
                time,
            ));
        }
        _ => {}
    }
}

/// pi puts a skill's whole text in place of the command that named it.
fn typed(text: &str) -> String {
    let skill = text.strip_prefix("<skill name=\"");
    match skill.and_then(|rest| rest.split_once('"')) {
        Some((name, _)) => markup::slash_command(
            &format!("skill:{name}"),
            Some(markup::trim_elements(text, &["skill"])),
        ),
        None => text.to_owned(),
    }
}
