//! The format of an agent that keeps all its sessions in one SQLite file.

use std::path::Path;

use anyhow::Result;

use super::sqlite::{self, RowExtractor};
use crate::agents::{Discovery, Extract, Format, Framing, ListedSession, Reader, Source};

pub struct DatabaseFormat {
    /// Its name in the store, unless the store is the file itself.
    pub file_name: &'static str,
    /// The query for [`sqlite::members`].
    pub sessions_query: &'static str,
    /// Adds the rows of the session with that id.
    pub extract_rows: fn(&mut RowExtractor, &str) -> Result<()>,
    pub reader: fn(&Source) -> Box<dyn Reader>,
}

impl Format for DatabaseFormat {
    fn discover(&self, store: &Path, found: &mut Discovery) {
        match store.metadata() {
            Ok(meta) if meta.is_dir() => found.add_database(store.join(self.file_name)),
            Ok(_) => found.add_database(store.to_owned()),
            missing => found.add_unlisted(store.to_owned(), missing),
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
