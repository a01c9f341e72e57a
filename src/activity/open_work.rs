//! Finds the open items of sessions, without those that a fork or a later session dealt with.

use anyhow::Result;
use foldhash::HashMap;
use jiff::Timestamp;
use rayon::prelude::*;

use super::sessions::{Sessions, named_branches};
use crate::index::{ProjectNumber, SessionRow};
use crate::model::SessionKind;
use crate::outline::{LaterWork, OpenItem, Outline, TurnOutline};

/// Besides the sessions of a report, this many that follow each on its branch are read.
const MAX_FOLLOWERS: usize = 4;
/// Unrelated pieces of work share these branches.
const SHARED_BRANCHES: &[&str] = &["main", "master", "trunk", "develop", "dev"];

/// What one session has left open.
#[derive(Default)]
pub(super) struct OpenWork {
    pub items: Vec<OpenItem>,
    /// How many sessions have started on the same topic branch since. They may have done the work.
    pub later_sessions: usize,
}

impl<'h> Sessions<'h> {
    /// Returns the open work of each of `rows`, which must have been read.
    pub fn open_work(&mut self, rows: &[&'h SessionRow]) -> Result<Vec<OpenWork>> {
        let history = self.history;
        let mut by_project: HashMap<ProjectNumber, Vec<&SessionRow>> = HashMap::default();
        let mut all = Vec::from_iter(self.all().filter(|row| row.kind != SessionKind::Subagent));
        all.sort_by_key(|&row| (row.started, &row.key));
        for &row in &all {
            let project = history.project_of(row);
            by_project.entry(project).or_default().push(row);
        }
        let neighbours = |row: &SessionRow| {
            let rows = by_project.get(&history.project_of(row));
            rows.map_or(&[][..], Vec::as_slice)
        };
        let forks = Vec::from_iter(all.into_iter().filter(|row| row.kind == SessionKind::Fork));

        let own_items = |row: &&SessionRow| self.outline(row).map(Outline::open_items);
        let items: Vec<_> = rows.par_iter().map(own_items).collect();
        let mut related = Vec::new();
        for (&row, items) in rows.iter().zip(&items) {
            if items.as_ref().is_some_and(|items| !items.is_empty()) {
                related.extend(followers(row, neighbours(row)).take(MAX_FOLLOWERS));
                related.extend(forks_of(row, &forks));
                related.extend(self.parent(row));
            }
        }
        self.read(&related, None)?;

        let remaining = |(&row, items): (&&'h SessionRow, Option<Vec<OpenItem>>)| {
            let mut items = items.unwrap_or_default();
            items.retain(|item| {
                !self.belongs_to_relative(row, item, &forks)
                    && !self.is_followed_up(row, item, neighbours(row))
            });
            let later = followers(row, neighbours(row)).filter(|other| other.started > row.updated);
            let is_relevant = !items.is_empty() && is_on_topic_branch(row);
            OpenWork {
                items,
                later_sessions: if is_relevant { later.count() } else { 0 },
            }
        };
        Ok(rows.par_iter().zip(items).map(remaining).collect())
    }

    /// Returns whether a fork has carried the item on, or the parent knows better how it stands.
    fn belongs_to_relative(
        &self,
        row: &SessionRow,
        item: &OpenItem,
        forks: &[&'h SessionRow],
    ) -> bool {
        let Some(outline) = self.outline(row) else {
            return false;
        };
        let Some(turn) = outline.turn(item.turn) else {
            return false;
        };
        let mut fork_outlines = forks_of(row, forks).filter_map(|fork| self.outline(fork));
        if fork_outlines.any(|fork| goes_on_from(fork, turn)) {
            return true;
        }
        let parent = self.parent(row).and_then(|parent| self.outline(parent));
        let Some(parent) = parent.filter(|_| turn.is_inherited) else {
            return false;
        };
        let is_handed_to_fork = |other: &OpenItem| {
            let turn = parent.turn(other.turn);
            other.text == item.text && turn.is_some_and(|turn| goes_on_from(outline, turn))
        };
        !parent.open_items().iter().any(is_handed_to_fork)
    }

    fn is_followed_up(
        &self,
        row: &SessionRow,
        item: &OpenItem,
        neighbours: &[&SessionRow],
    ) -> bool {
        let Some(outline) = self.outline(row) else {
            return false;
        };
        let left_at = outline.turn(item.turn).and_then(|turn| turn.ended);
        let left_at = left_at.unwrap_or(row.updated);
        let mut later = LaterWork {
            in_project: Vec::new(),
            on_branch: Vec::new(),
            is_topic_branch: is_on_topic_branch(row),
        };
        for &other in neighbours {
            if other.updated <= left_at || other.key == row.key {
                continue;
            }
            let turns = self
                .outline(other)
                .into_iter()
                .flat_map(|other| &other.turns);
            let is_later = |turn: &&TurnOutline| {
                !turn.is_inherited && turn.ended.unwrap_or(other.updated) > left_at
            };
            let turns = Vec::from_iter(turns.filter(is_later));
            if shares_branch(row, other) {
                later.on_branch.extend(&turns);
            }
            later.in_project.extend(turns);
        }
        outline.is_followed_up(item, &later)
    }
}

/// Returns whether a fork has turns of its own, and left its parent at or after `turn`.
fn goes_on_from(fork: &Outline, turn: &TurnOutline) -> bool {
    let Some(first_own) = fork.turns.iter().find(|turn| !turn.is_inherited) else {
        return false;
    };
    // A fork that starts from a summary, or within a turn, has no such turn to compare.
    let last_inherited = fork.turns.iter().rfind(|turn| turn.is_inherited);
    let left_at: Option<Timestamp> = match last_inherited {
        Some(inherited) if first_own.copied_until.is_none() => inherited.started,
        _ => first_own.started,
    };
    match left_at.zip(turn.started) {
        Some((left_at, started)) => left_at >= started,
        None => first_own.number > turn.number,
    }
}

fn forks_of<'h>(
    row: &SessionRow,
    forks: &[&'h SessionRow],
) -> impl Iterator<Item = &'h SessionRow> {
    let is_child = move |fork: &&SessionRow| {
        fork.parent.as_ref() == Some(&row.key.id) && fork.parent_key().as_ref() == Some(&row.key)
    };
    forks.iter().copied().filter(is_child)
}

/// Returns the sessions that were active on a session's branch after it, in order of their starts.
fn followers<'h>(
    row: &SessionRow,
    neighbours: &[&'h SessionRow],
) -> impl Iterator<Item = &'h SessionRow> {
    let follows =
        move |other: &&SessionRow| other.updated > row.updated && shares_branch(row, other);
    neighbours.iter().copied().filter(follows)
}

/// Returns whether `other` worked on the session's last branch. Where an agent records no branch,
/// the directory stands for it.
fn shares_branch(row: &SessionRow, other: &SessionRow) -> bool {
    match named_branches(row).next_back() {
        Some(branch) if named_branches(other).next().is_some() => {
            named_branches(other).any(|name| name == branch)
        }
        _ => row.directory == other.directory,
    }
}

fn is_on_topic_branch(row: &SessionRow) -> bool {
    let branch = named_branches(row).next_back();
    branch.is_some_and(|branch| !SHARED_BRANCHES.contains(&branch))
}
