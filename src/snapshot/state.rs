//! What the last snapshot read, kept in the cache so that the next reads only what changed.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::checkpoint::Checkpoint;
use super::drift::Drift;
use crate::agents::Source;
use crate::archive::{Archive, Oid, Slot, Tips};
use crate::model::{Project, ProjectId, SessionKey};
use crate::util::env::Env;
use crate::util::files;

#[derive(Default, Serialize, Deserialize)]
pub struct State {
    /// The commit of each repository that all else here reflects.
    pub tips: BTreeMap<ProjectId, Oid>,
    #[serde(with = "crate::util::files::as_json")]
    pub projects: BTreeMap<ProjectId, Project>,
    /// The repository and tree of each copy that this machine writes, by the agent's id for it.
    pub sessions: HashMap<SessionKey, (ProjectId, Oid)>,
    /// For those rebuilt under a fresh id, the id of the session that they continue.
    pub continued: HashMap<SessionKey, String>,
    /// By [`source_id`].
    pub sources: HashMap<u64, Read>,
    privacy: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Read {
    pub key: SessionKey,
    pub stamp: u64,
    /// A rule kept it out, or some of it.
    pub excluded: bool,
    pub checkpoint: Option<Box<Checkpoint>>,
    pub problems: Vec<String>,
    /// With the file's path.
    pub drift: Option<(Drift, String)>,
}

impl Read {
    pub fn skipped(source: &Source) -> Self {
        Self {
            key: source.key(),
            stamp: source.stamp,
            excluded: false,
            checkpoint: None,
            problems: Vec::new(),
            drift: None,
        }
    }
}

pub fn source_id(source: &Source) -> u64 {
    let file = xxhash_rust::xxh3::xxh3_64(source.log.as_os_str().as_encoded_bytes());
    xxhash_rust::xxh3::xxh3_64_with_seed(source.id.as_bytes(), file)
}

impl State {
    fn path(env: &Env) -> PathBuf {
        env.cache_dir().join("sources")
    }

    pub fn load(env: &Env) -> Self {
        files::load_cache(&Self::path(env)).unwrap_or_default()
    }

    pub fn save(&self, env: &Env) -> Result<()> {
        files::save_cache(&Self::path(env), self)
    }

    pub fn slot(&self, native: &SessionKey) -> Slot {
        let Some(id) = self.continued.get(native) else {
            return Slot::own(native.clone());
        };
        let key = SessionKey::new(&native.harness, id);
        Slot {
            key,
            native: Some(native.id.clone()),
            machine: None,
        }
    }

    /// Gives excluded sources another look when the rules have changed.
    pub fn set_privacy(&mut self, rules: u64) {
        if std::mem::replace(&mut self.privacy, rules) != rules {
            self.sources.retain(|_, read| !read.excluded);
        }
    }

    /// Catches up with repositories that changed without us, as by a clone or a restored backup,
    /// so that their sources are read again. Returns those that cannot be used, with the reason.
    pub fn follow(&mut self, archive: &Archive, tips: &Tips) -> BTreeMap<ProjectId, String> {
        let now = |id| tips.get(id).and_then(|tip| tip.as_ref().ok());
        let all = self.tips.keys().chain(tips.keys());
        let moved = all.filter(|id| now(*id).is_none() || now(*id) != self.tips.get(id));
        let moved: BTreeSet<ProjectId> = moved.cloned().collect();
        let mut broken = BTreeMap::new();
        if moved.is_empty() {
            return broken;
        }
        let before = self.sessions.clone();
        let mut found = Vec::new();
        for id in &moved {
            let contents = tips.get(id).cloned().map(|tip| {
                let tip = tip?;
                let contents = archive.contents(id, tip).map_err(|e| format!("{e:#}"))?;
                Ok((tip, contents))
            });
            match contents {
                Some(Ok((tip, contents))) => {
                    self.tips.insert(id.clone(), tip);
                    self.projects.insert(id.clone(), contents.project);
                    let own = contents
                        .sessions
                        .into_iter()
                        .filter(|(slot, _)| slot.machine.is_none());
                    found.extend(own.map(|(slot, tree)| (slot, (id.clone(), tree))));
                }
                Some(Err(reason)) => drop(broken.insert(id.clone(), reason)),
                None => drop((self.tips.remove(id), self.projects.remove(id))),
            }
        }
        self.sessions
            .retain(|_, (id, _)| !moved.contains(id) || broken.contains_key(id));
        self.continued
            .retain(|key, _| self.sessions.contains_key(key));
        for (slot, place) in found {
            if let Entry::Vacant(vacant) = self.sessions.entry(slot.native_key()) {
                self.continued
                    .extend(slot.native.map(|_| (vacant.key().clone(), slot.key.id)));
                vacant.insert(place);
            }
        }
        self.sources
            .retain(|_, read| before.get(&read.key) == self.sessions.get(&read.key));
        broken
    }
}
