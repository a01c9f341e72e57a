//! opencode: every session in one SQLite database, as rows of `session`, `message` and `part`.

mod rows;

use std::path::Path;

use anyhow::Result;

use crate::agents::api::wiring::{EntryFormat, JsonServer, SHARED_SKILLS, Wiring, WiringEntry};
use crate::agents::kit::sqlite::{self, RowExtractor};
use crate::agents::{
    Agent, Discovery, EvidenceGrade, Extract, Format, Framing, ListedSession, Reader, Source,
};

pub const AGENT: Agent = Agent {
    home: &["<data>/opencode"],
    stores: &["$DEJA_OPENCODE_DB", "$OPENCODE_DB", "<home>"],
    resume_template: &["opencode", "--session", "{id}"],
    prompt_template: &["opencode", "--prompt", "{prompt}"],
    wiring: WIRING,
    ..Agent::new(
        "opencode",
        "opencode",
        &OpenCode,
        EvidenceGrade::Recorded,
        "1.19.5",
    )
};

pub const SERVER: JsonServer = JsonServer {
    template: r#"{"type": "local", "command": [{deja}, "mcp"]}"#,
    ..JsonServer::in_settings(&["mcp"])
};

const WIRING: Wiring = Wiring {
    mcp: &[WiringEntry {
        file: &[
            "<config>/opencode/opencode.jsonc",
            "<config>/opencode/opencode.json",
        ],
        format: EntryFormat::JsonServer(SERVER),
    }],
    hooks: &[WiringEntry {
        file: &["<config>/opencode/plugins/deja.js"],
        format: EntryFormat::WholeFile("//", include_str!("plugin.js")),
    }],
    skills: SHARED_SKILLS,
    legacy_guidance: &["<config>/opencode/AGENTS.md"],
    ..Wiring::NONE
};

/// Only the last message still changes, so the indexes and a few rows tell what is new.
const SESSIONS: &str = "
    WITH s AS (
        SELECT *, (
            SELECT id FROM message WHERE session_id = session.id
            ORDER BY time_created DESC, id DESC LIMIT 1
        ) AS last FROM session
    )
    SELECT id, 1000 * (SELECT count(*) FROM part WHERE session_id = s.id),
        time_updated, title, revert, last,
        (SELECT time_updated FROM message WHERE id = last),
        (SELECT max(time_updated) FROM part WHERE message_id = last)
    FROM s";

/// A fork names no parent, but its copies keep their times. The parent is the session that
/// wrote the last of them.
const FORKED_FROM: &str = "
    SELECT parent.id FROM session fork, session parent
    WHERE fork.id = ?1 AND parent.project_id = fork.project_id AND parent.id != fork.id
    AND EXISTS (
        SELECT 1 FROM message WHERE session_id = parent.id
        AND time_created >= parent.time_created
        AND time_created = (
            SELECT max(time_created) FROM message
            WHERE session_id = fork.id AND time_created < fork.time_created
        )
    )
    ORDER BY parent.time_created LIMIT 1";

const COPIES: &str = "
    SELECT message.id FROM session JOIN message ON session_id = session.id
    WHERE session.id = ?1 AND message.time_created < session.time_created LIMIT 1";

/// The rows of the session `id`, with the messages that a query selects by the source's id.
pub fn extract(source: &Source, id: &str, messages: &str) -> Result<Extract> {
    RowExtractor::extract(&source.log, |rows| {
        rows.add_rows("session", "SELECT * FROM session WHERE id = ?1", id)?;
        if !rows.query_ids(COPIES, id)?.is_empty() {
            rows.add_rows("forked_from", FORKED_FROM, id)?;
        }
        for message in rows.query_ids(messages, &source.id)? {
            rows.add_rows("message", "SELECT * FROM message WHERE id = ?1", &message)?;
            let parts = "SELECT * FROM part WHERE message_id = ?1 ORDER BY id";
            rows.add_rows("part", parts, &message)?;
        }
        Ok(())
    })
}

pub struct OpenCode;

impl Format for OpenCode {
    fn discover(&self, store: &Path, found: &mut Discovery) {
        // Each release channel has a database of its own.
        for (name, entry) in found.list_folder(store) {
            if name.ends_with(".db") {
                found.add_database(entry.path());
            }
        }
        found.add_database(store.to_owned());
    }

    fn list_sessions(&self, file: &Source) -> Result<Vec<ListedSession>> {
        sqlite::list_sessions(&file.log, SESSIONS)
    }

    fn extract(&self, source: &Source) -> Result<Extract> {
        let messages = "SELECT id FROM message WHERE session_id = ?1 ORDER BY time_created, id";
        extract(source, &source.id, messages)
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::JsonLines
    }

    fn new_reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(rows::Session::default()))
    }
}
