//! Reads Junie: `sessions/<session>/events.jsonl`. Each step of a task is a block that Junie logs
//! again whenever it changes, and once more when the task ends.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::agents::api::wiring::{OWN_SKILLS, Wiring, WiringEntry};
use crate::agents::api::{
    Agent, Discovery, Event, EvidenceGrade, Format, Framing, IgnoreRule, Reader, Source,
};
use crate::agents::kit::json_value::array_items;
use crate::agents::kit::metadata_file::{self, string_event};
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::usage::{InputCount, UsageKeys};
use crate::agents::kit::{speaker, tool_calls};
use crate::model::{Message, Role};
use crate::redact::StreamedText;
use crate::util::files;

pub const AGENT: Agent = Agent {
    home: &["$JUNIE_HOME", "~/.junie"],
    stores: &["$DEJA_JUNIE_ROOT", "<home>/sessions"],
    companion_files: &["index.jsonl"],
    ignored_files: &[IgnoreRule::new(
        "working files of a task",
        &["*/task-*/**", "*/state.json"],
    )],
    resume_template: &["junie", "--session-id", "{id}", "--resume"],
    wiring: Wiring::without_hooks(
        &[WiringEntry::standard_server(&["<home>/mcp/mcp.json"])],
        OWN_SKILLS,
    ),
    streamed_text: STREAMED_TEXT,
    ..Agent::new(
        "junie",
        "Junie",
        &JunieFormat,
        EvidenceGrade::Descriptions,
        "3110.7",
    )
};

/// A step's whole block is logged again whenever it changes.
const STREAMED_TEXT: &[StreamedText] = &[StreamedText::cumulative(
    &["agentEvent"],
    &["text", "result", "command", "output"],
)];

/// The kinds of records that hold no conversation.
const IGNORED_KINDS: &[IgnoreRule] = &[
    IgnoreRule::new(
        "progress of a turn",
        &[
            "SendToAgentEvent",
            "TaskStartedEvent",
            "TaskState",
            "agentEvent/AgentCurrentStatusUpdatedEvent",
            "agentEvent/AgentStateUpdatedEvent",
            "agentEvent/ToolBlockUpdatedEvent",
        ],
    ),
    IgnoreRule::new(
        "repeated in another record",
        &["agentEvent/AgentPatchCreatedEvent"],
    ),
    IgnoreRule::new("thinking", &["agentEvent/AgentThoughtBlockUpdatedEvent"]),
];

const USAGE_KEYS: UsageKeys = UsageKeys {
    input: "inputTokens",
    output: "outputTokens",
    cache_read: Some("cacheInputTokens"),
    cache_write: Some("cacheCreateTokens"),
    input_count: InputCount::ExcludesCache,
};

/// The layout of Junie's store.
struct JunieFormat;

impl Format for JunieFormat {
    fn version(&self) -> u32 {
        2
    }

    fn discover(&self, store: &Path, discovery: &mut Discovery) {
        metadata_file::add_session_folders(store, "events.jsonl", None, discovery);
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::JsonLines
    }

    fn new_reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(JunieReader::default()))
    }

    /// Takes the directory and the title from the session's last line in `sessions/index.jsonl`.
    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        let index =
            files::read_text_or_empty(&self.base_folder(source).with_file_name("index.jsonl"))?;
        let entry = index
            .lines()
            .rev()
            .filter(|line| line.contains(&source.id))
            .flat_map(serde_json::from_str::<Value>)
            .find(|entry| entry["sessionId"] == source.id);
        if let Some(entry) = entry {
            events.extend(string_event(&entry["projectDir"], Event::Directory));
            events.extend(string_event(&entry["taskName"], Event::Title));
        }
        Ok(())
    }
}

/// One line of `events.jsonl`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct JunieRecord {
    kind: String,
    timestamp_ms: LenientTime,
    request_id: Option<String>,
    prompt: String,
    /// Holds a step's block under `agentEvent`.
    event: Value,
}

/// One step of a task, such as a reply, a command or a set of file changes.
struct TaskStep {
    /// When the step was first logged.
    started: Option<Timestamp>,
    /// The latest version of the step's block.
    block: Value,
}

/// Collects the steps of a turn, and emits the last version of each when the turn ends.
#[derive(Default)]
struct JunieReader {
    /// The steps of the current turn, in the order in which they began.
    steps: Vec<TaskStep>,
    /// Maps a step's id to its index in `steps`, or to `None` once its turn has ended.
    step_indexes: HashMap<String, Option<usize>>,
}

impl Reader for JunieReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let mut record: JunieRecord = serde_json::from_str(record)?;
        let time = record.timestamp_ms.0;
        if matches!(&*record.kind, "UserPromptEvent" | "UserResponseEvent") {
            self.flush_steps(events);
            events.push(Event::TurnStarted(record.request_id));
            events.extend(Event::text_message(
                Role::User,
                speaker::typed_text(&record.prompt),
                time,
            ));
        } else if let Some(block) = record.event.get_mut("agentEvent").map(Value::take) {
            events.extend(string_event(&block["currentDirectory"], Event::Directory));
            self.update_step(block, time, events);
        } else {
            events.push(Event::unused(&record.kind, IGNORED_KINDS));
        }
        Ok(())
    }

    fn finish(&mut self, events: &mut Vec<Event>) {
        self.flush_steps(events);
    }
}

impl JunieReader {
    /// Adds a step to the current turn, or replaces the block of one that is already in it.
    fn update_step(&mut self, block: Value, time: Option<Timestamp>, events: &mut Vec<Event>) {
        let Some(id) = block["stepId"].as_str() else {
            read_other_block(&block, events);
            return;
        };
        match self.step_indexes.get(id) {
            Some(&Some(index)) => self.steps[index].block = block,
            // The step was emitted with an earlier turn.
            Some(None) => events.push(Event::Ignored("repeated in another record")),
            None => {
                self.step_indexes
                    .insert(id.to_owned(), Some(self.steps.len()));
                self.steps.push(TaskStep {
                    started: time,
                    block,
                });
            }
        }
    }

    fn flush_steps(&mut self, events: &mut Vec<Event>) {
        for step in self.steps.drain(..) {
            let id = step.block["stepId"].as_str().unwrap_or_default();
            self.step_indexes.insert(id.to_owned(), None);
            emit_step(&step.block, step.started, events);
        }
    }
}

fn emit_step(block: &Value, time: Option<Timestamp>, events: &mut Vec<Event>) {
    let text = |field| block[field].as_str().unwrap_or_default();
    let items = |field| block[field].as_array().into_iter().flatten();
    match text("kind") {
        "MarkdownBlockUpdatedEvent" => {
            events.extend(Event::text_message(Role::Assistant, text("text"), time));
        }
        "ResultBlockUpdatedEvent" => {
            let result = text("result").trim_start_matches("<!-- ANSWER -->");
            events.extend(Event::text_message(Role::Assistant, result, time));
        }
        "TerminalBlockUpdatedEvent" => {
            let call_id = Some(text("stepId"));
            let args = json!({"command": block["command"]});
            events.push(tool_calls::call_event("terminal", call_id, args, time));
            if text("status") != "IN_PROGRESS" {
                let is_error = text("status") == "FAILED";
                let output = text("output").to_owned();
                let output = tool_calls::output_message(call_id, output, is_error, time);
                events.push(Event::Message(output));
            }
        }
        "ViewFilesBlockUpdatedEvent" => {
            for file in items("files") {
                let args = json!({"path": file["relativePath"]});
                events.push(tool_calls::call_event("view", None, args, time));
            }
        }
        "FileChangesBlockUpdatedEvent" => {
            let calls = items("changes").filter_map(|change| file_change_call(change, time));
            events.extend(calls.map(Event::Message));
        }
        _ => read_other_block(block, events),
    }
}

/// Reads a block that is not a message, such as the token counts of a request.
fn read_other_block(block: &Value, events: &mut Vec<Event>) {
    match block["kind"].as_str().unwrap_or_default() {
        "LlmResponseMetadataEvent" => {
            for usage in array_items(&block["modelUsage"]) {
                let model = usage["model"].as_str().unwrap_or_default();
                events.push(Event::Usage(model.to_owned(), USAGE_KEYS.read(usage)));
            }
        }
        "AgentTaskNameUpdatedEvent" => {
            events.push(Event::Ignored("repeated in the list of sessions"))
        }
        _ if block["currentDirectory"].is_string() && block["stepId"].is_null() => {}
        kind => events.push(Event::unused(&format!("agentEvent/{kind}"), IGNORED_KINDS)),
    }
}

/// Makes a tool call out of a file change, which Junie logs as the whole file before and after.
fn file_change_call(change: &Value, time: Option<Timestamp>) -> Option<Message> {
    let path = change["afterRelativePath"].as_str();
    let path = path.or(change["beforeRelativePath"].as_str())?;
    let after = change["afterContent"]["text"].as_str().unwrap_or_default();
    let Some(before) = change["beforeContent"]["text"].as_str() else {
        let args = json!({"path": path, "content": after});
        return Some(tool_calls::call_message("create", None, args, time));
    };
    let (old, new) = changed_lines(before, after);
    let args = json!({"path": path, "old_text": old, "new_text": new});
    Some(tool_calls::call_message("edit", None, args, time))
}

/// Returns both versions of a file without the lines that they share at the start and at the end.
fn changed_lines(before: &str, after: &str) -> (String, String) {
    let [old, new] = [before, after].map(|text| Vec::from_iter(text.split_inclusive('\n')));
    let shared_start = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
    let (old, new) = (&old[shared_start..], &new[shared_start..]);
    let from_end = old.iter().rev().zip(new.iter().rev());
    let shared_end = from_end.take_while(|(a, b)| a == b).count();
    (
        old[..old.len() - shared_end].concat(),
        new[..new.len() - shared_end].concat(),
    )
}
