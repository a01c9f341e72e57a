//! Reads Cline's command line, and its extension from version 4. A session's folder holds
//! `<session>.messages.json`, a manifest `<session>.json`, and a messages file for each subagent.

use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::agents::api::{Discovery, Event, Format, Framing, Reader, SideFile, Source};
use crate::agents::kit::blocks::{BlockKind, ContentBlock};
use crate::agents::kit::content::Content;
use crate::agents::kit::lenient_serde::{LenientCount, LenientString};
use crate::agents::kit::metadata_file::read_json;
use crate::agents::kit::paths::folder_name;
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::usage::{CamelCaseUsage, InputCount};
use crate::agents::kit::{markup, speaker, tool_calls, tool_result};
use crate::model::{Role, SessionKind, ToolClass};

/// How the name of a file of messages ends.
pub const MESSAGES_SUFFIX: &str = ".messages.json";

/// The layout of Cline's current store.
pub struct ClineSessionFormat;

/// The `<session>.json` that describes a session.
#[derive(Default, Deserialize)]
#[serde(default)]
struct SessionManifest {
    cwd: LenientString,
    metadata: Value,
}

fn manifest_path(source: &Source) -> PathBuf {
    let session_id = folder_name(&source.log, 1);
    source.log.with_file_name(session_id + ".json")
}

/// Returns the id of the session whose folder a subagent's file is in, or `None` for the session
/// itself.
fn parent_session_id(source: &Source) -> Option<String> {
    Some(folder_name(&source.log, 1)).filter(|session_id| *session_id != source.id)
}

impl Format for ClineSessionFormat {
    fn version(&self) -> u32 {
        2
    }

    fn discover(&self, store: &Path, discovery: &mut Discovery) {
        // The extension's old task folders are many, and none of them is in this format.
        if store.ends_with("tasks") {
            return;
        }
        discovery.for_each_entry(store, |folder, discovery| {
            let session_id = folder_name(folder, 0);
            for (name, entry) in discovery.list_folder(folder) {
                let id = match name.strip_suffix(MESSAGES_SUFFIX) {
                    Some(stem) if stem == session_id => session_id.clone(),
                    Some(subagent) => format!("{session_id}__{subagent}"),
                    None => continue,
                };
                discovery.add_log_with_metadata(id, entry.path(), &format!("{session_id}.json"));
            }
        });
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::JsonDocument(&["messages"])
    }

    fn new_reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(ClineSessionReader))
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        let manifest: SessionManifest = read_json(&manifest_path(source))?;
        events.extend(manifest.cwd.non_empty().map(Event::Directory));
        events.push(match parent_session_id(source) {
            Some(parent) => Event::Parent(SessionKind::Subagent, parent),
            None => Event::Title(tool_result::result_text(&manifest.metadata["title"])),
        });
        Ok(())
    }

    fn side_files(&self, source: &Source) -> Vec<SideFile> {
        match parent_session_id(source) {
            Some(_) => Vec::new(),
            None => vec![SideFile::state(manifest_path(source))],
        }
    }
}

/// One item of the file's `messages`, or the file's own fields.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClineMessage {
    /// Only the file's own record has this list, which is emptied.
    messages: Option<IgnoredAny>,
    id: Option<String>,
    role: LenientString,
    content: Content<ContentBlock>,
    ts: LenientTime,
    metadata: Value,
    model_info: Value,
    metrics: Option<CamelCaseUsage<LenientCount>>,
}

/// Turns a session's messages into events.
struct ClineSessionReader;

impl Reader for ClineSessionReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let message: ClineMessage = serde_json::from_str(record)?;
        if message.messages.is_some() {
            events.push(Event::Ignored("repeated in the session's manifest"));
            return Ok(());
        }
        let time = message.ts.0;
        if &*message.role == "assistant" {
            for block in message.content.into_blocks() {
                events.extend(reply_block_event(block, time));
            }
        } else if !matches!(&*message.role, "user" | "tool") {
            events.push(Event::unknown(&*message.role));
        } else {
            let text = message.content.emit_tool_results(time, events);
            // Cline marks its own reminders as belonging to no run that the user started.
            let is_reminder = message.metadata["userRunSpan"] == 0;
            if message.metadata["kind"] == "compaction_summary" {
                let summary = text.trim_start_matches("Context summary:").trim();
                events.extend(Event::text_message(Role::Summary, summary, time));
            } else if is_reminder {
                events.push(Event::Ignored("written by the client"));
            } else {
                let typed = typed_text(&text);
                events.extend(Event::prompt(message.id, speaker::typed_part(&typed), time));
            }
        }
        if let Some(usage) = message.metrics {
            let model = tool_result::result_text(&message.model_info["id"]);
            events.push(Event::Usage(model, usage.tokens(InputCount::IncludesCache)));
        }
        Ok(())
    }
}

/// Converts one block of a reply.
fn reply_block_event(block: ContentBlock, time: Option<Timestamp>) -> Option<Event> {
    let has_argument = |name: &str| !block.input[name].is_null();
    match (block.block_kind(), &*block.name) {
        // The agent gives its final answer as the argument of this tool.
        (BlockKind::ToolCall, "submit_and_exit") => {
            Event::text_message(Role::Assistant, block.input["summary"].as_str()?, time)
        }
        // With nothing to replace and no place to insert, the editor tool writes a whole file.
        (BlockKind::ToolCall, tool @ "editor")
            if !has_argument("old_text") && !has_argument("insert_line") =>
        {
            let (id, args) = (block.call_id(), block.input.clone());
            let call = tool_calls::call_message_with_class(ToolClass::Write, tool, id, args, time);
            Some(Event::Message(call))
        }
        _ => block.into_event(time),
    }
}

/// Returns what the user typed, which Cline wraps in `<user_command>` or `<user_input>`.
fn typed_text(text: &str) -> String {
    if let Some((attributes, input)) = attributes_and_input(text, "user_command") {
        // The command's name is the value of the first attribute.
        let command = attributes.split('"').nth(1).unwrap_or("");
        return markup::slash_command(command, Some(input));
    }
    match attributes_and_input(text, "user_input") {
        Some((_, input)) => input.to_owned(),
        None => text.to_owned(),
    }
}

/// Splits `<tag attributes>input</tag>`, and drops the notice of a mode change from the input.
fn attributes_and_input<'a>(text: &'a str, tag: &str) -> Option<(&'a str, &'a str)> {
    let (_, rest) = text.split_once(&format!("<{tag} "))?;
    let (attributes, rest) = rest.split_once('>')?;
    let (input, _) = rest.rsplit_once(&format!("</{tag}>"))?;
    Some((attributes, markup::trim_elements(input, &["mode_notice"])))
}
