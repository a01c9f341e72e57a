//! CodeBuddy Code and WorkBuddy: Claude Code's folders, with the items of OpenAI's Agents SDK.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use super::claude::Claude;
use crate::agents::api::events::parse;
use crate::agents::kit::chat::{self, Chat};
use crate::agents::kit::time::Time;
use crate::agents::kit::{markup, metadata_file, tool_calls, tool_result};
use crate::agents::{Event, Format, Found, Framing, Grade, Harness, Reader, SideFile, Source};
use crate::model::Role;

pub const AGENT: Harness = Harness {
    home: &["$CODEBUDDY_CONFIG_DIR", "~/.codebuddy"],
    stores: &[
        "$DEJA_CODEBUDDY_ROOTS",
        "<home>/projects",
        "~/.workbuddy/projects",
        "~/.workbuddy-ai/projects",
    ],
    // Without `-c` the session gets nothing from its start hooks.
    resume: &["codebuddy", "-c", "-r", "{id}"],
    ..Harness::new(
        "codebuddy",
        "CodeBuddy Code",
        &CodeBuddy,
        Grade::Descriptions,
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
    fn discover(&self, store: &Path, found: &mut Found) {
        Claude.discover(store, found);
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::Log
    }

    fn reader(&self, _: &Source, saved: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        let title_rank = saved.map(postcard::from_bytes).transpose()?;
        Ok(Box::new(Items {
            title_rank: title_rank.unwrap_or(0),
        }))
    }

    fn describe(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        events.extend(metadata_file::subagent_in("subagents", 1, &source.log));
        Ok(())
    }

    fn side_files(&self, source: &Source) -> Vec<SideFile> {
        Claude.side_files(source)
    }

    fn base<'a>(&self, source: &'a Source) -> &'a Path {
        Claude.base(source)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Item {
    #[serde(rename = "type")]
    kind: String,
    id: Option<String>,
    timestamp: Time,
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
    match markup::inner(text, "user_query") {
        _ if GENERATED.iter().any(|lead| start.starts_with(lead)) => "",
        Some(query) if start.starts_with("<user_query>") => query,
        _ => text,
    }
}

impl Reader for Items {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let used = ["message", "function_call", "function_call_result"];
        let Some(item) = parse::<Item>(record, &used)? else {
            return Ok(());
        };
        let (time, data, call) = (item.timestamp.0, &item.provider_data, item.call_id);
        match item.kind.as_str() {
            "message" => {
                let chat: Chat = serde_json::from_str(record)?;
                let is_set = |field: &&str| !data[field].is_null() && data[field] != false;
                if data["agent"] != "compact" && !PLUMBING.iter().any(is_set) {
                    chat.report(item.id, time, typed, events);
                }
            }
            "function_call" => {
                events.push(chat::call(
                    &item.name,
                    call.as_deref(),
                    item.arguments,
                    time,
                ));
            }
            "function_call_result" => {
                let text = tool_result::words(&item.output);
                let failed = !data["toolResult"]["error"].is_null()
                    || chat::exits_badly(&text, "Exit Code:");
                let output = tool_calls::output(call.as_deref(), text, failed, time);
                events.push(Event::Message(output));
            }
            "summary" => {
                let summary = item.summary.as_str().unwrap_or_default();
                events.extend(Event::said(Role::Summary, summary, time));
            }
            kind => {
                let rank = TITLES.iter().position(|(titled, _)| *titled == kind);
                if let Some(rank) = rank.filter(|&rank| rank >= self.title_rank) {
                    let record: Value = serde_json::from_str(record)?;
                    events.extend(metadata_file::told(&record[TITLES[rank].1], Event::Title));
                    self.title_rank = rank;
                }
            }
        }
        events.extend(item.cwd.map(Event::Directory));
        Ok(())
    }

    fn save(&self, out: &mut Vec<u8>) -> postcard::Result<()> {
        postcard::to_io(&self.title_rank, out).map(drop)
    }
}
