//! OpenClaw: pi's entries, as rows of each agent's database or, in older releases, as files.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::pi;
use crate::agents::api::wiring::{JsonServer, SHARED_SKILLS, Wiring, WiringEntry};
use crate::agents::kit::sqlite::{self, RowExtractor, RowRecord};
use crate::agents::{
    Agent, Discovery, Event, EvidenceGrade, Extent, Extract, Format, Framing, ListedSession,
    Reader, Source,
};
use crate::model::{Role, SessionKind, ToolClass};

pub const AGENT: Agent = Agent {
    home: &[
        "$OPENCLAW_STATE_DIR",
        "$OPENCLAW_HOME/.openclaw",
        "~/.openclaw",
    ],
    stores: &["$DEJA_OPENCLAW_ROOT", "<home>/agents"],
    wiring: Wiring::without_hooks(
        &[WiringEntry::json_server(
            &["<home>/openclaw.json"],
            JsonServer::in_settings(&["mcp", "servers"]),
        )],
        SHARED_SKILLS,
    ),
    ..Agent::new(
        "openclaw",
        "OpenClaw",
        &Claw,
        EvidenceGrade::Recorded,
        "2026.9.6",
    )
};

const SESSIONS: &str = "
    SELECT session_id, 1000 * count(*), max(seq), max(created_at)
    FROM transcript_events GROUP BY session_id";

/// Sessions name each other by a key, which passes to a new session at each reset.
const SPAWNED_BY: &str = "
    SELECT parent.session_id FROM session_windows s
    JOIN session_windows parent ON parent.session_key = s.spawned_by
    WHERE s.session_id = ?1 AND parent.created_at <= s.created_at
    ORDER BY parent.created_at DESC LIMIT 1";

struct Claw;

/// A reset renames the file to `<id>.jsonl.reset.<time>`. A checkpoint is a copy.
fn id_in(name: &str) -> Option<&str> {
    let (id, rest) = name.split_once(".jsonl")?;
    let is_copy = id.contains(".checkpoint.") || id.ends_with(".trajectory");
    (!is_copy && (rest.is_empty() || rest.starts_with(".reset."))).then_some(id)
}

impl Format for Claw {
    fn discover(&self, store: &Path, found: &mut Discovery) {
        found.for_each_entry(store, |agent, found| {
            found.add_database(agent.join("agent/openclaw-agent.sqlite"));
            found.add_logs_in(&agent.join("sessions"), 0, &id_in);
        });
    }

    fn rank(&self, source: &Source) -> usize {
        usize::from(source.extent == Extent::Whole)
    }

    fn list_sessions(&self, file: &Source) -> Result<Vec<ListedSession>> {
        // The database held only credentials and notes before the transcripts moved in.
        let has_transcripts =
            |database: &_| sqlite::has_column(database, "transcript_events", "seq");
        match sqlite::read_database(&file.log, has_transcripts)? {
            true => sqlite::list_sessions(&file.log, SESSIONS),
            false => Ok(Vec::new()),
        }
    }

    fn extract(&self, source: &Source) -> Result<Extract> {
        let entries = "SELECT * FROM transcript_events WHERE session_id = ?1 ORDER BY seq";
        RowExtractor::extract(&source.log, |rows| {
            if rows.has_column("session_windows", "spawned_by")? {
                rows.add_rows("spawned_by", SPAWNED_BY, &source.id)?;
            }
            rows.add_rows_without(
                "transcript_events",
                entries,
                &source.id,
                &["navigation_json"],
            )
        })
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::AppendOnlyLog
    }

    fn new_reader(&self, source: &Source, saved: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(Entries {
            pi: pi::Pi.new_reader(source, saved)?,
            in_rows: source.extent == Extent::Extracted,
        }))
    }
}

#[derive(Deserialize)]
struct Columns<'a> {
    session_id: String,
    #[serde(borrow)]
    event_json: Option<&'a RawValue>,
    #[serde(borrow)]
    event_zstd: Option<&'a RawValue>,
}

struct Entries {
    pi: Box<dyn Reader>,
    in_rows: bool,
}

impl Reader for Entries {
    fn read(&mut self, mut record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        if self.in_rows {
            let columns: Columns = serde_json::from_str::<RowRecord>(record)?.columns()?;
            let Some(entry) = columns.event_json.or(columns.event_zstd) else {
                events.push(Event::Parent(SessionKind::Subagent, columns.session_id));
                return Ok(());
            };
            record = entry.get();
        }
        self.pi.read(record, events)?;
        for event in events {
            let Event::Message(message) = event else {
                continue;
            };
            if message.role == Role::User {
                message.text = typed(&message.text).to_owned();
            } else if message.tool.as_deref() == Some("exec") {
                // To Codex that is the name of a tool for scripts.
                message.class = Some(ToolClass::Command);
            } else if message.role == Role::ToolOutput {
                let last = message.text.lines().next_back().unwrap_or_default();
                message.is_error |= last.starts_with("(Command exited with code ");
            }
        }
        Ok(())
    }

    fn save_state(&self, out: &mut Vec<u8>) -> postcard::Result<()> {
        self.pi.save_state(out)
    }
}

/// What came from a chat channel starts with blocks of JSON about the sender and the room.
fn typed(mut text: &str) -> &str {
    while let Some((heading, rest)) = text.split_once('\n')
        && (heading.contains("(untrusted") || heading.ends_with("⟦openclaw:ctx⟧"))
        && let Some((_, rest)) = rest
            .strip_prefix("```json")
            .and_then(|r| r.split_once("\n```"))
    {
        text = rest.trim_start();
    }
    text
}
