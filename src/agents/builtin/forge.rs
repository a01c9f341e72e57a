//! Forge: one SQLite database, with each conversation's messages as JSON in one column. They have
//! no times, and a compaction replaces them.

use serde::Deserialize;
use serde_json::Value;

use crate::agents::kit::chat::ToolCall;
use crate::agents::kit::database::DatabaseFormat;
use crate::agents::kit::sqlite::RowRecord;
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::{markup, metadata_file, tool_calls};
use crate::agents::{Agent, Event, EvidenceGrade, Reader};
use crate::model::{Role, TokenUsage};

pub const AGENT: Agent = Agent {
    home: &["$FORGE_CONFIG", "~/.forge"],
    stores: &["$DEJA_FORGE_DB", "<home>/.forge.db", "~/forge/.forge.db"],
    resume_template: &["forge", "--conversation-id", "{id}"],
    prompt_template: &["forge", "--prompt", "{prompt}"],
    ..Agent::new("forge", "Forge", &FORGE, EvidenceGrade::Source, "2.13.21")
};

const CONVERSATIONS: &str = "
    SELECT conversation_id, octet_length(context), updated_at, title
    FROM conversations WHERE context IS NOT NULL";
const CONVERSATION: &str = "
    SELECT title, unixepoch(created_at) AS created_at, unixepoch(updated_at) AS updated_at
    FROM conversations WHERE conversation_id = ?1";
const MESSAGES: &str = "
    SELECT value AS entry FROM conversations, json_each(context, '$.messages')
    WHERE conversation_id = ?1 ORDER BY key";

const SUMMARY: &str = "Use the following summary frames";

const FORGE: DatabaseFormat = DatabaseFormat {
    file_name: ".forge.db",
    sessions_query: CONVERSATIONS,
    extract_rows: |rows, id| {
        rows.add_rows("conversations", CONVERSATION, id)?;
        rows.add_rows("messages", MESSAGES, id)
    },
    reader: |_| Box::new(Entries),
};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Columns {
    title: Option<String>,
    created_at: LenientTime,
    updated_at: LenientTime,
    entry: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Text {
    role: String,
    content: String,
    /// The prompt before it was put into a template. What Forge adds has none.
    raw_content: Value,
    droppable: bool,
    model: Value,
    tool_calls: Option<Vec<ToolCall>>,
}

struct Entries;

impl Reader for Entries {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let row: Columns = serde_json::from_str::<RowRecord>(record)?.columns()?;
        // Older releases stored the message without its usage around it.
        let message = row.entry.get("message").unwrap_or(&row.entry);
        if let Some(text) = Option::<Text>::deserialize(&message["text"])? {
            let usage = &row.entry["usage"];
            let count = |field| usage[field]["actual"].as_u64().unwrap_or(0);
            let tokens = TokenUsage {
                output: count("completion_tokens"),
                ..TokenUsage::from_total_input(count("prompt_tokens"), count("cached_tokens"), 0)
            };
            events.extend(metadata_file::string_event(&text.model, |model| {
                Event::Usage(model, tokens)
            }));
            said(text, events);
        } else if let Some(result) = message.get("tool") {
            let values = result["output"]["values"].as_array().into_iter().flatten();
            let texts = values.flat_map(|v| [&v["text"], &v["markdown"], &v["aI"]["value"]]);
            let text = Vec::from_iter(texts.filter_map(Value::as_str)).join("\n");
            let (id, failed) = (
                result["call_id"].as_str(),
                result["output"]["is_error"] == true,
            );
            events.push(Event::Message(tool_calls::output_message(
                id, text, failed, None,
            )));
        }
        events.extend(row.title.map(Event::Title));
        events.extend(row.created_at.0.map(Event::Started));
        events.extend(row.updated_at.0.map(Event::Updated));
        Ok(())
    }
}

fn said(text: Text, events: &mut Vec<Event>) {
    let content = text.content.as_str();
    match text.role.as_str() {
        // Only the system prompt tells where the conversation took place.
        "System" => {
            let directory = markup::element_text(content, "current_working_directory");
            events.extend(directory.map(|path| Event::Directory(path.to_owned())));
        }
        "User" if text.droppable => {}
        "User" if content.starts_with(SUMMARY) => {
            let summary = content.split_once('\n').map_or(content, |(_, rest)| rest);
            events.extend(Event::text_message(Role::Summary, summary.trim(), None));
        }
        "User" => {
            let command = text.raw_content["Command"]["name"].as_str();
            let command = command.map(|name| markup::slash_command(name, None));
            let typed = text.raw_content["Text"].as_str().or(command.as_deref());
            events.push(Event::TurnStarted(None));
            events.extend(Event::text_message(
                Role::User,
                typed.unwrap_or(content),
                None,
            ));
        }
        "Assistant" => {
            events.extend(Event::text_message(Role::Assistant, content, None));
            let calls = text.tool_calls.into_iter().flatten();
            events.extend(calls.map(|call| call.into_event(None)));
        }
        _ => {}
    }
}
