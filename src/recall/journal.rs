//! The record of what deja has given to agents, so that no token is spent unseen.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::RecallText;
use crate::util::env::Env;
use crate::util::files;

/// Past this size the journal starts afresh, and only the one before is kept.
const MAX_BYTES: u64 = 2 << 20;

#[derive(Serialize, Deserialize)]
pub struct RecallLogEntry {
    pub time: Timestamp,
    /// The hook or tool that gave it.
    pub kind: String,
    /// The session that received it, where the agent says which.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    pub bytes: usize,
    pub cited: Vec<String>,
    pub text: String,
}

fn paths(env: &Env) -> [PathBuf; 2] {
    ["recalls.old.jsonl", "recalls.jsonl"].map(|name| env.data_dir().join(name))
}

pub fn append(env: &Env, kind: &str, session: Option<&str>, recalled: &RecallText) -> Result<()> {
    let [old, path] = paths(env);
    if path.metadata().is_ok_and(|meta| meta.len() > MAX_BYTES) {
        fs::rename(&path, old)?;
    }
    let entry = RecallLogEntry {
        time: Timestamp::now(),
        kind: kind.to_owned(),
        session: session.map(str::to_owned),
        bytes: recalled.text.len(),
        cited: recalled.cited_sessions.clone(),
        text: recalled.text.clone(),
    };
    // One write, since hooks run in parallel. ASCII newlines on both sides contain a torn line.
    let line = format!("\n{}\n", serde_json::to_string(&entry)?);
    files::create_private_dir(&env.data_dir())?;
    Ok(File::options()
        .append(true)
        .create(true)
        .open(path)?
        .write_all(line.as_bytes())?)
}

/// Keeps what `edit` returns of each entry. Torn lines go too: nobody could say what they hold.
pub fn purge(env: &Env, edit: impl Fn(RecallLogEntry) -> Option<RecallLogEntry>) -> Result<()> {
    for path in paths(env).iter().filter(|path| path.exists()) {
        let (bytes, mut kept) = (fs::read(path)?, String::new());
        let entries = bytes
            .split(|byte| *byte == b'\n')
            .filter_map(|line| serde_json::from_slice(line).ok());
        for entry in entries.filter_map(&edit) {
            kept += &(serde_json::to_string(&entry)? + "\n");
        }
        files::write_durably(path, kept.as_bytes())?;
    }
    Ok(())
}

/// Newest first.
pub fn latest_entries(env: &Env, limit: usize) -> Result<Vec<RecallLogEntry>> {
    let mut entries = Vec::new();
    for path in paths(env).iter().rev().filter(|path| path.exists()) {
        let bytes = fs::read(path)?;
        let lines = bytes.rsplit(|byte| *byte == b'\n');
        let wanted = limit - entries.len();
        entries.extend(
            lines
                .filter_map(|line| serde_json::from_slice(line).ok())
                .take(wanted)
                .collect::<Vec<RecallLogEntry>>(),
        );
    }
    Ok(entries)
}
