//! Does for a remote on a local disk what a server does for any other: it orders the pushes, runs
//! only the repository's own hooks, and deletes unreachable objects.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::git::{GitRunner, MEMORY_SETTINGS, remove_git_lock_files};
use crate::util::files;
use crate::util::platform;
use crate::util::progress::Progress;

/// A ref's lock file is taken as abandoned once it is this old.
const REF_LOCK_GRACE: Duration = Duration::from_secs(2);

/// A bare repository that git reaches without a network.
#[derive(Clone, Copy)]
pub struct DiskRemote<'a> {
    path: &'a Path,
}

impl<'a> DiskRemote<'a> {
    /// Returns `None` unless the URL names a bare repository on a local disk.
    pub fn at(url: &'a str) -> Option<Self> {
        let path = url.strip_prefix("file://").unwrap_or(url);
        let path = Path::new(platform::without_slash_before_drive(path));
        (path.is_absolute() && path.join("objects").is_dir()).then_some(Self { path })
    }

    /// Locks the remote with `acquire` until the file is dropped, or returns `None` if that fails.
    /// Pruning is safe only while nobody pushes, and no server ensures that here.
    pub fn lock(self, acquire: fn(&File) -> std::io::Result<()>) -> Option<File> {
        let path = self.path.join("deja-lock");
        let file = files::open_lock_file(&path).ok()?;
        acquire(&file).ok()?;
        Some(file)
    }

    /// Takes the lock for a push, and clears what an earlier one that was killed has left.
    pub fn lock_for_push(self) -> Option<File> {
        let lock = self.lock(File::lock)?;
        for folder in ["refs/heads/deja", "refs/deja"] {
            remove_git_lock_files(&self.path.join(folder), REF_LOCK_GRACE);
        }
        Some(lock)
    }

    /// Returns the option of `git fetch` that bounds the memory of the sending side, and keeps it
    /// from compressing data that cannot shrink. Git passes none of its `-c` settings to that side.
    pub fn fetch_option(self) -> String {
        let settings = MEMORY_SETTINGS.join(" -c ");
        let no_compression = "-c pack.compression=0 -c core.bigFileThreshold=64k";
        format!("--upload-pack=git -c {settings} {no_compression} upload-pack")
    }

    /// Returns the option of `git push` that keeps the user's global hooks out of the receiving
    /// side, unless the repository chooses its hooks itself.
    pub fn push_option(self) -> Option<String> {
        let config = files::read_text_or_empty(&self.path.join("config")).ok()?;
        (!config.to_lowercase().contains("hookspath"))
            .then(|| "--receive-pack=git -c core.hooksPath=hooks receive-pack".to_owned())
    }

    /// Deletes the objects that no ref needs.
    pub fn prune(self, progress: &dyn Progress) -> Result<()> {
        let Some(_lock) = self.lock(File::lock) else {
            return Ok(());
        };
        // These commands never prompt, and must not time out: on a large repository they are silent
        // for a long time.
        let git = GitRunner::interactive(progress);
        for command in [
            "reflog expire --expire=now --all",
            "repack -a -d -q",
            "prune --expire=now",
        ] {
            let args: Vec<_> = command.split(' ').collect();
            git.run(self.path, &args, &[])?.into_stdout()?;
        }
        // An interrupted transfer leaves objects in `tmp_` files and folders.
        for entry in std::fs::read_dir(self.path.join("objects"))?.flatten() {
            if entry.file_name().as_encoded_bytes().starts_with(b"tmp_") {
                files::remove_if_exists(&entry.path())?;
            }
        }
        Ok(())
    }
}
