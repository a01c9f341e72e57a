//! The rules for what must stay out of the archive: tombstones for forgotten sessions, and
//! fingerprints of their turns and of scrubbed strings.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::catalog::{CatalogRecords, parse_record};
use super::forgotten_turns::{
    FORGOTTEN_TURNS_FOLDER, ForgottenTurns, ForgottenTurnsRecord, RemovedContent,
};
use super::layout::{bucketed_path, to_pretty_json, unescape_name};
use super::root::Archive;
use super::scrub_run::{SCRUB_RUNS_FOLDER, ScrubRun, combine_rules};
use crate::model::{Session, SessionKey, SessionKind};
use crate::redact::{ScrubFingerprint, ScrubRule};

pub(super) const TOMBSTONES_FOLDER: &str = "tombstones";
pub(super) const SCRUBS_FOLDER: &str = "scrubs";
const DIGEST_DIGITS: usize = 32;

/// What a tombstone says about its session. When two tombstones have the same counter, the later
/// variant wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TombstoneState {
    /// The user has undone the forget, so the session may be archived again.
    Lifted,
    /// The session is a fork of a forgotten one, and keeps only its own turns.
    #[serde(rename = "severed")]
    Detached,
    /// The session must not be in the archive.
    Forgotten,
}

/// The catalog record that a session was forgotten, detached or allowed again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tombstone {
    /// The counter goes up with each change. Between machines, the higher one wins.
    pub counter: u64,
    pub state: TombstoneState,
    pub time: Timestamp,
    /// The forgotten session that led to this tombstone. The tombstone applies only while that
    /// session is forgotten.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<SessionKey>,
}

impl Tombstone {
    /// Returns a value that is higher for the tombstone that wins. It compares the counter, then
    /// the state, and then prefers a tombstone without a cause.
    pub(super) fn precedence(&self) -> (i128, u8) {
        (
            self.counter.into(),
            self.state as u8 * 2 + u8::from(self.cause.is_none()),
        )
    }
}

/// All tombstones and scrub rules in the catalog.
#[derive(Default)]
pub struct RemovalRules {
    pub tombstones: BTreeMap<SessionKey, Tombstone>,
    /// What the user has scrubbed.
    pub scrubs: Vec<ScrubRule>,
    /// The ids of the catalog's [`ScrubRun`] records.
    scrub_run_ids: Vec<String>,
    /// Fingerprints by which copies of forgotten turns are recognised.
    pub forgotten_turns: ForgottenTurns,
    /// A hash of the rules as they were read, which changes whenever a rule does.
    pub digest: String,
}

impl Archive {
    /// Reads the rules from the catalog.
    pub fn removal_rules(&self) -> Result<RemovalRules> {
        RemovalRules::from_records(&self.catalog_records(is_rules_folder)?)
    }
}

fn is_rules_folder(name: &str) -> bool {
    name == TOMBSTONES_FOLDER || name == FORGOTTEN_TURNS_FOLDER || is_scrub_folder(name)
}

pub(super) fn is_scrub_folder(name: &str) -> bool {
    name == SCRUBS_FOLDER || name == SCRUB_RUNS_FOLDER
}

impl RemovalRules {
    /// Collects the rules among these records of a catalog.
    pub fn from_records(records: &CatalogRecords) -> Result<Self> {
        let mut rules = Self::default();
        let mut hasher = blake3::Hasher::new();
        let (mut fingerprints, mut runs) = (Vec::new(), Vec::<ScrubRun>::new());
        let mut removed: BTreeMap<_, RemovedContent> = BTreeMap::new();
        for (path, text) in records {
            if !path.split('/').next().is_some_and(is_rules_folder) {
                continue;
            }
            hasher.update(path.as_bytes()).update(text.as_bytes());
            match path.split('/').collect::<Vec<_>>()[..] {
                [TOMBSTONES_FOLDER, agent, _, id] => {
                    let key = SessionKey::new(unescape_name(agent), unescape_name(id));
                    rules.tombstones.insert(key, parse_record(path, text)?);
                }
                [SCRUBS_FOLDER, _] => fingerprints.push(parse_record(path, text)?),
                [SCRUB_RUNS_FOLDER, id] => {
                    runs.push(parse_record(path, text)?);
                    rules.scrub_run_ids.push(id.to_owned());
                }
                [FORGOTTEN_TURNS_FOLDER, agent, _, id, _] => {
                    let cause = SessionKey::new(unescape_name(agent), unescape_name(id));
                    let content = ForgottenTurnsRecord::parse(path, text)?;
                    removed.entry(cause).or_default().extend(content);
                }
                _ => {}
            }
        }
        rules.scrubs = combine_rules(fingerprints, runs);
        rules.forgotten_turns = ForgottenTurns::new(removed, |cause| rules.is_forgotten(cause));
        rules.digest = hasher.finalize().to_hex()[..DIGEST_DIGITS].to_owned();
        Ok(rules)
    }

    pub fn is_empty(&self) -> bool {
        self.tombstones.is_empty() && self.scrubs.is_empty()
    }

    /// Iterates over the fingerprints of the scrubbed strings.
    pub fn fingerprints(&self) -> impl Iterator<Item = &ScrubFingerprint> {
        self.scrubs.iter().filter_map(|rule| match rule {
            ScrubRule::String(fingerprint) => Some(fingerprint),
            ScrubRule::Patch(_) => None,
        })
    }

    /// Returns the ids of the scrub rules and runs. Whatever has not been searched since one of them
    /// was added must be searched again.
    pub fn scrub_ids(&self) -> BTreeSet<String> {
        let rule_ids = self.fingerprints().map(ScrubFingerprint::id);
        rule_ids.chain(self.scrub_run_ids.iter().cloned()).collect()
    }

    /// Returns the state of the session's own tombstone, if one applies, and the key of the session
    /// that the user forgot.
    pub fn own_tombstone<'a>(
        &'a self,
        key: &'a SessionKey,
    ) -> Option<(TombstoneState, &'a SessionKey)> {
        let tombstone = self
            .tombstones
            .get(key)
            .filter(|tombstone| tombstone.state != TombstoneState::Lifted)?;
        let is_still_forgotten = |cause| {
            self.tombstones
                .get(cause)
                .is_some_and(|cause_tombstone| cause_tombstone.state == TombstoneState::Forgotten)
        };
        let cause = tombstone.cause.as_ref();
        cause
            .is_none_or(is_still_forgotten)
            .then(|| (tombstone.state, cause.unwrap_or(key)))
    }

    /// Returns whether the key alone shows that a session is forgotten. An id of the form
    /// `<session>:<subagent>` is forgotten together with `<session>`.
    pub fn is_forgotten(&self, key: &SessionKey) -> bool {
        let has_forgotten_state = |key: &SessionKey| {
            matches!(
                self.own_tombstone(key),
                Some((TombstoneState::Forgotten, _))
            )
        };
        !self.tombstones.is_empty()
            && (has_forgotten_state(key)
                || key
                    .owning_session()
                    .is_some_and(|owner| has_forgotten_state(&owner)))
    }

    /// Returns the state that applies to a session through its own tombstone or its parent's, and
    /// the key of the session that the user forgot.
    ///
    /// Subagents and notes are forgotten with their parent. Any other child is detached from it.
    /// A label change is forgotten with the session that it labels.
    pub fn tombstone_for(&self, session: &Session) -> Option<(TombstoneState, SessionKey)> {
        let look_up = |key: SessionKey| {
            let (state, cause) = self.own_tombstone(&key)?;
            Some((state, cause.clone()))
        };
        let key = session.key();
        let is_part_of_parent = session.kind == SessionKind::Subagent
            || key.owning_session().is_some()
            || session.note.is_some();
        let parent = session.parent_key().or(key.owning_session());
        let from_parent = parent.and_then(look_up).map(|(state, cause)| match state {
            TombstoneState::Forgotten if is_part_of_parent => (state, cause),
            _ => (TombstoneState::Detached, cause),
        });
        let from_labelled = (session.labels.as_ref())
            .and_then(|change| look_up(change.session.clone()))
            .filter(|(state, _)| *state == TombstoneState::Forgotten);
        let inherited = from_parent.into_iter().chain(from_labelled);
        let candidates = inherited.chain(look_up(key));
        candidates.max_by_key(|(state, _)| *state as u8)
    }

    /// Gives a session a tombstone that overrides its previous one. The tombstone is also added to
    /// `records`, which the caller must commit.
    pub fn add_tombstone(
        &mut self,
        key: SessionKey,
        (state, cause): (TombstoneState, Option<SessionKey>),
        time: Timestamp,
        records: &mut CatalogRecords,
    ) -> Result<()> {
        let counter = self
            .tombstones
            .get(&key)
            .map_or(1, |last| last.counter.saturating_add(1));
        let tombstone = Tombstone {
            counter,
            state,
            time,
            cause,
        };
        let path = format!("{TOMBSTONES_FOLDER}/{}", bucketed_path(&key));
        records.insert(path, to_pretty_json(&tombstone)?);
        self.tombstones.insert(key, tombstone);
        Ok(())
    }
}
