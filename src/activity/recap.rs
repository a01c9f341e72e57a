//! What happened in a period, by project and branch.

use std::cmp::Reverse;

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use serde::Serialize;

use super::period::Period;
use super::session_work::SessionWork;
use super::sessions::{Sessions, named_branches, project_names};
use crate::history::{History, SessionFilter};
use crate::index::SessionRow;
use crate::model::SessionKey;

#[derive(Serialize)]
pub struct Recap<'h> {
    #[serde(flatten)]
    pub period: Period,
    /// The names of the projects that were asked for, or `None` for all.
    pub scope: Option<Vec<&'h str>>,
    pub totals: RecapTotals,
    /// The projects, and the branches within each, have the most recently active first.
    pub projects: Vec<ProjectRecap<'h>>,
}

#[derive(Serialize)]
pub struct RecapTotals {
    pub sessions: usize,
    pub commits: usize,
    pub files: usize,
    pub open: usize,
}

#[derive(Serialize)]
pub struct ProjectRecap<'h> {
    pub name: &'h str,
    pub branches: Vec<BranchRecap<'h>>,
}

#[derive(Serialize)]
pub struct BranchRecap<'h> {
    pub name: Option<&'h str>,
    /// The sessions in the order in which they were first active in the period.
    pub sessions: Vec<SessionWork<'h>>,
}

impl<'h> Recap<'h> {
    /// Sums up the turns between the filter's `since` and `until`, by default those of a week.
    pub fn read(history: &'h History<'h>, filter: &SessionFilter) -> Result<Self> {
        let period = Period::of(filter)?;
        let mut work = read_work(history, filter, period)?;
        // Two forks of a session that is not archived both have its commits.
        work.sort_by_key(|work| (work.first_active, work.session.key));
        let mut commit_ids = HashSet::default();
        for work in &mut work {
            let project = work.session.project;
            work.commits
                .retain(|commit| commit_ids.insert((project, commit.id.clone())));
        }
        let files = work.iter().flat_map(|work| {
            let files = work.files.iter();
            files.map(|file| (work.session.project, file))
        });
        let totals = RecapTotals {
            sessions: work.len(),
            commits: commit_ids.len(),
            files: HashSet::from_iter(files).len(),
            open: work.iter().map(|work| work.open.len()).sum(),
        };
        Ok(Self {
            period,
            scope: project_names(history, filter),
            totals,
            projects: group_by_project(work),
        })
    }

    pub fn sessions(&self) -> impl Iterator<Item = &SessionWork<'h>> {
        let branches = self.projects.iter().flat_map(|project| &project.branches);
        branches.flat_map(|branch| &branch.sessions)
    }
}

fn read_work<'h>(
    history: &'h History<'h>,
    filter: &SessionFilter,
    period: Period,
) -> Result<Vec<SessionWork<'h>>> {
    let mut sessions = Sessions::new(history)?;
    let rows = sessions.select(&SessionFilter {
        since: Some(period.since),
        until: Some(period.end),
        ..filter.clone()
    })?;
    let mut subagents: HashMap<&SessionKey, Vec<&SessionRow>> =
        rows.iter().map(|&row| (&row.key, Vec::new())).collect();
    let is_active = |row: &&SessionRow| row.updated >= period.since && row.started < period.end;
    let mut active = Vec::from_iter(sessions.all().filter(is_active));
    active.sort_by_key(|&row| (row.started, &row.key));
    for row in active {
        let owner = &sessions.owner(row).key;
        if let Some(list) = subagents.get_mut(owner).filter(|_| *owner != row.key) {
            list.push(row);
        }
    }
    let needed = Vec::from_iter(rows.iter().chain(subagents.values().flatten()).copied());
    sessions.read(&needed, Some(period.since))?;

    let open_work = sessions.open_work(&rows)?;
    let work = rows.par_iter().zip(open_work).filter_map(|(&row, open)| {
        let mut work = sessions.work_in(period, row, &subagents[&row.key])?;
        work.open = open.items;
        work.open.retain(|item| item.turn <= work.last_turn);
        if let Some(wanted) = &filter.branch {
            work.session.branch = named_branches(row).find(|name| name == wanted);
        }
        Some(work)
    });
    Ok(work.collect())
}

fn group_by_project(mut work: Vec<SessionWork<'_>>) -> Vec<ProjectRecap<'_>> {
    work.sort_by_key(|work| Reverse(work.last_active));
    let mut projects: Vec<ProjectRecap> = Vec::new();
    for work in work {
        let (project, branch) = (work.session.project, work.session.branch);
        let new_project = ProjectRecap {
            name: project,
            branches: Vec::new(),
        };
        let project = find_or_push(&mut projects, |known| known.name == project, new_project);
        let new_branch = BranchRecap {
            name: branch,
            sessions: Vec::new(),
        };
        let group = find_or_push(
            &mut project.branches,
            |known| known.name == branch,
            new_branch,
        );
        group.sessions.push(work);
    }
    for branch in projects
        .iter_mut()
        .flat_map(|project| &mut project.branches)
    {
        branch.sessions.sort_by_key(|work| work.first_active);
    }
    projects
}

fn find_or_push<T>(list: &mut Vec<T>, is_wanted: impl Fn(&T) -> bool, new: T) -> &mut T {
    let position = list.iter().position(is_wanted).unwrap_or(list.len());
    if position == list.len() {
        list.push(new);
    }
    &mut list[position]
}
