//! Reads `kiro-cli chat --no-interactive`, and every session of its early releases. A session is a
//! row of `conversations_v2`, with the history in the format of Amazon Q's command line.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::agents::api::{Event, Reader};
use crate::agents::kit::database::DatabaseFormat;
use crate::agents::kit::json_value::array_items;
use crate::agents::kit::lenient_serde::LenientString;
use crate::agents::kit::sqlite::RowRecord;
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::{speaker, tool_calls, tool_result};
use crate::model::Role;

pub const KIRO_HEADLESS_FORMAT: DatabaseFormat = DatabaseFormat {
    file_name: "data.sqlite3",
    sessions_query: "
        SELECT conversation_id, max(octet_length(value)), max(updated_at)
        FROM conversations_v2 GROUP BY conversation_id",
    extract_rows: |rows, id| {
        // A conversation that was resumed in another directory has a row for each directory.
        let newest = "
            SELECT * FROM conversations_v2 WHERE conversation_id = ?1
            ORDER BY updated_at DESC LIMIT 1";
        rows.add_rows_with_items("conversations_v2", newest, id, "/value/history")
    },
    reader: |_| Box::new(KiroHeadlessReader),
};

/// A row of `conversations_v2`, without its history.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ConversationRow {
    #[serde(rename = "key")]
    directory: LenientString,
    updated_at: LenientTime,
}

/// One item of the history: what was sent to the model, and its answer.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Exchange {
    user: Value,
    assistant: Value,
    request_metadata: Value,
}

/// Turns a conversation's row and the items of its history into events.
struct KiroHeadlessReader;

impl Reader for KiroHeadlessReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let row: RowRecord = serde_json::from_str(record)?;
        if row.table == "conversations_v2" {
            let conversation: ConversationRow = row.columns()?;
            events.push(Event::Directory(conversation.directory.0));
            events.extend(conversation.updated_at.0.map(Event::Updated));
            return Ok(());
        }
        let exchange: Exchange = row.columns()?;
        if !exchange.user["content"].is_object() || !exchange.assistant.is_object() {
            events.push(Event::unknown("history/incomplete exchange"));
        }
        let sent = LenientTime::parse_value(&exchange.user["timestamp"]);
        read_user_message(variant_fields(&exchange.user["content"]), sent, events);
        let answered =
            LenientTime::parse_value(&exchange.request_metadata["stream_end_timestamp_ms"]);
        read_reply(
            variant_fields(&exchange.assistant),
            answered.or(sent),
            events,
        );
        Ok(())
    }
}

/// Emits the results of the previous reply's tool calls, and then the prompt if there is one.
fn read_user_message(message: &Value, time: Option<Timestamp>, events: &mut Vec<Event>) {
    for result in array_items(&message["tool_use_results"]) {
        let call_id = result["tool_use_id"].as_str();
        let is_error = result["status"] == "Error";
        events.push(tool_result::output_event(
            call_id,
            &result["content"],
            is_error,
            time,
        ));
    }
    let prompt = tool_result::result_text(&message["prompt"]);
    events.extend(Event::prompt(None, speaker::typed_part(&prompt), time));
}

fn read_reply(reply: &Value, time: Option<Timestamp>, events: &mut Vec<Event>) {
    let text = tool_result::result_text(&reply["content"]);
    events.extend(Event::text_message(Role::Assistant, text, time));
    for tool_use in array_items(&reply["tool_uses"]) {
        let name = tool_use["name"].as_str().unwrap_or_default();
        let call_id = tool_use["id"].as_str();
        let call = tool_calls::call_message(name, call_id, tool_use["args"].clone(), time);
        events.push(Event::Message(call));
    }
}

/// Returns the fields of an enum variant that is written as `{"Name": {…}}`, whatever its name.
fn variant_fields(variant: &Value) -> &Value {
    let fields = variant
        .as_object()
        .and_then(|object| object.values().next());
    fields.unwrap_or(&Value::Null)
}
