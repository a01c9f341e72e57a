//! Agents with opencode's database.

use std::path::Path;

use anyhow::Result;

use crate::agents::builtin::opencode::{self, OpenCode};
use crate::agents::kit::sqlite;
use crate::agents::{
    Event, Extract, Format, Found, Framing, Grade, Harness, Member, Reader, Source,
};
use crate::model::Kind;

pub const MIMO: Harness = Harness {
    home: &["$MIMOCODE_HOME/data", "<data>/mimocode"],
    stores: &["$DEJA_MIMO_DB", "$MIMOCODE_DB", "<home>"],
    resume: &["mimo", "-s", "{id}"],
    ..Harness::new("mimo", "MiMo Code", &Mimo, Grade::Source, "2026-09")
};

pub const TELEAGENT: Harness = Harness {
    home: &["$TELEAGENT_HOME", "<data>/TeleAgent"],
    stores: &[
        "$DEJA_TELEAGENT_ROOT/users/*/teleagent.db",
        "<home>/users/*/teleagent.db",
    ],
    ..Harness::new(
        "teleagent",
        "TeleAgent",
        &OpenCode,
        Grade::Descriptions,
        "2026-09",
    )
};

pub const ZCODE: Harness = Harness {
    home: &["~/.zcode"],
    stores: &["$DEJA_ZCODE_DB", "<home>/cli/db/db.sqlite"],
    ..Harness::new("zcode", "ZCode", &OpenCode, Grade::Descriptions, "2026-09")
};

/// MiMo's sub-agents write into their parent's session. Each becomes `<session>:<agent>`.
struct Mimo;

const AGENTS: &str = "
    SELECT session.id || iif(agent_id = 'main', '', ':' || agent_id), 3000 * count(*),
        max(message.time_updated), title, revert,
        (SELECT count(*) || ' ' || max(time_updated) FROM part WHERE session_id = session.id)
    FROM session JOIN message ON session_id = session.id GROUP BY session.id, agent_id";

const MESSAGES: &str = "
    SELECT id FROM message
    WHERE session_id = substr(?1, 1, instr(?1 || ':', ':') - 1)
    AND session_id || iif(agent_id = 'main', '', ':' || agent_id) = ?1
    ORDER BY time_created, id";

fn parent(source: &Source) -> Option<&str> {
    source.id.split_once(':').map(|(session, _)| session)
}

impl Format for Mimo {
    fn version(&self) -> u32 {
        OpenCode.version()
    }

    fn discover(&self, store: &Path, found: &mut Found) {
        OpenCode.discover(store, found);
    }

    fn list(&self, file: &Source) -> Result<Vec<Member>> {
        sqlite::members(&file.log, AGENTS)
    }

    fn extract(&self, source: &Source) -> Result<Extract> {
        opencode::extract(source, parent(source).unwrap_or(&source.id), MESSAGES)
    }

    fn framing(&self, source: &Source) -> Framing {
        OpenCode.framing(source)
    }

    fn reader(&self, source: &Source, saved: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        OpenCode.reader(source, saved)
    }

    fn describe(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        events.extend(parent(source).map(|id| Event::Lineage(Kind::Subagent, id.to_owned())));
        Ok(())
    }
}
