//! Joins the copies of a note that several machines changed between syncs, so that it stays one
//! note. The result depends only on the copies, so every machine arrives at the same.

use std::collections::{BTreeMap, VecDeque};

use anyhow::{Context, Result};

use super::entry::normalize_tags;
use super::writer::{NoteCopy, NoteWriter};
use crate::app::App;
use crate::archive::{
    ArchiveLock, CopyLocation, SessionCopy, SessionDraft, Turn, reconcile_copies,
};
use crate::model::{ProjectId, SessionKey};
use crate::privacy::Purpose;
use crate::redact::Redactor;

/// Gives this machine a copy with all turns of each note whose copies have diverged, and returns
/// those new copies. A note that cannot be read is left for `deja verify` to report.
pub fn merge_diverged_notes(app: &App, lock: &ArchiveLock) -> Result<Vec<NoteCopy>> {
    let writer = NoteWriter::open(app)?;
    let mut merged = Vec::new();
    for copies in writer.copies.values().filter(|copies| copies.len() > 1) {
        // Text from a project that is not synced must not move into one that is.
        let mut groups: BTreeMap<Option<&ProjectId>, Vec<&NoteCopy>> = BTreeMap::new();
        for copy in copies {
            let project = &writer.projects[&copy.project];
            let is_private = app.exclusions.excludes_project(Purpose::Sync, project);
            let group = groups.entry(is_private.then_some(&copy.project));
            group.or_default().push(copy);
        }
        for group in groups.values() {
            let key = &group[0].location.key;
            if let Ok(diverged) = distinct_copies(app, key, group)
                && diverged.len() > 1
            {
                let copy = write_merged_copy(app, lock, &writer, &group[0].project, &diverged)
                    .with_context(|| format!("cannot merge the copies of note {}", key.id))?;
                merged.push(copy);
            }
        }
    }
    Ok(merged)
}

/// Opens the copies, and keeps those that have a turn which the others lack.
fn distinct_copies(app: &App, key: &SessionKey, copies: &[&NoteCopy]) -> Result<Vec<SessionCopy>> {
    let open = |copy: &&NoteCopy| {
        SessionCopy::open(
            app.archive.open_session(&copy.project, copy.tree)?,
            copy.tree,
        )
    };
    let opened = copies.iter().map(open).collect::<Result<Vec<_>>>()?;
    let shown = reconcile_copies(key, &opened)?;
    let is_shown = |index: &usize| shown.iter().any(|(shown, _)| shown == index);
    let distinct = opened.into_iter().enumerate();
    let distinct = distinct.filter(|(index, _)| is_shown(index));
    Ok(distinct.map(|(_, copy)| copy).collect())
}

/// Writes the merged note as this machine's copy.
fn write_merged_copy(
    app: &App,
    lock: &ArchiveLock,
    writer: &NoteWriter,
    project: &ProjectId,
    copies: &[SessionCopy],
) -> Result<NoteCopy> {
    let lists: Vec<Vec<_>> = copies
        .iter()
        .map(|copy| copy.turns.iter().map(TurnIdentity::of).collect())
        .collect();
    let merged = interleave(&lists);

    let spool = app.archive.new_spool(lock)?;
    let mut draft = SessionDraft::new(None, spool.new_staging())?;
    // The text was redacted when it was saved, and must keep its hash.
    let unchanged = Redactor::new(false);
    let mut turns = Vec::new();
    for source in &merged {
        let copy = &copies[source.list];
        let mut turn = copy.turns[source.position].clone();
        for part in &mut turn.parts {
            let text = copy.stored.read_content(part.content)?;
            part.content = draft.add_content(&unchanged.redact_json(&text))?;
        }
        turns.push(turn);
    }

    // The copy with the last turn has the last word on the note's state and title.
    let last_word = &copies[merged.last().context("it has no turns")?.list];
    let mut session = last_word.stored.session()?;
    let mut note = session.note.take().unwrap_or_default();
    for copy in copies {
        let theirs = copy.stored.session()?;
        session.started = session.started.min(theirs.started);
        note.tags.extend(theirs.note.unwrap_or_default().tags);
    }
    note.tags = normalize_tags(&note.tags);
    session.note = Some(note);
    draft.set_turns_from(0, turns)?;
    draft.set_session(&session)?;
    let (tree, objects) = draft.finish()?;

    let location = CopyLocation::local(session.key());
    let (trees, message) = ([(location.clone(), tree)], "Merge the copies of a note");
    app.archive
        .commit_sessions(lock, &writer.projects[project], &trees, objects, message)?;
    Ok(NoteCopy {
        location,
        project: project.clone(),
        tree,
    })
}

/// Identifies a turn of a note in every copy, and orders turns by their time.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct TurnIdentity {
    nanosecond: Option<i128>,
    /// Two machines can make different changes at the same instant.
    hashes: Vec<[u8; 32]>,
}

impl TurnIdentity {
    fn of(turn: &Turn) -> Self {
        let hashes = turn.parts.iter().map(|part| *part.content.hash.as_bytes());
        Self {
            nanosecond: turn.key.trim_start_matches('t').parse().ok(),
            hashes: hashes.collect(),
        }
    }
}

/// Says where an item of the merged list comes from.
struct ItemSource {
    list: usize,
    position: usize,
}

/// Merges lists by always taking the lowest item that comes next in any of them. Each list keeps its
/// own order, so a change follows those that its machine had seen, whatever the clocks said.
fn interleave<T: Ord>(lists: &[Vec<T>]) -> Vec<ItemSource> {
    let mut remaining: Vec<VecDeque<_>> = lists
        .iter()
        .map(|list| list.iter().enumerate().collect())
        .collect();
    let mut merged = Vec::new();
    loop {
        let heads = remaining.iter().enumerate().filter_map(|(list, items)| {
            let &(position, item) = items.front()?;
            Some((item, ItemSource { list, position }))
        });
        // An item that another list has further back waits for it, so that it is taken only once.
        let must_wait = |item: &T| {
            let mut later_items = remaining.iter().flat_map(|items| items.iter().skip(1));
            later_items.any(|(_, later)| *later == item)
        };
        let Some((next, source)) = heads.min_by_key(|(item, _)| (must_wait(item), *item)) else {
            return merged;
        };
        for items in &mut remaining {
            items.pop_front_if(|(_, item)| *item == next);
        }
        merged.push(source);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn merge(lists: &[Vec<u8>]) -> Vec<u8> {
        let item = |source: ItemSource| lists[source.list][source.position];
        interleave(lists).into_iter().map(item).collect()
    }

    #[test]
    fn a_change_with_a_slow_clock_follows_what_its_machine_had_seen() {
        assert_eq!(merge(&[vec![5, 7, 2], vec![5, 6]]), [5, 6, 7, 2]);
        assert_eq!(merge(&[vec![5, 2], vec![5, 7, 2]]), [5, 7, 2]);
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn the_merge_contains_each_list_whatever_their_order(
            mut lists in prop::collection::vec(prop::collection::vec(0..8_u8, 0..6), 2..4),
        ) {
            let merged = merge(&lists);
            for list in &lists {
                let mut rest = merged.iter();
                prop_assert!(list.iter().all(|item| rest.any(|other| other == item)));
            }
            lists.reverse();
            prop_assert_eq!(merge(&lists), merged);
        }
    }
}
