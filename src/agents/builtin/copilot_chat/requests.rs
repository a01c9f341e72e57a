//! Reconstructs turns from a chat session of VS Code. Each of its requests is one turn: a prompt
//! with the reply to it.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::agents::api::{Event, IgnoreRule, Reader};
use crate::agents::kit::json_value::array_items;
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::tool_result::{self, result_text};
use crate::agents::kit::usage::{InputCount, UsageKeys};
use crate::agents::kit::{exit_status, speaker, tool_calls, vscode};
use crate::model::{Message, Role, ToolClass};

// The values of a request's `modelState` while its reply is unfinished.
const STATE_PENDING: u64 = 0;
const STATE_NEEDS_INPUT: u64 = 4;

const USAGE_KEYS: UsageKeys = UsageKeys {
    input: "promptTokens",
    output: "outputTokens",
    cache_read: None,
    cache_write: None,
    input_count: InputCount::ExcludesCache,
};

const IGNORED_ITEMS: &[IgnoreRule] = &[
    IgnoreRule::new("thinking", &["response/thinking"]),
    IgnoreRule::new(
        "progress and notices",
        &[
            "response/autoModeResolution",
            "response/disabledClaudeHooks",
            "response/hook",
            "response/info",
            "response/mcp*",
            "response/prepareToolInvocation",
            "response/progress*",
            "response/systemNotification",
            "response/warning",
        ],
    ),
    IgnoreRule::new(
        "interface state",
        &[
            "response/clearToPreviousToolInvocation",
            "response/codeblockUri",
            "response/command",
            "response/confirmation",
            "response/elicitation*",
            "response/extensions",
            "response/externalEdit*",
            "response/multiDiffData",
            "response/pullRequest",
            "response/questionCarousel",
            "response/treeData",
            "response/undoStop",
            "response/workspaceEdit",
        ],
    ),
];

/// Reads a session that is stored as one JSON document.
pub struct ChatDocumentReader;

impl Reader for ChatDocumentReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let record: Value = serde_json::from_str(record)?;
        match record.get("requests") {
            Some(_) => read_session(&record, events),
            None => read_request(&record, false, events),
        }
        Ok(())
    }
}

/// Emits the session's title, directory and times, but not its requests.
pub fn read_session(session: &Value, events: &mut Vec<Event>) {
    events.push(Event::Title(result_text(&session["customTitle"])));
    events.extend(LenientTime::parse_value(&session["lastMessageDate"]).map(Event::Updated));
    events.extend(vscode::path_from_uri_value(&session["workingDirectory"]).map(Event::Directory));
    events.extend(LenientTime::parse_value(&session["creationDate"]).map(Event::Started));
}

/// Emits one request as a turn. If `is_last` is set, a reply that is still being written is left
/// for a later snapshot, because VS Code rewrites a reply when it ends.
pub fn read_request(request: &Value, is_last: bool, events: &mut Vec<Event>) {
    let key = request["requestId"].as_str().map(str::to_owned);
    let time = LenientTime::parse_value(&request["timestamp"]);
    let message = result_text(&request["message"]);
    let typed = speaker::typed_part(&message);
    // VS Code also makes a request when a button is pressed, or a command ends in the background.
    if request["confirmation"].is_string() || request["isSystemInitiated"] == true {
        events.push(Event::Ignored("written by the client"));
    } else if request["message"].is_null() {
        events.push(Event::unknown("request without a message"));
    } else {
        events.extend(Event::prompt(key, typed, time));
    }
    let state = request["modelState"]["value"].as_u64();
    if is_last && matches!(state, Some(STATE_PENDING | STATE_NEEDS_INPUT)) {
        return;
    }
    let metadata = &request["result"]["metadata"];
    let rounds = array_items(&metadata["toolCallRounds"]);
    // The rounds have the calls' arguments and results, but they lack a reply that was cut short.
    let has_final_round = rounds
        .last()
        .is_some_and(|last| array_items(&last["toolCalls"]).is_empty());
    if has_final_round {
        for round in rounds {
            read_round(round, &metadata["toolCallResults"], time, events);
        }
    } else {
        read_displayed_reply(array_items(&request["response"]), time, events);
    }
    let model = metadata["resolvedModel"]
        .as_str()
        .or(request["modelId"].as_str());
    events.push(Event::Usage(
        model.unwrap_or_default().to_owned(),
        USAGE_KEYS.read(metadata),
    ));
}

/// Emits one response of the model with its tool calls. `results` maps a call's id to its result.
fn read_round(round: &Value, results: &Value, time: Option<Timestamp>, events: &mut Vec<Event>) {
    let reply = result_text(&round["response"]);
    events.extend(Event::text_message(Role::Assistant, reply, time));
    for call in array_items(&round["toolCalls"]) {
        let (name, id) = (result_text(&call["name"]), result_text(&call["id"]));
        let args = tool_calls::parse_arguments(result_text(&call["arguments"]));
        let call = tool_calls::call_message(&name, Some(&id), args, time);
        events.push(Event::Message(call));
        if let Some(result) = results.get(&id) {
            let mut text = String::new();
            append_result_text(&result["content"], &mut text);
            let is_error = is_failed_output(&text);
            let output = tool_calls::output_message(Some(&id), text, is_error, time);
            events.push(Event::Message(output));
        }
    }
    let summary = result_text(&round["summary"]);
    events.extend(Event::text_message(Role::Summary, summary, time));
}

fn is_failed_output(output: &str) -> bool {
    let last_line = exit_status::last_line(output.trim_end());
    output.starts_with("ERROR")
        || output.starts_with("Applying patch failed")
        || exit_status::is_nonzero_after(last_line, "Command exited with code ")
}

/// Collects the text of a tool's result, which is plain text or a tree of prompt elements with text
/// at its leaves.
fn append_result_text(node: &Value, out: &mut String) {
    match node {
        Value::String(text) => *out += text,
        Value::Array(nodes) => nodes.iter().for_each(|node| append_result_text(node, out)),
        Value::Object(_) => {
            if node["lineBreakBefore"] == true && !out.is_empty() && !out.ends_with('\n') {
                out.push('\n');
            }
            for field in ["value", "node", "children", "text"] {
                append_result_text(&node[field], out);
            }
        }
        _ => {}
    }
}

/// Emits a reply from the items that VS Code displayed: Markdown mixed with links, tool calls and
/// decoration.
fn read_displayed_reply(items: &[Value], time: Option<Timestamp>, events: &mut Vec<Event>) {
    let mut text = String::new();
    let flush_text = |text: &mut String, events: &mut Vec<Event>| {
        // An edit is displayed inside a code fence that holds no text.
        let reply = std::mem::take(text).replace("\n```\n\n```\n", "\n");
        events.extend(Event::text_message(Role::Assistant, reply.trim(), time));
    };
    for item in items {
        match item["kind"].as_str() {
            None => text += item.as_str().or(item["value"].as_str()).unwrap_or_default(),
            Some("markdownContent" | "markdownVuln") => text += &result_text(&item["content"]),
            Some("inlineReference") => text += &reference_label(item).unwrap_or_default(),
            Some("toolInvocationSerialized") => {
                flush_text(&mut text, events);
                events.push(Event::Message(displayed_tool_call(item, time)));
                events.extend(displayed_tool_output(item, time));
            }
            Some("textEditGroup") => events.push(Event::Message(displayed_edit(item, time))),
            Some(kind) => events.push(Event::unused(&format!("response/{kind}"), IGNORED_ITEMS)),
        }
    }
    flush_text(&mut text, events);
}

/// Returns the name of the symbol or file that a link points to, in backticks.
fn reference_label(item: &Value) -> Option<String> {
    let target = &item["inlineReference"];
    let name = item["name"].as_str().or(target["name"].as_str());
    let path = target["path"].as_str().or(target["uri"]["path"].as_str());
    let label = name.or_else(|| path?.rsplit('/').next())?;
    Some(format!("`{label}`"))
}

/// Makes a tool call out of a group of edits to one file. They record only the new text.
fn displayed_edit(group: &Value, time: Option<Timestamp>) -> Message {
    let edits = array_items(&group["edits"]).iter().flat_map(array_items);
    let edits = Vec::from_iter(edits.map(|edit| json!({"new_text": edit["text"]})));
    let args = json!({"path": vscode::path_from_uri_value(&group["uri"]), "edits": edits});
    tool_calls::call_message_with_class(ToolClass::Edit, "textEditGroup", None, args, time)
}

/// Rebuilds a tool call from what was displayed for it: a command, a file or a description.
fn displayed_tool_call(invocation: &Value, time: Option<Timestamp>) -> Message {
    let tool = result_text(&invocation["toolId"]);
    let (data, description) = (
        &invocation["toolSpecificData"],
        &invocation["invocationMessage"],
    );
    let command = data["commandLine"]["original"]
        .as_str()
        .or(data["command"].as_str());
    let first_uri = description["uris"]
        .as_object()
        .and_then(|uris| uris.values().next());
    let (class, args) = match (command, first_uri.and_then(vscode::path_from_uri_value)) {
        (Some(command), _) => (ToolClass::Command, json!({"command": command})),
        (_, Some(path)) if tool == "copilot_readFile" => (ToolClass::Read, json!({"path": path})),
        _ => (
            ToolClass::Other,
            json!({"description": result_text(description)}),
        ),
    };
    let call_id = invocation["toolCallId"].as_str();
    tool_calls::call_message_with_class(class, &tool, call_id, args, time)
}

fn displayed_tool_output(invocation: &Value, time: Option<Timestamp>) -> Option<Event> {
    let (data, details) = (
        &invocation["toolSpecificData"],
        &invocation["resultDetails"],
    );
    let outputs = [&data["terminalCommandOutput"], &details["output"]];
    let output = outputs.into_iter().find(|output| !output.is_null())?;
    let is_error = exit_status::is_nonzero(&data["terminalCommandState"]["exitCode"])
        || details["isError"] == true;
    let call_id = invocation["toolCallId"].as_str();
    Some(tool_result::output_event(call_id, output, is_error, time))
}
