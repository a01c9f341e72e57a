//! Rewrites one copy of a session without its forgotten turns and scrubbed strings. Everything else
//! is kept, including files that this version does not know.

use anyhow::Result;

use super::detach_fork::{Detachment, trim_parts};
use super::draft::SessionDraft;
use super::git::{ObjectSpool, Oid, Repo, StagedObjects};
use super::removal_rules::{RemovalRules, TombstoneState};
use super::scrub_copy::CopyScrubber;
use super::stored_session::StoredSession;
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
    if let Some((TombstoneState::Forgotten, _)) = rules.tombstone_for(&original) {
        return Ok(RewriteOutcome::Removed);
    }
    let detachment = Detachment::find(&stored, &original, rules)?;
    if detachment.is_none() && !scrub {
        return Ok(RewriteOutcome::Unchanged);
    }
    let redactor = Redactor::new(false).with_scrubs(if scrub { &rules.scrubs } else { &[] });
    let mut draft = SessionDraft::new(Some(&stored), spool.new_staging())?;
    let mut session = original.clone();
    let mut turns = stored.turns()?;
    let mut rebuild_info = stored.rebuild_info()?;

    let mut partly_removed = Vec::new();
    if let Some(detachment) = detachment {
        if let Some(rebuild_info) = &mut rebuild_info {
            rebuild_info.base_turns = detachment.count_remaining(&turns, rebuild_info.base_turns);
            draft.set_rebuild_info(rebuild_info)?;
        }
        partly_removed =
            detachment.apply(&stored, &mut session, &mut turns, &redactor, &mut draft)?;
        if turns.is_empty() {
            return Ok(RewriteOutcome::Removed);
        }
    }
    if scrub {
        let mut scrubber = CopyScrubber::new(&stored, &redactor, &mut draft);
        scrubber.scrub(&mut session, &mut turns, rebuild_info)?;
    }
    trim_parts(&stored, &partly_removed, &mut turns, &redactor, &mut draft)?;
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
