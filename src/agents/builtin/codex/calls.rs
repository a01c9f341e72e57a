//! Codex's tool calls. In code mode the model calls one tool, `exec`, with a script, and only the
//! items that Codex shows the user say which commands it ran and which files it changed.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::records::{DisplayItem, Payload};
use crate::agents::Event;
use crate::agents::kit::{patch, tool_calls};
use crate::model::{FileChange, Message, ToolClass};

const SCRIPT_TOOL: &str = "exec";

#[derive(Default, Serialize, Deserialize)]
pub struct CallTracker {
    /// Outside code mode, items only repeat the calls.
    code_mode: bool,
    script: Option<PendingScript>,
}

/// A script that waits for its first item, which then stands for it.
#[derive(Serialize, Deserialize)]
struct PendingScript {
    id: Option<String>,
    is_reported: bool,
    #[serde(skip)]
    call: Option<Message>,
}

impl CallTracker {
    pub fn read_call(
        &mut self,
        payload: Payload,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        let (tool, args) = match (payload.kind.as_str(), payload.arguments) {
            ("local_shell_call", _) => ("local_shell", payload.action),
            ("web_search_call", _) => ("web_search", payload.action),
            ("custom_tool_call", _) => (&*payload.name, payload.input),
            (_, Value::String(json)) => (&*payload.name, tool_calls::parse_arguments(json)),
            (_, args) => (&*payload.name, args),
        };
        let call = tool_calls::call_message(tool, payload.call_id.as_deref(), args, time);
        if tool == SCRIPT_TOOL {
            self.flush(events);
            self.code_mode = true;
            self.script = Some(PendingScript {
                id: payload.call_id,
                is_reported: false,
                call: Some(call),
            });
        } else {
            self.code_mode &= call.class == Some(ToolClass::Other);
            events.push(Event::Message(call));
        }
    }

    pub fn read_output(
        &mut self,
        payload: Payload,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        let (text, failed) = strip_output_header(payload.output.joined());
        let mut id = payload.call_id;
        if let Some(script) = self.script.as_ref().filter(|script| script.id == id) {
            // Its items have given the output already, unless the script itself went wrong.
            let is_reported = script.is_reported;
            self.flush(events);
            if is_reported && !failed {
                return;
            }
            id.take_if(|_| is_reported);
        }
        let output = tool_calls::output_message(id.as_deref(), text, failed, time);
        events.push(Event::Message(output));
    }

    pub fn read_item(
        &mut self,
        item: DisplayItem,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        if !self.code_mode || item.source == "user_shell" {
            return;
        }
        let Some((mut call, output)) = call_and_output(&item, time) else {
            return;
        };
        call.tool = Some(SCRIPT_TOOL.to_owned());
        if let Some(script) = self.script.as_mut().filter(|script| !script.is_reported) {
            script.is_reported = true;
            match script.call.take() {
                Some(recorded) => (call.call_id, call.args) = (recorded.call_id, recorded.args),
                None => events.push(Event::NeedsFullRead),
            }
        }
        let failed = item.status == "failed" || item.status == "declined";
        let output = tool_calls::output_message(call.call_id.as_deref(), output, failed, time);
        events.extend([call, output].map(Event::Message));
    }

    /// Reports a script that did nothing that has an item.
    pub fn flush(&mut self, events: &mut Vec<Event>) {
        if let Some(script) = self.script.take().filter(|script| !script.is_reported) {
            events.push(script.call.map_or(Event::NeedsFullRead, Event::Message));
        }
    }
}

/// The call that an item tells of, and its output.
fn call_and_output(item: &DisplayItem, time: Option<Timestamp>) -> Option<(Message, String)> {
    let call = |tool, args| tool_calls::call_message(tool, item.id.as_deref(), args, time);
    Some(match item.kind.as_str() {
        "CommandExecution" => (
            call("shell", json!({"command": item.command})),
            item.aggregated_output.clone().unwrap_or_default(),
        ),
        "FileChange" => {
            let files = item.changes.as_object()?;
            let mut call = call("edit", json!({"path": files.keys().next()?}));
            call.changes = files.iter().flat_map(file_changes).collect();
            (call, item.stdout.clone().unwrap_or_default())
        }
        "McpToolCall" => {
            let blocks = item.result["content"].as_array().into_iter().flatten();
            let texts = blocks.filter_map(|block| block["text"].as_str());
            let texts = texts.chain(item.error["message"].as_str());
            let output = Vec::from_iter(texts).join("\n");
            (call(SCRIPT_TOOL, item.arguments.clone()), output)
        }
        _ => return None,
    })
}

fn file_changes((path, change): (&String, &Value)) -> Vec<FileChange> {
    let content = change["content"].as_str().unwrap_or_default().to_owned();
    let (old, new) = match change["unified_diff"].as_str() {
        Some(diff) => return patch::parse_unified_diff(path, diff),
        None if change["type"] == "delete" => (Some(content), String::new()),
        None => (None, content),
    };
    let path = path.clone();
    vec![FileChange { path, old, new }]
}

/// An output without the timings that Codex puts around it, and whether it tells of a failure.
fn strip_output_header(text: String) -> (String, bool) {
    const LEADS: [&str; 4] = ["Chunk ID: ", "Exit code: ", "Wall time", "Script "];
    if text.starts_with("{\"output\":")
        && let Ok(old) = serde_json::from_str::<Value>(&text)
        && let (Some(output), Some(exit)) = (
            old["output"].as_str(),
            old["metadata"]["exit_code"].as_i64(),
        )
    {
        return (output.to_owned(), exit != 0);
    }
    let framed = LEADS.iter().any(|lead| text.starts_with(lead));
    let Some((header, output)) = text.split_once("\nOutput:").filter(|_| framed) else {
        return (text, false);
    };
    let failed = header.lines().any(|line| {
        let exit = line.strip_prefix("Process exited with code ");
        let exit = exit.or(line.strip_prefix("Exit code: "));
        exit.is_some_and(|code| code != "0") || line.starts_with("Script failed")
    });
    (
        output.strip_prefix('\n').unwrap_or(output).to_owned(),
        failed,
    )
}
