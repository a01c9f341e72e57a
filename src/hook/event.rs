//! The JSON that an agent sends to a hook. Whatever is missing or malformed is simply empty.

use std::io::{self, IsTerminal, Read};
use std::path::PathBuf;

use serde_json::Value;

use crate::harness::repair;

const MAX_BYTES: u64 = 32 << 20;

#[derive(Default)]
pub struct Event {
    pub name: Option<String>,
    pub session_id: Option<String>,
    pub cwd: Option<PathBuf>,
    pub source: Option<String>,
    pub prompt: String,
}

impl Event {
    pub fn from_stdin() -> Self {
        let mut bytes = Vec::new();
        if io::stdin().is_terminal() || io::stdin().take(MAX_BYTES).read_to_end(&mut bytes).is_err()
        {
            return Self::default();
        }
        let repaired = || serde_json::from_str(repair(&bytes).trim_start_matches('\u{feff}'));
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
            session_id: field("session_id"),
            cwd: field("cwd").map(PathBuf::from),
            source: field("source"),
            prompt,
        }
    }
}
