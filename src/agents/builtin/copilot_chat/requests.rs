//! Reconstructs a turn from each request of a chat in VS Code.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::agents::kit::time::LenientTime;
use crate::agents::kit::{tool_calls, tool_result, vscode};
use crate::agents::{Event, Reader};
use crate::model::{Role, TokenUsage, ToolClass};

/// Values of `modelState`.
const PENDING: u64 = 0;
const NEEDS_INPUT: u64 = 4;

/// Reads a session that is one document.
pub struct Requests;

impl Reader for Requests {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let record: Value = serde_json::from_str(record)?;
        match record.get("requests") {
            Some(_) => session(&record, events),
            None => request(&record, false, events),
        }
        Ok(())
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn session(session: &Value, events: &mut Vec<Event>) {
    events.push(Event::Title(tool_result::result_text(
        &session["customTitle"],
    )));
    events.extend(LenientTime::parse_value(&session["lastMessageDate"]).map(Event::Updated));
    events.extend(vscode::path_from_uri_value(&session["workingDirectory"]).map(Event::Directory));
    events.extend(LenientTime::parse_value(&session["creationDate"]).map(Event::Started));
}

pub fn request(request: &Value, is_last: bool, events: &mut Vec<Event>) {
    let (key, time) = (
        request["requestId"].as_str(),
        LenientTime::parse_value(&request["timestamp"]),
    );
    let typed = tool_result::result_text(&request["message"]);
    events.extend(Event::prompt(key.map(str::to_owned), &typed, time));
    // A reply is worded anew when it ends, so one that is under way is left for later.
    let state = request["modelState"]["value"].as_u64();
    if is_last && matches!(state, Some(PENDING | NEEDS_INPUT)) {
        return;
    }
    let metadata = &request["result"]["metadata"];
    let rounds = items(&metadata["toolCallRounds"]);
    // Rounds have the calls' arguments and results, but not a reply that was cut short.
    match rounds.last() {
        Some(last) if items(&last["toolCalls"]).is_empty() => {
            for each in rounds {
                round(each, &metadata["toolCallResults"], time, events);
            }
        }
        _ => shown(items(&request["response"]), time, events),
    }
    let count = |name: &str| metadata[name].as_u64().unwrap_or(0);
    let tokens = TokenUsage {
        input: count("promptTokens"),
        output: count("outputTokens"),
        ..TokenUsage::default()
    };
    let model = metadata["resolvedModel"]
        .as_str()
        .or(request["modelId"].as_str());
    events.push(Event::Usage(model.unwrap_or_default().to_owned(), tokens));
}

fn round(round: &Value, results: &Value, time: Option<Timestamp>, events: &mut Vec<Event>) {
    events.extend(Event::text_message(
        Role::Assistant,
        tool_result::result_text(&round["response"]),
        time,
    ));
    for call in items(&round["toolCalls"]) {
        let [name, id, arguments] =
            ["name", "id", "arguments"].map(|f| tool_result::result_text(&call[f]));
        let call = tool_calls::call_message(
            &name,
            Some(&id),
            tool_calls::parse_arguments(arguments),
            time,
        );
        events.push(Event::Message(call));
        let Some(result) = results.get(&id) else {
            continue;
        };
        let mut text = String::new();
        rendered(&result["content"], &mut text);
        let last = text.trim_end().lines().next_back().unwrap_or_default();
        let exit = last.strip_prefix("Command exited with code ");
        let failed = text.starts_with("ERROR")
            || text.starts_with("Applying patch failed")
            || exit.is_some_and(|code| code != "0");
        events.push(Event::Message(tool_calls::output_message(
            Some(&id),
            text,
            failed,
            time,
        )));
    }
    events.extend(Event::text_message(
        Role::Summary,
        tool_result::result_text(&round["summary"]),
        time,
    ));
}

/// A result's parts are text, or trees of prompt elements with text at their leaves.
fn rendered(part: &Value, out: &mut String) {
    match part {
        Value::String(text) => *out += text,
        Value::Array(parts) => parts.iter().for_each(|part| rendered(part, out)),
        Value::Object(_) => {
            if part["lineBreakBefore"] == true && !out.is_empty() && !out.ends_with('\n') {
                out.push('\n');
            }
            for field in ["value", "node", "children", "text"] {
                rendered(&part[field], out);
            }
        }
        _ => {}
    }
}

/// A reply as it was drawn: pieces of Markdown among links, tools and decoration.
fn shown(parts: &[Value], time: Option<Timestamp>, events: &mut Vec<Event>) {
    let mut text = String::new();
    let flush = |text: &mut String, events: &mut Vec<Event>| {
        // An edit is drawn in a fence that holds no text.
        let reply = std::mem::take(text).replace("\n```\n\n```\n", "\n");
        events.extend(Event::text_message(Role::Assistant, reply.trim(), time));
    };
    for part in parts {
        match part["kind"].as_str() {
            None => text += part.as_str().or(part["value"].as_str()).unwrap_or_default(),
            Some("markdownContent" | "markdownVuln") => {
                text += &tool_result::result_text(&part["content"])
            }
            Some("inlineReference") => text += &reference(part).unwrap_or_default(),
            Some("toolInvocationSerialized") => {
                flush(&mut text, events);
                invocation(part, time, events);
            }
            Some("textEditGroup") => {
                let edits = items(&part["edits"]).iter().flat_map(items);
                let edits = Vec::from_iter(edits.map(|edit| json!({"new_text": edit["text"]})));
                let args =
                    json!({"path": vscode::path_from_uri_value(&part["uri"]), "edits": edits});
                let call = tool_calls::call_message_with_class(
                    ToolClass::Edit,
                    "textEditGroup",
                    None,
                    args,
                    time,
                );
                events.push(Event::Message(call));
            }
            Some(_) => {}
        }
    }
    flush(&mut text, events);
}

fn reference(part: &Value) -> Option<String> {
    let target = &part["inlineReference"];
    let name = part["name"].as_str().or(target["name"].as_str());
    let path = target["path"].as_str().or(target["uri"]["path"].as_str());
    Some(format!("`{}`", name.or_else(|| path?.rsplit('/').next())?))
}

fn invocation(part: &Value, time: Option<Timestamp>, events: &mut Vec<Event>) {
    let (tool, id) = (
        tool_result::result_text(&part["toolId"]),
        part["toolCallId"].as_str(),
    );
    let (data, message) = (&part["toolSpecificData"], &part["invocationMessage"]);
    let command = data["commandLine"]["original"]
        .as_str()
        .or(data["command"].as_str());
    let file = message["uris"]
        .as_object()
        .and_then(|uris| uris.values().next());
    let (class, args) = match (command, file.and_then(vscode::path_from_uri_value)) {
        (Some(command), _) => (ToolClass::Command, json!({"command": command})),
        (_, Some(path)) if tool == "copilot_readFile" => (ToolClass::Read, json!({"path": path})),
        _ => (
            ToolClass::Other,
            json!({"description": tool_result::result_text(message)}),
        ),
    };
    events.push(Event::Message(tool_calls::call_message_with_class(
        class, &tool, id, args, time,
    )));
    let outputs = [
        &data["terminalCommandOutput"],
        &part["resultDetails"]["output"],
    ];
    if let Some(output) = outputs.into_iter().find(|output| !output.is_null()) {
        let exit = data["terminalCommandState"]["exitCode"]
            .as_i64()
            .unwrap_or(0);
        let failed = exit != 0 || part["resultDetails"]["isError"] == true;
        events.push(tool_result::output_event(id, output, failed, time));
    }
}
