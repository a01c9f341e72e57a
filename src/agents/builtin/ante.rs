//! Ante: `sessions/<session>/events.jsonl`, the events of its protocol, with `meta.json`.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use crate::agents::kit::time::Time;
use crate::agents::kit::{chat, markup, metadata_file, tool_result};
use crate::agents::{Event, Format, Found, Framing, Grade, Harness, Reader, SideFile, Source};
use crate::model::{Kind, Role};

pub const AGENT: Harness = Harness {
    home: &["$ANTE_HOME", "~/.ante"],
    stores: &["$DEJA_ANTE_ROOT", "$DEJA_ANTE_ROOTS", "<home>/sessions"],
    resume: &["ante", "--resume", "{id}"],
    start: &["ante", "-p", "{prompt}"],
    ..Harness::new("ante", "Ante", &Ante, Grade::Descriptions, "0.3.7")
};

const LOG: &str = "events.jsonl";
const META: &str = "meta.json";

struct Ante;

impl Format for Ante {
    fn discover(&self, store: &Path, found: &mut Found) {
        metadata_file::add_folders(store, LOG, None, found);
        found.each(store, |session, found| {
            metadata_file::add_folders(&session.join("subagents"), LOG, None, found);
        });
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::Log
    }

    fn reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(Self))
    }

    fn describe(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        let meta = metadata_file::read(&source.log.with_file_name(META))?;
        events.extend(metadata_file::told(&meta["dir"], Event::Directory));
        events.extend(metadata_file::told(&meta["forked_from"], |id| {
            Event::Lineage(Kind::Fork, id)
        }));
        events.extend(metadata_file::subagent_in("subagents", 2, &source.log));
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
    timestamp: Time,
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
        let said = |role, text: &Value| Event::said(role, text.as_str()?, time);
        match kind.as_str() {
            "SessionStart" => events.extend(metadata_file::told(&body["cwd"], Event::Directory)),
            "UserInput" => {
                events.push(Event::Turn(record.id));
                events.extend(said(Role::User, body));
            }
            "AgentMessage" => events.extend(said(Role::Assistant, body)),
            "CompactEnd" => events.extend(said(Role::Summary, &body["summary"])),
            "ShellOutput" => {
                let output = tool_result::words(body);
                let failed = body["exit_code"].as_i64().is_some_and(|status| status != 0);
                let command = body["command"].as_str().unwrap_or_default();
                events.push(Event::Turn(record.id));
                events.extend(markup::ran(command, &output, failed, time));
            }
            "ToolStart" => events.push(chat::Call::deserialize(body)?.event(time)),
            "ToolEnd" => {
                let (id, status) = (body["tool_use_id"].as_str(), body["status"].as_str());
                let failed = matches!(status, Some("Failed" | "Cancelled" | "Denied"));
                events.push(tool_result::event(id, &body["result_json"], failed, time));
            }
            _ => {}
        }
        Ok(())
    }
}
