//! Where rollouts are in Codex's home, and how they are named.

use std::path::Path;

/// The folders of the home that hold rollouts.
pub const SESSION_FOLDERS: [&str; 2] = ["sessions", "archived_sessions"];

/// A rollout is up to this many levels below such a folder, in `<year>/<month>/<day>`.
pub const DATE_FOLDER_DEPTH: usize = 3;

/// Returns the session's id in a name of the form `rollout-<time>-<id>.jsonl[.zst]`.
pub fn session_id_in(file_name: &str) -> Option<&str> {
    let name = file_name.strip_suffix(".zst").unwrap_or(file_name);
    let time_and_id = name.strip_prefix("rollout-")?.strip_suffix(".jsonl")?;
    time_and_id.get("2026-01-31T23-59-59-".len()..)
}

/// Returns the Codex home that a rollout is in.
pub fn home_of(rollout: &Path) -> Option<&Path> {
    let is_session_folder =
        |folder: &&Path| SESSION_FOLDERS.iter().any(|name| folder.ends_with(name));
    rollout.ancestors().find(is_session_folder)?.parent()
}
