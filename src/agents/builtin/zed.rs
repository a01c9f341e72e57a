//! Reads Zed's built-in agent. Each session is a row of `threads.db`, which holds the whole thread
//! as compressed JSON. Its messages have no times.

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::agents::api::wiring::{JsonServer, SHARED_SKILLS, Wiring, WiringEntry};
use crate::agents::api::{Agent, Event, EvidenceGrade, IgnoreRule, Reader};
use crate::agents::kit::database::DatabaseFormat;
use crate::agents::kit::lenient_serde::{LenientCount, LenientString};
use crate::agents::kit::metadata_file::string_event;
use crate::agents::kit::sqlite::RowRecord;
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::usage::AnthropicUsage;
use crate::agents::kit::{speaker, tool_calls, tool_result};
use crate::model::{Role, SessionKind, ToolClass};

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
    companion_files: &["threads.db"],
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
        &ZED_FORMAT.with_version(2),
        EvidenceGrade::Source,
        "threads 0.2 and 0.3",
    )
};

const ZED_FORMAT: DatabaseFormat = DatabaseFormat {
    file_name: "threads.db",
    // A thread's size is estimated at four times its compressed size.
    sessions_query: "SELECT id, 4 * octet_length(data), updated_at, summary FROM threads",
    extract_rows: |rows, id| {
        let thread = "SELECT * FROM threads WHERE id = ?1";
        rows.add_rows_with_items("threads", thread, id, "/data/messages")
    },
    reader: |_| Box::new(ZedReader),
};

/// The messages and the parts of messages that hold no conversation.
const IGNORED_KINDS: &[IgnoreRule] = &[
    IgnoreRule::new(
        "thinking",
        &[
            "content/Thinking",
            "content/RedactedThinking",
            "segment/thinking",
            "segment/RedactedThinking",
        ],
    ),
    IgnoreRule::new("attachments", &["content/Image", "content/Mention"]),
    IgnoreRule::new("text that the client wrote", &["Resume", "message/system"]),
];

/// A row of `threads`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ThreadRow {
    /// The thread's title.
    summary: LenientString,
    parent_id: LenientString,
    /// The project's folders, one on each line.
    folder_paths: LenientString,
    created_at: LenientTime,
    updated_at: LenientTime,
    data: ThreadData,
}

/// A thread's JSON without its messages, which follow as records of their own.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ThreadData {
    initial_project_snapshot: Value,
    cumulative_token_usage: AnthropicUsage<LenientCount>,
    model: Value,
}

/// One message. Version 0.3 of the format sets one of the first three fields, and earlier versions
/// set the others.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ZedMessage {
    #[serde(rename = "User")]
    user: Option<MessageBody>,
    #[serde(rename = "Agent")]
    agent: Option<MessageBody>,
    #[serde(rename = "Compaction")]
    compaction: Value,
    role: LenientString,
    is_hidden: bool,
    segments: Vec<Value>,
    /// The first threads, which have no version, have this in place of `segments`.
    text: LenientString,
    tool_uses: Vec<Value>,
    tool_results: Vec<Value>,
}

/// A prompt or a reply in version 0.3.
#[derive(Default, Deserialize)]
#[serde(default)]
struct MessageBody {
    content: Vec<Value>,
    tool_results: Map<String, Value>,
}

/// Turns a thread's row and its messages into events.
struct ZedReader;

impl Reader for ZedReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let row: RowRecord = serde_json::from_str(record)?;
        match row.table {
            "threads" => read_thread(row.columns()?, events),
            // A message that is only a string is a mark, such as where the user let the agent continue.
            _ => match row.columns::<&str>() {
                Ok(mark) => events.push(Event::unused(mark, IGNORED_KINDS)),
                Err(_) => read_message(row.columns()?, events),
            },
        }
        Ok(())
    }
}

fn read_thread(row: ThreadRow, events: &mut Vec<Event>) {
    let is_placeholder = matches!(&*row.summary, "New Thread" | "New Agent Thread");
    events.extend((!is_placeholder).then_some(Event::Title(row.summary.0)));
    let parent = row.parent_id.non_empty();
    events.extend(parent.map(|id| Event::Parent(SessionKind::Subagent, id)));
    events.extend(row.created_at.0.map(Event::Started));
    events.extend(row.updated_at.0.map(Event::Updated));
    let folders = row.folder_paths.lines();
    events.extend(folders.map(|folder| Event::Directory(folder.to_owned())));
    let worktree = &row.data.initial_project_snapshot["worktree_snapshots"][0];
    events.extend(string_event(&worktree["worktree_path"], Event::Directory));
    let git = &worktree["git_state"];
    events.extend(string_event(&git["current_branch"], Event::Branch));
    // The snapshot describes one of the thread's folders, which need not be the first.
    let first_folder = row.folder_paths.lines().next();
    if first_folder.is_none_or(|folder| worktree["worktree_path"] == folder) {
        events.extend(string_event(&git["remote_url"], Event::Remote));
        events.extend(string_event(&git["head_sha"], Event::Commit));
    }
    let model = tool_result::result_text(&row.data.model["model"]);
    events.push(Event::Usage(
        model,
        row.data.cumulative_token_usage.tokens(),
    ));
}

/// Emits one message. A turn gets no key, because Zed gives messages new ids when it upgrades a
/// thread.
fn read_message(message: ZedMessage, events: &mut Vec<Event>) {
    if let Some(prompt) = message.user {
        let mut text = String::new();
        for item in &prompt.content {
            match prompt_item_text(item) {
                Some(words) => text += &words,
                None => events.push(unused_item(item)),
            }
        }
        events.extend(Event::prompt(None, &speaker::typed_text(&text), None));
    } else if let Some(reply) = message.agent {
        for item in &reply.content {
            match item["Text"].as_str() {
                Some(text) => events.extend(Event::text_message(Role::Assistant, text, None)),
                None => events
                    .push(tool_use_event(&item["ToolUse"]).unwrap_or_else(|| unused_item(item))),
            }
        }
        events.extend(reply.tool_results.values().map(tool_output_event));
    } else if let Some(summary) = message.compaction["Summary"].as_str() {
        events.extend(Event::text_message(Role::Summary, summary, None));
    } else if !message.compaction.is_null() {
        events.push(Event::Ignored("changes to the model's context"));
    } else if message.is_hidden {
        events.push(speaker::CLIENT_TEXT);
    } else {
        read_legacy_message(&message, events);
    }
}

/// Accounts for an item of a message's content, which is an object whose only key is its kind.
fn unused_item(item: &Value) -> Event {
    let kind = item.as_object().and_then(|fields| fields.keys().next());
    Event::unused(
        &format!("content/{}", kind.map_or("", String::as_str)),
        IGNORED_KINDS,
    )
}

/// Emits a message from before version 0.3.
fn read_legacy_message(message: &ZedMessage, events: &mut Vec<Event>) {
    let mut text = message.text.0.clone();
    for segment in &message.segments {
        match segment["type"].as_str().unwrap_or_default() {
            "text" => text += segment["text"].as_str().unwrap_or_default(),
            kind => events.push(Event::unused(&format!("segment/{kind}"), IGNORED_KINDS)),
        }
    }
    match &*message.role {
        // Up to version 0.1, Zed sends the results of tools in a message that it words itself.
        "user" if !message.tool_results.is_empty() => {}
        "user" => events.extend(Event::prompt(None, &speaker::typed_text(&text), None)),
        "assistant" => events.extend(Event::text_message(Role::Assistant, text, None)),
        role => events.push(Event::unused(&format!("message/{role}"), IGNORED_KINDS)),
    }
    events.extend(message.tool_uses.iter().filter_map(tool_use_event));
    events.extend(message.tool_results.iter().map(tool_output_event));
}

/// Returns the text of one item of a prompt. A mention becomes `@<name>`, without the content that
/// it pasted in.
fn prompt_item_text(item: &Value) -> Option<String> {
    if let Some(text) = item["Text"].as_str() {
        return Some(text.to_owned());
    }
    let target = item["Mention"]["uri"].as_object()?.values().next()?;
    let mut name_fields = ["name", "abs_path", "url"].iter();
    let name = name_fields.find_map(|field| target[field].as_str())?;
    Some(format!("@{name}"))
}

fn tool_use_event(tool_use: &Value) -> Option<Event> {
    let (tool, call_id) = (tool_use["name"].as_str()?, tool_use["id"].as_str());
    // The arguments can be wrapped as `{"type": …, "value": <arguments>}`.
    let input = &tool_use["input"];
    let is_wrapped = input["type"] == "json" || input["type"] == "text";
    let args = input
        .get("value")
        .filter(|_| is_wrapped)
        .unwrap_or(input)
        .clone();
    let is_whole_file = matches!(
        args["mode"].as_str(),
        Some("create" | "overwrite" | "write")
    );
    let call = if tool == "edit_file" && is_whole_file {
        tool_calls::call_message_with_class(ToolClass::Write, tool, call_id, args, None)
    } else {
        tool_calls::call_message(tool, call_id, args, None)
    };
    Some(Event::Message(call))
}

fn tool_output_event(result: &Value) -> Event {
    let call_id = result["tool_use_id"].as_str();
    let is_error = result["is_error"] == true;
    tool_result::output_event(call_id, &result["content"], is_error, None)
}
