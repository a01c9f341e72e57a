//! Works out which sessions the index must take in or drop to match the archive.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Context, Result};
use rayon::prelude::*;

use super::numbers::{ProjectNumber, SessionNumber};
use super::session::Job;
use super::table::{Held, Table};
use crate::archive::{Archive, Contents, Parting, SessionCopy, Slot, Tips, reconcile};
use crate::model::SessionKey;

/// The sessions to index, and the rows whose passages must go first.
pub fn plan(archive: &Archive, table: &mut Table, tips: &Tips) -> (Vec<Job>, Vec<SessionNumber>) {
    let mut changed = changed_sessions(archive, table, tips);
    changed.retain(|key, copies| table.copies.get(key) != Some(copies));
    let rows = table.all_rows();
    let rows = rows.filter(|(_, row)| changed.contains_key(&row.stored_key()));
    let mut old: HashMap<_, _> = rows.map(|(at, row)| (row.key.clone(), at)).collect();

    let (mut jobs, mut removed) = (Vec::new(), Vec::new());
    for (key, copies) in changed {
        let shown = shown(archive, table, &key, &copies).unwrap_or_else(|error| {
            table.problems.push(format!("{error:#}"));
            vec![(0, None)]
        });
        for (at, parting) in shown {
            let Held { project, tree, .. } = copies[at];
            let id = parting.as_ref().map_or(&key.id, |parting| &parting.id);
            let key = SessionKey::new(&key.harness, id);
            let number = old.remove(&key).unwrap_or_else(|| table.rows.push(None));
            let row = table.row(number);
            if row.is_some_and(|row| row.parting != parting) {
                removed.push(number);
            }
            let row = row.filter(|row| row.parting == parting);
            if row.is_none_or(|row| (row.project, row.tree) != (project, tree)) {
                let tail = row.map(|row| row.tail);
                jobs.push(Job {
                    number,
                    key,
                    project,
                    tree,
                    parting,
                    tail,
                });
            }
        }
        match copies.len() > 1 || copies.iter().any(|held| held.slot.native.is_some()) {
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
    table: &mut Table,
    tips: &Tips,
) -> BTreeMap<SessionKey, Vec<Held>> {
    let moved: Vec<_> = tips
        .iter()
        .filter(|(id, tip)| table.tips.get(id) != Some(tip))
        .collect();
    let read = |(id, tip): (_, &Result<_, String>)| {
        archive.contents(id, tip.clone().map_err(anyhow::Error::msg)?)
    };
    let moved: Vec<_> = moved.into_par_iter().map(read).collect();
    // A repository that was cloned or restored may hold what has been forgotten since.
    let rules = archive.rules().unwrap_or_default();

    let gone = table
        .all_projects()
        .filter(|(_, project)| !tips.contains_key(&project.id));
    let mut replaced: HashSet<ProjectNumber> = gone.map(|(number, _)| number).collect();
    let mut sessions: BTreeMap<SessionKey, Vec<Held>> = BTreeMap::new();
    for contents in moved {
        match contents {
            Ok(Contents {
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
                    .filter(|(slot, _)| !rules.forgets(&slot.key))
                {
                    sessions.entry(slot.key.clone()).or_default().push(Held {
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
        .filter(|row| !table.copies.contains_key(&row.stored_key()));
    let sole = sole.map(|row| Held {
        project: row.project,
        slot: Slot::own(row.key.clone()),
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
    table: &Table,
    key: &SessionKey,
    copies: &[Held],
) -> Result<Vec<(usize, Option<Parting>)>> {
    if copies.len() < 2 {
        return Ok(copies.iter().map(|_| (0, None)).collect());
    }
    let open = |held: &Held| {
        SessionCopy::open(
            archive.session(&table.project(held.project).id, held.tree)?,
            held.tree,
        )
    };
    let copies = copies.iter().map(open).collect::<Result<Vec<_>>>();
    copies
        .and_then(|copies| reconcile(key, &copies))
        .with_context(|| format!("session {key}"))
}
