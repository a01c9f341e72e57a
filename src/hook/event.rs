//! The JSON that an agent sends to a hook. Whatever is missing or malformed is simply empty.

use std::io::{self, IsTerminal, Read, Write};
use std::path::PathBuf;

use serde_json::Value;

use crate::agents::repair_json;

const MAX_BYTES: u64 = 32 << 20;

#[derive(Default)]
pub struct Event {
    pub name: Option<String>,
    pub session_id: Option<String>,
    pub cwd: Option<PathBuf>,
    pub source: Option<String>,
    pub prompt: String,
    /// What the command that has just run printed, unless it only looked around.
    pub output: String,
}

impl Event {
    pub fn from_stdin() -> Self {
        let mut bytes = Vec::new();
        let mut input = io::stdin().take(MAX_BYTES + 1);
        if io::stdin().is_terminal() || input.read_to_end(&mut bytes).is_err() {
            return Self::default();
        }
        if input.limit() == 0 {
            let limit = MAX_BYTES >> 20;
            let _ = writeln!(
                io::stderr(),
                "deja: a hook takes at most {limit} MiB of input"
            );
            return Self::default();
        }
        let repaired = || serde_json::from_str(repair_json(&bytes).trim_start_matches('\u{feff}'));
        let event: Value = serde_json::from_slice(&bytes)
            .or_else(|_| repaired())
            .unwrap_or_default();
        let field = |name: &str| {
            event[name]
                .as_str()
                .filter(|text| !text.is_empty())
                .map(str::to_owned)
        };
        let prompt = match &event["prompt"] {
            Value::Array(parts) => parts
                .iter()
                .filter_map(|part| part["text"].as_str())
                .collect::<Vec<_>>()
                .join("\n"),
            other => other.as_str().unwrap_or_default().to_owned(),
        };
        Self {
            name: field("hook_event_name"),
            session_id: field("session_id").or_else(|| field("sessionId")),
            cwd: field("cwd").map(PathBuf::from),
            source: field("source"),
            prompt,
            output: output(&event),
        }
    }
}

fn output(event: &Value) -> String {
    fn gather(value: &Value, into: &mut String) {
        match value {
            Value::String(text) => into.extend([text, "\n"]),
            Value::Array(items) => items.iter().for_each(|item| gather(item, into)),
            Value::Object(fields) => fields.values().for_each(|field| gather(field, into)),
            _ => {}
        }
    }
    // Some agents send the arguments as JSON in a string.
    let args = event.get("tool_input").unwrap_or(&event["toolArgs"]);
    let parsed = args
        .as_str()
        .and_then(|text| serde_json::from_str(text).ok());
    let command = parsed.as_ref().unwrap_or(args)["command"].as_str();
    let mut output = String::new();
    if command.is_some_and(|command| !crate::util::shell::is_inspection(command)) {
        for name in ["error", "tool_response", "tool_output", "toolResult"] {
            gather(&event[name], &mut output);
        }
    }
    output
}
