//! Reads the sessions of Copilot CLI before 0.0.342, each of which is one JSON document:
//! `history-session-state/session_<id>_<milliseconds>.json`.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use crate::agents::api::{Event, Reader};
use crate::agents::kit::chat::ChatMessage;
use crate::agents::kit::lenient_serde::LenientString;
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::tool_calls;
use crate::model::Role;

use super::records::{reports_failure, trusted_folder, without_injected};

/// Returns the session's id and the time in a document's name, or `None` for any other file.
pub fn parse_file_name(path: &Path) -> Option<(&str, usize)> {
    let name = path.file_name()?.to_str()?;
    let name = name.strip_prefix("session_")?.strip_suffix(".json")?;
    let (id, time) = name.rsplit_once('_').unwrap_or((name, ""));
    Some((id, time.parse().unwrap_or(0)))
}

/// An entry of the timeline if it has a type, and otherwise the document's own fields.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DocumentOrEntry {
    start_time: LenientTime,
    chat_messages: Vec<ChatMessage>,
    #[serde(rename = "type")]
    kind: LenientString,
    id: Option<String>,
    timestamp: LenientTime,
    text: LenientString,
    call_id: Option<String>,
    name: LenientString,
    arguments: Value,
    result: Value,
}

/// Turns a document into events. It holds the conversation twice: as the user saw it, with times,
/// and as the model was sent it.
#[derive(Default)]
pub struct LegacyReader {
    timeline: Vec<Event>,
    model_messages: Vec<Event>,
    /// The ids of the calls that were requested and have not completed.
    open_calls: Vec<Option<String>>,
}

impl LegacyReader {
    /// Reads a call's request or its completion. The completion may have replaced the request.
    fn read_tool_call(&mut self, entry: DocumentOrEntry) {
        let (id, time) = (entry.call_id.as_deref(), entry.timestamp.0);
        if !self.open_calls.contains(&entry.call_id) {
            self.open_calls.push(entry.call_id.clone());
            let call = tool_calls::call_event(&entry.name, id, entry.arguments, time);
            self.timeline.push(call);
        }
        if &*entry.kind == "tool_call_completed" {
            self.open_calls.retain(|open| *open != entry.call_id);
            let text = entry.result["log"].as_str().unwrap_or_default();
            let failed = entry.result["type"] == "failure" || reports_failure(text);
            let output = tool_calls::output_message(id, text.to_owned(), failed, time);
            self.timeline.push(Event::Message(output));
        }
    }
}

impl Reader for LegacyReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let entry: DocumentOrEntry = serde_json::from_str(record)?;
        let time = entry.timestamp.0;
        match &*entry.kind {
            "" => {
                events.extend(entry.start_time.0.map(Event::Started));
                for message in entry.chat_messages {
                    message.emit_events(None, None, without_injected, &mut self.model_messages);
                }
            }
            "user" => self
                .timeline
                .extend(Event::prompt(entry.id, &entry.text, time)),
            "copilot" => self
                .timeline
                .extend(Event::reply(entry.text.0, false, time)),
            "tool_call_requested" | "tool_call_completed" => self.read_tool_call(entry),
            "info" => events.extend(trusted_folder(&entry.text).map(Event::Directory)),
            _ => {}
        }
        Ok(())
    }

    /// Emits the timeline, unless it lacks a kind of message that the model's copy has.
    fn finish(&mut self, events: &mut Vec<Event>) {
        let has = |list: &[Event], role: Role| {
            list.iter()
                .any(|event| matches!(event, Event::Message(message) if message.role == role))
        };
        let is_incomplete = [Role::User, Role::Assistant, Role::ToolCall]
            .into_iter()
            .any(|role| has(&self.model_messages, role) && !has(&self.timeline, role));
        events.append(match is_incomplete {
            true => &mut self.model_messages,
            false => &mut self.timeline,
        });
    }
}
