//! Reconstructs turns from an opencode session's rows.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::agents::api::{Event, Reader};
use crate::agents::kit::sqlite::RowRecord;
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::{exit_status, tool_calls};
use crate::model::{Message, Role, SessionKind, TokenUsage};

/// The columns that are read from a row of the table `session`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct SessionColumns {
    id: String,
    parent_id: Option<String>,
    directory: Option<String>,
    title: Value,
    /// If the user has undone messages, an object that names the first of them.
    revert: Value,
    time_created: LenientTime,
}

/// A row of the table `message` or `part`, whose content is JSON in the column `data`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct DataRow<T> {
    id: String,
    time_created: LenientTime,
    data: T,
}

/// The `data` of a message. The message's text and tool calls are in its parts.
#[derive(Default, Deserialize)]
#[serde(default)]
struct MessageData {
    role: String,
    /// This is `true` on a compaction's reply. Prompts have an unrelated object here.
    summary: Value,
    time: Value,
    #[serde(rename = "modelID")]
    model: String,
    tokens: Value,
    error: Value,
}

impl MessageData {
    fn is_completed(&self) -> bool {
        !self.time["completed"].is_null()
    }

    /// Returns the message's token counts, with reasoning counted as output.
    fn token_usage(&self) -> TokenUsage {
        let count = |path| {
            self.tokens
                .pointer(path)
                .and_then(Value::as_u64)
                .unwrap_or(0)
        };
        TokenUsage {
            input: count("/input"),
            output: count("/output").saturating_add(count("/reasoning")),
            cache_read: count("/cache/read"),
            cache_write: count("/cache/write"),
        }
    }
}

/// The `data` of a part of a message: a text, or a tool call with its result.
#[derive(Default, Deserialize)]
#[serde(default)]
struct PartData {
    #[serde(rename = "type")]
    kind: String,
    text: String,
    /// Whether opencode added the text itself.
    synthetic: bool,
    ignored: bool,
    time: Value,
    tool: String,
    #[serde(rename = "callID")]
    call_id: Option<String>,
    state: ToolState,
}

/// A tool call's arguments, progress and result.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ToolState {
    status: String,
    input: Value,
    output: Option<String>,
    error: Option<String>,
    metadata: Option<ToolMetadata>,
}

/// The details of a tool's result, of which only a command's exit code is read.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ToolMetadata {
    exit: Value,
}

/// Turns a session's rows into events. It expects each message to be followed by its parts.
#[derive(Default)]
pub struct OpenCodeReader {
    /// When the session was created.
    created: Option<Timestamp>,
    /// The id of the message from which on everything is undone. opencode deletes those at the next
    /// prompt.
    first_reverted_message: Option<String>,
    is_undone: bool,
    turn_count: usize,
    current_message: DataRow<MessageData>,
    /// Whether a part of the current message has already started a turn.
    has_started_turn: bool,
    /// Events that follow an unfinished part, held until the next message. If they were emitted
    /// now, that part's end would later appear before them, and the turn would look rewritten.
    held_events: Option<Vec<Event>>,
}

impl OpenCodeReader {
    fn read_session(&mut self, row: SessionColumns, events: &mut Vec<Event>) {
        self.created = row.time_created.0;
        self.first_reverted_message = row.revert["messageID"].as_str().map(str::to_owned);
        // Until a title is generated, it is one such as "New session - 2026-…".
        let is_placeholder = |title: &&str| title.contains(" session - 2");
        let title = row.title.as_str().filter(|title| !is_placeholder(title));
        events.extend(title.map(|title| Event::Title(title.to_owned())));
        events.extend(row.directory.map(Event::Directory));
        events.extend(
            row.parent_id
                .map(|id| Event::Parent(SessionKind::Subagent, id)),
        );
    }

    fn read_message(&mut self, row: DataRow<MessageData>, events: &mut Vec<Event>) {
        events.extend(self.held_events.take().unwrap_or_default());
        self.is_undone |= self.first_reverted_message.as_ref() == Some(&row.id);
        events.push(Event::Usage(row.data.model.clone(), row.data.token_usage()));
        self.current_message = row;
        self.has_started_turn = false;
    }

    /// Emits the events of one part of the current message, and returns whether the part is finished.
    fn read_part(&mut self, part: PartData, events: &mut Vec<Event>) -> bool {
        match part.kind.as_str() {
            "text" if part.synthetic || part.ignored || part.text.trim().is_empty() => true,
            "text" if self.current_message.data.role == "user" => {
                self.read_prompt(part.text, events);
                true
            }
            "text" => self.read_reply(part, events),
            "tool" => self.read_tool_call(part, events),
            _ => true,
        }
    }

    fn read_prompt(&mut self, text: String, events: &mut Vec<Event>) {
        let time = self.current_message.time_created.0;
        if !self.has_started_turn {
            self.has_started_turn = true;
            // The key is the time, because a fork's copy of a message gets another id.
            let key = time.map(|time| format!("t{}", time.as_millisecond()));
            events.push(Event::TurnStarted(key));
            if self.is_undone {
                events.push(Event::TurnUndone(self.turn_count, true));
            }
            self.turn_count += 1;
        }
        events.extend(Event::text_message(Role::User, text, time));
    }

    /// Emits a reply or a compaction's summary, and returns whether its text is finished.
    fn read_reply(&self, part: PartData, events: &mut Vec<Event>) -> bool {
        let message = &self.current_message.data;
        let role = if message.summary == true {
            Role::Summary
        } else {
            Role::Assistant
        };
        let has_ended = !part.time["end"].is_null();
        let was_interrupted = !message.error.is_null();
        events.push(Event::Message(Message {
            is_partial: !has_ended && (!message.is_completed() || was_interrupted),
            ..Message::new(role, part.text, self.current_message.time_created.0)
        }));
        has_ended || message.is_completed()
    }

    /// Emits a tool call with its output, and returns whether the call is finished.
    fn read_tool_call(&self, part: PartData, events: &mut Vec<Event>) -> bool {
        let is_message_completed = self.current_message.data.is_completed();
        let time = self.current_message.time_created.0;
        let (id, state) = (part.call_id.as_deref(), part.state);
        if state.status == "pending" {
            // The call's arguments are still being streamed.
            return is_message_completed;
        }
        let call = tool_calls::call_message(&part.tool, id, state.input, time);
        events.push(Event::Message(call));
        let Some(text) = state.output.or(state.error) else {
            return is_message_completed;
        };
        let failed = state.status == "error"
            || state
                .metadata
                .is_some_and(|metadata| exit_status::is_nonzero(&metadata.exit));
        let output = tool_calls::output_message(id, text, failed, time);
        events.push(Event::Message(output));
        true
    }

    /// Returns whether the current message is older than the session, and so was copied by a fork.
    fn is_message_inherited(&self) -> bool {
        let time = self.current_message.time_created.0;
        time.zip(self.created)
            .is_some_and(|(time, created)| time < created)
    }
}

impl Reader for OpenCodeReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let row: RowRecord = serde_json::from_str(record)?;
        match row.table {
            "session" => self.read_session(row.columns()?, events),
            "forked_from" => {
                let parent: SessionColumns = row.columns()?;
                events.push(Event::Parent(SessionKind::Fork, parent.id));
            }
            "message" => self.read_message(row.columns()?, events),
            "part" => {
                let part: DataRow<PartData> = row.columns()?;
                let mut held_events = self.held_events.take();
                let is_finished = self.read_part(part.data, held_events.as_mut().unwrap_or(events));
                self.held_events = held_events.or((!is_finished).then(Vec::new));
            }
            _ => {}
        }
        if self.is_message_inherited() {
            events.push(Event::TurnsInherited);
        }
        Ok(())
    }
}
