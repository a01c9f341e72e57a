//! Deletes and replaces files that are open, which Unix allows and Windows often refuses.
//!
//! Windows cannot delete a file that any process has mapped, as deja's readers do with packs and
//! the index. It can rename one, so such a file is *set aside* under a name that no reader opens,
//! and deleted later. A virus scanner can also hold a file for a moment, which is waited out.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tempfile::NamedTempFile;

const SET_ASIDE_PREFIX: &str = ".deleted-";

/// The pauses between attempts, in milliseconds.
const RETRY_DELAYS: [u64; 8] = [1, 5, 10, 25, 60, 150, 250, 500];

/// The files that this process has set aside.
static SET_ASIDE: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Returns whether Windows may have refused only because a file is open.
fn is_in_use(error: &io::Error) -> bool {
    const ACCESS_DENIED: i32 = 5;
    const SHARING_VIOLATION: i32 = 32;
    const DIR_NOT_EMPTY: i32 = 145;
    const USER_MAPPED_FILE: i32 = 1224;
    cfg!(windows)
        && matches!(
            error.raw_os_error(),
            Some(ACCESS_DENIED | SHARING_VIOLATION | DIR_NOT_EMPTY | USER_MAPPED_FILE)
        )
}

fn retry_while_in_use(mut attempt: impl FnMut() -> io::Result<()>) -> io::Result<()> {
    for delay in RETRY_DELAYS {
        match attempt() {
            Err(error) if is_in_use(&error) => std::thread::sleep(Duration::from_millis(delay)),
            result => return result,
        }
    }
    attempt()
}

/// Removes a file or a whole folder. A file that is in use is set aside, next to `path`.
pub fn remove(path: &Path) -> io::Result<()> {
    retry_while_in_use(|| {
        let removed = match is_folder(path) {
            true => fs::remove_dir_all(path),
            false => fs::remove_file(path),
        };
        match removed {
            Err(error) if is_in_use(&error) => {
                let parent = path.parent().unwrap_or(path);
                remove_or_set_aside(path, parent, &|file| fs::remove_file(file))
            }
            result => result,
        }
    })
}

fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|entry| entry.is_dir())
}

/// Removes `path` file by file, and moves those that `remove_file` refuses into `aside_folder`.
fn remove_or_set_aside(
    path: &Path,
    aside_folder: &Path,
    remove_file: &dyn Fn(&Path) -> io::Result<()>,
) -> io::Result<()> {
    if is_folder(path) {
        for entry in fs::read_dir(path)? {
            match remove_or_set_aside(&entry?.path(), aside_folder, remove_file) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                result => result?,
            }
        }
        return fs::remove_dir(path);
    }
    remove_file(path).or_else(|_| {
        let name = format!("{SET_ASIDE_PREFIX}{}", uuid::Uuid::new_v4().simple());
        let aside = aside_folder.join(name);
        fs::rename(path, &aside)?;
        let mut set_aside = SET_ASIDE.lock().unwrap_or_else(PoisonError::into_inner);
        set_aside.push(aside);
        Ok(())
    })
}

/// Returns whether [`remove`] has given the file its name, in this process or another.
pub fn is_set_aside(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    name.to_string_lossy().starts_with(SET_ASIDE_PREFIX)
}

/// Deletes the files that this process has set aside, and returns those that are still in use.
pub fn remove_set_aside() -> Vec<PathBuf> {
    let mut set_aside = SET_ASIDE.lock().unwrap_or_else(PoisonError::into_inner);
    set_aside.retain(|path| fs::remove_file(path).is_err() && path.exists());
    std::mem::take(&mut set_aside)
}

/// Renames a folder. Windows refuses while a file in it is open, and they then move one by one.
pub fn rename_folder(from: &Path, to: &Path) -> io::Result<()> {
    match fs::rename(from, to) {
        Err(error) if is_in_use(&error) => move_each_file(from, to),
        result => result,
    }
}

fn move_each_file(from: &Path, to: &Path) -> io::Result<()> {
    if !is_folder(from) {
        return retry_while_in_use(|| fs::rename(from, to));
    }
    fs::create_dir_all(to)?;
    let names = fs::read_dir(from)?.map(|entry| Ok(entry?.file_name()));
    let mut names = names.collect::<io::Result<Vec<_>>>()?;
    names.sort();
    // In this order, a repository loses its `refs` before the `objects` that they lead to.
    for name in names.iter().rev() {
        move_each_file(&from.join(name), &to.join(name))?;
    }
    retry_while_in_use(|| fs::remove_dir(from))
}

/// Renames a temporary file to `path`, in place of any file that is there.
pub fn persist(file: NamedTempFile, path: &Path) -> io::Result<()> {
    if !cfg!(windows) {
        return Ok(file.persist(path).map(drop)?);
    }
    // Unlike `tempfile`, the standard library can replace an open file, and handles long paths.
    let temporary = file.path().to_owned();
    let _kept = file.keep();
    let renamed = retry_while_in_use(|| match fs::rename(&temporary, path) {
        // A pack is named after its content, so a repack may write one that is already mapped.
        Err(error) if is_in_use(&error) && has_same_content(&temporary, path) => {
            fs::remove_file(&temporary)
        }
        result => result,
    });
    if renamed.is_err() {
        let _ = fs::remove_file(&temporary);
    }
    renamed
}

fn has_same_content(a: &Path, b: &Path) -> bool {
    let hash = |path: &Path| -> io::Result<_> {
        let mut hasher = blake3::Hasher::new();
        Ok(hasher.update_reader(File::open(path)?)?.finalize())
    };
    matches!((hash(a), hash(b)), (Ok(a), Ok(b)) if a == b)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folder_with_packs(parent: &Path) -> PathBuf {
        let folder = parent.join("repository");
        fs::create_dir_all(folder.join("packs")).unwrap();
        for name in ["branch", "packs/idle", "packs/mapped"] {
            fs::write(folder.join(name), name).unwrap();
        }
        folder
    }

    #[test]
    fn a_file_that_cannot_be_deleted_leaves_its_folder_and_is_deleted_later() {
        let parent = tempfile::tempdir().unwrap();
        let list = || {
            let entries = fs::read_dir(&parent).unwrap();
            Vec::from_iter(entries.map(|entry| entry.unwrap().path()))
        };
        let remove_unless_mapped = |file: &Path| match file.ends_with("mapped") {
            true => Err(ErrorKind::PermissionDenied.into()),
            false => fs::remove_file(file),
        };
        let folder = folder_with_packs(parent.path());
        remove_or_set_aside(&folder, parent.path(), &remove_unless_mapped).unwrap();

        let [aside] = &list()[..] else {
            panic!("{:?}", list())
        };
        assert!(is_set_aside(aside));
        assert_eq!(fs::read_to_string(aside).unwrap(), "packs/mapped");
        assert!(remove_set_aside().is_empty());
        assert!(list().is_empty());
    }

    #[test]
    fn a_folder_can_move_file_by_file() {
        let parent = tempfile::tempdir().unwrap();
        let (from, to) = (
            folder_with_packs(parent.path()),
            parent.path().join("trash"),
        );
        move_each_file(&from, &to).unwrap();
        assert!(!from.exists());
        for name in ["branch", "packs/idle", "packs/mapped"] {
            assert_eq!(fs::read_to_string(to.join(name)).unwrap(), name);
        }
    }
}
