//! Devin CLI: one SQLite database, in which a session is a forest of `message_nodes`.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::Value;

use crate::agents::kit::chat::{self, ChatMessage};
use crate::agents::kit::database::DatabaseFormat;
use crate::agents::kit::sqlite::RowRecord;
use crate::agents::kit::time::LenientTime;
use crate::agents::{Agent, Event, EvidenceGrade, Reader};
use crate::model::ToolClass;

pub const AGENT: Agent = Agent {
    home: &["<data>/devin"],
    stores: &[
        "$DEJA_DEVIN_DB",
        "<home>/cli/sessions.db",
        "<app>/devin/cli/sessions.db",
    ],
    resume_template: &["devin", "--resume", "{id}"],
    ..Agent::new(
        "devin",
        "Devin CLI",
        &DEVIN,
        EvidenceGrade::Descriptions,
        "3000.11.3",
    )
};

/// A hidden session is one that its owner has removed.
const SESSIONS: &str = "
    SELECT id, 2000 * (SELECT count(*) FROM message_nodes WHERE session_id = sessions.id),
        last_activity_at, main_chain_id, title
    FROM sessions WHERE coalesce(hidden, 0) != 1";

/// The live chain, which `main_chain_id` ends, and then the nodes that it does not reach: the
/// earlier copies of a chain that was rebuilt, abandoned branches and sub-agents.
const NODES: &str = "
    WITH RECURSIVE chain(node) AS (
        SELECT main_chain_id FROM sessions WHERE id = ?1
        UNION SELECT parent_node_id FROM message_nodes, chain
        WHERE session_id = ?1 AND node_id = node
    )
    SELECT *, coalesce(node_id IN chain, 0) AS is_live FROM message_nodes WHERE session_id = ?1
    ORDER BY is_live DESC, node_id";

const DEVIN: DatabaseFormat = DatabaseFormat {
    file_name: "sessions.db",
    sessions_query: SESSIONS,
    extract_rows: |rows, id| {
        let session = "SELECT title, working_directory FROM sessions WHERE id = ?1";
        rows.add_rows("sessions", session, id)?;
        rows.add_rows("message_nodes", NODES, id)
    },
    reader: |_| Box::new(Nodes::default()),
};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Columns {
    title: Option<String>,
    working_directory: Option<String>,
    is_live: u8,
    created_at: LenientTime,
    chat_message: Said,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Said {
    message_id: Option<String>,
    metadata: Value,
    #[serde(flatten)]
    chat: ChatMessage,
}

#[derive(Default)]
struct Nodes {
    seen: HashSet<String>,
}

impl Reader for Nodes {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let row: Columns = serde_json::from_str::<RowRecord>(record)?.columns()?;
        events.extend(row.title.map(Event::Title));
        events.extend(row.working_directory.map(Event::Directory));
        let Said {
            message_id,
            metadata,
            mut chat,
        } = row.chat_message;
        if row.is_live == 1 && message_id.clone().is_none_or(|id| self.seen.insert(id)) {
            let exit = &metadata["extensions"]["chisel/terminal_output"]["exit"]["exit_code"];
            chat.is_error = exit.as_i64().is_some_and(|status| status != 0);
            chat.emit_events(
                message_id,
                row.created_at.0,
                chat::without_reminders,
                events,
            );
            // Elsewhere this name is that of a tool which runs a script.
            for event in events {
                if let Event::Message(call) = event
                    && call.tool.as_deref() == Some("exec")
                {
                    call.class = Some(ToolClass::Command);
                }
            }
        }
        Ok(())
    }
}
