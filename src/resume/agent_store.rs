//! Looks into an agent's store and adds files to it, without ever replacing one.

use std::io::Write;
use std::path::{Component, Path};

use anyhow::{Result, ensure};
use tempfile::NamedTempFile;

use crate::agents::{Agent, Source};
use crate::app::App;
use crate::util::env::Env;
use crate::util::{files, platform};

/// No agent that deja writes for keeps a log deeper below its home than this.
const MAX_LOG_DEPTH: usize = 6;

/// Lists the sessions that the agent's stores hold now.
pub fn discover_sources(app: &App, agent: &'static Agent) -> Vec<Source> {
    agent.discover(&app.env, Some(&app.config)).sources
}

/// Returns whether the agent's own folder has a log with this id. Unlike [`discover_sources`], it
/// looks there even if the settings point deja at another store.
pub fn has_log_in_home(env: &Env, agent: &'static Agent, id: &str) -> bool {
    let home = agent.home(env);
    let (file_name, dated_file_end) = (format!("{id}.jsonl"), format!("-{id}.jsonl"));
    let entries = walkdir::WalkDir::new(&home).max_depth(MAX_LOG_DEPTH);
    let has_file_with_id = entries.into_iter().flatten().any(|entry| {
        let name = entry.file_name().to_string_lossy();
        let relative = entry.path().strip_prefix(&home).unwrap_or(entry.path());
        let is_in_session_folder = relative.iter().any(|folder| folder == id);
        name == file_name
            || name.ends_with(&dated_file_end)
            || (is_in_session_folder && name.ends_with(".jsonl"))
    });
    has_file_with_id || agent.has_session_in_own_stores(env, id)
}

/// Returns whether `name` stays inside the folder that it is joined to. Names come from the
/// archive, which may have received them from another machine.
pub fn is_safe_relative_path(name: &str) -> bool {
    let is_file_name = |part: Component| match part {
        Component::Normal(name) => platform::is_valid_file_name(&name.to_string_lossy()),
        _ => false,
    };
    !name.is_empty() && Path::new(name).components().all(is_file_name)
}

/// Atomically creates the file `name` below `folder`, with the content that `fill` writes.
///
/// Returns false if the file exists. It is left alone, since it may be newer than the archive's.
pub fn write_new_file(
    folder: &Path,
    name: &str,
    fill: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<bool> {
    ensure!(
        is_safe_relative_path(name),
        "the archive names a file outside the session, or one that this system cannot have: {name:?}"
    );
    let path = folder.join(name);
    if path.exists() {
        return Ok(false);
    }
    files::create_private_dir(path.parent().unwrap_or(folder))?;
    let path = platform::long_path(&path)?;
    let mut file = NamedTempFile::new_in(path.parent().unwrap_or(folder))?;
    fill(&mut file)?;
    file.persist_noclobber(&path)?;
    Ok(true)
}
