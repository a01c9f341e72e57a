//! Parses `logs.json`, in which every release lists what the user typed in a project.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::file_cache::FileCache;
use crate::agents::kit::metadata_file::read_json;
use crate::agents::kit::time::LenientTime;

pub const FILE_NAME: &str = "logs.json";

static LOGS: FileCache<PromptLog> = FileCache::new();

/// A prompt or a slash command.
#[derive(Deserialize)]
pub struct LogEntry {
    pub message: String,
    #[serde(default)]
    pub timestamp: LenientTime,
}

impl LogEntry {
    /// Returns whether this went to the model. A path at the start does not make it a command.
    pub fn is_prompt(&self) -> bool {
        let first_word = self.message.split_whitespace().next();
        first_word.is_some_and(|word| word.strip_prefix('/').is_none_or(|name| name.contains('/')))
    }

    /// Returns the tag, if this is the command `/chat save <tag>`.
    pub fn saved_tag(&self) -> Option<&str> {
        Some(self.message.strip_prefix("/chat save")?.trim())
    }
}

/// The records of `logs.json`, by the id of their session.
pub struct PromptLog {
    pub sessions: BTreeMap<String, Vec<Value>>,
}

impl PromptLog {
    /// Returns the log in a project's folder, which is empty if there is none.
    pub fn of_project(folder: &Path) -> Result<Arc<Self>> {
        let file = folder.join(FILE_NAME);
        LOGS.get(&file, || {
            let mut sessions: BTreeMap<String, Vec<Value>> = BTreeMap::new();
            for record in read_json::<Vec<Value>>(&file)? {
                let id = record["sessionId"].as_str().unwrap_or_default();
                sessions.entry(id.to_owned()).or_default().push(record);
            }
            Ok(Self { sessions })
        })
    }

    pub fn records(&self, session_id: &str) -> &[Value] {
        self.sessions.get(session_id).map_or(&[], Vec::as_slice)
    }

    pub fn entries(&self, session_id: &str) -> impl Iterator<Item = LogEntry> {
        let records = self.records(session_id).iter();
        records.filter_map(|record| LogEntry::deserialize(record).ok())
    }

    pub fn first_prompt_time(&self, session_id: &str) -> Option<Timestamp> {
        self.entries(session_id)
            .find(LogEntry::is_prompt)?
            .timestamp
            .0
    }

    /// Returns the id of the session that last saved a chat under this tag, and when it did.
    pub fn last_save(&self, tag: &str) -> Option<(&str, Timestamp)> {
        let saves = self.sessions.keys().filter_map(|id| {
            let save = self
                .entries(id)
                .filter(|e| e.saved_tag() == Some(tag))
                .last()?;
            Some((id.as_str(), save.timestamp.0?))
        });
        saves.max_by_key(|&(_, time)| time)
    }
}
