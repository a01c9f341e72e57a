//! Puts files into an agent's store, and never over one that is there.

use std::io::Write;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use super::{LocalCopy, is_side_session};
use crate::agents::Agent;
use crate::archive::StoredSession;
use crate::history::History;
use crate::index::SessionRow;
use crate::util::files;

/// Gives the agent its own files back. Returns false if the archive does not have its log.
pub fn restore_native_files(history: &History, own: &LocalCopy, agent: &Agent) -> Result<bool> {
    let (env, native) = (&history.app.env, own.slot.native_key());
    let mut logs = own.copy.stored.native_file_names()?;
    logs.retain(|name| is_log(name));
    let base = match agent.resumer {
        Some(resumer) => Some(resumer.session_folder(env, &native.id, &own.directory)),
        None => former_place(history, &own.copy.stored, &logs, agent)?,
    };
    let Some(base) = base.filter(|_| !logs.is_empty()) else {
        return Ok(false);
    };
    let belongs = |other: &&SessionRow| {
        let is_its = other
            .key
            .owning_session()
            .map_or(own.slot.native_id.is_none(), |owner| owner == native);
        is_side_session(other) && other.parent_key().as_ref() == Some(&own.slot.key) && is_its
    };
    let write = || -> Result<bool> {
        let mut written = false;
        for side in history.rows().map(|(_, other)| other).filter(belongs) {
            written |= write_native(&history.open_session(side)?, &base)?;
        }
        Ok(write_native(&own.copy.stored, &base)? || written)
    };
    if write().with_context(|| format!("cannot write the session back to {}", base.display()))?
        && let Some(resumer) = agent.resumer
    {
        resumer.register(env, &native.id, &own.directory, &base)?;
    }
    Ok(true)
}

/// The folder that the files were read from, if that is still part of the agent's store.
fn former_place(
    history: &History,
    stored: &StoredSession,
    logs: &[String],
    agent: &Agent,
) -> Result<Option<PathBuf>> {
    let (deja, log) = (history.app, PathBuf::from(stored.session()?.path));
    let stores = agent.stores(&deja.env, Some(&deja.config));
    let is_in = |store: &PathBuf| {
        let below = log.strip_prefix(store).ok().and_then(Path::to_str);
        below.is_some_and(is_safe_relative_path)
    };
    let name = logs.iter().find(|name| log.ends_with(name));
    let name = name.filter(|_| agent.accepts_restored_files && stores.iter().any(is_in));
    let base = name.and_then(|name| log.ancestors().nth(name.split('/').count()));
    Ok(base.map(Path::to_owned))
}

fn write_native(stored: &StoredSession, base: &Path) -> Result<bool> {
    let mut names = stored.native_file_names()?;
    // The log goes last, since it is what says that the session is there.
    names.sort_by_key(|name| is_log(name));
    let mut written = false;
    for name in names {
        written |= write_new_file(base, &name, |file| {
            let mut ends_line = true;
            for piece in stored.native_chunks(&name)? {
                let bytes = stored.read_content(piece.content)?;
                ends_line = bytes.ends_with(b"\n");
                file.write_all(&bytes)?;
            }
            if !ends_line && is_log(&name) {
                file.write_all(b"\n")?;
            }
            Ok(())
        })?;
    }
    Ok(written)
}

fn is_log(name: &str) -> bool {
    name.ends_with(".jsonl")
}

/// Names come from the archive, which may have come from another machine.
pub fn is_safe_relative_path(name: &str) -> bool {
    !name.is_empty()
        && Path::new(name)
            .components()
            .all(|part| matches!(part, Component::Normal(_)))
}

/// Never replaces a file: the agent's own copy may be newer than ours.
pub fn write_new_file(
    base: &Path,
    name: &str,
    fill: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<bool> {
    ensure!(
        is_safe_relative_path(name),
        "the archive names a file outside the session: {name:?}"
    );
    let path = base.join(name);
    if path.exists() {
        return Ok(false);
    }
    let folder = path.parent().unwrap_or(base);
    files::create_private_dir(folder)?;
    let mut file = NamedTempFile::new_in(folder)?;
    fill(&mut file)?;
    file.persist_noclobber(&path)?;
    Ok(true)
}
