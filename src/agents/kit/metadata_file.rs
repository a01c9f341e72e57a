//! The small JSON files in which agents keep a session's title and directory, beside its log.

use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use super::lenient_serde::{self, folder_name};
use crate::agents::{Event, Found};
use crate::model::Kind;

pub fn read(path: &Path) -> Result<Value> {
    lenient_serde::read_json(path)
}

pub fn stamp(path: &Path) -> u64 {
    path.metadata().as_ref().map_or(0, crate::agents::stamp)
}

/// The event for a field, if that is a string.
pub fn told(field: &Value, event: impl FnOnce(String) -> Event) -> Option<Event> {
    field.as_str().map(|text| event(text.to_owned()))
}

/// For a log in `<parent>/<folder>`, where that folder is `levels` above it.
pub fn subagent_in(folder: &str, levels: usize, log: &Path) -> Option<Event> {
    let parent = || Event::Lineage(Kind::Subagent, folder_name(log, levels + 1));
    (folder_name(log, levels) == folder).then(parent)
}

/// Adds `<folder>/<id>/<log>`, which the file `state` beside it describes.
pub fn add_folders(folder: &Path, log: &str, state: Option<&str>, found: &mut Found) {
    for (id, entry) in found.list(folder) {
        let log = entry.path().join(log);
        match state {
            Some(state) => found.add_described(id, log, state),
            None => found.add(id, log.clone(), log.metadata(), 0),
        }
    }
}
