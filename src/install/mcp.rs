//! deja's entry among an agent's MCP servers.

use anyhow::Result;
use serde_json::{Value, json};

use super::json::At::Key;
use super::json::Json;
use super::program::Program;
use crate::harness::wiring::Mcp;

const NAME: &str = "deja";

/// The program that the entry starts, if there is an entry.
pub fn command(text: &str, mcp: &Mcp) -> Result<Option<String>> {
    Ok(Json::parse(text)?.get(&[Key(mcp.servers), Key(NAME), Key("command")]))
}

pub fn add(text: &str, mcp: &Mcp, program: &Program) -> Result<String> {
    let mut json = Json::parse(text)?;
    let launch = [("command", json!(program.path())), ("args", json!(["mcp"]))];
    if json.has(&[Key(mcp.servers), Key(NAME), Key("command")]) {
        // Field by field, so that the user's `env` and the like stay.
        for (field, value) in launch {
            let path = [Key(mcp.servers), Key(NAME), Key(field)];
            if json.get::<Value>(&path).as_ref() != Some(&value) {
                json.set(&path, value)?;
            }
        }
    } else {
        let fields = mcp.fields.iter().map(|&(key, value)| (key, json!(value)));
        json.set(
            &[Key(mcp.servers), Key(NAME)],
            fields.chain(launch).collect(),
        )?;
    }
    Ok(json.into_text())
}

pub fn remove(text: &str, mcp: &Mcp) -> Result<String> {
    let mut json = Json::parse(text)?;
    let path = [Key(mcp.servers), Key(NAME)];
    if !json.has(&path) {
        return Ok(text.to_owned());
    }
    json.remove(&path);
    Ok(json.into_text())
}
