//! Readies a session to be continued in its agent, writing it back if the agent has deleted it.

use std::io::Write;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use tempfile::NamedTempFile;

use crate::archive::Stored;
use crate::files;
use crate::harness::{self, Resumer};
use crate::history::History;
use crate::index::Row;
use crate::model::Kind;

pub struct Launch {
    pub directory: PathBuf,
    pub command: Vec<String>,
}

/// Also returns whether the session had to be written back.
pub fn prepare(history: &History, row: &Row) -> Result<(Launch, bool)> {
    let (short, id) = (history.short_id(row), &row.key.id);
    let harness = harness::find(&row.key.harness)?;
    let command = harness.resume_command(id).with_context(|| {
        let name = harness.name();
        format!("{name} has no command that resumes a session; try `deja handoff {short}`")
    })?;
    if let Some(parent) = row.parent.as_ref().filter(|_| is_side_session(row)) {
        bail!("{short} ran inside another session; resume that with `deja resume {parent}`");
    }
    let is_one_name = is_inside(id) && !id.contains(['/', '\\']) && !id.starts_with('-');
    ensure!(
        is_one_name,
        "{id:?} cannot be passed to an agent; read it with `deja show`"
    );
    let directory = PathBuf::from(&row.directory);
    ensure!(
        directory.is_dir(),
        "the session's directory {:?} is gone; read it with `deja show {short}`, or go on elsewhere with `deja handoff {short}`",
        row.directory
    );

    let env = &history.deja.env;
    let found = harness.discover(env, Some(&history.deja.config));
    let missing = !found.sources.iter().any(|source| source.holds(id));
    let mut written = false;
    if missing {
        let resumer = harness.resumer.with_context(|| {
            let name = harness.name();
            format!("{name} no longer has this session; go on with `deja handoff {short}`")
        })?;
        let base = resumer.place(env, id, &directory);
        written = write_back(history, row, resumer, &base)
            .with_context(|| format!("cannot write the session back to {}", base.display()))?;
        if written {
            resumer.register(env, id, &directory, &base)?;
        }
    }
    Ok((Launch { directory, command }, written))
}

fn is_side_session(row: &Row) -> bool {
    row.kind == Kind::Subagent || row.key.id.contains(':')
}

/// Returns whether any file was written.
fn write_back(history: &History, row: &Row, resumer: &dyn Resumer, base: &Path) -> Result<bool> {
    let belongs = |other: &&Row| {
        other.key.harness == row.key.harness
            && other.parent.as_ref() == Some(&row.key.id)
            && is_side_session(other)
    };
    let mut written = false;
    for side in history.rows().map(|(_, other)| other).filter(belongs) {
        written |= write_native(&history.open(side)?, base)?;
    }
    let stored = history.open(row)?;
    written |= write_native(&stored, base)?;
    if stored.native_names()?.iter().any(|name| is_log(name)) {
        return Ok(written);
    }
    let live = stored
        .turns()?
        .into_iter()
        .filter(|turn| !turn.flags.undone && !turn.flags.superseded);
    let turns = live.map(|turn| Ok((turn.key.clone(), stored.turn_messages(&turn)?)));
    let turns = turns.collect::<Result<Vec<_>>>()?;
    for (name, text) in resumer.rebuild(&stored.session()?, row.directory.as_ref(), &turns) {
        written |= write_new(base, &name, |file| Ok(file.write_all(text.as_bytes())?))?;
    }
    Ok(written)
}

fn write_native(stored: &Stored, base: &Path) -> Result<bool> {
    let mut names = stored.native_names()?;
    // The log goes last, since it is what says that the session is there.
    names.sort_by_key(|name| is_log(name));
    let mut written = false;
    for name in names {
        written |= write_new(base, &name, |file| {
            let mut ends_line = true;
            for piece in stored.native(&name)? {
                let bytes = stored.plain(piece.content)?;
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
fn is_inside(name: &str) -> bool {
    !name.is_empty()
        && Path::new(name)
            .components()
            .all(|part| matches!(part, Component::Normal(_)))
}

/// Never replaces a file: the agent's own copy may be newer than ours.
fn write_new(
    base: &Path,
    name: &str,
    fill: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<bool> {
    ensure!(
        is_inside(name),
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
