//! `state.json`: a session's title, directory, times and parent.

use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::agents::Event;
use crate::agents::kit::json_repair;
use crate::agents::kit::time::LenientTime;
use crate::model::SessionKind;
use crate::util::files;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct StateFile {
    title: Option<String>,
    cwd: Option<String>,
    work_dir: Option<String>,
    forked_from: Option<String>,
    created_at: LenientTime,
    updated_at: LenientTime,
}

/// Sub-agents share the session's directory and nothing else.
pub fn read_metadata(folder: &Path, is_main: bool, events: &mut Vec<Event>) -> Result<()> {
    let path = folder.join("state.json");
    let state = files::read_text_or_empty(&path).and_then(|text| match text.is_empty() {
        true => Ok(StateFile::default()),
        false => serde_json::from_str(&json_repair::repair_json(text.as_bytes()))
            .with_context(|| format!("{} is not valid", path.display())),
    });
    let recorded = state
        .as_ref()
        .ok()
        .and_then(|s| s.cwd.clone().or(s.work_dir.clone()));
    events.extend(
        recorded
            .or_else(|| indexed_directory(folder))
            .map(Event::Directory),
    );
    let state = state?;
    if is_main {
        events.extend(state.title.filter(|t| t != "New Session").map(Event::Title));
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

/// 0.10 records the directory only in the store's list of sessions.
fn indexed_directory(folder: &Path) -> Option<String> {
    let id = folder.file_name()?.to_str()?;
    let list = folder.ancestors().nth(3)?.join("session_index.jsonl");
    let list = files::read_text_or_empty(&list).ok()?;
    let mut lines = list.lines().rev().filter(|line| line.contains(id));
    lines.find_map(|line| serde_json::from_str::<StateFile>(line).ok()?.work_dir)
}
