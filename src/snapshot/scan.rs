//! Scans every agent's store without opening any file, which is enough to tell whether anything is
//! new.

use std::hash::{Hash, Hasher};
use std::path::PathBuf;

use anyhow::Result;
use xxhash_rust::xxh3::Xxh3Default;

use super::listing;
use super::memory_files::memory_file_id;
use super::read_state::source_id;
use super::reader_upgrade::upgrade_stamp;
use crate::agents::{self, FoundMemoryFile, Source};
use crate::app::App;
use crate::archive::ProjectTips;
use crate::util::env::Env;
use crate::util::files;

/// The files that the agents' stores hold right now.
pub struct StoreScan {
    /// The discovered files. One of them may hold several sessions; see [`Self::list_sessions`].
    pub sources: Vec<Source>,
    pub(super) memory_files: Vec<FoundMemoryFile>,
    /// Messages about folders that could not be read, and about unknown agents in the settings.
    pub problems: Vec<String>,
    /// A hash of the user's exclusions.
    pub privacy_hash: u64,
    /// The file stamp of deja-vu's notes.
    legacy_notes_stamp: u64,
    /// If this is set, a snapshot archives only the session with this id.
    only_session_id: Option<String>,
    /// If this is set, a snapshot reads every session again, from the archive if its file is gone.
    pub reread: bool,
}

impl StoreScan {
    /// Scans the stores of all agents that are not excluded.
    pub fn new(app: &App) -> Self {
        let App {
            env,
            config,
            exclusions,
            ..
        } = app;
        let mut hasher = Xxh3Default::new();
        exclusions.hash(&mut hasher);
        let mut scan = Self {
            sources: Vec::new(),
            memory_files: Vec::new(),
            problems: Vec::new(),
            privacy_hash: hasher.finish(),
            legacy_notes_stamp: env
                .deja_vu_notes_file()
                .metadata()
                .as_ref()
                .map_or(0, agents::file_stamp),
            only_session_id: None,
            reread: false,
        };
        for &agent in agents::all()
            .iter()
            .filter(|agent| !exclusions.is_agent_excluded(agent.id()))
        {
            let mut found = agent.discover(env, Some(config));
            let memory_files = agent.discover_memory_files(env, config, &mut found);
            scan.memory_files.extend(memory_files);
            scan.sources.append(&mut found.sources);
            scan.problems.append(&mut found.problems);
        }
        scan
    }

    pub fn restrict_to_session(mut self, session_id: &str) -> Self {
        self.only_session_id = Some(session_id.to_owned());
        self
    }

    pub(super) fn includes_all_sessions(&self) -> bool {
        self.only_session_id.is_none()
    }

    /// Returns one source for each session. It opens the files that hold several sessions, if they
    /// have changed.
    pub fn list_sessions(&self, env: &Env, failures: &mut Vec<String>) -> Result<Vec<Source>> {
        let mut sessions = listing::list_sessions(env, &self.sources, failures)?;
        sessions.retain(|source| {
            self.only_session_id
                .as_ref()
                .is_none_or(|id| *id == source.id)
        });
        Ok(sessions)
    }

    /// Returns whether the last complete snapshot saw exactly these files and left exactly these
    /// commits.
    pub fn is_archived(&self, env: &Env, tips: &ProjectTips) -> bool {
        files::load_cache(&fingerprint_path(env)) == Some(self.fingerprint(tips))
    }

    /// Records that a complete snapshot of these files has left these commits.
    pub(super) fn mark_archived(&self, env: &Env, tips: &ProjectTips) -> Result<()> {
        files::save_cache(&fingerprint_path(env), &self.fingerprint(tips))
    }

    /// Hashes everything that decides whether a snapshot has work to do.
    fn fingerprint(&self, tips: &ProjectTips) -> u64 {
        // The stamps are summed because folders list their entries in any order.
        let stamps = self
            .sources
            .iter()
            .map(|source| source.stamp ^ source_id(source));
        let memory_files = self.memory_files.iter();
        let memory_stamps = memory_files.map(|file| file.stamp ^ memory_file_id(file));
        let stamp_sum = stamps.chain(memory_stamps).fold(0, u64::wrapping_add);
        let mut hasher = Xxh3Default::new();
        let settings_hash = upgrade_stamp(self.privacy_hash);
        (stamp_sum, settings_hash, self.legacy_notes_stamp, tips).hash(&mut hasher);
        hasher.finish()
    }
}

fn fingerprint_path(env: &Env) -> PathBuf {
    env.cache_dir().join("scanned")
}
