//! What VS Code and its forks have in common.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use super::lenient_serde::{Text, path_in, read_json};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Workspace {
    folder: Text,
    /// A `.code-workspace` file.
    workspace: Text,
}

/// What a folder of `workspaceStorage` is for.
pub fn workspace_folder(storage: &Path) -> Result<Option<String>> {
    let Workspace { folder, workspace } = read_json(&storage.join("workspace.json"))?;
    let named = workspace.strip_suffix(".code-workspace");
    let around = named.and_then(|file| Some(file.rsplit_once('/')?.0.to_owned()));
    Ok(folder.some().or(around).map(|uri| path_in(&uri)))
}

/// The path in a URI, which is stored as text or as its parts.
pub fn path_of(uri: &Value) -> Option<String> {
    let whole = uri.as_str().or(uri["external"].as_str()).map(path_in);
    let parts = || {
        let path = uri["path"].as_str()?.replace('%', "%25");
        Some(path_in(&format!("file://{path}")))
    };
    whole.or_else(parts)
}
