//! Reads the sessions that VS Code kept in a workspace's database until early 2025, all in one
//! list under the key `interactive.sessions`.

use anyhow::Result;
use serde_json::Value;

use super::requests;
use crate::agents::api::{Event, Extract, ListedSession, Reader, Source};
use crate::agents::kit::sqlite::{RowExtractor, RowRecord};
use crate::agents::kit::vscode;

const SESSION_TABLE: &str = "interactive.sessions";

const SESSIONS_QUERY: &str = "
    SELECT session.value ->> '$.sessionId' AS session_id, octet_length(session.value)
    FROM ItemTable item, json_each(CAST(item.value AS TEXT)) session
    WHERE item.key = 'interactive.sessions' AND session_id IS NOT NULL
    AND json_array_length(session.value, '$.requests') > 0";

const SESSION_QUERY: &str = "
    SELECT session.value FROM ItemTable item, json_each(CAST(item.value AS TEXT)) session
    WHERE item.key = 'interactive.sessions' AND session.value ->> '$.sessionId' = ?1 LIMIT 1";

pub fn list_sessions(file: &Source) -> Result<Vec<ListedSession>> {
    vscode::list_sessions_in(&file.log, "ItemTable", SESSIONS_QUERY)
}

pub fn extract(source: &Source) -> Result<Extract> {
    RowExtractor::extract(&source.log, |rows| {
        rows.add_rows_with_items(SESSION_TABLE, SESSION_QUERY, &source.id, "/value/requests")
    })
}

/// Turns a session's row and its requests into events.
pub struct WorkspaceStateReader;

impl Reader for WorkspaceStateReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let row: RowRecord = serde_json::from_str(record)?;
        let columns: Value = row.columns()?;
        match row.table {
            SESSION_TABLE => requests::read_session(&columns["value"], events),
            _ => requests::read_request(&columns, false, events),
        }
        Ok(())
    }
}
