//! Reads Codex's tool calls and their outputs.
//!
//! In code mode the model calls a single tool, `exec`, with a script. Only the display items, which
//! Codex shows to the user, then say which commands the script ran and which files it changed.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::records::{DisplayItem, Payload};
use super::{ignored, prompt};
use crate::agents::api::Event;
use crate::agents::kit::json_value::array_items;
use crate::agents::kit::{exit_status, patch, tool_calls};
use crate::model::{FileChange, Message, Role, ToolClass};

/// The tool that runs a script in code mode.
const SCRIPT_TOOL: &str = "exec";

/// The header that Codex puts before a command's output starts with one of these.
const OUTPUT_HEADER_PREFIXES: [&str; 4] = ["Chunk ID: ", "Exit code: ", "Wall time", "Script "];

/// A call that Codex or the user refused has no exit status. Its output starts with one of these.
const REFUSAL_PREFIXES: [&str; 10] = [
    "aborted",
    "apply_patch verification failed",
    "error: ",
    "exec command rejected",
    "exec_command failed",
    "execution error: ",
    "failed in sandbox",
    "failed to parse function arguments",
    "patch rejected",
    "unsupported call: ",
];

/// Emits tool calls, and in code mode replaces a script with the steps that it took.
#[derive(Default, Serialize, Deserialize)]
pub struct CallTracker {
    /// Outside code mode, display items only repeat the calls and are ignored.
    is_code_mode: bool,
    script: Option<PendingScript>,
}

/// A script that is still running. Its call is held back, so that its first display item can take
/// its place.
#[derive(Serialize, Deserialize)]
struct PendingScript {
    call_id: Option<String>,
    /// A display item has been emitted in place of the call.
    has_items: bool,
    /// The call that is held back. It is not saved, so a resumed reader has to ask for a full read.
    #[serde(skip)]
    call: Option<Message>,
}

impl CallTracker {
    /// Emits a tool call, or holds it back if it is a script.
    pub fn read_call(
        &mut self,
        payload: Payload,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        let (tool, args) = match (payload.kind.as_str(), payload.arguments) {
            ("local_shell_call", _) => ("local_shell", payload.action),
            ("web_search_call", _) => ("web_search", payload.action),
            ("tool_search_call", args) => ("tool_search", args),
            ("custom_tool_call", _) => (&*payload.name, payload.input),
            (_, Value::String(json)) => (&*payload.name, tool_calls::parse_arguments(json)),
            (_, args) => (&*payload.name, args),
        };
        let call = tool_calls::call_message(tool, payload.call_id.as_deref(), args, time);
        if tool == SCRIPT_TOOL {
            self.finish_script(events);
            self.is_code_mode = true;
            self.script = Some(PendingScript {
                call_id: payload.call_id,
                has_items: false,
                call: Some(call),
            });
        } else {
            // A direct call of a command or file tool shows that code mode has ended.
            self.is_code_mode &= call.class == Some(ToolClass::Other);
            events.push(Event::Message(call));
        }
    }

    /// Emits a tool's output, unless it is a script's and only repeats its display items.
    pub fn read_output(
        &mut self,
        payload: Payload,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        let ToolOutput { text, is_error } = ToolOutput::parse(payload.output.into_text());
        let mut call_id = payload.call_id;
        if let Some(script) = self
            .script
            .as_ref()
            .filter(|script| script.call_id == call_id)
        {
            let has_items = script.has_items;
            self.finish_script(events);
            if has_items {
                // The items have given the output already, unless the script itself went wrong.
                if !is_error {
                    return;
                }
                // The first item has used the call's id for its own output.
                call_id = None;
            }
        }
        let answers = prompt::typed_answers(&text);
        let output = tool_calls::output_message(call_id.as_deref(), text, is_error, time);
        events.push(Event::Message(output));
        // An answer starts no turn, because Codex does not count it in a rollback.
        events.extend(answers.and_then(|answers| Event::text_message(Role::User, answers, time)));
    }

    /// In code mode, emits a step of the script as a call and its output.
    pub fn read_item(
        &mut self,
        item: DisplayItem,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        if !self.is_code_mode || item.source == "user_shell" {
            return events.push(ignored::unused("item", &item.kind));
        }
        let Some((mut call, output_text)) = call_and_output(&item, time) else {
            return events.push(ignored::unused("item", &item.kind));
        };
        call.tool = Some(SCRIPT_TOOL.to_owned());
        // The first step takes over the id and the arguments of the script's call.
        if let Some(script) = self.script.as_mut().filter(|script| !script.has_items) {
            script.has_items = true;
            match script.call.take() {
                Some(script_call) => {
                    call.call_id = script_call.call_id;
                    call.args = script_call.args;
                }
                None => events.push(Event::NeedsFullRead),
            }
        }
        let is_error = item.status == "failed" || item.status == "declined";
        let output =
            tool_calls::output_message(call.call_id.as_deref(), output_text, is_error, time);
        events.extend([Event::Message(call), Event::Message(output)]);
    }

    /// Ends the pending script, and emits its call if no display item has taken its place.
    pub fn finish_script(&mut self, events: &mut Vec<Event>) {
        if let Some(script) = self.script.take().filter(|script| !script.has_items) {
            events.push(script.call.map_or(Event::NeedsFullRead, Event::Message));
        }
    }
}

/// Returns the call that a display item describes and the text of its output, or `None` if the item
/// is not tool activity.
fn call_and_output(item: &DisplayItem, time: Option<Timestamp>) -> Option<(Message, String)> {
    let new_call = |tool, args| tool_calls::call_message(tool, item.id.as_deref(), args, time);
    match item.kind.as_str() {
        "CommandExecution" => {
            let call = new_call("shell", json!({"command": item.command}));
            Some((call, item.aggregated_output.clone().unwrap_or_default()))
        }
        "FileChange" => {
            let files = item.changes.as_object()?;
            let mut call = new_call("edit", json!({"path": files.keys().next()?}));
            call.changes = files
                .iter()
                .flat_map(|(path, change)| file_changes(path, change))
                .collect();
            Some((call, item.stdout.clone().unwrap_or_default()))
        }
        "McpToolCall" => {
            let blocks = array_items(&item.result["content"]).iter();
            let texts = blocks.filter_map(|block| block["text"].as_str());
            let texts = texts.chain(item.error["message"].as_str());
            let output = Vec::from_iter(texts).join("\n");
            Some((new_call(SCRIPT_TOOL, item.arguments.clone()), output))
        }
        _ => None,
    }
}

/// Converts what a `FileChange` item says of one file: a diff, or the content of a file that was
/// added or deleted.
fn file_changes(path: &str, change: &Value) -> Vec<FileChange> {
    if let Some(diff) = change["unified_diff"].as_str() {
        return patch::parse_unified_diff(path, diff);
    }
    let content = change["content"].as_str().unwrap_or_default().to_owned();
    let (old, new) = if change["type"] == "delete" {
        (Some(content), String::new())
    } else {
        (None, content)
    };
    let path = path.to_owned();
    vec![FileChange { path, old, new }]
}

/// A tool's output without the exit status and the timings that Codex puts around it.
struct ToolOutput {
    text: String,
    is_error: bool,
}

impl ToolOutput {
    fn parse(text: String) -> Self {
        Self::from_json(&text)
            .or_else(|| Self::from_text_with_header(&text))
            .unwrap_or_else(|| Self::without_status(text))
    }

    fn without_status(text: String) -> Self {
        let is_error = REFUSAL_PREFIXES
            .iter()
            .any(|prefix| text.starts_with(prefix));
        Self { text, is_error }
    }

    /// Parses the form of older releases: `{"output": …, "metadata": {"exit_code": …}}`.
    fn from_json(text: &str) -> Option<Self> {
        if !text.starts_with("{\"output\":") {
            return None;
        }
        let json: Value = serde_json::from_str(text).ok()?;
        let text = json["output"].as_str()?.to_owned();
        Some(match json.get("metadata")?["exit_code"].as_i64() {
            Some(status) => Self {
                text,
                is_error: status != 0,
            },
            None => Self::without_status(text),
        })
    }

    /// Parses some lines of header, then `Output:`, then the output.
    fn from_text_with_header(text: &str) -> Option<Self> {
        if !OUTPUT_HEADER_PREFIXES
            .iter()
            .any(|prefix| text.starts_with(prefix))
        {
            return None;
        }
        let (header, output) = text.split_once("\nOutput:")?;
        let is_error = header.lines().any(|line| {
            exit_status::is_nonzero_after(line, "Process exited with code ")
                || exit_status::is_nonzero_after(line, "Exit code: ")
                || line.starts_with("Script failed")
        });
        let text = output.strip_prefix('\n').unwrap_or(output).to_owned();
        Some(Self { text, is_error })
    }
}
