//! Agents that keep their sessions in a database with opencode's schema.

use std::path::Path;

use anyhow::Result;

use crate::agents::api::{
    Agent, Discovery, Event, EvidenceGrade, Extract, Format, Framing, ListedSession, Reader, Source,
};
use crate::agents::builtin::opencode::{self, OpenCodeFormat};
use crate::agents::kit::sqlite;
use crate::model::SessionKind;

pub const MIMO: Agent = Agent {
    home: &["$MIMOCODE_HOME/data", "<data>/mimocode"],
    stores: &["$DEJA_MIMO_DB", "$MIMOCODE_DB", "<home>"],
    resume_template: &["mimo", "-s", "{id}"],
    history_folders: &[],
    ..Agent::new(
        "mimo",
        "MiMo Code",
        &MimoFormat,
        EvidenceGrade::Source,
        "2026-09",
    )
};

pub const TELEAGENT: Agent = Agent {
    home: &["$TELEAGENT_HOME", "<data>/TeleAgent"],
    stores: &[
        "$DEJA_TELEAGENT_ROOT/users/*/teleagent.db",
        "<home>/users/*/teleagent.db",
    ],
    history_folders: &[],
    ..Agent::new(
        "teleagent",
        "TeleAgent",
        &OpenCodeFormat,
        EvidenceGrade::Descriptions,
        "2026-09",
    )
};

pub const ZCODE: Agent = Agent {
    home: &["~/.zcode"],
    stores: &["$DEJA_ZCODE_DB", "<home>/cli/db/db.sqlite"],
    history_folders: &[],
    ..Agent::new(
        "zcode",
        "ZCode",
        &OpenCodeFormat,
        EvidenceGrade::Descriptions,
        "2026-09",
    )
};

/// The format of MiMo Code, whose subagents write into their parent's session. deja splits them off
/// as sessions with the id `<session>:<agent>`.
struct MimoFormat;

/// Lists one session for each agent in each of the database's sessions. The size is a guess of 3,000
/// bytes for each message.
const SESSIONS_QUERY: &str = "
    SELECT session.id || iif(agent_id = 'main', '', ':' || agent_id), 3000 * count(*),
        max(message.time_updated), title, revert,
        (SELECT count(*) || ' ' || max(time_updated) FROM part WHERE session_id = session.id)
    FROM session JOIN message ON session_id = session.id GROUP BY session.id, agent_id";

/// Selects the messages of the session `?1`, which is `<session>` or `<session>:<agent>`.
const MESSAGE_IDS_QUERY: &str = "
    SELECT id FROM message
    WHERE session_id = substr(?1, 1, instr(?1 || ':', ':') - 1)
    AND session_id || iif(agent_id = 'main', '', ':' || agent_id) = ?1
    ORDER BY time_created, id";

/// Returns the session that a subagent belongs to, or `None` for a main session.
fn parent_session_id(source: &Source) -> Option<&str> {
    source.id.split_once(':').map(|(session, _)| session)
}

impl Format for MimoFormat {
    fn version(&self) -> u32 {
        OpenCodeFormat.version()
    }

    fn discover(&self, store: &Path, discovery: &mut Discovery) {
        OpenCodeFormat.discover(store, discovery);
    }

    fn list_sessions(&self, file: &Source) -> Result<Vec<ListedSession>> {
        sqlite::list_sessions(&file.log, SESSIONS_QUERY)
    }

    fn extract(&self, source: &Source) -> Result<Extract> {
        let session_id = parent_session_id(source).unwrap_or(&source.id);
        opencode::extract_session_rows(source, session_id, MESSAGE_IDS_QUERY)
    }

    fn framing(&self, source: &Source) -> Framing {
        OpenCodeFormat.framing(source)
    }

    fn new_reader(&self, source: &Source, saved: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        OpenCodeFormat.new_reader(source, saved)
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        events.extend(
            parent_session_id(source).map(|id| Event::Parent(SessionKind::Subagent, id.to_owned())),
        );
        Ok(())
    }
}
