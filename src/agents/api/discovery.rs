//! Finding an agent's sessions without opening a file.

use std::fs::{self, DirEntry, Metadata};
use std::hash::{Hash, Hasher};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::Xxh3Default;

use crate::agents::kit::sqlite;
use crate::agents::{Agent, Extent, Source};
use crate::util::platform;

/// Collects one agent's sessions, and the folders that could not be listed.
pub struct Discovery {
    harness: &'static Agent,
    pub sources: Vec<Source>,
    pub problems: Vec<String>,
}

impl Discovery {
    pub fn new(harness: &'static Agent) -> Self {
        Self {
            harness,
            sources: Vec::new(),
            problems: Vec::new(),
        }
    }

    /// A folder's entries and their names. A missing folder has none.
    pub fn list_folder(&mut self, folder: &Path) -> Vec<(String, DirEntry)> {
        let named = |entry: DirEntry| (entry.file_name().to_string_lossy().into_owned(), entry);
        let entries = fs::read_dir(folder).and_then(|all| all.map(|e| e.map(named)).collect());
        self.ok_or_report(folder, entries).unwrap_or_default()
    }

    /// Visits a folder's entries on all cores, since a store can hold very many files.
    pub fn for_each_entry(&mut self, folder: &Path, visit: impl Fn(&Path, &mut Self) + Sync) {
        use rayon::prelude::*;
        let harness = self.harness;
        let visit = |(_, entry): &(String, DirEntry)| {
            let mut found = Self::new(harness);
            visit(&entry.path(), &mut found);
            found
        };
        let entries = self.list_folder(folder);
        // Starting threads costs more than a few folders do.
        let all: Vec<Self> = match entries.len() > 32 {
            true => entries.par_iter().map(visit).collect(),
            false => entries.iter().map(visit).collect(),
        };
        for found in all {
            self.sources.extend(found.sources);
            self.problems.extend(found.problems);
        }
    }

    /// Visits the files in a folder and in those up to `depth` levels below it.
    pub fn walk_files(
        &mut self,
        folder: &Path,
        depth: usize,
        visit: &dyn Fn(&str, &DirEntry, &mut Self),
    ) {
        for (name, entry) in self.list_folder(folder) {
            let kind = entry.file_type().ok();
            if !kind.is_some_and(|kind| kind.is_dir()) {
                visit(&name, &entry, self);
            }
            // A link may lead to a folder.
            if depth > 0 && !kind.is_some_and(|kind| kind.is_file()) {
                self.walk_files(&entry.path(), depth - 1, visit);
            }
        }
    }

    /// Adds each of those files in whose name `id_in` finds a session's id.
    pub fn add_logs_in(
        &mut self,
        folder: &Path,
        depth: usize,
        id_in: &dyn Fn(&str) -> Option<&str>,
    ) {
        self.walk_files(folder, depth, &|name, entry, found| {
            if let Some(id) = id_in(name).filter(|id| !id.is_empty()) {
                found.add_log(id.to_owned(), entry.path(), entry.metadata(), 0);
            }
        });
    }

    /// Adds a file whose name does not tell which sessions it holds.
    pub fn add_unlisted(&mut self, file: PathBuf, meta: io::Result<Metadata>) {
        self.add_source(String::new(), file, Extent::Unlisted, meta, 0);
    }

    pub fn add_database(&mut self, file: PathBuf) {
        let meta = file.metadata();
        let mut hasher = Xxh3Default::new();
        // New rows are at first only in the write-ahead log. Its change time is left out, since
        // a reader that runs as root moves it.
        if meta.is_ok()
            && let Ok(log) = sqlite::beside(&file, "-wal").metadata()
        {
            (log.len(), log.modified().ok()).hash(&mut hasher);
        }
        self.add_source(String::new(), file, Extent::Unlisted, meta, hasher.finish());
    }

    /// Adds a log, with the name of the file beside it that describes the session.
    pub fn add_log_with_metadata(&mut self, id: String, log: PathBuf, description: &str) {
        let meta = log.metadata();
        let beside = || log.with_file_name(description).metadata().ok();
        let beside = meta.as_ref().ok().and_then(|_| beside());
        self.add_log(id, log, meta, beside.as_ref().map_or(0, file_stamp));
    }

    /// `beside` is the stamp of a file that describes the session.
    pub fn add_log(&mut self, id: String, log: PathBuf, meta: io::Result<Metadata>, beside: u64) {
        self.add_source(id, log, Extent::Whole, meta, beside);
    }

    /// Adds a session that [`Format::extract`](crate::agents::Format::extract) has to put together.
    pub fn add_extracted(&mut self, id: String, file: PathBuf, beside: u64) {
        let meta = file.metadata();
        self.add_source(id, file, Extent::Extracted, meta, beside);
    }

    pub fn add_source(
        &mut self,
        id: String,
        log: PathBuf,
        extent: Extent,
        meta: io::Result<Metadata>,
        beside: u64,
    ) {
        // A folder's entry describes a symbolic link, not the file behind it.
        let meta = meta.and_then(|m| {
            if m.is_symlink() {
                log.metadata()
            } else {
                Ok(m)
            }
        });
        if let Some(meta) = self.ok_or_report(&log, meta).filter(Metadata::is_file) {
            self.sources.push(Source {
                harness: self.harness,
                id,
                log,
                extent,
                archived_records: None,
                size: meta.len(),
                stamp: file_stamp(&meta)
                    ^ beside.rotate_left(1)
                    ^ u64::from(self.harness.format.version()),
            });
        }
    }

    fn ok_or_report<T>(&mut self, path: &Path, result: io::Result<T>) -> Option<T> {
        if let Err(error) = &result
            && !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
        {
            let problem = format!("cannot read {}: {error}", path.display());
            self.problems.push(problem);
        }
        result.ok()
    }
}

/// Changes whenever the file may have.
pub fn file_stamp(meta: &Metadata) -> u64 {
    let mut hasher = Xxh3Default::new();
    (meta.len(), meta.modified().ok()).hash(&mut hasher);
    (platform::file_id(meta), platform::change_time(meta)).hash(&mut hasher);
    hasher.finish()
}
