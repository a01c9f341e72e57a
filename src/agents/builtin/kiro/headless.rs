//! `kiro-cli chat --no-interactive`, and all of its early releases: a row of `conversations_v2`
//! with the history as Amazon Q's command line kept it.

use serde::Deserialize;
use serde_json::Value;

use crate::agents::kit::database::DatabaseFormat;
use crate::agents::kit::lenient_serde::LenientString;
use crate::agents::kit::sqlite::RowRecord;
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::{tool_calls, tool_result};
use crate::agents::{Event, Reader};
use crate::model::Role;

pub const DATABASE: DatabaseFormat = DatabaseFormat {
    file_name: "data.sqlite3",
    sessions_query: "
        SELECT conversation_id, max(octet_length(value)), max(updated_at)
        FROM conversations_v2 GROUP BY conversation_id",
    extract_rows: |rows, id| {
        // One that was resumed in another directory has a row for each.
        let newest = "
            SELECT * FROM conversations_v2 WHERE conversation_id = ?1
            ORDER BY updated_at DESC LIMIT 1";
        rows.add_rows_with_items("conversations_v2", newest, id, "/value/history")
    },
    reader: |_| Box::new(History),
};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Conversation {
    /// The directory.
    key: LenientString,
    updated_at: LenientTime,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Exchange {
    user: Value,
    assistant: Value,
    request_metadata: Value,
}

/// The fields of a variant that is written as `{"Name": {…}}`.
fn variant(value: &Value) -> &Value {
    let fields = value.as_object().and_then(|named| named.values().next());
    fields.unwrap_or(&Value::Null)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

struct History;

impl Reader for History {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let row: RowRecord = serde_json::from_str(record)?;
        if row.table == "conversations_v2" {
            let conversation: Conversation = row.columns()?;
            events.push(Event::Directory(conversation.key.0));
            events.extend(conversation.updated_at.0.map(Event::Updated));
            return Ok(());
        }
        let exchange: Exchange = row.columns()?;
        let (user, reply) = (
            variant(&exchange.user["content"]),
            variant(&exchange.assistant),
        );
        let time = LenientTime::parse_value(&exchange.user["timestamp"]);
        for result in items(&user["tool_use_results"]) {
            let (id, failed) = (result["tool_use_id"].as_str(), result["status"] == "Error");
            events.push(tool_result::output_event(
                id,
                &result["content"],
                failed,
                time,
            ));
        }
        events.extend(Event::prompt(
            None,
            &tool_result::result_text(&user["prompt"]),
            time,
        ));

        let time = LenientTime::parse_value(&exchange.request_metadata["stream_end_timestamp_ms"])
            .or(time);
        events.extend(Event::text_message(
            Role::Assistant,
            tool_result::result_text(&reply["content"]),
            time,
        ));
        for call in items(&reply["tool_uses"]) {
            let (name, id) = (
                call["name"].as_str().unwrap_or_default(),
                call["id"].as_str(),
            );
            events.push(Event::Message(tool_calls::call_message(
                name,
                id,
                call["args"].clone(),
                time,
            )));
        }
        Ok(())
    }
}
