//! The search index: a cache of the archive, in tantivy. Ranking is in `search`.

mod irregular;
mod marks;
mod numbers;
mod passage;
mod plan;
mod postings;
mod schema;
mod session;
mod table;
mod update;
mod words;

use std::path::Path;

use anyhow::{Context, Result, ensure};

pub use marks::path_within;
pub use numbers::{PerProject, PerSession, ProjectNumber, SessionNumber};
pub use passage::{DejaCallDetector, TextOrigin, full_text, indexed_text};
pub use postings::{IndexReader, MessagePosition, Posting};
pub use schema::PassageInfo;
pub use table::{SessionRow, SessionTable};
pub use update::IndexUpdate;
pub use words::{TermKind, WordTokenizer};

use crate::archive::ProjectTips;
use crate::config::IndexSettings;
use crate::util::files;
use crate::util::panic::catch_panic;

pub struct Index {
    tantivy: tantivy::Index,
    pub table: SessionTable,
    pub reader: IndexReader,
}

impl Index {
    /// Takes no lock. What it has opened stays valid whatever a writer does next.
    pub fn open(folder: &Path) -> Result<Self> {
        // tantivy trusts its files, and panics on one that has been altered.
        // A writer removes the files of the commit that it replaces, perhaps just now.
        let open = || catch_panic(|| Self::open_once(folder));
        open().or_else(|_| open()).or_else(|_| open())
    }

    fn open_once(folder: &Path) -> Result<Self> {
        let tantivy = tantivy::Index::open_in_dir(folder)?;
        let metas = tantivy.load_metas()?;
        let table = metas
            .payload
            .and_then(|name| files::load_cache(&folder.join(name)));
        let table = table.context("the index has no list of sessions")?;
        let segments = metas.segments.into_iter().map(|meta| tantivy.segment(meta));
        let reader = IndexReader::open(segments)?;
        Ok(Self {
            tantivy,
            table,
            reader,
        })
    }

    pub fn is_current(&self, tips: &ProjectTips, settings: IndexSettings) -> bool {
        self.table.tips == *tips && self.table.settings == settings
    }

    /// Reads every byte, which opening does not.
    pub fn verify(&self) -> Result<()> {
        let damaged = self.tantivy.validate_checksum()?.len();
        ensure!(damaged == 0, "{damaged} of its files fail their checksum");
        Ok(())
    }
}
