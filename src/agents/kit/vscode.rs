//! Reads the workspace files and URIs that VS Code and its forks have in common.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use super::lenient_serde::LenientString;
use super::metadata_file::read_json;
use super::paths::{folder_name, path_from_uri};
use super::sqlite;
use crate::agents::api::ListedSession;

/// The name of the key-value database in `globalStorage` and in each workspace's storage.
pub const STATE_DATABASE: &str = "state.vscdb";

/// The `workspace.json` that says what a folder in `workspaceStorage` belongs to.
#[derive(Default, Deserialize)]
#[serde(default)]
struct WorkspaceFile {
    /// The URI of the folder that was opened.
    folder: LenientString,
    /// The URI of a `.code-workspace` file, if one was opened instead.
    workspace: LenientString,
}

/// Returns the project directory that a folder in `workspaceStorage` belongs to. For a
/// `.code-workspace` file, that is the directory which holds it.
pub fn workspace_folder(storage: &Path) -> Result<Option<String>> {
    let WorkspaceFile { folder, workspace } = read_json(&storage.join("workspace.json"))?;
    let workspace_stem = workspace.strip_suffix(".code-workspace");
    let workspace_parent =
        workspace_stem.and_then(|stem| Some(stem.rsplit_once('/')?.0.to_owned()));
    let uri = folder.non_empty().or(workspace_parent);
    Ok(uri.map(|uri| path_from_uri(&uri)))
}

/// Returns the project directory that a file somewhere below `workspaceStorage` belongs to.
pub fn workspace_of_file(file: &Path) -> Result<Option<String>> {
    let is_workspace = |folder: &&Path| folder_name(folder, 1) == "workspaceStorage";
    file.ancestors()
        .find(is_workspace)
        .map_or(Ok(None), workspace_folder)
}

/// Lists the sessions that `query` selects from a key-value table. A database that is new, or from
/// an early release, lacks the table and has none.
pub fn list_sessions_in(database: &Path, table: &str, query: &str) -> Result<Vec<ListedSession>> {
    match sqlite::read_database(database, |open| sqlite::has_column(open, table, "key"))? {
        true => sqlite::list_sessions(database, query),
        false => Ok(Vec::new()),
    }
}

/// Returns the path in a URI that VS Code stored either as a string or as an object of its parts.
pub fn path_from_uri_value(uri: &Value) -> Option<String> {
    if let Some(whole_uri) = uri.as_str().or(uri["external"].as_str()) {
        return Some(path_from_uri(whole_uri));
    }
    // `path` is already decoded, so a percent sign in it must survive the decoding below.
    let path = uri["path"].as_str()?.replace('%', "%25");
    Some(path_from_uri(&format!("file://{path}")))
}
