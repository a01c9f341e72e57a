//! Reads CodeBuddy Code and WorkBuddy. They lay out their folders as Claude Code does, but their
//! logs hold the items of OpenAI's Agents SDK.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use super::claude::{COMPANION_FILES, ClaudeFormat, IGNORED_FILES};
use crate::agents::api::{
    Agent, Discovery, Event, EvidenceGrade, Format, Framing, IgnoreRule, Reader, SideFile, Source,
    parse_record,
};
use crate::agents::kit::chat::ChatMessage;
use crate::agents::kit::metadata_file::{self, string_event};
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::{exit_status, markup, speaker, tool_calls, tool_result};
use crate::model::Role;

pub const AGENT: Agent = Agent {
    home: &["$CODEBUDDY_CONFIG_DIR", "~/.codebuddy"],
    stores: &[
        "$DEJA_CODEBUDDY_ROOTS",
        "<home>/projects",
        "~/.workbuddy/projects",
        "~/.workbuddy-ai/projects",
    ],
    companion_files: COMPANION_FILES,
    ignored_files: IGNORED_FILES,
    // Without `-c` the session gets nothing from its start hooks.
    resume_template: &["codebuddy", "-c", "-r", "{id}"],
    ..Agent::new(
        "codebuddy",
        "CodeBuddy Code",
        &CodeBuddyFormat,
        EvidenceGrade::Descriptions,
        "2.161.2",
    )
};

const IGNORED_RECORDS: &[IgnoreRule] = &[
    IgnoreRule::new("the model's thinking", &["reasoning"]),
    IgnoreRule::new("backups of edited files", &["file-history-snapshot"]),
    IgnoreRule::new("titles that a better one replaces", &["ai-title", "topic"]),
];
/// The fields of `providerData` that mark a message as written by the client, not by the user.
const GENERATED_FLAGS: &[&str] = &[
    "skipRun",
    "isMeta",
    "isCompactInternal",
    "isCompacted",
    "isSummary",
    "compactType",
    "teammateMessage",
];
/// Each record type that sets the title, with the field that holds it. A title is never replaced by
/// one of a type that is earlier in this list.
const TITLE_RECORDS: [(&str, &str); 3] = [
    ("topic", "topic"),
    ("ai-title", "aiTitle"),
    ("custom-title", "customTitle"),
];

/// The layout of CodeBuddy's store.
struct CodeBuddyFormat;

impl Format for CodeBuddyFormat {
    fn version(&self) -> u32 {
        2
    }

    fn discover(&self, store: &Path, discovery: &mut Discovery) {
        ClaudeFormat.discover(store, discovery);
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::AppendOnlyLog
    }

    fn new_reader(&self, _: &Source, saved: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        let title_rank = saved.map(postcard::from_bytes).transpose()?;
        Ok(Box::new(CodeBuddyReader {
            title_rank: title_rank.unwrap_or(0),
        }))
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        events.extend(metadata_file::parent_from_path("subagents", 1, &source.log));
        Ok(())
    }

    fn side_files(&self, source: &Source) -> Vec<SideFile> {
        ClaudeFormat.side_files(source)
    }

    fn base_folder<'a>(&self, source: &'a Source) -> &'a Path {
        ClaudeFormat.base_folder(source)
    }
}

/// One line of the log.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CodeBuddyRecord {
    #[serde(rename = "type")]
    kind: String,
    id: Option<String>,
    timestamp: LenientTime,
    cwd: Option<String>,
    /// Holds what CodeBuddy adds to the SDK's item.
    provider_data: Value,
    call_id: Option<String>,
    name: String,
    arguments: Value,
    output: Value,
    summary: Value,
}

/// Turns the lines of a log into events.
struct CodeBuddyReader {
    /// The index in [`TITLE_RECORDS`] of the record type that set the current title.
    title_rank: usize,
}

impl Reader for CodeBuddyReader {
    fn read(&mut self, line: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let conversation_types = ["message", "function_call", "function_call_result"];
        let record: Option<CodeBuddyRecord> =
            parse_record(line, &conversation_types, IGNORED_RECORDS, events)?;
        let Some(record) = record else {
            return Ok(());
        };
        let (time, call_id) = (record.timestamp.0, record.call_id.as_deref());
        match record.kind.as_str() {
            "message" => {
                let message: ChatMessage = serde_json::from_str(line)?;
                if is_generated(&record.provider_data) {
                    events.push(speaker::CLIENT_TEXT);
                } else {
                    message.emit_events(record.id, time, typed_text, events);
                }
            }
            "function_call" => {
                events.push(tool_calls::call_event(
                    &record.name,
                    call_id,
                    record.arguments,
                    time,
                ));
            }
            "function_call_result" => {
                let text = tool_result::result_text(&record.output);
                let is_error = !record.provider_data["toolResult"]["error"].is_null()
                    || exit_status::is_nonzero_in_last_lines(&text, "Exit Code:");
                let output = tool_calls::output_message(call_id, text, is_error, time);
                events.push(Event::Message(output));
            }
            "summary" => {
                let summary = record.summary.as_str().unwrap_or_default();
                events.extend(Event::text_message(Role::Summary, summary, time));
            }
            kind => self.read_title(kind, line, events)?,
        }
        events.extend(record.cwd.map(Event::Directory));
        Ok(())
    }

    fn save_state(&self, out: &mut Vec<u8>) -> postcard::Result<()> {
        postcard::to_io(&self.title_rank, out).map(drop)
    }
}

impl CodeBuddyReader {
    /// Emits the title in a record, if its type has one that may replace the current title.
    /// Any other record is accounted for.
    fn read_title(
        &mut self,
        kind: &str,
        line: &str,
        events: &mut Vec<Event>,
    ) -> serde_json::Result<()> {
        let rank = TITLE_RECORDS
            .iter()
            .position(|(title_kind, _)| *title_kind == kind);
        if let Some(rank) = rank.filter(|&rank| rank >= self.title_rank) {
            let record: Value = serde_json::from_str(line)?;
            let (_, field) = TITLE_RECORDS[rank];
            events.extend(string_event(&record[field], Event::Title));
            self.title_rank = rank;
        } else {
            events.push(Event::unused(kind, IGNORED_RECORDS));
        }
        Ok(())
    }
}

/// Tells whether a message's `providerData` marks it as the client's own or a compaction's.
fn is_generated(provider_data: &Value) -> bool {
    let is_set = |flag: &&str| !matches!(provider_data[flag], Value::Null | Value::Bool(false));
    provider_data["agent"] == "compact" || GENERATED_FLAGS.iter().any(is_set)
}

/// Returns what the user typed, without the text that the client adds.
fn typed_text(text: &str) -> &str {
    let text = speaker::typed_part(text);
    let trimmed = text.trim_start();
    if trimmed.starts_with("<command-name>") {
        ""
    } else if trimmed.starts_with("<user_query>") {
        markup::element_text(text, "user_query").unwrap_or(text)
    } else {
        text
    }
}
