//! Completes a read of archived records with what the first read learned from other files, such as
//! a metadata file or the parent's log, which no longer exist.

use std::collections::HashSet;

use anyhow::Result;

use super::facts::SessionFacts;
use super::merge::FreshTurn;
use crate::archive::{StoredSession, Turn};

/// Gives the fresh turns their archived inherited flags, and the facts the archived start. The
/// archived token usage is kept too if the records alone cannot give it.
pub fn restore_from_archived(
    stored: &StoredSession,
    archived_turns: &[Turn],
    fresh_turns: &mut [FreshTurn],
    facts: &mut SessionFacts,
) -> Result<()> {
    let inherited = archived_turns.iter().filter(|turn| turn.flags.is_inherited);
    let inherited_keys: HashSet<_> = inherited.map(|turn| &turn.key).collect();
    let mut has_counted_parent = false;
    for FreshTurn { turn, .. } in fresh_turns {
        if !turn.flags.is_inherited && inherited_keys.contains(&turn.key) {
            turn.flags.is_inherited = true;
            has_counted_parent = true;
        }
    }

    let archived = stored.session()?;
    facts.keep_start_of(&archived);
    // A rebuilt session gets the usage of its base turns in another way.
    if (has_counted_parent || !facts.has_usage_records) && stored.rebuild_info()?.is_none() {
        facts.keep_usage_of(&archived);
    }
    Ok(())
}
