//! TRAE CLI, a fork of Codex. Its releases write one message in up to four kinds of record, and give
//! their own notices the user's role, so its records are converted before Codex's reader sees them.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::deduplicate::DeduplicatingReader;
use super::format::DerivedFormat;
use crate::agents::api::{Agent, Event, EvidenceGrade, Reader};
use crate::agents::builtin::codex::{CodexFormat, SESSION_FOLDERS};
use crate::agents::kit::json_value::array_items;

pub const AGENT: Agent = Agent {
    home: &["$TRAECLI_HOME", "$TRAE_HOME/cli", "~/.trae/cli"],
    stores: &["$DEJA_TRAE_ROOT", "<home>"],
    history_folders: &SESSION_FOLDERS,
    resume_template: &["traex", "resume", "{id}"],
    prompt_template: &["traex", "{prompt}"],
    ..Agent::new(
        "trae",
        "TRAE CLI",
        &DerivedFormat {
            wrap_reader: Some(|codex| DeduplicatingReader::wrap(Box::new(TraeReader::new(codex)))),
            ..DerivedFormat::based_on(&CodexFormat)
        },
        EvidenceGrade::Descriptions,
        "0.200 to 0.210",
    )
};

/// Converts TRAE's records to those that Codex writes, and passes them to Codex's reader.
struct TraeReader {
    codex: Box<dyn Reader>,
    /// The latest prompt, until it is answered. The same text before then is a repeat.
    unanswered_prompt: Option<String>,
    /// The ids of the display items that this turn has had.
    seen_item_ids: HashSet<String>,
}

/// A record in Codex's format, without its time and its ordinal.
struct CodexRecord {
    kind: &'static str,
    payload: Value,
}

impl CodexRecord {
    fn response_item(payload: Value) -> Self {
        let kind = "response_item";
        Self { kind, payload }
    }

    fn event(payload: Value) -> Self {
        let kind = "event_msg";
        Self { kind, payload }
    }

    fn message(role: &str, text: &str) -> Self {
        Self::response_item(json!({"type": "message", "role": role, "content": text}))
    }
}

impl Reader for TraeReader {
    fn read(&mut self, line: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let record: Value = serde_json::from_str(line)?;
        let payload = &record["payload"];
        let converted = match record["type"].as_str().unwrap_or_default() {
            "response_item" => Vec::from_iter(convert_response_item(payload)),
            "event_msg" => Vec::from_iter(self.convert_event(payload)),
            "history_mutation" => self.convert_history_mutation(payload),
            _ => return self.codex.read(line, events),
        };
        if converted.is_empty() {
            events.push(Event::Ignored("thinking, or repeated in another record"));
        }
        // The events are held back until every record is read, since a failure must emit none.
        let mut all_events = Vec::new();
        for CodexRecord { kind, payload } in converted {
            if payload["role"] == "assistant" {
                self.unanswered_prompt = None;
            }
            let codex_record = json!({
                "type": kind, "timestamp": record["timestamp"], "ordinal": record["ordinal"],
                "payload": payload,
            });
            // Codex's reader expects the list to hold only the events of the current record.
            let mut record_events = Vec::new();
            self.codex
                .read(&codex_record.to_string(), &mut record_events)?;
            all_events.append(&mut record_events);
        }
        events.append(&mut all_events);
        Ok(())
    }
}

impl TraeReader {
    fn new(codex: Box<dyn Reader>) -> Self {
        Self {
            codex,
            unanswered_prompt: None,
            seen_item_ids: HashSet::new(),
        }
    }

    /// Converts an `event_msg`. Prompts and replies become response items, where Codex has them.
    fn convert_event(&mut self, event: &Value) -> Option<CodexRecord> {
        let text = event["message"].as_str();
        match (event["type"].as_str().unwrap_or_default(), text) {
            ("user_message", Some(text)) => return self.convert_prompt(text),
            ("agent_message", Some(text)) => return Some(CodexRecord::message("assistant", text)),
            ("item_completed", _) => return self.convert_display_item(&event["item"]),
            ("task_started", _) => self.seen_item_ids.clear(),
            ("task_complete" | "turn_aborted", _) => self.unanswered_prompt = None,
            // Codex's reader accounts for the others.
            _ => {}
        }
        Some(CodexRecord::event(event.clone()))
    }

    /// Converts a `history_mutation`, which is a batch of display items and response items.
    fn convert_history_mutation(&mut self, mutation: &Value) -> Vec<CodexRecord> {
        // A replacement only repeats what the file already holds.
        if mutation["operation"] == "replace" {
            return Vec::new();
        }
        if mutation["items"].is_null() && mutation["display_completions"].is_null() {
            // Codex's reader reports this kind as unknown.
            let (kind, payload) = ("history_mutation", mutation.clone());
            return vec![CodexRecord { kind, payload }];
        }
        let mut records = Vec::new();
        for completion in array_items(&mutation["display_completions"]) {
            records.extend(self.convert_display_item(&completion["item"]));
        }
        records.extend(
            array_items(&mutation["items"])
                .iter()
                .filter_map(convert_response_item),
        );
        records
    }

    /// Converts an item as the user saw it, unless this turn has had it already.
    fn convert_display_item(&mut self, item: &Value) -> Option<CodexRecord> {
        if let Some(id) = item["id"].as_str()
            && !self.seen_item_ids.insert(id.to_owned())
        {
            return None;
        }
        let texts = array_items(&item["content"])
            .iter()
            .filter_map(|block| block["text"].as_str());
        let text = String::from_iter(texts);
        match item["type"].as_str().unwrap_or_default() {
            "UserMessage" => self.convert_prompt(&text),
            "AgentMessage" => Some(CodexRecord::message("assistant", &text)),
            _ => Some(CodexRecord::event(
                json!({"type": "item_completed", "item": item}),
            )),
        }
    }

    /// Converts a prompt, unless it repeats the one that is still unanswered.
    fn convert_prompt(&mut self, text: &str) -> Option<CodexRecord> {
        let previous = self.unanswered_prompt.replace(text.to_owned());
        (previous.as_deref() != Some(text)).then(|| CodexRecord::message("user", text))
    }
}

/// Converts an item as the model saw it. Reasoning is dropped. So are items with the user's role,
/// which may be TRAE's own notices: prompts are taken from what the user saw.
fn convert_response_item(item: &Value) -> Option<CodexRecord> {
    if !item.is_object() || item["role"] == "user" || item["channel"] == "analysis" {
        return None;
    }
    let mut item = item.clone();
    // TRAE's shell tool is named `exec`, which to Codex's reader is the tool that runs a script.
    let arguments = item["arguments"].as_str().unwrap_or_default();
    let has_command = |args: Value| args["command"].is_array();
    if item["name"] == "exec" && serde_json::from_str(arguments).is_ok_and(has_command) {
        item["name"] = "shell".into();
    }
    Some(CodexRecord::response_item(item))
}
