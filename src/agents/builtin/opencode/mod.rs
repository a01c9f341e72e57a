//! Reads opencode's sessions, which are all in one SQLite database, as rows of the tables
//! `session`, `message` and `part`.

mod reader;

use std::path::Path;

use anyhow::Result;

use crate::agents::api::wiring::{EntryFormat, JsonServer, SHARED_SKILLS, Wiring, WiringEntry};
use crate::agents::api::{
    Agent, Discovery, EvidenceGrade, Extract, Format, Framing, ListedSession, Reader, Source,
};
use crate::agents::kit::sqlite::{self, RowExtractor};

pub const AGENT: Agent = Agent {
    home: &["<data>/opencode"],
    stores: &["$DEJA_OPENCODE_DB", "$OPENCODE_DB", "<home>"],
    resume_template: &["opencode", "--session", "{id}"],
    prompt_template: &["opencode", "--prompt", "{prompt}"],
    wiring: WIRING,
    ..Agent::new(
        "opencode",
        "opencode",
        &OpenCodeFormat,
        EvidenceGrade::Recorded,
        "1.19.5",
    )
};

/// The entry that registers deja's MCP server in opencode's config.
pub const MCP_SERVER: JsonServer = JsonServer {
    template: r#"{"type": "local", "command": [{deja}, "mcp"]}"#,
    ..JsonServer::in_settings(&["mcp"])
};

const WIRING: Wiring = Wiring {
    mcp: &[WiringEntry {
        file: &[
            "<config>/opencode/opencode.jsonc",
            "<config>/opencode/opencode.json",
        ],
        format: EntryFormat::JsonServer(MCP_SERVER),
    }],
    hooks: &[WiringEntry {
        file: &["<config>/opencode/plugins/deja.js"],
        format: EntryFormat::WholeFile("//", include_str!("plugin.js")),
    }],
    skills: SHARED_SKILLS,
    legacy_guidance: &["<config>/opencode/AGENTS.md"],
    ..Wiring::NONE
};

/// Lists each session's id, its estimated size, and columns that change when it does. Only a
/// session's last message can still change, so the query needs just the indexes and a few rows.
const SESSIONS_QUERY: &str = "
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

/// Finds a fork's parent. A fork does not name it, but copied messages keep their times, so the
/// parent is the session that wrote the last of them.
const FORK_PARENT_QUERY: &str = "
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

/// Finds a message that is older than its session, which shows that the session is a fork.
const COPIED_MESSAGE_QUERY: &str = "
    SELECT message.id FROM session JOIN message ON session_id = session.id
    WHERE session.id = ?1 AND message.time_created < session.time_created LIMIT 1";

/// Extracts the row of session `id`, and the messages whose ids `messages_query` selects, each with
/// its parts. That query's parameter is the source's id.
pub fn extract_session_rows(source: &Source, id: &str, messages_query: &str) -> Result<Extract> {
    RowExtractor::extract(&source.log, |rows| {
        rows.add_rows("session", "SELECT * FROM session WHERE id = ?1", id)?;
        if !rows.query_ids(COPIED_MESSAGE_QUERY, id)?.is_empty() {
            rows.add_rows("forked_from", FORK_PARENT_QUERY, id)?;
        }
        for message in rows.query_ids(messages_query, &source.id)? {
            rows.add_rows("message", "SELECT * FROM message WHERE id = ?1", &message)?;
            let parts_query = "SELECT * FROM part WHERE message_id = ?1 ORDER BY id";
            rows.add_rows("part", parts_query, &message)?;
        }
        Ok(())
    })
}

/// opencode's database format, which the agents derived from opencode use too.
pub struct OpenCodeFormat;

impl Format for OpenCodeFormat {
    fn discover(&self, store: &Path, discovery: &mut Discovery) {
        // Each release channel has a database of its own.
        for (name, entry) in discovery.list_folder(store) {
            if name.ends_with(".db") {
                discovery.add_database(entry.path());
            }
        }
        discovery.add_database(store.to_owned());
    }

    fn list_sessions(&self, file: &Source) -> Result<Vec<ListedSession>> {
        sqlite::list_sessions(&file.log, SESSIONS_QUERY)
    }

    fn extract(&self, source: &Source) -> Result<Extract> {
        let messages_query =
            "SELECT id FROM message WHERE session_id = ?1 ORDER BY time_created, id";
        extract_session_rows(source, &source.id, messages_query)
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::JsonLines
    }

    fn new_reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(reader::OpenCodeReader::default()))
    }
}
