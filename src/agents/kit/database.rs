//! The format of an agent that keeps all its sessions in one SQLite file.

use std::path::Path;

use anyhow::Result;

use super::sqlite::{self, RowExtractor};
use crate::agents::api::{Discovery, Extract, Format, Framing, ListedSession, Reader, Source};

/// A [`Format`] for a SQLite database. An agent supplies only its queries and its reader.
pub struct DatabaseFormat {
    /// The database's name in the store. It is not used if the store is the file itself.
    pub file_name: &'static str,
    /// The query that lists the sessions, with the columns that [`sqlite::list_sessions`] expects.
    pub sessions_query: &'static str,
    /// Adds the rows of the session with the given id to the extract.
    pub extract_rows: fn(&mut RowExtractor, &str) -> Result<()>,
    /// Creates the reader for those rows.
    pub reader: fn(&Source) -> Box<dyn Reader>,
}

impl Format for DatabaseFormat {
    fn discover(&self, store: &Path, discovery: &mut Discovery) {
        match store.metadata() {
            Ok(meta) if meta.is_dir() => discovery.add_database(store.join(self.file_name)),
            Ok(_) => discovery.add_database(store.to_owned()),
            // This adds no source, but reports the error unless the store is merely missing.
            error => discovery.add_unlisted(store.to_owned(), error),
        }
    }

    fn list_sessions(&self, file: &Source) -> Result<Vec<ListedSession>> {
        sqlite::list_sessions(&file.log, self.sessions_query)
    }

    fn extract(&self, source: &Source) -> Result<Extract> {
        RowExtractor::extract(&source.log, |rows| (self.extract_rows)(rows, &source.id))
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::JsonLines
    }

    fn new_reader(&self, source: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok((self.reader)(source))
    }
}
