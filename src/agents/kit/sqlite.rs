//! Reads an agent's SQLite database while the agent has it open, without writing to it or beside it.
//!
//! Only a session's rows are archived, never the file: it holds other sessions, and often credentials.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, anyhow};
use percent_encoding::{AsciiSet, CONTROLS, percent_encode};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags, OptionalExtension, Row};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use xxhash_rust::xxh3::Xxh3Default;

use super::json_repair::repair_json;
use crate::agents::api::{
    Extent, Extract, ExtractWriter, ListedSession, file_stamp, path_with_suffix,
};

/// The characters that must be escaped in the path of a `file:` URI.
const URI_RESERVED: &AsciiSet = &CONTROLS.add(b'%').add(b'?').add(b'#');
/// How long to wait when the agent has the database locked.
const BUSY_TIMEOUT: Duration = Duration::from_secs(2);

/// Runs `read` on one consistent state of the database. It runs a second time if the agent starts
/// to write during the first.
pub fn read_database<T>(path: &Path, read: impl Fn(&Connection) -> Result<T>) -> Result<T> {
    let read_with = |options: &str| read(&open_transaction(path, options)?);
    // Even a read-only connection would leave a write-ahead log and its index beside an idle
    // database. An immutable one does not, but is right only if the file stays unchanged.
    if let Some(stamp_before) = stamp_if_idle(path) {
        let result = read_with("immutable=1");
        if stamp_if_idle(path) == Some(stamp_before) {
            return result;
        }
    }
    read_with("mode=ro")
}

/// Opens the database read-only, with `options` as the query of its URI, and begins a transaction.
fn open_transaction(path: &Path, options: &str) -> Result<Connection> {
    let name = percent_encode(path.as_os_str().as_encoded_bytes(), URI_RESERVED);
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    let database = Connection::open_with_flags(format!("file:{name}?{options}"), flags)?;
    database.busy_timeout(BUSY_TIMEOUT)?;
    database.execute_batch("BEGIN")?;
    Ok(database)
}

/// Returns the database's file stamp, unless a log or a journal beside it shows that it is in use.
fn stamp_if_idle(path: &Path) -> Option<u64> {
    let has_file = |suffix| path_with_suffix(path, suffix).exists();
    if has_file("-wal") || has_file("-journal") {
        return None;
    }
    Some(file_stamp(&path.metadata().ok()?))
}

/// Lists the sessions that `query` selects. Its columns must be the id, a rough size in bytes, and
/// any further values that change when the session does.
pub fn list_sessions(path: &Path, query: &str) -> Result<Vec<ListedSession>> {
    list_sessions_by_schema(path, |_| Ok(query.to_owned()))
}

/// Works like [`list_sessions`], with a query that depends on the tables that the database has.
pub fn list_sessions_by_schema(
    path: &Path,
    build_query: impl Fn(&Connection) -> Result<String>,
) -> Result<Vec<ListedSession>> {
    read_database(path, |database| {
        let mut statement = database
            .prepare(&build_query(database)?)
            .map_err(explain_unknown_schema)?;
        let column_count = statement.column_count();
        let sessions = statement.query_map([], |row| {
            let mut hasher = Xxh3Default::new();
            for column in 1..column_count {
                hasher.update(format!("{:?}", row.get_ref(column)?).as_bytes());
            }
            Ok(ListedSession {
                id: row.get(0)?,
                extent: Extent::Extracted,
                size: row.get::<_, i64>(1).unwrap_or(0).unsigned_abs(),
                stamp: hasher.digest(),
            })
        })?;
        Ok(sessions.collect::<Result<_, _>>()?)
    })
}

/// Replaces the error for a query that names a missing column, which would quote the whole query.
fn explain_unknown_schema(error: rusqlite::Error) -> anyhow::Error {
    match error {
        rusqlite::Error::SqlInputError { msg, .. } => {
            anyhow!("its tables are in a layout that deja does not know ({msg})")
        }
        other => other.into(),
    }
}

/// One line that a [`RowExtractor`] wrote, as a reader parses it.
#[derive(Deserialize)]
pub struct RowRecord<'a> {
    pub table: &'a str,
    #[serde(borrow)]
    row: &'a RawValue,
}

impl<'a> RowRecord<'a> {
    /// Parses the row into a struct whose fields are named like its columns.
    pub fn columns<T: Deserialize<'a>>(&self) -> serde_json::Result<T> {
        serde_json::from_str(self.row.get())
    }
}

/// Copies a session's rows into an extract, as JSON lines: `{"table": …, "row": {column: value}}`.
///
/// A method that takes an `id` binds it to the query's only parameter.
pub struct RowExtractor<'a> {
    database: &'a Connection,
    writer: ExtractWriter,
}

impl RowExtractor<'_> {
    /// Opens the database and returns the rows that `select` adds, in that order.
    pub fn extract(
        path: &Path,
        select: impl Fn(&mut RowExtractor) -> Result<()>,
    ) -> Result<Extract> {
        read_database(path, |database| {
            let writer = ExtractWriter::new();
            let mut extractor = RowExtractor { database, writer };
            select(&mut extractor)?;
            extractor.writer.finish()
        })
    }

    /// Returns the first column of each row of a query.
    pub fn query_ids(&self, query: &str, id: &str) -> Result<Vec<String>> {
        self.query_rows(query, id, |row| row.get(0))
    }

    /// Returns what `convert` makes of each row of a query.
    pub fn query_rows<T>(
        &self,
        query: &str,
        id: &str,
        convert: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let mut statement = self.database.prepare(query)?;
        let rows = statement.query_map([id], convert)?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    /// Returns the first column of the first row of a query, or no bytes if there is no row.
    pub fn query_blob(&self, query: &str) -> Result<Vec<u8>> {
        let blob = self.database.query_row(query, [], |row| row.get(0));
        Ok(blob.optional()?.unwrap_or_default())
    }

    pub fn has_column(&self, table: &str, column: &str) -> Result<bool> {
        has_column(self.database, table, column)
    }

    /// Adds the rows of a query, labelled as `table`.
    pub fn add_rows(&mut self, table: &str, query: &str, id: &str) -> Result<()> {
        self.add_rows_without(table, query, id, &[])
    }

    /// Adds the rows of a query without the `omitted` columns, which need not exist in this
    /// release of the agent.
    pub fn add_rows_without(
        &mut self,
        table: &str,
        query: &str,
        id: &str,
        omitted: &[&str],
    ) -> Result<()> {
        for_each_row(self.database, query, id, omitted, |row| {
            self.writer.add_row(table, &row)
        })
    }

    /// Adds rows that each hold a whole session. The items of the list at the JSON pointer
    /// `list_pointer` follow their row, labelled as `items`, so that no line grows with the session.
    pub fn add_rows_with_items(
        &mut self,
        table: &str,
        query: &str,
        id: &str,
        list_pointer: &str,
    ) -> Result<()> {
        for_each_row(self.database, query, id, &[], |mut row| {
            let list = row.pointer_mut(list_pointer).and_then(Value::as_array_mut);
            let items = list.map(std::mem::take).unwrap_or_default();
            self.writer.add_row(table, &row)?;
            for item in items {
                self.writer.add_row("items", &item)?;
            }
            Ok(())
        })
    }
}

/// Returns whether a table has a column, which depends on the agent's release.
pub fn has_column(database: &Connection, table: &str, column: &str) -> Result<bool> {
    let query = "SELECT 1 FROM pragma_table_info(?1) WHERE name = ?2";
    Ok(database.prepare(query)?.exists([table, column])?)
}

/// Visits each row of a query as a JSON object, without the `omitted` columns.
fn for_each_row(
    database: &Connection,
    query: &str,
    id: &str,
    omitted: &[&str],
    mut visit: impl FnMut(Value) -> Result<()>,
) -> Result<()> {
    let mut statement = database.prepare(query)?;
    let columns = statement.column_names().map(str::to_owned).enumerate();
    let columns = Vec::from_iter(columns.filter(|(_, name)| !omitted.contains(&name.as_str())));
    let mut rows = statement.query([id])?;
    while let Some(row) = rows.next()? {
        let mut object = serde_json::Map::new();
        for (index, name) in &columns {
            object.insert(name.clone(), column_to_json(row.get_ref(*index)?));
        }
        visit(object.into())?;
    }
    Ok(())
}

/// Converts a column's value to JSON. Nothing stays encoded, or redaction could not see a secret in
/// it: JSON is embedded, zstd is decompressed, and other binary data gets one character per byte.
fn column_to_json(value: ValueRef) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => number.into(),
        ValueRef::Text(bytes) => text_to_json(bytes),
        ValueRef::Blob(bytes) => {
            let decompressed = zstd::decode_all(bytes).ok();
            let bytes = decompressed.as_deref().unwrap_or(bytes);
            match std::str::from_utf8(bytes) {
                Ok(_) => text_to_json(bytes),
                Err(_) => json!({"bytes": String::from_iter(bytes.iter().map(|&b| char::from(b)))}),
            }
        }
    }
}

/// Parses text that is a JSON object or array. Any other text becomes a JSON string.
fn text_to_json(bytes: &[u8]) -> Value {
    let parse_repaired = |_| serde_json::from_str(&repair_json(bytes));
    if matches!(bytes.first(), Some(b'{' | b'['))
        && let Ok(json) = serde_json::from_slice(bytes).or_else(parse_repaired)
    {
        return json;
    }
    String::from_utf8_lossy(bytes).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_column_stays_encoded() {
        let packed = zstd::encode_all(&br#"{"a":"\ud83d"}"#[..], 1).unwrap();
        assert_eq!(
            column_to_json(ValueRef::Blob(&packed)),
            json!({"a": "\u{fffd}"})
        );
        assert_eq!(
            column_to_json(ValueRef::Blob(b"k\xff")),
            json!({"bytes": "kÿ"})
        );
        assert_eq!(column_to_json(ValueRef::Text(b"[draft")), json!("[draft"));
    }
}
