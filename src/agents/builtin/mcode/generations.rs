//! Finds the earlier versions, or generations, of a MiniMax Code log. A compaction replaces
//! `messages.jsonl` and moves the old file to `snapshots/`, and the new file's first line names it.

use std::fs::File;
use std::io::{BufReader, ErrorKind, Seek};
use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::agents::api::LineReader;
use crate::agents::kit::json_repair::repair_json;
use crate::util::files;

/// Names the file in `snapshots/` that a log replaced.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PreviousGeneration {
    generation: u64,
    compaction_id: String,
}

/// Opens the log and the generations that led to it, newest first. It follows the references
/// instead of listing the folder, because a fork can leave unrelated files there.
pub fn open_generations(log: &Path) -> Result<Vec<File>> {
    let mut opened = Vec::new();
    let mut file = File::open(log)?;
    let mut generation = u64::MAX;
    loop {
        let previous = read_previous_generation(&file)?;
        file.rewind()?;
        opened.push(file);
        // A reference must not lead in a circle or out of the folder.
        let is_valid = |previous: &PreviousGeneration| {
            previous.generation < generation && !previous.compaction_id.contains(['/', '\\'])
        };
        let Some(previous) = previous.filter(is_valid) else {
            return Ok(opened);
        };
        generation = previous.generation;
        let name = format!(
            "snapshots/g{generation:012}--{}.jsonl",
            previous.compaction_id
        );
        file = match files::open(&log.with_file_name(name)) {
            Ok(older) => older,
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(opened),
            Err(error) => return Err(error.into()),
        };
    }
}

/// Reads the reference in a file's first line, if a compaction wrote that line.
fn read_previous_generation(file: &File) -> Result<Option<PreviousGeneration>> {
    let mut lines = LineReader::new(BufReader::new(file));
    let first_line = lines.next_line()?;
    let Some(record) = first_line.and_then(|(line, _)| parse_leniently::<Value>(line)) else {
        return Ok(None);
    };
    let older_marker = || record["message"].get("archonCompaction");
    let marker = record.get("history_artifact").or_else(older_marker);
    Ok(marker.and_then(|marker| PreviousGeneration::deserialize(&marker["parentSnapshot"]).ok()))
}

/// Parses JSON that may start with a byte order mark or hold broken Unicode.
pub fn parse_leniently<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let parse_repaired = |_| serde_json::from_str(&repair_json(bytes));
    serde_json::from_slice(bytes).or_else(parse_repaired).ok()
}
