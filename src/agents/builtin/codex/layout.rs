//! Where rollouts are in Codex's home, and how they are named.

use std::path::Path;

/// The folders of the home that hold rollouts.
pub const SESSION_FOLDERS: [&str; 2] = ["sessions", "archived_sessions"];

/// A rollout is up to this many levels below such a folder, in `<year>/<month>/<day>`.
pub const DATE_FOLDER_DEPTH: usize = 3;

/// Returns the session's id in a name of the form `rollout-<time>-<id>.jsonl[.zst]`. The first
/// releases wrote only the day for the time, and the Node client's names end in `.json`.
pub fn session_id_in(file_name: &str) -> Option<&str> {
    let name = file_name.strip_suffix(".zst").unwrap_or(file_name);
    let stem = name
        .strip_suffix(".jsonl")
        .or_else(|| file_name.strip_suffix(".json"))?;
    let after_day = stem.strip_prefix("rollout-")?.get("2026-01-31".len()..)?;
    after_day
        .strip_prefix('-')
        .or_else(|| after_day.get("T23-59-59-".len()..))
}

/// Returns whether a rollout is one JSON document, as the Node client wrote them.
pub fn is_document(rollout: &Path) -> bool {
    rollout.extension().unwrap_or_default() == "json"
}

/// Returns the Codex home that a rollout is in.
pub fn home_of(rollout: &Path) -> Option<&Path> {
    let is_session_folder =
        |folder: &&Path| SESSION_FOLDERS.iter().any(|name| folder.ends_with(name));
    rollout.ancestors().find(is_session_folder)?.parent()
}
