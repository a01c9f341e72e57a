//! The archive's root folder: its lock, its trash and the repository of each project.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::copy_location::CopyLocation;
use super::git::{ObjectSpool, Oid, RepackMode, Repo, StagedObjects, Tree, TreeEntry};
use super::layout::FORMAT_VERSION;
use super::scrub_metadata::scrubbed_project_file;
use super::stored_session::StoredSession;
use crate::model::{Project, ProjectId};
use crate::util::env::Env;
use crate::util::files;
use crate::util::panic::catch_panic;
use crate::util::progress::Progress;

/// The newest commit of each project's repository, or the reason why it cannot be read.
pub type ProjectTips = BTreeMap<ProjectId, Result<Oid, String>>;

/// A handle on the archive. Creating one does not touch the disk.
pub struct Archive {
    pub(super) root: PathBuf,
    /// Where the catalog is backed up. An archive without this folder has no checks on its catalog.
    pub(super) catalog_backup_dir: Option<PathBuf>,
}

/// Proof that no other process is changing the archive or its cache. The lock is released when this
/// is dropped or the process ends.
pub struct ArchiveLock {
    _file: File,
    /// Says what was wrong with the catalog, if it had to be restored when the lock was taken.
    pub(super) catalog_notice: Option<String>,
}

impl ArchiveLock {
    /// Tells the user if the catalog had to be restored.
    pub fn report(&self, progress: &dyn Progress) {
        if let Some(notice) = &self.catalog_notice {
            progress.warn(notice);
        }
    }
}

/// What a project's repository holds at one commit.
pub struct ProjectContents {
    pub project: Project,
    /// The location and git tree of every copy of every session.
    pub sessions: Vec<(CopyLocation, Oid)>,
}

impl Archive {
    pub fn new(root: PathBuf) -> Self {
        Self {
            root,
            catalog_backup_dir: None,
        }
    }

    /// Returns the user's own archive, whose catalog is backed up and checked.
    pub fn of_user(env: &Env) -> Self {
        Self {
            root: env.data_dir(),
            catalog_backup_dir: Some(env.catalog_backup_dir()),
        }
    }

    pub fn repo_path(&self, id: &ProjectId) -> PathBuf {
        self.root.join("archive").join(format!("{id}.git"))
    }

    /// Takes the writer's lock, waiting for any other process that holds it. It fails if the
    /// catalog has lost rules that cannot be restored, so that nothing is written without them.
    pub fn lock(&self) -> Result<ArchiveLock> {
        self.ensure_catalog_is_whole(self.lock_unchecked()?)
    }

    /// Takes the writer's lock, whatever the state of the catalog.
    pub(super) fn lock_unchecked(&self) -> Result<ArchiveLock> {
        let file = self.open_lock_file()?;
        file.lock().context("cannot lock the archive")?;
        Ok(ArchiveLock {
            _file: file,
            catalog_notice: None,
        })
    }

    /// Takes the writer's lock, or returns `None` if another process holds it.
    pub fn try_lock(&self) -> Result<Option<ArchiveLock>> {
        let file = self.open_lock_file()?;
        match file.try_lock() {
            Ok(()) => {
                let lock = ArchiveLock {
                    _file: file,
                    catalog_notice: None,
                };
                self.ensure_catalog_is_whole(lock).map(Some)
            }
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).context("cannot lock the archive"),
        }
    }

    fn open_lock_file(&self) -> Result<File> {
        files::create_private_dir(&self.root)?;
        let path = self.root.join("lock");
        let file = files::open_lock_file(&path);
        file.with_context(|| format!("cannot open {}", path.display()))
    }

    /// Returns the newest commit of every project. A repository without commits is left out.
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
                && let Some(tip) = Repo::checked_tip(&entry.path()).transpose()
            {
                tips.insert(ProjectId(id.to_owned()), tip.map_err(|e| format!("{e:#}")));
            }
        }
        Ok(tips)
    }

    /// Reads a project's description and lists its sessions at one commit.
    pub fn project_contents(&self, id: &ProjectId, commit: Oid) -> Result<ProjectContents> {
        let repo = self.open_repo(id)?;
        let root = read_checked_root(&repo, commit)?;
        let invalid = || format!("{} has no valid project.json", repo.path().display());
        let project = repo.read(root.get("project.json").with_context(invalid)?)?;
        let mut project: Project = serde_json::from_slice(&project).with_context(invalid)?;
        // A clone can be in a folder of any name, and the folder's name is the id that counts.
        project.id = id.clone();

        let mut sessions = Vec::new();
        for (agent, buckets) in repo.read_tree(root.get("sessions"))?.folders() {
            for (_, bucket) in repo.read_tree(buckets)?.folders() {
                for (folder, tree) in repo.read_tree(bucket)?.folders() {
                    sessions.push((CopyLocation::from_folder_names(agent, folder), tree));
                }
            }
        }
        Ok(ProjectContents { project, sessions })
    }

    /// Opens the version of a session whose git tree is `tree`.
    pub fn open_session(&self, id: &ProjectId, tree: Oid) -> Result<StoredSession> {
        StoredSession::open(self.open_repo(id)?, tree)
    }

    pub fn open_repo(&self, id: &ProjectId) -> Result<Repo> {
        Repo::open(&self.repo_path(id))
    }

    /// Creates a temporary file for new git objects in the archive's folder.
    pub fn new_spool(&self, _: &ArchiveLock) -> Result<ObjectSpool> {
        ObjectSpool::new(&self.root)
    }

    /// Commits new versions of sessions to their project's repository, which is created if it is
    /// missing. It returns the new commit.
    pub fn commit_sessions(
        &self,
        _: &ArchiveLock,
        project: &Project,
        sessions: &[(CopyLocation, Oid)],
        mut objects: StagedObjects,
        message: &str,
    ) -> Result<Oid> {
        let project_text = scrubbed_project_file(project, &self.scrubber()?)?;
        let project_file = TreeEntry::File(objects.add_file(project_text.as_bytes())?);
        let mut changes = vec![("project.json".to_owned(), project_file)];
        for (location, tree) in sessions {
            changes.push((location.path(), TreeEntry::Folder(*tree)));
        }
        self.commit_keeping_stamp(&project.id, || {
            commit_changes(&self.repo_path(&project.id), &changes, objects, message)
        })
    }

    pub fn repack(&self, _: &ArchiveLock, id: &ProjectId, mode: RepackMode) -> Result<()> {
        self.open_repo(id)?.repack(mode)
    }

    /// Returns the size in bytes of a project's repository on disk.
    pub fn project_size(&self, id: &ProjectId) -> u64 {
        let entries = walkdir::WalkDir::new(self.repo_path(id)).into_iter();
        let metadata = entries.filter_map(|entry| entry.ok()?.metadata().ok());
        metadata
            .filter(|meta| meta.is_file())
            .map(|meta| meta.len())
            .sum()
    }

    /// Returns the folder that holds a repository that is being deleted, or a repair's scratch
    /// repository.
    pub(super) fn trash_path(&self) -> PathBuf {
        self.root.join("trash")
    }

    /// Creates an empty temporary repository. It is in the trash, so the next purge deletes it if
    /// this process is killed.
    pub fn new_scratch_repo(&self, lock: &ArchiveLock) -> Result<Repo> {
        self.empty_trash(lock)?;
        Repo::open_or_create(&self.trash_path())
    }

    pub fn empty_trash(&self, _: &ArchiveLock) -> Result<()> {
        files::remove_if_exists(&self.trash_path())
    }
}

/// Commits each entry at its path in the repository at `path`. A new repository also gets its
/// `format` file. Every commit adds a pack, so this also joins the packs once there are too many.
pub(super) fn commit_changes(
    path: &Path,
    changes: &[(String, TreeEntry)],
    mut objects: StagedObjects,
    message: &str,
) -> Result<Oid> {
    let repo = Repo::open_or_create(path)?;
    let mut changes: Vec<_> = changes
        .iter()
        .map(|(entry_path, entry)| (entry_path.as_str(), Some(*entry)))
        .collect();
    let root = match Repo::checked_tip(path)? {
        Some(tip) => {
            read_checked_root(&repo, tip)?;
            Some(repo.root_tree_id(tip)?)
        }
        None => {
            let format = objects.add_file(format!("{FORMAT_VERSION}\n").as_bytes())?;
            changes.push(("format", Some(TreeEntry::File(format))));
            None
        }
    };
    let root = repo.edit_tree(root, changes, &mut objects)?;
    let commit = repo.commit(objects, root, message)?;
    // The commit stands even if this fails. The next one tries again, and `deja doctor` reports
    // packs that keep piling up.
    let _ = catch_panic(|| Repo::open(path)?.repack(RepackMode::IfNeeded));
    Ok(commit)
}

/// Reads a commit's root tree. It fails unless this version of deja understands the commit's
/// format.
pub(super) fn read_checked_root(repo: &Repo, commit: Oid) -> Result<Tree> {
    let path = repo.path().display();
    let root = repo
        .root_tree_id(commit)
        .context("a branch names a commit that cannot be read, which `deja verify` repairs")?;
    let root = repo.read_tree(root)?;
    let not_an_archive = || format!("{path} is not a deja archive");
    let format = repo.read(root.get("format").with_context(not_an_archive)?)?;
    let format: u32 = serde_json::from_slice(&format).with_context(not_an_archive)?;
    ensure!(
        format <= FORMAT_VERSION,
        "{path} has format {format}, which is newer than this deja; upgrade deja to use it"
    );
    Ok(root)
}
