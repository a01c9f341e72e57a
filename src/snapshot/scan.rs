//! A look at every agent's store that opens no file: enough to tell whether anything is new.

use std::hash::{Hash, Hasher};
use std::path::PathBuf;

use anyhow::Result;
use xxhash_rust::xxh3::Xxh3Default;

use super::state::source_id;
use crate::archive::Tips;
use crate::env::Env;
use crate::files;
use crate::harness::{self, Found, Source};
use crate::privacy::Privacy;

pub struct Scan {
    pub sources: Vec<Source>,
    pub problems: Vec<String>,
    pub privacy: u64,
    /// Whether it lists every source.
    pub whole: bool,
}

impl Scan {
    pub fn new(env: &Env, privacy: &Privacy) -> Self {
        let mut hasher = Xxh3Default::new();
        privacy.hash(&mut hasher);
        let mut scan = Self {
            sources: Vec::new(),
            problems: Vec::new(),
            privacy: hasher.finish(),
            whole: true,
        };
        for &harness in harness::all()
            .iter()
            .filter(|h| !privacy.excludes_harness(h.id()))
        {
            let mut found = Found::new(harness);
            harness.discover(&harness.store(env), &mut found);
            scan.sources.append(&mut found.sources);
            scan.problems.append(&mut found.problems);
        }
        scan
    }

    pub fn only(mut self, session: &str) -> Self {
        self.sources.retain(|source| source.id == session);
        self.whole = false;
        self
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
        (stamps.fold(0, u64::wrapping_add), self.privacy, tips).hash(&mut hasher);
        hasher.finish()
    }
}

fn marker(env: &Env) -> PathBuf {
    env.cache_dir().join("scanned")
}
