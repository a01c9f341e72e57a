//! Reasonix: `projects/<directory>/sessions-v4/<session>/events.frames` in the 1.x releases, and
//! `sessions/<session>.jsonl`, a message to a line, in the others.

mod frames;

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::agents::kit::chat::ChatMessage;
use crate::agents::kit::content::Content;
use crate::agents::kit::metadata_file;
use crate::agents::kit::time::LenientTime;
use crate::agents::{
    Agent, Discovery, Event, EvidenceGrade, Extent, Extract, Format, Framing, Reader, Source,
};

pub const AGENT: Agent = Agent {
    home: &["$REASONIX_HOME", "~/.reasonix"],
    stores: &[
        "$DEJA_REASONIX_ROOT",
        "$REASONIX_STATE_HOME",
        "$REASONIX_HOME",
        "<home>",
        "<app>/reasonix",
    ],
    resume_template: &["reasonix", "--resume", "{id}"],
    prompt_template: &["reasonix", "run", "{prompt}"],
    ..Agent::new(
        "reasonix",
        "Reasonix",
        &Reasonix,
        EvidenceGrade::Recorded,
        "1.38.11",
    )
};

struct Reasonix;

fn discover_frames(folder: &Path, found: &mut Discovery) {
    for (id, entry) in found.list_folder(folder) {
        found.add_extracted(id, entry.path().join("events.frames"), 0);
    }
}

fn discover_sessions(folder: &Path, found: &mut Discovery) {
    let framed = folder.join("sessions-v4");
    discover_frames(&framed, found);
    // Other logs are `<session>.<kind>.jsonl`, and 1.x goes on with a session in a copy.
    found.add_logs_in(&folder.join("sessions"), 0, &|name| {
        let id = name.strip_suffix(".jsonl")?;
        let is_own = !id.contains('.') && !id.starts_with("subagent-");
        (is_own && !framed.join(id).exists()).then_some(id)
    });
}

impl Format for Reasonix {
    fn discover(&self, store: &Path, found: &mut Discovery) {
        discover_sessions(store, found);
        discover_frames(&store.join("desktop-sessions-v5/by-id"), found);
        found.for_each_entry(&store.join("projects"), discover_sessions);
    }

    fn extract(&self, source: &Source) -> Result<Extract> {
        frames::extract(&source.log)
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::JsonLines
    }

    fn new_reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(Messages::default()))
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        let meta = metadata_file::read(&match source.extent {
            Extent::Extracted => source.log.with_file_name("header.json"),
            _ => source.log.with_extension("jsonl.meta"),
        })?;
        let first =
            |fields: [&str; 2]| fields.map(|f| &meta[f]).into_iter().find(|v| v.is_string());
        let directory = first(["cwd", "workspace_root"]);
        events
            .extend(directory.and_then(|path| metadata_file::string_event(path, Event::Directory)));
        let title = first(["custom_title", "topic_title"]);
        events.extend(title.and_then(|title| metadata_file::string_event(title, Event::Title)));
        Ok(())
    }
}

/// One of the events in the frames, or a message.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Record {
    kind: Option<String>,
    time: LenientTime,
    payload: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Said {
    id: Option<String>,
    origin: String,
    host_authored: bool,
    local_only: bool,
    /// The text before Reasonix added to it or cut it for the model.
    raw_content: String,
    #[serde(rename = "createdAt")]
    created_at: LenientTime,
    tool_run_state: String,
    tool_execution: Value,
    #[serde(flatten)]
    chat: ChatMessage,
}

#[derive(Default)]
struct Messages {
    /// The ids so far, and for a prompt its turn. A compaction sends messages again.
    seen: HashMap<String, Option<usize>>,
    turns: usize,
}

impl Messages {
    fn message(&mut self, said: Said, time: Option<Timestamp>, events: &mut Vec<Event>) {
        let Said { id, mut chat, .. } = said;
        if said.local_only || id.as_ref().is_some_and(|id| self.seen.contains_key(id)) {
            return;
        }
        if said.host_authored || said.origin == "host" {
            return events.extend(workspace(&chat.text()).map(Event::Directory));
        }
        if !said.raw_content.is_empty() {
            chat.content = Content::Text(said.raw_content);
        }
        let status = said.tool_execution["exitCode"].as_i64();
        chat.is_error = said.tool_run_state == "failed" || status.is_some_and(|status| status != 0);
        let before = events.len();
        chat.emit_events(id.clone(), said.created_at.0.or(time), |text| text, events);
        let opened = matches!(events.get(before), Some(Event::TurnStarted(_)));
        self.seen
            .extend(id.map(|id| (id, opened.then_some(self.turns))));
        self.turns += usize::from(opened);
    }
}

/// The command line records the directory nowhere but in what it tells the model.
fn workspace(context: &str) -> Option<String> {
    let mut lines = context.lines();
    let quoted = lines.find_map(|line| line.strip_prefix("Current workspace: "))?;
    serde_json::from_str(quoted).ok()
}

impl Reader for Messages {
    fn read(&mut self, line: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let record: Record = serde_json::from_str(line)?;
        let payload = &record.payload;
        let mut messages = Vec::new();
        match record.kind.as_deref() {
            None => messages.push(serde_json::from_str(line)?),
            Some("message/complete" | "message/upsert") => {
                messages.push(Said::deserialize(&payload["message"])?);
            }
            Some("history/replace" | "legacy/import") => {
                messages = Option::deserialize(&payload["messages"])?.unwrap_or_default();
            }
            Some("message/retract") => {
                let ids = payload["messageIds"].as_array().into_iter().flatten();
                let turns = ids.filter_map(|id| *self.seen.get(id.as_str()?)?);
                events.extend(turns.map(|turn| Event::TurnUndone(turn, true)));
            }
            Some("session/title") => {
                events.extend(metadata_file::string_event(&payload["title"], Event::Title))
            }
            _ => {}
        }
        for said in messages {
            self.message(said, record.time.0, events);
        }
        Ok(())
    }
}
