//! OpenHands: `conversations/<session>/events/`, a file to each event, with `base_state.json`.

use std::fs;
use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::agents::api::format::ExtractWriter;
use crate::agents::api::wiring::{Wiring, WiringEntry};
use crate::agents::kit::chat::{self, ChatMessage};
use crate::agents::kit::content::{Content, TextBlock};
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::{json_repair, metadata_file, tool_calls};
use crate::agents::{
    Agent, Discovery, Event, EvidenceGrade, Extract, Format, Framing, Reader, Source,
};
use crate::model::{Role, TokenUsage};

pub const AGENT: Agent = Agent {
    home: &["$OPENHANDS_PERSISTENCE_DIR", "~/.openhands"],
    stores: &[
        "$DEJA_OPENHANDS_ROOT",
        "$OPENHANDS_CONVERSATIONS_DIR",
        "<home>/conversations",
    ],
    resume_template: &["openhands", "--resume", "{id}"],
    prompt_template: &["openhands", "-t", "{prompt}"],
    wiring: Wiring::without_hooks(&[WiringEntry::standard_server(&["<home>/mcp.json"])], None),
    ..Agent::new(
        "openhands",
        "OpenHands",
        &OpenHands,
        EvidenceGrade::Recorded,
        "1.16.0",
    )
};

struct OpenHands;

impl Format for OpenHands {
    fn discover(&self, store: &Path, found: &mut Discovery) {
        for (id, entry) in found.list_folder(store) {
            // An event is written once, and that changes its folder.
            let events = metadata_file::stamp_or_zero(&entry.path().join("events"));
            found.add_extracted(id, entry.path().join("base_state.json"), events);
        }
    }

    fn extract(&self, source: &Source) -> Result<Extract> {
        let number = |path: &Path| {
            let name = path.file_name()?.to_str()?.strip_suffix(".json")?;
            name.strip_prefix("event-")?
                .split('-')
                .next()?
                .parse::<u64>()
                .ok()
        };
        // A conversation that was only opened has no such folder.
        let entries = fs::read_dir(source.log.with_file_name("events"));
        let files = entries.into_iter().flatten().flatten().map(|e| e.path());
        let mut files: Vec<_> = files.filter_map(|f| Some((number(&f)?, f))).collect();
        files.sort();
        let mut records = ExtractWriter::new();
        for (_, file) in files {
            records.add_document(&json_repair::repair_json(&crate::util::files::read(
                file.as_ref(),
            )?))?;
        }
        // The rest of the state is the agent's settings, with its keys and its MCP servers'.
        let state = metadata_file::read(&source.log)?;
        let by_use = state["stats"]["usage_to_metrics"]
            .as_object()
            .into_iter()
            .flatten();
        let usage = Vec::from_iter(by_use.map(|(_, used)| &used["accumulated_token_usage"]));
        records.add(&json!({"workspace": state["workspace"]["working_dir"], "usage": usage}))?;
        records.finish()
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::JsonLines
    }

    fn new_reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(Self))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Record {
    kind: String,
    id: Option<String>,
    timestamp: String,
    source: String,
    llm_message: ChatMessage,
    /// What the model said beside a call. Its reasoning is elsewhere.
    thought: Content<TextBlock>,
    tool_name: String,
    tool_call_id: Option<String>,
    tool_call: chat::ToolCall,
    action: Value,
    observation: Observation,
    #[serde(alias = "rejection_reason")]
    error: String,
    summary: Option<String>,
    workspace: Option<String>,
    usage: Vec<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Observation {
    content: Content<TextBlock>,
    is_error: bool,
    exit_code: Option<i64>,
}

impl Reader for OpenHands {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let record: Record = serde_json::from_str(record)?;
        let (time, call) = (
            LenientTime::parse_local(&record.timestamp),
            record.tool_call_id.as_deref(),
        );
        let reply = |text: &str| Event::text_message(Role::Assistant, text, time);
        match (record.kind.as_str(), record.tool_name.as_str()) {
            ("MessageEvent", _) if record.source != "environment" => {
                record
                    .llm_message
                    .emit_events(record.id, time, |text| text, events);
            }
            (_, "think") | ("ObservationEvent", "finish") => {}
            ("ActionEvent", tool) => {
                events.extend(reply(&record.thought.into_text()));
                match record.action["message"].as_str() {
                    Some(answer) if tool == "finish" => events.extend(reply(answer)),
                    _ => events.push(record.tool_call.into_event(time)),
                }
            }
            ("ObservationEvent", _) => {
                let seen = record.observation;
                // A command that is still running has the status -1.
                let failed = seen.is_error || seen.exit_code.is_some_and(|status| status > 0);
                let output =
                    tool_calls::output_message(call, seen.content.into_text(), failed, time);
                events.push(Event::Message(output));
            }
            ("AgentErrorEvent" | "UserRejectObservation", _) => {
                events.push(Event::Message(tool_calls::output_message(
                    call,
                    record.error,
                    true,
                    time,
                )));
            }
            ("Condensation", _) => {
                let summary = record.summary.unwrap_or_default();
                events.extend(Event::text_message(Role::Summary, summary, time));
            }
            _ => {}
        }
        events.extend(record.workspace.map(Event::Directory));
        for usage in &record.usage {
            let count = |field| usage[field].as_u64().unwrap_or(0);
            let (read, written) = (count("cache_read_tokens"), count("cache_write_tokens"));
            let tokens = TokenUsage {
                output: count("completion_tokens"),
                ..TokenUsage::from_total_input(count("prompt_tokens"), read, written)
            };
            events.extend(metadata_file::string_event(&usage["model"], |m| {
                Event::Usage(m, tokens)
            }));
        }
        Ok(())
    }
}
