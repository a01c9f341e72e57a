//! What every command works with: the settings, the archive and the index's folder.
//!
//! The methods of [`App`] that take a snapshot are in the `refresh` module, and `indexed_history` is
//! in `history`.

mod leftovers;
mod machine;

use std::path::PathBuf;

use anyhow::Result;

use crate::agents;
use crate::archive::{Archive, ArchiveLock};
use crate::config::{Config, SettingsWarning};
use crate::index::{Index, IndexUpdate};
use crate::model::Project;
use crate::privacy::visibility::{EntryPoint, VisibilityPolicy};
use crate::privacy::{Exclusions, Purpose};
use crate::util::env::Env;
use crate::util::files;
use crate::util::panic::catch_panic;
use crate::util::progress::Progress;
use machine::CachedIdentity;

/// The user's settings and archive, loaded once for a command.
pub struct App {
    pub env: Env,
    pub config: Config,
    /// The projects, agents and sessions that the user keeps out of deja.
    pub exclusions: Exclusions,
    /// Says whose sessions may be shown through the entry point that opened the app.
    pub visibility: VisibilityPolicy,
    pub archive: Archive,
    identity: CachedIdentity,
}

impl App {
    /// Opens the app for a command-line command.
    pub fn open(env: &Env) -> Result<Self> {
        Self::open_for(env, EntryPoint::Search)
    }

    /// Loads the settings, with the visibility policy of `entry_point`. It takes no lock.
    pub fn open_for(env: &Env, entry_point: EntryPoint) -> Result<Self> {
        let mut config = Config::load(env)?;
        agents::resolve_agent_names(&mut config);
        let archive = Archive::of_user(env);
        Ok(Self {
            exclusions: Exclusions::load(env, &config, &archive)?,
            visibility: VisibilityPolicy::load(env, &config, entry_point)?,
            archive,
            env: env.clone(),
            config,
            identity: CachedIdentity::default(),
        })
    }

    /// Lists what deja does not understand in any of the user's settings.
    pub fn settings_warnings(&self) -> Vec<SettingsWarning> {
        let mut warnings = Vec::new();
        warnings.extend_from_slice(&self.config.warnings);
        warnings.extend_from_slice(&self.visibility.warnings);
        warnings.extend_from_slice(&self.exclusions.warnings);
        warnings
    }

    pub fn is_project_excluded(&self, project: &Project) -> bool {
        self.exclusions.excludes_project(Purpose::Local, project)
    }

    pub fn index_dir(&self) -> PathBuf {
        self.env.cache_dir().join("index")
    }

    /// Takes the archive's write lock, and tells the user if that means waiting.
    pub fn lock(&self, progress: &dyn Progress) -> Result<ArchiveLock> {
        if let Some(lock) = self.try_lock(progress)? {
            return Ok(lock);
        }
        progress.warn("waiting for another deja to finish writing");
        self.archive
            .lock()
            .inspect(|lock| self.prepare_to_write(lock, progress))
    }

    /// Takes the archive's write lock, or returns `None` if another process holds it.
    pub fn try_lock(&self, progress: &dyn Progress) -> Result<Option<ArchiveLock>> {
        Ok(self
            .archive
            .try_lock()?
            .inspect(|lock| self.prepare_to_write(lock, progress)))
    }

    /// Does the upkeep that needs the lock, none of which may keep the caller from its own work.
    fn prepare_to_write(&self, lock: &ArchiveLock, progress: &dyn Progress) {
        lock.report(progress);
        // Until the identity can be saved, the host name stands in for it.
        let _ = catch_panic(|| self.save_identity_if_needed());
        self.remove_leftovers_daily(lock);
    }

    /// Brings the index up to date with the archive, or with `rebuild` builds it from scratch.
    pub fn update_index(
        &self,
        lock: &ArchiveLock,
        rebuild: bool,
        progress: &dyn Progress,
    ) -> Result<()> {
        self.change_index(lock, progress, |update| update.run(rebuild))
    }

    /// Calls `change` with all that an update of the index needs.
    pub fn change_index(
        &self,
        lock: &ArchiveLock,
        progress: &dyn Progress,
        change: impl FnOnce(&IndexUpdate) -> Result<()>,
    ) -> Result<()> {
        change(&IndexUpdate {
            env: &self.env,
            folder: &self.index_dir(),
            archive: &self.archive,
            lock,
            settings: self.config.index_settings,
            progress,
        })
    }

    /// Reads the whole index and returns what is wrong with it. A missing index is not damaged.
    pub fn find_index_damage(&self) -> Option<anyhow::Error> {
        let verified = catch_panic(|| Index::open(&self.index_dir())?.verify());
        verified.err().filter(|_| self.index_dir().exists())
    }

    /// Deletes a damaged index, so that the next update rebuilds it. The caller must hold the lock.
    pub fn remove_index_if_damaged(&self, _: &ArchiveLock) -> Result<()> {
        if self.find_index_damage().is_some() {
            files::remove_if_exists(&self.index_dir())?;
        }
        Ok(())
    }
}
