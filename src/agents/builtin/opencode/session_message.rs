//! Converts a row of opencode's table `session_message` to a message with parts.

use serde::Deserialize;
use serde_json::Value;

use super::rows::{DataRow, MessageData, PartData, ToolMetadata, ToolState};
use crate::agents::kit::json_value::array_items;
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::tool_result;

/// A prompt, a reply with its tool calls, or a change in the session's state.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct SessionMessageRow {
    id: String,
    #[serde(rename = "type")]
    pub kind: String,
    time_created: LenientTime,
    pub data: Value,
}

impl SessionMessageRow {
    /// Converts the row. `stored_parts` is the content that opencode has moved to `session_part`.
    pub fn to_message(&self, stored_parts: &[Value]) -> DataRow<MessageData> {
        let data = &self.data;
        let (role, parts) = match &*self.kind {
            "user" => ("user", vec![finished_text(&data["text"])]),
            "assistant" => ("assistant", self.reply_parts(stored_parts)),
            "compaction" if data["status"] != "running" => {
                ("assistant", vec![finished_text(&data["summary"])])
            }
            kind => (kind, Vec::new()),
        };
        DataRow {
            id: self.id.clone(),
            time_created: self.time_created,
            data: MessageData {
                role: role.to_owned(),
                summary: (self.kind == "compaction").into(),
                time: data["time"].clone(),
                model: string(&data["model"]["id"]),
                tokens: data["tokens"].clone(),
                error: data["error"].clone(),
                parts,
                ..MessageData::default()
            },
        }
    }

    fn reply_parts(&self, stored_parts: &[Value]) -> Vec<PartData> {
        let content = array_items(&self.data["content"]);
        let count = stored_parts.len() + content.len();
        let to_part = |(index, item): (usize, &Value)| match item["type"].as_str() {
            Some("tool") => tool_part(item),
            // A text records no end, but it has ended if anything follows it.
            Some("text") if index + 1 < count => finished_text(&item["text"]),
            _ => PartData {
                kind: string(&item["type"]),
                text: string(&item["text"]),
                ..PartData::default()
            },
        };
        let items = stored_parts.iter().chain(content);
        items.enumerate().map(to_part).collect()
    }
}

fn string(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// Returns a text part that is complete. If `text` is not a string, the part is of no known type.
fn finished_text(text: &Value) -> PartData {
    let kind = if text.is_string() { "text" } else { "no-text" };
    PartData {
        kind: kind.to_owned(),
        text: string(text),
        time: serde_json::json!({"end": 0}),
        ..PartData::default()
    }
}

fn tool_part(item: &Value) -> PartData {
    let state = &item["state"];
    let status = match state["status"].as_str().unwrap_or_default() {
        "streaming" => "pending",
        status => status,
    };
    let exit = match &state["structured"]["exit"] {
        Value::Null => state["metadata"]["exit"].clone(),
        exit => exit.clone(),
    };
    let output = || {
        let items = array_items(&state["content"]).iter();
        let texts = Vec::from_iter(items.filter_map(|item| item["text"].as_str()));
        match &state["structured"] {
            Value::Object(fields) if texts.is_empty() && !fields.is_empty() => {
                tool_result::result_text(&state["structured"])
            }
            _ => texts.join("\n"),
        }
    };
    PartData {
        kind: "tool".to_owned(),
        tool: string(&item["name"]),
        call_id: item["id"].as_str().map(str::to_owned),
        state: ToolState {
            status: status.to_owned(),
            input: state["input"].clone(),
            output: (status == "completed").then(output),
            error: (status == "error").then(|| tool_result::result_text(&state["error"])),
            metadata: Some(ToolMetadata { exit }),
        },
        ..PartData::default()
    }
}
