//! Merges the turns that were just read with the archived ones, matching them by key. A turn that
//! the source has dropped or changed is kept and marked as superseded.

use std::cmp::Ordering;
use std::collections::{HashMap, HashSet, VecDeque};

use anyhow::Result;

use crate::archive::{StoredSession, Turn};
use crate::redact::{Redactor, without_marker_kinds};

/// Only this many archived turns with the same key are searched for an identical one.
const MAX_VERSIONS_SEARCHED: usize = 16;

/// A turn that was just read from a source.
pub struct FreshTurn {
    pub turn: Turn,
    /// This is `None` for a turn that is known to continue its archived version.
    pub hashes: Option<MessageHashes>,
}

/// A hash of each message in a turn, which is enough to tell whether one version of the turn
/// extends another.
#[derive(Default)]
pub struct MessageHashes {
    messages: Vec<u64>,
    /// The length of the last message's line, if that message is a reply that may still grow.
    partial_reply_length: Option<usize>,
}

impl MessageHashes {
    /// Adds the messages in one part's JSON lines.
    pub fn add_lines(&mut self, lines: &[u8]) {
        let lines = without_marker_kinds(lines);
        let mut lines = &*lines;
        while let Some(end) = memchr::memchr(b'\n', lines) {
            let line = &lines[..end];
            // The hash starts at the text, because a session that is written back to its agent can
            // get other times.
            let text_start = memchr::memmem::find(line, b",\"text\":").unwrap_or(0);
            self.messages
                .push(xxhash_rust::xxh3::xxh3_64(&line[text_start..]));
            self.partial_reply_length = line.ends_with(b",\"partial\":true}").then_some(end);
            lines = &lines[end + 1..];
        }
    }

    /// Returns whether `other` starts with these messages. A final partial reply may have grown.
    fn is_prefix_of(&self, other: &Self) -> bool {
        let Some(reply_length) = self.partial_reply_length else {
            return other.messages.starts_with(&self.messages);
        };
        let has_whole_reply = match other.messages.len().cmp(&self.messages.len()) {
            Ordering::Less => false,
            Ordering::Equal => other
                .partial_reply_length
                .is_none_or(|length| length >= reply_length),
            Ordering::Greater => true,
        };
        let before_reply = &self.messages[..self.messages.len() - 1];
        has_whole_reply && other.messages.starts_with(before_reply)
    }
}

/// The result of [`merge_turns`].
#[derive(Default)]
pub struct MergedTurns {
    pub turns: Vec<Turn>,
    /// The index in `turns` of the source's last turn, if it is kept exactly as it was read.
    pub last_source_turn: Option<usize>,
    /// The archive has messages that the source no longer has.
    pub has_lost_turns: bool,
}

impl MergedTurns {
    fn push_superseded(&mut self, mut turn: Turn) {
        turn.flags.is_superseded = true;
        self.turns.push(turn);
        self.has_lost_turns = true;
    }
}

/// Which version of a turn stays in the archive.
enum VersionToKeep {
    Fresh,
    Archived,
    /// Neither version extends the other, so the archived one stays as a superseded turn.
    Both,
}

/// Merges `fresh` into `archived`, in the source's order. `stored` is the session that the archived
/// turns belong to.
pub fn merge_turns(
    archived: Vec<Turn>,
    mut fresh: Vec<FreshTurn>,
    stored: Option<&StoredSession>,
    redactor: &Redactor,
) -> Result<MergedTurns> {
    let is_last_turn_empty = fresh.last().is_some_and(|last| last.turn.parts.is_empty());
    fresh.retain(|fresh| !fresh.turn.parts.is_empty());
    let matches = match_by_key(&archived, &fresh);
    let mut is_matched = vec![false; archived.len()];
    matches
        .iter()
        .flatten()
        .for_each(|&index| is_matched[index] = true);

    let mut merged = MergedTurns::default();
    // A turn that the source has dropped stays right after the one that it followed.
    let keep_dropped = |from: usize, merged: &mut MergedTurns| {
        let dropped = (from..archived.len()).take_while(|&index| !is_matched[index]);
        dropped.for_each(|index| merged.push_superseded(archived[index].clone()));
    };
    keep_dropped(0, &mut merged);
    for (FreshTurn { mut turn, hashes }, matched) in fresh.into_iter().zip(matches) {
        let mut is_as_read = true;
        if let (Some(old), Some(stored)) = (matched.map(|index| &archived[index]), stored) {
            match choose_version(old, &turn, hashes, stored, redactor)? {
                VersionToKeep::Fresh => turn.unknown.clone_from(&old.unknown),
                VersionToKeep::Both => merged.push_superseded(old.clone()),
                VersionToKeep::Archived => {
                    turn = Turn {
                        flags: turn.flags,
                        ..old.clone()
                    };
                    (is_as_read, merged.has_lost_turns) = (false, true);
                }
            }
        }
        merged.last_source_turn = (is_as_read && !is_last_turn_empty).then_some(merged.turns.len());
        merged.turns.push(turn);
        if let Some(index) = matched {
            keep_dropped(index + 1, &mut merged);
        }
    }
    Ok(merged)
}

/// Returns, for each fresh turn, the index of its archived version. Among several turns with the
/// same key, it prefers an identical one and then one that is not superseded.
fn match_by_key(archived: &[Turn], fresh: &[FreshTurn]) -> Vec<Option<usize>> {
    let mut by_key: HashMap<&str, VecDeque<usize>> = HashMap::new();
    for is_superseded in [false, true] {
        let turns = archived.iter().enumerate();
        for (index, turn) in turns.filter(|(_, turn)| turn.flags.is_superseded == is_superseded) {
            by_key.entry(&turn.key).or_default().push_back(index);
        }
    }
    let find = |fresh: &FreshTurn| {
        let versions = by_key.get_mut(fresh.turn.key.as_str())?;
        let has_same_parts = |&index: &usize| archived[index].parts == fresh.turn.parts;
        versions.remove(
            versions
                .iter()
                .take(MAX_VERSIONS_SEARCHED)
                .position(has_same_parts)
                .unwrap_or(0),
        )
    };
    let mut matches: Vec<_> = fresh.iter().map(find).collect();
    match_by_content(archived, fresh, &mut matches);
    matches
}

/// Matches the turns that are left over if they have the same content. A key that is derived from
/// the prompts changes when a secret is scrubbed from one of them.
fn match_by_content(archived: &[Turn], fresh: &[FreshTurn], matches: &mut [Option<usize>]) {
    let content = |turn: &Turn| Vec::from_iter(turn.parts.iter().map(|part| part.content.hash));
    let matched: HashSet<_> = matches.iter().flatten().copied().collect();
    let mut by_content: HashMap<_, VecDeque<usize>> = HashMap::new();
    for (index, turn) in archived.iter().enumerate() {
        if !matched.contains(&index) && !turn.flags.is_superseded {
            by_content
                .entry(content(turn))
                .or_default()
                .push_back(index);
        }
    }
    for (fresh, matched) in fresh.iter().zip(matches) {
        *matched = matched.or_else(|| by_content.get_mut(&content(&fresh.turn))?.pop_front());
    }
}

/// Compares the archived and the fresh version of a turn. `hashes` belongs to the fresh one.
fn choose_version(
    old: &Turn,
    new: &Turn,
    hashes: Option<MessageHashes>,
    stored: &StoredSession,
    redactor: &Redactor,
) -> Result<VersionToKeep> {
    let Some(hashes) = hashes.filter(|_| old.parts != new.parts) else {
        return Ok(VersionToKeep::Fresh);
    };
    // Two versions of a reader can word a turn differently, so only the counts can be compared.
    if old.reader_version != new.reader_version {
        let is_better =
            (new.message_count(), new.reader_version) > (old.message_count(), old.reader_version);
        return Ok(if is_better {
            VersionToKeep::Fresh
        } else {
            VersionToKeep::Archived
        });
    }
    let mut old_hashes = MessageHashes::default();
    for part in &old.parts {
        // Redacting again keeps a rule that was added since from making the versions differ.
        let lines = stored.read_content(part.content)?;
        old_hashes.add_lines(redactor.redact_json(&lines).bytes());
    }
    Ok(if old_hashes.is_prefix_of(&hashes) {
        VersionToKeep::Fresh
    } else if hashes.is_prefix_of(&old_hashes) {
        VersionToKeep::Archived
    } else {
        VersionToKeep::Both
    })
}
