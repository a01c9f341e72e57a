//! deja's entry among the MCP servers in a JSON file.

use anyhow::Result;
use serde_json::Value;

use super::json::At::{self, Index, Key};
use super::json::Json;
use crate::agents::wiring::JsonServer;

fn path(server: &JsonServer, more: &[At<'static>]) -> Vec<At<'static>> {
    let servers = server.servers.iter().map(|key| Key(key));
    servers
        .chain([Key("deja")])
        .chain(more.iter().copied())
        .collect()
}

/// The program that the entry starts, if there is an entry.
pub fn command(text: &str, server: &JsonServer) -> Result<Option<String>> {
    let json = Json::parse_as(text, server.comments)?;
    let first_word = || json.get(&path(server, &[Key("command"), Index(0)]));
    Ok(json
        .get(&path(server, &[Key("command")]))
        .or_else(first_word))
}

pub fn add(text: &str, server: &JsonServer, entry: &str) -> Result<String> {
    let mut json = Json::parse_as(text, server.comments)?;
    let entry: Value = serde_json::from_str(entry)?;
    if json.has(&path(server, &[Key("command")])) {
        // Field by field, so that the user's `env` and the like stay.
        for field in ["command", "args"] {
            let path = path(server, &[Key(field)]);
            if let Some(value) = entry.get(field)
                && json.get::<Value>(&path).as_ref() != Some(value)
            {
                json.set(&path, value.clone())?;
            }
        }
    } else {
        json.set(&path(server, &[]), entry)?;
    }
    Ok(json.into_text())
}

pub fn remove(text: &str, server: &JsonServer) -> Result<String> {
    let mut json = Json::parse_as(text, server.comments)?;
    if !json.has(&path(server, &[])) {
        return Ok(text.to_owned());
    }
    json.remove(&path(server, &[]));
    Ok(json.into_text())
}
