//! The session table: one row for each session, with the metadata that listing, filtering and
//! ranking need without opening the archive.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::label_changes::IndexedLabelChange;
use super::numbers::{PerProject, PerSession, ProjectNumber, SessionNumber};
use super::origin::TextOrigin;
use crate::archive::{CopyLocation, DivergedCopy, Oid, ProjectTips};
use crate::config::IndexSettings;
use crate::model::{Labels, MemoryFile, NoteState, Project, SessionKey, SessionKind};

/// All indexed sessions and projects. It is saved with postcard, so the order of the fields in
/// this file's types is part of the cache format, and their names are not.
#[derive(Serialize, Deserialize)]
pub struct SessionTable {
    /// The settings that the index was built with.
    pub(super) settings: IndexSettings,
    /// The archive commits that the index reflects.
    pub(super) tips: ProjectTips,
    #[serde(with = "crate::util::files::as_json")]
    pub(super) projects: Vec<Project>,
    /// A passage refers to its session by position here, so a removed row leaves a `None`.
    pub(super) rows: PerSession<Option<SessionRow>>,
    /// The copies of each session that has several, or that its agent continues under another id.
    pub(super) copies: BTreeMap<SessionKey, Vec<IndexedCopy>>,
    /// The label changes of all sessions, sorted by session and then by age. They have no rows.
    pub(super) label_changes: Vec<IndexedLabelChange>,
    /// A message for each part of the archive that could not be read.
    pub(super) read_errors: Vec<String>,
}

impl SessionTable {
    pub fn new(settings: IndexSettings) -> Self {
        Self {
            settings,
            tips: ProjectTips::new(),
            projects: Vec::new(),
            rows: PerSession(Vec::new()),
            copies: BTreeMap::new(),
            label_changes: Vec::new(),
            read_errors: Vec::new(),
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

    /// Returns the projects that are still in the archive.
    pub fn archived_projects(&self) -> impl Iterator<Item = (ProjectNumber, &Project)> {
        let projects = self.all_projects();
        projects.filter(|(_, project)| self.tips.contains_key(&project.id))
    }

    /// Returns a vector that holds each project's own number.
    pub fn project_numbers(&self) -> PerProject<ProjectNumber> {
        PerProject((0..self.projects.len()).map(ProjectNumber).collect())
    }

    /// Computes a value from each project.
    pub fn map_projects<T>(&self, compute: impl FnMut(&Project) -> T) -> PerProject<T> {
        PerProject(self.projects.iter().map(compute).collect())
    }

    /// Returns the commit of each repository that the index reflects.
    pub fn indexed_tips(&self) -> &ProjectTips {
        &self.tips
    }

    /// Returns a session's copies, or nothing if it has only one, stored under its own id.
    pub fn copies_of(&self, key: &SessionKey) -> &[IndexedCopy] {
        self.copies.get(key).map_or(&[], Vec::as_slice)
    }

    /// Returns the copies that [`Self::copies_of`] lists, for all sessions together.
    pub fn all_copies(&self) -> impl Iterator<Item = &IndexedCopy> {
        self.copies.values().flatten()
    }

    /// Describes the parts of the archive that could not be read while indexing.
    pub fn read_errors(&self) -> &[String] {
        &self.read_errors
    }

    /// Adds a project, or replaces the one with the same id, and returns its number.
    pub(super) fn insert_project(&mut self, project: Project) -> ProjectNumber {
        match self
            .projects
            .iter()
            .position(|known| known.id == project.id)
        {
            Some(position) => {
                self.projects[position] = project;
                ProjectNumber(position)
            }
            None => {
                self.projects.push(project);
                ProjectNumber(self.projects.len() - 1)
            }
        }
    }

    /// Records a session's copies, unless it has just one and its row says all there is to know.
    pub(super) fn set_copies(&mut self, key: SessionKey, copies: Vec<IndexedCopy>) {
        let has_other_id = copies.iter().any(|copy| copy.location.native_id.is_some());
        if copies.len() > 1 || has_other_id {
            self.copies.insert(key, copies);
        } else {
            self.copies.remove(&key);
        }
    }
}

/// One archived copy of a session.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct IndexedCopy {
    pub project: ProjectNumber,
    /// The copy's folder within the project's repository.
    pub location: CopyLocation,
    /// The git tree of that folder.
    pub tree: Oid,
}

/// The metadata of one session, as it is listed and searched.
#[derive(Clone, Serialize, Deserialize)]
pub struct SessionRow {
    pub key: SessionKey,
    /// The project whose repository holds the session, before projects are grouped.
    pub project: ProjectNumber,
    /// The git tree of the copy that was indexed.
    pub tree: Oid,
    pub kind: SessionKind,
    /// The id of the session that this fork, subagent or note came from.
    pub parent: Option<String>,
    /// The parent's agent, if it differs from this session's.
    pub parent_agent: Option<String>,
    /// Set if this is a copy of the parent that has diverged, and is shown as a fork of it.
    pub diverged_copy: Option<DivergedCopy>,
    /// Set if the session is a note.
    pub note_state: Option<NoteState>,
    /// Set if the session holds the versions of a memory or plan file.
    pub memory_file: Option<MemoryFile>,
    pub title: String,
    pub labels: Labels,
    /// The working directory in which the session started.
    pub directory: String,
    /// Every directory that the session visited, since an exclusion may name any of them.
    pub directories: Vec<String>,
    pub branches: Vec<String>,
    pub machine: String,
    #[serde(with = "jiff::fmt::serde::timestamp::millisecond::required")]
    pub started: Timestamp,
    #[serde(with = "jiff::fmt::serde::timestamp::millisecond::required")]
    pub updated: Timestamp,
    /// The number of turns.
    #[serde(rename = "turns")]
    pub turn_count: usize,
    pub totals: SessionTotals,
    pub(super) tail: SessionTail,
}

impl SessionRow {
    /// Returns the title as lists show it, with the session's star, name and tags.
    pub fn labelled_title(&self) -> String {
        self.labels.decorate(&self.title)
    }

    /// Returns whether this is a memory or plan file, which must not pass for work.
    pub fn is_memory_file(&self) -> bool {
        self.memory_file.is_some()
    }

    /// For a memory or plan file, returns whether the turn at this position is an old version.
    pub fn is_old_version(&self, turn: usize) -> Option<bool> {
        self.is_memory_file().then_some(turn + 1 < self.turn_count)
    }

    /// Returns the word for this session's turns.
    pub fn turn_noun(&self) -> &'static str {
        if self.is_memory_file() {
            "version"
        } else {
            "turn"
        }
    }

    /// Names the turn at this position, as in `turn 3`, or for a file `old version 3`.
    pub fn turn_label(&self, turn: usize) -> String {
        let noun = match self.is_old_version(turn) {
            None => "turn",
            Some(true) => "old version",
            Some(false) => "latest version",
        };
        format!("{noun} {}", turn + 1)
    }

    pub fn parent_key(&self) -> Option<SessionKey> {
        let agent = self.parent_agent.as_ref().unwrap_or(&self.key.agent);
        Some(SessionKey::new(agent, self.parent.as_ref()?))
    }

    /// Returns the key under which the session is archived. A diverged copy has its parent's.
    pub fn archived_key(&self) -> SessionKey {
        let parent = self.diverged_copy.as_ref().and_then(|_| self.parent_key());
        parent.unwrap_or_else(|| self.key.clone())
    }
}

/// How much a session contains.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct SessionTotals {
    pub messages: usize,
    /// One bit for each [`TextOrigin`] that occurs among the messages.
    origin_bits: u16,
    /// The size of the indexed conversation text.
    pub conversation: TextSize,
    /// The size of the indexed tool calls and outputs.
    pub tools: TextSize,
}

impl SessionTotals {
    /// Returns whether the session has a message of this kind, whether or not it was indexed.
    pub fn has_origin(&self, origin: TextOrigin) -> bool {
        self.origin_bits & (1 << origin as u16) != 0
    }

    pub(super) fn add_origin(&mut self, origin: TextOrigin) {
        self.origin_bits |= 1 << origin as u16;
    }
}

/// An amount of indexed text.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct TextSize {
    pub passages: u32,
    pub bytes: u64,
}

/// The last part of a session's last turn. When the session grows, only this part and what
/// follows it are indexed again.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct SessionTail {
    pub turn: usize,
    pub part: usize,
    /// A hash of everything before the part. If it changes, the whole session is indexed again.
    pub hash_before: u64,
    /// The totals of everything before the part.
    pub totals_before: SessionTotals,
}
