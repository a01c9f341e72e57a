//! Cline's command line, and its extension from version 4: `<session>/<session>.messages.json`
//! beside a manifest, and a file like it for each sub-agent.

use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::agents::kit::blocks::{BlockKind, ContentBlock};
use crate::agents::kit::content::Content;
use crate::agents::kit::lenient_serde::{LenientCount, LenientString, folder_name, read_json};
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::{markup, tool_calls, tool_result};
use crate::agents::{Discovery, Event, Format, Framing, Reader, SideFile, Source};
use crate::model::{Role, SessionKind, TokenUsage, ToolClass};

pub const ENDING: &str = ".messages.json";

pub struct Sessions;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Manifest {
    cwd: LenientString,
    metadata: Value,
}

fn manifest(source: &Source) -> PathBuf {
    let session = folder_name(&source.log, 1);
    source.log.with_file_name(session + ".json")
}

fn parent(source: &Source) -> Option<String> {
    Some(folder_name(&source.log, 1)).filter(|session| *session != source.id)
}

impl Format for Sessions {
    fn discover(&self, store: &Path, found: &mut Discovery) {
        // The extension's old tasks, which are many, hold none of these.
        if store.ends_with("tasks") {
            return;
        }
        found.for_each_entry(store, |folder, found| {
            let session = folder_name(folder, 0);
            for (name, entry) in found.list_folder(folder) {
                let id = match name.strip_suffix(ENDING) {
                    Some(own) if own == session => session.clone(),
                    Some(agent) => format!("{session}__{agent}"),
                    None => continue,
                };
                found.add_log_with_metadata(id, entry.path(), &format!("{session}.json"));
            }
        });
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::JsonDocument(&["messages"])
    }

    fn new_reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(Messages))
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        let manifest: Manifest = read_json(&manifest(source))?;
        events.extend(manifest.cwd.non_empty().map(Event::Directory));
        events.push(match parent(source) {
            Some(parent) => Event::Parent(SessionKind::Subagent, parent),
            None => Event::Title(tool_result::result_text(&manifest.metadata["title"])),
        });
        Ok(())
    }

    fn side_files(&self, source: &Source) -> Vec<SideFile> {
        let is_main = parent(source).is_none();
        Vec::from_iter(is_main.then(|| SideFile::state(manifest(source))))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Record {
    id: Option<String>,
    role: LenientString,
    content: Content<ContentBlock>,
    ts: LenientTime,
    metadata: Value,
    model_info: Value,
    metrics: Option<Metrics>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metrics {
    input_tokens: LenientCount,
    output_tokens: LenientCount,
    cache_read_tokens: LenientCount,
    cache_write_tokens: LenientCount,
}

struct Messages;

impl Reader for Messages {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let record: Record = serde_json::from_str(record)?;
        let time = record.ts.0;
        if &*record.role == "assistant" {
            let blocks = record.content.into_blocks().into_iter();
            events.extend(blocks.filter_map(|block| reply(block, time)));
        } else {
            let text = record.content.emit_tool_results(time, events);
            if record.metadata["kind"] == "compaction_summary" {
                let summary = text.trim_start_matches("Context summary:").trim();
                events.extend(Event::text_message(Role::Summary, summary, time));
            // Cline's own reminders count for no run of the user's.
            } else if record.metadata["userRunSpan"] != 0 {
                events.extend(Event::prompt(record.id, &typed(&text), time));
            }
        }
        if let Some(usage) = record.metrics {
            let (read, written) = (usage.cache_read_tokens.0, usage.cache_write_tokens.0);
            let tokens = TokenUsage {
                output: usage.output_tokens.0,
                ..TokenUsage::from_total_input(usage.input_tokens.0, read, written)
            };
            events.push(Event::Usage(
                tool_result::result_text(&record.model_info["id"]),
                tokens,
            ));
        }
        Ok(())
    }
}

fn reply(block: ContentBlock, time: Option<Timestamp>) -> Option<Event> {
    let has = |argument: &str| !block.input[argument].is_null();
    match (block.block_kind(), &*block.name) {
        (BlockKind::ToolCall, "submit_and_exit") => {
            Event::text_message(Role::Assistant, block.input["summary"].as_str()?, time)
        }
        (BlockKind::ToolCall, name @ "editor") if !has("old_text") && !has("insert_line") => {
            let (id, input) = (block.call_id(), block.input.clone());
            let call = tool_calls::call_message_with_class(ToolClass::Write, name, id, input, time);
            Some(Event::Message(call))
        }
        _ => block.into_event(time),
    }
}

fn typed(text: &str) -> String {
    let wrapped = |tag: &str| {
        let (attributes, rest) = text.split_once(&format!("<{tag} "))?.1.split_once('>')?;
        let inner = rest.rsplit_once(&format!("</{tag}>"))?.0;
        Some((attributes, markup::trim_elements(inner, &["mode_notice"])))
    };
    match (wrapped("user_command"), wrapped("user_input")) {
        (Some((attributes, input)), _) => {
            markup::slash_command(attributes.split('"').nth(1).unwrap_or(""), Some(input))
        }
        (_, Some((_, input))) => input.to_owned(),
        _ => text.to_owned(),
    }
}
