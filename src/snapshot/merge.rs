//! Joins the turns just read with those archived, by key. No message is ever lost in it.

use std::collections::{HashMap, VecDeque};

use anyhow::Result;

use crate::archive::{Stored, Turn};
use crate::redact::Redactor;

pub struct Fresh {
    pub turn: Turn,
    /// None for a turn that is known to continue the archived one.
    pub shape: Option<Shape>,
}

/// A hash of each message, which is enough to tell whether one version extends another.
#[derive(Default)]
pub struct Shape {
    messages: Vec<u64>,
    /// The length of the last message, if it is a reply that may yet grow.
    growing: Option<usize>,
}

impl Shape {
    pub fn extend(&mut self, mut lines: &[u8]) {
        while let Some(end) = memchr::memchr(b'\n', lines) {
            let line = &lines[..end];
            // From the text on: a session that is written back can get other times.
            let text = memchr::memmem::find(line, b",\"text\":").unwrap_or(0);
            self.messages
                .push(xxhash_rust::xxh3::xxh3_64(&line[text..]));
            self.growing = line.ends_with(b",\"partial\":true}").then_some(end);
            lines = &lines[end + 1..];
        }
    }

    fn grows_into(&self, other: &Self) -> bool {
        let (len, other_len) = (self.messages.len(), other.messages.len());
        let Some(length) = self.growing else {
            return other.messages.starts_with(&self.messages);
        };
        let further = other_len > len || other.growing.is_none_or(|other| other >= length);
        other_len >= len && further && other.messages.starts_with(&self.messages[..len - 1])
    }
}

#[derive(Default)]
pub struct Merged {
    pub turns: Vec<Turn>,
    /// The position of the source's last turn, if the archive holds it just as it was read.
    pub last_read: Option<usize>,
    /// The archive holds messages that the source no longer does.
    pub source_lost_turns: bool,
}

impl Merged {
    fn supersede(&mut self, mut turn: Turn) {
        turn.flags.superseded = true;
        self.turns.push(turn);
        self.source_lost_turns = true;
    }
}

enum Winner {
    Fresh,
    Archived,
    Both,
}

pub fn merge(
    archived: Vec<Turn>,
    mut fresh: Vec<Fresh>,
    stored: Option<&Stored>,
    redactor: &Redactor,
) -> Result<Merged> {
    let ends_empty = fresh.last().is_some_and(|last| last.turn.parts.is_empty());
    fresh.retain(|fresh| !fresh.turn.parts.is_empty());
    let pairs = pair(&archived, &fresh);
    let mut paired = vec![false; archived.len()];
    pairs.iter().flatten().for_each(|&at| paired[at] = true);

    let mut merged = Merged::default();
    // A turn that the source has dropped stays right after the one that it followed.
    let keep_dropped = |from: usize, merged: &mut Merged| {
        let dropped = (from..archived.len()).take_while(|&at| !paired[at]);
        dropped.for_each(|at| merged.supersede(archived[at].clone()));
    };
    keep_dropped(0, &mut merged);
    for (Fresh { mut turn, shape }, pair) in fresh.into_iter().zip(pairs) {
        let mut as_read = true;
        if let (Some(old), Some(stored)) = (pair.map(|at| &archived[at]), stored) {
            match compare(old, &turn, shape, stored, redactor)? {
                Winner::Fresh => turn.unknown.clone_from(&old.unknown),
                Winner::Both => merged.supersede(old.clone()),
                Winner::Archived => {
                    turn = Turn {
                        flags: turn.flags,
                        ..old.clone()
                    };
                    (as_read, merged.source_lost_turns) = (false, true);
                }
            }
        }
        merged.last_read = (as_read && !ends_empty).then_some(merged.turns.len());
        merged.turns.push(turn);
        if let Some(at) = pair {
            keep_dropped(at + 1, &mut merged);
        }
    }
    Ok(merged)
}

/// For each fresh turn, the archived version of it. Several can share a key.
fn pair(archived: &[Turn], fresh: &[Fresh]) -> Vec<Option<usize>> {
    let mut by_key: HashMap<&str, VecDeque<usize>> = HashMap::new();
    for superseded in [false, true] {
        let turns = archived.iter().enumerate();
        for (at, turn) in turns.filter(|(_, turn)| turn.flags.superseded == superseded) {
            by_key.entry(&turn.key).or_default().push_back(at);
        }
    }
    let find = |fresh: &Fresh| {
        let versions = by_key.get_mut(fresh.turn.key.as_str())?;
        let same = |&at: &usize| archived[at].parts == fresh.turn.parts;
        versions.remove(versions.iter().take(16).position(same).unwrap_or(0))
    };
    fresh.iter().map(find).collect()
}

fn compare(
    old: &Turn,
    new: &Turn,
    shape: Option<Shape>,
    stored: &Stored,
    redactor: &Redactor,
) -> Result<Winner> {
    let Some(shape) = shape.filter(|_| old.parts != new.parts) else {
        return Ok(Winner::Fresh);
    };
    // Two readers word the same turn differently, so only the count can be compared.
    if old.reader != new.reader {
        let newer = (new.messages(), new.reader) > (old.messages(), old.reader);
        return Ok(if newer {
            Winner::Fresh
        } else {
            Winner::Archived
        });
    }
    let mut old_shape = Shape::default();
    for part in &old.parts {
        // A redaction rule added since must not make the two look different.
        old_shape.extend(redactor.json(&stored.plain(part.content)?).bytes());
    }
    Ok(if old_shape.grows_into(&shape) {
        Winner::Fresh
    } else if shape.grows_into(&old_shape) {
        Winner::Archived
    } else {
        Winner::Both
    })
}
