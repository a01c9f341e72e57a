//! Rewrites one copy of a session without its forgotten turns and scrubbed strings. Everything else
//! is kept, including files that this version does not know.

use anyhow::Result;

use super::draft::SessionDraft;
use super::git::{ObjectSpool, Oid, Repo, StagedObjects};
use super::headline::recompute_headline;
use super::layout::{RebuildInfo, Turn};
use super::removal_rules::{RemovalRules, TombstoneState};
use super::scrub_copy::CopyScrubber;
use super::stored_session::StoredSession;
use crate::model::Session;
use crate::redact::Redactor;

/// What the removal rules do to one copy of a session.
pub enum RewriteOutcome<'s> {
    Unchanged,
    /// Nothing of the copy may be kept.
    Removed,
    /// The copy has this new tree, which needs these new objects.
    Rewritten(Oid, StagedObjects<'s>),
}

/// Applies the removal rules to the copy whose tree is `tree`. Looking for scrubbed strings reads
/// every object, so it is done only if `scrub` is set.
pub fn rewrite_session<'s>(
    repo: Repo,
    tree: Oid,
    rules: &RemovalRules,
    scrub: bool,
    spool: &'s ObjectSpool,
) -> Result<RewriteOutcome<'s>> {
    let stored = StoredSession::open(repo, tree)?;
    let original = stored.session()?;
    let is_detached = match rules.tombstone_for(&original) {
        Some((TombstoneState::Forgotten, _)) => return Ok(RewriteOutcome::Removed),
        other => other.is_some(),
    };
    if !is_detached && !scrub {
        return Ok(RewriteOutcome::Unchanged);
    }
    let redactor = Redactor::new(false).with_scrubs(if scrub { &rules.scrubs } else { &[] });
    let mut draft = SessionDraft::new(Some(&stored), spool.new_staging())?;
    let mut session = original.clone();
    let mut turns = stored.turns()?;
    let original_turn_count = turns.len();
    let mut rebuild_info = stored.rebuild_info()?;

    if is_detached {
        remove_inherited_content(&mut session, &mut turns, &mut rebuild_info, &mut draft)?;
        if turns.is_empty() {
            return Ok(RewriteOutcome::Removed);
        }
    }
    if turns.len() < original_turn_count {
        session.headline = recompute_headline(&stored, &turns, &redactor)?;
    }
    if scrub {
        let mut scrubber = CopyScrubber::new(&stored, &redactor, &mut draft);
        scrubber.scrub(&mut session, &mut turns, rebuild_info)?;
    }
    if session != original {
        draft.set_session(&session)?;
    }
    if !turns.is_empty() {
        draft.replace_all_turns(turns)?;
    }
    let (new_tree, objects) = draft.finish()?;
    if new_tree == tree {
        return Ok(RewriteOutcome::Unchanged);
    }
    Ok(RewriteOutcome::Rewritten(new_tree, objects))
}

/// Removes everything that a fork has from its forgotten parent.
fn remove_inherited_content(
    session: &mut Session,
    turns: &mut Vec<Turn>,
    rebuild_info: &mut Option<RebuildInfo>,
    draft: &mut SessionDraft,
) -> Result<()> {
    if let Some(rebuild_info) = rebuild_info {
        let base_turns = turns.iter().take(rebuild_info.base_turns);
        rebuild_info.base_turns = base_turns.filter(|turn| !turn.flags.is_inherited).count();
        draft.set_rebuild_info(rebuild_info)?;
    }
    turns.retain(|turn| !turn.flags.is_inherited);
    // The agent's own files begin with the inherited turns, and a fork's title is its parent's.
    draft.remove_native_files();
    session.title = None;
    Ok(())
}
