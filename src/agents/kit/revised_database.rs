//! Gives a [`DatabaseFormat`] a version, once its reader makes different turns of the same rows.

use std::path::Path;

use anyhow::Result;

use super::database::DatabaseFormat;
use crate::agents::api::{Discovery, Extract, Format, Framing, ListedSession, Reader, Source};

/// A database format with its [`Format::version`].
pub struct RevisedDatabase {
    format: DatabaseFormat,
    version: u32,
}

impl DatabaseFormat {
    pub const fn with_version(self, version: u32) -> RevisedDatabase {
        RevisedDatabase {
            format: self,
            version,
        }
    }
}

impl Format for RevisedDatabase {
    fn version(&self) -> u32 {
        self.version
    }

    fn discover(&self, store: &Path, discovery: &mut Discovery) {
        self.format.discover(store, discovery);
    }

    fn list_sessions(&self, file: &Source) -> Result<Vec<ListedSession>> {
        self.format.list_sessions(file)
    }

    fn extract(&self, source: &Source) -> Result<Extract> {
        self.format.extract(source)
    }

    fn framing(&self, source: &Source) -> Framing {
        self.format.framing(source)
    }

    fn new_reader(&self, source: &Source, saved: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        self.format.new_reader(source, saved)
    }
}
