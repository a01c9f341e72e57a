//! Finds the text of a tool's result, and whether it failed, in JSON whose shape depends on the tool.

use jiff::Timestamp;
use serde_json::Value;

use super::tool_calls;
use crate::agents::api::Event;

/// The fields that may hold a result's text, the likeliest first.
const TEXT_FIELDS: &[&str] = &[
    "text", "Text", "output", "result", "content", "contents", "value", "Json", "data", "diff",
    "error", "message",
];
/// The fields that may hold an exit status, as a number or as a string.
const EXIT_STATUS_FIELDS: &[&str] = &["exit_code", "exitCode", "exit_status", "returncode"];

/// Builds the event for the output of the call `id`. It is an error if the result looks like one,
/// or if `is_error` is set, which comes from the record around the result.
pub fn output_event(
    id: Option<&str>,
    result: &Value,
    is_error: bool,
    time: Option<Timestamp>,
) -> Event {
    let is_error = is_error || is_failure(result);
    let output = tool_calls::output_message(id, result_text(result), is_error, time);
    Event::Message(output)
}

/// Returns the readable text of a result. Media has none, and an object of no known shape is
/// returned as JSON.
pub fn result_text(result: &Value) -> String {
    match result {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => join_texts(items.iter()),
        Value::Object(_) if is_media(result) => String::new(),
        Value::Object(fields) if fields.contains_key("stdout") => {
            join_texts([&result["stdout"], &result["stderr"]].into_iter())
        }
        Value::Object(fields) if TEXT_FIELDS.iter().any(|&name| fields.contains_key(name)) => {
            let mut texts = TEXT_FIELDS.iter().map(|&name| result_text(&result[name]));
            texts.find(|text| !text.is_empty()).unwrap_or_default()
        }
        other => other.to_string(),
    }
}

fn join_texts<'a>(items: impl Iterator<Item = &'a Value>) -> String {
    Vec::from_iter(items.map(result_text).filter(|text| !text.is_empty())).join("\n")
}

/// Returns whether a block is an image, audio or other media.
fn is_media(block: &Value) -> bool {
    let kind = block["type"].as_str().or(block["kind"].as_str());
    let is_media_kind = |kind: &str| kind.starts_with("image") || matches!(kind, "media" | "audio");
    kind.is_some_and(is_media_kind) || block.get("Image").is_some()
}

/// Returns whether a result, or one nested in its text fields, has an error flag or a nonzero exit
/// status.
fn is_failure(result: &Value) -> bool {
    let is_nonzero = |code: &Value| {
        let code = code.as_i64().or_else(|| code.as_str()?.parse().ok());
        code.is_some_and(|code| code != 0)
    };
    match result {
        Value::Array(items) => items.iter().any(is_failure),
        Value::Object(_) => {
            result["success"] == false
                || result["isError"] == true
                || result["status"] == "error"
                || EXIT_STATUS_FIELDS
                    .iter()
                    .any(|&name| is_nonzero(&result[name]))
                || TEXT_FIELDS.iter().any(|&name| is_failure(&result[name]))
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_and_failure_are_found_at_any_depth() {
        let shell = json!([{"Json": {"exit_status": "2", "stdout": "a", "stderr": "b"}}]);
        let picture = json!([{"type": "image", "data": "AAAA"}, {"text": "seen"}]);
        for (result, text, is_error) in [
            (shell, "a\nb", true),
            (picture, "seen", false),
            (json!({"output": "", "exit_code": 0}), "", false),
            (
                json!({"result": "", "error": "no", "success": false}),
                "no",
                true,
            ),
            (json!({"rows": 3}), r#"{"rows":3}"#, false),
        ] {
            assert_eq!(
                (&*result_text(&result), is_failure(&result)),
                (text, is_error)
            );
        }
    }
}
