//! The files by which deja notices that the catalog has lost records, and gets them back: a stamp
//! beside the catalog, and a backup of its records outside the archive's folder.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::catalog::CatalogRecords;
use super::git::Oid;
use super::purge_records::{LastPurge, PURGED_FILE};
use crate::util::files;

/// What deja last saw of the catalog.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct CatalogStamp {
    /// A random id, which tells a new archive from an earlier one in the same folder.
    pub archive_id: String,
    /// The number goes up whenever the catalog changes.
    pub generation: u64,
    pub tip: Option<Oid>,
    /// The digest of the removal rules at `tip`.
    pub rules_digest: String,
}

/// Every record of the catalog, as it was when `stamp` was made.
#[derive(Serialize, Deserialize)]
pub(super) struct CatalogBackup {
    pub stamp: CatalogStamp,
    pub records: CatalogRecords,
}

/// Reads and writes the stamp and the backup of one archive.
pub(super) struct CatalogBackupFiles<'a> {
    pub archive_root: &'a Path,
    /// The folder has one backup for each archive that has been at `archive_root`.
    pub backup_folder: &'a Path,
}

impl CatalogBackupFiles<'_> {
    fn stamp_path(&self) -> PathBuf {
        self.archive_root.join("catalog.stamp")
    }

    pub fn saved_stamp(&self) -> Option<CatalogStamp> {
        files::load_cache(&self.stamp_path())
    }

    /// Returns the saved stamp, or else makes one from what the folder holds.
    pub fn stamp(&self) -> CatalogStamp {
        self.saved_stamp().unwrap_or_else(|| {
            // An archive without a stamp is older than its backup. An empty folder is a new start.
            let has_history = ["archive", "catalog.git", PURGED_FILE]
                .iter()
                .any(|name| self.archive_root.join(name).exists());
            let earlier_id = has_history.then(|| self.newest_archive_id()).flatten();
            let last_purge: LastPurge =
                files::load_cache(&self.archive_root.join(PURGED_FILE)).unwrap_or_default();
            CatalogStamp {
                archive_id: earlier_id.unwrap_or_else(|| uuid::Uuid::new_v4().to_string()),
                generation: 0,
                tip: last_purge.catalog_tip,
                rules_digest: last_purge.digest,
            }
        })
    }

    fn newest_archive_id(&self) -> Option<String> {
        let entries = fs::read_dir(self.backup_folder).ok()?.flatten();
        let backups = entries.filter_map(|entry| {
            let id = uuid::Uuid::parse_str(entry.file_name().to_str()?).ok()?;
            Some((entry.metadata().ok()?.modified().ok()?, id))
        });
        Some(backups.max()?.1.to_string())
    }

    pub fn save_stamp(&self, stamp: &CatalogStamp) -> Result<()> {
        files::save_cache(&self.stamp_path(), stamp)
    }

    /// Loads the backup of the archive that has this stamp. A damaged one counts as missing.
    pub fn backup(&self, stamp: &CatalogStamp) -> Option<CatalogBackup> {
        files::load_cache(&self.backup_folder.join(&stamp.archive_id))
    }

    pub fn save_backup(&self, backup: &CatalogBackup) -> Result<()> {
        files::create_private_dir(self.backup_folder)?;
        files::save_cache(&self.backup_folder.join(&backup.stamp.archive_id), backup)
    }
}
