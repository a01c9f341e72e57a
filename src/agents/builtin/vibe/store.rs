//! Vibe's unified store. `CURRENT` names a generation, whose manifest names the chunks of the
//! history as the user sees it, and the journal of what has happened since.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::agents::Extract;
use crate::agents::api::format::ExtractWriter;
use crate::agents::kit::{json_repair, metadata_file};

/// A line for each entry of the history, and a last one for the session.
pub fn extract(folder: &Path) -> Result<Extract> {
    // The files give each other's names, which must not lead out of the session.
    let named = |within: &str, name: &Value| -> Result<PathBuf> {
        let name = name.as_str().and_then(|name| Path::new(name).file_name());
        let name = name.with_context(|| format!("it names none of its {within}"))?;
        Ok(folder.join(within).join(name))
    };
    let generation = named("generations", &read(&folder.join("CURRENT"))?["generation"])?;
    let manifest = read(&generation.join("manifest.json"))?;
    let projection = read(&generation.join("projection-state.json"))?;
    let snapshot = &projection["snapshot"];
    let mut history = History {
        session: snapshot["session"].clone(),
        ..History::default()
    };
    history.extend(&snapshot["history"]["entries"]);
    for chunk in items(&manifest["projection_state"]["chunks"]) {
        history.extend(&read(&named("chunks", chunk)?.with_extension("json"))?);
    }
    let journal = named("journal", &manifest["recovery_journal_segment"]["path"])?;
    if let Ok(journal) = crate::util::files::open(&journal) {
        for line in BufReader::new(journal).split(b'\n') {
            let record: Value =
                serde_json::from_str(&json_repair::repair_json(&line?)).unwrap_or_default();
            items(&record["payload"]["delta"]).for_each(|change| history.apply(change));
        }
    }

    let mut records = ExtractWriter::new();
    for entry in history.entries.iter().filter(|entry| !entry.is_null()) {
        records.add(entry)?;
    }
    let identity = &metadata_file::read(&generation.join("runtime-state.json"))?["identity"];
    let model = &metadata_file::read(&folder.join(super::META))?["config"]["active_model"];
    let session = history.session;
    records.add(
        &json!({"type": "session", "session": session, "identity": identity, "model": model}),
    )?;
    records.finish()
}

fn read(file: &Path) -> Result<Value> {
    let parse = || {
        anyhow::Ok(serde_json::from_str(&json_repair::repair_json(
            &crate::util::files::read(file)?,
        ))?)
    };
    parse().with_context(|| format!("cannot read {}", file.display()))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

#[derive(Default)]
struct History {
    /// Null where one was removed.
    entries: Vec<Value>,
    places: HashMap<String, usize>,
    session: Value,
}

impl History {
    fn extend(&mut self, entries: &Value) {
        items(entries).for_each(|entry| self.set(&entry["id"], entry));
    }

    fn set(&mut self, id: &Value, entry: &Value) {
        let next = self.entries.len();
        let place = *self.places.entry(id.to_string()).or_insert(next);
        self.entries.resize(next.max(place + 1), Value::Null);
        self.entries[place] = entry.clone();
    }

    fn apply(&mut self, change: &Value) {
        match change["op"].as_str().unwrap_or_default() {
            "append_entry" => self.set(&change["entry"]["id"], &change["entry"]),
            "replace_entry" | "remove_entry" => self.set(&change["id"], &change["entry"]),
            "set_history_entries" => {
                (self.entries, self.places) = Default::default();
                self.extend(&change["entries"]);
            }
            "set_envelope" => self.session = change["state"]["session"].clone(),
            _ => {}
        }
    }
}
