//! Reads `__store.db`, in which Claude Code 0.2 kept its messages before it wrote transcripts.
//! A session's rows are extracted as the records that a transcript would have.

use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::Row;
use serde_json::{Value, json};

use crate::agents::api::{Extract, ExtractWriter, ListedSession, Source};
use crate::agents::kit::json_repair::repair_json;
use crate::agents::kit::sqlite;

const FILE_NAME: &str = "__store.db";
/// The subagents have no ids, so those of a session form one session whose id has this suffix.
const SUBAGENTS_SUFFIX: &str = "-subagents";

const MESSAGES_QUERY: &str = "
    SELECT b.*, coalesce(u.message, a.message) AS message, a.is_api_error_message, s.summary
    FROM base_messages b
    LEFT JOIN user_messages u ON u.uuid = b.uuid
    LEFT JOIN assistant_messages a ON a.uuid = b.uuid
    LEFT JOIN conversation_summaries s ON s.leaf_uuid = b.uuid
    WHERE b.session_id = ?1 AND b.isSidechain = ?2
    ORDER BY b.rowid";

pub fn is_database(path: &Path) -> bool {
    path.ends_with(FILE_NAME)
}

/// Returns the id of the session whose subagents a source holds, if it holds subagents.
pub fn parent_id(source: &Source) -> Option<&str> {
    let id = source.id.strip_suffix(SUBAGENTS_SUFFIX);
    id.filter(|_| is_database(&source.log))
}

pub fn list(database: &Path) -> Result<Vec<ListedSession>> {
    let query = format!(
        "SELECT session_id || iif(isSidechain, '{SUBAGENTS_SUFFIX}', ''), count(*) * 2000, count(summary)
        FROM base_messages LEFT JOIN conversation_summaries ON leaf_uuid = uuid GROUP BY 1"
    );
    sqlite::list_sessions(database, &query)
}

pub fn extract(source: &Source) -> Result<Extract> {
    let parent_id = parent_id(source);
    sqlite::read_database(&source.log, |database| {
        let mut statement = database.prepare(MESSAGES_QUERY)?;
        let mut rows = statement.query((parent_id.unwrap_or(&source.id), parent_id.is_some()))?;
        let mut writer = ExtractWriter::new();
        while let Some(row) = rows.next()? {
            let record = message_record(row)?;
            writer.add(&record)?;
            if let Some(title) = row.get::<_, Option<String>>("summary")? {
                let leaf = &record["uuid"];
                writer.add(&json!({"type": "summary", "summary": title, "leafUuid": leaf}))?;
            }
        }
        writer.finish()
    })
}

fn message_record(row: &Row) -> Result<Value> {
    let text = |column: &str| row.get::<_, Option<String>>(column);
    let is_sidechain: bool = row.get("isSidechain")?;
    // A message that is not JSON stays a string, so that the reader reports only this record.
    let message = text("message")?.map(|message| {
        serde_json::from_str(&repair_json(message.as_bytes())).unwrap_or(Value::String(message))
    });
    Ok(json!({
        "type": text("message_type")?,
        "uuid": text("uuid")?,
        // The chains of subagents that ran in parallel would look like rewinds.
        "parentUuid": text("parent_uuid")?.filter(|_| !is_sidechain),
        "sessionId": text("session_id")?,
        "timestamp": Timestamp::from_second(row.get("timestamp")?).ok(),
        "cwd": text("cwd")?,
        "version": text("version")?,
        "isSidechain": is_sidechain,
        "isApiErrorMessage": row.get::<_, Option<bool>>("is_api_error_message")?,
        "message": message,
    }))
}
