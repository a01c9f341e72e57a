//! Reads Devin CLI. One SQLite database holds all sessions, and a session's messages are trees of
//! rows in `message_nodes`. Only the live chain, which ends at `main_chain_id`, becomes turns.

use std::collections::HashSet;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::agents::api::{Agent, Event, EvidenceGrade, Reader};
use crate::agents::kit::chat::ChatMessage;
use crate::agents::kit::database::DatabaseFormat;
use crate::agents::kit::sqlite::RowRecord;
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::{exec_tool, exit_status, speaker};

pub const AGENT: Agent = Agent {
    home: &["<data>/devin"],
    stores: &[
        "$DEJA_DEVIN_DB",
        "<home>/cli/sessions.db",
        "<app>/devin/cli/sessions.db",
    ],
    history_folders: &[],
    resume_template: &["devin", "--resume", "{id}"],
    ..Agent::new(
        "devin",
        "Devin CLI",
        &DEVIN_FORMAT.with_version(2),
        EvidenceGrade::Descriptions,
        "3000.11.3",
    )
};

/// Lists the sessions, except for hidden ones, which the user has removed. A session's size is
/// estimated at 2000 bytes for each node.
const SESSIONS_QUERY: &str = "
    SELECT id, 2000 * (SELECT count(*) FROM message_nodes WHERE session_id = sessions.id),
        last_activity_at, main_chain_id, title
    FROM sessions WHERE coalesce(hidden, 0) != 1";

/// Selects the live chain, and then the nodes that are not on it: earlier copies of a chain that
/// was rebuilt, abandoned branches and subagents.
const NODES_QUERY: &str = "
    WITH RECURSIVE chain(node) AS (
        SELECT main_chain_id FROM sessions WHERE id = ?1
        UNION SELECT parent_node_id FROM message_nodes, chain
        WHERE session_id = ?1 AND node_id = node
    )
    SELECT *, coalesce(node_id IN chain, 0) AS is_live FROM message_nodes WHERE session_id = ?1
    ORDER BY is_live DESC, node_id";

const DEVIN_FORMAT: DatabaseFormat = DatabaseFormat {
    file_name: "sessions.db",
    sessions_query: SESSIONS_QUERY,
    extract_rows: |rows, id| {
        let session = "SELECT title, working_directory FROM sessions WHERE id = ?1";
        rows.add_rows("sessions", session, id)?;
        rows.add_rows("message_nodes", NODES_QUERY, id)
    },
    reader: |_| Box::new(DevinReader::default()),
};

/// The session's row, which has the first two fields, or a row of [`NODES_QUERY`].
#[derive(Default, Deserialize)]
#[serde(default)]
struct SessionOrNodeRow {
    title: Option<String>,
    working_directory: Option<String>,
    /// This is 1 for a node on the live chain.
    is_live: Option<u8>,
    created_at: LenientTime,
    chat_message: DevinMessage,
}

/// A chat message with the fields that Devin adds to it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct DevinMessage {
    message_id: Option<String>,
    metadata: Value,
    #[serde(flatten)]
    chat: ChatMessage,
}

/// Turns a session's rows into events.
#[derive(Default)]
struct DevinReader {
    /// The ids of the messages read so far. A message that appears again is skipped.
    seen_messages: HashSet<String>,
}

impl Reader for DevinReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let row: SessionOrNodeRow = serde_json::from_str::<RowRecord>(record)?.columns()?;
        events.extend(row.title.map(Event::Title));
        events.extend(row.working_directory.map(Event::Directory));
        match row.is_live {
            Some(1) => self.read_message(row.chat_message, row.created_at.0, events),
            Some(_) => events.push(Event::Ignored("not on the live chain")),
            // This is the session's row.
            None => {}
        }
        Ok(())
    }
}

impl DevinReader {
    fn read_message(
        &mut self,
        message: DevinMessage,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        if let Some(id) = &message.message_id
            && !self.seen_messages.insert(id.clone())
        {
            events.push(Event::Ignored("repeated in another record"));
            return;
        }
        let terminal_output = &message.metadata["extensions"]["chisel/terminal_output"];
        let mut chat = message.chat;
        chat.is_error = exit_status::is_nonzero(&terminal_output["exit"]["exit_code"]);
        chat.emit_events(message.message_id, time, speaker::typed_part, events);
        exec_tool::classify_as_shell(events);
    }
}
