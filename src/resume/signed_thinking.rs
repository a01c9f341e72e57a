//! Takes redacted thinking out of a log that is written back.
//!
//! A provider signs the model's thinking, and refuses every request that returns it changed.

use std::borrow::Cow;

use serde_json::Value;

use crate::redact::redacted_kinds;

/// The fields in which agents keep the text of a thinking block.
const TEXT_FIELDS: [&str; 2] = ["thinking", "think"];
/// The fields in which agents keep the signature of that text.
const SIGNATURE_FIELDS: [&str; 3] = ["signature", "thinkingSignature", "encrypted"];

/// Returns a line of a log without the signed thinking that redaction has changed. A line that has
/// none is returned byte for byte.
pub fn without_altered_thinking(line: &[u8]) -> Cow<'_, [u8]> {
    let text = str::from_utf8(line).ok().filter(|text| has_redaction(text));
    let Some(mut record) = text.and_then(|text| serde_json::from_str::<Value>(text).ok()) else {
        return Cow::Borrowed(line);
    };
    match remove_altered_thinking(&mut record) {
        true => Cow::Owned(format!("{record}\n").into_bytes()),
        false => Cow::Borrowed(line),
    }
}

/// Removes each altered block from its list. One that is in no list loses its signature instead.
/// Returns whether there was any.
fn remove_altered_thinking(value: &mut Value) -> bool {
    let is_altered = is_altered_thinking(value);
    let visit = |has_changed: bool, child: &mut Value| remove_altered_thinking(child) | has_changed;
    match value {
        Value::Array(items) => {
            let count = items.len();
            items.retain(|item| !is_altered_thinking(item));
            let has_removed = items.len() < count;
            items.iter_mut().fold(has_removed, visit)
        }
        Value::Object(fields) if is_altered => {
            fields.retain(|name, _| !SIGNATURE_FIELDS.contains(&name.as_str()));
            true
        }
        Value::Object(fields) => fields.values_mut().fold(false, visit),
        _ => false,
    }
}

fn is_altered_thinking(block: &Value) -> bool {
    let text_of = |field: &&str| block.get(*field).and_then(Value::as_str);
    let mut signatures = SIGNATURE_FIELDS.iter().filter_map(text_of);
    signatures.any(|signature| !signature.is_empty())
        && TEXT_FIELDS.iter().filter_map(text_of).any(has_redaction)
}

fn has_redaction(text: &str) -> bool {
    redacted_kinds(text).next().is_some()
}

#[cfg(test)]
mod tests {
    use super::without_altered_thinking;

    #[test]
    fn only_thinking_that_is_both_signed_and_redacted_is_touched() {
        let clean = |line: &str| {
            String::from_utf8(without_altered_thinking(line.as_bytes()).into_owned()).unwrap()
        };
        assert_eq!(
            clean(r#"{"part":{"think":"[redacted:key]","encrypted":"Eq"}}"#),
            "{\"part\":{\"think\":\"[redacted:key]\"}}\n"
        );
        for line in [
            r#"[ {"thinking": "[redacted:key]"} ]"#,
            r#"[ {"thinking": "Hm", "signature": "Eq"}, {"text": "[redacted:key]"} ]"#,
            "not JSON [redacted:key]",
        ] {
            assert_eq!(clean(line), line);
        }
    }
}
