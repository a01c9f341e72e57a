//! Reads the sessions of Kiro's editor, `<workspace>/sess_<id>/messages.jsonl`. The third engine
//! of Kiro's command line writes them too.

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use crate::agents::api::{Discovery, Event, Format, Framing, IgnoreRule, Reader, SideFile, Source};
use crate::agents::kit::lenient_serde::LenientString;
use crate::agents::kit::metadata_file::read_json;
use crate::agents::kit::paths::path_from_uri;
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::{speaker, tool_calls, tool_result};
use crate::model::Role;

pub const LOG_FILE: &str = "messages.jsonl";
const HEADER_FILE: &str = "session.json";

const IGNORED_RECORDS: &[IgnoreRule] = &[
    IgnoreRule::new("thinking", &["assistant/Reasoning"]),
    IgnoreRule::new("repeated in another record", &["tool_call"]),
    IgnoreRule::new(
        "instructions for the model",
        &[
            "agent_note",
            "session_start",
            "steering_inclusion",
            "system",
        ],
    ),
    IgnoreRule::new(
        "progress and notices",
        &[
            "ContextualHookInvoked",
            "assistant/Print",
            "error",
            "interaction_resolved",
            "mode_change",
            "model_route",
            "pending_interaction",
            "session_event",
            "session_metadata",
            "sub_agent_*",
            "tool_revert",
            "turn_end",
            "turn_start",
            "usage_summary",
        ],
    ),
];

/// The layout of the editor's store.
pub struct KiroEditorFormat;

/// The `session.json` beside a log.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct EditorHeader {
    title: LenientString,
    workspace_paths: Vec<String>,
}

impl Format for KiroEditorFormat {
    fn version(&self) -> u32 {
        2
    }

    fn discover(&self, store: &Path, discovery: &mut Discovery) {
        discovery.for_each_entry(store, |workspace, discovery| {
            for (name, entry) in discovery.list_folder(workspace) {
                if name.starts_with("sess_") {
                    discovery.add_log_with_metadata(name, entry.path().join(LOG_FILE), HEADER_FILE);
                }
            }
        });
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::JsonLines
    }

    fn new_reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(KiroEditorReader::default()))
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        let header: EditorHeader = read_json(&source.log.with_file_name(HEADER_FILE))?;
        let workspace = header.workspace_paths.first();
        events.extend(workspace.map(|uri| Event::Directory(path_from_uri(uri))));
        events.push(Event::Title(header.title.0));
        Ok(())
    }

    fn side_files(&self, source: &Source) -> Vec<SideFile> {
        vec![SideFile::state(source.log.with_file_name(HEADER_FILE))]
    }
}

/// One line of the log.
#[derive(Default, Deserialize)]
#[serde(default)]
struct EditorRecord {
    id: Option<String>,
    timestamp: LenientTime,
    payload: Option<EditorPayload>,
}

/// What a record holds: a message, a tool call or a tool's result.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct EditorPayload {
    #[serde(rename = "type", alias = "role")]
    kind: LenientString,
    content: Value,
    /// Tells the assistant's replies from its summaries and its other output.
    operation_type: LenientString,
    tool_call_id: Option<String>,
    tool_name: LenientString,
    args: Value,
    success: Option<bool>,
    /// Tells who sent a user message.
    source: LenientString,
    /// The words with which the user refused a call.
    rejection_reason: LenientString,
    #[serde(rename = "_meta")]
    meta: Value,
}

impl EditorPayload {
    /// Tells whether a hook or Kiro itself sent this message in the user's name.
    fn is_generated(&self) -> bool {
        &*self.source == "hook" || self.meta["kiro"]["syntheticUserMessageReason"].is_string()
    }
}

/// Turns the lines of a log into events.
#[derive(Default)]
struct KiroEditorReader {
    /// The ids of the tool calls emitted so far. Kiro logs a call again whenever its state changes.
    seen_calls: HashSet<String>,
}

impl Reader for KiroEditorReader {
    fn read(&mut self, line: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let record: EditorRecord = serde_json::from_str(line)?;
        let payload = match record.payload {
            Some(payload) => payload,
            // Early releases wrote the payload's fields at the top of the line.
            None => serde_json::from_str(line)?,
        };
        let (time, call_id) = (record.timestamp.0, payload.tool_call_id.as_deref());
        let text = || tool_result::result_text(&payload.content);
        match (&*payload.kind, &*payload.operation_type) {
            ("user", _) if payload.is_generated() => {
                events.push(Event::Ignored("written by the client"));
            }
            ("user", _) => {
                events.extend(Event::prompt(record.id, speaker::typed_part(&text()), time));
            }
            ("assistant", "Say" | "") => {
                events.extend(Event::text_message(Role::Assistant, text(), time));
            }
            ("assistant", "Summary") => {
                events.extend(Event::text_message(Role::Summary, text(), time));
            }
            ("tool_call", _) if !payload.args.is_null() => {
                let is_new = call_id.is_none_or(|id| self.seen_calls.insert(id.to_owned()));
                if is_new {
                    let call =
                        tool_calls::call_message(&payload.tool_name, call_id, payload.args, time);
                    events.push(Event::Message(call));
                } else {
                    events.push(Event::unused(&payload.kind, IGNORED_RECORDS));
                }
            }
            ("tool_result", _) => {
                let is_error = payload.success == Some(false);
                events.push(tool_result::output_event(
                    call_id,
                    &payload.content,
                    is_error,
                    time,
                ));
            }
            ("interaction_resolved", _) if !payload.rejection_reason.is_empty() => {
                events.extend(Event::text_message(
                    Role::User,
                    &*payload.rejection_reason,
                    time,
                ));
            }
            ("assistant", operation) => {
                events.push(Event::unused(
                    &format!("assistant/{operation}"),
                    IGNORED_RECORDS,
                ));
            }
            (kind, _) => events.push(Event::unused(kind, IGNORED_RECORDS)),
        }
        Ok(())
    }
}
