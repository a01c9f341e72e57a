//! Joins the turns just read with those archived, by key. No message is ever lost in it.

use std::collections::{HashMap, VecDeque};

use anyhow::Result;

use crate::archive::{StoredSession, Turn};
use crate::redact::Redactor;

pub struct FreshTurn {
    pub turn: Turn,
    /// None for a turn that is known to continue the archived one.
    pub hashes: Option<MessageHashes>,
}

/// A hash of each message, which is enough to tell whether one version extends another.
#[derive(Default)]
pub struct MessageHashes {
    messages: Vec<u64>,
    /// The length of the last message, if it is a reply that may yet grow.
    partial_reply_length: Option<usize>,
}

impl MessageHashes {
    pub fn add_lines(&mut self, mut lines: &[u8]) {
        while let Some(end) = memchr::memchr(b'\n', lines) {
            let line = &lines[..end];
            // From the text on: a session that is written back can get other times.
            let text = memchr::memmem::find(line, b",\"text\":").unwrap_or(0);
            self.messages
                .push(xxhash_rust::xxh3::xxh3_64(&line[text..]));
            self.partial_reply_length = line.ends_with(b",\"partial\":true}").then_some(end);
            lines = &lines[end + 1..];
        }
    }

    fn is_prefix_of(&self, other: &Self) -> bool {
        let (len, other_len) = (self.messages.len(), other.messages.len());
        let Some(length) = self.partial_reply_length else {
            return other.messages.starts_with(&self.messages);
        };
        let further = other_len > len
            || other
                .partial_reply_length
                .is_none_or(|other| other >= length);
        other_len >= len && further && other.messages.starts_with(&self.messages[..len - 1])
    }
}

#[derive(Default)]
pub struct MergedTurns {
    pub turns: Vec<Turn>,
    /// The position of the source's last turn, if the archive holds it just as it was read.
    pub last_source_turn: Option<usize>,
    /// The archive holds messages that the source no longer does.
    pub has_lost_turns: bool,
}

impl MergedTurns {
    fn push_superseded(&mut self, mut turn: Turn) {
        turn.flags.is_superseded = true;
        self.turns.push(turn);
        self.has_lost_turns = true;
    }
}

enum VersionToKeep {
    Fresh,
    Archived,
    Both,
}

pub fn merge_turns(
    archived: Vec<Turn>,
    mut fresh: Vec<FreshTurn>,
    stored: Option<&StoredSession>,
    redactor: &Redactor,
) -> Result<MergedTurns> {
    let ends_empty = fresh.last().is_some_and(|last| last.turn.parts.is_empty());
    fresh.retain(|fresh| !fresh.turn.parts.is_empty());
    let pairs = match_by_key(&archived, &fresh);
    let mut paired = vec![false; archived.len()];
    pairs.iter().flatten().for_each(|&at| paired[at] = true);

    let mut merged = MergedTurns::default();
    // A turn that the source has dropped stays right after the one that it followed.
    let keep_dropped = |from: usize, merged: &mut MergedTurns| {
        let dropped = (from..archived.len()).take_while(|&at| !paired[at]);
        dropped.for_each(|at| merged.push_superseded(archived[at].clone()));
    };
    keep_dropped(0, &mut merged);
    for (
        FreshTurn {
            mut turn,
            hashes: shape,
        },
        pair,
    ) in fresh.into_iter().zip(pairs)
    {
        let mut as_read = true;
        if let (Some(old), Some(stored)) = (pair.map(|at| &archived[at]), stored) {
            match choose_version(old, &turn, shape, stored, redactor)? {
                VersionToKeep::Fresh => turn.unknown.clone_from(&old.unknown),
                VersionToKeep::Both => merged.push_superseded(old.clone()),
                VersionToKeep::Archived => {
                    turn = Turn {
                        flags: turn.flags,
                        ..old.clone()
                    };
                    (as_read, merged.has_lost_turns) = (false, true);
                }
            }
        }
        merged.last_source_turn = (as_read && !ends_empty).then_some(merged.turns.len());
        merged.turns.push(turn);
        if let Some(at) = pair {
            keep_dropped(at + 1, &mut merged);
        }
    }
    Ok(merged)
}

/// For each fresh turn, the archived version of it. Several can share a key.
fn match_by_key(archived: &[Turn], fresh: &[FreshTurn]) -> Vec<Option<usize>> {
    let mut by_key: HashMap<&str, VecDeque<usize>> = HashMap::new();
    for superseded in [false, true] {
        let turns = archived.iter().enumerate();
        for (at, turn) in turns.filter(|(_, turn)| turn.flags.is_superseded == superseded) {
            by_key.entry(&turn.key).or_default().push_back(at);
        }
    }
    let find = |fresh: &FreshTurn| {
        let versions = by_key.get_mut(fresh.turn.key.as_str())?;
        let same = |&at: &usize| archived[at].parts == fresh.turn.parts;
        versions.remove(versions.iter().take(16).position(same).unwrap_or(0))
    };
    fresh.iter().map(find).collect()
}

fn choose_version(
    old: &Turn,
    new: &Turn,
    shape: Option<MessageHashes>,
    stored: &StoredSession,
    redactor: &Redactor,
) -> Result<VersionToKeep> {
    let Some(shape) = shape.filter(|_| old.parts != new.parts) else {
        return Ok(VersionToKeep::Fresh);
    };
    // Two readers word the same turn differently, so only the count can be compared.
    if old.reader_version != new.reader_version {
        let newer =
            (new.message_count(), new.reader_version) > (old.message_count(), old.reader_version);
        return Ok(if newer {
            VersionToKeep::Fresh
        } else {
            VersionToKeep::Archived
        });
    }
    let mut old_shape = MessageHashes::default();
    for part in &old.parts {
        // A redaction rule added since must not make the two look different.
        old_shape.add_lines(
            redactor
                .redact_json(&stored.read_content(part.content)?)
                .bytes(),
        );
    }
    Ok(if old_shape.is_prefix_of(&shape) {
        VersionToKeep::Fresh
    } else if shape.is_prefix_of(&old_shape) {
        VersionToKeep::Archived
    } else {
        VersionToKeep::Both
    })
}
