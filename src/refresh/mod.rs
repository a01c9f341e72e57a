//! Brings the archive and the index up to date, and opens the history as fresh as a caller needs
//! it.
//!
//! This module adds methods to [`App`], which is defined in a lower layer. They cannot be in `app`,
//! because they use `snapshot`, `history`, `forget` and `notes`, which all depend on `app`. Code
//! that calls one of these methods therefore depends on this module, although it has no `use` line
//! for it.

use std::panic::resume_unwind;

use anyhow::{Context, Result};

use crate::app::App;
use crate::archive::{ArchiveLock, MissingObject, ProjectTips};
use crate::history::History;
use crate::index::{Index, SessionSummary};
use crate::snapshot::{self, SnapshotReport, StoreScan};
use crate::util::files;
use crate::util::panic::catch_panic;
use crate::util::progress::{Progress, SilentProgress};
use crate::{forget, notes};

/// What a look at the archive and at the agents' stores has found.
struct ChangeCheck {
    tips: ProjectTips,
    /// This is set if the stores hold something that is not archived.
    unarchived: Option<StoreScan>,
}

impl ChangeCheck {
    fn run(app: &App) -> Result<Self> {
        let tips = app.archive.tips()?;
        let unarchived = StoreScan::unless_archived(app, &tips);
        Ok(Self { tips, unarchived })
    }

    /// Runs the check on a second thread while this one does `work`.
    fn run_beside<T>(app: &App, work: impl FnOnce() -> T) -> (Result<Self>, T) {
        std::thread::scope(|scope| {
            let check = scope.spawn(|| Self::run(app));
            let result = work();
            let check = check.join().unwrap_or_else(|panic| resume_unwind(panic));
            (check, result)
        })
    }

    fn is_up_to_date(&self, app: &App, index: &Index) -> bool {
        self.unarchived.is_none() && index.is_current(&self.tips, app.config.index_settings)
    }
}

impl App {
    /// Archives and indexes everything that is new in the agents' stores.
    pub fn snapshot(
        &self,
        lock: &ArchiveLock,
        rebuild_index: bool,
        progress: &dyn Progress,
    ) -> Result<SnapshotReport> {
        let mut scan = StoreScan::new(self);
        let report = self.archive_sources(lock, &mut scan, progress)?;
        scan.save_watch_list(&self.env);
        self.update_index(lock, rebuild_index, progress)?;
        Ok(report)
    }

    /// Takes a snapshot that reads every session again, since an improved reader may find more in
    /// it.
    pub fn snapshot_rereading_all(
        &self,
        lock: &ArchiveLock,
        progress: &dyn Progress,
    ) -> Result<SnapshotReport> {
        let mut scan = StoreScan::new(self);
        scan.reread = true;
        let report = self.archive_sources(lock, &mut scan, progress)?;
        self.update_index(lock, false, progress)?;
        Ok(report)
    }

    /// Archives one session without indexing it. It does nothing if another process is writing.
    pub fn try_archive_session(&self, id: &str) -> Result<()> {
        if let Some(lock) = self.archive.try_lock()? {
            files::create_private_dir(&self.env.cache_dir())?;
            snapshot::take_snapshot(
                self,
                &lock,
                &mut StoreScan::new(self).restrict_to_session(id),
                &SilentProgress,
            )?;
        }
        Ok(())
    }

    /// Archives what `scan` found, without indexing it. It also finishes a pending purge and
    /// imports deja-vu's notes, and puts the errors of those steps in the report.
    fn archive_sources(
        &self,
        lock: &ArchiveLock,
        scan: &mut StoreScan,
        progress: &dyn Progress,
    ) -> Result<SnapshotReport> {
        files::create_private_dir(&self.env.cache_dir())?;
        let mut purge_error = forget::finish_purge(self, lock, false, progress).err();
        let mut report = snapshot::take_snapshot(self, lock, scan, progress)
            .context("the snapshot stopped, and nothing archived is lost")?;
        // A newly archived fork of a forgotten session needs a purge, although no rule is new.
        if purge_error.is_none() && report.has_new_detached_fork {
            purge_error = forget::finish_purge(self, lock, true, progress).err();
        }
        report
            .failures
            .extend(purge_error.map(|error| format!("{error:#}")));
        // Notes name their projects, so they come after the sessions that make those known.
        match notes::import_legacy_notes(self, lock) {
            Ok(problems) => report.warnings.extend(problems),
            Err(error) => report.failures.push(format!("{error:#}")),
        }
        Ok(report)
    }

    /// Opens the history after archiving and indexing what is new. If another process is writing,
    /// it uses the index as it is, and waits only if there is no usable index.
    pub fn fresh_history(&self, progress: &dyn Progress) -> Result<History<'_>> {
        let (check, index) = ChangeCheck::run_beside(self, || Index::open(&self.index_dir()));
        self.history_after_check(check?, index, progress)
    }

    fn history_after_check(
        &self,
        check: ChangeCheck,
        index: Result<Index>,
        progress: &dyn Progress,
    ) -> Result<History<'_>> {
        let is_up_to_date = (index.as_ref()).is_ok_and(|index| check.is_up_to_date(self, index));
        if is_up_to_date {
            return History::new(self, index?);
        }
        let mut scan = check.unarchived.unwrap_or_else(|| StoreScan::new(self));
        let Ok(index) = index else {
            return self.update_and_open_history(&self.lock(progress)?, &mut scan, progress);
        };
        let Some(lock) = self.try_lock(progress).transpose() else {
            return History::new(self, index);
        };
        // Opening the index has mapped all its rows, which would add to the update's memory.
        drop(index);
        lock.and_then(|lock| self.update_and_open_history(&lock, &mut scan, progress))
            .or_else(|error| {
                // The history must stay readable when the disk is full or read-only.
                progress.warn(&format!("the newest history is left out: {error:#}"));
                self.indexed_history()
            })
    }

    /// Archives, indexes and opens the history. A failure to archive is only a warning.
    fn update_and_open_history(
        &self,
        lock: &ArchiveLock,
        scan: &mut StoreScan,
        progress: &dyn Progress,
    ) -> Result<History<'_>> {
        let failure = match self.archive_sources(lock, scan, progress) {
            Ok(report) => {
                report.warnings.iter().for_each(|text| progress.warn(text));
                report.describe_failures()
            }
            Err(error) => Some(format!("{error:#}")),
        };
        // A full disk stops both steps, and is reported once.
        self.update_index(lock, false, progress)?;
        failure.inspect(|text| progress.warn(text));
        let history = self.indexed_history()?;
        // A sync merges notes, unless an earlier version of deja ran it.
        let has_diverged_note = history
            .rows_where(SessionSummary::is_diverged_copy)
            .any(|(_, row)| row.note_state.is_some());
        if !has_diverged_note {
            return Ok(history);
        }
        if let Err(error) = notes::merge_diverged_notes(self, lock) {
            progress.warn(&format!("{error:#}"));
        }
        self.update_index(lock, false, progress)?;
        self.indexed_history()
    }

    /// Does what [`Self::query_history`] does, for a quick query without side effects. The query
    /// runs on the current index while the stores are being scanned, and runs again only if they
    /// hold something new or the first run fails.
    pub fn query_while_scanning<T>(
        &self,
        progress: &dyn Progress,
        query: impl Fn(&History) -> Result<T>,
    ) -> Result<T> {
        let query_current_index = || -> Result<_> {
            let history = self.unverified_history()?;
            Ok((query(&history)?, history))
        };
        let (check, first_run) = ChangeCheck::run_beside(self, || catch_panic(query_current_index));
        let check = check?;
        if let Ok((answer, history)) = first_run
            && check.is_up_to_date(self, &history.index)
        {
            return Ok(answer);
        }
        let open = || self.history_after_check(check, Index::open(&self.index_dir()), progress);
        self.query_or_repair(progress, open, query)
    }

    /// Runs `query` on the fresh history. If that fails and the index proves damaged, it rebuilds
    /// the index and runs the query again.
    pub fn query_history<T>(
        &self,
        progress: &dyn Progress,
        query: impl Fn(&History) -> Result<T>,
    ) -> Result<T> {
        self.query_or_repair(progress, || self.fresh_history(progress), query)
    }

    fn query_or_repair<'a, T>(
        &'a self,
        progress: &dyn Progress,
        open: impl FnOnce() -> Result<History<'a>>,
        query: impl Fn(&History) -> Result<T>,
    ) -> Result<T> {
        // A gc may have deleted the old version of a session while the query was reading it.
        let first_result = match catch_panic(|| query(&open()?)) {
            Err(error) if error.is::<MissingObject>() => {
                catch_panic(|| query(&self.fresh_history(progress)?))
            }
            result => result,
        };
        if first_result.is_ok() || self.find_index_damage().is_none() {
            return first_result;
        }
        let lock = self.lock(progress)?;
        self.remove_index_if_damaged(&lock)?;
        self.update_index(&lock, false, progress)?;
        query(&self.indexed_history()?)
    }
}
