//! Removes what would otherwise pile up: the temporary files of killed processes, and the caches of
//! archives that no longer exist.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::App;
use crate::archive::ArchiveLock;
use crate::util::{files, platform};

const DAY: Duration = Duration::from_hours(24);
/// Some small files are written without the archive's lock, which takes far less time than this.
const MAX_WRITE_TIME: Duration = Duration::from_mins(10);
/// The cache of a missing archive is kept this long, in case its disk is only unmounted.
const ORPHAN_CACHE_RETENTION: Duration = Duration::from_hours(30 * 24);
/// This file in a cache holds the path of its archive. Its time is that of the last clean-up.
const CACHE_OWNER_FILE: &str = "archive-path";

impl App {
    /// Calls [`Self::remove_leftovers`] if that has not been done for a day.
    pub(super) fn remove_leftovers_daily(&self, lock: &ArchiveLock) {
        let cache = self.env.cache_dir();
        if files::age(&cache.join(CACHE_OWNER_FILE)).is_none_or(|age| age > DAY) && cache.exists() {
            self.remove_leftovers(lock);
        }
    }

    /// Removes the leftovers. One that cannot be removed does no harm, and is tried again next time.
    pub fn remove_leftovers(&self, _: &ArchiveLock) {
        let (data, cache) = (self.env.data_dir(), self.env.cache_dir());
        // Every writer of these folders holds the lock, so no temporary file there is in use.
        let repositories = entries(&data.join("archive")).chain([data.join("catalog.git")]);
        let locked_folders = repositories
            .flat_map(|repository| [repository.join("objects/pack"), repository])
            .chain([self.index_dir(), self.env.catalog_backup_dir()]);
        let mut leftovers = Vec::new();
        for folder in locked_folders {
            leftovers.extend(entries(&folder).filter(|path| is_temporary(path)));
        }
        for folder in [&data, &data.join("sync"), &cache, &self.env.state_dir()] {
            leftovers
                .extend(entries(folder).filter(|path| is_temporary(path) && is_abandoned(path)));
        }
        let caches = entries(cache.parent().unwrap_or(&cache));
        leftovers.extend(caches.filter(|other| *other != cache && is_orphan_cache(other)));
        for path in leftovers {
            let _ = files::remove_if_exists(&path);
        }
        let owner = data.to_string_lossy();
        let _ = files::write_atomic(&cache.join(CACHE_OWNER_FILE), owner.as_bytes());
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

/// Returns whether the name is one that the `tempfile` crate gives to deja's files and packs, or
/// that of a file which was in use when it was deleted.
fn is_temporary(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let random = name.strip_prefix(".tmp").or(name.strip_prefix("tmp_pack_"));
    platform::is_set_aside(path)
        || random
            .is_some_and(|part| part.len() == 6 && part.bytes().all(|b| b.is_ascii_alphanumeric()))
}

/// Returns whether a temporary file is too old to be in use. A folder may hold a long download.
fn is_abandoned(path: &Path) -> bool {
    let limit = if path.is_dir() { DAY } else { MAX_WRITE_TIME };
    platform::is_set_aside(path) || files::age(path).is_some_and(|age| age > limit)
}

/// Returns whether a folder is the long-unused cache of an archive that has been moved or deleted.
fn is_orphan_cache(folder: &Path) -> bool {
    let owner_file = folder.join(CACHE_OWNER_FILE);
    files::age(&owner_file).is_some_and(|age| age > ORPHAN_CACHE_RETENTION)
        && fs::read_to_string(owner_file).is_ok_and(|archive| !Path::new(&archive).exists())
}
