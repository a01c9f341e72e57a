//! New objects wait on disk until their repository is known and they can go into one pack.

use std::collections::HashSet;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use gix::objs::{Kind, WriteTo};
use gix::odb::pack::data::entry::Header;

use super::pack::{self, PackWriter};
use super::{Oid, Repo, SHA1};

/// A nameless file that all threads of a snapshot append to. It vanishes with the process.
pub struct ObjectSpool {
    folder: PathBuf,
    file: Mutex<File>,
}

impl ObjectSpool {
    pub fn new(folder: &Path) -> Result<Self> {
        let file = tempfile::tempfile_in(folder)
            .with_context(|| format!("cannot write in {}", folder.display()))?;
        Ok(Self {
            folder: folder.to_owned(),
            file: Mutex::new(file),
        })
    }

    pub fn new_staging(&self) -> StagedObjects<'_> {
        StagedObjects {
            spool: self,
            staged: Vec::new(),
        }
    }

    fn lock_file(&self) -> MutexGuard<'_, File> {
        // Every use seeks first, so a panic in one leaves nothing broken for the next.
        self.file.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct SpooledObject {
    oid: Oid,
    offset: u64,
    len: usize,
}

/// The objects of one commit to be.
pub struct StagedObjects<'a> {
    spool: &'a ObjectSpool,
    staged: Vec<SpooledObject>,
}

impl StagedObjects<'_> {
    pub fn add_file(&mut self, bytes: &[u8]) -> Result<Oid> {
        self.add_object(Kind::Blob, bytes)
    }

    pub fn add_commit(&mut self, root: Oid, parent: Option<Oid>, message: &str) -> Result<Oid> {
        let signature = gix::actor::Signature {
            name: "deja".into(),
            email: "deja@localhost".into(),
            time: gix::date::Time::now_utc(),
        };
        let commit = gix::objs::Commit {
            tree: root,
            parents: parent.into_iter().collect(),
            author: signature.clone(),
            committer: signature,
            encoding: None,
            message: format!("{}\n", message.replace('\0', "")).into(),
            extra_headers: Vec::new(),
        };
        let mut bytes = Vec::new();
        commit.write_to(&mut bytes)?;
        self.add_object(Kind::Commit, &bytes)
    }

    pub(super) fn add_object(&mut self, kind: Kind, bytes: &[u8]) -> Result<Oid> {
        let oid = gix::objs::compute_hash(SHA1, kind, bytes)?;
        let entry = pack::encode_pack_entry(pack_entry_header(kind), bytes)?;
        let mut file = self.spool.lock_file();
        let offset = file.seek(SeekFrom::End(0))?;
        file.write_all(&entry)
            .with_context(|| format!("cannot write in {}", self.spool.folder.display()))?;
        self.staged.push(SpooledObject {
            oid,
            offset,
            len: entry.len(),
        });
        Ok(oid)
    }

    pub fn append(&mut self, other: Self) {
        self.staged.extend(other.staged);
    }

    pub fn size_in_bytes(&self) -> u64 {
        self.staged.iter().map(|object| object.len as u64).sum()
    }

    /// Writes those that the repository lacks. None if it lacks none.
    pub fn write_missing_as_pack(mut self, repo: &Repo) -> Result<Option<PathBuf>> {
        // Every miss would otherwise list the pack folder again.
        let mut odb = repo.odb.clone();
        odb.refresh_never();
        self.staged
            .retain(|object| !gix::objs::Exists::exists(&odb, &object.oid));
        (!self.staged.is_empty())
            .then(|| self.write_all_as_pack(repo))
            .transpose()
    }

    pub(super) fn write_all_as_pack(mut self, repo: &Repo) -> Result<PathBuf> {
        let mut seen = HashSet::new();
        self.staged.retain(|object| seen.insert(object.oid));
        let mut pack = PackWriter::new(&repo.pack_dir(), self.staged.len())?;
        let mut entry = Vec::new();
        for object in &self.staged {
            entry.resize(object.len, 0);
            let mut file = self.spool.lock_file();
            file.seek(SeekFrom::Start(object.offset))?;
            file.read_exact(&mut entry)?;
            drop(file);
            pack.add_entry(object.oid, &entry)?;
        }
        pack.finish()
    }
}

pub(super) fn pack_entry_header(kind: Kind) -> Header {
    match kind {
        Kind::Tree => Header::Tree,
        Kind::Blob => Header::Blob,
        Kind::Commit => Header::Commit,
        Kind::Tag => Header::Tag,
    }
}
