//! Reads the object that describes a Mistral Vibe session, which is much the same in every release.

use serde_json::Value;

use crate::agents::api::Event;
use crate::agents::kit::metadata_file::string_event;
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::usage::{InputCount, UsageKeys};

/// The names of the token counts in a legacy session's metadata.
const LEGACY_USAGE_KEYS: UsageKeys = UsageKeys {
    input: "session_prompt_tokens",
    output: "session_completion_tokens",
    cache_read: None,
    cache_write: None,
    input_count: InputCount::IncludesCache,
};

/// Emits the session's directory, title, git state and times.
pub fn emit_description(metadata: &Value, events: &mut Vec<Event>) {
    let directory = &metadata["environment"]["working_directory"];
    events.extend(string_event(directory, Event::Directory));
    events.extend(string_event(&metadata["title"], Event::Title));
    events.extend(string_event(&metadata["git_branch"], Event::Branch));
    events.extend(string_event(&metadata["git_commit"], Event::Commit));
    // Vibe 1 wrote local times without an offset.
    let time = |key: &str| LenientTime::parse_local(metadata[key].as_str()?);
    events.extend(time("start_time").map(Event::Started));
    events.extend(time("end_time").map(Event::Updated));
}

/// Returns the session's model. Vibe 1 called the settings `agent_config`, and a session that was
/// moved into a folder keeps that name.
pub fn model(metadata: &Value) -> Option<&str> {
    let in_settings = |key: &str| metadata[key]["active_model"].as_str();
    in_settings("config").or_else(|| in_settings("agent_config"))
}

/// Returns the token counts of a session from before 3.0.
pub fn legacy_usage(metadata: &Value) -> Event {
    let model = model(metadata).unwrap_or_default().to_owned();
    Event::Usage(model, LEGACY_USAGE_KEYS.read(&metadata["stats"]))
}
