//! Reads pi's sessions: `sessions/<directory>/<time>_<session>.jsonl`, whose entries form a tree.

mod branches;
mod file_names;
mod messages;

use std::borrow::Cow;
use std::path::Path;

use anyhow::Result;

use serde::Deserialize;

use crate::agents::api::wiring::{EntryFormat, SHARED_SKILLS, Wiring, WiringEntry};

use crate::agents::kit::time::LenientTime;

use crate::agents::api::{
    Agent, Discovery, Event, EvidenceGrade, Format, Framing, Reader, Source, parse_record,
};
use crate::model::Role;
pub use branches::Branches;
pub use file_names::session_id_in;
pub(super) use messages::{AgentMessage, read_message};

pub const AGENT: Agent = Agent {
    home: &["$PI_CODING_AGENT_DIR", "~/.pi/agent"],
    stores: &[
        "$DEJA_PI_ROOT",
        "$PI_CODING_AGENT_SESSION_DIR",
        "<home>/sessions",
    ],
    accepts_restored_files: true,
    resume_template: &["pi", "--session", "{id}"],
    prompt_template: &["pi", "{prompt}"],
    wiring: WIRING,
    ..Agent::new("pi", "pi", &PiFormat, EvidenceGrade::Recorded, "0.73.1")
};

const WIRING: Wiring = Wiring {
    mcp: &[WiringEntry {
        file: &["<home>/extensions/deja-tool.ts"],
        format: EntryFormat::WholeFile("//", include_str!("tool.js")),
    }],
    hooks: &[WiringEntry {
        file: &["<home>/extensions/deja.ts"],
        format: EntryFormat::WholeFile("//", include_str!("hooks.js")),
    }],
    skills: SHARED_SKILLS,
    ..Wiring::NONE
};

/// pi's log format, which the agents derived from pi use too.
pub struct PiFormat;

impl Format for PiFormat {
    fn discover(&self, store: &Path, discovery: &mut Discovery) {
        discovery.add_logs_in(store, 1, &session_id_in);
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::AppendOnlyLog
    }

    fn new_reader(&self, _: &Source, saved_state: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(PiReader {
            branches: Branches::new(saved_state)?,
        }))
    }
}

/// One line of a log: the session's header, a message, a summary or a title.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PiEntry<'a> {
    #[serde(rename = "type", borrow)]
    kind: Cow<'a, str>,
    id: Option<String>,
    /// The entry that this one follows. After a rewind, that is not the previous line.
    parent_id: Option<String>,
    timestamp: LenientTime,
    cwd: Option<String>,
    /// In a fork's header, the path of the parent's log.
    parent_session: Option<String>,
    message: Option<AgentMessage>,
    summary: Option<String>,
    name: Option<String>,
    title: Option<String>,
}

/// Turns the entries of a log into events.
struct PiReader {
    branches: Branches,
}

impl Reader for PiReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let Some(entry) = parse_record::<PiEntry>(record, &["session", "message"])? else {
            return Ok(());
        };
        let time = entry.timestamp.0;
        match &*entry.kind {
            "session" => {
                self.branches
                    .start(entry.parent_session.as_deref(), time, events);
                events.extend(entry.cwd.map(Event::Directory));
                events.extend(entry.title.map(Event::Title));
                return Ok(());
            }
            "message" => read_message(entry.message.unwrap_or_default(), &entry.id, time, events),
            "compaction" | "branch_summary" => {
                let summary = entry.summary.unwrap_or_default();
                events.extend(Event::text_message(Role::Summary, summary, time));
            }
            "session_info" => events.extend(entry.name.map(Event::Title)),
            "title" | "title_change" => events.extend(entry.title.map(Event::Title)),
            _ => {}
        }
        let (id, parent) = (entry.id.as_deref(), entry.parent_id.as_deref());
        self.branches.place(id, parent, time, events);
        Ok(())
    }

    fn save_state(&self, out: &mut Vec<u8>) -> postcard::Result<()> {
        self.branches.save(out)
    }
}
