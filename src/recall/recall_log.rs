//! The recall log, which records all text that deja has given to agents, so that the user can see
//! what it was and what it cost.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::builder::RecallText;
use crate::util::env::Env;
use crate::util::files;

/// A log larger than this replaces the previous one, and a new log is started.
const MAX_LOG_BYTES: u64 = 2 << 20;

/// One line of the recall log.
#[derive(Serialize, Deserialize)]
pub struct RecallLogEntry {
    pub time: Timestamp,
    /// The hook, MCP call or command that gave the text.
    pub kind: String,
    /// The session that received the text, if the agent said which.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    /// The length of the text when it was given.
    pub bytes: usize,
    /// The keys of the sessions that the text cites.
    pub cited: Vec<String>,
    /// Why the sessions were chosen, if that was by a search.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reasons: Vec<RecallReason>,
    pub text: String,
}

impl RecallLogEntry {
    /// Returns whether a hook gave the text without being asked.
    pub fn is_automatic(&self) -> bool {
        self.kind.starts_with("hook")
    }
}

/// Why one session was recalled. It holds nothing of the prompt, which has not been redacted.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RecallReason {
    /// The session's short id.
    pub id: String,
    /// The turn that matched, from 1.
    pub turn: Option<usize>,
    /// The session's own words that the prompt or the query also has.
    pub words: Vec<String>,
    /// How close the two are in meaning, if a model was used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub similarity: Option<f32>,
    /// The turn has the error with which a command has just failed.
    #[serde(rename = "same_error")]
    pub is_same_error: bool,
}

/// Returns the paths of the previous log and the current one, in that order.
fn log_paths(env: &Env) -> [PathBuf; 2] {
    ["recalls.old.jsonl", "recalls.jsonl"].map(|name| env.data_dir().join(name))
}

/// Records that `recall` was given to an agent. See [`RecallLogEntry`] for `kind` and `session`.
pub fn append(env: &Env, kind: &str, session: Option<&str>, recall: &RecallText) -> Result<()> {
    let [previous, current] = log_paths(env);
    if current
        .metadata()
        .is_ok_and(|meta| meta.len() > MAX_LOG_BYTES)
    {
        fs::rename(&current, previous)?;
    }
    let entry = RecallLogEntry {
        time: Timestamp::now(),
        kind: kind.to_owned(),
        session: session.map(str::to_owned),
        bytes: recall.text.len(),
        cited: recall.cited_sessions.clone(),
        reasons: recall.reasons.clone(),
        text: recall.text.clone(),
    };
    // Hooks run in parallel, so the line is appended in one write. The newlines on both sides keep
    // a half-written line from damaging its neighbours.
    let line = format!("\n{}\n", serde_json::to_string(&entry)?);
    files::create_private_dir(&env.data_dir())?;
    let mut file = File::options().append(true).create(true).open(current)?;
    Ok(file.write_all(line.as_bytes())?)
}

/// Replaces each entry with what `rewrite` returns, and deletes it if that is `None`. Half-written
/// lines are deleted too, because they cannot be checked.
pub fn purge(env: &Env, rewrite: impl Fn(RecallLogEntry) -> Option<RecallLogEntry>) -> Result<()> {
    for path in log_paths(env).iter().filter(|path| path.exists()) {
        let mut kept = String::new();
        for entry in parse_entries(&fs::read(path)?).filter_map(&rewrite) {
            kept += &(serde_json::to_string(&entry)? + "\n");
        }
        files::write_durably(path, kept.as_bytes())?;
    }
    Ok(())
}

/// Returns up to `limit` entries, newest first.
pub fn latest_entries(env: &Env, limit: usize) -> Result<Vec<RecallLogEntry>> {
    let mut entries = Vec::new();
    for path in log_paths(env).iter().rev().filter(|path| path.exists()) {
        let remaining = limit - entries.len();
        entries.extend(parse_entries(&fs::read(path)?).rev().take(remaining));
    }
    Ok(entries)
}

/// Parses a log lazily, and skips the lines that are not valid entries.
fn parse_entries(log: &[u8]) -> impl DoubleEndedIterator<Item = RecallLogEntry> {
    log.split(|byte| *byte == b'\n')
        .filter_map(|line| serde_json::from_slice(line).ok())
}
