//! Reconstructs turns from the entries of Vibe's unified store.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::agents::api::events::parse_record;
use crate::agents::kit::content::{Content, TextBlock};
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::{chat, metadata_file, tool_result};
use crate::agents::{Event, Reader};
use crate::model::{Message, Role, SessionKind, TokenUsage};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    #[serde(rename = "type")]
    kind: String,
    id: Option<String>,
    created_at: LenientTime,
    generation_status: String,
    role: String,
    source: Option<String>,
    content: Content<TextBlock>,
    detail: Value,
    state: Value,
    session: Value,
    identity: Value,
    model: Value,
}

pub struct Entries;

impl Reader for Entries {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let Some(entry) = parse_record::<Entry>(record, &["message", "effect", "session"])? else {
            return Ok(());
        };
        let time = entry.created_at.0;
        match (entry.kind.as_str(), entry.role.as_str()) {
            ("message", "user") if entry.source.as_deref() != Some("harness") => {
                let steers = entry.source.as_deref() == Some("turn_steer");
                events.extend((!steers).then_some(Event::TurnStarted(entry.id)));
                events.extend(Event::text_message(
                    Role::User,
                    entry.content.into_text(),
                    time,
                ));
            }
            ("message", "assistant") => {
                let reply = Message {
                    is_partial: entry.generation_status == "in_progress",
                    ..Message::new(Role::Assistant, entry.content.into_text(), time)
                };
                events.extend((!reply.text.trim().is_empty()).then_some(Event::Message(reply)));
            }
            ("effect", _) => effect(&entry, events),
            ("session", _) => session(&entry, events),
            _ => {}
        }
        Ok(())
    }
}

fn effect(entry: &Entry, events: &mut Vec<Event>) {
    let (id, time, state) = (entry.id.as_deref(), entry.created_at.0, &entry.state);
    let name = entry.detail["toolName"].as_str().unwrap_or_default();
    let input = &entry.detail["input"];
    let args = match name {
        "file_system.search_replace" => {
            json!({"file_path": input["file_path"], "edits": input["content"]})
        }
        _ => input.clone(),
    };
    events.push(chat::tool_call_event(
        name.trim_start_matches("file_system."),
        id,
        args,
        time,
    ));
    if entry.generation_status == "in_progress" {
        return;
    }
    let results = [
        &state["error"]["message"],
        &state["output"]["structured_content"],
        &state["output"]["content"][0]["text"],
        &state["outputText"],
    ];
    let result = results.into_iter().find(|result| !result.is_null());
    let failed = state["status"] != "completed";
    events.push(tool_result::output_event(
        id,
        result.unwrap_or(&Value::Null),
        failed,
        time,
    ));
}

fn session(entry: &Entry, events: &mut Vec<Event>) {
    let kind = match entry.identity["kind"].as_str() {
        Some("subagent") => SessionKind::Subagent,
        _ => SessionKind::Fork,
    };
    let parent = &entry.identity["parent_session_id"];
    events.extend(metadata_file::string_event(parent, |id| {
        Event::Parent(kind, id)
    }));
    let count = |field| entry.session["tokenUsage"][field].as_u64().unwrap_or(0);
    let tokens = TokenUsage {
        output: count("outputTokens"),
        ..TokenUsage::from_total_input(count("inputTokens"), count("cachedInputTokens"), 0)
    };
    events.extend(metadata_file::string_event(&entry.model, |model| {
        Event::Usage(model, tokens)
    }));
}
