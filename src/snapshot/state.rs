//! What the last snapshot read, kept in the cache so that the next reads only what changed.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::checkpoint::Checkpoint;
use super::drift::FormatDrift;
use crate::agents::Source;
use crate::archive::{Archive, CopyLocation, Oid, ProjectTips};
use crate::model::{Project, ProjectId, SessionKey};
use crate::util::env::Env;
use crate::util::files;

#[derive(Default, Serialize, Deserialize)]
pub struct ReadState {
    /// The commit of each repository that all else here reflects.
    pub tips: BTreeMap<ProjectId, Oid>,
    #[serde(with = "crate::util::files::as_json")]
    pub projects: BTreeMap<ProjectId, Project>,
    /// The repository and tree of each copy that this machine writes, by the agent's id for it.
    pub sessions: HashMap<SessionKey, (ProjectId, Oid)>,
    /// For those rebuilt under a fresh id, the id of the session that they continue.
    #[serde(rename = "continued")]
    pub original_ids: HashMap<SessionKey, String>,
    /// By [`source_id`].
    pub sources: HashMap<u64, SourceState>,
    #[serde(rename = "privacy")]
    privacy_hash: u64,
}

#[derive(Serialize, Deserialize)]
pub struct SourceState {
    pub key: SessionKey,
    pub stamp: u64,
    /// A rule kept it out, or some of it.
    #[serde(rename = "excluded")]
    pub is_excluded: bool,
    pub checkpoint: Option<Box<Checkpoint>>,
    pub problems: Vec<String>,
    /// With the file's path.
    pub drift: Option<(FormatDrift, String)>,
}

impl SourceState {
    pub fn skipped(source: &Source) -> Self {
        Self {
            key: source.key(),
            stamp: source.stamp,
            is_excluded: false,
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

impl ReadState {
    fn path(env: &Env) -> PathBuf {
        env.cache_dir().join("sources")
    }

    pub fn load(env: &Env) -> Self {
        files::load_cache(&Self::path(env)).unwrap_or_default()
    }

    pub fn save(&self, env: &Env) -> Result<()> {
        files::save_cache(&Self::path(env), self)
    }

    pub fn location_of(&self, native: &SessionKey) -> CopyLocation {
        let Some(id) = self.original_ids.get(native) else {
            return CopyLocation::local(native.clone());
        };
        let key = SessionKey::new(&native.agent, id);
        CopyLocation {
            key,
            native_id: Some(native.id.clone()),
            machine: None,
        }
    }

    /// Gives excluded sources another look when the rules have changed.
    pub fn set_privacy_hash(&mut self, rules: u64) {
        if std::mem::replace(&mut self.privacy_hash, rules) != rules {
            self.sources.retain(|_, read| !read.is_excluded);
        }
    }

    /// Catches up with repositories that changed without us, as by a clone or a restored backup,
    /// so that their sources are read again. Returns those that cannot be used, with the reason.
    pub fn catch_up_with_archive(
        &mut self,
        archive: &Archive,
        tips: &ProjectTips,
    ) -> BTreeMap<ProjectId, String> {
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
                let contents = archive
                    .project_contents(id, tip)
                    .map_err(|e| format!("{e:#}"))?;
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
        self.original_ids
            .retain(|key, _| self.sessions.contains_key(key));
        for (slot, place) in found {
            if let Entry::Vacant(vacant) = self.sessions.entry(slot.native_key()) {
                self.original_ids
                    .extend(slot.native_id.map(|_| (vacant.key().clone(), slot.key.id)));
                vacant.insert(place);
            }
        }
        self.sources
            .retain(|_, read| before.get(&read.key) == self.sessions.get(&read.key));
        broken
    }
}
