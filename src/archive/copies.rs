//! Decides how to show a session that has several copies: as one session, plus a fork for each copy
//! that has diverged.
//!
//! The result depends only on the copies, so every machine that has them shows the same.

use std::cmp::Reverse;

use anyhow::Result;

use super::git::Oid;
use super::layout::Turn;
use super::stored_session::{DivergedCopy, StoredSession};
use crate::model::{Message, SessionKey};
use crate::redact::without_marker_kinds;

/// The id of a diverged copy is `fork_` and this many hex digits.
const FORK_ID_DIGITS: usize = 16;

/// One archived copy of a session, with its list of turns loaded.
pub struct SessionCopy {
    pub stored: StoredSession,
    pub tree: Oid,
    pub turns: Vec<Turn>,
}

impl SessionCopy {
    pub fn open(stored: StoredSession, tree: Oid) -> Result<Self> {
        Ok(Self {
            turns: stored.turns()?,
            stored,
            tree,
        })
    }

    /// Returns whether this copy has every turn of `other`, in order and at least as complete.
    pub fn contains_all_turns_of(&self, other: &Self) -> Result<bool> {
        Ok(self.count_leading_turns_of(other)? == other.turns.len())
    }

    /// Counts how many of the first turns of `other` this copy has, in the same order.
    fn count_leading_turns_of(&self, other: &Self) -> Result<usize> {
        if self.reader_versions() != other.reader_versions()
            && self.continues_through_end_of(other)?
        {
            return Ok(other.turns.len());
        }
        let mut ours = self.turns.iter();
        'theirs: for (position, theirs) in other.turns.iter().enumerate() {
            for turn in ours.by_ref().filter(|turn| turn.key == theirs.key) {
                if self.turn_extends(turn, other, theirs)? {
                    continue 'theirs;
                }
            }
            return Ok(position);
        }
        Ok(other.turns.len())
    }

    /// Returns the lowest and the highest version of the readers that wrote the current turns.
    pub fn reader_versions(&self) -> (Option<u32>, Option<u32>) {
        let current = self.turns.iter().filter(|turn| !turn.flags.is_superseded);
        let versions = current.map(|turn| turn.reader_version);
        (versions.clone().min(), versions.max())
    }

    /// Returns whether this copy has the last message of `other`, with the same time. Two versions of
    /// a reader can split a log into different turns, and this shows that both read the same log.
    fn continues_through_end_of(&self, other: &Self) -> Result<bool> {
        let Some(last_turn) = other.turns.last() else {
            return Ok(false);
        };
        let last_message = other.stored.turn_messages(last_turn)?.pop();
        let Some(last) = last_message.filter(|message| message.time.is_some()) else {
            return Ok(false);
        };
        // A superseded turn is in no log, so only a comparison of the turns can find it.
        let has_key = |key: &str| self.turns.iter().any(|turn| turn.key == key);
        let mut superseded = other.turns.iter().filter(|turn| turn.flags.is_superseded);
        if !superseded.all(|turn| has_key(&turn.key)) {
            return Ok(false);
        }
        for turn in self.turns.iter().rev() {
            let messages = self.stored.turn_messages(turn)?;
            let is_last = |ours: &Message| ours.time == last.time && ours.text == last.text;
            if messages.iter().any(is_last) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns whether our version of a turn is at least as complete as the version in `other`.
    fn turn_extends(&self, ours: &Turn, other: &Self, theirs: &Turn) -> Result<bool> {
        let hashes = |turn: &Turn| {
            turn.parts
                .iter()
                .map(|part| part.content.hash)
                .collect::<Vec<_>>()
        };
        if hashes(ours) == hashes(theirs) {
            return Ok(true);
        }
        // Two versions of a reader can word a turn differently, so only the counts can be compared.
        if ours.reader_version != theirs.reader_version
            || ours.message_count() < theirs.message_count()
        {
            return Ok((ours.message_count(), ours.reader_version)
                > (theirs.message_count(), theirs.reader_version));
        }
        let is_same_or_longer = |(ours, theirs): (&Message, &Message)| {
            let our_text = without_marker_kinds(ours.text.as_bytes());
            let their_text = without_marker_kinds(theirs.text.as_bytes());
            let has_grown = theirs.is_partial && our_text.starts_with(&their_text);
            ours.role == theirs.role && (our_text == their_text || has_grown)
        };
        let (ours, theirs) = (
            self.stored.turn_messages(ours)?,
            other.stored.turn_messages(theirs)?,
        );
        Ok(ours.iter().zip(&theirs).all(is_same_or_longer))
    }
}

/// Returns the index of each copy that should be shown. The first is the session itself, and each
/// other one comes with the fork that it is shown as.
pub fn reconcile_copies(
    key: &SessionKey,
    copies: &[SessionCopy],
) -> Result<Vec<(usize, Option<DivergedCopy>)>> {
    let mut distinct = drop_redundant_copies(copies)?;
    // This order does not change as the copies grow, so each id stays with the same turns.
    distinct.sort_by_cached_key(|&index| {
        let copy = &copies[index];
        let turn_keys: Vec<_> = copy.turns.iter().map(|turn| &turn.key).collect();
        (copy.stored.is_rebuilt(), turn_keys, copy.tree)
    });

    let mut shown = Vec::new();
    let mut fork_ids = Vec::new();
    for (rank, &index) in distinct.iter().enumerate() {
        if rank == 0 {
            shown.push((index, None));
            continue;
        }
        let copy = &copies[index];
        let mut first_own_turn = 0;
        for &earlier in &distinct[..rank] {
            first_own_turn = first_own_turn.max(copies[earlier].count_leading_turns_of(copy)?);
        }
        let turn_key = copy.turns.get(first_own_turn).map_or("", |turn| &turn.key);
        let diverged = DivergedCopy {
            fork_id: new_fork_id(key, turn_key, &fork_ids),
            shared_turns: copies[distinct[0]].count_leading_turns_of(copy)?,
        };
        fork_ids.push(diverged.fork_id.clone());
        shown.push((index, Some(diverged)));
    }
    Ok(shown)
}

/// Returns the indexes of the copies that remain after dropping each one whose turns another copy
/// also has.
fn drop_redundant_copies(copies: &[SessionCopy]) -> Result<Vec<usize>> {
    let mut kept: Vec<usize> = Vec::new();
    'candidates: for candidate in order_by_preference(copies)? {
        let mut still_kept = Vec::new();
        for &other in &kept {
            if copies[other].contains_all_turns_of(&copies[candidate])? {
                continue 'candidates;
            }
            if !copies[candidate].contains_all_turns_of(&copies[other])? {
                still_kept.push(other);
            }
        }
        still_kept.push(candidate);
        kept = still_kept;
    }
    Ok(kept)
}

/// Orders the copies to decide between those with the same turns. It prefers more undone turns,
/// then a copy that was not rebuilt, then the latest update.
fn order_by_preference(copies: &[SessionCopy]) -> Result<Vec<usize>> {
    let mut ranked = Vec::new();
    for (index, copy) in copies.iter().enumerate() {
        let undone_count = copy
            .turns
            .iter()
            .filter(|turn| turn.flags.is_undone)
            .count();
        let updated = copy.stored.session()?.updated;
        let preference = (undone_count, !copy.stored.is_rebuilt(), updated, copy.tree);
        ranked.push((Reverse(preference), index));
    }
    ranked.sort();
    Ok(ranked.into_iter().map(|(_, index)| index).collect())
}

/// Derives a fork's id from the key of its first own turn, and hashes again while that id is taken.
fn new_fork_id(key: &SessionKey, turn_key: &str, taken: &[String]) -> String {
    let mut id = format!("{key}\n{turn_key}");
    loop {
        let hash = blake3::hash(id.as_bytes()).to_hex();
        id = format!("fork_{}", &hash[..FORK_ID_DIGITS]);
        if !taken.contains(&id) {
            return id;
        }
    }
}
