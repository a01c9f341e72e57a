//! Reads `state.json`, which has a session's title, directory, times and parent.

use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::agents::api::Event;
use crate::agents::kit::json_repair::repair_json;
use crate::agents::kit::time::LenientTime;
use crate::model::SessionKind;
use crate::util::files;

/// The title of a session that has not been named yet.
const PLACEHOLDER_TITLE: &str = "New Session";

/// The fields of `state.json` that deja uses. A line of `session_index.jsonl` also has `workDir`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct StateFile {
    title: Option<String>,
    /// The working directory is in `cwd` or in `workDir`, depending on the release.
    cwd: Option<String>,
    work_dir: Option<String>,
    forked_from: Option<String>,
    created_at: LenientTime,
    updated_at: LenientTime,
}

/// Emits what `state.json` says. For a subagent (`is_main` is false), only the directory applies.
pub fn read_metadata(session_folder: &Path, is_main: bool, events: &mut Vec<Event>) -> Result<()> {
    let state = read_state_file(&session_folder.join("state.json"));
    // The directory is emitted even if the file is invalid, as long as the index has it.
    let directory = match &state {
        Ok(state) => state.cwd.clone().or(state.work_dir.clone()),
        Err(_) => None,
    };
    let directory = directory.or_else(|| directory_from_index(session_folder));
    events.extend(directory.map(Event::Directory));

    let state = state?;
    if is_main {
        let title = state.title.filter(|title| title != PLACEHOLDER_TITLE);
        events.extend(title.map(Event::Title));
        events.extend(
            state
                .forked_from
                .map(|id| Event::Parent(SessionKind::Fork, id)),
        );
        events.extend(state.created_at.0.map(Event::Started));
        events.extend(state.updated_at.0.map(Event::Updated));
    }
    Ok(())
}

/// Parses `state.json`. A file that is missing or empty gives the default.
fn read_state_file(path: &Path) -> Result<StateFile> {
    let text = files::read_text_or_empty(path)?;
    if text.is_empty() {
        return Ok(StateFile::default());
    }
    serde_json::from_str(&repair_json(text.as_bytes()))
        .with_context(|| format!("{} is not valid", path.display()))
}

/// Finds the directory in the store's index of sessions, the only place where release 0.10 has it.
fn directory_from_index(session_folder: &Path) -> Option<String> {
    let id = session_folder.file_name()?.to_str()?;
    // The folder is `<store>/sessions/<directory key>/<id>`.
    let store = session_folder.ancestors().nth(3)?;
    let index = files::read_text_or_empty(&store.join("session_index.jsonl")).ok()?;
    let mut lines = index.lines().rev().filter(|line| line.contains(id));
    lines.find_map(|line| serde_json::from_str::<StateFile>(line).ok()?.work_dir)
}
