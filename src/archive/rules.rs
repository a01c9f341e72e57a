//! What must stay out of the archive for good: forgotten sessions and scrubbed strings.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::catalog::{Records, parse};
use super::layout::{escape, unescape};
use super::{Archive, to_json};
use crate::model::{Kind, Session, SessionKey};
use crate::redact::Fingerprint;

pub(super) const TOMBSTONES: &str = "tombstones";
pub(super) const SCRUBS: &str = "scrubs";

/// In the order in which they win a tie.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    Lifted,
    /// A fork of a forgotten session. It keeps its own turns only.
    Severed,
    Forgotten,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tombstone {
    pub counter: u64,
    pub state: Fate,
    pub time: Timestamp,
    /// The forgotten session that this one follows from. It holds for as long as that one does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<SessionKey>,
}

impl Tombstone {
    pub(super) fn rank(&self) -> (i128, u8) {
        (
            self.counter.into(),
            self.state as u8 * 2 + u8::from(self.cause.is_none()),
        )
    }
}

#[derive(Default)]
pub struct Rules {
    pub tombstones: BTreeMap<SessionKey, Tombstone>,
    pub scrubs: Vec<Fingerprint>,
    /// Changes whenever a rule does.
    pub digest: String,
}

impl Archive {
    pub fn rules(&self) -> Result<Rules> {
        let (mut rules, mut hasher) = (Rules::default(), blake3::Hasher::new());
        for (path, text) in self.records(|top| top == TOMBSTONES || top == SCRUBS)? {
            hasher.update(path.as_bytes()).update(text.as_bytes());
            match path.split('/').collect::<Vec<_>>()[..] {
                [TOMBSTONES, harness, _, id] => {
                    let key = SessionKey::new(unescape(harness), unescape(id));
                    rules.tombstones.insert(key, parse(&path, &text)?);
                }
                [SCRUBS, _] => rules.scrubs.push(parse(&path, &text)?),
                _ => {}
            }
        }
        rules.digest = hasher.finalize().to_hex()[..32].to_owned();
        Ok(rules)
    }
}

impl Rules {
    pub fn is_empty(&self) -> bool {
        self.tombstones.is_empty() && self.scrubs.is_empty()
    }

    pub fn scrub_ids(&self) -> BTreeSet<String> {
        self.scrubs.iter().map(Fingerprint::id).collect()
    }

    /// The session's own tombstone, if that holds, and the session that the user forgot.
    pub fn recorded<'a>(&'a self, key: &'a SessionKey) -> Option<(Fate, &'a SessionKey)> {
        let stone = self
            .tombstones
            .get(key)
            .filter(|stone| stone.state != Fate::Lifted)?;
        let holds = |cause| {
            self.tombstones
                .get(cause)
                .is_some_and(|s| s.state == Fate::Forgotten)
        };
        let cause = stone.cause.as_ref();
        cause
            .is_none_or(holds)
            .then(|| (stone.state, cause.unwrap_or(key)))
    }

    /// Goes by the key alone. An id of the form `<session>:<agent>` is part of that session.
    pub fn forgets(&self, key: &SessionKey) -> bool {
        let forgotten = |key: &SessionKey| matches!(self.recorded(key), Some((Fate::Forgotten, _)));
        !self.tombstones.is_empty()
            && (forgotten(key) || key.owner().is_some_and(|o| forgotten(&o)))
    }

    /// What becomes of a session, for its own sake or its parent's, and which forget is the cause.
    pub fn judge(&self, session: &Session) -> Option<(Fate, SessionKey)> {
        let of = |key: SessionKey| {
            self.recorded(&key)
                .map(|(fate, cause)| (fate, cause.clone()))
        };
        let key = session.key();
        let is_inside =
            session.kind == Kind::Subagent || key.owner().is_some() || session.note.is_some();
        let inherited = session.parent_key().or(key.owner()).and_then(of);
        let inherited = inherited.map(|(fate, cause)| match (fate, is_inside) {
            (Fate::Forgotten, true) => (fate, cause),
            _ => (Fate::Severed, cause),
        });
        inherited
            .into_iter()
            .chain(of(key))
            .max_by_key(|(fate, _)| *fate as u8)
    }

    /// Puts a tombstone above the session's last one, here and among the `records` to commit.
    pub fn set(
        &mut self,
        key: SessionKey,
        (state, cause): (Fate, Option<SessionKey>),
        time: Timestamp,
        records: &mut Records,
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
        let (harness, id) = (escape(&key.harness), escape(&key.id));
        records.insert(
            format!("{TOMBSTONES}/{harness}/{bucket:02x}/{id}"),
            to_json(&stone)?,
        );
        self.tombstones.insert(key, stone);
        Ok(())
    }

    pub fn scrub_record(fingerprint: &Fingerprint) -> Result<Records> {
        Ok([(
            format!("{SCRUBS}/{}", fingerprint.id()),
            to_json(fingerprint)?,
        )]
        .into())
    }
}
