//! Parses the JSON event that an agent sends to a hook on standard input.

use std::io::{self, IsTerminal, Read, Write};
use std::path::PathBuf;

use serde_json::Value;

use crate::agents::wiring::HookDialect;
use crate::agents::{hook_dialect, repair_json};
use crate::util::{platform, shell};

const MAX_INPUT_BYTES: u64 = 32 << 20;

/// The fields in which the various agents put a tool's result.
const TOOL_RESULT_FIELDS: [&str; 4] = ["error", "tool_response", "tool_output", "toolResult"];

/// The fields that tell one occurrence of an event from the next, in the agents that have any.
const OCCURRENCE_FIELDS: [&str; 2] = ["timestamp", "generation_id"];

/// A prompt from one of these sources was sent by the client or by a timer.
const AUTOMATIC_SOURCES: [&str; 4] = ["loop_wakeup", "poll_event", "schedule_wakeup", "system"];

/// The parts of an event that deja uses. A field that is missing or malformed is empty.
#[derive(Default)]
pub struct HookEvent {
    /// The agent's name for the event, such as `UserPromptSubmit`.
    pub name: Option<String>,
    pub session_id: Option<String>,
    pub cwd: Option<PathBuf>,
    /// Why a session has started, such as `resume`, or what has sent a prompt.
    pub source: Option<String>,
    /// The sub-agent in which the event happened, if it was not in the session itself.
    pub subagent_id: Option<String>,
    pub prompt: String,
    /// What the shell command that has just run printed.
    pub command_output: String,
    /// A value that differs each time the event occurs, if the agent sends one.
    pub occurrence: Option<String>,
    /// The conventions of the agent that has sent the event.
    pub dialect: HookDialect,
    /// The agent gives nothing that a hook prints on this event to the model.
    pub is_reply_discarded: bool,
}

impl HookEvent {
    /// Reads the event. It never fails: input that cannot be read or parsed gives an empty event.
    pub fn from_stdin() -> Self {
        let Some(bytes) = read_stdin() else {
            return Self::default();
        };
        let parse_repaired =
            || serde_json::from_str(repair_json(&bytes).trim_start_matches('\u{feff}'));
        let event: Value = serde_json::from_slice(&bytes)
            .or_else(|_| parse_repaired())
            .unwrap_or_default();
        Self::from_json(&event)
    }

    fn from_json(event: &Value) -> Self {
        let dialect = hook_dialect(event);
        let text_field = |name: &str| non_empty_text(&event[name]);
        let text_at = |pointer: Option<&str>| non_empty_text(event.pointer(pointer?)?);
        let name = text_field("hook_event_name").or_else(|| text_field("hookEventName"));
        let is_discarded = |name: &str| dialect.discards_reply_on.contains(&name);
        Self {
            is_reply_discarded: name.as_deref().is_some_and(is_discarded),
            name,
            session_id: text_at(dialect.session_id)
                .or_else(|| text_field("session_id"))
                .or_else(|| text_field("sessionId")),
            cwd: text_at(dialect.directory)
                .or_else(|| text_field("cwd"))
                .map(|path| platform::without_slash_before_drive(&path).into()),
            source: text_field("source"),
            subagent_id: text_field("agent_id"),
            prompt: dialect
                .find_prompt
                .and_then(|find| find(event))
                .unwrap_or_else(|| prompt_text(&event["prompt"])),
            command_output: command_output(event),
            occurrence: OCCURRENCE_FIELDS.into_iter().find_map(text_field),
            dialect: *dialect,
        }
    }

    /// Returns whether the event says that its prompt came from an agent, a timer or the client.
    pub fn is_automatic_prompt(&self) -> bool {
        let source = self.source.as_deref().unwrap_or_default();
        self.subagent_id.is_some() || AUTOMATIC_SOURCES.contains(&source)
    }
}

/// Returns all of standard input, unless it is a terminal, unreadable or too long.
fn read_stdin() -> Option<Vec<u8>> {
    if io::stdin().is_terminal() {
        return None;
    }
    let mut bytes = Vec::new();
    io::stdin()
        .take(MAX_INPUT_BYTES + 1)
        .read_to_end(&mut bytes)
        .ok()?;
    if bytes.len() as u64 > MAX_INPUT_BYTES {
        let limit = MAX_INPUT_BYTES >> 20;
        let _ = writeln!(
            io::stderr(),
            "deja: a hook takes at most {limit} MiB of input"
        );
        return None;
    }
    Some(bytes)
}

fn non_empty_text(value: &Value) -> Option<String> {
    let text = value.as_str().filter(|text| !text.is_empty());
    text.map(str::to_owned)
}

/// Returns the object in a string of JSON, which is how some agents send a tool's arguments and its
/// result.
fn embedded_object(value: &Value) -> Option<Value> {
    let parsed: Value = serde_json::from_str(value.as_str()?).ok()?;
    parsed.is_object().then_some(parsed)
}

/// Returns the text of a prompt, which is a string or a list of content blocks.
fn prompt_text(prompt: &Value) -> String {
    match prompt {
        Value::Array(blocks) => {
            let texts: Vec<_> = blocks
                .iter()
                .filter_map(|block| block["text"].as_str())
                .collect();
            texts.join("\n")
        }
        other => other.as_str().unwrap_or_default().to_owned(),
    }
}

/// Returns the output of the event's shell command. It is empty for other tools, and for a command
/// such as `cat` or `grep`, whose output may quote an error without being one.
fn command_output(event: &Value) -> String {
    let args = event.get("tool_input").unwrap_or(&event["toolArgs"]);
    let parsed_args = embedded_object(args);
    let command = parsed_args.as_ref().unwrap_or(args)["command"].as_str();
    let mut output = String::new();
    if command.is_some_and(|command| !shell::is_inspection(command)) {
        for field in TOOL_RESULT_FIELDS {
            let result = &event[field];
            append_strings(
                embedded_object(result).as_ref().unwrap_or(result),
                &mut output,
            );
        }
    }
    output
}

/// Appends every string inside `value`, at any depth, each on a line of its own.
fn append_strings(value: &Value, output: &mut String) {
    match value {
        Value::String(text) => output.extend([text, "\n"]),
        Value::Array(items) => items.iter().for_each(|item| append_strings(item, output)),
        Value::Object(fields) => fields
            .values()
            .for_each(|field| append_strings(field, output)),
        _ => {}
    }
}
