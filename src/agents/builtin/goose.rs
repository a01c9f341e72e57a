//! Goose: rows of `sessions` and `messages` in `sessions.db`. Before 1.10 it wrote the same
//! messages as JSON lines, and those files remain after it has imported them.

use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::agents::api::store_paths::GROUP_SEPARATOR;
use crate::agents::api::wiring::{EntryFormat, SHARED_SKILLS, Wiring, WiringEntry};
use crate::agents::kit::database::DatabaseFormat;
use crate::agents::kit::lenient_serde::{LenientCount, LenientString};
use crate::agents::kit::mixed_stores::MixedFormat;
use crate::agents::kit::sqlite::RowRecord;
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::{tool_calls, tool_result};
use crate::agents::{Agent, Discovery, Event, EvidenceGrade, Format, Framing, Reader, Source};
use crate::model::{Role, SessionKind, TokenUsage};

pub const AGENT: Agent = Agent {
    home: &[
        "$GOOSE_PATH_ROOT/data",
        "windows:<app>/Block/goose/data",
        "<data>/goose",
    ],
    stores: &[
        "$DEJA_GOOSE_DB",
        "$DEJA_GOOSE_ROOT/sessions",
        "<home>/sessions",
        GROUP_SEPARATOR,
        "$DEJA_GOOSE_ROOT/sessions",
    ],
    resume_template: &["goose", "session", "--resume", "--session-id", "{id}"],
    prompt_template: &["goose", "run", "--interactive", "--text", "{prompt}"],
    wiring: Wiring::without_hooks(
        &[WiringEntry {
            file: &[
                "$GOOSE_PATH_ROOT/config/config.yaml",
                "windows:<app>/Block/goose/config/config.yaml",
                "<config>/goose/config.yaml",
            ],
            format: EntryFormat::YamlServer(
                "extensions",
                "enabled: true\ntype: stdio\nname: deja\ncmd: {deja}\nargs: [mcp]",
            ),
        }],
        SHARED_SKILLS,
    ),
    ..Agent::new("goose", "Goose", &FORMAT, EvidenceGrade::Recorded, "1.52.0")
};

const FORMAT: MixedFormat = MixedFormat(&[("", &DATABASE), (".jsonl", &Logs)]);

const DATABASE: DatabaseFormat = DatabaseFormat {
    file_name: "sessions.db",
    sessions_query: "
        SELECT s.id, 1000 * count(*), max(m.id), s.updated_at
        FROM sessions s JOIN messages m ON m.session_id = s.id GROUP BY s.id",
    extract_rows: |rows, id| {
        // Left out, since it has the settings of extensions, and so their variables.
        let session = "SELECT * FROM sessions WHERE id = ?1";
        rows.add_rows_without("sessions", session, id, &["extension_data"])?;
        let messages = "SELECT * FROM messages WHERE session_id = ?1 ORDER BY id";
        rows.add_rows("messages", messages, id)
    },
    reader: |_| Box::new(Messages::default()),
};

struct Logs;

impl Format for Logs {
    fn discover(&self, store: &Path, found: &mut Discovery) {
        found.add_logs_in(store, 0, &|name| name.strip_suffix(".jsonl"));
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::JsonLines
    }

    fn new_reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(Messages::default()))
    }
}

/// A session, or a message if it has a role.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Record {
    name: LenientString,
    description: LenientString,
    working_dir: LenientString,
    session_type: LenientString,
    parent_session_id: LenientString,
    role: LenientString,
    #[serde(alias = "created_timestamp")]
    created: LenientTime,
    #[serde(alias = "content_json")]
    content: Vec<Block>,
    #[serde(alias = "metadata_json")]
    metadata: Option<Metadata>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    user_visible: Option<bool>,
    inference: Value,
    usage: Option<Usage>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Usage {
    input_tokens: LenientCount,
    output_tokens: LenientCount,
    cache_read_tokens: LenientCount,
    cache_write_tokens: LenientCount,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Block {
    #[serde(rename = "type")]
    kind: LenientString,
    text: LenientString,
    id: Option<String>,
    tool_call: Value,
    tool_result: Value,
}

#[derive(Default)]
struct Messages {
    /// The last text that was hidden from the user. The reply to it tells if it was a summary.
    hidden: String,
}

impl Messages {
    fn message(&mut self, record: Record, events: &mut Vec<Event>) {
        let (time, metadata) = (record.created.0, record.metadata.unwrap_or_default());
        let texts = record.content.iter().filter(|block| &*block.kind == "text");
        let text = Vec::from_iter(texts.map(|block| &*block.text)).join("\n");
        if metadata.user_visible == Some(false) {
            if &*record.role == "user" {
                self.hidden = text;
            } else if text.contains("previous message contains a summary") {
                let summary = std::mem::take(&mut self.hidden);
                events.extend(Event::text_message(Role::Summary, summary, time));
            }
            return;
        }
        if &*record.role == "assistant" {
            events.extend(Event::text_message(Role::Assistant, text.as_str(), time));
        }
        let blocks = record.content.into_iter();
        events.extend(blocks.filter_map(|block| tool(block, time)));
        if &*record.role == "user" {
            let task = text.strip_prefix("Subagent ID: ");
            let task = task.and_then(|rest| rest.split_once("\n\n"));
            events.extend(Event::prompt(None, task.map_or(&*text, |t| t.1), time));
        }
        if let Some(usage) = metadata.usage {
            let (read, written) = (usage.cache_read_tokens.0, usage.cache_write_tokens.0);
            let tokens = TokenUsage {
                output: usage.output_tokens.0,
                ..TokenUsage::from_total_input(usage.input_tokens.0, read, written)
            };
            let model = tool_result::result_text(&metadata.inference["requestedModel"]);
            events.push(Event::Usage(model, tokens));
        }
    }
}

fn tool(mut block: Block, time: Option<Timestamp>) -> Option<Event> {
    let id = block.id.as_deref();
    match &*block.kind {
        "toolRequest" => {
            let call = &block.tool_call["value"];
            let call = tool_calls::call_message(
                call["name"].as_str()?,
                id,
                call["arguments"].clone(),
                time,
            );
            Some(Event::Message(call))
        }
        "toolResponse" => {
            // Some tools say everything twice: once for the model, and once for the user.
            let for_model = |part: &Value| {
                let audience = part["annotations"]["audience"].as_array();
                audience.is_none_or(|audience| audience.contains(&"assistant".into()))
            };
            for path in ["/value", "/value/content"] {
                if let Some(Value::Array(parts)) = block.tool_result.pointer_mut(path) {
                    parts.retain(for_model);
                }
            }
            Some(tool_result::output_event(
                id,
                &block.tool_result,
                false,
                time,
            ))
        }
        _ => None,
    }
}

impl Reader for Messages {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let record: Record = match serde_json::from_str::<RowRecord>(record) {
            Ok(row) => row.columns()?,
            Err(_) => serde_json::from_str(record)?,
        };
        if !record.role.is_empty() {
            self.message(record, events);
            return Ok(());
        }
        let kind = match &*record.session_type {
            "sub_agent" => SessionKind::Subagent,
            _ => SessionKind::Fork,
        };
        let title = record.name.non_empty().or(record.description.non_empty());
        let is_placeholder = |t: &str| matches!(t, "CLI Session" | "New Chat" | "Delegated task");
        events.extend(title.filter(|t| !is_placeholder(t)).map(Event::Title));
        events.extend(record.working_dir.non_empty().map(Event::Directory));
        let parent = record.parent_session_id.non_empty();
        events.extend(parent.map(|parent| Event::Parent(kind, parent)));
        Ok(())
    }
}
