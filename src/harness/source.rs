//! Sessions as they lie in an agent's store.

use std::fs::{self, DirEntry, Metadata};
use std::hash::{Hash, Hasher};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::Xxh3Default;

use super::Harness;
use crate::model::SessionKey;

pub struct Source {
    pub harness: &'static dyn Harness,
    pub id: String,
    pub log: PathBuf,
    pub size: u64,
    /// Changes when the log does, or a file that describes the session.
    pub stamp: u64,
}

impl Source {
    pub fn key(&self) -> SessionKey {
        SessionKey::new(self.harness.id(), &self.id)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum SideKind {
    /// JSON that the agent replaces as it goes. Only the latest version matters.
    State,
    /// A tool's output that was too long for the log.
    Output,
}

pub struct SideFile {
    pub path: PathBuf,
    pub kind: SideKind,
}

impl SideFile {
    pub(super) fn outputs_under(folder: PathBuf) -> impl Iterator<Item = Self> {
        let entries = walkdir::WalkDir::new(folder).into_iter().flatten();
        let files = entries.filter(|entry| entry.file_type().is_file());
        files.map(|entry| Self {
            kind: match entry.path().extension() {
                Some(extension) if extension == "json" => SideKind::State,
                _ => SideKind::Output,
            },
            path: entry.into_path(),
        })
    }
}

/// Collects one agent's sessions, and the folders that could not be listed.
pub struct Found {
    harness: &'static dyn Harness,
    pub sources: Vec<Source>,
    pub problems: Vec<String>,
}

impl Found {
    pub fn new(harness: &'static dyn Harness) -> Self {
        Self {
            harness,
            sources: Vec::new(),
            problems: Vec::new(),
        }
    }

    /// A folder's entries and their names. A missing folder has none.
    pub(super) fn list(&mut self, folder: &Path) -> Vec<(String, DirEntry)> {
        let named = |entry: DirEntry| (entry.file_name().to_string_lossy().into_owned(), entry);
        let entries = fs::read_dir(folder).and_then(|all| all.map(|e| e.map(named)).collect());
        self.note(folder, entries).unwrap_or_default()
    }

    /// Visits a folder's entries on all cores, since a store can hold very many files.
    pub(super) fn each(&mut self, folder: &Path, visit: impl Fn(&Path, &mut Self) + Sync) {
        use rayon::prelude::*;
        let harness = self.harness;
        let visit = |(_, entry): &(String, DirEntry)| {
            let mut found = Self::new(harness);
            visit(&entry.path(), &mut found);
            found
        };
        let entries = self.list(folder);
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

    /// `beside` is the stamp of a file that describes the session.
    pub(super) fn add(
        &mut self,
        id: String,
        log: PathBuf,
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
        if let Some(meta) = self.note(&log, meta).filter(Metadata::is_file) {
            self.sources.push(Source {
                harness: self.harness,
                id,
                log,
                size: meta.len(),
                stamp: stamp(&meta)
                    ^ beside.rotate_left(1)
                    ^ u64::from(self.harness.reader_version()),
            });
        }
    }

    fn note<T>(&mut self, path: &Path, result: io::Result<T>) -> Option<T> {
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
pub fn stamp(meta: &Metadata) -> u64 {
    let mut hasher = Xxh3Default::new();
    (meta.len(), meta.modified().ok()).hash(&mut hasher);
    #[cfg(unix)]
    {
        // The change time also tells of a write that restored the old modification time.
        use std::os::unix::fs::MetadataExt;
        (meta.ino(), meta.ctime(), meta.ctime_nsec()).hash(&mut hasher);
    }
    hasher.finish()
}
