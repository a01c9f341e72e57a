//! The format of an agent that keeps all its sessions in one SQLite file.

use std::path::Path;

use anyhow::Result;

use super::sqlite::{self, Rows};
use crate::agents::{Extract, Format, Found, Framing, Member, Reader, Source};

pub struct Database {
    /// Its name in the store, unless the store is the file itself.
    pub file: &'static str,
    /// The query for [`sqlite::members`].
    pub sessions: &'static str,
    /// Adds the rows of the session with that id.
    pub rows: fn(&mut Rows, &str) -> Result<()>,
    pub reader: fn(&Source) -> Box<dyn Reader>,
}

impl Format for Database {
    fn discover(&self, store: &Path, found: &mut Found) {
        match store.metadata() {
            Ok(meta) if meta.is_dir() => found.add_database(store.join(self.file)),
            Ok(_) => found.add_database(store.to_owned()),
            missing => found.add_unlisted(store.to_owned(), missing),
        }
    }

    fn list(&self, file: &Source) -> Result<Vec<Member>> {
        sqlite::members(&file.log, self.sessions)
    }

    fn extract(&self, source: &Source) -> Result<Extract> {
        Rows::extract(&source.log, |rows| (self.rows)(rows, &source.id))
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::Lines
    }

    fn reader(&self, source: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok((self.reader)(source))
    }
}
