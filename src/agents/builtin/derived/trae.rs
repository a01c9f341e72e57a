//! TRAE CLI, a fork of Codex. Its releases put a message into up to four kinds of record, and its
//! own notices into the user's name, so its records are first made into those that Codex writes.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::DerivedFormat;
use super::repeats::DeduplicatingReader;
use crate::agents::builtin::codex::CodexFormat;
use crate::agents::{Agent, Event, EvidenceGrade, Reader};

pub const AGENT: Agent = Agent {
    home: &["$TRAECLI_HOME", "$TRAE_HOME/cli", "~/.trae/cli"],
    stores: &["$DEJA_TRAE_ROOT", "<home>"],
    resume_template: &["traex", "resume", "{id}"],
    prompt_template: &["traex", "{prompt}"],
    ..Agent::new(
        "trae",
        "TRAE CLI",
        &DerivedFormat {
            wrap_reader: Some(|codex| DeduplicatingReader::wrap(Box::new(TraeReader::new(codex)))),
            ..DerivedFormat::of(&CodexFormat)
        },
        EvidenceGrade::Descriptions,
        "0.200 to 0.210",
    )
};

struct TraeReader {
    codex: Box<dyn Reader>,
    /// The prompt that nothing has answered yet.
    prompt: Option<String>,
    /// The ids of the items that this turn has shown the user.
    shown: HashSet<String>,
}

/// The type and the payload of one of Codex's records.
type CodexRecord = (&'static str, Value);

fn message_record(role: &str, text: &str) -> CodexRecord {
    let payload = json!({"type": "message", "role": role, "content": text});
    ("response_item", payload)
}

fn array_items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

impl TraeReader {
    fn new(codex: Box<dyn Reader>) -> Self {
        Self {
            codex,
            prompt: None,
            shown: HashSet::new(),
        }
    }

    fn convert_prompt(&mut self, text: &str) -> Option<CodexRecord> {
        let before = self.prompt.replace(text.to_owned());
        (before.as_deref() != Some(text)).then(|| message_record("user", text))
    }

    /// An item of the model's history.
    fn convert_response_item(item: &Value) -> Option<CodexRecord> {
        if !item.is_object() || item["role"] == "user" || item["channel"] == "analysis" {
            return None;
        }
        let mut item = item.clone();
        // The name is also that of the tool which runs a script.
        let arguments = item["arguments"].as_str().unwrap_or_default();
        let has_command = |args: Value| args["command"].is_array();
        if item["name"] == "exec" && serde_json::from_str(arguments).is_ok_and(has_command) {
            item["name"] = "shell".into();
        }
        Some(("response_item", item))
    }

    /// An item as the user saw it.
    fn convert_display_item(&mut self, item: &Value) -> Option<CodexRecord> {
        let is_new = |id: &str| self.shown.insert(id.to_owned());
        if !item["id"].as_str().is_none_or(is_new) {
            return None;
        }
        let texts = array_items(&item["content"]).filter_map(|block| block["text"].as_str());
        let text = String::from_iter(texts);
        match item["type"].as_str()? {
            "UserMessage" => self.convert_prompt(&text),
            "AgentMessage" => Some(message_record("assistant", &text)),
            _ => Some(("event_msg", json!({"type": "item_completed", "item": item}))),
        }
    }

    fn convert_event(&mut self, event: &Value) -> Option<CodexRecord> {
        match event["type"].as_str()? {
            "user_message" => return self.convert_prompt(event["message"].as_str()?),
            "agent_message" => {
                return Some(message_record("assistant", event["message"].as_str()?));
            }
            "item_completed" => return self.convert_display_item(&event["item"]),
            "task_started" => self.shown.clear(),
            "task_complete" | "turn_aborted" => self.prompt = None,
            _ => {}
        }
        Some(("event_msg", event.clone()))
    }
}

impl Reader for TraeReader {
    fn read(&mut self, line: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let record: Value = serde_json::from_str(line)?;
        let payload = &record["payload"];
        let mut made = Vec::new();
        match record["type"].as_str().unwrap_or_default() {
            "response_item" => made.extend(Self::convert_response_item(payload)),
            "event_msg" => made.extend(self.convert_event(payload)),
            // A replacement only sends again what the file already holds.
            "history_mutation" if payload["operation"] == "replace" => {}
            "history_mutation" => {
                let shown = array_items(&payload["display_completions"]);
                made.extend(shown.filter_map(|done| self.convert_display_item(&done["item"])));
                made.extend(array_items(&payload["items"]).filter_map(Self::convert_response_item));
            }
            _ => return self.codex.read(line, events),
        }
        let mut all = Vec::new();
        for (kind, payload) in made {
            if payload["role"] == "assistant" {
                self.prompt = None;
            }
            let (timestamp, ordinal) = (&record["timestamp"], &record["ordinal"]);
            let made = json!({"type": kind, "timestamp": timestamp, "ordinal": ordinal, "payload": payload});
            let mut own = Vec::new();
            self.codex.read(&made.to_string(), &mut own)?;
            all.append(&mut own);
        }
        events.append(&mut all);
        Ok(())
    }
}
