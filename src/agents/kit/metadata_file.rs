//! The small JSON files in which agents keep a session's title and directory, beside its log.

use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use super::lenient_serde::{self, folder_name};
use crate::agents::{Discovery, Event};
use crate::model::SessionKind;

pub fn read(path: &Path) -> Result<Value> {
    lenient_serde::read_json(path)
}

pub fn stamp_or_zero(path: &Path) -> u64 {
    path.metadata()
        .as_ref()
        .map_or(0, crate::agents::file_stamp)
}

/// The event for a field, if that is a string.
pub fn string_event(field: &Value, event: impl FnOnce(String) -> Event) -> Option<Event> {
    field.as_str().map(|text| event(text.to_owned()))
}

/// For a log in `<parent>/<folder>`, where that folder is `levels` above it.
pub fn parent_from_path(folder: &str, levels: usize, log: &Path) -> Option<Event> {
    let parent = || Event::Parent(SessionKind::Subagent, folder_name(log, levels + 1));
    (folder_name(log, levels) == folder).then(parent)
}

/// Adds `<folder>/<id>/<log>`, which the file `state` beside it describes.
pub fn add_session_folders(folder: &Path, log: &str, state: Option<&str>, found: &mut Discovery) {
    for (id, entry) in found.list_folder(folder) {
        let log = entry.path().join(log);
        match state {
            Some(state) => found.add_log_with_metadata(id, log, state),
            None => found.add_log(id, log.clone(), log.metadata(), 0),
        }
    }
}
