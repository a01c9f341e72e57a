//! What must stay out of the archive for good: forgotten sessions and scrubbed strings.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::catalog::{CatalogRecords, parse_record};
use super::layout::{escape_name, unescape_name};
use super::{Archive, to_pretty_json};
use crate::model::{Session, SessionKey, SessionKind};
use crate::redact::ScrubFingerprint;

pub(super) const TOMBSTONES_FOLDER: &str = "tombstones";
pub(super) const SCRUBS_FOLDER: &str = "scrubs";

/// In the order in which they win a tie.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TombstoneState {
    Lifted,
    /// A fork of a forgotten session. It keeps its own turns only.
    #[serde(rename = "severed")]
    Detached,
    Forgotten,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tombstone {
    pub counter: u64,
    pub state: TombstoneState,
    pub time: Timestamp,
    /// The forgotten session that this one follows from. It holds for as long as that one does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<SessionKey>,
}

impl Tombstone {
    pub(super) fn precedence(&self) -> (i128, u8) {
        (
            self.counter.into(),
            self.state as u8 * 2 + u8::from(self.cause.is_none()),
        )
    }
}

#[derive(Default)]
pub struct RemovalRules {
    pub tombstones: BTreeMap<SessionKey, Tombstone>,
    pub scrubs: Vec<ScrubFingerprint>,
    /// Changes whenever a rule does.
    pub digest: String,
}

impl Archive {
    pub fn removal_rules(&self) -> Result<RemovalRules> {
        let (mut rules, mut hasher) = (RemovalRules::default(), blake3::Hasher::new());
        for (path, text) in
            self.catalog_records(|top| top == TOMBSTONES_FOLDER || top == SCRUBS_FOLDER)?
        {
            hasher.update(path.as_bytes()).update(text.as_bytes());
            match path.split('/').collect::<Vec<_>>()[..] {
                [TOMBSTONES_FOLDER, harness, _, id] => {
                    let key = SessionKey::new(unescape_name(harness), unescape_name(id));
                    rules.tombstones.insert(key, parse_record(&path, &text)?);
                }
                [SCRUBS_FOLDER, _] => rules.scrubs.push(parse_record(&path, &text)?),
                _ => {}
            }
        }
        rules.digest = hasher.finalize().to_hex()[..32].to_owned();
        Ok(rules)
    }
}

impl RemovalRules {
    pub fn is_empty(&self) -> bool {
        self.tombstones.is_empty() && self.scrubs.is_empty()
    }

    pub fn scrub_ids(&self) -> BTreeSet<String> {
        self.scrubs.iter().map(ScrubFingerprint::id).collect()
    }

    /// The session's own tombstone, if that holds, and the session that the user forgot.
    pub fn own_tombstone<'a>(
        &'a self,
        key: &'a SessionKey,
    ) -> Option<(TombstoneState, &'a SessionKey)> {
        let stone = self
            .tombstones
            .get(key)
            .filter(|stone| stone.state != TombstoneState::Lifted)?;
        let holds = |cause| {
            self.tombstones
                .get(cause)
                .is_some_and(|s| s.state == TombstoneState::Forgotten)
        };
        let cause = stone.cause.as_ref();
        cause
            .is_none_or(holds)
            .then(|| (stone.state, cause.unwrap_or(key)))
    }

    /// Goes by the key alone. An id of the form `<session>:<agent>` is part of that session.
    pub fn is_forgotten(&self, key: &SessionKey) -> bool {
        let forgotten = |key: &SessionKey| {
            matches!(
                self.own_tombstone(key),
                Some((TombstoneState::Forgotten, _))
            )
        };
        !self.tombstones.is_empty()
            && (forgotten(key) || key.owning_session().is_some_and(|o| forgotten(&o)))
    }

    /// What becomes of a session, for its own sake or its parent's, and which forget is the cause.
    pub fn tombstone_for(&self, session: &Session) -> Option<(TombstoneState, SessionKey)> {
        let of = |key: SessionKey| {
            self.own_tombstone(&key)
                .map(|(fate, cause)| (fate, cause.clone()))
        };
        let key = session.key();
        let is_inside = session.kind == SessionKind::Subagent
            || key.owning_session().is_some()
            || session.note.is_some();
        let inherited = session.parent_key().or(key.owning_session()).and_then(of);
        let inherited = inherited.map(|(fate, cause)| match (fate, is_inside) {
            (TombstoneState::Forgotten, true) => (fate, cause),
            _ => (TombstoneState::Detached, cause),
        });
        inherited
            .into_iter()
            .chain(of(key))
            .max_by_key(|(fate, _)| *fate as u8)
    }

    /// Puts a tombstone above the session's last one, here and among the `records` to commit.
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
        let stone = Tombstone {
            counter,
            state,
            time,
            cause,
        };
        let bucket = blake3::hash(key.id.as_bytes()).as_bytes()[0];
        let (harness, id) = (escape_name(&key.agent), escape_name(&key.id));
        records.insert(
            format!("{TOMBSTONES_FOLDER}/{harness}/{bucket:02x}/{id}"),
            to_pretty_json(&stone)?,
        );
        self.tombstones.insert(key, stone);
        Ok(())
    }

    pub fn scrub_record(fingerprint: &ScrubFingerprint) -> Result<CatalogRecords> {
        Ok([(
            format!("{SCRUBS_FOLDER}/{}", fingerprint.id()),
            to_pretty_json(fingerprint)?,
        )]
        .into())
    }
}
