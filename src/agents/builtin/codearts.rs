//! Reads CodeArts Desktop: `sessions/<launch>/<session>/history.jsonl`, with a `meta.json` beside
//! it.

use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::agents::api::{
    Agent, Discovery, Event, EvidenceGrade, Format, Framing, IgnoreRule, Reader, SideFile, Source,
};
use crate::agents::kit::function_call::ToolCall;
use crate::agents::kit::metadata_file::{self, read_json, string_event};
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::usage::{InputCount, UsageKeys};
use crate::agents::kit::{speaker, tool_result};
use crate::model::Role;

pub const AGENT: Agent = Agent {
    home: &["$CODEARTS_HOME", "~/.codearts"],
    stores: &["$DEJA_CODEARTS_ROOT", "<home>/kernel/sessions"],
    ..Agent::new(
        "codearts",
        "CodeArts",
        &CodeArtsFormat,
        EvidenceGrade::Descriptions,
        "0.2.8",
    )
};

const METADATA_FILE: &str = "meta.json";

const IGNORED_KINDS: &[IgnoreRule] = &[
    IgnoreRule::new("system prompt", &["role/System"]),
    IgnoreRule::new("thinking", &["content/Reasoning", "content/Thinking"]),
    IgnoreRule::new("attachment", &["content/Image", "content/File"]),
];

const USAGE_KEYS: UsageKeys = UsageKeys {
    input: "prompt_tokens",
    output: "completion_tokens",
    cache_read: Some("cached_tokens"),
    cache_write: None,
    input_count: InputCount::IncludesCache,
};

/// The layout of the CodeArts store.
struct CodeArtsFormat;

impl Format for CodeArtsFormat {
    fn version(&self) -> u32 {
        2
    }

    fn discover(&self, store: &Path, discovery: &mut Discovery) {
        discovery.for_each_entry(store, |launch, discovery| {
            metadata_file::add_session_folders(
                launch,
                "history.jsonl",
                Some(METADATA_FILE),
                discovery,
            );
        });
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::AppendOnlyLog
    }

    fn new_reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(CodeArtsReader))
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        let metadata: Value = read_json(&source.log.with_file_name(METADATA_FILE))?;
        events.extend(string_event(&metadata["title"], Event::Title));
        events.extend(string_event(
            &metadata["working_directory"],
            Event::Directory,
        ));
        Ok(())
    }

    fn side_files(&self, source: &Source) -> Vec<SideFile> {
        vec![SideFile::state(source.log.with_file_name(METADATA_FILE))]
    }
}

/// One line of the log.
#[derive(Deserialize)]
struct CodeArtsMessage {
    id: Option<String>,
    role: String,
    #[serde(default)]
    timestamp: LenientTime,
    content: Option<CodeArtsContent>,
    /// CodeArts generated the message itself, so it is skipped.
    synthetic: Option<bool>,
    #[serde(default)]
    model_ref: Value,
    #[serde(default)]
    token_usage: Value,
}

/// A message's content: one block or several.
#[derive(Deserialize)]
enum CodeArtsContent {
    SinglePart(Box<CodeArtsBlock>),
    MultiPart(Vec<CodeArtsBlock>),
}

/// Text, a tool call or a tool's result, depending on which field is set.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct CodeArtsBlock {
    text: Value,
    tool_call: Option<ToolCall>,
    tool_result: Value,
    /// A block of any other kind, under the name of that kind.
    #[serde(flatten)]
    other: Map<String, Value>,
}

/// Turns the lines of a log into events.
struct CodeArtsReader;

impl Reader for CodeArtsReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let message: CodeArtsMessage = serde_json::from_str(record)?;
        if message.synthetic == Some(true) {
            events.push(Event::Ignored("text written by the client"));
            return Ok(());
        }
        let blocks = match message.content {
            Some(CodeArtsContent::SinglePart(block)) => vec![*block],
            Some(CodeArtsContent::MultiPart(blocks)) => blocks,
            None if matches!(&*message.role, "User" | "Assistant" | "Tool") => {
                events.push(Event::Ignored("empty message"));
                return Ok(());
            }
            None => Vec::new(),
        };
        let time = message.timestamp.0;
        let texts = blocks
            .iter()
            .filter_map(|block| block.text["text"].as_str());
        let text = Vec::from_iter(texts).join("\n");
        match message.role.as_str() {
            "User" if !text.is_empty() && speaker::typed_part(&text).is_empty() => {
                events.push(Event::Ignored("text written by the client"));
            }
            "User" => {
                events.push(Event::TurnStarted(message.id));
                events.extend(Event::text_message(
                    Role::User,
                    speaker::typed_part(&text),
                    time,
                ));
            }
            "Assistant" => events.extend(Event::text_message(Role::Assistant, text, time)),
            "Tool" if text.is_empty() => {}
            role => events.push(Event::unused(&format!("role/{role}"), IGNORED_KINDS)),
        }
        for block in blocks {
            for kind in block.other.keys() {
                events.push(Event::unused(&format!("content/{kind}"), IGNORED_KINDS));
            }
            events.extend(block.tool_call.map(|call| call.into_event(time)));
            events.extend(tool_output_event(&block.tool_result, time));
        }
        if let Some(model) = message.model_ref["model_id"].as_str() {
            events.push(Event::Usage(
                model.to_owned(),
                USAGE_KEYS.read(&message.token_usage),
            ));
        }
        Ok(())
    }
}

/// Converts a block's `ToolResult`, if it has one.
fn tool_output_event(block_result: &Value, time: Option<Timestamp>) -> Option<Event> {
    let result = &block_result["tool_result"];
    if !result.is_object() {
        return None;
    }
    let output = ["formatted_output", "tool_output", "error"]
        .into_iter()
        .map(|field| &result[field])
        .find(|output| !output.is_null() && *output != "")
        .unwrap_or(&Value::Null);
    let call_id = block_result["tool_call_id"].as_str();
    let is_error = result["success"] == false;
    Some(tool_result::output_event(call_id, output, is_error, time))
}
