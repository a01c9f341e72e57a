//! Reconstructs turns from a Hermes session's rows.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::prompts;
use crate::agents::api::{Event, Reader, hash_id};
use crate::agents::kit::function_call::FunctionCall;
use crate::agents::kit::lenient_serde::{LenientCount, LenientString};
use crate::agents::kit::sqlite::RowRecord;
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::tool_result;
use crate::model::{Role, SessionKind, TokenUsage};

/// Starts the line of instructions that precedes a compaction's summary.
const SUMMARY_INSTRUCTIONS_PREFIX: &str = "[CONTEXT COMPACTION";
/// Starts a summary that has no such line.
const SUMMARY_LABEL: &str = "[CONTEXT SUMMARY]:";
const SUMMARY_END: &str = "--- END OF CONTEXT SUMMARY";

/// A row of `sessions`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct HermesSessionRow {
    source: LenientString,
    model: LenientString,
    model_config: Value,
    parent_session_id: LenientString,
    started_at: LenientTime,
    title: LenientString,
    cwd: LenientString,
    git_branch: LenientString,
    input_tokens: LenientCount,
    output_tokens: LenientCount,
    cache_read_tokens: LenientCount,
    cache_write_tokens: LenientCount,
}

/// A row of `messages`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct HermesMessageRow {
    role: LenientString,
    content: Value,
    tool_call_id: Option<String>,
    tool_calls: Option<Vec<FunctionCall>>,
    timestamp: LenientTime,
    /// This is 0 once an undo or a compaction has taken the message out of the conversation.
    active: Option<u8>,
    /// This is nonzero if it was a compaction that did so.
    compacted: LenientCount,
}

impl HermesMessageRow {
    fn text(&self) -> String {
        // Hermes stores a list of content blocks as JSON after this prefix.
        let encoded = self
            .content
            .as_str()
            .and_then(|text| text.strip_prefix("\0json:"));
        if let Some(Ok(blocks)) = encoded.map(serde_json::from_str) {
            return tool_result::result_text(&blocks);
        }
        match &self.content {
            // The text happened to be valid JSON, so it was parsed when the row was extracted.
            Value::Object(_) | Value::Array(_) => self.content.to_string(),
            text => tool_result::result_text(text),
        }
    }

    /// Returns a hash that a message shares with its copies. It uses the id of a tool call where
    /// there is one, because a copy's tool output may have been shortened.
    fn fingerprint(&self) -> u64 {
        let first_call = self.tool_calls.iter().flatten().next();
        let call_id = self
            .tool_call_id
            .as_deref()
            .or(first_call.map(|call| &*call.id));
        hash_id(&self.role) ^ call_id.map_or_else(|| hash_id(&self.text()), hash_id)
    }

    fn is_compacted(&self) -> bool {
        self.compacted.0 != 0
    }
}

/// Turns a session's rows into events, and skips the copies that compactions made.
#[derive(Default)]
pub struct HermesReader {
    /// When a fork began. Its messages that are older than this are copies of its parent's.
    forked_at: Option<Timestamp>,
    compaction_times: Vec<Timestamp>,
    /// Maps the fingerprint of each compacted message to the times at which it occurred.
    compacted_messages: HashMap<u64, HashSet<Option<Timestamp>>>,
    turn_count: usize,
}

impl Reader for HermesReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let row: RowRecord = serde_json::from_str(record)?;
        match row.table {
            "sessions" | "parent" => self.read_session(row.columns()?, events),
            "compactions" => {
                let compaction: HermesMessageRow = row.columns()?;
                self.compaction_times.extend(compaction.timestamp.0);
            }
            "messages" => self.read_message_row(row.columns()?, events),
            table => events.push(Event::unknown(table)),
        }
        Ok(())
    }
}

impl HermesReader {
    fn read_session(&mut self, row: HermesSessionRow, events: &mut Vec<Event>) {
        events.extend(row.title.non_empty().map(Event::Title));
        events.extend(row.cwd.non_empty().map(Event::Directory));
        events.extend(row.git_branch.non_empty().map(Event::Branch));
        if let Some(parent) = row.parent_session_id.non_empty() {
            let is_subagent =
                !row.model_config["_delegate_from"].is_null() || &*row.source == "subagent";
            let kind = if is_subagent {
                SessionKind::Subagent
            } else {
                SessionKind::Fork
            };
            self.forked_at = row.started_at.0.filter(|_| !is_subagent);
            events.push(Event::Parent(kind, parent));
        }
        let tokens = TokenUsage {
            input: row.input_tokens.0,
            output: row.output_tokens.0,
            cache_read: row.cache_read_tokens.0,
            cache_write: row.cache_write_tokens.0,
        };
        events.push(Event::Usage(row.model.0, tokens));
    }

    /// Remembers a message that was compacted, and emits any message that is not a copy.
    pub fn read_message_row(&mut self, row: HermesMessageRow, events: &mut Vec<Event>) {
        let (fingerprint, time) = (row.fingerprint(), row.timestamp.0);
        let is_copy = self.is_compaction_copy(fingerprint, time);
        if row.is_compacted() {
            self.compacted_messages
                .entry(fingerprint)
                .or_default()
                .insert(time);
        }
        if is_copy {
            events.push(Event::Ignored("copy that a compaction made"));
        } else {
            self.emit_message(row, events);
        }
    }

    /// Tells whether a message repeats a compacted one. A compaction writes the messages that it
    /// keeps again, either with their original time or within a second of its own.
    fn is_compaction_copy(&self, fingerprint: u64, time: Option<Timestamp>) -> bool {
        let Some(original_times) = self.compacted_messages.get(&fingerprint) else {
            return false;
        };
        let is_near = |compaction: &Timestamp| {
            time.is_some_and(|time| time.duration_since(*compaction).as_secs() == 0)
        };
        original_times.contains(&time) || self.compaction_times.iter().any(is_near)
    }

    fn emit_message(&mut self, row: HermesMessageRow, events: &mut Vec<Event>) {
        let time = row.timestamp.0;
        if &*row.role == "tool" {
            emit_tool_output(row, events);
            return;
        }
        let text = row.text();
        if let Some(summary) = compaction_summary(&text) {
            events.extend(Event::text_message(Role::Summary, summary, time));
            return;
        }
        match &*row.role {
            "user" => match prompts::typed_text(&text) {
                typed if typed.is_empty() => {
                    events.push(Event::Ignored("text written by the client"))
                }
                typed => {
                    events.extend(Event::prompt(None, &typed, time));
                    if row.active == Some(0) && !row.is_compacted() {
                        events.push(Event::TurnUndone(self.turn_count, true));
                    }
                    self.turn_count += 1;
                }
            },
            "assistant" => {
                events.extend(Event::text_message(Role::Assistant, text, time));
                let calls = row.tool_calls.into_iter().flatten();
                events.extend(calls.map(|call| call.into_event(time)));
            }
            "system" | "developer" | "session_meta" => events.push(Event::Ignored("system prompt")),
            role => events.push(Event::unknown(format!("role/{role}"))),
        }
        if time.is_some() && time < self.forked_at {
            events.push(Event::TurnsInherited);
        }
    }
}

/// Emits a tool's output, and then what the user typed while the tool ran.
fn emit_tool_output(row: HermesMessageRow, events: &mut Vec<Event>) {
    let time = row.timestamp.0;
    let (output, steering) = match row.content.as_str() {
        Some(text) => {
            let (output, steering) = prompts::split_steering(text);
            let json = serde_json::from_str::<Value>(output).ok();
            let structured = json.filter(|json| json.is_object() || json.is_array());
            (structured.unwrap_or_else(|| output.into()), steering)
        }
        None => (row.content.clone(), Vec::new()),
    };
    let (call_id, is_error) = (row.tool_call_id.as_deref(), output["error"].is_string());
    events.push(tool_result::output_event(call_id, &output, is_error, time));
    for typed in steering {
        events.extend(Event::text_message(Role::User, typed, time));
    }
}

/// Returns the summary in a message that a compaction wrote, without the markers around it.
fn compaction_summary(text: &str) -> Option<&str> {
    // Hermes can append the summary to a message that it kept. That message is a copy.
    let text = match text.split_once("COMPACTION SUMMARY BELOW]") {
        Some((_, appended)) if text.starts_with("[PRIOR CONTEXT") => appended.trim_start(),
        _ => text,
    };
    let summary = match text.strip_prefix(SUMMARY_INSTRUCTIONS_PREFIX) {
        Some(rest) => rest.split_once('\n')?.1,
        None => text.strip_prefix(SUMMARY_LABEL)?,
    };
    summary.split(SUMMARY_END).next().map(str::trim)
}
