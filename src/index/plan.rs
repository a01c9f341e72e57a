//! Works out which sessions must be indexed or deleted to make the index match the archive.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Context, Result};
use rayon::prelude::*;

use super::index_session::IndexJob;
use super::numbers::{ProjectNumber, SessionNumber};
use super::table::{IndexedCopy, SessionRow, SessionTable};
use crate::archive::{
    Archive, CopyLocation, DivergedCopy, ProjectContents, ProjectTips, SessionCopy,
    reconcile_copies,
};
use crate::model::SessionKey;

/// The archived copies of some sessions. A session that has left the archive has an empty list.
type CopiesBySession = BTreeMap<SessionKey, Vec<IndexedCopy>>;

/// The work that brings the index up to date.
#[derive(Default)]
pub struct UpdatePlan {
    /// The sessions whose passages must be deleted before the jobs run.
    pub deletions: Vec<SessionNumber>,
    /// The sessions that have left the archive. They are among the deletions too.
    pub removed: HashSet<SessionNumber>,
    pub jobs: Vec<IndexJob>,
}

/// Compares the table with the archive at `tips`. This also updates everything in the table
/// except the rows, which are known only once the jobs have run.
pub fn plan_update(archive: &Archive, table: &mut SessionTable, tips: &ProjectTips) -> UpdatePlan {
    let ArchiveChanges {
        sessions: mut changed,
        relabelled,
    } = read_archive_changes(archive, table, tips);
    changed.retain(|key, copies| table.copies.get(key) != Some(copies));
    let mut unclaimed_rows: HashMap<_, _> = changed
        .keys()
        .filter_map(|key| find_row(table, key))
        .chain(table.rows_where(|_, summary| summary.is_diverged_copy()))
        .filter(|(_, row)| changed.contains_key(&row.archived_key()))
        .map(|(number, row)| (row.key.clone(), number))
        .collect();

    // Sessions are indexed project by project. If their numbers rise in the same order, a search
    // walks its per-session arrays from start to end, which avoids cache misses.
    let mut changed = Vec::from_iter(changed);
    changed.sort_by_key(|(_, copies)| copies.first().map(|copy| copy.project));

    let mut plan = UpdatePlan::default();
    let mut next_number = table.number_count();
    for (archived_key, copies) in changed {
        let shown =
            copies_to_show(archive, table, &archived_key, &copies).unwrap_or_else(|error| {
                table.read_errors.push(format!("{error:#}"));
                vec![(0, None)]
            });
        for (position, diverged_copy) in shown {
            let id = diverged_copy
                .as_ref()
                .map_or(&archived_key.id, |copy| &copy.fork_id);
            let key = SessionKey::new(&archived_key.agent, id);
            let number = unclaimed_rows.remove(&key).unwrap_or_else(|| {
                next_number += 1;
                SessionNumber(next_number - 1)
            });
            plan.add_if_changed(table, number, key, &copies[position], diverged_copy);
        }
        table.set_copies(archived_key, copies);
    }
    // No copy in the archive corresponds to the remaining rows.
    for number in unclaimed_rows.into_values() {
        plan.removed.insert(number);
        plan.deletions.push(number);
    }
    plan.add_relabelled(table, &relabelled);
    table.tips.clone_from(tips);
    table.grouping_stamp = None;
    table.erase_departed_projects();
    plan
}

fn find_row<'t>(
    table: &'t SessionTable,
    key: &SessionKey,
) -> Option<(SessionNumber, &'t SessionRow)> {
    let number = table.find(key)?;
    Some((number, table.row(number)?))
}

impl UpdatePlan {
    /// Adds a job that indexes `copy` as row `number`, unless that row already describes it.
    fn add_if_changed(
        &mut self,
        table: &SessionTable,
        number: SessionNumber,
        key: SessionKey,
        copy: &IndexedCopy,
        diverged_copy: Option<DivergedCopy>,
    ) {
        let mut row = table.row(number);
        // The point of divergence decides which turns are inherited, so index them all again.
        if row.is_some_and(|row| row.diverged_copy != diverged_copy) {
            self.deletions.push(number);
            row = None;
        }
        if row.is_none_or(|row| (row.project, row.tree) != (copy.project, copy.tree)) {
            self.jobs.push(IndexJob {
                number,
                label_changes: table.label_changes_of(&key).to_vec(),
                key,
                project: copy.project,
                tree: copy.tree,
                diverged_copy,
                previous_tail: row.map(|row| row.tail),
            });
        }
    }

    /// Adds a job for each session of which only the labels have changed. It redoes just the tail.
    fn add_relabelled(&mut self, table: &SessionTable, relabelled: &HashSet<SessionKey>) {
        let planned: HashSet<_> = self.jobs.iter().map(|job| job.number).collect();
        for (number, row) in relabelled.iter().filter_map(|key| find_row(table, key)) {
            if !planned.contains(&number) && !self.removed.contains(&number) {
                self.jobs.push(IndexJob {
                    number,
                    key: row.key.clone(),
                    project: row.project,
                    tree: row.tree,
                    diverged_copy: row.diverged_copy.clone(),
                    previous_tail: Some(row.tail),
                    label_changes: table.label_changes_of(&row.key).to_vec(),
                });
            }
        }
    }
}

/// What may have changed in the archive since it was last indexed.
struct ArchiveChanges {
    /// All copies of every session that is, or was, in a repository that has changed.
    sessions: CopiesBySession,
    /// The sessions that have gained or lost a label change.
    relabelled: HashSet<SessionKey>,
}

/// Lists the repositories that have changed, and updates the table's projects and label changes.
fn read_archive_changes(
    archive: &Archive,
    table: &mut SessionTable,
    tips: &ProjectTips,
) -> ArchiveChanges {
    let repositories = read_changed_repositories(archive, table, tips);
    // A repository that was cloned or restored may hold sessions that have been forgotten since.
    let rules = archive.removal_rules().unwrap_or_default();

    let is_removed = |number: &ProjectNumber| !tips.contains_key(table.project_id(*number));
    let mut changed_projects: HashSet<_> = table.project_numbers().filter(is_removed).collect();
    let mut sessions = CopiesBySession::new();
    let mut label_copies = Vec::new();
    for contents in repositories {
        let inserted = contents
            .and_then(|contents| Ok((table.insert_project(contents.project)?, contents.sessions)));
        let (project, archived_sessions) = match inserted {
            Ok(inserted) => inserted,
            Err(error) => {
                table.read_errors.push(format!("{error:#}"));
                continue;
            }
        };
        changed_projects.insert(project);
        for (location, tree) in archived_sessions {
            if !rules.is_forgotten(&location.key) {
                let copies = match location.key.is_label_change() {
                    true => &mut label_copies,
                    false => sessions
                        .entry(location.key.clone())
                        .or_insert_with(|| Vec::with_capacity(1)),
                };
                copies.push(IndexedCopy {
                    project,
                    location,
                    tree,
                });
            }
        }
    }
    merge_indexed_copies(&mut sessions, table, &changed_projects);

    // Project numbers differ between machines. Sorting by id breaks ties alike on all of them.
    for copies in sessions.values_mut() {
        copies.sort_by_key(|copy| (table.project_id(copy.project), copy.location.clone()));
    }
    ArchiveChanges {
        sessions,
        relabelled: table.replace_label_changes(archive, &changed_projects, &label_copies),
    }
}

/// Lists, in parallel, the repositories whose tips differ from those last indexed.
fn read_changed_repositories(
    archive: &Archive,
    table: &SessionTable,
    tips: &ProjectTips,
) -> Vec<Result<ProjectContents>> {
    let changed: Vec<_> = tips
        .iter()
        .filter(|(id, tip)| table.tips.get(id) != Some(tip))
        .collect();
    changed
        .into_par_iter()
        .map(|(id, tip)| archive.project_contents(id, tip.clone().map_err(anyhow::Error::msg)?))
        .collect()
}

/// Completes `sessions` from the table. It gains the sessions that have left a changed
/// repository, and the copies that its sessions have in unchanged repositories.
fn merge_indexed_copies(
    sessions: &mut CopiesBySession,
    table: &SessionTable,
    changed_projects: &HashSet<ProjectNumber>,
) {
    let is_in_changed_project = |project: ProjectNumber| changed_projects.contains(&project);
    let rows_elsewhere = sessions
        .keys()
        .filter_map(|key| find_row(table, key))
        .filter(|(_, row)| !is_in_changed_project(row.project));
    let single_copies = table
        .rows_where(|_, summary| is_in_changed_project(summary.project()))
        .chain(rows_elsewhere)
        .filter(|(_, row)| !table.copies.contains_key(&row.archived_key()))
        .map(|(_, row)| IndexedCopy {
            project: row.project,
            location: CopyLocation::local(row.key.clone()),
            tree: row.tree,
        });
    let (outdated, unchanged): (Vec<_>, Vec<_>) = single_copies
        .chain(table.all_copies().cloned())
        .partition(|copy| is_in_changed_project(copy.project));
    for copy in outdated {
        sessions.entry(copy.location.key).or_default();
    }
    for copy in unchanged {
        if let Some(copies) = sessions.get_mut(&copy.location.key) {
            copies.push(copy);
        }
    }
}

/// Returns the positions in `copies` of those that get a row. The first is the session itself,
/// and each other has diverged from it.
fn copies_to_show(
    archive: &Archive,
    table: &SessionTable,
    key: &SessionKey,
    copies: &[IndexedCopy],
) -> Result<Vec<(usize, Option<DivergedCopy>)>> {
    match copies {
        [] => return Ok(Vec::new()),
        [_] => return Ok(vec![(0, None)]),
        _ => {}
    }
    let open = |copy: &IndexedCopy| {
        let stored = archive.open_session(table.project_id(copy.project), copy.tree)?;
        SessionCopy::open(stored, copy.tree)
    };
    let opened = copies.iter().map(open).collect::<Result<Vec<_>>>();
    opened
        .and_then(|opened| reconcile_copies(key, &opened))
        .with_context(|| format!("session {key}"))
}
