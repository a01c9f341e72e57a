//! Works out which sessions the index must take in or drop to match the archive.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Context, Result};
use rayon::prelude::*;

use super::numbers::{ProjectNumber, SessionNumber};
use super::session::IndexJob;
use super::table::{IndexedCopy, SessionTable};
use crate::archive::{
    Archive, CopyLocation, DivergedCopy, ProjectContents, ProjectTips, SessionCopy,
    reconcile_copies,
};
use crate::model::SessionKey;

/// The sessions to index, and the rows whose passages must go first.
pub fn plan(
    archive: &Archive,
    table: &mut SessionTable,
    tips: &ProjectTips,
) -> (Vec<IndexJob>, Vec<SessionNumber>) {
    let mut changed = changed_sessions(archive, table, tips);
    changed.retain(|key, copies| table.copies.get(key) != Some(copies));
    let rows = table.all_rows();
    let rows = rows.filter(|(_, row)| changed.contains_key(&row.archived_key()));
    let mut old: HashMap<_, _> = rows.map(|(at, row)| (row.key.clone(), at)).collect();

    let (mut jobs, mut removed) = (Vec::new(), Vec::new());
    for (key, copies) in changed {
        let shown = shown(archive, table, &key, &copies).unwrap_or_else(|error| {
            table.problems.push(format!("{error:#}"));
            vec![(0, None)]
        });
        for (at, parting) in shown {
            let IndexedCopy { project, tree, .. } = copies[at];
            let id = parting.as_ref().map_or(&key.id, |parting| &parting.fork_id);
            let key = SessionKey::new(&key.agent, id);
            let number = old.remove(&key).unwrap_or_else(|| table.rows.push(None));
            let row = table.row(number);
            if row.is_some_and(|row| row.diverged_copy != parting) {
                removed.push(number);
            }
            let row = row.filter(|row| row.diverged_copy == parting);
            if row.is_none_or(|row| (row.project, row.tree) != (project, tree)) {
                let tail = row.map(|row| row.tail);
                jobs.push(IndexJob {
                    number,
                    key,
                    project,
                    tree,
                    parting,
                    tail,
                });
            }
        }
        match copies.len() > 1 || copies.iter().any(|held| held.slot.native_id.is_some()) {
            true => table.copies.insert(key, copies),
            false => table.copies.remove(&key),
        };
    }
    for number in old.into_values() {
        table.rows[number] = None;
        removed.push(number);
    }
    table.tips.clone_from(tips);
    (jobs, removed)
}

/// All copies of every session that is, or was, in a repository that has changed.
fn changed_sessions(
    archive: &Archive,
    table: &mut SessionTable,
    tips: &ProjectTips,
) -> BTreeMap<SessionKey, Vec<IndexedCopy>> {
    let moved: Vec<_> = tips
        .iter()
        .filter(|(id, tip)| table.tips.get(id) != Some(tip))
        .collect();
    let read = |(id, tip): (_, &Result<_, String>)| {
        archive.project_contents(id, tip.clone().map_err(anyhow::Error::msg)?)
    };
    let moved: Vec<_> = moved.into_par_iter().map(read).collect();
    // A repository that was cloned or restored may hold what has been forgotten since.
    let rules = archive.removal_rules().unwrap_or_default();

    let gone = table
        .all_projects()
        .filter(|(_, project)| !tips.contains_key(&project.id));
    let mut replaced: HashSet<ProjectNumber> = gone.map(|(number, _)| number).collect();
    let mut sessions: BTreeMap<SessionKey, Vec<IndexedCopy>> = BTreeMap::new();
    for contents in moved {
        match contents {
            Ok(ProjectContents {
                project,
                sessions: slots,
            }) => {
                let known = table.projects.iter().position(|p| p.id == project.id);
                let at = known.unwrap_or(table.projects.len());
                table
                    .projects
                    .splice(at..at + usize::from(known.is_some()), [project]);
                replaced.insert(ProjectNumber(at));
                for (slot, tree) in slots
                    .into_iter()
                    .filter(|(slot, _)| !rules.is_forgotten(&slot.key))
                {
                    sessions
                        .entry(slot.key.clone())
                        .or_default()
                        .push(IndexedCopy {
                            project: ProjectNumber(at),
                            slot,
                            tree,
                        });
                }
            }
            Err(error) => table.problems.push(format!("{error:#}")),
        }
    }

    let sole = table
        .all_rows()
        .map(|(_, row)| row)
        .filter(|row| !table.copies.contains_key(&row.archived_key()));
    let sole = sole.map(|row| IndexedCopy {
        project: row.project,
        slot: CopyLocation::local(row.key.clone()),
        tree: row.tree,
    });
    let (stale, kept): (Vec<_>, Vec<_>) = sole
        .chain(table.all_copies().cloned())
        .partition(|held| replaced.contains(&held.project));
    for held in stale {
        sessions.entry(held.slot.key).or_default();
    }
    for held in kept {
        if let Some(copies) = sessions.get_mut(&held.slot.key) {
            copies.push(held);
        }
    }
    // By the repository's id, so that a tie between equal copies falls alike on every machine.
    for copies in sessions.values_mut() {
        copies.sort_by_key(|held| (&table.project(held.project).id, held.slot.clone()));
    }
    sessions
}

fn shown(
    archive: &Archive,
    table: &SessionTable,
    key: &SessionKey,
    copies: &[IndexedCopy],
) -> Result<Vec<(usize, Option<DivergedCopy>)>> {
    if copies.len() < 2 {
        return Ok(copies.iter().map(|_| (0, None)).collect());
    }
    let open = |held: &IndexedCopy| {
        SessionCopy::open(
            archive.open_session(&table.project(held.project).id, held.tree)?,
            held.tree,
        )
    };
    let copies = copies.iter().map(open).collect::<Result<Vec<_>>>();
    copies
        .and_then(|copies| reconcile_copies(key, &copies))
        .with_context(|| format!("session {key}"))
}
