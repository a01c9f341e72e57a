//! Zed's own agent: a row of `threads.db` for each thread, with the thread as packed JSON.

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::agents::api::wiring::{JsonServer, SHARED_SKILLS, Wiring, WiringEntry};
use crate::agents::kit::database::DatabaseFormat;
use crate::agents::kit::lenient_serde::{LenientCount, LenientString};
use crate::agents::kit::sqlite::RowRecord;
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::{tool_calls, tool_result};
use crate::agents::{Agent, Event, EvidenceGrade, Reader};
use crate::model::{Role, SessionKind, TokenUsage, ToolClass};

pub const AGENT: Agent = Agent {
    home: &[
        "linux:$FLATPAK_XDG_DATA_HOME/zed",
        "linux:<data>/zed",
        "<local>/Zed",
    ],
    stores: &[
        "$DEJA_ZED_DB",
        "$DEJA_ZED_ROOT/threads",
        "<home>/threads",
        "linux:~/.var/app/dev.zed.Zed/data/zed/threads",
    ],
    wiring: Wiring::without_hooks(
        &[WiringEntry::json_server(
            &[
                "$DEJA_ZED_CONFIG",
                "windows:<app>/Zed/settings.json",
                "macos:~/.config/zed/settings.json",
                "linux:<config>/zed/settings.json",
            ],
            JsonServer::in_settings(&["context_servers"]),
        )],
        SHARED_SKILLS,
    ),
    ..Agent::new(
        "zed",
        "Zed",
        &THREADS,
        EvidenceGrade::Source,
        "threads 0.2 and 0.3",
    )
};

const THREADS: DatabaseFormat = DatabaseFormat {
    file_name: "threads.db",
    sessions_query: "SELECT id, 4 * octet_length(data), updated_at, summary FROM threads",
    extract_rows: |rows, id| {
        let thread = "SELECT * FROM threads WHERE id = ?1";
        rows.add_rows_with_items("threads", thread, id, "/data/messages")
    },
    reader: |_| Box::new(Thread),
};

#[derive(Default, Deserialize)]
#[serde(default)]
struct ThreadRow {
    summary: LenientString,
    parent_id: LenientString,
    /// One on each line.
    folder_paths: LenientString,
    created_at: LenientTime,
    updated_at: LenientTime,
    data: Data,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Data {
    initial_project_snapshot: Value,
    cumulative_token_usage: Usage,
    model: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Usage {
    input_tokens: LenientCount,
    output_tokens: LenientCount,
    cache_read_input_tokens: LenientCount,
    cache_creation_input_tokens: LenientCount,
}

/// Version 0.3 has one of the first three fields, and earlier ones have the others.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Item {
    #[serde(rename = "User")]
    user: Option<Body>,
    #[serde(rename = "Agent")]
    agent: Option<Body>,
    #[serde(rename = "Compaction")]
    compaction: Value,
    role: LenientString,
    is_hidden: bool,
    segments: Vec<Value>,
    tool_uses: Vec<Value>,
    tool_results: Vec<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Body {
    content: Vec<Value>,
    tool_results: Map<String, Value>,
}

struct Thread;

impl Reader for Thread {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let row: RowRecord = serde_json::from_str(record)?;
        match row.table {
            "threads" => thread(row.columns()?, events),
            // A mark that the user let the agent go on.
            _ if row.columns::<&str>().is_ok() => {}
            _ => item(row.columns()?, events),
        }
        Ok(())
    }
}

fn thread(row: ThreadRow, events: &mut Vec<Event>) {
    let is_placeholder = matches!(&*row.summary, "New Thread" | "New Agent Thread");
    events.extend((!is_placeholder).then_some(Event::Title(row.summary.0)));
    let parent = row.parent_id.non_empty();
    events.extend(parent.map(|parent| Event::Parent(SessionKind::Subagent, parent)));
    events.extend(row.created_at.0.map(Event::Started));
    events.extend(row.updated_at.0.map(Event::Updated));
    let worktree = &row.data.initial_project_snapshot["worktree_snapshots"][0];
    let folders = row.folder_paths.lines();
    let folders = folders.chain(worktree["worktree_path"].as_str());
    events.extend(folders.map(|folder| Event::Directory(folder.to_owned())));
    let branch = worktree["git_state"]["current_branch"].as_str();
    events.extend(branch.map(|branch| Event::Branch(branch.to_owned())));
    let usage = row.data.cumulative_token_usage;
    let tokens = TokenUsage {
        input: usage.input_tokens.0,
        output: usage.output_tokens.0,
        cache_read: usage.cache_read_input_tokens.0,
        cache_write: usage.cache_creation_input_tokens.0,
    };
    events.push(Event::Usage(
        tool_result::result_text(&row.data.model["model"]),
        tokens,
    ));
}

/// Turns get no key, since Zed gives messages new ids when it upgrades a thread.
fn item(item: Item, events: &mut Vec<Event>) {
    if let Some(user) = item.user {
        let typed: String = user.content.iter().filter_map(typed).collect();
        events.extend(Event::prompt(None, &typed, None));
    } else if let Some(agent) = item.agent {
        for part in &agent.content {
            let text = part["Text"].as_str().unwrap_or_default();
            events.extend(Event::text_message(Role::Assistant, text, None));
            events.extend(call(&part["ToolUse"]));
        }
        events.extend(agent.tool_results.values().map(output));
    } else if let Some(summary) = item.compaction["Summary"].as_str() {
        events.extend(Event::text_message(Role::Summary, summary, None));
    } else if !item.is_hidden {
        let texts = item.segments.iter().filter(|s| s["type"] == "text");
        let text: String = texts.filter_map(|s| s["text"].as_str()).collect();
        match &*item.role {
            "user" => events.extend(Event::prompt(None, &text, None)),
            "assistant" => events.extend(Event::text_message(Role::Assistant, text, None)),
            _ => {}
        }
        events.extend(item.tool_uses.iter().filter_map(call));
        events.extend(item.tool_results.iter().map(output));
    }
}

/// A mention is given by its name, without the text that it pasted in.
fn typed(part: &Value) -> Option<String> {
    if let Some(text) = part["Text"].as_str() {
        return Some(text.to_owned());
    }
    let target = part["Mention"]["uri"].as_object()?.values().next()?;
    let mut names = ["name", "abs_path", "url"].iter();
    let name = names.find_map(|name| target[name].as_str())?;
    Some(format!("@{name}"))
}

fn call(tool_use: &Value) -> Option<Event> {
    let (name, id) = (tool_use["name"].as_str()?, tool_use["id"].as_str());
    let input = &tool_use["input"];
    let is_tagged = input["type"] == "json" || input["type"] == "text";
    let input = input.get("value").filter(|_| is_tagged).unwrap_or(input);
    let is_whole = matches!(
        input["mode"].as_str(),
        Some("create" | "overwrite" | "write")
    );
    Some(Event::Message(match name == "edit_file" && is_whole {
        true => {
            tool_calls::call_message_with_class(ToolClass::Write, name, id, input.clone(), None)
        }
        false => tool_calls::call_message(name, id, input.clone(), None),
    }))
}

fn output(result: &Value) -> Event {
    let (id, is_error) = (result["tool_use_id"].as_str(), result["is_error"] == true);
    tool_result::output_event(id, &result["content"], is_error, None)
}
