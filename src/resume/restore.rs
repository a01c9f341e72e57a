//! Writes a session's archived native files back into the store of an agent that has deleted them.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::agent_store::{is_safe_relative_path, write_new_file};
use super::local_copy::LocalCopy;
use super::signed_thinking::without_altered_thinking;
use crate::agents::Agent;
use crate::app::App;
use crate::archive::{NativeChunk, StoredSession};
use crate::history::History;
use crate::index::SessionRow;
use crate::model::SessionKind;

/// Returns whether the session ran inside another one, as a subagent or a side question does.
pub fn is_nested_session(row: &SessionRow) -> bool {
    row.kind == SessionKind::Subagent || row.key.id.contains(':')
}

/// Restores the files of a copy and of the sessions nested in it. Returns false if the archive
/// lacks the copy's log, or if there is no place in the store for it.
pub fn restore_native_files(history: &History, copy: &LocalCopy, agent: &Agent) -> Result<bool> {
    let (env, native_id) = (&history.app.env, copy.native_id());
    let stored = &copy.content.stored;
    let mut log_names = stored.native_file_names()?;
    log_names.retain(|name| is_log(name));
    let folder = match agent.resumer {
        Some(resumer) => resumer.session_folder(env, &native_id, &copy.directory),
        None => original_folder(history.app, stored, &log_names, agent)?,
    };
    let Some(folder) = folder.filter(|_| !log_names.is_empty()) else {
        return Ok(false);
    };
    let has_written = write_with_nested_sessions(history, copy, &folder)
        .with_context(|| format!("cannot write the session back to {}", folder.display()))?;
    if has_written && let Some(resumer) = agent.resumer {
        resumer.register(env, &native_id, &copy.directory, &folder)?;
    }
    Ok(true)
}

/// Returns the folder that the files were archived from, if that is still inside one of the agent's
/// stores and the agent picks up files that reappear there.
fn original_folder(
    app: &App,
    stored: &StoredSession,
    log_names: &[String],
    agent: &Agent,
) -> Result<Option<PathBuf>> {
    let log_path = PathBuf::from(stored.session()?.path);
    let stores = agent.stores(&app.env, Some(&app.config));
    let is_in_store = stores.iter().any(|store| {
        let relative = log_path.strip_prefix(store).ok().and_then(Path::to_str);
        relative.is_some_and(is_safe_relative_path)
    });
    if !agent.accepts_restored_files || !is_in_store {
        return Ok(None);
    }
    // A log's name is relative to the session's folder, and may have several components.
    let log_name = log_names.iter().find(|name| log_path.ends_with(name));
    let folder = log_name.and_then(|name| log_path.ancestors().nth(name.split('/').count()));
    Ok(folder.map(Path::to_owned))
}

/// Writes the files of the nested sessions, then the copy's own. Returns whether any was missing.
fn write_with_nested_sessions(history: &History, copy: &LocalCopy, folder: &Path) -> Result<bool> {
    let native_key = copy.location.native_key();
    let is_nested_in_copy = |row: &SessionRow| {
        // A nested session whose id names no owner goes with the copy that has the original id.
        let is_of_this_copy = match row.key.owning_session() {
            Some(owner) => owner == native_key,
            None => copy.location.native_id.is_none(),
        };
        is_nested_session(row)
            && row.parent_key().as_ref() == Some(&copy.location.key)
            && is_of_this_copy
    };
    let mut has_written = false;
    for (_, row) in history.rows() {
        if is_nested_in_copy(row) {
            let nested = history.open_session(row)?;
            // A session without a log of its own was extracted from its parent's.
            if nested.native_file_names()?.iter().any(|name| is_log(name)) {
                has_written |= write_missing_files(&nested, folder)?;
            }
        }
    }
    has_written |= write_missing_files(&copy.content.stored, folder)?;
    Ok(has_written)
}

/// Writes those of one session's native files that `folder` lacks. Returns whether there were any.
fn write_missing_files(stored: &StoredSession, folder: &Path) -> Result<bool> {
    let mut names = stored.native_file_names()?;
    // The log goes last, since its presence tells the agent that the session exists.
    names.sort_by_key(|name| is_log(name));
    let mut has_written = false;
    for name in names {
        has_written |= write_new_file(folder, &name, |file| write_for_agent(stored, &name, file))?;
    }
    Ok(has_written)
}

/// Writes a native file that redaction may have changed, in a form that its agent can continue.
pub fn write_for_agent(stored: &StoredSession, name: &str, file: &mut dyn Write) -> Result<()> {
    match is_log(name) {
        true => write_log(stored, name, file),
        false => write_chunks(stored, &stored.native_chunks(name)?, file),
    }
}

/// Writes a native file exactly as it is archived.
pub fn write_chunks(
    stored: &StoredSession,
    chunks: &[NativeChunk],
    file: &mut dyn Write,
) -> Result<()> {
    for chunk in chunks {
        file.write_all(&stored.read_content(chunk.content)?)?;
    }
    Ok(())
}

/// Writes a log line by line, without the thinking that its provider would now refuse.
fn write_log(stored: &StoredSession, name: &str, file: &mut dyn Write) -> Result<()> {
    let mut file = BufWriter::new(file);
    let mut line = Vec::new();
    for chunk in stored.native_chunks(name)? {
        let bytes = stored.read_content(chunk.content)?;
        // A chunk may end within a line.
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            line.extend_from_slice(piece);
            if line.ends_with(b"\n") {
                file.write_all(&without_altered_thinking(&line))?;
                line.clear();
            }
        }
    }
    // The agent will append to the log, and its next record must start a line.
    if !line.is_empty() {
        line.push(b'\n');
        file.write_all(&without_altered_thinking(&line))?;
    }
    Ok(file.flush()?)
}

fn is_log(name: &str) -> bool {
    name.ends_with(".jsonl")
}
