//! Restores a catalog that is lost, damaged or older than it was, or else keeps every writer out.
//!
//! Without its tombstones and scrub rules, deja would archive again what the user has removed.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use gix::objs::CommitRefIter;

use super::catalog::CatalogRecords;
use super::catalog_backup::{CatalogBackup, CatalogBackupFiles, CatalogStamp};
use super::catalog_conflicts::record_supersedes;
use super::catalog_salvage::salvage_catalog;
use super::git::{Oid, Repo};
use super::layout::FORMAT_VERSION;
use super::removal_rules::{RemovalRules, TOMBSTONES_FOLDER};
use super::root::{Archive, ArchiveLock};
use crate::util::files;
use crate::util::platform;

/// The error that the catalog has lost rules, and that neither its backup nor its packs have them.
#[derive(Debug)]
pub struct LostRules {
    pub problem: String,
    /// The digest that the rules had when deja last saw them, or an empty string.
    pub rules_digest: String,
}

impl LostRules {
    pub const ADVICE: &str = "restore it from your latest backup, or run `deja sync` to get its \
        rules from the remote; `deja verify --accept-lost-rules` goes on without them";
}

impl fmt::Display for LostRules {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}; {}", self.problem, Self::ADVICE)
    }
}

impl std::error::Error for LostRules {}

/// The catalog's repository, compared with its stamp and its backup.
#[derive(Default)]
struct CatalogCheck {
    /// What is wrong with the repository, if anything.
    fault: Option<String>,
    /// The repository cannot be read, so it must be replaced.
    is_damaged: bool,
    /// The records that can be read, from the repository, the backup or the packs.
    records: CatalogRecords,
    /// Those of `records` that the repository lacks.
    missing: CatalogRecords,
    /// `records` has everything that the catalog is known to have had.
    is_recoverable: bool,
    /// The backup was not enough, so the repository's packs were searched.
    is_salvaged: bool,
    /// The stamp and the backup are those of the repository as it is.
    is_backed_up: bool,
    rules_digest: String,
}

impl Archive {
    fn backup_files(&self) -> Option<CatalogBackupFiles<'_>> {
        Some(CatalogBackupFiles {
            archive_root: &self.root,
            backup_folder: self.catalog_backup_dir.as_ref()?,
        })
    }

    /// Restores the catalog from its backup or its packs if it needs that, and gives the lock back.
    /// The error is [`LostRules`] if they are not enough.
    pub(super) fn ensure_catalog_is_whole(&self, mut lock: ArchiveLock) -> Result<ArchiveLock> {
        let check = self.check_catalog()?;
        if let Some(fault) = &check.fault {
            if !check.is_recoverable {
                bail!(lost_rules(fault, &check.rules_digest));
            }
            self.restore_catalog(&lock, &check)?;
            let source = match check.is_salvaged {
                true => "its packs",
                false => "deja's own backup",
            };
            lock.catalog_notice = Some(format!("{fault}; restored it from {source}"));
        } else if !check.is_backed_up {
            self.back_up_catalog(&lock)?;
        }
        Ok(lock)
    }

    /// Fails if the catalog is damaged or has lost records. It changes nothing.
    pub(super) fn verify_catalog(&self) -> Result<()> {
        match self.check_catalog()?.fault {
            Some(fault) => bail!(fault),
            None if self.catalog_tip()?.is_none() => Ok(()),
            None => self.verify_catalog_files(),
        }
    }

    /// Fails if any of the repository's files is damaged, even one that holds no current record.
    fn verify_catalog_files(&self) -> Result<()> {
        Repo::verify_git_files(&self.catalog_path())?;
        Repo::open(&self.catalog_path())?.verify_packs()
    }

    /// Repairs the damage that loses no record, such as that of a pack index or of an older commit.
    pub fn repair_catalog_files(&self) -> Result<()> {
        let (lock, path) = (self.lock_unchecked()?, self.catalog_path());
        if !path.is_dir() {
            return Ok(());
        }
        Repo::repair_pack_indexes(&path)?;
        Repo::restore_git_files(&path)?;
        let mut check = self.check_catalog()?;
        if check.fault.is_none() && self.verify_catalog_files().is_err() {
            // The backup is all that is left if the rewrite is killed.
            self.check_catalog_backup(&lock)?;
            check.is_damaged = true;
            check.missing = check.records.clone();
            self.restore_catalog(&lock, &check)?;
        }
        Ok(())
    }

    /// Makes what is left of the catalog, together with `recovered`, the whole catalog from now on.
    /// Returns false if nothing was wrong with it.
    pub fn accept_catalog(&self, recovered: &CatalogRecords) -> Result<bool> {
        let lock = self.lock_unchecked()?;
        let mut check = self.check_catalog()?;
        if check.fault.is_none() {
            return Ok(false);
        }
        let added = merge_records(&mut check.records, recovered.clone());
        check.missing.extend(added);
        self.restore_catalog(&lock, &check)?;
        Ok(true)
    }

    /// Adds the wanted records that only the backup has to those that were `read`.
    pub(super) fn with_backed_up_records(
        &self,
        read: Result<CatalogRecords>,
        is_wanted: &dyn Fn(&str) -> bool,
    ) -> Result<CatalogRecords> {
        let Some(files) = self.backup_files() else {
            return read;
        };
        // Hooks read only the project merges, and should not pay for reading the backup.
        if read.is_ok() && !is_wanted(TOMBSTONES_FOLDER) {
            return read;
        }
        let (stamp, tip) = (files.stamp(), self.catalog_tip()?);
        let is_whole = match files.backup(&stamp) {
            Some(backup) => backup.stamp.tip == tip,
            None => true,
        };
        if is_whole && read.is_ok() {
            return read;
        }
        let mut check = self.check_catalog()?;
        if let Some(fault) = check.fault.filter(|_| !check.is_recoverable) {
            bail!(lost_rules(&fault, &check.rules_digest));
        }
        let is_in_wanted_folder = |path: &str| path.split('/').next().is_some_and(is_wanted);
        check.records.retain(|path, _| is_in_wanted_folder(path));
        Ok(check.records)
    }

    /// Records the catalog as it is now in the stamp and the backup.
    pub(super) fn back_up_catalog(&self, lock: &ArchiveLock) -> Result<()> {
        // A backup that cannot be written must not stop deja. The stamp then shows that it is out
        // of date, and `deja doctor` reports it.
        self.write_stamp_and_backup(lock).map(drop)
    }

    /// Fails if the backup is out of date and cannot be written.
    pub fn check_catalog_backup(&self, lock: &ArchiveLock) -> Result<()> {
        if self.check_catalog()?.is_backed_up {
            return Ok(());
        }
        self.write_stamp_and_backup(lock)?.map_or(Ok(()), Err)
    }

    /// Writes both files. A failure to write the backup is returned instead of raised.
    fn write_stamp_and_backup(&self, _: &ArchiveLock) -> Result<Option<anyhow::Error>> {
        let Some(files) = self.backup_files() else {
            return Ok(None);
        };
        let records = self.read_catalog_repo(&|_| true)?;
        let last = files.stamp();
        let last_backup = files.backup(&last);
        let last_generation = (last_backup.as_ref()).map_or(0, |backup| backup.stamp.generation);
        let stamp = CatalogStamp {
            generation: last.generation.max(last_generation) + 1,
            tip: self.catalog_tip()?,
            rules_digest: RemovalRules::from_records(&records)?.digest,
            ..last
        };
        let backup = CatalogBackup { stamp, records };
        let is_needed = backup.stamp.tip.is_some() || last_backup.is_some();
        let backup_error = is_needed.then(|| files.save_backup(&backup).err());
        files.save_stamp(&backup.stamp)?;
        Ok(backup_error.flatten())
    }

    fn check_catalog(&self) -> Result<CatalogCheck> {
        let Some(files) = self.backup_files() else {
            return Ok(CatalogCheck::default());
        };
        // These come before the repository, which a writer changes first.
        let stamp = files.stamp();
        let backup = files.backup(&stamp);
        let tip = self.catalog_tip()?;
        let is_backup_current = (backup.as_ref()).map_or(tip.is_none(), |b| b.stamp == stamp);
        let mut check = CatalogCheck {
            is_recoverable: (backup.as_ref())
                .is_some_and(|backup| backup.stamp.generation >= stamp.generation),
            is_backed_up: stamp.generation > 0 && stamp.tip == tip && is_backup_current,
            rules_digest: stamp.rules_digest,
            ..CatalogCheck::default()
        };
        let path = self.catalog_path();
        match self.read_valid_catalog() {
            Ok(records) => check.records = records,
            Err(error) if self.has_newer_catalog_format() => return Err(error),
            Err(error) => {
                check.is_damaged = true;
                check.fault = Some(format!("{} cannot be read ({error:#})", path.display()));
            }
        }
        if let Some(backup) = backup.filter(|backup| check.is_damaged || backup.stamp.tip != tip) {
            check.missing = merge_records(&mut check.records, backup.records);
        }
        let is_behind_stamp =
            !check.is_recoverable && stamp.tip.is_some_and(|seen| !self.catalog_has_commit(seen));
        if check.fault.is_none() && (is_behind_stamp || !check.missing.is_empty()) {
            let state = match tip {
                Some(_) => "is older than it was",
                None => "is missing or empty",
            };
            check.fault = Some(format!("{} {state}", path.display()));
        }
        if check.fault.is_some() && !check.is_recoverable {
            self.add_salvaged_records(&mut check, stamp.tip);
        }
        Ok(check)
    }

    /// Adds the records in the catalog's packs to `check`. `last_seen` is the stamp's commit.
    fn add_salvaged_records(&self, check: &mut CatalogCheck, last_seen: Option<Oid>) {
        // A restore that was killed has moved the packs aside.
        let aside = last_seen.map(|_| self.damaged_catalog_path());
        for path in [self.catalog_path()].into_iter().chain(aside) {
            let salvaged = salvage_catalog(&path, last_seen).unwrap_or_default();
            let added = merge_records(&mut check.records, salvaged.records);
            check.missing.extend(added);
            check.is_recoverable |= salvaged.is_complete;
        }
        check.is_salvaged = true;
    }

    fn damaged_catalog_path(&self) -> PathBuf {
        self.catalog_path().with_added_extension("damaged")
    }

    /// Reads every record of the repository, and checks that each can be parsed.
    fn read_valid_catalog(&self) -> Result<CatalogRecords> {
        let records = self.read_catalog_repo(&|_| true)?;
        for (path, text) in &records {
            record_supersedes(path, text, None)?;
        }
        Ok(records)
    }

    /// Returns whether a newer deja wrote the catalog, which is then not damaged.
    fn has_newer_catalog_format(&self) -> bool {
        let read_format = || -> Option<u32> {
            let repo = Repo::open(&self.catalog_path()).ok()?;
            let root = repo.root_tree_id(self.catalog_tip().ok()??).ok()?;
            let format = repo.read_tree(root).ok()?.get("format")?;
            serde_json::from_slice(&repo.read(format).ok()?).ok()
        };
        read_format().is_some_and(|format| format > FORMAT_VERSION)
    }

    /// Returns whether the commit is the catalog's tip or one of its ancestors.
    fn catalog_has_commit(&self, wanted: Oid) -> bool {
        let tip = self.catalog_tip().ok().flatten();
        tip == Some(wanted)
            || Repo::open(&self.catalog_path()).is_ok_and(|repo| {
                let parent = |commit: &Oid| {
                    let bytes = repo.read(*commit).ok()?;
                    let mut parents = CommitRefIter::from_bytes(&bytes, commit.kind()).parent_ids();
                    parents.next()
                };
                std::iter::successors(tip, parent).any(|commit| commit == wanted)
            })
    }

    /// Commits the missing records. A repository that cannot take them is first moved aside.
    fn restore_catalog(&self, lock: &ArchiveLock, check: &CatalogCheck) -> Result<()> {
        let path = self.catalog_path();
        let is_unusable = check.is_damaged || self.catalog_tip()?.is_none();
        if is_unusable && path.symlink_metadata().is_ok() {
            let aside = self.damaged_catalog_path();
            files::remove_if_exists(&aside)?;
            platform::rename_folder(&path, &aside)
                .with_context(|| format!("cannot move {} aside", path.display()))?;
        }
        if !check.missing.is_empty() {
            self.commit_to_catalog_repo(lock, &check.missing, "Restore lost records")?;
        }
        self.back_up_catalog(lock)
    }
}

fn lost_rules(fault: &str, rules_digest: &str) -> LostRules {
    LostRules {
        problem: format!(
            "{fault}, so deja may have lost the rules for what you forgot or scrubbed, and \
             archives and sends nothing"
        ),
        rules_digest: rules_digest.to_owned(),
    }
}

/// Adds each of `others` that supersedes its version in `records`, and returns those.
fn merge_records(records: &mut CatalogRecords, mut others: CatalogRecords) -> CatalogRecords {
    others.retain(|path, text| {
        record_supersedes(path, text, records.get(path).map(String::as_str)).unwrap_or(false)
    });
    records.extend(others.clone());
    others
}
