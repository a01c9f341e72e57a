//! The library's front door: settings and the archive, and how fresh a view of them must be.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::archive::{Archive, Lock, Repack};
use crate::config::Config;
use crate::env::Env;
use crate::history::History;
use crate::index::{Index, Update, without_panic};
use crate::model::Project;
use crate::policy::{Activation, Policy};
use crate::privacy::Privacy;
use crate::snapshot::{self, Report, Scan};
use crate::{files, forget, notes};

/// How long work tells of itself. The library never prints.
pub trait Progress: Sync {
    fn start(&self, _stage: &'static str, _total: u64) {}
    fn advance(&self, _amount: u64) {}
    fn warn(&self, _message: &str) {}
}

pub struct Silent;

impl Progress for Silent {}

pub struct Deja {
    pub env: Env,
    pub config: Config,
    pub privacy: Privacy,
    pub policy: Policy,
    pub archive: Archive,
}

impl Deja {
    pub fn open(env: &Env) -> Result<Self> {
        Self::open_for(env, Activation::Search)
    }

    pub fn open_for(env: &Env, activation: Activation) -> Result<Self> {
        let config = Config::load(env)?;
        let archive = Archive::at(env.data_dir());
        Ok(Self {
            privacy: Privacy::load(env, &config, &archive)?,
            policy: Policy::load(env, activation)?,
            archive,
            env: env.clone(),
            config,
        })
    }

    pub fn machine(&self) -> String {
        let host = || gethostname::gethostname().to_string_lossy().into_owned();
        self.env
            .var("DEJA_MACHINE")
            .map_or_else(host, str::to_owned)
    }

    pub fn excludes(&self, project: &Project) -> bool {
        self.privacy.projects.matches_project(project)
    }

    pub fn index_dir(&self) -> PathBuf {
        self.env.cache_dir().join("index")
    }

    pub fn lock(&self, progress: &dyn Progress) -> Result<Lock> {
        self.archive.try_lock()?.map(Ok).unwrap_or_else(|| {
            progress.warn("waiting for another deja to finish writing");
            self.archive.lock()
        })
    }

    /// Archives and indexes all that is new.
    pub fn snapshot(
        &self,
        lock: &Lock,
        rebuild_index: bool,
        progress: &dyn Progress,
    ) -> Result<Report> {
        let report = self.capture(lock, &Scan::new(self), progress)?;
        self.update_index(lock, rebuild_index, progress)?;
        Ok(report)
    }

    /// A snapshot that reads every session again, as a better reader may make more of it.
    pub fn reread(&self, lock: &Lock, progress: &dyn Progress) -> Result<Report> {
        let mut scan = Scan::new(self);
        scan.reread = true;
        let report = self.capture(lock, &scan, progress)?;
        self.update_index(lock, false, progress)?;
        Ok(report)
    }

    /// Archives one session without indexing it, unless another process is writing.
    pub fn try_archive_session(&self, id: &str) -> Result<()> {
        if let Some(lock) = self.archive.try_lock()? {
            files::create_private_dir(&self.env.cache_dir())?;
            snapshot::run(self, &lock, &Scan::new(self).only(id), &Silent)?;
        }
        Ok(())
    }

    fn capture(&self, lock: &Lock, scan: &Scan, progress: &dyn Progress) -> Result<Report> {
        files::create_private_dir(&self.env.cache_dir())?;
        let unfinished = forget::finish(self, lock, false, progress).err();
        let report = snapshot::run(self, lock, scan, progress);
        let mut report = report.context("the snapshot stopped, and nothing archived is lost")?;
        let unfinished = unfinished.or_else(|| {
            report
                .severed
                .then(|| forget::finish(self, lock, true, progress).err())?
        });
        report
            .failures
            .extend(unfinished.map(|error| format!("{error:#}")));
        // After the sessions, from which the projects that the notes name are known.
        match notes::adopt(self, lock) {
            Ok(problems) => report.warnings.extend(problems),
            Err(error) => report.failures.push(format!("{error:#}")),
        }
        for project in &report.projects {
            let repacked = self.archive.repack(lock, project, Repack::IfNeeded);
            report
                .warnings
                .extend(repacked.err().map(|error| format!("{error:#}")));
        }
        Ok(report)
    }

    pub fn update_index(&self, lock: &Lock, rebuild: bool, progress: &dyn Progress) -> Result<()> {
        let update = Update {
            folder: &self.index_dir(),
            archive: &self.archive,
            lock,
            settings: self.config.indexed,
            progress,
        };
        update.run(rebuild)
    }

    /// The history as it was last indexed. Never waits and never writes, as hooks need.
    pub fn indexed_history(&self) -> Result<History<'_>> {
        History::new(self, Index::open(&self.index_dir())?)
    }

    /// The history with all that is new, unless another process is already picking that up.
    pub fn history(&self, progress: &dyn Progress) -> Result<History<'_>> {
        let (scan, opened) = std::thread::scope(|scope| {
            let scan = scope.spawn(|| Scan::new(self));
            let opened = self
                .archive
                .tips()
                .map(|tips| (tips, Index::open(&self.index_dir())));
            (scan.join(), opened)
        });
        let scan = scan.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        let (tips, index) = opened?;
        let Ok(index) = index else {
            return self.refresh(&self.lock(progress)?, &scan, progress);
        };
        if !(index.is_current(&tips, self.config.indexed) && scan.is_done(&self.env, &tips)) {
            let refresh = |lock| self.refresh(&lock, &scan, progress);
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

    fn refresh(&self, lock: &Lock, scan: &Scan, progress: &dyn Progress) -> Result<History<'_>> {
        match self.capture(lock, scan, progress) {
            Ok(report) => {
                let problems = report.failures.iter().chain(&report.warnings);
                problems.for_each(|problem| progress.warn(problem));
            }
            Err(error) => progress.warn(&format!("{error:#}")),
        }
        self.update_index(lock, false, progress)?;
        self.indexed_history()
    }

    /// Answers from the history. If the index proves damaged, rebuilds it and asks again.
    pub fn ask<T>(
        &self,
        progress: &dyn Progress,
        ask: impl Fn(&History) -> Result<T>,
    ) -> Result<T> {
        let first = without_panic(|| ask(&self.history(progress)?));
        if first.is_ok() || self.index_damage().is_none() {
            return first;
        }
        let lock = self.lock(progress)?;
        self.drop_damaged_index(&lock)?;
        self.update_index(&lock, false, progress)?;
        ask(&self.indexed_history()?)
    }

    /// Reads the whole index, if there is one, and says what is wrong with it.
    pub fn index_damage(&self) -> Option<anyhow::Error> {
        let verified = without_panic(|| Index::open(&self.index_dir())?.verify());
        verified.err().filter(|_| self.index_dir().exists())
    }

    pub fn drop_damaged_index(&self, _: &Lock) -> Result<()> {
        if self.index_damage().is_some() {
            std::fs::remove_dir_all(self.index_dir())?;
        }
        Ok(())
    }
}
