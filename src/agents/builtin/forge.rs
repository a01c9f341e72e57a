//! Reads Forge. One SQLite database holds all conversations, each with its messages as JSON in one
//! column. The messages have no times, and a compaction replaces them.

use serde::Deserialize;
use serde_json::Value;

use crate::agents::api::{Agent, Event, EvidenceGrade, Reader};
use crate::agents::kit::database::DatabaseFormat;
use crate::agents::kit::function_call::ToolCall;
use crate::agents::kit::json_value::array_items;
use crate::agents::kit::sqlite::RowRecord;
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::{markup, speaker, tool_calls};
use crate::model::{Role, TokenUsage};

pub const AGENT: Agent = Agent {
    home: &["$FORGE_CONFIG", "~/.forge"],
    stores: &["$DEJA_FORGE_DB", "<home>/.forge.db", "~/forge/.forge.db"],
    history_folders: &[],
    resume_template: &["forge", "--conversation-id", "{id}"],
    prompt_template: &["forge", "--prompt", "{prompt}"],
    ..Agent::new(
        "forge",
        "Forge",
        &FORGE_FORMAT.with_version(2),
        EvidenceGrade::Source,
        "2.13.21",
    )
};

const SESSIONS_QUERY: &str = "
    SELECT conversation_id, octet_length(context), updated_at, title
    FROM conversations WHERE context IS NOT NULL";
const CONVERSATION_QUERY: &str = "
    SELECT title, unixepoch(created_at) AS created_at, unixepoch(updated_at) AS updated_at
    FROM conversations WHERE conversation_id = ?1";
const MESSAGES_QUERY: &str = "
    SELECT value AS entry FROM conversations, json_each(context, '$.messages')
    WHERE conversation_id = ?1 ORDER BY key";

/// How the message with a compaction's summary starts.
const SUMMARY_PREFIX: &str = "Use the following summary frames";

const FORGE_FORMAT: DatabaseFormat = DatabaseFormat {
    file_name: ".forge.db",
    sessions_query: SESSIONS_QUERY,
    extract_rows: |rows, id| {
        rows.add_rows("conversations", CONVERSATION_QUERY, id)?;
        rows.add_rows("messages", MESSAGES_QUERY, id)
    },
    reader: |_| Box::new(ForgeReader),
};

/// A row of [`CONVERSATION_QUERY`], or a row of [`MESSAGES_QUERY`], which has only `entry`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ConversationOrMessageRow {
    title: Option<String>,
    created_at: LenientTime,
    updated_at: LenientTime,
    /// A message with its token counts.
    entry: Value,
}

/// The system prompt, a prompt or a reply.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ForgeTextMessage {
    role: String,
    content: String,
    /// The prompt before Forge put it into a template. Messages that Forge adds have none.
    raw_content: Value,
    /// The message is context that Forge added in the user's role.
    droppable: bool,
    model: Value,
    tool_calls: Option<Vec<ToolCall>>,
}

/// Turns a conversation's rows into events.
struct ForgeReader;

impl Reader for ForgeReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let row: ConversationOrMessageRow = serde_json::from_str::<RowRecord>(record)?.columns()?;
        // In older releases the entry is the message itself, without token counts.
        let message = row.entry.get("message").unwrap_or(&row.entry);
        if let Some(text_message) = Option::<ForgeTextMessage>::deserialize(&message["text"])? {
            if let Some(model) = text_message.model.as_str() {
                events.push(Event::Usage(
                    model.to_owned(),
                    token_usage(&row.entry["usage"]),
                ));
            }
            read_text_message(text_message, events);
        } else if let Some(result) = message.get("tool") {
            events.push(tool_output_event(result));
        } else if message.get("image").is_some() {
            events.push(Event::Ignored("attachments"));
        } else if !message.is_null() {
            let kind = message.as_object().and_then(|fields| fields.keys().next());
            events.push(Event::unknown(kind.map_or("", String::as_str)));
        }
        events.extend(row.title.map(Event::Title));
        events.extend(row.created_at.0.map(Event::Started));
        events.extend(row.updated_at.0.map(Event::Updated));
        Ok(())
    }
}

/// Reads Forge's token counts, each of which is written as `{"actual": <count>}`.
fn token_usage(usage: &Value) -> TokenUsage {
    let count = |field| usage[field]["actual"].as_u64().unwrap_or(0);
    TokenUsage {
        output: count("completion_tokens"),
        ..TokenUsage::from_total_input(count("prompt_tokens"), count("cached_tokens"), 0)
    }
}

fn tool_output_event(result: &Value) -> Event {
    let texts = array_items(&result["output"]["values"])
        .iter()
        .flat_map(|value| [&value["text"], &value["markdown"], &value["aI"]["value"]])
        .filter_map(Value::as_str);
    let text = Vec::from_iter(texts).join("\n");
    let call_id = result["call_id"].as_str();
    let is_error = result["output"]["is_error"] == true;
    Event::Message(tool_calls::output_message(call_id, text, is_error, None))
}

fn read_text_message(message: ForgeTextMessage, events: &mut Vec<Event>) {
    let content = message.content.as_str();
    match message.role.as_str() {
        // Only the system prompt names the conversation's directory.
        "System" => {
            let directory = markup::element_text(content, "current_working_directory");
            events.extend(directory.map(|path| Event::Directory(path.to_owned())));
        }
        "User" if message.droppable => events.push(speaker::CLIENT_TEXT),
        "User" if content.starts_with(SUMMARY_PREFIX) => {
            let summary = content.split_once('\n').map_or(content, |(_, rest)| rest);
            events.extend(Event::text_message(Role::Summary, summary.trim(), None));
        }
        "User" => {
            let command = message.raw_content["Command"]["name"].as_str();
            let command = command.map(|name| markup::slash_command(name, None));
            let typed = message.raw_content["Text"].as_str().or(command.as_deref());
            events.push(Event::TurnStarted(None));
            events.extend(Event::text_message(
                Role::User,
                speaker::typed_text(typed.unwrap_or(content)),
                None,
            ));
        }
        "Assistant" => {
            events.extend(Event::text_message(Role::Assistant, content, None));
            let calls = message.tool_calls.into_iter().flatten();
            events.extend(calls.map(|call| call.into_event(None)));
        }
        role => events.push(Event::unknown(format!("text/{role}"))),
    }
}
