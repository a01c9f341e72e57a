//! The archive: one bare git repository per project, and the only truth.

mod catalog;
mod cleanse;
mod compress;
mod copies;
mod draft;
mod git;
mod layout;
mod mend;
mod purge;
mod rules;
mod slot;
mod stored;
mod verify;

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

pub use catalog::{Merges, Records, supersedes};
pub use cleanse::{Cleansed, check_file, cleanse};
pub use compress::{compress, decompress};
pub use copies::{Parting, SessionCopy, reconcile};
pub use draft::Draft;
use git::Tree;
pub use git::{Entry, Objects, Oid, Repack, Repo, Spool, is_plain_name};
pub use layout::{FORMAT, Part, Piece, Rebuilt, Turn, escape};
pub use mend::Mended;
pub use rules::{Fate, Rules};
pub use slot::Slot;
pub use stored::Stored;
pub use verify::{Verified, verify_session};

use crate::model::{Project, ProjectId};
use crate::util::files;

/// Each repository's newest commit, or why it cannot be read.
pub type Tips = BTreeMap<ProjectId, Result<Oid, String>>;

pub struct Archive {
    root: PathBuf,
}

/// Proof that no other process is changing the archive or its cache. It dies with its process.
pub struct Lock {
    _file: File,
}

/// What a project's repository holds at one commit.
pub struct Contents {
    pub project: Project,
    /// The tree of each copy of each session.
    pub sessions: Vec<(Slot, Oid)>,
}

impl Archive {
    pub fn at(root: PathBuf) -> Self {
        Self { root }
    }

    pub fn repo_path(&self, id: &ProjectId) -> PathBuf {
        self.root.join("archive").join(format!("{id}.git"))
    }

    pub fn lock(&self) -> Result<Lock> {
        let file = self.lock_file()?;
        file.lock().context("cannot lock the archive")?;
        Ok(Lock { _file: file })
    }

    pub fn try_lock(&self) -> Result<Option<Lock>> {
        let file = self.lock_file()?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Lock { _file: file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).context("cannot lock the archive"),
        }
    }

    fn lock_file(&self) -> Result<File> {
        files::create_private_dir(&self.root)?;
        let path = self.root.join("lock");
        let file = File::options().append(true).create(true).open(&path);
        file.with_context(|| format!("cannot open {}", path.display()))
    }

    pub fn tips(&self) -> Result<Tips> {
        let folder = self.root.join("archive");
        let entries = match fs::read_dir(&folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Tips::new()),
            other => other.with_context(|| format!("cannot read {}", folder.display()))?,
        };
        let mut tips = Tips::new();
        for entry in entries {
            let entry = entry?;
            let name = entry.file_name();
            if let Some(id) = name.to_str().and_then(|name| name.strip_suffix(".git"))
                && let Some(tip) = Repo::tip(&entry.path()).transpose()
            {
                tips.insert(ProjectId(id.to_owned()), tip.map_err(|e| format!("{e:#}")));
            }
        }
        Ok(tips)
    }

    pub fn contents(&self, id: &ProjectId, commit: Oid) -> Result<Contents> {
        let repo = Repo::open(&self.repo_path(id))?;
        let root = checked_root(&repo, commit)?;
        let invalid = || format!("{} has no valid project.json", repo.path().display());
        let project = repo.read(root.get("project.json").with_context(invalid)?)?;
        let mut project: Project = serde_json::from_slice(&project).with_context(invalid)?;
        // A clone can sit in a folder of any name, and the folder is what deja goes by.
        project.id = id.clone();

        let mut sessions = Vec::new();
        for (harness, buckets) in repo.tree(root.get("sessions"))?.folders() {
            for (_, bucket) in repo.tree(buckets)?.folders() {
                for (id, tree) in repo.tree(bucket)?.folders() {
                    sessions.push((Slot::from_names(harness, id), tree));
                }
            }
        }
        Ok(Contents { project, sessions })
    }

    pub fn session(&self, id: &ProjectId, tree: Oid) -> Result<Stored> {
        Stored::open(self.repo(id)?, tree)
    }

    pub fn repo(&self, id: &ProjectId) -> Result<Repo> {
        Repo::open(&self.repo_path(id))
    }

    pub fn spool(&self, _: &Lock) -> Result<Spool> {
        Spool::new(&self.root)
    }

    /// Commits new versions of sessions to their project's repository, creating it if need be.
    pub fn commit(
        &self,
        _: &Lock,
        project: &Project,
        sessions: &[(Slot, Oid)],
        mut objects: Objects,
        message: &str,
    ) -> Result<Oid> {
        let project_file = Entry::File(objects.add_file(to_json(project)?.as_bytes())?);
        let mut changes = vec![("project.json".to_owned(), project_file)];
        for (slot, tree) in sessions {
            changes.push((slot.path(), Entry::Folder(*tree)));
        }
        commit_changes(&self.repo_path(&project.id), &changes, objects, message)
    }

    pub fn repack(&self, _: &Lock, id: &ProjectId, mode: Repack) -> Result<()> {
        Repo::open(&self.repo_path(id))?.repack(mode)
    }

    /// The bytes that a project's repository takes.
    pub fn size(&self, id: &ProjectId) -> u64 {
        let entries = walkdir::WalkDir::new(self.repo_path(id)).into_iter();
        let sizes = entries.filter_map(|entry| entry.ok()?.metadata().ok());
        sizes.filter(|m| m.is_file()).map(|m| m.len()).sum()
    }
}

fn commit_changes(
    path: &Path,
    changes: &[(String, Entry)],
    mut objects: Objects,
    message: &str,
) -> Result<Oid> {
    let repo = Repo::open_or_create(path)?;
    let mut changes: Vec<_> = changes
        .iter()
        .map(|(p, e)| (p.as_str(), Some(*e)))
        .collect();
    let root = match Repo::tip(path)? {
        Some(tip) => checked_root(&repo, tip).and_then(|_| repo.root(tip).map(Some))?,
        None => {
            let format = objects.add_file(format!("{}\n", layout::FORMAT).as_bytes())?;
            changes.push(("format", Some(Entry::File(format))));
            None
        }
    };
    let root = repo.edit(root, changes, &mut objects)?;
    repo.commit(objects, root, message)
}

/// The root folder of a commit whose format this deja can read.
fn checked_root(repo: &Repo, commit: Oid) -> Result<Tree> {
    let path = repo.path().display();
    let root = repo.tree(repo.root(commit)?)?;
    let foreign = || format!("{path} is not a deja archive");
    let format = repo.read(root.get("format").with_context(foreign)?)?;
    let format: u32 = serde_json::from_slice(&format).with_context(foreign)?;
    ensure!(
        format <= layout::FORMAT,
        "{path} has format {format}, which is newer than this deja; upgrade deja to use it"
    );
    Ok(root)
}

pub fn to_json(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(value)? + "\n")
}
