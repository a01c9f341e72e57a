//! The small JSON files in which agents keep a session's title and directory, beside its log.

use std::path::Path;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::json_repair::repair_json;
use super::paths::folder_name;
use crate::agents::api::{Discovery, Event, file_stamp};
use crate::model::SessionKind;
use crate::util::files;

/// Reads a JSON file. One that is missing or blank gives the default value.
pub fn read_json<T: DeserializeOwned + Default>(path: &Path) -> Result<T> {
    let text = files::read_text_or_empty(path)?;
    if text.trim().is_empty() {
        return Ok(T::default());
    }
    serde_json::from_str(&repair_json(text.as_bytes()))
        .with_context(|| format!("cannot read {}", path.display()))
}

/// Returns the file's stamp, or zero if the file is missing or cannot be examined.
pub fn stamp_or_zero(path: &Path) -> u64 {
    path.metadata().as_ref().map_or(0, file_stamp)
}

/// Makes an event of a JSON field, if the field is a string.
pub fn string_event(field: &Value, make_event: impl FnOnce(String) -> Event) -> Option<Event> {
    field.as_str().map(|text| make_event(text.to_owned()))
}

/// Returns the parent of a subagent whose log is under `<parent id>/<subagents_folder>`, where that
/// folder is `levels` above the log. Any other log gives `None`.
pub fn parent_from_path(subagents_folder: &str, levels: usize, log: &Path) -> Option<Event> {
    let parent = || Event::Parent(SessionKind::Subagent, folder_name(log, levels + 1));
    (folder_name(log, levels) == subagents_folder).then(parent)
}

/// Adds each session of a store that has the layout `<store>/<id>/<log_name>`. `metadata_name` is
/// the file beside each log that describes the session, if there is one.
pub fn add_session_folders(
    store: &Path,
    log_name: &str,
    metadata_name: Option<&str>,
    discovery: &mut Discovery,
) {
    for (id, entry) in discovery.list_folder(store) {
        let log = entry.path().join(log_name);
        match metadata_name {
            Some(name) => discovery.add_log_with_metadata(id, log, name),
            None => discovery.add_log(id, log.clone(), log.metadata(), 0),
        }
    }
}
