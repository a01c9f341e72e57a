//! One row for each session: what listing, filtering and ranking need without the archive.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::archive::{Oid, Parting, Slot, Tips};
use crate::config::Indexed;
use crate::model::{Kind, Lifecycle, Project, SessionKey};

#[derive(Serialize, Deserialize)]
pub struct Table {
    pub settings: Indexed,
    /// The commits that the index reflects.
    pub tips: Tips,
    #[serde(with = "crate::util::files::as_json")]
    pub projects: Vec<Project>,
    /// A passage names its session by the position here, so a removed row leaves a gap.
    pub rows: Vec<Option<Row>>,
    /// The copies of the sessions that have several, or one under another native id.
    pub copies: BTreeMap<SessionKey, Vec<Held>>,
    /// Parts of the archive that could not be read.
    pub problems: Vec<String>,
}

impl Table {
    pub fn new(settings: Indexed) -> Self {
        Self {
            settings,
            tips: Tips::new(),
            projects: Vec::new(),
            rows: Vec::new(),
            copies: BTreeMap::new(),
            problems: Vec::new(),
        }
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Held {
    pub project: usize,
    pub slot: Slot,
    pub tree: Oid,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Row {
    pub key: SessionKey,
    /// A position in [`Table::projects`].
    pub project: usize,
    pub tree: Oid,
    pub kind: Kind,
    pub parent: Option<String>,
    pub parent_harness: Option<String>,
    /// Set for a copy of the parent that went its own way.
    pub parting: Option<Parting>,
    pub note: Option<Lifecycle>,
    pub title: String,
    pub directory: String,
    pub branches: Vec<String>,
    pub machine: String,
    #[serde(with = "jiff::fmt::serde::timestamp::millisecond::required")]
    pub started: Timestamp,
    #[serde(with = "jiff::fmt::serde::timestamp::millisecond::required")]
    pub updated: Timestamp,
    pub turns: usize,
    pub totals: Totals,
    pub(super) tail: Tail,
}

impl Row {
    pub fn parent_key(&self) -> Option<SessionKey> {
        let harness = self.parent_harness.as_ref().unwrap_or(&self.key.harness);
        Some(SessionKey::new(harness, self.parent.as_ref()?))
    }

    /// The key under which it is archived.
    pub fn stored_key(&self) -> SessionKey {
        let parent = self.parting.as_ref().and_then(|_| self.parent_key());
        parent.unwrap_or_else(|| self.key.clone())
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Totals {
    pub messages: usize,
    /// A bit for each [`super::Origin`] that occurs.
    pub origins: u16,
    pub speech: Extent,
    pub tools: Extent,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Extent {
    pub passages: u32,
    pub bytes: u64,
}

/// A session's last part. While it grows, only this and what follows is indexed again.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Tail {
    pub turn: usize,
    pub part: usize,
    /// Of everything before it.
    pub digest: u64,
    pub totals_before: Totals,
}
