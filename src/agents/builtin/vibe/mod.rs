//! Reads Mistral Vibe. Since 3.0, a session is the folder `unified/<session>/`, which holds a
//! snapshot and a journal. Before that it was the legacy log `session_<time>_<id>/messages.jsonl`.

mod entries;
mod legacy;
mod store;

use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use crate::agents::api::{
    Agent, Discovery, Event, EvidenceGrade, Extent, Extract, Format, Framing, ListedSession,
    Reader, Source,
};
use crate::agents::kit::metadata_file::{self, read_json, string_event};
use crate::agents::kit::paths::folder_name;
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::usage::{InputCount, UsageKeys};
use crate::model::SessionKind;
use store::METADATA_FILE;

pub const AGENT: Agent = Agent {
    home: &["$VIBE_HOME", "~/.vibe"],
    stores: &["$DEJA_VIBE_ROOT", "<home>/logs/session"],
    resume_template: &["vibe", "--resume", "{id}"],
    prompt_template: &["vibe", "{prompt}"],
    ..Agent::new(
        "vibe",
        "Mistral Vibe",
        &VibeFormat,
        EvidenceGrade::Recorded,
        "2.9.6 and 3.0.2",
    )
};

/// The names of the token counts in a legacy session's metadata.
const LEGACY_USAGE_KEYS: UsageKeys = UsageKeys {
    input: "session_prompt_tokens",
    output: "session_completion_tokens",
    cache_read: None,
    cache_write: None,
    input_count: InputCount::IncludesCache,
};

/// The layout of Vibe's store, with sessions of both kinds.
struct VibeFormat;

fn is_unified(source: &Source) -> bool {
    source.extent == Extent::Extracted
}

impl Format for VibeFormat {
    fn discover(&self, store: &Path, discovery: &mut Discovery) {
        discovery.for_each_entry(store, discover_legacy_session);
        for (id, entry) in discovery.list_folder(&store.join("unified")) {
            let folder = entry.path();
            let mut extra_stamp = 0;
            for (_, segment) in discovery.list_folder(&folder.join("journal")) {
                extra_stamp ^= metadata_file::stamp_or_zero(&segment.path());
            }
            extra_stamp ^= metadata_file::stamp_or_zero(&folder.join(METADATA_FILE));
            discovery.add_extracted(id, folder.join("CURRENT"), extra_stamp);
        }
    }

    /// Reads a legacy session's id from its metadata. The folder's name has only the start of it.
    fn list_sessions(&self, file: &Source) -> Result<Vec<ListedSession>> {
        let metadata: Value = read_json(&file.log.with_file_name(METADATA_FILE))?;
        let folder = folder_name(&file.log, 1);
        let id = metadata["session_id"].as_str().unwrap_or(&folder);
        Ok(vec![ListedSession::whole_file(id, file)])
    }

    fn extract(&self, source: &Source) -> Result<Extract> {
        store::extract_session(self.base_folder(source))
    }

    fn framing(&self, source: &Source) -> Framing {
        if is_unified(source) {
            Framing::JsonLines
        } else {
            Framing::AppendOnlyLog
        }
    }

    fn new_reader(&self, source: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        if is_unified(source) {
            Ok(Box::new(entries::VibeEntryReader))
        } else {
            Ok(Box::new(legacy::VibeLegacyReader))
        }
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        let metadata: Value = read_json(&source.log.with_file_name(METADATA_FILE))?;
        let directory = &metadata["environment"]["working_directory"];
        events.extend(string_event(directory, Event::Directory));
        events.extend(string_event(&metadata["title"], Event::Title));
        events.extend(string_event(&metadata["git_branch"], Event::Branch));
        events.extend(string_event(&metadata["git_commit"], Event::Commit));
        events.extend(LenientTime::parse_value(&metadata["start_time"]).map(Event::Started));
        events.extend(LenientTime::parse_value(&metadata["end_time"]).map(Event::Updated));
        // A unified session has its token counts and its parent in its extract.
        if is_unified(source) {
            return Ok(());
        }
        if let Some(model) = metadata["config"]["active_model"].as_str() {
            let tokens = LEGACY_USAGE_KEYS.read(&metadata["stats"]);
            events.push(Event::Usage(model.to_owned(), tokens));
        }
        events.extend(legacy_parent(&source.log, &metadata)?);
        Ok(())
    }
}

/// Adds the legacy session in a folder, and the subagents in its `agents` folder.
fn discover_legacy_session(folder: &Path, discovery: &mut Discovery) {
    let log = folder.join("messages.jsonl");
    if let Ok(metadata) = log.metadata() {
        discovery.add_unlisted(log, Ok(metadata));
        discovery.for_each_entry(&folder.join("agents"), discover_legacy_session);
    }
}

/// Finds a legacy session's parent. A subagent lies in its parent's `agents` folder, and a fork
/// names its parent in its own metadata.
fn legacy_parent(log: &Path, metadata: &Value) -> Result<Option<Event>> {
    Ok(match log.ancestors().nth(2) {
        Some(folder) if folder.ends_with("agents") => {
            let parent: Value = read_json(&folder.with_file_name(METADATA_FILE))?;
            string_event(&parent["session_id"], |id| {
                Event::Parent(SessionKind::Subagent, id)
            })
        }
        _ => string_event(&metadata["parent_session_id"], |id| {
            Event::Parent(SessionKind::Fork, id)
        }),
    })
}
