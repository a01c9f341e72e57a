//! Reconstructs turns from Grok Build's log, which holds the session updates of the Agent Client
//! Protocol. Prompts and replies are streamed, so one message can take many records.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::prompts;
use crate::agents::api::{Event, IgnoreRule, Reader};
use crate::agents::kit::json_value::array_items;
use crate::agents::kit::lenient_serde::{LenientCount, LenientString};
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::{exit_status, tool_calls, tool_result};
use crate::model::{Role, TokenUsage};

const IGNORED_UPDATES: &[IgnoreRule] = &[
    IgnoreRule::new("thinking", &["agent_thought_chunk", "reasoning_completed"]),
    IgnoreRule::new(
        "progress marker",
        &[
            "auto_compact_*",
            "auto_continue_completed",
            "auto_recovery_*",
            "background_tasks",
            "compaction_checkpoint",
            "monitor_event",
            "response_completed",
            "response_started",
            "retry_state",
            "scheduled_task_*",
            "subagent_*",
            "task_backgrounded",
            "task_completed",
            "tool_call_delta_chunk",
            "tool_call_update",
            "workflow_updated",
        ],
    ),
    IgnoreRule::new(
        "interface state",
        &[
            "available_commands_update",
            "config_option_update",
            "current_mode_update",
            "diff_review",
            "feedback_request",
            "goal_updated",
            "hook_annotation",
            "hook_execution",
            "hooks_changed",
            "image_compressed",
            "image_dropped",
            "interaction_resolved",
            "last_turn_summary",
            "memory_*",
            "model_auto_switched",
            "model_changed",
            "pending_interaction",
            "plan",
            "plugin_updates_installed",
            "plugins_changed",
            "relay_sync_status",
            "session_info_update",
            "session_recap*",
            "session_status",
            "session_summary_generated",
            "usage_update",
        ],
    ),
];

/// The length of a session's id, which is a UUID.
const SESSION_ID_LENGTH: usize = 36;

/// One line of the log.
#[derive(Default, Deserialize)]
#[serde(default)]
struct UpdateRecord {
    timestamp: LenientTime,
    params: UpdateParams,
}

/// The parameters of the protocol's notification.
#[derive(Default, Deserialize)]
#[serde(default)]
struct UpdateParams {
    update: SessionUpdate,
    #[serde(rename = "_meta")]
    meta: Option<UpdateOrigin>,
}

/// Says in which session an update first happened, and when. A fork's copy keeps both.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct UpdateOrigin {
    /// This starts with the id of that session.
    event_id: Option<String>,
    agent_timestamp_ms: LenientTime,
}

/// The fields of every kind of update. Each kind sets only its own.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SessionUpdate {
    #[serde(rename = "sessionUpdate")]
    kind: LenientString,
    content: Value,
    #[serde(rename = "_meta")]
    meta: Value,
    tool_call_id: Option<String>,
    title: LenientString,
    status: LenientString,
    raw_input: Value,
    raw_output: Value,
    /// The number of the first prompt that a rewind takes back.
    #[serde(rename = "target_prompt_index")]
    rewind_to: LenientCount,
    usage: Option<TurnUsage>,
}

/// The tokens that one turn used, by model.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TurnUsage {
    model_usage: HashMap<String, GrokUsage>,
}

/// The token counts of one model. The input includes the cached tokens.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct GrokUsage {
    input_tokens: LenientCount,
    output_tokens: LenientCount,
    cached_read_tokens: LenientCount,
    cache_creation_tokens: LenientCount,
}

impl GrokUsage {
    fn tokens(&self) -> TokenUsage {
        let (cache_read, cache_write) = (self.cached_read_tokens.0, self.cache_creation_tokens.0);
        TokenUsage {
            output: self.output_tokens.0,
            ..TokenUsage::from_total_input(self.input_tokens.0, cache_read, cache_write)
        }
    }
}

/// The text of a prompt or a reply, which the next record may continue.
struct StreamedMessage {
    text: String,
    time: Option<Timestamp>,
    /// The prompt's number, or `None` for a reply.
    prompt_number: Option<u64>,
    /// The id of the first record, which becomes the turn's key if this is a prompt.
    event_id: Option<String>,
}

/// Turns the lines of a log into events.
pub struct GrokBuildReader {
    /// The session's own id while the updates being read are copies of its parent's.
    fork_id: Option<String>,
    pending_message: Option<StreamedMessage>,
    /// The prompt number of each turn so far. Numbers are used again after a rewind.
    prompt_numbers: Vec<u64>,
}

impl Reader for GrokBuildReader {
    fn holds_message(&self) -> bool {
        self.pending_message.is_some()
    }

    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let UpdateRecord { timestamp, params } = serde_json::from_str(record)?;
        let (update, origin) = (params.update, params.meta.unwrap_or_default());
        let time = origin.agent_timestamp_ms.0.or(timestamp.0);
        self.end_inherited_turns_at(origin.event_id.as_deref(), events);
        let (text, prompt_number) = match &*update.kind {
            "user_message_chunk" if update.meta["hideFromScrollback"] == true => {
                events.push(Event::Ignored("text written by the client"));
                return Ok(());
            }
            "user_message_chunk" if prompts::is_interjection(&typed_text(&update.content)) => {
                self.flush_message(events);
                let text = typed_text(&update.content);
                events.extend(Event::text_message(
                    Role::User,
                    prompts::typed_part(&text),
                    time,
                ));
                return Ok(());
            }
            "user_message_chunk" => {
                let next_number = self.prompt_numbers.len() as u64;
                let number = update.meta["promptIndex"].as_u64().unwrap_or(next_number);
                (typed_text(&update.content), Some(number))
            }
            "agent_message_chunk" => (tool_result::result_text(&update.content), None),
            _ => {
                self.read_non_text_update(update, time, events);
                return Ok(());
            }
        };
        let fragment = StreamedMessage {
            text,
            time,
            prompt_number,
            event_id: origin.event_id,
        };
        self.add_fragment(fragment, events);
        Ok(())
    }

    fn finish(&mut self, events: &mut Vec<Event>) {
        let unfinished = self.pending_message.take();
        self.emit_message(unfinished, true, events);
        // A fork that has no update of its own yet has inherited every turn.
        if self.fork_id.take().is_some() {
            events.push(Event::TurnsInherited);
        }
    }
}

impl GrokBuildReader {
    /// `fork_id` is the session's own id if it has a parent.
    pub fn new(fork_id: Option<String>) -> Self {
        Self {
            fork_id,
            pending_message: None,
            prompt_numbers: Vec::new(),
        }
    }

    /// Flags the turns so far as inherited if this is the first update of a fork's own.
    fn end_inherited_turns_at(&mut self, event_id: Option<&str>, events: &mut Vec<Event>) {
        if let (Some(fork_id), Some(event_id)) = (&self.fork_id, event_id)
            && event_id.starts_with(fork_id)
        {
            self.flush_message(events);
            events.push(Event::TurnsInherited);
            self.fork_id = None;
        }
    }

    /// Appends streamed text to the pending message, or starts a new message with it.
    fn add_fragment(&mut self, fragment: StreamedMessage, events: &mut Vec<Event>) {
        match &mut self.pending_message {
            Some(pending) if pending.prompt_number == fragment.prompt_number => {
                pending.text += &fragment.text;
            }
            _ => {
                self.flush_message(events);
                self.pending_message = Some(fragment);
            }
        }
    }

    /// Emits the pending message as complete.
    fn flush_message(&mut self, events: &mut Vec<Event>) {
        let finished = self.pending_message.take();
        self.emit_message(finished, false, events);
    }

    fn emit_message(
        &mut self,
        message: Option<StreamedMessage>,
        is_partial: bool,
        events: &mut Vec<Event>,
    ) {
        let Some(message) = message.filter(|message| !message.text.trim().is_empty()) else {
            return;
        };
        if let Some(number) = message.prompt_number {
            match prompts::typed_part(&message.text) {
                "" => events.push(Event::Ignored("text written by the client")),
                typed => {
                    self.prompt_numbers.push(number);
                    events.extend(Event::prompt(message.event_id, typed, message.time));
                }
            }
        } else {
            events.extend(Event::reply(message.text, is_partial, message.time));
        }
    }

    /// Reads a tool call, a tool's result, a rewind or the end of a turn. Each of those ends the
    /// pending message, and any other update is only accounted for.
    fn read_non_text_update(
        &mut self,
        update: SessionUpdate,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        let call_id = update.tool_call_id.as_deref();
        match (&*update.kind, &*update.status) {
            ("tool_call", _) => {
                self.flush_message(events);
                let tool = update.meta["x.ai/tool"]["name"]
                    .as_str()
                    .unwrap_or(&update.title);
                let call = tool_calls::call_message(tool, call_id, update.raw_input, time);
                events.push(Event::Message(call));
            }
            ("tool_call_update", status @ ("completed" | "failed")) => {
                self.flush_message(events);
                let is_error =
                    status == "failed" || exit_status::is_nonzero(&update.raw_output["exit_code"]);
                let output =
                    tool_calls::output_message(call_id, output_text(&update), is_error, time);
                events.push(Event::Message(output));
            }
            ("rewind_marker", _) => {
                self.flush_message(events);
                for (turn, &prompt_number) in self.prompt_numbers.iter().enumerate() {
                    if prompt_number >= update.rewind_to.0 {
                        events.push(Event::TurnUndone(turn, true));
                    }
                }
            }
            ("turn_completed", _) => {
                self.flush_message(events);
                for (model, usage) in update.usage.unwrap_or_default().model_usage {
                    events.push(Event::Usage(model, usage.tokens()));
                }
            }
            (kind, _) => events.push(Event::unused(kind, IGNORED_UPDATES)),
        }
    }
}

/// Returns the id of the session in which a line's update first happened, if it names one.
pub fn origin_session(line: &[u8]) -> Option<String> {
    let record: UpdateRecord = serde_json::from_slice(line).ok()?;
    let event_id = record.params.meta?.event_id?;
    event_id.get(..SESSION_ID_LENGTH).map(str::to_owned)
}

/// Returns the output that the user was shown. If there is none, as for an edit, it returns what
/// the model was told, or else the raw output.
fn output_text(update: &SessionUpdate) -> String {
    let items = array_items(&update.content).iter();
    let displayed = Vec::from_iter(items.filter_map(|item| item["content"]["text"].as_str()));
    if !displayed.is_empty() {
        return displayed.join("\n");
    }
    let mut details = update
        .raw_output
        .as_object()
        .into_iter()
        .flat_map(Map::values);
    match details.find_map(|detail| detail["tool_output_for_prompt"].as_str()) {
        Some(for_model) => for_model.to_owned(),
        None => tool_result::result_text(&update.raw_output),
    }
}

/// Returns what the user typed. For a skill or a command, `text` holds its expansion, and what was
/// typed is in `_meta`.
fn typed_text(content: &Value) -> String {
    let meta = &content["_meta"];
    match (meta["bash_command"].as_str(), meta["displayText"].as_str()) {
        (Some(command), _) => format!("!{command}"),
        (_, Some(displayed)) => displayed.to_owned(),
        _ => content["text"].as_str().unwrap_or_default().to_owned(),
    }
}
