//! A look at every agent's store that opens no file: enough to tell whether anything is new.

use std::hash::{Hash, Hasher};
use std::path::PathBuf;

use anyhow::Result;
use xxhash_rust::xxh3::Xxh3Default;

use super::state::source_id;
use crate::agents::{self, Source};
use crate::app::Deja;
use crate::archive::Tips;
use crate::util::env::Env;
use crate::util::files;

pub struct Scan {
    pub sources: Vec<Source>,
    pub problems: Vec<String>,
    pub privacy: u64,
    /// The stamp of deja-vu's notes.
    notes: u64,
    /// The one session that is wanted, if not all are.
    only: Option<String>,
    /// Every session is read again, from the archive if its file is gone.
    pub reread: bool,
}

impl Scan {
    pub fn new(deja: &Deja) -> Self {
        let Deja {
            env,
            config,
            privacy,
            ..
        } = deja;
        let mut hasher = Xxh3Default::new();
        privacy.hash(&mut hasher);
        let mut scan = Self {
            sources: Vec::new(),
            problems: Vec::new(),
            privacy: hasher.finish(),
            notes: env
                .deja_vu_notes()
                .metadata()
                .as_ref()
                .map_or(0, agents::stamp),
            only: None,
            reread: false,
        };
        for &harness in agents::all()
            .iter()
            .filter(|h| !privacy.excludes_harness(h.id()))
        {
            let mut found = harness.discover(env, Some(config));
            scan.sources.append(&mut found.sources);
            scan.problems.append(&mut found.problems);
        }
        let unknown = config
            .homes
            .iter()
            .filter_map(|(id, _)| agents::find(id).err());
        scan.problems
            .extend(unknown.map(|error| format!("[homes] in the settings: {error}")));
        scan
    }

    pub fn only(mut self, session: &str) -> Self {
        self.only = Some(session.to_owned());
        self
    }

    pub(super) fn is_whole(&self) -> bool {
        self.only.is_none()
    }

    /// Opens the files that hold several sessions, if they have changed.
    pub fn sessions(&self, env: &Env, failures: &mut Vec<String>) -> Result<Vec<Source>> {
        let mut sessions = super::listing::sessions(env, &self.sources, failures)?;
        sessions.retain(|source| self.only.as_ref().is_none_or(|id| *id == source.id));
        Ok(sessions)
    }

    /// Whether the last snapshot saw just these files and left just these commits.
    pub fn is_done(&self, env: &Env, tips: &Tips) -> bool {
        files::load_cache(&marker(env)) == Some(self.fingerprint(tips))
    }

    pub(super) fn mark_done(&self, env: &Env, tips: &Tips) -> Result<()> {
        files::save_cache(&marker(env), &self.fingerprint(tips))
    }

    fn fingerprint(&self, tips: &Tips) -> u64 {
        // A sum, since folders list their entries in any order.
        let stamps = self.sources.iter().map(|s| s.stamp ^ source_id(s));
        let mut hasher = Xxh3Default::new();
        (
            stamps.fold(0, u64::wrapping_add),
            self.privacy,
            self.notes,
            tips,
        )
            .hash(&mut hasher);
        hasher.finish()
    }
}

fn marker(env: &Env) -> PathBuf {
    env.cache_dir().join("scanned")
}
