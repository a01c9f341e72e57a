//! What every command works with: the settings, the archive and the index's folder.

use std::path::PathBuf;

use anyhow::Result;

use crate::archive::{Archive, Lock};
use crate::config::Config;
use crate::index::{Index, Update, without_panic};
use crate::model::Project;
use crate::privacy::Privacy;
use crate::privacy::visibility::{Activation, Policy};
use crate::util::env::Env;
use crate::util::progress::Progress;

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
