//! Reads the copies of one session as one session, and a fork for each that went its own way.
//!
//! The result depends on the copies alone, so every machine that has them shows the same.

use std::cmp::Reverse;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Oid, StoredSession, Turn};
use crate::model::{Message, SessionKey};

pub struct SessionCopy {
    pub stored: StoredSession,
    pub tree: Oid,
    pub turns: Vec<Turn>,
}

/// How a copy that parted from the session is shown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DivergedCopy {
    #[serde(rename = "id")]
    pub fork_id: String,
    /// How many turns it has in common with the session.
    #[serde(rename = "shared")]
    pub shared_turns: usize,
}

impl SessionCopy {
    pub fn open(stored: StoredSession, tree: Oid) -> Result<Self> {
        Ok(Self {
            turns: stored.turns()?,
            stored,
            tree,
        })
    }

    /// Whether this holds every turn of `other`, each at least as complete.
    pub fn contains_all_turns_of(&self, other: &Self) -> Result<bool> {
        Ok(self.count_leading_turns_of(other)? == other.turns.len())
    }

    /// How many of `other`'s first turns this holds, in their order.
    fn count_leading_turns_of(&self, other: &Self) -> Result<usize> {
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

    fn turn_extends(&self, ours: &Turn, other: &Self, theirs: &Turn) -> Result<bool> {
        let hashes = |turn: &Turn| {
            turn.parts
                .iter()
                .map(|p| p.content.hash)
                .collect::<Vec<_>>()
        };
        if hashes(ours) == hashes(theirs) {
            return Ok(true);
        }
        // Two readers word the same turn differently, so only the count can be compared.
        if ours.reader_version != theirs.reader_version
            || ours.message_count() < theirs.message_count()
        {
            return Ok((ours.message_count(), ours.reader_version)
                > (theirs.message_count(), theirs.reader_version));
        }
        let same = |(ours, theirs): (&Message, &Message)| {
            let grown = theirs.is_partial && ours.text.starts_with(&theirs.text);
            ours.role == theirs.role && (ours.text == theirs.text || grown)
        };
        let (ours, theirs) = (
            self.stored.turn_messages(ours)?,
            other.stored.turn_messages(theirs)?,
        );
        Ok(ours.iter().zip(&theirs).all(same))
    }
}

/// The positions of the copies to show. The first is the session itself.
pub fn reconcile_copies(
    key: &SessionKey,
    copies: &[SessionCopy],
) -> Result<Vec<(usize, Option<DivergedCopy>)>> {
    let mut order = Vec::new();
    for (at, copy) in copies.iter().enumerate() {
        let undone = copy
            .turns
            .iter()
            .filter(|turn| turn.flags.is_undone)
            .count();
        let updated = copy.stored.session()?.updated;
        order.push((
            Reverse((undone, !copy.stored.is_rebuilt(), updated, copy.tree)),
            at,
        ));
    }
    // Of copies with the same turns, the first in this order stays.
    order.sort();
    let mut shown: Vec<usize> = Vec::new();
    'copies: for (_, at) in order {
        let mut kept = Vec::new();
        for &other in &shown {
            if copies[other].contains_all_turns_of(&copies[at])? {
                continue 'copies;
            }
            kept.extend((!copies[at].contains_all_turns_of(&copies[other])?).then_some(other));
        }
        shown = [kept, vec![at]].concat();
    }

    // Neither part of this order changes as the copies grow, so ids stay with their turns.
    shown.sort_by_cached_key(|&at| {
        let keys: Vec<_> = copies[at].turns.iter().map(|turn| &turn.key).collect();
        (copies[at].stored.is_rebuilt(), keys, copies[at].tree)
    });
    let mut result: Vec<(usize, Option<DivergedCopy>)> = Vec::new();
    for &at in &shown {
        let Some(&(main, _)) = result.first() else {
            result.push((at, None));
            continue;
        };
        let mut first_own = 0;
        for (earlier, _) in &result {
            first_own = first_own.max(copies[*earlier].count_leading_turns_of(&copies[at])?);
        }
        let turn = copies[at].turns.get(first_own).map_or("", |turn| &turn.key);
        let mut id = format!("{key}\n{turn}");
        loop {
            id = format!("fork_{}", &blake3::hash(id.as_bytes()).to_hex()[..16]);
            if !result
                .iter()
                .any(|(_, other)| other.as_ref().is_some_and(|other| other.fork_id == id))
            {
                break;
            }
        }
        let shared = copies[main].count_leading_turns_of(&copies[at])?;
        result.push((
            at,
            Some(DivergedCopy {
                fork_id: id,
                shared_turns: shared,
            }),
        ));
    }
    Ok(result)
}
