//! Reads an agent's SQLite database while the agent has it open, and changes nothing beside it.
//!
//! The file itself is never archived: it holds other sessions, and often credentials.

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use percent_encoding::{AsciiSet, CONTROLS, percent_encode};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags, OptionalExtension};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use xxhash_rust::xxh3::Xxh3Default;

use super::json_repair;
use crate::agents::api::format::new_extract;
use crate::agents::{Extent, Extract, ListedSession, file_stamp};

const URI_RESERVED: &AsciiSet = &CONTROLS.add(b'%').add(b'?').add(b'#');
const BUSY_TIMEOUT: Duration = Duration::from_secs(2);

pub use crate::agents::api::path_with_suffix as beside;

/// Runs `read` on one consistent state of the database, perhaps twice.
pub fn read_database<T>(path: &Path, read: impl Fn(&Connection) -> Result<T>) -> Result<T> {
    let run = |options: &str| {
        let name = percent_encode(path.as_os_str().as_encoded_bytes(), URI_RESERVED);
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
        let database = Connection::open_with_flags(format!("file:{name}?{options}"), flags)?;
        database.busy_timeout(BUSY_TIMEOUT)?;
        database.execute_batch("BEGIN")?;
        read(&database)
    };
    let at_rest = || {
        let in_use = ["-wal", "-journal"].map(|suffix| beside(path, suffix).exists());
        let stamp = path.metadata().ok().as_ref().map(file_stamp);
        stamp.filter(|_| in_use == [false, false])
    };
    // Even a read-only connection would leave a log and its index beside a database at rest.
    if let Some(before) = at_rest() {
        let result = run("immutable=1");
        if at_rest() == Some(before) {
            return result;
        }
    }
    run("mode=ro")
}

/// The sessions that `query` selects: the id, a rough size in bytes, and any further columns
/// that change when the session does.
pub fn list_sessions(path: &Path, query: &str) -> Result<Vec<ListedSession>> {
    read_database(path, |database| {
        let mut statement = database.prepare(query)?;
        let columns = statement.column_count();
        let members = statement.query_map([], |row| {
            let mut hasher = Xxh3Default::new();
            for column in 1..columns {
                hasher.update(format!("{:?}", row.get_ref(column)?).as_bytes());
            }
            Ok(ListedSession {
                id: row.get(0)?,
                extent: Extent::Extracted,
                size: row.get::<_, i64>(1).unwrap_or(0).unsigned_abs(),
                stamp: hasher.digest(),
            })
        })?;
        Ok(members.collect::<Result<_, _>>()?)
    })
}

/// A line that [`Rows`] wrote.
#[derive(Deserialize)]
pub struct RowRecord<'a> {
    pub table: &'a str,
    #[serde(borrow)]
    row: &'a RawValue,
}

impl<'a> RowRecord<'a> {
    pub fn columns<T: Deserialize<'a>>(&self) -> serde_json::Result<T> {
        serde_json::from_str(self.row.get())
    }
}

/// A session's rows as JSON lines: `{"table": …, "row": {column: value}}`.
pub struct RowExtractor<'a> {
    database: &'a Connection,
    out: std::io::BufWriter<Extract>,
}

impl RowExtractor<'_> {
    /// Extracts what `select` adds, in that order.
    pub fn extract(
        path: &Path,
        select: impl Fn(&mut RowExtractor) -> Result<()>,
    ) -> Result<Extract> {
        read_database(path, |database| {
            let out = std::io::BufWriter::new(new_extract());
            let mut rows = RowExtractor { database, out };
            select(&mut rows)?;
            Ok(rows.out.into_inner().map_err(|error| error.into_error())?)
        })
    }

    /// The first column of a query with one parameter.
    pub fn query_ids(&self, query: &str, id: &str) -> Result<Vec<String>> {
        let mut statement = self.database.prepare(query)?;
        let ids = statement.query_map([id], |row| row.get(0))?;
        Ok(ids.collect::<Result<_, _>>()?)
    }

    /// The first column of the first row, or nothing.
    pub fn query_blob(&self, query: &str) -> Result<Vec<u8>> {
        let blob = self.database.query_row(query, [], |row| row.get(0));
        Ok(blob.optional()?.unwrap_or_default())
    }

    pub fn has_column(&self, table: &str, column: &str) -> Result<bool> {
        has_column(self.database, table, column)
    }

    /// Adds the rows of a query with one parameter, under the name `table`.
    pub fn add_rows(&mut self, table: &str, query: &str, id: &str) -> Result<()> {
        self.add_rows_without(table, query, id, &[])
    }

    /// Leaves out these columns, whether this release of the agent has them or not.
    pub fn add_rows_without(
        &mut self,
        table: &str,
        query: &str,
        id: &str,
        out: &[&str],
    ) -> Result<()> {
        for_each_row(self.database, query, id, out, |row| {
            self.write_row(table, row)
        })
    }

    /// For a row that has the whole session in it. Each item of the list at this JSON pointer
    /// follows the row as one of the table `items`, so that no line grows with the session.
    pub fn add_rows_with_items(
        &mut self,
        table: &str,
        query: &str,
        id: &str,
        list: &str,
    ) -> Result<()> {
        for_each_row(self.database, query, id, &[], |mut row| {
            let items = row.pointer_mut(list).and_then(Value::as_array_mut);
            let items = items.map(std::mem::take).unwrap_or_default();
            self.write_row(table, row)?;
            items
                .into_iter()
                .try_for_each(|item| self.write_row("items", item))
        })
    }

    fn write_row(&mut self, table: &str, row: Value) -> Result<()> {
        write!(self.out, "{{\"table\":\"{table}\",\"row\":")?;
        serde_json::to_writer(&mut self.out, &row)?;
        Ok(self.out.write_all(b"}\n")?)
    }
}

/// Whether the agent's schema has that column yet.
pub fn has_column(database: &Connection, table: &str, column: &str) -> Result<bool> {
    let query = "SELECT 1 FROM pragma_table_info(?1) WHERE name = ?2";
    Ok(database.prepare(query)?.exists([table, column])?)
}

fn for_each_row(
    database: &Connection,
    query: &str,
    id: &str,
    left_out: &[&str],
    mut visit: impl FnMut(Value) -> Result<()>,
) -> Result<()> {
    let mut statement = database.prepare(query)?;
    let names = statement.column_names().map(str::to_owned).enumerate();
    let names = Vec::from_iter(names.filter(|(_, name)| !left_out.contains(&name.as_str())));
    let mut rows = statement.query([id])?;
    while let Some(row) = rows.next()? {
        let mut columns = serde_json::Map::new();
        for (number, name) in &names {
            columns.insert(name.clone(), column_to_json(row.get_ref(*number)?));
        }
        visit(columns.into())?;
    }
    Ok(())
}

/// Nothing stays encoded, or redaction could not see a secret in it: JSON becomes part of the
/// line, zstd is unpacked, and other binary data gets one character for each byte.
fn column_to_json(value: ValueRef) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => number.into(),
        ValueRef::Text(bytes) => text_to_json(bytes),
        ValueRef::Blob(bytes) => {
            let unpacked = zstd::decode_all(bytes).ok();
            let bytes = unpacked.as_deref().unwrap_or(bytes);
            match std::str::from_utf8(bytes) {
                Ok(_) => text_to_json(bytes),
                Err(_) => json!({"bytes": String::from_iter(bytes.iter().map(|&b| char::from(b)))}),
            }
        }
    }
}

fn text_to_json(bytes: &[u8]) -> Value {
    let parse = || {
        let repaired = |_| serde_json::from_str(&json_repair::repair_json(bytes));
        serde_json::from_slice(bytes).or_else(repaired).ok()
    };
    let json = matches!(bytes.first(), Some(b'{' | b'[')).then(parse);
    json.flatten()
        .unwrap_or_else(|| String::from_utf8_lossy(bytes).into())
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
