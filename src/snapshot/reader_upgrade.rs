//! Brings the corrections of a newer reader to the sessions that an older one archived.
//!
//! A source that still exists is read again because its file stamp includes the reader's version.
//! This module finds the sessions whose files are gone, and decides which old turns are replaced.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::path::PathBuf;

use anyhow::Result;
use xxhash_rust::xxh3::Xxh3Default;

use super::merge::FreshTurn;
use crate::agents;
use crate::archive::{StoredSession, Turn};
use crate::util::env::Env;
use crate::util::files;

/// The version of a reader that has never been changed.
const FIRST_READER_VERSION: u32 = 1;

/// Hashes the versions of all readers together with `privacy_hash`. A session that was excluded
/// during an upgrade must be looked at again when the exclusions change.
pub fn upgrade_stamp(privacy_hash: u64) -> u64 {
    let mut hasher = Xxh3Default::new();
    privacy_hash.hash(&mut hasher);
    for agent in agents::all() {
        agent.format.version().hash(&mut hasher);
    }
    hasher.finish()
}

/// Returns whether no complete snapshot has run with these readers and exclusions.
pub fn is_upgrade_pending(env: &Env, privacy_hash: u64) -> bool {
    files::load_cache(&stamp_path(env)) != Some(upgrade_stamp(privacy_hash))
}

pub fn mark_upgraded(env: &Env, privacy_hash: u64) -> Result<()> {
    files::save_cache(&stamp_path(env), &upgrade_stamp(privacy_hash))
}

fn stamp_path(env: &Env) -> PathBuf {
    env.cache_dir().join("readers")
}

/// Returns whether an older reader than the agent's current one wrote any of the session's own
/// turns. `open` is called only for an agent whose reader has ever changed.
pub fn has_outdated_turns(
    agent_id: &str,
    open: impl FnOnce() -> Result<StoredSession>,
) -> Result<bool> {
    let version = agents::find(agent_id).map_or(0, |agent| agent.format.version());
    if version <= FIRST_READER_VERSION {
        return Ok(false);
    }
    let stored = open()?;
    // The turns that a session was rebuilt from are not read from its log.
    let base_turns = stored.rebuild_info()?.map_or(0, |info| info.base_turns);
    let turns = stored.turns_from(base_turns)?;
    // Records that gave no turns do not say which reader tried them.
    let has_only_records = base_turns == 0 && turns.is_empty();
    Ok(has_only_records || turns.iter().any(|turn| is_outdated(turn, version)))
}

/// Returns whether a reader of this `version` should replace the turn. A superseded turn is never
/// replaced, because its records are no longer in the log.
pub fn is_outdated(turn: &Turn, version: u32) -> bool {
    turn.reader_version < version && !turn.flags.is_superseded
}

/// Prepares a merge in which `fresh` replaces the outdated turns in `archived`, even where it has
/// fewer turns or messages. It must have been read from all the records that those turns came from.
pub fn discard_outdated_turns(archived: &mut Vec<Turn>, fresh: &mut [FreshTurn], version: u32) {
    let mut fresh_by_key: HashMap<String, Vec<&mut FreshTurn>> = HashMap::new();
    for turn in fresh.iter_mut().rev() {
        if !turn.turn.parts.is_empty() {
            let key = turn.turn.key.clone();
            fresh_by_key.entry(key).or_default().push(turn);
        }
    }
    if fresh_by_key.is_empty() {
        return;
    }
    archived.retain(|old| {
        if !is_outdated(old, version) {
            return true;
        }
        // An old turn with a successor stays for the merge, so that superseded turns keep their
        // place after it.
        let Some(successor) = fresh_by_key.get_mut(&old.key).and_then(Vec::pop) else {
            return false;
        };
        successor.hashes = None;
        true
    });
}
