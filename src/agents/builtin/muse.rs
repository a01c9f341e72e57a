//! Muse Code: `sessions/<year>/<month>/<day>/<session>/session.jsonl`, a log of events.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use crate::agents::kit::chat;
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::{metadata_file, tool_result};
use crate::agents::{Agent, Discovery, Event, EvidenceGrade, Format, Framing, Reader, Source};
use crate::model::Role;

pub const AGENT: Agent = Agent {
    home: &["<data>/muse"],
    stores: &["$DEJA_MUSE_ROOTS", "<home>/sessions"],
    resume_template: &["muse", "resume", "{id}"],
    ..Agent::new(
        "muse",
        "Muse Code",
        &Muse,
        EvidenceGrade::Descriptions,
        "1.4.3",
    )
};

const LOG: &str = "session.jsonl";

struct Muse;

impl Format for Muse {
    fn discover(&self, store: &Path, found: &mut Discovery) {
        for (_, year) in found.list_folder(store) {
            for (_, month) in found.list_folder(&year.path()) {
                found.for_each_entry(&month.path(), |day, found| {
                    metadata_file::add_session_folders(day, LOG, None, found);
                    for (_, session) in found.list_folder(day) {
                        metadata_file::add_session_folders(
                            &session.path().join("subagent"),
                            LOG,
                            None,
                            found,
                        );
                    }
                });
            }
        }
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::AppendOnlyLog
    }

    fn new_reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(Self))
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        events.extend(metadata_file::parent_from_path("subagent", 2, &source.log));
        Ok(())
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Record {
    id: Value,
    stream: Value,
    recorded_at: LenientTime,
    payload_type: String,
    payload: Value,
    /// A frame holds whole records.
    children: Vec<Child>,
}

#[derive(Deserialize)]
struct Child {
    record_json: String,
}

impl Reader for Muse {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let mut record: Record = serde_json::from_str(record)?;
        let children = std::mem::take(&mut record.children);
        let children = children
            .iter()
            .map(|c| serde_json::from_str(&c.record_json));
        let children: Vec<Record> = children.collect::<Result<_, _>>()?;
        for record in children.iter().chain([&record]) {
            // The log also has the streams of its sub-agents' tasks.
            if record.stream["kind"] == "session" {
                report(record, events);
            }
        }
        Ok(())
    }
}

fn report(record: &Record, events: &mut Vec<Event>) {
    let payload = &record.payload;
    let field = |name| payload.get(name).unwrap_or(&payload["record"][name]);
    match record.payload_type.as_str() {
        "runtime.session" if payload["kind"] == "run" => run(record, &payload["event"], events),
        "runtime.session.metadata" | "session.workspace_branch.observed" => {
            events.extend(metadata_file::string_event(
                field("workspace_root"),
                Event::Directory,
            ));
        }
        "runtime.session.route_facts" => {
            events.extend(metadata_file::string_event(field("cwd"), Event::Directory))
        }
        "session.name.changed" => {
            events.extend(metadata_file::string_event(field("new_name"), Event::Title))
        }
        _ => {}
    }
}

fn run(record: &Record, event: &Value, events: &mut Vec<Event>) {
    let time = record.recorded_at.0;
    let said = |role, field| Event::text_message(role, event[field].as_str()?, time);
    let list = |field| event[field].as_array().into_iter().flatten();
    match event["kind"].as_str().unwrap_or_default() {
        "started" => {
            if let Some(prompt) = said(Role::User, "prompt") {
                events.extend([
                    Event::TurnStarted(record.id.as_str().map(str::to_owned)),
                    prompt,
                ]);
            }
        }
        "assistant_message_committed" => events.extend(said(Role::Assistant, "text")),
        "assistant_tool_calls_committed" => {
            for call in list("tool_calls") {
                let (tool, id) = (call["name"].as_str(), call["call_id"].as_str());
                events.extend(
                    tool.map(|tool| chat::tool_call_event(tool, id, call["args"].clone(), time)),
                );
            }
        }
        "tool_result_batch_committed" => {
            for result in list("results") {
                let text = result["text"].as_str().unwrap_or_default();
                let ran = serde_json::from_str::<Value>(text).ok();
                let ran = ran.filter(|ran| ran.get("exit_code").is_some());
                let id = result["tool_call_id"].as_str();
                events.push(tool_result::output_event(
                    id,
                    ran.as_ref().unwrap_or(&result["text"]),
                    false,
                    time,
                ));
            }
        }
        _ => {}
    }
}
