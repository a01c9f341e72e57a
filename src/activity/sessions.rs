//! Chooses the sessions that count as work, and reads their outlines in parallel.

use anyhow::{Context, Result};
use foldhash::{HashMap, HashSet};
use jiff::Timestamp;
use rayon::prelude::*;
use serde::Serialize;

use crate::history::{History, SessionFilter};
use crate::index::SessionRow;
use crate::model::{SessionKey, SessionKind};
use crate::outline::{Outline, RequestKind, TurnOutline};

/// This many stored parts are read besides those of the period, to follow the todo list and to
/// learn what "go on" refers to. It keeps a session of several months as cheap as a short one.
const CONTEXT_PARTS: usize = 100;
/// This bounds the walk up from a subagent, in case imported sessions form a cycle.
const MAX_SUBAGENT_DEPTH: usize = 16;

/// Identifies a session in a report.
#[derive(Clone, Serialize)]
pub struct SessionRef<'h> {
    #[serde(skip)]
    pub row: &'h SessionRow,
    #[serde(flatten)]
    pub key: &'h SessionKey,
    pub short_id: String,
    pub project: &'h str,
    pub branch: Option<&'h str>,
}

/// The sessions in which work was done, and the outlines of those that have been read.
pub(super) struct Sessions<'h> {
    pub history: &'h History<'h>,
    rows: HashMap<&'h SessionKey, &'h SessionRow>,
    outlines: HashMap<&'h SessionKey, Outline>,
}

impl<'h> Sessions<'h> {
    pub fn new(history: &'h History<'h>) -> Result<Self> {
        let rows = history.list(&SessionFilter {
            include_subagents: true,
            ..SessionFilter::default()
        })?;
        let work = rows.into_iter().filter(|row| row.note_state.is_none());
        Ok(Self {
            history,
            rows: work.map(|row| (&row.key, row)).collect(),
            outlines: HashMap::default(),
        })
    }

    /// Returns every session, in no particular order.
    pub fn all(&self) -> impl Iterator<Item = &'h SessionRow> {
        self.rows.values().copied()
    }

    /// Returns the sessions that pass the filter, the latest first. A subagent that passes stands
    /// for the session that started it.
    pub fn select(&self, filter: &SessionFilter) -> Result<Vec<&'h SessionRow>> {
        let mut rows = self.history.list(&SessionFilter {
            include_subagents: true,
            ..filter.clone()
        })?;
        rows.retain(|row| self.rows.contains_key(&row.key));
        let mut seen = HashSet::default();
        let owners = rows.into_iter().map(|row| self.owner(row));
        Ok(owners.filter(|&row| seen.insert(&row.key)).collect())
    }

    pub fn parent(&self, row: &SessionRow) -> Option<&'h SessionRow> {
        self.rows.get(&row.parent_key()?).copied()
    }

    /// Returns the session for which a subagent worked. Any other session is its own owner.
    pub fn owner(&self, mut row: &'h SessionRow) -> &'h SessionRow {
        for _ in 0..MAX_SUBAGENT_DEPTH {
            match self.parent(row) {
                Some(parent) if row.kind == SessionKind::Subagent => row = parent,
                _ => break,
            }
        }
        row
    }

    /// Reads the sessions that are not read yet: their turns from `since` on, or else their ends.
    pub fn read(&mut self, rows: &[&'h SessionRow], since: Option<Timestamp>) -> Result<()> {
        let mut unread = rows.to_vec();
        unread.retain(|row| !self.outlines.contains_key(&row.key));
        unread.sort_by_key(|&row| &row.key);
        unread.dedup_by_key(|&mut row| &row.key);
        let history = self.history;
        let read_one = |&row: &&'h SessionRow| {
            let outline = match since {
                Some(since) => Outline::read_since(history, row, since, CONTEXT_PARTS),
                None => Outline::read_end(history, row, CONTEXT_PARTS),
            };
            let mut outline = outline.with_context(|| format!("cannot read {}", row.key))?;
            outline.turns.retain(|turn| !is_local_command(turn));
            Ok((&row.key, outline))
        };
        // Sessions differ greatly in size, so each is a job of its own.
        let outlines = unread.par_iter().with_max_len(1).map(read_one);
        self.outlines.extend(outlines.collect::<Result<Vec<_>>>()?);
        Ok(())
    }

    /// Returns `None` if the session has not been read.
    pub fn outline(&self, row: &SessionRow) -> Option<&Outline> {
        self.outlines.get(&row.key)
    }

    pub fn reference(&self, row: &'h SessionRow) -> SessionRef<'h> {
        SessionRef {
            row,
            key: &row.key,
            short_id: self.history.short_id(row),
            project: self.history.project_name(row),
            branch: named_branches(row).next_back(),
        }
    }
}

/// Returns a session's branches in order of first use, without a detached `HEAD`.
pub(super) fn named_branches(row: &SessionRow) -> impl DoubleEndedIterator<Item = &str> {
    let branches = row.branches.iter().map(String::as_str);
    branches.filter(|branch| *branch != "HEAD")
}

/// Returns the names of the projects that a filter allows, or `None` if it allows all.
pub(super) fn project_names<'h>(
    history: &'h History,
    filter: &SessionFilter,
) -> Option<Vec<&'h str>> {
    let projects = filter.projects.as_ref()?.iter();
    let mut names = Vec::from_iter(projects.map(|&project| history.name_of_project(project)));
    names.sort_unstable();
    Some(names)
}

/// Returns whether a turn is a command such as `/clear`, which the model never answers.
fn is_local_command(turn: &TurnOutline) -> bool {
    let mut request = turn.request.iter();
    request.any(|request| request.kind == RequestKind::Command) && !turn.has_response()
}
