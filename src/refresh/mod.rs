//! Bringing the archive and the index up to date, and how fresh a view of them must be.

use anyhow::{Context, Result};

use crate::app::App;
use crate::archive::{ArchiveLock, RepackMode};
use crate::history::History;
use crate::index::Index;
use crate::snapshot::{self, SnapshotReport, StoreScan};
use crate::util::files;
use crate::util::panic::catch_panic;
use crate::util::progress::{Progress, SilentProgress};
use crate::{forget, notes};

impl App {
    /// Archives and indexes all that is new.
    pub fn snapshot(
        &self,
        lock: &ArchiveLock,
        rebuild_index: bool,
        progress: &dyn Progress,
    ) -> Result<SnapshotReport> {
        let report = self.archive_sources(lock, &StoreScan::new(self), progress)?;
        self.update_index(lock, rebuild_index, progress)?;
        Ok(report)
    }

    /// A snapshot that reads every session again, as a better reader may make more of it.
    pub fn snapshot_rereading_all(
        &self,
        lock: &ArchiveLock,
        progress: &dyn Progress,
    ) -> Result<SnapshotReport> {
        let mut scan = StoreScan::new(self);
        scan.reread = true;
        let report = self.archive_sources(lock, &scan, progress)?;
        self.update_index(lock, false, progress)?;
        Ok(report)
    }

    /// Archives one session without indexing it, unless another process is writing.
    pub fn try_archive_session(&self, id: &str) -> Result<()> {
        if let Some(lock) = self.archive.try_lock()? {
            files::create_private_dir(&self.env.cache_dir())?;
            snapshot::take_snapshot(
                self,
                &lock,
                &StoreScan::new(self).restrict_to_session(id),
                &SilentProgress,
            )?;
        }
        Ok(())
    }

    fn archive_sources(
        &self,
        lock: &ArchiveLock,
        scan: &StoreScan,
        progress: &dyn Progress,
    ) -> Result<SnapshotReport> {
        files::create_private_dir(&self.env.cache_dir())?;
        let unfinished = forget::finish_purge(self, lock, false, progress).err();
        let report = snapshot::take_snapshot(self, lock, scan, progress);
        let mut report = report.context("the snapshot stopped, and nothing archived is lost")?;
        let unfinished = unfinished.or_else(|| {
            report
                .has_new_detached_fork
                .then(|| forget::finish_purge(self, lock, true, progress).err())?
        });
        report
            .failures
            .extend(unfinished.map(|error| format!("{error:#}")));
        // After the sessions, from which the projects that the notes name are known.
        match notes::import_legacy_notes(self, lock) {
            Ok(problems) => report.warnings.extend(problems),
            Err(error) => report.failures.push(format!("{error:#}")),
        }
        for project in &report.projects {
            let repacked = self.archive.repack(lock, project, RepackMode::IfNeeded);
            report
                .warnings
                .extend(repacked.err().map(|error| format!("{error:#}")));
        }
        Ok(report)
    }

    /// The history as it was last indexed. Never waits and never writes, as hooks need.
    pub fn indexed_history(&self) -> Result<History<'_>> {
        History::new(self, Index::open(&self.index_dir())?)
    }

    /// The history with all that is new, unless another process is already picking that up.
    pub fn fresh_history(&self, progress: &dyn Progress) -> Result<History<'_>> {
        let (scan, opened) = std::thread::scope(|scope| {
            let scan = scope.spawn(|| StoreScan::new(self));
            let opened = self
                .archive
                .tips()
                .map(|tips| (tips, Index::open(&self.index_dir())));
            (scan.join(), opened)
        });
        let scan = scan.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        let (tips, index) = opened?;
        let Ok(index) = index else {
            return self.update_and_open_history(&self.lock(progress)?, &scan, progress);
        };
        if !(index.is_current(&tips, self.config.index_settings)
            && scan.is_archived(&self.env, &tips))
        {
            let refresh = |lock| self.update_and_open_history(&lock, &scan, progress);
            match self
                .archive
                .try_lock()
                .and_then(|lock| lock.map(refresh).transpose())
            {
                Ok(Some(history)) => return Ok(history),
                Ok(None) => {}
                // A full or read-only disk must not stand between people and their history.
                Err(error) => progress.warn(&format!("{error:#}")),
            }
        }
        History::new(self, index)
    }

    fn update_and_open_history(
        &self,
        lock: &ArchiveLock,
        scan: &StoreScan,
        progress: &dyn Progress,
    ) -> Result<History<'_>> {
        match self.archive_sources(lock, scan, progress) {
            Ok(report) => {
                let problems = report.failures.iter().chain(&report.warnings);
                problems.for_each(|problem| progress.warn(problem));
            }
            Err(error) => progress.warn(&format!("{error:#}")),
        }
        self.update_index(lock, false, progress)?;
        self.indexed_history()
    }

    /// As [`Self::ask`], for a quick question that changes nothing. It is put to the index while
    /// the stores are still being looked at, and again only if they hold something new.
    pub fn query_while_scanning<T>(
        &self,
        progress: &dyn Progress,
        ask: impl Fn(&History) -> Result<T>,
    ) -> Result<T> {
        let early = || -> Result<Option<T>> {
            std::thread::scope(|scope| {
                let scan = scope.spawn(|| StoreScan::new(self));
                let (tips, index) = (self.archive.tips()?, Index::open(&self.index_dir())?);
                if !index.is_current(&tips, self.config.index_settings) {
                    return Ok(None);
                }
                let answer = ask(&History::new(self, index)?)?;
                let is_fresh = scan
                    .join()
                    .is_ok_and(|scan| scan.is_archived(&self.env, &tips));
                Ok(is_fresh.then_some(answer))
            })
        };
        match catch_panic(early) {
            Ok(Some(answer)) => Ok(answer),
            _ => self.query_history(progress, ask),
        }
    }

    /// Answers from the history. If the index proves damaged, rebuilds it and asks again.
    pub fn query_history<T>(
        &self,
        progress: &dyn Progress,
        ask: impl Fn(&History) -> Result<T>,
    ) -> Result<T> {
        let first = catch_panic(|| ask(&self.fresh_history(progress)?));
        if first.is_ok() || self.find_index_damage().is_none() {
            return first;
        }
        let lock = self.lock(progress)?;
        self.remove_index_if_damaged(&lock)?;
        self.update_index(&lock, false, progress)?;
        ask(&self.indexed_history()?)
    }
}
