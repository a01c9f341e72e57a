//! Reads Ante: `sessions/<session>/events.jsonl`, a log of the events of its protocol, with a
//! `meta.json` beside it.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use crate::agents::api::{
    Agent, Discovery, Event, EvidenceGrade, Format, Framing, IgnoreRule, Reader, SideFile, Source,
};
use crate::agents::kit::function_call::ToolCall;
use crate::agents::kit::metadata_file::{self, read_json, string_event};
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::{exit_status, markup, speaker, tool_result};
use crate::model::{Role, SessionKind};
use crate::redact::StreamedText;

pub const AGENT: Agent = Agent {
    home: &["$ANTE_HOME", "~/.ante"],
    stores: &["$DEJA_ANTE_ROOT", "$DEJA_ANTE_ROOTS", "<home>/sessions"],
    companion_files: &["**/meta.json"],
    resume_template: &["ante", "--resume", "{id}"],
    prompt_template: &["ante", "-p", "{prompt}"],
    streamed_text: STREAMED_TEXT,
    ..Agent::new(
        "ante",
        "Ante",
        &AnteFormat,
        EvidenceGrade::Descriptions,
        "0.3.7",
    )
};

/// The deltas of a reply or of thinking come before the whole text.
const STREAMED_TEXT: &[StreamedText] = &[
    StreamedText::deltas(&["MessageDelta"], &["event.MessageDelta"])
        .ending_at(&["AgentMessage", "UserInput"]),
    StreamedText::deltas(&["ThinkingDelta"], &["event.ThinkingDelta"])
        .ending_at(&["Thinking", "UserInput"]),
    StreamedText::deltas(&["ToolUpdate"], &["ToolUpdate.message"]).identified_by("tool_use_id"),
];

const LOG_FILE: &str = "events.jsonl";
const METADATA_FILE: &str = "meta.json";
/// The folder within a session's folder that holds one folder for each of its subagents.
const SUBAGENTS_FOLDER: &str = "subagents";

/// The kinds of events that hold no conversation.
const IGNORED_EVENTS: &[IgnoreRule] = &[
    IgnoreRule::new("settings", &["ExtensionRefreshed", "SessionUpdated"]),
    IgnoreRule::new(
        "progress of a turn",
        &[
            "CompactStart",
            "Goodbye",
            "Progress",
            "SessionEnd",
            "SessionForked",
            "TaskEnd",
            "TurnEnd",
            "TurnPause",
            "TurnResume",
            "TurnStart",
        ],
    ),
    IgnoreRule::new(
        "interface state",
        &[
            "Ambient",
            "ContextReport",
            "Error",
            "Info",
            "InfoBlock*",
            "UsageUpdate",
        ],
    ),
    IgnoreRule::new(
        "repeated in another record",
        &["MessageDelta", "ToolUpdate"],
    ),
    IgnoreRule::new("thinking", &["Thinking", "ThinkingDelta"]),
];

/// The layout of Ante's store.
struct AnteFormat;

impl Format for AnteFormat {
    fn version(&self) -> u32 {
        2
    }

    fn discover(&self, store: &Path, discovery: &mut Discovery) {
        metadata_file::add_session_folders(store, LOG_FILE, Some(METADATA_FILE), discovery);
        discovery.for_each_entry(store, |session, discovery| {
            let subagents = session.join(SUBAGENTS_FOLDER);
            metadata_file::add_session_folders(
                &subagents,
                LOG_FILE,
                Some(METADATA_FILE),
                discovery,
            );
        });
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::AppendOnlyLog
    }

    fn new_reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(AnteReader))
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        let metadata: Value = read_json(&source.log.with_file_name(METADATA_FILE))?;
        events.extend(string_event(&metadata["dir"], Event::Directory));
        let fork_of = |id| Event::Parent(SessionKind::Fork, id);
        events.extend(string_event(&metadata["forked_from"], fork_of));
        events.extend(metadata_file::parent_from_path(
            SUBAGENTS_FOLDER,
            2,
            &source.log,
        ));
        Ok(())
    }

    fn side_files(&self, source: &Source) -> Vec<SideFile> {
        vec![SideFile::state(source.log.with_file_name(METADATA_FILE))]
    }
}

/// One line of the log.
#[derive(Deserialize)]
struct AnteRecord {
    id: Option<String>,
    #[serde(default)]
    timestamp: LenientTime,
    /// This is `{"<kind>": <body>}`, or only the kind for an event that has no body.
    event: Value,
}

/// Turns the lines of a log into events.
struct AnteReader;

impl Reader for AnteReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let record: AnteRecord = serde_json::from_str(record)?;
        let Some((kind, body)) = record
            .event
            .as_object()
            .and_then(|event| event.iter().next())
        else {
            let kind = record.event.as_str().unwrap_or_default();
            events.push(Event::unused(kind, IGNORED_EVENTS));
            return Ok(());
        };
        let time = record.timestamp.0;
        let message = |role, text: &Value| Event::text_message(role, text.as_str()?, time);
        match kind.as_str() {
            "SessionStart" => events.extend(string_event(&body["cwd"], Event::Directory)),
            "UserInput" | "AgentMessage" if !body.is_string() => events.push(Event::unknown(kind)),
            "UserInput" => {
                let typed = speaker::typed_text(body.as_str().unwrap_or_default());
                events.push(Event::TurnStarted(record.id));
                events.extend(Event::text_message(Role::User, typed, time));
            }
            "AgentMessage" => events.extend(message(Role::Assistant, body)),
            "CompactEnd" => events.extend(message(Role::Summary, &body["summary"])),
            "ShellOutput" => {
                let command = body["command"].as_str().unwrap_or_default();
                let output = tool_result::result_text(body);
                let is_error = exit_status::is_nonzero(&body["exit_code"]);
                events.push(Event::TurnStarted(record.id));
                events.extend(markup::user_command_events(
                    command, &output, is_error, time,
                ));
            }
            "ToolStart" => events.push(ToolCall::deserialize(body)?.into_event(time)),
            "ToolEnd" => {
                let call_id = body["tool_use_id"].as_str();
                let is_error = matches!(
                    body["status"].as_str(),
                    Some("Failed" | "Cancelled" | "Denied")
                );
                events.push(tool_result::output_event(
                    call_id,
                    &body["result_json"],
                    is_error,
                    time,
                ));
            }
            kind => events.push(Event::unused(kind, IGNORED_EVENTS)),
        }
        Ok(())
    }
}
