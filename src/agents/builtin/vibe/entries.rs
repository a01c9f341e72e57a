//! Reconstructs turns from the entries that were extracted from Mistral Vibe's unified store.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::agents::api::{Event, IgnoreRule, Reader, parse_record};
use crate::agents::kit::content::{Content, TextBlock};
use crate::agents::kit::metadata_file::string_event;
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::usage::{InputCount, UsageKeys};
use crate::agents::kit::{speaker, tool_calls, tool_result};
use crate::model::{Role, SessionKind};

const REQUIRED_TYPES: &[&str] = &["message", "effect", "session"];

const IGNORED_ENTRIES: &[IgnoreRule] = &[
    IgnoreRule::new("thinking", &["reasoning"]),
    IgnoreRule::new("system prompt", &["message/system"]),
    IgnoreRule::new("interface state", &["callback", "checkpoint", "notice"]),
];

const USAGE_KEYS: UsageKeys = UsageKeys {
    input: "inputTokens",
    output: "outputTokens",
    cache_read: Some("cachedInputTokens"),
    cache_write: None,
    input_count: InputCount::IncludesCache,
};

/// One line of the extract: a message, a tool call with its result (an "effect"), or the last line,
/// which describes the session.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct VibeEntry {
    #[serde(rename = "type")]
    kind: String,
    id: Option<String>,
    created_at: LenientTime,
    generation_status: String,
    role: String,
    /// Says where a message in the user's role came from. `harness` means that Vibe wrote it.
    source: Option<String>,
    content: Content<TextBlock>,
    /// The tool and the arguments of an effect.
    detail: Value,
    /// The status and the output of an effect.
    state: Value,
    session: Value,
    identity: Value,
    model: Value,
}

impl VibeEntry {
    fn is_in_progress(&self) -> bool {
        self.generation_status == "in_progress"
    }
}

/// Turns the lines of an extract into events.
pub struct VibeEntryReader;

impl Reader for VibeEntryReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let Some(entry) =
            parse_record::<VibeEntry>(record, REQUIRED_TYPES, IGNORED_ENTRIES, events)?
        else {
            return Ok(());
        };
        let time = entry.created_at.0;
        match (entry.kind.as_str(), entry.role.as_str()) {
            ("message", "user") => {
                events.extend(entry.content.unused_blocks());
                let text = entry.content.into_text();
                let typed = speaker::typed_part(&text);
                if entry.source.as_deref() == Some("harness")
                    || (typed.is_empty() && !text.is_empty())
                {
                    events.push(Event::Ignored("text written by the client"));
                    return Ok(());
                }
                // What the user types while the agent is working belongs to the current turn.
                let is_mid_turn = entry.source.as_deref() == Some("turn_steer");
                if !is_mid_turn {
                    events.push(Event::TurnStarted(entry.id));
                }
                events.extend(Event::text_message(Role::User, typed, time));
            }
            ("message", "assistant") => {
                events.extend(entry.content.unused_blocks());
                let is_partial = entry.is_in_progress();
                events.extend(Event::reply(entry.content.into_text(), is_partial, time));
            }
            ("effect", _) => {
                events.push(effect_call_event(&entry));
                if !entry.is_in_progress() {
                    events.push(effect_output_event(&entry));
                }
            }
            ("session", _) => read_session(&entry, events),
            ("message", role) => {
                events.push(Event::unused(&format!("message/{role}"), IGNORED_ENTRIES));
            }
            (kind, _) => events.push(Event::unused(kind, IGNORED_ENTRIES)),
        }
        Ok(())
    }
}

fn effect_call_event(effect: &VibeEntry) -> Event {
    let name = effect.detail["toolName"].as_str().unwrap_or_default();
    let input = &effect.detail["input"];
    let args = match name {
        // This tool lists its edits under `content`, which to other tools means a file's text.
        "file_system.search_replace" => {
            json!({"file_path": input["file_path"], "edits": input["content"]})
        }
        _ => input.clone(),
    };
    let tool = name.trim_start_matches("file_system.");
    tool_calls::call_event(tool, effect.id.as_deref(), args, effect.created_at.0)
}

fn effect_output_event(effect: &VibeEntry) -> Event {
    let state = &effect.state;
    let candidates = [
        &state["error"]["message"],
        &state["output"]["structured_content"],
        &state["output"]["content"][0]["text"],
        &state["outputText"],
    ];
    let output = candidates.into_iter().find(|output| !output.is_null());
    let output = output.unwrap_or(&Value::Null);
    let is_error = state["status"] != "completed";
    tool_result::output_event(effect.id.as_deref(), output, is_error, effect.created_at.0)
}

/// Emits the session's parent and its token counts.
fn read_session(entry: &VibeEntry, events: &mut Vec<Event>) {
    let kind = match entry.identity["kind"].as_str() {
        Some("subagent") => SessionKind::Subagent,
        _ => SessionKind::Fork,
    };
    let parent = &entry.identity["parent_session_id"];
    events.extend(string_event(parent, |id| Event::Parent(kind, id)));
    if let Some(model) = entry.model.as_str() {
        let tokens = USAGE_KEYS.read(&entry.session["tokenUsage"]);
        events.push(Event::Usage(model.to_owned(), tokens));
    }
}
