//! Records in the archive that an unmarked fork is a fork, and which of its messages are copies.

use std::collections::BTreeMap;

use anyhow::Result;

use super::fork_candidates::ForkCandidates;
use super::unmarked_forks::{UnmarkedFork, find_new_forks};
use crate::app::App;
use crate::archive::{
    Archive, ArchiveLock, ObjectSpool, Oid, SessionDraft, StagedObjects, StoredSession,
};
use crate::model::{ProjectId, SessionKey, SessionKind};
use crate::util::text::pluralize;

/// Links this machine's unmarked forks to their parents, and returns their native keys. Their token
/// counts and headlines still include the copies until their sources are read again.
pub fn link_new_forks(app: &App, lock: &ArchiveLock) -> Result<Vec<SessionKey>> {
    let archive = &app.archive;
    let tips = archive.tips()?;
    let mut candidates = ForkCandidates::load(&app.env);
    if !candidates.update(archive, &tips) {
        return Ok(Vec::new());
    }
    let mut by_project: BTreeMap<ProjectId, Vec<UnmarkedFork>> = BTreeMap::new();
    for fork in find_new_forks(archive, &candidates) {
        // Only the machine that writes a copy may change it.
        if fork.location.machine.is_none() {
            let forks = by_project.entry(fork.project.clone()).or_default();
            forks.push(fork);
        }
    }

    let mut linked = Vec::new();
    for (id, tip) in &tips {
        if let (Some(forks), Ok(tip)) = (by_project.remove(id), tip) {
            linked.extend(link_in_project(archive, lock, id, *tip, forks)?);
        }
    }
    // A link changes how a copy opens. The next search would take that copy for a new one, and could
    // then mistake its own later fork for the original.
    if !linked.is_empty() {
        candidates.update(archive, &archive.tips()?);
    }
    candidates.save(&app.env)?;
    Ok(linked)
}

/// Links one project's forks in one commit, and returns their native keys.
fn link_in_project(
    archive: &Archive,
    lock: &ArchiveLock,
    id: &ProjectId,
    tip: Oid,
    forks: Vec<UnmarkedFork>,
) -> Result<Vec<SessionKey>> {
    let rules = archive.removal_rules()?;
    let spool = archive.new_spool(lock)?;
    let mut objects = spool.new_staging();
    let mut trees = Vec::new();
    for fork in forks {
        let stored = archive.open_session(id, fork.tree)?;
        // A purge would remove the turns that this marks in a fork of a forgotten session.
        if rules.tombstone_for(&stored.session()?).is_some() {
            continue;
        }
        let (tree, new_objects) = stage_linked_copy(&stored, &fork, &spool)?;
        objects.append(new_objects);
        trees.push((fork.location, tree));
    }
    if !trees.is_empty() {
        let project = archive.project_contents(id, tip)?.project;
        let message = format!("Link {}", pluralize(trees.len(), "fork"));
        archive.commit_sessions(lock, &project, &trees, objects, &message)?;
    }
    Ok(Vec::from_iter(
        trees.iter().map(|(location, _)| location.native_key()),
    ))
}

fn stage_linked_copy<'s>(
    stored: &StoredSession,
    fork: &UnmarkedFork,
    spool: &'s ObjectSpool,
) -> Result<(Oid, StagedObjects<'s>)> {
    let mut session = stored.session()?;
    let mut turns = stored.turns()?;
    // An earlier link is replaced, because it was wrong or this parent has more of the messages.
    for turn in turns.iter_mut().filter(|turn| turn.copied_messages > 0) {
        (session.kind, session.parent) = (SessionKind::Main, None);
        turn.flags.is_inherited = false;
    }
    if let Some(parent) = &fork.parent {
        session.link_to_parent(parent);
    }
    for (turn, &count) in turns.iter_mut().zip(&fork.copied_counts) {
        turn.mark_copied(count);
    }
    let mut draft = SessionDraft::new(Some(stored), spool.new_staging())?;
    draft.set_session(&session)?;
    draft.set_turns_from(0, turns)?;
    draft.finish()
}
