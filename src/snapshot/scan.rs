//! A look at every agent's store that opens no file: enough to tell whether anything is new.

use std::hash::{Hash, Hasher};
use std::path::PathBuf;

use anyhow::Result;
use xxhash_rust::xxh3::Xxh3Default;

use super::state::source_id;
use crate::agents::{self, Source};
use crate::app::App;
use crate::archive::ProjectTips;
use crate::util::env::Env;
use crate::util::files;

pub struct StoreScan {
    pub sources: Vec<Source>,
    pub problems: Vec<String>,
    pub privacy_hash: u64,
    /// The stamp of deja-vu's notes.
    legacy_notes_stamp: u64,
    /// The one session that is wanted, if not all are.
    only_session_id: Option<String>,
    /// Every session is read again, from the archive if its file is gone.
    pub reread: bool,
}

impl StoreScan {
    pub fn new(deja: &App) -> Self {
        let App {
            env,
            config,
            exclusions: privacy,
            ..
        } = deja;
        let mut hasher = Xxh3Default::new();
        privacy.hash(&mut hasher);
        let mut scan = Self {
            sources: Vec::new(),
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
        for &harness in agents::all()
            .iter()
            .filter(|h| !privacy.is_agent_excluded(h.id()))
        {
            let mut found = harness.discover(env, Some(config));
            scan.sources.append(&mut found.sources);
            scan.problems.append(&mut found.problems);
        }
        let unknown = config
            .extra_agent_homes
            .iter()
            .filter_map(|(id, _)| agents::find(id).err());
        scan.problems
            .extend(unknown.map(|error| format!("[homes] in the settings: {error}")));
        scan
    }

    pub fn restrict_to_session(mut self, session: &str) -> Self {
        self.only_session_id = Some(session.to_owned());
        self
    }

    pub(super) fn includes_all_sessions(&self) -> bool {
        self.only_session_id.is_none()
    }

    /// Opens the files that hold several sessions, if they have changed.
    pub fn list_sessions(&self, env: &Env, failures: &mut Vec<String>) -> Result<Vec<Source>> {
        let mut sessions = super::listing::list_sessions(env, &self.sources, failures)?;
        sessions.retain(|source| {
            self.only_session_id
                .as_ref()
                .is_none_or(|id| *id == source.id)
        });
        Ok(sessions)
    }

    /// Whether the last snapshot saw just these files and left just these commits.
    pub fn is_archived(&self, env: &Env, tips: &ProjectTips) -> bool {
        files::load_cache(&fingerprint_path(env)) == Some(self.fingerprint(tips))
    }

    pub(super) fn mark_archived(&self, env: &Env, tips: &ProjectTips) -> Result<()> {
        files::save_cache(&fingerprint_path(env), &self.fingerprint(tips))
    }

    fn fingerprint(&self, tips: &ProjectTips) -> u64 {
        // A sum, since folders list their entries in any order.
        let stamps = self.sources.iter().map(|s| s.stamp ^ source_id(s));
        let mut hasher = Xxh3Default::new();
        (
            stamps.fold(0, u64::wrapping_add),
            self.privacy_hash,
            self.legacy_notes_stamp,
            tips,
        )
            .hash(&mut hasher);
        hasher.finish()
    }
}

fn fingerprint_path(env: &Env) -> PathBuf {
    env.cache_dir().join("scanned")
}
