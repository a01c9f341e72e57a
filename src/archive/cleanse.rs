//! Rewrites one copy of a session without what the rules forbid. All else stays, known or not.

use anyhow::Result;

use super::git::{ObjectSpool, Oid, Repo, StagedObjects, Tree, TreeEntry};
use super::layout::{self, ContentRef, NativeChunk, TurnPart};
use super::{RemovalRules, SessionDraft, StoredSession, TombstoneState, Turn};
use crate::model::{Message, Role, Session};
use crate::redact::Redactor;
use crate::util::text;

pub enum RewriteOutcome<'s> {
    Unchanged,
    Removed,
    Rewritten(Oid, StagedObjects<'s>),
}

/// Looking for scrubbed strings reads every object, so it is done only if `scrub` is set.
pub fn rewrite_session<'s>(
    repo: Repo,
    tree: Oid,
    rules: &RemovalRules,
    scrub: bool,
    spool: &'s ObjectSpool,
) -> Result<RewriteOutcome<'s>> {
    let stored = StoredSession::open(repo, tree)?;
    let mut session = stored.session()?;
    let severed = match rules.tombstone_for(&session) {
        Some((TombstoneState::Forgotten, _)) => return Ok(RewriteOutcome::Removed),
        other => other.is_some(),
    };
    if !severed && !scrub {
        return Ok(RewriteOutcome::Unchanged);
    }
    let redactor = Redactor::new(false).with_scrubs(if scrub { &rules.scrubs } else { &[] });
    let mut draft = SessionDraft::new(Some(&stored), spool.new_staging())?;
    let (before, mut turns) = (session.clone(), stored.turns()?);
    if severed {
        if let Some(mut rebuilt) = stored.rebuild_info()? {
            rebuilt.base_turns = turns
                .iter()
                .take(rebuilt.base_turns)
                .filter(|t| !t.flags.is_inherited)
                .count();
            draft.set_rebuild_info(&rebuilt)?;
        }
        turns.retain(|turn| !turn.flags.is_inherited);
        // The agent's own files begin with the inherited turns, and its title is the parent's.
        draft.remove_native_files();
        session.title = None;
    } else {
        draft.native_files =
            scrub_native_folder(&stored, &draft.native_files.clone(), &redactor, &mut draft)?;
    }
    if turns.is_empty() && severed {
        return Ok(RewriteOutcome::Removed);
    }
    let mut prompt_changed = turns.len() < stored.turns()?.len();
    for part in turns
        .iter_mut()
        .flat_map(|turn| &mut turn.parts)
        .filter(|_| scrub)
    {
        let scrubbed = scrub_object(&stored, part.content, &redactor, &mut draft)?;
        prompt_changed |=
            scrubbed != part.content && session.headline.as_ref().is_some_and(|h| h.ends_with('…'));
        *part = TurnPart {
            content: scrubbed,
            ..*part
        };
    }
    // A headline that was cut short may end within the string, where no rule would find it.
    if prompt_changed {
        session.headline = recompute_headline(&stored, &redactor, severed)?;
    }
    let json = serde_json::to_vec(&session)?;
    let session: Session = serde_json::from_slice(redactor.redact_json(&json).bytes())?;
    if session != before {
        draft.set_session(&session)?;
    }
    if !turns.is_empty() {
        draft.replace_all_turns(turns)?;
    }
    let (cleansed, objects) = draft.finish()?;
    Ok(match cleansed == tree {
        true => RewriteOutcome::Unchanged,
        false => RewriteOutcome::Rewritten(cleansed, objects),
    })
}

fn recompute_headline(
    stored: &StoredSession,
    redactor: &Redactor,
    severed: bool,
) -> Result<Option<String>> {
    let turns = stored.turns()?;
    let own = |turn: &&Turn| !turn.flags.is_inherited;
    for turn in turns
        .iter()
        .filter(own)
        .chain(turns.iter().filter(|_| !severed))
    {
        let messages = stored.turn_messages(turn)?;
        if let Some(Message { text, .. }) = messages.iter().find(|m| m.role == Role::User) {
            let prompt = redactor.redact_str(text);
            return Ok(Some(text::prompt_headline(
                &text::strip_recall_blocks(&prompt),
                Session::MAX_TITLE_LENGTH,
            )));
        }
    }
    Ok(None)
}

fn scrub_object(
    stored: &StoredSession,
    content: ContentRef,
    redactor: &Redactor,
    draft: &mut SessionDraft,
) -> Result<ContentRef> {
    draft.reuse_content([content]);
    draft.add_content(&redactor.redact_json_or_plain(&stored.read_content(content)?))
}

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
                let below =
                    scrub_native_folder(stored, &stored.repo.read_tree(oid)?, redactor, draft)?;
                scrubbed.set(name, TreeEntry::Folder(below.write(&mut draft.objects)?));
            }
            (
                TreeEntry::File(_),
                Some(NativeChunk {
                    end_offset: end,
                    content,
                }),
            ) => {
                let content = scrub_object(stored, content, redactor, draft)?;
                scrubbed.set(
                    NativeChunk {
                        end_offset: end,
                        content,
                    }
                    .file_name(),
                    TreeEntry::File(content.oid),
                );
            }
            (TreeEntry::File(_), None) => scrubbed.set(name, entry),
        }
    }
    Ok(scrubbed)
}

/// Refuses a file from another machine whose content is not what its name says, or is scrubbed.
pub fn validate_synced_file(name: &str, bytes: &[u8], scrubber: &Redactor) -> Result<()> {
    let Some(stem) = name.strip_suffix(".zst") else {
        anyhow::ensure!(
            bytes.len() <= layout::MAX_OBJECT_BYTES,
            "{name} is too large"
        );
        return Ok(());
    };
    let plain = super::compress::decompress(bytes)?;
    anyhow::ensure!(
        stem.ends_with(blake3::hash(&plain).to_hex().as_str()),
        "{name} does not match its hash"
    );
    anyhow::ensure!(
        scrubber.redact_json_or_plain(&plain).bytes() == plain,
        "{name} holds a scrubbed string"
    );
    Ok(())
}
