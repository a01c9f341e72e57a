//! File helpers: atomic and durable writes, reads that cannot block, and checksummed cache files.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

use super::platform;

/// Creates a folder and its parents so that only the owner can enter, since history is private.
pub fn create_private_dir(path: &Path) -> Result<()> {
    platform::private_dir_builder()
        .create(path)
        .with_context(|| format!("cannot create {}", path.display()))
}

/// Replaces a file by renaming a temporary one over it, so that no reader sees half of it. The
/// write may be lost in a power cut; see [`write_durably`].
pub fn write_atomic(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || -> io::Result<()> {
        let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.as_file_mut().write_all(bytes)?;
        platform::persist(file, path)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Moves a finished temporary file to `path` and flushes it, so that it survives a power cut.
pub fn persist_durably(file: NamedTempFile, path: &Path) -> io::Result<()> {
    file.as_file().sync_all()?;
    platform::persist(file, path)?;
    path.parent().map_or(Ok(()), platform::sync_folder)
}

/// Returns the time since a file was modified, or `None` if it is missing or dated in the future.
pub fn age(path: &Path) -> Option<Duration> {
    path.symlink_metadata()
        .ok()?
        .modified()
        .ok()?
        .elapsed()
        .ok()
}

/// Flushes the folders above a new file or folder, so that it can be found after a power cut.
pub fn sync_ancestors(path: &Path) -> Result<()> {
    for folder in path.ancestors().skip(1) {
        match platform::sync_folder(folder) {
            // A system's own folders may be unreadable or read-only, and deja did not create them.
            Err(error) if Some(folder) == path.parent() => {
                return Err(error).with_context(|| format!("cannot flush {}", folder.display()));
            }
            _ => {}
        }
    }
    Ok(())
}

/// Renames a file without replacing another. It returns false, and does nothing, if `to` exists.
pub fn rename_unless_exists(from: &Path, to: &Path) -> io::Result<bool> {
    match fs::hard_link(from, to) {
        Ok(()) => fs::remove_file(from).map(|()| true),
        Err(_) if to.symlink_metadata().is_ok() => Ok(false),
        // Some file systems have no hard links.
        Err(_) => fs::rename(from, to).map(|()| true),
    }
}

/// Removes a file or a whole folder, if it is there.
pub fn remove_if_exists(path: &Path) -> Result<()> {
    match platform::remove(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other.with_context(|| format!("cannot remove {}", path.display())),
    }
}

/// Replaces a file atomically and flushes it, so that the new content survives a power cut.
pub fn write_durably(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.as_file_mut().write_all(bytes)?;
        persist_durably(file, path)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Opens or creates a file that serves as a lock, without locking it.
pub fn open_lock_file(path: &Path) -> io::Result<File> {
    // Windows cannot lock a file that is open only for appending, and NFS gives a shared lock only
    // to a reader.
    let mut options = File::options();
    options.read(true).write(true);
    options.create(true).truncate(false).open(path)
}

/// Opens a file for reading. A named pipe is an error, because opening one could block for ever.
pub fn open(path: &Path) -> io::Result<File> {
    match platform::is_pipe(&path.metadata()?) {
        true => Err(io::Error::other("it is a pipe, not a file")),
        false => File::open(path),
    }
}

/// Reads a whole file. Like [`open`], it refuses a named pipe.
pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(path)?.read_to_end(&mut bytes).map(|_| bytes)
}

/// Reads a text file without its byte order mark. A missing file reads as empty.
pub fn read_text_or_empty(path: &Path) -> Result<String> {
    match open(path).and_then(io::read_to_string) {
        Ok(text) => Ok(text.trim_start_matches('\u{feff}').to_owned()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
    }
}

/// Every cache file's checksum starts from this number. Raise it whenever what any of them holds
/// changes, so that the old files count as damaged and are replaced.
const CACHE_LAYOUT: u32 = 7;

pub fn cache_checksum(bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(CACHE_LAYOUT);
    hasher.update(bytes);
    hasher.finalize()
}

/// Writes a cache file: the value encoded with postcard, followed by a CRC-32.
pub fn save_cache(path: &Path, value: &impl Serialize) -> Result<()> {
    let mut bytes = postcard::to_stdvec(value)?;
    bytes.extend(cache_checksum(&bytes).to_le_bytes());
    write_atomic(path, &bytes)
}

/// Reads a file written by [`save_cache`]. A missing or damaged file gives `None`.
pub fn load_cache<T: DeserializeOwned>(path: &Path) -> Option<T> {
    let bytes = fs::read(path).ok()?;
    let (body, checksum) = bytes.split_last_chunk()?;
    if cache_checksum(body) != u32::from_le_bytes(*checksum) {
        return None;
    }
    postcard::from_bytes(body).ok()
}

/// A `#[serde(with)]` adapter that stores a field of a cache file as a JSON string. It is for
/// records with optional or unknown fields, which postcard cannot encode.
pub mod as_json {
    use serde::de::{DeserializeOwned, Error as _};
    use serde::ser::Error as _;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(
        value: &impl Serialize,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&serde_json::to_string(value).map_err(S::Error::custom)?)
    }

    pub fn deserialize<'a, D: Deserializer<'a>, T: DeserializeOwned>(
        deserializer: D,
    ) -> Result<T, D::Error> {
        serde_json::from_str(<&str>::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}
