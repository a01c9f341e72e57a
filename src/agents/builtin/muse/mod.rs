//! Reads Muse Code, which logs each session's events to
//! `sessions/<year>/<month>/<day>/<session>/session.jsonl`.

mod ignored;

use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::agents::api::{
    Agent, Discovery, Event, EvidenceGrade, Format, Framing, IgnoreRule, Reader, Source,
};
use crate::agents::kit::json_value::array_items;
use crate::agents::kit::metadata_file::{self, string_event};
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::{speaker, tool_calls, tool_result};
use crate::model::Role;
use ignored::IGNORED_KINDS;

pub const AGENT: Agent = Agent {
    home: &["<data>/muse"],
    stores: &["$DEJA_MUSE_ROOTS", "<home>/sessions"],
    ignored_files: &[IgnoreRule::new("interface state", &[".msp-view-v1/**"])],
    resume_template: &["muse", "resume", "{id}"],
    ..Agent::new(
        "muse",
        "Muse Code",
        &MuseFormat,
        EvidenceGrade::Descriptions,
        "1.4.3",
    )
};

const LOG_FILE: &str = "session.jsonl";
/// The folder within a session's folder that holds one folder for each of its subagents.
const SUBAGENTS_FOLDER: &str = "subagent";

/// The layout of Muse Code's store.
struct MuseFormat;

impl Format for MuseFormat {
    fn version(&self) -> u32 {
        2
    }

    fn discover(&self, store: &Path, discovery: &mut Discovery) {
        for (_, year) in discovery.list_folder(store) {
            for (_, month) in discovery.list_folder(&year.path()) {
                discovery.for_each_entry(&month.path(), discover_day);
            }
        }
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::AppendOnlyLog
    }

    fn new_reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(MuseReader))
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        events.extend(metadata_file::parent_from_path(
            SUBAGENTS_FOLDER,
            2,
            &source.log,
        ));
        Ok(())
    }
}

/// Adds the sessions in one day's folder, and their subagents.
fn discover_day(day: &Path, discovery: &mut Discovery) {
    metadata_file::add_session_folders(day, LOG_FILE, None, discovery);
    for (_, session) in discovery.list_folder(day) {
        let subagents = session.path().join(SUBAGENTS_FOLDER);
        metadata_file::add_session_folders(&subagents, LOG_FILE, None, discovery);
    }
}

/// One line of the log, or one of the records that such a line wraps.
#[derive(Default, Deserialize)]
#[serde(default)]
struct MuseRecord {
    id: Value,
    /// Says whether the record belongs to the session itself or to a subagent's task.
    stream: Value,
    recorded_at: LenientTime,
    payload_type: String,
    payload: Value,
    /// The records that this one wraps, if it is what Muse Code calls a frame.
    children: Vec<WrappedRecord>,
    /// The line stands for a record that was shown but not kept.
    retained_marker: Option<String>,
}

/// A whole record, as JSON in a string.
#[derive(Deserialize)]
struct WrappedRecord {
    record_json: String,
}

/// Turns the lines of a log into events.
struct MuseReader;

impl Reader for MuseReader {
    fn read(&mut self, line: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let outer: MuseRecord = serde_json::from_str(line)?;
        let children: Vec<MuseRecord> = outer
            .children
            .iter()
            .map(|child| serde_json::from_str(&child.record_json))
            .collect::<Result<_, _>>()?;
        for record in children.iter().chain([&outer]) {
            match record.stream["kind"].as_str() {
                _ if !record.children.is_empty() && record.payload_type.is_empty() => {}
                _ if record.retained_marker.is_some() => {
                    events.push(Event::Ignored("progress of a turn"))
                }
                Some("session") => read_session_record(record, events),
                stream => events.push(Event::unused(
                    &format!("stream/{}", stream.unwrap_or_default()),
                    IGNORED_KINDS,
                )),
            }
        }
        Ok(())
    }
}

fn read_session_record(record: &MuseRecord, events: &mut Vec<Event>) {
    let payload = &record.payload;
    let field = |name| payload.get(name).unwrap_or(&payload["record"][name]);
    match record.payload_type.as_str() {
        "runtime.session" if payload["kind"] == "run" => read_run_event(record, events),
        "runtime.session.metadata" | "session.workspace_branch.observed" => {
            events.extend(string_event(field("workspace_root"), Event::Directory));
        }
        "runtime.session.route_facts" => {
            events.extend(string_event(field("cwd"), Event::Directory));
        }
        "session.name.changed" => events.extend(string_event(field("new_name"), Event::Title)),
        "runtime.session" => {
            let kind = format!(
                "runtime.session/{}",
                payload["kind"].as_str().unwrap_or_default()
            );
            events.push(Event::unused(&kind, IGNORED_KINDS));
        }
        kind => events.push(Event::unused(kind, IGNORED_KINDS)),
    }
}

/// Reads one event of a run: its prompt, a reply, or a batch of tool calls or of their results.
fn read_run_event(record: &MuseRecord, events: &mut Vec<Event>) {
    let (run_event, time) = (&record.payload["event"], record.recorded_at.0);
    let message = |role, field| Event::text_message(role, run_event[field].as_str()?, time);
    match run_event["kind"].as_str().unwrap_or_default() {
        "started" => read_prompt(record, &run_event["prompt"], events),
        // What the user types during a run reaches the model through its inbox.
        "inbox_item_drained"
            if run_event["delivery_snapshot"]["source"]["source"] == "user_steer" =>
        {
            read_prompt(record, &run_event["delivery_snapshot"]["body"], events);
        }
        "context_compaction_installed" => {
            let summary = run_event["replacement"]["text"]
                .as_str()
                .unwrap_or_default();
            events.extend(Event::text_message(Role::Summary, summary, time));
        }
        "assistant_message_committed" => events.extend(message(Role::Assistant, "text")),
        "assistant_tool_calls_committed" => {
            for call in array_items(&run_event["tool_calls"]) {
                if let Some(tool) = call["name"].as_str() {
                    let call_id = call["call_id"].as_str();
                    events.push(tool_calls::call_event(
                        tool,
                        call_id,
                        call["args"].clone(),
                        time,
                    ));
                }
            }
        }
        "tool_result_batch_committed" => {
            for result in array_items(&run_event["results"]) {
                events.push(tool_output_event(result, time));
            }
        }
        kind => events.push(Event::unused(&format!("run/{kind}"), IGNORED_KINDS)),
    }
}

fn read_prompt(record: &MuseRecord, text: &Value, events: &mut Vec<Event>) {
    let typed = speaker::typed_text(text.as_str().unwrap_or_default());
    if typed.is_empty() {
        events.push(speaker::CLIENT_TEXT);
    }
    let key = record.id.as_str().map(str::to_owned);
    events.extend(Event::prompt(key, &typed, record.recorded_at.0));
}

fn tool_output_event(result: &Value, time: Option<Timestamp>) -> Event {
    let text = &result["text"];
    // The text of a command's result is a JSON object with its output and its exit status.
    let parsed = serde_json::from_str::<Value>(text.as_str().unwrap_or_default()).ok();
    let command_result = parsed.filter(|parsed| parsed.get("exit_code").is_some());
    let output = command_result.as_ref().unwrap_or(text);
    let is_error = text
        .as_str()
        .is_some_and(|text| text.starts_with("tool denied:") || text.starts_with("tool failed:"));
    tool_result::output_event(result["tool_call_id"].as_str(), output, is_error, time)
}
