//! One row for each session: what listing, filtering and ranking need without the archive.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::archive::{Oid, Tips};
use crate::config::Indexed;
use crate::model::{Kind, Project, SessionKey};

#[derive(Serialize, Deserialize)]
pub struct Table {
    pub settings: Indexed,
    /// The commits that the index reflects.
    pub tips: Tips,
    #[serde(with = "crate::files::as_json")]
    pub projects: Vec<Project>,
    /// A passage names its session by the position here, so a removed row leaves a gap.
    pub rows: Vec<Option<Row>>,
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
            problems: Vec::new(),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Row {
    pub key: SessionKey,
    /// A position in [`Table::projects`].
    pub project: usize,
    pub tree: Oid,
    pub kind: Kind,
    pub parent: Option<String>,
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
