//! Reconstructs turns from Reasonix's messages. A line is either a bare message from a `.jsonl`
//! log, or an event that was unpacked from `events.frames`.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::agents::api::{Event, IgnoreRule, Reader};
use crate::agents::kit::chat::ChatMessage;
use crate::agents::kit::content::Content;
use crate::agents::kit::json_value::array_items;
use crate::agents::kit::metadata_file::string_event;
use crate::agents::kit::speaker;
use crate::agents::kit::time::LenientTime;

/// The kinds of events that hold no conversation.
const IGNORED_EVENTS: &[IgnoreRule] = &[
    IgnoreRule::new("settings", &["session/config"]),
    IgnoreRule::new(
        "progress of a turn",
        &[
            "assistant/attempt",
            "diagnostic",
            "interaction/*",
            "runtime/recovery",
            "step/*",
            "turn/*",
        ],
    ),
    IgnoreRule::new(
        "repeated in a message",
        &[
            "goal/state",
            "plan/state",
            "todo/write",
            "tool/call",
            "tool/result",
            "tool/start",
        ],
    ),
    IgnoreRule::new(
        "changes to the model's context",
        &[
            "compaction",
            "model/context-replace",
            "model/image-isolation",
        ],
    ),
];

/// An unpacked event. A line without `kind` is a bare [`ReasonixMessage`] instead.
#[derive(Default, Deserialize)]
#[serde(default)]
struct UnpackedEvent {
    kind: Option<String>,
    time: LenientTime,
    payload: Value,
}

/// A chat message with the fields that Reasonix adds to it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ReasonixMessage {
    id: Option<String>,
    origin: String,
    /// Reasonix wrote the message itself, as it also did if `origin` is `host`.
    host_authored: bool,
    /// The message is not part of the conversation with the model.
    local_only: bool,
    /// The text before Reasonix added to it or shortened it for the model.
    raw_content: String,
    #[serde(rename = "createdAt")]
    created_at: LenientTime,
    tool_run_state: String,
    tool_execution: Value,
    #[serde(flatten)]
    chat: ChatMessage,
}

/// Turns the lines of a session into events.
#[derive(Default)]
pub struct ReasonixReader {
    /// Maps the id of each message read so far to the turn that it started, if any. A compaction
    /// logs messages again, and those repeats are skipped.
    seen_messages: HashMap<String, Option<usize>>,
    turn_count: usize,
}

impl Reader for ReasonixReader {
    fn read(&mut self, line: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let record: UnpackedEvent = serde_json::from_str(line)?;
        let (payload, time) = (&record.payload, record.time.0);
        match record.kind.as_deref() {
            None => self.read_message(serde_json::from_str(line)?, time, events),
            Some("message/complete" | "message/upsert") => {
                let message = ReasonixMessage::deserialize(&payload["message"])?;
                self.read_message(message, time, events);
            }
            Some("history/replace" | "legacy/import") => {
                let messages = Option::<Vec<ReasonixMessage>>::deserialize(&payload["messages"])?;
                for message in messages.unwrap_or_default() {
                    self.read_message(message, time, events);
                }
            }
            Some("message/retract") => {
                for id in array_items(&payload["messageIds"])
                    .iter()
                    .filter_map(Value::as_str)
                {
                    if let Some(&Some(turn)) = self.seen_messages.get(id) {
                        events.push(Event::TurnUndone(turn, true));
                    }
                }
            }
            Some("session/title") => events.extend(string_event(&payload["title"], Event::Title)),
            Some(kind) => events.push(Event::unused(kind, IGNORED_EVENTS)),
        }
        Ok(())
    }
}

impl ReasonixReader {
    /// Emits a message that is new. `batch_time` is used if it has no time of its own.
    fn read_message(
        &mut self,
        message: ReasonixMessage,
        batch_time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        let ReasonixMessage { id, mut chat, .. } = message;
        let is_repeat = id
            .as_ref()
            .is_some_and(|id| self.seen_messages.contains_key(id));
        if is_repeat {
            events.push(Event::Ignored("repeated in a message"));
            return;
        }
        if message.local_only {
            events.push(speaker::CLIENT_TEXT);
            return;
        }
        if message.host_authored || message.origin == "host" {
            events.extend(workspace_in(&chat.text()).map(Event::Directory));
            events.push(speaker::CLIENT_TEXT);
            return;
        }
        if !message.raw_content.is_empty() {
            chat.content = Content::Text(message.raw_content);
        }
        let exit_status = message.tool_execution["exitCode"].as_i64().unwrap_or(0);
        chat.is_error = message.tool_run_state == "failed" || exit_status != 0;

        let first_new_event = events.len();
        let time = message.created_at.0.or(batch_time);
        chat.emit_events(id.clone(), time, speaker::typed_part, events);
        let has_started_turn = events[first_new_event..]
            .iter()
            .any(|event| matches!(event, Event::TurnStarted(_)));
        if let Some(id) = id {
            self.seen_messages
                .insert(id, has_started_turn.then_some(self.turn_count));
        }
        self.turn_count += usize::from(has_started_turn);
    }
}

/// Finds the directory in the context that Reasonix gives the model. Its command line records the
/// directory nowhere else.
fn workspace_in(context: &str) -> Option<String> {
    let mut lines = context.lines();
    let quoted = lines.find_map(|line| line.strip_prefix("Current workspace: "))?;
    serde_json::from_str(quoted).ok()
}
