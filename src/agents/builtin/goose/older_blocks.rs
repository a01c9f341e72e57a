//! Converts the content blocks of Goose's earliest releases to today's shape.
//!
//! Goose 0.x, written in Python, had the types `Text`, `ToolUse` and `ToolResult`. The first
//! releases of 1.0 put each block under the name of its type, as in `{"Text": {"text": …}}`.

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

/// Deserialises a list of blocks of any release.
pub fn deserialize<'de, D: Deserializer<'de>, B: DeserializeOwned>(
    deserializer: D,
) -> Result<Vec<B>, D::Error> {
    let blocks = Vec::<Value>::deserialize(deserializer)?.into_iter();
    blocks
        .map(|block| serde_json::from_value(upgrade(block)).map_err(D::Error::custom))
        .collect()
}

fn upgrade(block: Value) -> Value {
    match block["type"].as_str() {
        Some("Text") => json!({"type": "text", "text": block["text"]}),
        Some("ToolUse") => json!({
            "type": "toolRequest",
            "id": block["id"],
            "toolCall": {"value": {"name": block["name"], "arguments": block["parameters"]}},
        }),
        Some("ToolResult") => json!({
            "type": "toolResponse",
            "id": block["tool_use_id"],
            "toolResult": {"value": decode_string(&block["output"]), "isError": block["is_error"]},
        }),
        Some(_) => block,
        None => upgrade_named_block(&block).unwrap_or(block),
    }
}

/// Goose 0.x encoded a tool's output as JSON, even if it was a string.
fn decode_string(output: &Value) -> Value {
    let decoded = output.as_str().map(serde_json::from_str::<String>);
    match decoded {
        Some(Ok(text)) => text.into(),
        _ => output.clone(),
    }
}

fn upgrade_named_block(block: &Value) -> Option<Value> {
    let (name, fields) = block.as_object()?.iter().next()?;
    let (initial, rest) = name.split_at_checked(1)?;
    let outcome = |result: &Value| match result.get("Err") {
        Some(error) => json!({"status": "error", "error": error}),
        None => json!({"status": "success", "value": result["Ok"]}),
    };
    Some(json!({
        "type": initial.to_lowercase() + rest,
        "text": fields["text"],
        "id": fields["id"],
        "toolCall": outcome(&fields["tool_call"]),
        "toolResult": outcome(&fields["tool_result"]),
    }))
}
