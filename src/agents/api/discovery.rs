//! The methods of [`Discovery`], with which a format finds its sessions without opening a file.

use std::fs::{self, DirEntry, Metadata};
use std::hash::{Hash, Hasher};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rayon::prelude::*;
use xxhash_rust::xxh3::Xxh3Default;

use super::types::{Agent, Discovery, Extent, Source};
use super::watch::Observations;
use crate::util::platform;

/// Up to this many entries are visited on one thread, because starting threads would cost more.
const MAX_SEQUENTIAL_ENTRIES: usize = 32;

impl Discovery {
    pub fn new(agent: &'static Agent) -> Self {
        Self {
            agent,
            sources: Vec::new(),
            problems: Vec::new(),
            observations: Observations::default(),
        }
    }

    /// Returns a folder's entries, each with its name. A missing folder has none.
    pub fn list_folder(&mut self, folder: &Path) -> Vec<(String, DirEntry)> {
        let with_name = |entry: DirEntry| (entry.file_name().to_string_lossy().into_owned(), entry);
        let (stat_time, stat) = (SystemTime::now(), folder.metadata());
        let stat = self.ok_or_report(folder, stat);
        let mut entries: Vec<(String, DirEntry)> = Vec::new();
        if stat.as_ref().is_some_and(Metadata::is_dir) {
            let listed = fs::read_dir(folder)
                .and_then(|entries| entries.map(|entry| entry.map(with_name)).collect());
            entries = self.ok_or_report(folder, listed).unwrap_or_default();
        }
        // Formats try files as folders too, and there can be one of those for each session.
        if stat.as_ref().is_none_or(Metadata::is_dir) {
            let names = entries.iter().map(|(_, entry)| entry.file_name());
            (self.observations).add_folder(folder, stat.as_ref(), stat_time, names);
        }
        entries
    }

    /// Examines a file that belongs to the session which is added next, such as its metadata.
    pub fn stat_companion(&mut self, file: PathBuf) -> io::Result<Metadata> {
        let stat = file.metadata();
        self.observations.add_companion(file, stat.as_ref().ok());
        stat
    }

    /// Returns the file stamp of such a file, or zero if it is missing or cannot be examined.
    pub fn companion_stamp(&mut self, file: PathBuf) -> u64 {
        self.stat_companion(file).as_ref().map_or(0, file_stamp)
    }

    /// Adds what another discovery of the same agent has found.
    pub fn append(&mut self, other: Self) {
        self.sources.extend(other.sources);
        self.problems.extend(other.problems);
        self.observations.append(other.observations);
    }

    /// Visits a folder's entries on all cores, since a store can hold very many files. Each visit
    /// gets an empty discovery of its own, and the results are merged in order.
    pub fn for_each_entry(&mut self, folder: &Path, visit: impl Fn(&Path, &mut Self) + Sync) {
        let agent = self.agent;
        let discover_in = |(_, entry): &(String, DirEntry)| {
            let mut discovery = Self::new(agent);
            visit(&entry.path(), &mut discovery);
            discovery
        };
        let entries = self.list_folder(folder);
        let results: Vec<Self> = if entries.len() > MAX_SEQUENTIAL_ENTRIES {
            entries.par_iter().map(discover_in).collect()
        } else {
            entries.iter().map(discover_in).collect()
        };
        for result in results {
            self.append(result);
        }
    }

    /// Visits each file, with its name, in a folder and in those up to `depth` levels below it.
    pub fn walk_files(
        &mut self,
        folder: &Path,
        depth: usize,
        visit: &dyn Fn(&str, &DirEntry, &mut Self),
    ) {
        for (name, entry) in self.list_folder(folder) {
            // A symbolic link may lead to a file or to a folder, so it is tried as both.
            let file_type = entry.file_type().ok();
            if !file_type.is_some_and(|file_type| file_type.is_dir()) {
                visit(&name, &entry, self);
            }
            if depth > 0 && !file_type.is_some_and(|file_type| file_type.is_file()) {
                self.walk_files(&entry.path(), depth - 1, visit);
            }
        }
    }

    /// Walks a folder like [`Self::walk_files`], and adds each file in whose name `session_id_in`
    /// finds a session's id.
    pub fn add_logs_in(
        &mut self,
        folder: &Path,
        depth: usize,
        session_id_in: &dyn Fn(&str) -> Option<&str>,
    ) {
        self.walk_files(folder, depth, &|name, entry, discovery| {
            if let Some(id) = session_id_in(name).filter(|id| !id.is_empty()) {
                discovery.add_log(id.to_owned(), entry.path(), entry.metadata(), 0);
            }
        });
    }

    /// Adds a file whose name does not tell which sessions it holds.
    pub fn add_unlisted(&mut self, file: PathBuf, stat: io::Result<Metadata>) {
        self.add_source(String::new(), file, Extent::Unlisted, stat, 0);
    }

    /// Adds a SQLite database, whose sessions are listed later.
    pub fn add_database(&mut self, file: PathBuf) {
        let stat = file.metadata();
        let mut hasher = Xxh3Default::new();
        // New rows are at first only in the write-ahead log, so it counts into the stamp. Its change
        // time is left out, because a process that reads the database as root updates that.
        if stat.is_ok()
            && let Ok(wal) = self.stat_companion(path_with_suffix(&file, "-wal"))
        {
            (wal.len(), wal.modified().ok()).hash(&mut hasher);
        }
        // A database is never dormant, since a new session may appear in it at any time.
        self.observations.add_file(&file, stat.as_ref().ok());
        self.add_source(String::new(), file, Extent::Unlisted, stat, hasher.finish());
    }

    /// Adds a log, which is also read again when the file `metadata_name` in its folder changes.
    pub fn add_log_with_metadata(&mut self, id: String, log: PathBuf, metadata_name: &str) {
        let stat = log.metadata();
        let mut extra_stamp = 0;
        if stat.is_ok() {
            extra_stamp = self.companion_stamp(log.with_file_name(metadata_name));
        }
        self.add_log(id, log, stat, extra_stamp);
    }

    /// Adds a file that holds exactly one session. See [`Self::add_source`] for `extra_stamp`.
    pub fn add_log(
        &mut self,
        id: String,
        log: PathBuf,
        stat: io::Result<Metadata>,
        extra_stamp: u64,
    ) {
        self.add_source(id, log, Extent::Whole, stat, extra_stamp);
    }

    /// Adds a session whose records [`Format::extract`](super::Format::extract) has to collect.
    pub fn add_extracted(&mut self, id: String, file: PathBuf, extra_stamp: u64) {
        let stat = file.metadata();
        self.add_source(id, file, Extent::Extracted, stat, extra_stamp);
    }

    /// Adds a source if `log` is a regular file. `extra_stamp` is the stamp of any other file whose
    /// changes affect the session, or zero.
    pub fn add_source(
        &mut self,
        id: String,
        log: PathBuf,
        extent: Extent,
        stat: io::Result<Metadata>,
        extra_stamp: u64,
    ) {
        let stat = match stat {
            Ok(entry) if platform::needs_fresh_metadata(&entry) => log.metadata(),
            stat => stat,
        };
        let stat = self.ok_or_report(&log, stat);
        let Some(stat) = stat.as_ref().filter(|stat| stat.is_file()) else {
            // A session's folder is created before its log.
            return self.observations.add_file(&log, stat.as_ref());
        };
        self.observations.add_session(&id, &log, stat);
        let version = u64::from(self.agent.format.version());
        self.sources.push(Source {
            agent: self.agent,
            id,
            log,
            extent,
            owner: None,
            archived_records: None,
            size: stat.len(),
            stamp: file_stamp(stat) ^ extra_stamp.rotate_left(1) ^ version,
        });
    }

    /// Returns the value, or records the error as a problem. A missing path is not a problem.
    pub(super) fn ok_or_report<T>(&mut self, path: &Path, result: io::Result<T>) -> Option<T> {
        if let Err(error) = &result
            && !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
        {
            let problem = format!("cannot read {}: {error}", path.display());
            self.problems.push(problem);
        }
        result.ok()
    }
}

/// Hashes a file's size, times and identity. The result changes whenever the content may have.
pub fn file_stamp(stat: &Metadata) -> u64 {
    let mut hasher = Xxh3Default::new();
    (stat.len(), stat.modified().ok()).hash(&mut hasher);
    (platform::file_id(stat), platform::change_time(stat)).hash(&mut hasher);
    hasher.finish()
}

/// Appends to a file's name, as SQLite does for the files beside a database: `state.db-wal`.
pub fn path_with_suffix(file: &Path, suffix: &str) -> PathBuf {
    let mut path = file.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}
