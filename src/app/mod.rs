//! What every command works with: the settings, the archive and the index's folder.

use std::path::PathBuf;

use anyhow::Result;

use crate::archive::{Archive, ArchiveLock};
use crate::config::Config;
use crate::index::{Index, IndexUpdate};
use crate::model::Project;
use crate::privacy::Exclusions;
use crate::privacy::visibility::{EntryPoint, VisibilityPolicy};
use crate::util::env::Env;
use crate::util::panic::catch_panic;
use crate::util::progress::Progress;

pub struct App {
    pub env: Env,
    pub config: Config,
    pub exclusions: Exclusions,
    pub visibility: VisibilityPolicy,
    pub archive: Archive,
}

impl App {
    pub fn open(env: &Env) -> Result<Self> {
        Self::open_for(env, EntryPoint::Search)
    }

    pub fn open_for(env: &Env, activation: EntryPoint) -> Result<Self> {
        let config = Config::load(env)?;
        let archive = Archive::new(env.data_dir());
        Ok(Self {
            exclusions: Exclusions::load(env, &config, &archive)?,
            visibility: VisibilityPolicy::load(env, activation)?,
            archive,
            env: env.clone(),
            config,
        })
    }

    pub fn machine_name(&self) -> String {
        let host = || gethostname::gethostname().to_string_lossy().into_owned();
        self.env
            .var("DEJA_MACHINE")
            .map_or_else(host, str::to_owned)
    }

    pub fn is_project_excluded(&self, project: &Project) -> bool {
        self.exclusions.projects.matches_project(project)
    }

    pub fn index_dir(&self) -> PathBuf {
        self.env.cache_dir().join("index")
    }

    pub fn lock(&self, progress: &dyn Progress) -> Result<ArchiveLock> {
        self.archive.try_lock()?.map(Ok).unwrap_or_else(|| {
            progress.warn("waiting for another deja to finish writing");
            self.archive.lock()
        })
    }

    pub fn update_index(
        &self,
        lock: &ArchiveLock,
        rebuild: bool,
        progress: &dyn Progress,
    ) -> Result<()> {
        let update = IndexUpdate {
            folder: &self.index_dir(),
            archive: &self.archive,
            lock,
            settings: self.config.index_settings,
            progress,
        };
        update.run(rebuild)
    }

    /// Reads the whole index, if there is one, and says what is wrong with it.
    pub fn find_index_damage(&self) -> Option<anyhow::Error> {
        let verified = catch_panic(|| Index::open(&self.index_dir())?.verify());
        verified.err().filter(|_| self.index_dir().exists())
    }

    pub fn remove_index_if_damaged(&self, _: &ArchiveLock) -> Result<()> {
        if self.find_index_damage().is_some() {
            std::fs::remove_dir_all(self.index_dir())?;
        }
        Ok(())
    }
}
