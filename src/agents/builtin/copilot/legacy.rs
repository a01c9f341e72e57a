//! Reads the sessions of Copilot CLI before 0.0.342, each of which is one JSON document:
//! `history-session-state/session_<id>_<milliseconds>.json`.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use crate::agents::api::{Event, Reader};
use crate::agents::kit::chat::ChatMessage;
use crate::agents::kit::json_value::array_items;
use crate::agents::kit::lenient_serde::LenientString;
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::tool_calls;
use crate::model::Role;

use super::ignored;
use super::records::{refusal_feedback, reports_failure, trusted_folder, without_injected};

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

/// Emits a document that a later release copied into a log when the session was resumed.
pub fn read_imported(mut document: Value, events: &mut Vec<Event>) -> serde_json::Result<()> {
    let timeline = document
        .get_mut("timeline")
        .map(Value::take)
        .unwrap_or_default();
    let (mut reader, mut imported) = (LegacyReader::default(), Vec::new());
    for record in [&document].into_iter().chain(array_items(&timeline)) {
        reader.read(&record.to_string(), &mut imported)?;
    }
    reader.finish(&mut imported);
    events.append(&mut imported);
    Ok(())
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
            let outcome = entry.result["type"].as_str();
            let failed =
                matches!(outcome, Some("failure" | "rejected" | "denied")) || reports_failure(text);
            let output = tool_calls::output_message(id, text.to_owned(), failed, time);
            self.timeline.push(Event::Message(output));
            let feedback = refusal_feedback(text).unwrap_or_default();
            self.timeline
                .extend(Event::text_message(Role::User, feedback, time));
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
            "user" => {
                self.timeline
                    .extend(Event::prompt(entry.id, without_injected(&entry.text), time))
            }
            "copilot" => self
                .timeline
                .extend(Event::reply(entry.text.0, false, time)),
            "tool_call_requested" | "tool_call_completed" => self.read_tool_call(entry),
            "info" if trusted_folder(&entry.text).is_some() => {
                events.extend(trusted_folder(&entry.text).map(Event::Directory));
            }
            kind => events.push(Event::unused(kind, ignored::TIMELINE_ENTRIES)),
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
