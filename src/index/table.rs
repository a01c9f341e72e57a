//! One row for each session: what listing, filtering and ranking need without the archive.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::numbers::{PerProject, PerSession, ProjectNumber, SessionNumber};
use crate::archive::{CopyLocation, DivergedCopy, Oid, ProjectMerges, ProjectTips};
use crate::config::IndexSettings;
use crate::model::{NoteState, Project, SessionKey, SessionKind};

#[derive(Serialize, Deserialize)]
pub struct SessionTable {
    pub(super) settings: IndexSettings,
    /// The commits that the index reflects.
    pub(super) tips: ProjectTips,
    #[serde(with = "crate::util::files::as_json")]
    pub(super) projects: Vec<Project>,
    /// A passage names its session by the position here, so a removed row leaves a gap.
    pub(super) rows: PerSession<Option<SessionRow>>,
    /// The copies of the sessions that have several, or one under another native id.
    pub(super) copies: BTreeMap<SessionKey, Vec<IndexedCopy>>,
    /// Parts of the archive that could not be read.
    pub(super) problems: Vec<String>,
}

impl SessionTable {
    pub fn new(settings: IndexSettings) -> Self {
        Self {
            settings,
            tips: ProjectTips::new(),
            projects: Vec::new(),
            rows: PerSession(Vec::new()),
            copies: BTreeMap::new(),
            problems: Vec::new(),
        }
    }

    /// Returns `None` if the session has been removed.
    pub fn row(&self, number: SessionNumber) -> Option<&SessionRow> {
        self.rows.values().get(number.0)?.as_ref()
    }

    /// Returns every indexed session, including those that the user's settings hide.
    pub fn all_rows(&self) -> impl Iterator<Item = (SessionNumber, &SessionRow)> {
        let rows = self.rows.iter();
        rows.filter_map(|(number, row)| Some((number, row.as_ref()?)))
    }

    /// Returns a vector that holds `value` for every session.
    pub fn per_session<T: Clone>(&self, value: T) -> PerSession<T> {
        PerSession(vec![value; self.rows.values().len()])
    }

    /// Computes a value from each row. For a removed session, `compute` is given `None`.
    pub fn map_rows<T>(&self, compute: impl FnMut(Option<&SessionRow>) -> T) -> PerSession<T> {
        let rows = self.rows.values().iter().map(Option::as_ref);
        PerSession(rows.map(compute).collect())
    }

    pub fn project(&self, number: ProjectNumber) -> &Project {
        &self.projects[number.0]
    }

    /// Returns every project ever indexed, including those that have since left the archive.
    pub fn all_projects(&self) -> impl Iterator<Item = (ProjectNumber, &Project)> + Clone {
        let projects = self.projects.iter().enumerate();
        projects.map(|(position, project)| (ProjectNumber(position), project))
    }

    /// Computes a value from each project.
    pub fn map_projects<T>(&self, compute: impl FnMut(&Project) -> T) -> PerProject<T> {
        PerProject(self.projects.iter().map(compute).collect())
    }

    /// Groups the projects that are really one, and returns for each the one that leads its group.
    pub fn project_leaders(&self, merges: &ProjectMerges) -> PerProject<ProjectNumber> {
        let leaders = crate::project::group_projects(&self.projects, merges);
        PerProject(leaders.into_iter().map(ProjectNumber).collect())
    }

    /// Returns the commit of each repository that the index reflects.
    pub fn indexed_tips(&self) -> &ProjectTips {
        &self.tips
    }

    /// Returns a session's copies, or nothing if it has only one, stored under its own id.
    pub fn copies_of(&self, key: &SessionKey) -> &[IndexedCopy] {
        self.copies.get(key).map_or(&[], Vec::as_slice)
    }

    /// Returns what [`Self::copies_of`] does, for all sessions.
    pub fn all_copies(&self) -> impl Iterator<Item = &IndexedCopy> {
        self.copies.values().flatten()
    }

    /// Describes the parts of the archive that could not be read while indexing.
    pub fn read_errors(&self) -> &[String] {
        &self.problems
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct IndexedCopy {
    pub project: ProjectNumber,
    pub slot: CopyLocation,
    pub tree: Oid,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SessionRow {
    pub key: SessionKey,
    pub project: ProjectNumber,
    pub tree: Oid,
    pub kind: SessionKind,
    pub parent: Option<String>,
    #[serde(rename = "parent_harness")]
    pub parent_agent: Option<String>,
    /// Set for a copy of the parent that went its own way.
    #[serde(rename = "parting")]
    pub diverged_copy: Option<DivergedCopy>,
    #[serde(rename = "note")]
    pub note_state: Option<NoteState>,
    pub title: String,
    pub directory: String,
    pub branches: Vec<String>,
    pub machine: String,
    #[serde(with = "jiff::fmt::serde::timestamp::millisecond::required")]
    pub started: Timestamp,
    #[serde(with = "jiff::fmt::serde::timestamp::millisecond::required")]
    pub updated: Timestamp,
    pub turns: usize,
    pub totals: SessionTotals,
    pub(super) tail: SessionTail,
}

impl SessionRow {
    pub fn parent_key(&self) -> Option<SessionKey> {
        let harness = self.parent_agent.as_ref().unwrap_or(&self.key.agent);
        Some(SessionKey::new(harness, self.parent.as_ref()?))
    }

    /// The key under which it is archived.
    pub fn archived_key(&self) -> SessionKey {
        let parent = self.diverged_copy.as_ref().and_then(|_| self.parent_key());
        parent.unwrap_or_else(|| self.key.clone())
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct SessionTotals {
    pub messages: usize,
    /// A bit for each [`super::Origin`] that occurs.
    pub origins: u16,
    #[serde(rename = "speech")]
    pub conversation: TextSize,
    pub tools: TextSize,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct TextSize {
    pub passages: u32,
    pub bytes: u64,
}

/// A session's last part. While it grows, only this and what follows is indexed again.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct SessionTail {
    pub turn: usize,
    pub part: usize,
    /// Of everything before it.
    pub digest: u64,
    pub totals_before: SessionTotals,
}
