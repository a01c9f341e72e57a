//! Extracts a session from Mistral Vibe's unified store. The file `CURRENT` names a generation,
//! whose manifest names the chunks of the visible history and a journal of later changes to it.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::agents::api::{Extract, ExtractWriter};
use crate::agents::kit::json_repair::repair_json;
use crate::agents::kit::json_value::array_items;
use crate::agents::kit::metadata_file::read_json;
use crate::util::files;

/// The file that describes a session in both of Vibe's stores. It is not archived, because it can
/// hold all of the agent's settings.
pub const METADATA_FILE: &str = "meta.json";

/// Writes a line for each entry of the history, and a last line that describes the session.
pub fn extract_session(folder: &Path) -> Result<Extract> {
    let current = read_required_json(&folder.join("CURRENT"))?;
    let generation = referenced_path(folder, "generations", &current["generation"])?;
    let history = load_history(folder, &generation)?;

    let mut writer = ExtractWriter::new();
    for entry in history.entries.iter().filter(|entry| !entry.is_null()) {
        writer.add(entry)?;
    }
    let runtime_state: Value = read_json(&generation.join("runtime-state.json"))?;
    let metadata: Value = read_json(&folder.join(METADATA_FILE))?;
    writer.add(&json!({
        "type": "session",
        "session": history.session,
        "identity": runtime_state["identity"],
        "model": metadata["config"]["active_model"],
    }))?;
    writer.finish()
}

/// Loads a generation's snapshot and chunks, and replays its journal on top of them.
fn load_history(folder: &Path, generation: &Path) -> Result<VibeHistory> {
    let manifest = read_required_json(&generation.join("manifest.json"))?;
    let projection = read_required_json(&generation.join("projection-state.json"))?;
    let snapshot = &projection["snapshot"];
    let mut history = VibeHistory {
        session: snapshot["session"].clone(),
        ..VibeHistory::default()
    };
    history.add_entries(&snapshot["history"]["entries"]);
    for chunk in array_items(&manifest["projection_state"]["chunks"]) {
        let file = referenced_path(folder, "chunks", chunk)?.with_extension("json");
        history.add_entries(&read_required_json(&file)?);
    }
    let journal = referenced_path(
        folder,
        "journal",
        &manifest["recovery_journal_segment"]["path"],
    )?;
    if let Ok(journal) = files::open(&journal) {
        for line in BufReader::new(journal).split(b'\n') {
            let record: Value = serde_json::from_str(&repair_json(&line?)).unwrap_or_default();
            for change in array_items(&record["payload"]["delta"]) {
                history.apply_change(change);
            }
        }
    }
    Ok(history)
}

/// Returns the path in `subfolder` that one of the store's files refers to. Only the last name in
/// the reference is used, so that it cannot lead out of the session's folder.
fn referenced_path(folder: &Path, subfolder: &str, reference: &Value) -> Result<PathBuf> {
    let name = reference
        .as_str()
        .and_then(|path| Path::new(path).file_name());
    let name = name.with_context(|| format!("it names none of its {subfolder}"))?;
    Ok(folder.join(subfolder).join(name))
}

/// Reads a JSON file. Unlike a metadata file, it must exist and must not be empty.
fn read_required_json(file: &Path) -> Result<Value> {
    let context = || format!("cannot read {}", file.display());
    let bytes = files::read(file).with_context(context)?;
    serde_json::from_str(&repair_json(&bytes)).with_context(context)
}

/// A session's history as the user sees it in Vibe.
#[derive(Default)]
struct VibeHistory {
    /// The entries in order. One that was removed is null.
    entries: Vec<Value>,
    /// Maps an entry's id to its index in `entries`.
    entry_indexes: HashMap<String, usize>,
    /// What Vibe records about the session as a whole, such as its token usage.
    session: Value,
}

impl VibeHistory {
    fn add_entries(&mut self, entries: &Value) {
        for entry in array_items(entries) {
            self.set_entry(&entry["id"], entry);
        }
    }

    /// Replaces the entry with this id, or appends it if the id is new.
    fn set_entry(&mut self, id: &Value, entry: &Value) {
        let end = self.entries.len();
        let index = *self.entry_indexes.entry(id.to_string()).or_insert(end);
        if index == end {
            self.entries.push(entry.clone());
        } else {
            self.entries[index] = entry.clone();
        }
    }

    /// Applies one change from the journal.
    fn apply_change(&mut self, change: &Value) {
        match change["op"].as_str().unwrap_or_default() {
            "append_entry" => self.set_entry(&change["entry"]["id"], &change["entry"]),
            // A removal has no `entry`, so it leaves null.
            "replace_entry" | "remove_entry" => self.set_entry(&change["id"], &change["entry"]),
            "set_history_entries" => {
                self.entries.clear();
                self.entry_indexes.clear();
                self.add_entries(&change["entries"]);
            }
            "set_envelope" => self.session = change["state"]["session"].clone(),
            _ => {}
        }
    }
}
