//! The catalog records by which the turns of a forgotten session are recognised in other sessions.
//!
//! A record holds only hashes. It is named after its content and never changes, so the records of
//! all machines add up.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use super::catalog::{CatalogRecords, parse_record};
use super::layout::{bucketed_path, to_pretty_json};
use super::message_fingerprints::{CopiedMessages, Fingerprint, SessionFingerprints, fingerprint};
use crate::model::{SessionKey, is_default};

pub(super) const FORGOTTEN_TURNS_FOLDER: &str = "forgotten-turns";
/// This keeps a record far below the size that a sync accepts.
const MAX_RECORD_ENTRIES: usize = 8192;
const RECORD_NAME_DIGITS: usize = 32;

/// One file in the folder `forgotten-turns`.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct ForgottenTurnsRecord {
    /// The fingerprints of forgotten messages, eight little-endian bytes each, in base64.
    #[serde(default, skip_serializing_if = "is_default")]
    messages: String,
    /// The fingerprints of [`RemovedContent::copied`], in the same encoding.
    #[serde(default, skip_serializing_if = "is_default")]
    copied: String,
    /// The number of forgotten messages at the start of a turn, by [`turn_fingerprint`].
    #[serde(default, skip_serializing_if = "is_default")]
    turns: BTreeMap<Fingerprint, usize>,
}

/// Identifies a turn in the log of the session `log`, or with `None` in any log.
pub fn turn_fingerprint(log: Option<&SessionKey>, turn_key: &str) -> Fingerprint {
    let log = log.map(SessionKey::to_string).unwrap_or_default();
    fingerprint(&[b"turn in log", log.as_bytes(), turn_key.as_bytes()])
}

/// What one forgotten session has taken out of the archive.
#[derive(Default)]
pub struct RemovedContent {
    /// The fingerprints of its own messages.
    pub messages: HashSet<Fingerprint>,
    /// The fingerprints of the messages that it copied from its parent without a marker. They are
    /// not forgotten, even if a machine that lacks the parent has listed them in `messages`.
    pub copied: HashSet<Fingerprint>,
    /// How many leading messages each turn of its forks has lost, by [`turn_fingerprint`].
    pub turns: BTreeMap<Fingerprint, usize>,
}

impl RemovedContent {
    pub(super) fn extend(&mut self, more: Self) {
        self.messages.extend(more.messages);
        self.copied.extend(more.copied);
        for (turn, count) in more.turns {
            let known = self.turns.entry(turn).or_default();
            *known = count.max(*known);
        }
    }
}

/// The leading messages of a turn in a fork's log that a forget has removed.
pub struct RemovedTurn<'a> {
    pub message_count: usize,
    /// The session that the user forgot.
    pub cause: &'a SessionKey,
    /// This is false if the user has undone the forget.
    pub is_forgotten: bool,
}

/// All records in the folder `forgotten-turns`, arranged for look-ups.
#[derive(Default)]
pub struct ForgottenTurns {
    /// The sessions that have records, each with whether it is still forgotten.
    causes: Vec<(SessionKey, bool)>,
    /// The messages that are forgotten now, each with its index in `causes`.
    messages: HashMap<Fingerprint, usize>,
    /// The message count and the index in `causes` for each turn that a fork has lost.
    turns: HashMap<Fingerprint, (usize, usize)>,
    by_cause: BTreeMap<SessionKey, RemovedContent>,
}

impl ForgottenTurnsRecord {
    pub(super) fn parse(path: &str, text: &str) -> Result<RemovedContent> {
        let record: Self = parse_record(path, text)?;
        let invalid = || format!("the catalog's {path} is not valid");
        Ok(RemovedContent {
            messages: decode_fingerprints(&record.messages).with_context(invalid)?,
            copied: decode_fingerprints(&record.copied).with_context(invalid)?,
            turns: record.turns,
        })
    }
}

fn decode_fingerprints(text: &str) -> Result<HashSet<Fingerprint>> {
    let bytes = BASE64_STANDARD.decode(text)?;
    let fingerprints = bytes.as_chunks().0.iter().copied();
    Ok(fingerprints.map(Fingerprint::from_le_bytes).collect())
}

/// Encodes the fingerprints that are not `known`, as one text for each record.
fn encode_fingerprints(all: &HashSet<Fingerprint>, known: &HashSet<Fingerprint>) -> Vec<String> {
    // Sorting hides the order of the messages, and gives every machine the same records.
    let mut new = Vec::from_iter(all.difference(known));
    new.sort_unstable();
    let encode = |chunk: &[&Fingerprint]| {
        let bytes = chunk
            .iter()
            .flat_map(|fingerprint| fingerprint.to_le_bytes());
        BASE64_STANDARD.encode(Vec::from_iter(bytes))
    };
    new.chunks(MAX_RECORD_ENTRIES).map(encode).collect()
}

impl ForgottenTurns {
    /// Arranges what each forget has removed. `is_forgotten` says whether a forget still applies.
    pub(super) fn new(
        by_cause: BTreeMap<SessionKey, RemovedContent>,
        is_forgotten: impl Fn(&SessionKey) -> bool,
    ) -> Self {
        let mut all = Self::default();
        for (index, (cause, content)) in by_cause.iter().enumerate() {
            let applies = is_forgotten(cause);
            all.causes.push((cause.clone(), applies));
            if applies {
                let own = content.messages.difference(&content.copied);
                all.messages.extend(own.map(|message| (*message, index)));
            }
            for (&turn, &count) in &content.turns {
                let known = all.turns.entry(turn).or_insert((count, index));
                let (known_count, known_index) = *known;
                if (applies, count) > (all.causes[known_index].1, known_count) {
                    *known = (count, index);
                }
            }
        }
        Self { by_cause, ..all }
    }

    /// Returns whether any message is forgotten. If not, no session needs to be searched for one.
    pub fn has_messages(&self) -> bool {
        !self.messages.is_empty()
    }

    /// Finds the forgotten messages in a session, and the forgotten session that they came from.
    pub fn find_in(&self, session: &SessionFingerprints) -> Option<CopiedMessages<&SessionKey>> {
        session.find_copies(|message| Some(&self.causes[*self.messages.get(&message)?].0))
    }

    /// Returns what a forget has removed from a turn in the log of the session `log`.
    pub fn removed_turn(&self, log: &SessionKey, turn_key: &str) -> Option<RemovedTurn<'_>> {
        if self.turns.is_empty() {
            return None;
        }
        let look_up = |log| self.turns.get(&turn_fingerprint(log, turn_key));
        let &(message_count, index) = look_up(Some(log)).or_else(|| look_up(None))?;
        let (cause, is_forgotten) = &self.causes[index];
        Some(RemovedTurn {
            message_count,
            cause,
            is_forgotten: *is_forgotten,
        })
    }

    /// Returns the records for the part of `content` that the catalog does not have for `cause`.
    pub fn new_records(
        &self,
        cause: &SessionKey,
        mut content: RemovedContent,
    ) -> Result<CatalogRecords> {
        let nothing = RemovedContent::default();
        let known = self.by_cause.get(cause).unwrap_or(&nothing);
        let message_records = encode_fingerprints(&content.messages, &known.messages)
            .into_iter()
            .map(|messages| ForgottenTurnsRecord {
                messages,
                ..Default::default()
            });
        let copied_records = encode_fingerprints(&content.copied, &known.copied)
            .into_iter()
            .map(|copied| ForgottenTurnsRecord {
                copied,
                ..Default::default()
            });
        content
            .turns
            .retain(|turn, count| known.turns.get(turn).is_none_or(|known| known < count));
        let turns = Vec::from_iter(content.turns);
        let turn_records = turns
            .chunks(MAX_RECORD_ENTRIES)
            .map(|chunk| ForgottenTurnsRecord {
                turns: chunk.iter().copied().collect(),
                ..Default::default()
            });

        let folder = format!("{FORGOTTEN_TURNS_FOLDER}/{}", bucketed_path(cause));
        let mut records = CatalogRecords::new();
        for record in message_records.chain(copied_records).chain(turn_records) {
            let text = to_pretty_json(&record)?;
            let name = &blake3::hash(text.as_bytes()).to_hex()[..RECORD_NAME_DIGITS];
            records.insert(format!("{folder}/{name}"), text);
        }
        Ok(records)
    }
}
