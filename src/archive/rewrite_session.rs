//! Rewrites one copy of a session without its forgotten turns and scrubbed strings. Everything else
//! is kept, including files that this version does not know.

use anyhow::Result;

use super::draft::SessionDraft;
use super::git::{ObjectSpool, Oid, Repo, StagedObjects, Tree, TreeEntry};
use super::layout::{ContentRef, NativeChunk, Turn};
use super::removal_rules::{RemovalRules, TombstoneState};
use super::stored_session::StoredSession;
use crate::model::{Message, Role, Session};
use crate::redact::Redactor;
use crate::util::text;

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

    if is_detached {
        remove_inherited_content(&stored, &mut session, &mut turns, &mut draft)?;
        if turns.is_empty() {
            return Ok(RewriteOutcome::Removed);
        }
    } else {
        let native_files = draft.native_files.clone();
        draft.native_files = scrub_native_folder(&stored, &native_files, &redactor, &mut draft)?;
    }
    let has_scrubbed_turns = scrub && scrub_turns(&stored, &mut turns, &redactor, &mut draft)?;

    // A shortened headline may end within a scrubbed string, where no rule would find it.
    let is_headline_shortened = session
        .headline
        .as_ref()
        .is_some_and(|text| text.ends_with('…'));
    if turns.len() < original_turn_count || (has_scrubbed_turns && is_headline_shortened) {
        session.headline = recompute_headline(&stored, &redactor, is_detached)?;
    }
    let json = serde_json::to_vec(&session)?;
    let session: Session = serde_json::from_slice(redactor.redact_json(&json).bytes())?;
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
    stored: &StoredSession,
    session: &mut Session,
    turns: &mut Vec<Turn>,
    draft: &mut SessionDraft,
) -> Result<()> {
    if let Some(mut rebuild_info) = stored.rebuild_info()? {
        let base_turns = turns.iter().take(rebuild_info.base_turns);
        rebuild_info.base_turns = base_turns.filter(|turn| !turn.flags.is_inherited).count();
        draft.set_rebuild_info(&rebuild_info)?;
    }
    turns.retain(|turn| !turn.flags.is_inherited);
    // The agent's own files begin with the inherited turns, and a fork's title is its parent's.
    draft.remove_native_files();
    session.title = None;
    Ok(())
}

/// Scrubs every part of the turns, and returns whether any part changed.
fn scrub_turns(
    stored: &StoredSession,
    turns: &mut [Turn],
    redactor: &Redactor,
    draft: &mut SessionDraft,
) -> Result<bool> {
    let mut has_changed = false;
    for part in turns.iter_mut().flat_map(|turn| &mut turn.parts) {
        let scrubbed = scrub_object(stored, part.content, redactor, draft)?;
        has_changed |= scrubbed != part.content;
        part.content = scrubbed;
    }
    Ok(has_changed)
}

/// Makes a headline from the session's first own prompt. Unless the session is detached, an
/// inherited prompt is the fallback.
fn recompute_headline(
    stored: &StoredSession,
    redactor: &Redactor,
    is_detached: bool,
) -> Result<Option<String>> {
    let turns = stored.turns()?;
    let own_turns = turns.iter().filter(|turn| !turn.flags.is_inherited);
    let fallback_turns = turns.iter().filter(|_| !is_detached);
    for turn in own_turns.chain(fallback_turns) {
        let messages = stored.turn_messages(turn)?;
        if let Some(Message { text, .. }) =
            messages.iter().find(|message| message.role == Role::User)
        {
            let prompt = redactor.redact_str(text);
            return Ok(Some(text::prompt_headline(
                &text::strip_recall_blocks(&prompt),
                Session::MAX_TITLE_LENGTH,
            )));
        }
    }
    Ok(None)
}

/// Returns the object without its scrubbed strings. It is the same object if it has none.
fn scrub_object(
    stored: &StoredSession,
    content: ContentRef,
    redactor: &Redactor,
    draft: &mut SessionDraft,
) -> Result<ContentRef> {
    draft.reuse_content([content]);
    draft.add_content(&redactor.redact_json_or_plain(&stored.read_content(content)?))
}

/// Scrubs every chunk below a folder of native files, and returns the new folder.
fn scrub_native_folder(
    stored: &StoredSession,
    folder: &Tree,
    redactor: &Redactor,
    draft: &mut SessionDraft,
) -> Result<Tree> {
    let mut scrubbed = Tree::default();
    for (name, &entry) in &folder.0 {
        match (entry, NativeChunk::from_file_name(name, entry.oid())) {
            (TreeEntry::Folder(oid), _) => {
                let subfolder =
                    scrub_native_folder(stored, &stored.repo.read_tree(oid)?, redactor, draft)?;
                scrubbed.set(
                    name,
                    TreeEntry::Folder(subfolder.write(&mut draft.objects)?),
                );
            }
            (TreeEntry::File(_), Some(mut chunk)) => {
                chunk.content = scrub_object(stored, chunk.content, redactor, draft)?;
                scrubbed.set(chunk.file_name(), TreeEntry::File(chunk.content.oid));
            }
            (TreeEntry::File(_), None) => scrubbed.set(name, entry),
        }
    }
    Ok(scrubbed)
}
