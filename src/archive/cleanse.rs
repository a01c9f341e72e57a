//! Rewrites one copy of a session without what the rules forbid. All else stays, known or not.

use anyhow::Result;

use super::git::{Entry, Objects, Oid, Repo, Spool, Tree};
use super::layout::{self, Content, Part, Piece};
use super::{Draft, Fate, Rules, Stored, Turn};
use crate::model::{Message, Role, Session};
use crate::redact::Redactor;
use crate::util::text;

pub enum Cleansed<'s> {
    Same,
    Gone,
    Changed(Oid, Objects<'s>),
}

/// Looking for scrubbed strings reads every object, so it is done only if `scrub` is set.
pub fn cleanse<'s>(
    repo: Repo,
    tree: Oid,
    rules: &Rules,
    scrub: bool,
    spool: &'s Spool,
) -> Result<Cleansed<'s>> {
    let stored = Stored::open(repo, tree)?;
    let mut session = stored.session()?;
    let severed = match rules.judge(&session) {
        Some((Fate::Forgotten, _)) => return Ok(Cleansed::Gone),
        other => other.is_some(),
    };
    if !severed && !scrub {
        return Ok(Cleansed::Same);
    }
    let redactor = Redactor::new(false).scrubbing(if scrub { &rules.scrubs } else { &[] });
    let mut draft = Draft::new(Some(&stored), spool.objects())?;
    let (before, mut turns) = (session.clone(), stored.turns()?);
    if severed {
        if let Some(mut rebuilt) = stored.rebuilt()? {
            rebuilt.base = turns
                .iter()
                .take(rebuilt.base)
                .filter(|t| !t.flags.inherited)
                .count();
            draft.set_rebuilt(&rebuilt)?;
        }
        turns.retain(|turn| !turn.flags.inherited);
        // The agent's own files begin with the inherited turns, and its title is the parent's.
        draft.drop_native();
        session.title = None;
    } else {
        draft.native = scrub_native(&stored, &draft.native.clone(), &redactor, &mut draft)?;
    }
    if turns.is_empty() && severed {
        return Ok(Cleansed::Gone);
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
        *part = Part {
            content: scrubbed,
            ..*part
        };
    }
    // A headline that was cut short may end within the string, where no rule would find it.
    if prompt_changed {
        session.headline = headline(&stored, &redactor, severed)?;
    }
    let json = serde_json::to_vec(&session)?;
    let session: Session = serde_json::from_slice(redactor.json(&json).bytes())?;
    if session != before {
        draft.set_session(&session)?;
    }
    if !turns.is_empty() {
        draft.replace_turns(turns)?;
    }
    let (cleansed, objects) = draft.finish()?;
    Ok(match cleansed == tree {
        true => Cleansed::Same,
        false => Cleansed::Changed(cleansed, objects),
    })
}

fn headline(stored: &Stored, redactor: &Redactor, severed: bool) -> Result<Option<String>> {
    let turns = stored.turns()?;
    let own = |turn: &&Turn| !turn.flags.inherited;
    for turn in turns
        .iter()
        .filter(own)
        .chain(turns.iter().filter(|_| !severed))
    {
        let messages = stored.turn_messages(turn)?;
        if let Some(Message { text, .. }) = messages.iter().find(|m| m.role == Role::User) {
            let prompt = redactor.text(text);
            return Ok(Some(text::headline(
                &text::without_recall(&prompt),
                Session::MAX_TITLE,
            )));
        }
    }
    Ok(None)
}

fn scrub_object(
    stored: &Stored,
    content: Content,
    redactor: &Redactor,
    draft: &mut Draft,
) -> Result<Content> {
    draft.reuse([content]);
    draft.add(&redactor.any(&stored.plain(content)?))
}

fn scrub_native(
    stored: &Stored,
    folder: &Tree,
    redactor: &Redactor,
    draft: &mut Draft,
) -> Result<Tree> {
    let mut scrubbed = Tree::default();
    for (name, &entry) in &folder.0 {
        match (entry, Piece::parse(name, entry.oid())) {
            (Entry::Folder(oid), _) => {
                let below = scrub_native(stored, &stored.repo.tree(oid)?, redactor, draft)?;
                scrubbed.set(name, Entry::Folder(below.write(&mut draft.objects)?));
            }
            (Entry::File(_), Some(Piece { end, content })) => {
                let content = scrub_object(stored, content, redactor, draft)?;
                scrubbed.set(Piece { end, content }.file_name(), Entry::File(content.oid));
            }
            (Entry::File(_), None) => scrubbed.set(name, entry),
        }
    }
    Ok(scrubbed)
}

/// Refuses a file from another machine whose content is not what its name says, or is scrubbed.
pub fn check_file(name: &str, bytes: &[u8], scrubber: &Redactor) -> Result<()> {
    let Some(stem) = name.strip_suffix(".zst") else {
        anyhow::ensure!(bytes.len() <= layout::MAX_PLAIN, "{name} is too large");
        return Ok(());
    };
    let plain = super::compress::decompress(bytes)?;
    anyhow::ensure!(
        stem.ends_with(blake3::hash(&plain).to_hex().as_str()),
        "{name} does not match its hash"
    );
    anyhow::ensure!(
        scrubber.any(&plain).bytes() == plain,
        "{name} holds a scrubbed string"
    );
    Ok(())
}
