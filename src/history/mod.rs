//! The archived sessions as people see them: listed, filtered, and found by a short id.

mod filter;
mod ids;
mod transcript;

use std::cmp::Reverse;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::Path;
use std::sync::{Mutex, OnceLock, PoisonError};

use anyhow::{Result, bail};

pub use filter::{RoleFilter, SessionFilter};
pub use transcript::{Transcript, TranscriptMessage};

use crate::app::App;
use crate::archive::{Repo, StoredSession};
use crate::index::{Index, PerProject, PerSession, ProjectNumber, SessionNumber, SessionRow};
use crate::model::{NoteState, Project, SessionKey, SessionKind};
use crate::project::ProjectIdentity;

pub struct History<'a> {
    pub app: &'a App,
    pub index: Index,
    /// For each repository, the one that stands for its project.
    leaders: PerProject<ProjectNumber>,
    /// By row: it has turns, and is not excluded, tombstoned or withheld by the policy.
    visible: PerSession<bool>,
    shows_hidden: bool,
    repos: Mutex<HashMap<ProjectNumber, Repo>>,
    sorted_ids: OnceLock<Vec<SessionNumber>>,
    /// The state of the note made from each session that has one.
    promoted: OnceLock<HashMap<SessionKey, NoteState>>,
    keys: OnceLock<foldhash::HashSet<SessionKey>>,
}

impl<'a> History<'a> {
    pub fn new(deja: &'a App, index: Index) -> Result<Self> {
        let table = &index.table;
        let excluded = table.map_projects(|p| deja.is_project_excluded(p));
        let machine = (!deja.visibility.is_default()).then(|| deja.machine_name());
        let allowed = |row: &SessionRow| {
            let project = &table.project(row.project).name;
            let started_by = row
                .parent
                .as_deref()
                .filter(|_| row.kind == SessionKind::Subagent);
            !(excluded[row.project]
                || row.turns == 0
                || machine
                    .as_ref()
                    .is_some_and(|here| !deja.visibility.allows(row.machine == *here, project))
                || deja.exclusions.is_agent_excluded(&row.key.agent)
                || deja
                    .exclusions
                    .is_forgotten_by_deja_vu(&row.key, started_by)
                || row.diverged_copy.is_some()
                    && deja
                        .exclusions
                        .is_forgotten_by_deja_vu(&row.archived_key(), None))
        };
        let visible = table.map_rows(|row| row.is_some_and(allowed));
        Ok(Self {
            leaders: table.project_leaders(&deja.archive.project_merges()?),
            app: deja,
            visible,
            index,
            shows_hidden: false,
            repos: Mutex::default(),
            sorted_ids: OnceLock::new(),
            promoted: OnceLock::new(),
            keys: OnceLock::new(),
        })
    }

    /// Every session with its row's number, sub-agents included.
    pub fn rows(&self) -> impl Iterator<Item = (SessionNumber, &SessionRow)> {
        self.index
            .table
            .all_rows()
            .filter(|(number, _)| self.visible[*number])
    }

    pub fn row(&self, number: SessionNumber) -> Option<&SessionRow> {
        self.index.table.row(number)
    }

    /// The sessions that pass, newest first.
    pub fn list(&self, filter: &SessionFilter) -> Result<Vec<&SessionRow>> {
        Ok(self
            .numbered_list(filter)?
            .into_iter()
            .map(|(_, row)| row)
            .collect())
    }

    pub fn numbered_list(
        &self,
        filter: &SessionFilter,
    ) -> Result<Vec<(SessionNumber, &SessionRow)>> {
        let passing = self.passing(filter)?;
        let mut rows: Vec<_> = self.rows().filter(|(n, _)| passing[*n]).collect();
        rows.sort_by_key(|(_, row)| (Reverse(row.updated), &row.key));
        Ok(rows)
    }

    /// Shows excluded projects and agents too.
    pub fn with_hidden(mut self) -> Self {
        self.visible.values_mut().fill(true);
        Self {
            shows_hidden: true,
            ..self
        }
    }

    /// How the user has marked a note, or the session that one was made from.
    pub fn note_state(&self, row: &SessionRow) -> Option<NoteState> {
        let promoted = || {
            self.rows()
                .filter_map(|(_, note)| {
                    note.note_state
                        .and_then(|state| Some((note.parent_key()?, state)))
                })
                .collect()
        };
        row.note_state
            .or_else(|| self.promoted.get_or_init(promoted).get(&row.key).copied())
    }

    pub fn has_session(&self, key: &SessionKey) -> bool {
        let keys = || self.rows().map(|(_, row)| row.key.clone()).collect();
        self.keys.get_or_init(keys).contains(key)
    }

    /// Whether this is a fork whose parent is in the archive too.
    pub fn has_parent(&self, row: &SessionRow) -> bool {
        row.parent_key().is_some_and(|key| self.has_session(&key))
    }

    /// The id of the session that the agent continues under this one, which is usually the same.
    pub fn archived_id<'s>(&'s self, native: &'s str) -> &'s str {
        let mut slots = self.index.table.all_copies().map(|held| &held.slot);
        let rebuilt = slots.find(|slot| slot.native_id.as_deref() == Some(native));
        rebuilt.map_or(native, |slot| &slot.key.id)
    }

    pub fn open_session(&self, row: &SessionRow) -> Result<StoredSession> {
        let mut repos = self.repos.lock().unwrap_or_else(PoisonError::into_inner);
        let id = &self.index.table.project(row.project).id;
        let repo = match repos.entry(row.project) {
            Entry::Occupied(open) => open.get().clone(),
            Entry::Vacant(slot) => slot.insert(self.app.archive.open_repo(id)?).clone(),
        };
        drop(repos);
        Ok(StoredSession::open(repo, row.tree)?.with_divergence(row.diverged_copy.clone()))
    }

    /// The number of the project that a session belongs to, once repositories are grouped.
    pub fn project_of(&self, row: &SessionRow) -> ProjectNumber {
        self.leaders[row.project]
    }

    pub fn project_name(&self, row: &SessionRow) -> &str {
        &self.index.table.project(self.project_of(row)).name
    }

    /// Each project's repositories, the one that stands for it first.
    pub fn projects(&self) -> HashMap<ProjectNumber, Vec<&Project>> {
        let mut projects: HashMap<ProjectNumber, Vec<&Project>> = HashMap::new();
        for (at, project) in self.repositories() {
            let members = projects.entry(self.leaders[at]).or_default();
            members.insert(
                if self.leaders[at] == at {
                    0
                } else {
                    members.len()
                },
                project,
            );
        }
        projects
    }

    fn repositories(&self) -> impl Iterator<Item = (ProjectNumber, &Project)> + Clone {
        let table = &self.index.table;
        let present = |(_, p): &(ProjectNumber, &Project)| {
            table.indexed_tips().contains_key(&p.id)
                && (self.shows_hidden || !self.app.is_project_excluded(p))
        };
        table.all_projects().filter(present)
    }

    /// The project that a directory is part of, if it has any history.
    pub fn project_at(&self, directory: &Path) -> Option<ProjectNumber> {
        let clues =
            ProjectIdentity::of_directory(&self.app.env, &directory.to_string_lossy(), false);
        let known: Vec<_> = self.repositories().collect();
        let found = clues.find_project(known.iter().map(|(_, project)| *project))?;
        let (at, _) = known.iter().find(|(_, project)| project.id == found.id)?;
        Some(self.leaders[*at])
    }

    /// The projects that go by a name: an id, a directory, a whole name, or else part of one.
    pub fn projects_named(&self, name: &str) -> Vec<ProjectNumber> {
        let wanted = name.trim_end_matches('/').to_lowercase();
        let select = |test: &dyn Fn(&Project) -> bool| {
            let matching = self.repositories().filter(|(_, project)| test(project));
            let mut found: Vec<_> = matching.map(|(at, _)| self.leaders[at]).collect();
            found.sort_unstable();
            found.dedup();
            (!found.is_empty()).then_some(found)
        };
        let is_path = name.starts_with(['.', '/', '~']);
        let at_path = || self.project_at(&self.app.env.absolute_path(name.as_ref()));
        let ends = |alias: &String| alias.to_lowercase().ends_with(&format!("/{wanted}"));
        select(&|p| p.id.0 == wanted)
            .or_else(|| is_path.then(at_path).flatten().map(|found| vec![found]))
            .or_else(|| select(&|p| p.name.to_lowercase() == wanted))
            .or_else(|| select(&|p| p.paths.iter().chain(&p.remotes).any(ends)))
            .or_else(|| {
                select(&|p| p.name.to_lowercase().contains(&wanted) || p.id.0.starts_with(&wanted))
            })
            .unwrap_or_default()
    }

    pub fn find_project(&self, name: &str) -> Result<ProjectNumber> {
        match self.projects_named(name)[..] {
            [only] => Ok(only),
            [] => bail!("no project is called {name:?}; `deja project list` shows them"),
            ref many => {
                let ids: Vec<_> = many
                    .iter()
                    .map(|at| &*self.index.table.project(*at).id.0)
                    .collect();
                bail!(
                    "{name:?} fits several projects; use one of {}",
                    ids.join(", ")
                )
            }
        }
    }
}
