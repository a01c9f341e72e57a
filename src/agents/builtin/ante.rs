//! Ante: `sessions/<session>/events.jsonl`, the events of its protocol, with `meta.json`.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use crate::agents::kit::time::LenientTime;
use crate::agents::kit::{chat, markup, metadata_file, tool_result};
use crate::agents::{
    Agent, Discovery, Event, EvidenceGrade, Format, Framing, Reader, SideFile, Source,
};
use crate::model::{Role, SessionKind};

pub const AGENT: Agent = Agent {
    home: &["$ANTE_HOME", "~/.ante"],
    stores: &["$DEJA_ANTE_ROOT", "$DEJA_ANTE_ROOTS", "<home>/sessions"],
    resume_template: &["ante", "--resume", "{id}"],
    prompt_template: &["ante", "-p", "{prompt}"],
    ..Agent::new("ante", "Ante", &Ante, EvidenceGrade::Descriptions, "0.3.7")
};

const LOG: &str = "events.jsonl";
const META: &str = "meta.json";

struct Ante;

impl Format for Ante {
    fn discover(&self, store: &Path, found: &mut Discovery) {
        metadata_file::add_session_folders(store, LOG, None, found);
        found.for_each_entry(store, |session, found| {
            metadata_file::add_session_folders(&session.join("subagents"), LOG, None, found);
        });
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::AppendOnlyLog
    }

    fn new_reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(Self))
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        let meta = metadata_file::read(&source.log.with_file_name(META))?;
        events.extend(metadata_file::string_event(&meta["dir"], Event::Directory));
        events.extend(metadata_file::string_event(&meta["forked_from"], |id| {
            Event::Parent(SessionKind::Fork, id)
        }));
        events.extend(metadata_file::parent_from_path("subagents", 2, &source.log));
        Ok(())
    }

    fn side_files(&self, source: &Source) -> Vec<SideFile> {
        vec![SideFile::state(source.log.with_file_name(META))]
    }
}

#[derive(Deserialize)]
struct Record {
    id: Option<String>,
    #[serde(default)]
    timestamp: LenientTime,
    /// An object with one key, or the name alone.
    event: Value,
}

impl Reader for Ante {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let record: Record = serde_json::from_str(record)?;
        let Some((kind, body)) = record.event.as_object().and_then(|one| one.iter().next()) else {
            return Ok(());
        };
        let time = record.timestamp.0;
        let said = |role, text: &Value| Event::text_message(role, text.as_str()?, time);
        match kind.as_str() {
            "SessionStart" => {
                events.extend(metadata_file::string_event(&body["cwd"], Event::Directory))
            }
            "UserInput" => {
                events.push(Event::TurnStarted(record.id));
                events.extend(said(Role::User, body));
            }
            "AgentMessage" => events.extend(said(Role::Assistant, body)),
            "CompactEnd" => events.extend(said(Role::Summary, &body["summary"])),
            "ShellOutput" => {
                let output = tool_result::result_text(body);
                let failed = body["exit_code"].as_i64().is_some_and(|status| status != 0);
                let command = body["command"].as_str().unwrap_or_default();
                events.push(Event::TurnStarted(record.id));
                events.extend(markup::user_command_events(command, &output, failed, time));
            }
            "ToolStart" => events.push(chat::ToolCall::deserialize(body)?.into_event(time)),
            "ToolEnd" => {
                let (id, status) = (body["tool_use_id"].as_str(), body["status"].as_str());
                let failed = matches!(status, Some("Failed" | "Cancelled" | "Denied"));
                events.push(tool_result::output_event(
                    id,
                    &body["result_json"],
                    failed,
                    time,
                ));
            }
            _ => {}
        }
        Ok(())
    }
}
