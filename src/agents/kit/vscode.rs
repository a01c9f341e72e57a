//! What VS Code and its forks have in common.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use super::lenient_serde::{LenientString, path_from_uri, read_json};

#[derive(Default, Deserialize)]
#[serde(default)]
struct WorkspaceFile {
    folder: LenientString,
    /// A `.code-workspace` file.
    workspace: LenientString,
}

/// What a folder of `workspaceStorage` is for.
pub fn workspace_folder(storage: &Path) -> Result<Option<String>> {
    let WorkspaceFile { folder, workspace } = read_json(&storage.join("workspace.json"))?;
    let named = workspace.strip_suffix(".code-workspace");
    let around = named.and_then(|file| Some(file.rsplit_once('/')?.0.to_owned()));
    Ok(folder.non_empty().or(around).map(|uri| path_from_uri(&uri)))
}

/// The path in a URI, which is stored as text or as its parts.
pub fn path_from_uri_value(uri: &Value) -> Option<String> {
    let whole = uri.as_str().or(uri["external"].as_str()).map(path_from_uri);
    let parts = || {
        let path = uri["path"].as_str()?.replace('%', "%25");
        Some(path_from_uri(&format!("file://{path}")))
    };
    whole.or_else(parts)
}
