//! One model's folder in the Hugging Face cache, which other programs read and write too.
//!
//! ```text
//! models--<owner>--<model>/
//!     blobs/<checksum>             the content of a file
//!     blobs/<checksum>.incomplete  an unfinished download
//!     snapshots/<commit>/<path>    a link to the blob
//!     .no_exist/<commit>/<path>    an empty file that says that the commit lacks this path
//!     refs/main                    the commit that was downloaded last
//! .locks/models--<owner>--<model>/<checksum>.lock
//! ```

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::checksum::{Checksum, CommitId};
use super::name::ModelName;
use crate::util::progress::Progress;
use crate::util::{files, platform};

const BLOBS_FOLDER: &str = "blobs";
const MAIN_REF_FILE: &str = "refs/main";

/// What can be told about a file of a snapshot without asking the hub.
pub enum CachedFileState {
    Intact,
    Damaged,
    /// It is not a link, and no blob has its content, so its checksum is unknown.
    Unverifiable,
    Missing,
}

pub struct ModelCache {
    pub folder: PathBuf,
    locks_folder: PathBuf,
}

impl ModelCache {
    pub fn new(cache_dir: &Path, name: &ModelName) -> Self {
        Self {
            folder: cache_dir.join(name.folder_name()),
            locks_folder: cache_dir.join(".locks").join(name.folder_name()),
        }
    }

    pub fn main_commit(&self) -> Option<CommitId> {
        CommitId::parse(&files::read_text_or_empty(&self.folder.join(MAIN_REF_FILE)).ok()?)
    }

    pub fn set_main_commit(&self, commit: &CommitId) -> Result<()> {
        if self.main_commit().as_ref() == Some(commit) {
            return Ok(());
        }
        write_file(&self.folder.join(MAIN_REF_FILE), commit.as_str())
    }

    pub fn snapshot_folder(&self, commit: &CommitId) -> PathBuf {
        self.folder.join("snapshots").join(commit.as_str())
    }

    pub fn blob_path(&self, checksum: &Checksum) -> PathBuf {
        self.folder.join(BLOBS_FOLDER).join(checksum.to_string())
    }

    pub fn partial_blob_path(&self, checksum: &Checksum) -> PathBuf {
        self.blob_path(checksum).with_extension("incomplete")
    }

    fn absence_marker(&self, commit: &CommitId, path: &str) -> PathBuf {
        let markers = self.folder.join(".no_exist");
        markers.join(commit.as_str()).join(path)
    }

    pub fn is_known_absent(&self, commit: &CommitId, path: &str) -> bool {
        self.absence_marker(commit, path).exists()
    }

    /// Records that the commit has no such file, so that the hub need not be asked again.
    pub fn mark_absent(&self, commit: &CommitId, path: &str) -> Result<()> {
        write_file(&self.absence_marker(commit, path), "")
    }

    /// Verifies a file of a snapshot against the name of its blob.
    pub fn check_file(&self, file: &Path) -> CachedFileState {
        if file.symlink_metadata().is_err() {
            return CachedFileState::Missing;
        }
        let target = file.read_link().ok();
        let checksum = target.and_then(|target| Checksum::parse(target.file_name()?.to_str()?));
        let has_blob = |checksum: Checksum| self.blob_path(&checksum).exists();
        match checksum {
            Some(checksum) if checksum.matches_file(file) => CachedFileState::Intact,
            Some(_) => CachedFileState::Damaged,
            None if Checksum::sha256_of(file).is_ok_and(has_blob) => CachedFileState::Intact,
            None if Checksum::git_blob_of(file).is_ok_and(has_blob) => CachedFileState::Intact,
            None => CachedFileState::Unverifiable,
        }
    }

    /// Waits until no other process is downloading this blob, and keeps others from doing so until
    /// the returned file is dropped. It also creates the folder of the blobs.
    pub fn lock_blob(&self, checksum: &Checksum, progress: &dyn Progress) -> Result<File> {
        let path = self.locks_folder.join(format!("{checksum}.lock"));
        create_parent(&self.blob_path(checksum))?;
        create_parent(&path)?;
        let lock = || {
            let file = files::open_lock_file(&path)?;
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => {
                    progress.warn("waiting for another process that is downloading this model");
                    file.lock().map(|()| file)
                }
                // Some network file systems have no locks. The checksum still catches a collision.
                Ok(()) | Err(TryLockError::Error(_)) => Ok(file),
            }
        };
        lock().with_context(|| format!("cannot lock {}", path.display()))
    }

    /// Makes a blob appear in a snapshot under `path`, in place of whatever is there.
    pub fn link_blob(&self, checksum: &Checksum, commit: &CommitId, path: &str) -> Result<()> {
        let blob = self.blob_path(checksum);
        let link = self.snapshot_folder(commit).join(path);
        // The link is relative, so that the cache can be moved.
        let to_model_folder = "../".repeat(1 + path.split('/').count());
        let target = PathBuf::from(format!("{to_model_folder}{BLOBS_FOLDER}/{checksum}"));
        if link.read_link().is_ok_and(|current| current == target) {
            return Ok(());
        }
        create_parent(&link)?;
        files::remove_if_exists(&link)?;
        platform::symlink_file(&target, &link)
            .or_else(|_| fs::hard_link(&blob, &link))
            .or_else(|_| fs::copy(&blob, &link).map(drop))
            .with_context(|| format!("cannot write {}", link.display()))
    }
}

/// Creates the folder of a file. Unlike deja's own folders it is not private, because several users
/// may share this cache.
fn create_parent(file: &Path) -> Result<()> {
    let folder = file.parent().unwrap_or(file);
    fs::create_dir_all(folder).with_context(|| {
        let folder = folder.display();
        format!("cannot create {folder} (HF_HUB_CACHE moves the downloads to another folder)")
    })
}

fn write_file(path: &Path, text: &str) -> Result<()> {
    create_parent(path)?;
    fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
}
