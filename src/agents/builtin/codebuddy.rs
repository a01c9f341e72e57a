//! CodeBuddy Code and WorkBuddy: Claude Code's folders, with the items of OpenAI's Agents SDK.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use super::claude::ClaudeFormat;
use crate::agents::api::events::parse_record;
use crate::agents::kit::chat::{self, ChatMessage};
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::{markup, metadata_file, tool_calls, tool_result};
use crate::agents::{
    Agent, Discovery, Event, EvidenceGrade, Format, Framing, Reader, SideFile, Source,
};
use crate::model::Role;

pub const AGENT: Agent = Agent {
    home: &["$CODEBUDDY_CONFIG_DIR", "~/.codebuddy"],
    stores: &[
        "$DEJA_CODEBUDDY_ROOTS",
        "<home>/projects",
        "~/.workbuddy/projects",
        "~/.workbuddy-ai/projects",
    ],
    // Without `-c` the session gets nothing from its start hooks.
    resume_template: &["codebuddy", "-c", "-r", "{id}"],
    ..Agent::new(
        "codebuddy",
        "CodeBuddy Code",
        &CodeBuddy,
        EvidenceGrade::Descriptions,
        "2.161.2",
    )
};

const GENERATED: &[&str] = &[
    "<command-name>",
    "<local-command-",
    "<teammate-message",
    "<task-notification>",
];
/// Fields of `providerData` that mark what the client wrote in the user's name.
const PLUMBING: &[&str] = &[
    "skipRun",
    "isMeta",
    "isCompactInternal",
    "isCompacted",
    "isSummary",
    "compactType",
    "teammateMessage",
];
/// The records that give a title and their fields, the weakest first.
const TITLES: [(&str, &str); 3] = [
    ("topic", "topic"),
    ("ai-title", "aiTitle"),
    ("custom-title", "customTitle"),
];

struct CodeBuddy;

impl Format for CodeBuddy {
    fn discover(&self, store: &Path, found: &mut Discovery) {
        ClaudeFormat.discover(store, found);
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::AppendOnlyLog
    }

    fn new_reader(&self, _: &Source, saved: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        let title_rank = saved.map(postcard::from_bytes).transpose()?;
        Ok(Box::new(Items {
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

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Item {
    #[serde(rename = "type")]
    kind: String,
    id: Option<String>,
    timestamp: LenientTime,
    cwd: Option<String>,
    provider_data: Value,
    call_id: Option<String>,
    name: String,
    arguments: Value,
    output: Value,
    summary: Value,
}

struct Items {
    title_rank: usize,
}

fn typed(text: &str) -> &str {
    let text = chat::without_reminders(text);
    let start = text.trim_start();
    match markup::element_text(text, "user_query") {
        _ if GENERATED.iter().any(|lead| start.starts_with(lead)) => "",
        Some(query) if start.starts_with("<user_query>") => query,
        _ => text,
    }
}

impl Reader for Items {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let used = ["message", "function_call", "function_call_result"];
        let Some(item) = parse_record::<Item>(record, &used)? else {
            return Ok(());
        };
        let (time, data, call) = (item.timestamp.0, &item.provider_data, item.call_id);
        match item.kind.as_str() {
            "message" => {
                let chat: ChatMessage = serde_json::from_str(record)?;
                let is_set = |field: &&str| !data[field].is_null() && data[field] != false;
                if data["agent"] != "compact" && !PLUMBING.iter().any(is_set) {
                    chat.emit_events(item.id, time, typed, events);
                }
            }
            "function_call" => {
                events.push(chat::tool_call_event(
                    &item.name,
                    call.as_deref(),
                    item.arguments,
                    time,
                ));
            }
            "function_call_result" => {
                let text = tool_result::result_text(&item.output);
                let failed = !data["toolResult"]["error"].is_null()
                    || chat::has_failed_exit_status(&text, "Exit Code:");
                let output = tool_calls::output_message(call.as_deref(), text, failed, time);
                events.push(Event::Message(output));
            }
            "summary" => {
                let summary = item.summary.as_str().unwrap_or_default();
                events.extend(Event::text_message(Role::Summary, summary, time));
            }
            kind => {
                let rank = TITLES.iter().position(|(titled, _)| *titled == kind);
                if let Some(rank) = rank.filter(|&rank| rank >= self.title_rank) {
                    let record: Value = serde_json::from_str(record)?;
                    events.extend(metadata_file::string_event(
                        &record[TITLES[rank].1],
                        Event::Title,
                    ));
                    self.title_rank = rank;
                }
            }
        }
        events.extend(item.cwd.map(Event::Directory));
        Ok(())
    }

    fn save_state(&self, out: &mut Vec<u8>) -> postcard::Result<()> {
        postcard::to_io(&self.title_rank, out).map(drop)
    }
}
