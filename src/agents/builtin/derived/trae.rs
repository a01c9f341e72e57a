//! TRAE CLI, a fork of Codex. Its releases put a message into up to four kinds of record, and its
//! own notices into the user's name, so its records are first made into those that Codex writes.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::Variant;
use super::repeats::Once;
use crate::agents::builtin::codex::Codex;
use crate::agents::{Event, Grade, Harness, Reader};

pub const AGENT: Harness = Harness {
    home: &["$TRAECLI_HOME", "$TRAE_HOME/cli", "~/.trae/cli"],
    stores: &["$DEJA_TRAE_ROOT", "<home>"],
    resume: &["traex", "resume", "{id}"],
    start: &["traex", "{prompt}"],
    ..Harness::new(
        "trae",
        "TRAE CLI",
        &Variant {
            adapt: Some(|codex| Once::wrap(Box::new(Trae::new(codex)))),
            ..Variant::of(&Codex)
        },
        Grade::Descriptions,
        "0.200 to 0.210",
    )
};

struct Trae {
    codex: Box<dyn Reader>,
    /// The prompt that nothing has answered yet.
    prompt: Option<String>,
    /// The ids of the items that this turn has shown the user.
    shown: HashSet<String>,
}

/// The type and the payload of one of Codex's records.
type Record = (&'static str, Value);

fn message(role: &str, text: &str) -> Record {
    let payload = json!({"type": "message", "role": role, "content": text});
    ("response_item", payload)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

impl Trae {
    fn new(codex: Box<dyn Reader>) -> Self {
        Self {
            codex,
            prompt: None,
            shown: HashSet::new(),
        }
    }

    fn typed(&mut self, text: &str) -> Option<Record> {
        let before = self.prompt.replace(text.to_owned());
        (before.as_deref() != Some(text)).then(|| message("user", text))
    }

    /// An item of the model's history.
    fn item(item: &Value) -> Option<Record> {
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
    fn shown(&mut self, item: &Value) -> Option<Record> {
        let is_new = |id: &str| self.shown.insert(id.to_owned());
        if !item["id"].as_str().is_none_or(is_new) {
            return None;
        }
        let texts = items(&item["content"]).filter_map(|block| block["text"].as_str());
        let text = String::from_iter(texts);
        match item["type"].as_str()? {
            "UserMessage" => self.typed(&text),
            "AgentMessage" => Some(message("assistant", &text)),
            _ => Some(("event_msg", json!({"type": "item_completed", "item": item}))),
        }
    }

    fn event(&mut self, event: &Value) -> Option<Record> {
        match event["type"].as_str()? {
            "user_message" => return self.typed(event["message"].as_str()?),
            "agent_message" => return Some(message("assistant", event["message"].as_str()?)),
            "item_completed" => return self.shown(&event["item"]),
            "task_started" => self.shown.clear(),
            "task_complete" | "turn_aborted" => self.prompt = None,
            _ => {}
        }
        Some(("event_msg", event.clone()))
    }
}

impl Reader for Trae {
    fn read(&mut self, line: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let record: Value = serde_json::from_str(line)?;
        let payload = &record["payload"];
        let mut made = Vec::new();
        match record["type"].as_str().unwrap_or_default() {
            "response_item" => made.extend(Self::item(payload)),
            "event_msg" => made.extend(self.event(payload)),
            // A replacement only sends again what the file already holds.
            "history_mutation" if payload["operation"] == "replace" => {}
            "history_mutation" => {
                let shown = items(&payload["display_completions"]);
                made.extend(shown.filter_map(|done| self.shown(&done["item"])));
                made.extend(items(&payload["items"]).filter_map(Self::item));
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
