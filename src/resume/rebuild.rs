//! Writes a session's turns as a new log in the agent's store, and records that it did.
//!
//! The agent's own files are a poor transport: they name the other machine's model and directory.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use super::fit_context::{Omissions, fit_to_context};
use super::write::write_new_file;
use crate::agents::{self, Resumer};
use crate::archive::{CopyLocation, RebuildInfo, SessionCopy, SessionDraft, Turn};
use crate::history::History;
use crate::index::SessionRow;
use crate::model::{Session, SessionKey, SessionKind};
use crate::project::ProjectIdentity;
use crate::snapshot;
use crate::util::progress::Progress;

/// An id of the same shape, which the agent will therefore accept.
pub fn fresh_id(id: &str) -> String {
    let stem = id.trim_end_matches(|c: char| c.is_ascii_alphanumeric());
    let random = crate::util::text::truncate_bytes(&uuid::Uuid::new_v4().simple().to_string(), 12)
        .to_owned();
    match id.len() - stem.len() >= random.len() {
        true => id[..id.len() - random.len()].to_owned() + &random,
        false => format!("{id}-{random}"),
    }
}

/// A log to be written, and what the archive will hold of it.
pub struct RebuildPlan<'a> {
    pub slot: CopyLocation,
    pub resumer: &'a dyn Resumer,
    pub directory: &'a Path,
    pub max_tokens: usize,
}

/// The log is another copy of the session if the slot has its key, and otherwise a fork.
pub fn rebuild_log(
    history: &History,
    row: &SessionRow,
    from: &SessionCopy,
    plan: RebuildPlan,
    progress: &dyn Progress,
) -> Result<Omissions> {
    let RebuildPlan {
        slot,
        resumer,
        directory,
        max_tokens: tokens,
    } = plan;
    let (deja, id) = (history.app, slot.native_key().id);
    let (harness, is_fork) = (
        agents::find(&slot.key.agent)?,
        slot.key != row.archived_key(),
    );
    let mut session = from.stored.session()?;
    let is_live = |turn: &&Turn| !turn.flags.is_undone && !turn.flags.is_superseded;
    let mut live = Vec::from_iter(from.turns.iter().filter(is_live).cloned());
    ensure!(
        !live.is_empty(),
        "all its turns were undone, so there is nothing to go on from"
    );
    if is_fork {
        session = fork_of(session, row, &slot.key, directory);
        for turn in &mut live {
            (turn.key, turn.flags.is_inherited) = (uuid::Uuid::new_v4().to_string(), true);
        }
    }
    let origin = session.parent_agent.as_deref();
    let origin = origin.map(|id| agents::find(id).map_or(id, |agent| agent.name()));
    let read = |at: usize| Ok((live[at].key.clone(), from.stored.turn_messages(&live[at])?));
    let (turns, left_out) = fit_to_context(live.len(), read, tokens, origin)?;

    // Held from before the log exists, or a snapshot could take it for a session of its own.
    let lock = deja.lock(progress)?;
    let base = resumer.session_folder(&deja.env, &id, directory);
    for (name, text) in resumer.rebuild_native_files(
        &Session {
            id: id.clone(),
            ..session.clone()
        },
        directory,
        &turns,
    ) {
        write_new_file(&base, &name, |file| Ok(file.write_all(text.as_bytes())?))
            .with_context(|| format!("cannot write the session to {}", base.display()))?;
    }
    resumer.register(&deja.env, &id, directory, &base)?;
    // With the store overridden, deja does not look where the agent does, and will never read it.
    let Some(source) = super::discover_sources(history, harness)
        .into_iter()
        .find(|source| source.contains_session(&id))
    else {
        return Ok(left_out);
    };

    let spool = deja.archive.new_spool(&lock)?;
    let mut draft = SessionDraft::new((!is_fork).then_some(&from.stored), spool.new_staging())?;
    draft.set_rebuild_info(&RebuildInfo {
        base_turns: if is_fork {
            live.len()
        } else {
            from.turns.len()
        },
        written_messages: snapshot::count_messages_by_turn(deja, &lock, source, &id)?,
        directory: directory.to_string_lossy().into_owned(),
        tokens: session.tokens.clone(),
        ..RebuildInfo::default()
    })?;
    if is_fork {
        draft.set_turns_from(0, live)?;
    }
    // Kept under other names: the copy that they are from may be the one that this replaces.
    from.stored
        .native_file_names()?
        .iter()
        .for_each(|name| draft.keep_as_earlier_version(name));
    session.machine = deja.machine_name();
    draft.set_session(&session)?;
    let (tree, objects) = draft.finish()?;

    let id = &history.index.table.project(row.project).id;
    let tip = deja
        .archive
        .tips()?
        .remove(id)
        .context("its project is gone")?;
    let mut project = deja
        .archive
        .project_contents(id, tip.map_err(anyhow::Error::msg)?)?
        .project;
    // So that recall works there, though the checkout has no remote to be known by.
    let path = ProjectIdentity::of_directory(&deja.env, &directory.to_string_lossy(), false).path;
    project
        .paths
        .extend((path != "~" && history.project_at(directory).is_none()).then_some(path));
    let message = format!(
        "Resume {} session {}",
        slot.key.agent,
        crate::util::text::truncate_bytes(slot.key.id_without_prefix(), 8)
    );
    deja.archive
        .commit_sessions(&lock, &project, &[(slot, tree)], objects, &message)?;
    Ok(left_out)
}

fn fork_of(parent: Session, row: &SessionRow, key: &SessionKey, directory: &Path) -> Session {
    Session {
        kind: SessionKind::Fork,
        parent: Some(row.archived_key().id),
        parent_agent: Some(parent.agent).filter(|agent| *agent != key.agent),
        title: parent.title,
        headline: parent.headline,
        directories: vec![directory.to_string_lossy().into_owned()],
        ..Session::new(key.clone(), String::new(), Timestamp::now())
    }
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
