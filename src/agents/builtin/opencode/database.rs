//! Lists and extracts the sessions in opencode's database.
//!
//! opencode 1 uses the tables `session`, `message` and `part`. Their successors are `session_v2`,
//! `session_message` and `session_part`. A database can have any mix of them, and a session that
//! was imported is in both sets.

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;
use rusqlite::{Connection, Row};

use super::reader::OpenCodeReader;
use crate::agents::api::{Discovery, Extract, Format, Framing, ListedSession, Reader, Source};
use crate::agents::kit::sqlite::{self, RowExtractor};

/// The id of the last row of `message` in the session `s`. Only that message can still change.
const LAST_MESSAGE: &str = "
    SELECT id FROM message WHERE session_id = s.id ORDER BY time_created DESC, id DESC LIMIT 1";

/// The ids of the last rows of `session_message` in the session `s`. A reply can still change after
/// a few other rows have followed it.
const LAST_SESSION_MESSAGES: &str = "
    SELECT id FROM session_message WHERE session_id = s.id
    ORDER BY time_created DESC, id DESC LIMIT 8";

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

/// opencode's database format, which the agents derived from opencode use too.
pub struct OpenCodeFormat;

impl Format for OpenCodeFormat {
    fn version(&self) -> u32 {
        2
    }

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
        sqlite::list_sessions_by_schema(&file.log, sessions_query)
    }

    fn extract(&self, source: &Source) -> Result<Extract> {
        RowExtractor::extract(&source.log, |rows| {
            add_session(rows, &source.id)?;
            add_messages_of_both_tables(rows, &source.id)
        })
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::JsonLines
    }

    fn new_reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(OpenCodeReader::default()))
    }
}

/// Builds the query that lists each session's id, its estimated size, and columns that change when
/// it does. It needs just the indexes and a few rows.
fn sessions_query(database: &Connection) -> Result<String> {
    let has_table = |table| sqlite::has_column(database, table, "time_created");
    let select = |table| format!("SELECT id, time_updated, title, revert FROM {table}");
    let sessions = match (has_table("session_v2")?, has_table("session")?) {
        (true, true) => format!(
            "{} UNION ALL {} WHERE id NOT IN (SELECT id FROM session_v2)",
            select("session_v2"),
            select("session")
        ),
        (true, false) => select("session_v2"),
        (false, _) => select("session"),
    };
    let row_count = |table| format!("(SELECT count(*) FROM {table} WHERE session_id = s.id)");
    let last_change = |table, column, ids| {
        format!("(SELECT total({table}.time_updated) FROM {table} WHERE {column} IN ({ids}))")
    };
    let (mut counts, mut changes) = (Vec::new(), Vec::new());
    let has_session_messages = has_table("session_message")?;
    if has_session_messages {
        counts.push(row_count("session_message"));
        changes.push(last_change("session_message", "id", LAST_SESSION_MESSAGES));
    }
    if sqlite::has_column(database, "session_part", "time_updated")? {
        changes.push(last_change(
            "session_part",
            "message_id",
            LAST_SESSION_MESSAGES,
        ));
    }
    // With neither table of messages, the query fails and names the one that is missing.
    if has_table("message")? || !has_session_messages {
        counts.push(row_count("part"));
        changes.push(format!("({LAST_MESSAGE})"));
        changes.push(last_change("message", "id", LAST_MESSAGE));
        changes.push(last_change("part", "message_id", LAST_MESSAGE));
    }
    Ok(format!(
        "SELECT id, 1000 * ({}), time_updated, title, revert, {} FROM ({sessions}) s",
        counts.join(" + "),
        changes.join(", ")
    ))
}

/// Extracts the row of session `id`, and the messages whose ids `messages_query` selects, each with
/// its parts. That query's parameter is the source's id.
pub fn extract_session_rows(source: &Source, id: &str, messages_query: &str) -> Result<Extract> {
    RowExtractor::extract(&source.log, |rows| {
        add_session(rows, id)?;
        for message in rows.query_ids(messages_query, &source.id)? {
            add_message(rows, &message)?;
        }
        Ok(())
    })
}

/// Adds the session's own row, and its parent's id if it is a fork that does not name its parent.
fn add_session(rows: &mut RowExtractor, id: &str) -> Result<()> {
    let newer_query = "SELECT * FROM session_v2 WHERE id = ?1";
    if rows.has_column("session_v2", "id")?
        && !rows.query_rows(newer_query, id, |_| Ok(()))?.is_empty()
    {
        rows.add_rows("session", newer_query, id)?;
    } else {
        rows.add_rows("session", "SELECT * FROM session WHERE id = ?1", id)?;
    }
    if rows.has_column("session", "id")?
        && rows.has_column("message", "id")?
        && !rows.query_ids(COPIED_MESSAGE_QUERY, id)?.is_empty()
    {
        rows.add_rows("forked_from", FORK_PARENT_QUERY, id)?;
    }
    Ok(())
}

fn add_message(rows: &mut RowExtractor, id: &str) -> Result<()> {
    rows.add_rows("message", "SELECT * FROM message WHERE id = ?1", id)?;
    let parts_query = "SELECT * FROM part WHERE message_id = ?1 ORDER BY id";
    rows.add_rows("part", parts_query, id)
}

/// What is needed of a row of `message` or `session_message` to put it in order and to tell
/// whether it is a copy.
struct MessageHeader {
    id: String,
    /// The column `type`, which only `session_message` has.
    kind: String,
    created: i64,
    updated: i64,
}

impl MessageHeader {
    fn from_row(row: &Row) -> rusqlite::Result<Self> {
        Ok(Self {
            id: row.get(0)?,
            kind: row.get(1).unwrap_or_default(),
            created: row.get(2).unwrap_or_default(),
            updated: row.get(3).unwrap_or_default(),
        })
    }
}

/// Adds the session's rows of `message`, and merges those of `session_message` into them by time.
fn add_messages_of_both_tables(rows: &mut RowExtractor, session: &str) -> Result<()> {
    let older = message_headers(rows, "message", "''", session)?;
    let newer = message_headers(rows, "session_message", "type", session)?;
    let has_part_table = rows.has_column("session_part", "ordinal")?;
    let newer = without_copies(newer, &older);
    let mut older = older.into_iter().peekable();
    for message in newer {
        while let Some(earlier) = older.next_if(|older| older.created <= message.created) {
            add_message(rows, &earlier.id)?;
        }
        // The parts come first, so that the reader has all of them when it gets to their message.
        if has_part_table {
            let parts_query = "SELECT * FROM session_part WHERE message_id = ?1 ORDER BY ordinal";
            rows.add_rows("session_part", parts_query, &message.id)?;
        }
        let message_query = "SELECT * FROM session_message WHERE id = ?1";
        rows.add_rows("session_message", message_query, &message.id)?;
    }
    older.try_for_each(|message| add_message(rows, &message.id))
}

/// Lists a session's rows of `table` in order. There are none if the database lacks the table.
fn message_headers(
    rows: &RowExtractor,
    table: &str,
    kind_column: &str,
    session: &str,
) -> Result<Vec<MessageHeader>> {
    if !rows.has_column(table, "id")? {
        return Ok(Vec::new());
    }
    let order = if table == "session_message" && rows.has_column(table, "seq")? {
        "seq"
    } else {
        "time_created, id"
    };
    let query = format!(
        "SELECT id, {kind_column}, time_created, time_updated FROM {table}
        WHERE session_id = ?1 ORDER BY {order}"
    );
    rows.query_rows(&query, session, MessageHeader::from_row)
}

/// Drops the rows of `session_message` that repeat the `older` rows of `message`. An import keeps
/// the ids. A release that writes to both tables keeps only the time of each prompt.
fn without_copies(mut newer: Vec<MessageHeader>, older: &[MessageHeader]) -> Vec<MessageHeader> {
    let Some(older_end) = older.iter().map(|message| message.updated).max() else {
        return newer;
    };
    let ids: HashSet<&str> = older.iter().map(|message| &*message.id).collect();
    let times: HashSet<i64> = older.iter().map(|message| message.created).collect();
    let mut is_turn_copied = true;
    newer.retain(|message| {
        let has_known_id = ids.contains(&*message.id);
        if message.kind == "user" {
            is_turn_copied = has_known_id || times.contains(&message.created);
            return !is_turn_copied;
        }
        let was_added_later = message.kind != "assistant" && message.created > older_end;
        !has_known_id && (!is_turn_copied || was_added_later)
    });
    newer
}
