//! Writes a session's turns as a new log in the agent's store, and records that it did.
//!
//! The agent's own files are a poor transport: they name the other machine's model and directory.

use std::path::Path;

use anyhow::{Context, Result};

use super::write::write_new;
use crate::archive::{Draft, Rebuilt, SessionCopy, Slot};
use crate::deja::Progress;
use crate::harness::{self, Resumer};
use crate::history::History;
use crate::index::Row;
use crate::model::Session;
use crate::project::Clues;
use crate::snapshot;

/// An id of the same shape, which the agent will therefore accept.
pub fn fresh_id(id: &str) -> String {
    let stem = id.trim_end_matches(|c: char| c.is_ascii_alphanumeric());
    let random = crate::text::clip(&uuid::Uuid::new_v4().simple().to_string(), 12).to_owned();
    match id.len() - stem.len() >= random.len() {
        true => id[..id.len() - random.len()].to_owned() + &random,
        false => format!("{id}-{random}"),
    }
}

pub fn rebuild(
    history: &History,
    row: &Row,
    from: &SessionCopy,
    (slot, resumer): (Slot, &dyn Resumer),
    directory: &Path,
    progress: &dyn Progress,
) -> Result<()> {
    let (deja, id) = (history.deja, slot.native_key().id);
    let harness = harness::find(&slot.key.harness)?;
    let mut session = from.stored.session()?;
    let live = from
        .turns
        .iter()
        .filter(|turn| !turn.flags.undone && !turn.flags.superseded);
    let turns = live.map(|turn| Ok((turn.key.clone(), from.stored.turn_messages(turn)?)));
    let turns = turns.collect::<Result<Vec<_>>>()?;

    // Held from before the log exists, or a snapshot could take it for a session of its own.
    let lock = deja.lock(progress)?;
    let base = resumer.place(&deja.env, &id, directory);
    for (name, text) in resumer.rebuild(
        &Session {
            id: id.clone(),
            ..session.clone()
        },
        directory,
        &turns,
    ) {
        write_new(&base, &name, |file| Ok(file.write_all(text.as_bytes())?))
            .with_context(|| format!("cannot write the session to {}", base.display()))?;
    }
    resumer.register(&deja.env, &id, directory, &base)?;
    // With the store overridden, deja does not look where the agent does, and will never read it.
    let Some(source) = super::sources(history, harness)
        .into_iter()
        .find(|source| source.holds(&id))
    else {
        return Ok(());
    };

    let spool = deja.archive.spool(&lock)?;
    let mut draft = Draft::new(Some(&from.stored), spool.objects())?;
    draft.set_rebuilt(&Rebuilt {
        base: from.turns.len(),
        written: snapshot::outline(deja, &lock, source, &id)?,
        directory: directory.to_string_lossy().into_owned(),
        tokens: session.tokens.clone(),
        ..Rebuilt::default()
    })?;
    // Kept under other names: the copy that they are from may be the one that this replaces.
    from.stored
        .native_names()?
        .iter()
        .for_each(|name| draft.retire_native(name));
    session.machine = deja.machine();
    draft.set_session(&session)?;
    let (tree, objects) = draft.finish()?;

    let id = &history.index.table.projects[row.project].id;
    let tip = deja
        .archive
        .tips()?
        .remove(id)
        .context("its project is gone")?;
    let mut project = deja
        .archive
        .contents(id, tip.map_err(anyhow::Error::msg)?)?
        .project;
    // So that recall works there, though the checkout has no remote to be known by.
    let path = Clues::gather(&deja.env, &directory.to_string_lossy(), false).path;
    project
        .paths
        .extend((path != "~" && history.project_at(directory).is_none()).then_some(path));
    let message = format!(
        "Resume {} session {}",
        slot.key.harness,
        crate::text::clip(slot.key.distinct_id(), 8)
    );
    deja.archive
        .commit(&lock, &project, &[(slot, tree)], objects, &message)
        .map(drop)
}

#[cfg(test)]
mod tests {
    use super::fresh_id;

    #[test]
    fn a_fresh_id_has_the_shape_of_the_old() {
        let old = "661f0781-0132-4bf7-975c-f3baf378a7e7";
        let new = fresh_id(old);
        assert!(new != old && uuid::Uuid::parse_str(&new).is_ok(), "{new}");
        assert!(fresh_id("k1").starts_with("k1-"));
    }
}
