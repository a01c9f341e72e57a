//! deja's entry among the MCP servers in a JSON file.

use anyhow::Result;
use serde_json::Value;

use super::json::JsonEditor;
use super::json::PathSegment::{self, Index, Key};
use crate::agents::wiring::JsonServer;

fn entry_path(server: &JsonServer, more: &[PathSegment<'static>]) -> Vec<PathSegment<'static>> {
    let servers = server.key_path.iter().map(|key| Key(key));
    servers
        .chain([Key("deja")])
        .chain(more.iter().copied())
        .collect()
}

/// The program that the entry starts, if there is an entry.
pub fn configured_program(text: &str, server: &JsonServer) -> Result<Option<String>> {
    let json = JsonEditor::parse(text, server.allows_comments)?;
    let first_word = || json.get(&entry_path(server, &[Key("command"), Index(0)]));
    Ok(json
        .get(&entry_path(server, &[Key("command")]))
        .or_else(first_word))
}

pub fn add(text: &str, server: &JsonServer, entry: &str) -> Result<String> {
    let mut json = JsonEditor::parse(text, server.allows_comments)?;
    let entry: Value = serde_json::from_str(entry)?;
    if json.has(&entry_path(server, &[Key("command")])) {
        // Field by field, so that the user's `env` and the like stay.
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

pub fn remove(text: &str, server: &JsonServer) -> Result<String> {
    let mut json = JsonEditor::parse(text, server.allows_comments)?;
    if !json.has(&entry_path(server, &[])) {
        return Ok(text.to_owned());
    }
    json.remove(&entry_path(server, &[]));
    Ok(json.into_text())
}
