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

pub use catalog::{CatalogRecords, ProjectMerges, record_supersedes};
pub use cleanse::{RewriteOutcome, rewrite_session, validate_synced_file};
pub use compress::{compress, decompress};
pub use copies::{DivergedCopy, SessionCopy, reconcile_copies};
pub use draft::SessionDraft;
use git::Tree;
pub use git::{ObjectSpool, Oid, RepackMode, Repo, StagedObjects, TreeEntry, is_safe_name};
pub use layout::{FORMAT_VERSION, NativeChunk, RebuildInfo, Turn, TurnPart, escape_name};
pub use mend::RepairReport;
pub use rules::{RemovalRules, TombstoneState};
pub use slot::CopyLocation;
pub use stored::StoredSession;
pub use verify::{VerifyReport, verify_session};

use crate::model::{Project, ProjectId};
use crate::util::files;

/// Each repository's newest commit, or why it cannot be read.
pub type ProjectTips = BTreeMap<ProjectId, Result<Oid, String>>;

pub struct Archive {
    root: PathBuf,
}

/// Proof that no other process is changing the archive or its cache. It dies with its process.
pub struct ArchiveLock {
    _file: File,
}

/// What a project's repository holds at one commit.
pub struct ProjectContents {
    pub project: Project,
    /// The tree of each copy of each session.
    pub sessions: Vec<(CopyLocation, Oid)>,
}

impl Archive {
    pub fn new(root: PathBuf) -> Self {
        Self { root }
    }

    pub fn repo_path(&self, id: &ProjectId) -> PathBuf {
        self.root.join("archive").join(format!("{id}.git"))
    }

    pub fn lock(&self) -> Result<ArchiveLock> {
        let file = self.open_lock_file()?;
        file.lock().context("cannot lock the archive")?;
        Ok(ArchiveLock { _file: file })
    }

    pub fn try_lock(&self) -> Result<Option<ArchiveLock>> {
        let file = self.open_lock_file()?;
        match file.try_lock() {
            Ok(()) => Ok(Some(ArchiveLock { _file: file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).context("cannot lock the archive"),
        }
    }

    fn open_lock_file(&self) -> Result<File> {
        files::create_private_dir(&self.root)?;
        let path = self.root.join("lock");
        let file = File::options().append(true).create(true).open(&path);
        file.with_context(|| format!("cannot open {}", path.display()))
    }

    pub fn tips(&self) -> Result<ProjectTips> {
        let folder = self.root.join("archive");
        let entries = match fs::read_dir(&folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(ProjectTips::new()),
            other => other.with_context(|| format!("cannot read {}", folder.display()))?,
        };
        let mut tips = ProjectTips::new();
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

    pub fn project_contents(&self, id: &ProjectId, commit: Oid) -> Result<ProjectContents> {
        let repo = Repo::open(&self.repo_path(id))?;
        let root = read_checked_root(&repo, commit)?;
        let invalid = || format!("{} has no valid project.json", repo.path().display());
        let project = repo.read(root.get("project.json").with_context(invalid)?)?;
        let mut project: Project = serde_json::from_slice(&project).with_context(invalid)?;
        // A clone can sit in a folder of any name, and the folder is what deja goes by.
        project.id = id.clone();

        let mut sessions = Vec::new();
        for (harness, buckets) in repo.read_tree(root.get("sessions"))?.folders() {
            for (_, bucket) in repo.read_tree(buckets)?.folders() {
                for (id, tree) in repo.read_tree(bucket)?.folders() {
                    sessions.push((CopyLocation::from_folder_names(harness, id), tree));
                }
            }
        }
        Ok(ProjectContents { project, sessions })
    }

    pub fn open_session(&self, id: &ProjectId, tree: Oid) -> Result<StoredSession> {
        StoredSession::open(self.open_repo(id)?, tree)
    }

    pub fn open_repo(&self, id: &ProjectId) -> Result<Repo> {
        Repo::open(&self.repo_path(id))
    }

    pub fn new_spool(&self, _: &ArchiveLock) -> Result<ObjectSpool> {
        ObjectSpool::new(&self.root)
    }

    /// Commits new versions of sessions to their project's repository, creating it if need be.
    pub fn commit_sessions(
        &self,
        _: &ArchiveLock,
        project: &Project,
        sessions: &[(CopyLocation, Oid)],
        mut objects: StagedObjects,
        message: &str,
    ) -> Result<Oid> {
        let project_file = TreeEntry::File(objects.add_file(to_pretty_json(project)?.as_bytes())?);
        let mut changes = vec![("project.json".to_owned(), project_file)];
        for (slot, tree) in sessions {
            changes.push((slot.path(), TreeEntry::Folder(*tree)));
        }
        commit_changes(&self.repo_path(&project.id), &changes, objects, message)
    }

    pub fn repack(&self, _: &ArchiveLock, id: &ProjectId, mode: RepackMode) -> Result<()> {
        Repo::open(&self.repo_path(id))?.repack(mode)
    }

    /// The bytes that a project's repository takes.
    pub fn project_size(&self, id: &ProjectId) -> u64 {
        let entries = walkdir::WalkDir::new(self.repo_path(id)).into_iter();
        let sizes = entries.filter_map(|entry| entry.ok()?.metadata().ok());
        sizes.filter(|m| m.is_file()).map(|m| m.len()).sum()
    }
}

fn commit_changes(
    path: &Path,
    changes: &[(String, TreeEntry)],
    mut objects: StagedObjects,
    message: &str,
) -> Result<Oid> {
    let repo = Repo::open_or_create(path)?;
    let mut changes: Vec<_> = changes
        .iter()
        .map(|(p, e)| (p.as_str(), Some(*e)))
        .collect();
    let root = match Repo::tip(path)? {
        Some(tip) => {
            read_checked_root(&repo, tip).and_then(|_| repo.root_tree_id(tip).map(Some))?
        }
        None => {
            let format = objects.add_file(format!("{}\n", layout::FORMAT_VERSION).as_bytes())?;
            changes.push(("format", Some(TreeEntry::File(format))));
            None
        }
    };
    let root = repo.edit_tree(root, changes, &mut objects)?;
    repo.commit(objects, root, message)
}

/// The root folder of a commit whose format this deja can read.
fn read_checked_root(repo: &Repo, commit: Oid) -> Result<Tree> {
    let path = repo.path().display();
    let root = repo.read_tree(repo.root_tree_id(commit)?)?;
    let foreign = || format!("{path} is not a deja archive");
    let format = repo.read(root.get("format").with_context(foreign)?)?;
    let format: u32 = serde_json::from_slice(&format).with_context(foreign)?;
    ensure!(
        format <= layout::FORMAT_VERSION,
        "{path} has format {format}, which is newer than this deja; upgrade deja to use it"
    );
    Ok(root)
}

pub fn to_pretty_json(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(value)? + "\n")
}
