//! Edits the `deja` entry among the MCP servers in a JSON config file.

use anyhow::Result;
use serde_json::Value;

use super::json::JsonEditor;
use super::json::PathSegment::{self, Index, Key};
use crate::agents::wiring::JsonServer;

/// Returns the path of deja's entry in the document, followed by `suffix`.
fn entry_path(server: &JsonServer, suffix: &[PathSegment<'static>]) -> Vec<PathSegment<'static>> {
    let servers = server.key_path.iter().map(|key| Key(key));
    servers
        .chain([Key("deja")])
        .chain(suffix.iter().copied())
        .collect()
}

/// Returns the program that deja's entry starts, if there is an entry.
pub fn configured_program(text: &str, server: &JsonServer) -> Result<Option<String>> {
    let json = JsonEditor::parse(text, server.allows_comments)?;
    // Some agents have `command` as an array of the program and its arguments.
    let first_word = || json.get(&entry_path(server, &[Key("command"), Index(0)]));
    Ok(json
        .get(&entry_path(server, &[Key("command")]))
        .or_else(first_word))
}

/// Returns the text with the entry added, or with its command updated if it is there.
pub fn add(text: &str, server: &JsonServer, entry_json: &str) -> Result<String> {
    let mut json = JsonEditor::parse(text, server.allows_comments)?;
    let entry: Value = serde_json::from_str(entry_json)?;
    if json.has(&entry_path(server, &[Key("command")])) {
        // Only these fields are updated, so that the user's other settings, such as `env`, stay.
        for field in ["command", "args"] {
            let path = entry_path(server, &[Key(field)]);
            if let Some(value) = entry.get(field)
                && json.get::<Value>(&path).as_ref() != Some(value)
            {
                json.set(&path, value.clone())?;
            }
        }
    } else {
        json.set(&entry_path(server, &[]), entry)?;
    }
    Ok(json.into_text())
}

/// Returns the text without deja's entry.
pub fn remove(text: &str, server: &JsonServer) -> Result<String> {
    let mut json = JsonEditor::parse(text, server.allows_comments)?;
    if !json.has(&entry_path(server, &[])) {
        return Ok(text.to_owned());
    }
    json.remove(&entry_path(server, &[]));
    Ok(json.into_text())
}
