//! Reconstructs turns from an opencode session's rows.

use jiff::Timestamp;
use serde_json::Value;

use super::rows::{DataRow, MessageData, PartData, SessionColumns};
use super::session_message::SessionMessageRow;
use crate::agents::api::{Event, IgnoreRule, Reader};
use crate::agents::kit::metadata_file::string_event;
use crate::agents::kit::sqlite::RowRecord;
use crate::agents::kit::{exit_status, markup, speaker, tool_calls, tool_result};
use crate::model::{Message, Role, SessionKind};

const IGNORED_PARTS: &[IgnoreRule] = &[
    IgnoreRule::new("thinking", &["part/reasoning"]),
    IgnoreRule::new(
        "attachment",
        &["part/file", "part/agent", "part/source-url"],
    ),
    IgnoreRule::new(
        "progress marker",
        &[
            "part/step-start",
            "part/step-finish",
            "part/retry",
            "part/compaction",
        ],
    ),
    IgnoreRule::new("file snapshot", &["part/snapshot", "part/patch"]),
];

const IGNORED_SESSION_MESSAGES: &[IgnoreRule] = &[
    IgnoreRule::new(
        "text written by the client",
        &[
            "session_message/synthetic",
            "session_message/system",
            "session_message/skill",
        ],
    ),
    IgnoreRule::new(
        "session state",
        &[
            "session_message/agent-switched",
            "session_message/model-switched",
            "session_message/location-switched",
            "session_message/idle",
        ],
    ),
];

/// Precedes what the user typed when they refused a tool call, in the call's error.
const REFUSAL_FEEDBACK_LABEL: &str =
    "The user rejected permission to use this specific tool call with the following feedback: ";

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
    /// The rows of `session_part` that belong to the next row of `session_message`.
    upcoming_parts: Vec<Value>,
    /// Whether a directory has been emitted. Before 0.6, only the replies name one.
    has_directory: bool,
}

impl OpenCodeReader {
    fn read_session(&mut self, row: SessionColumns, events: &mut Vec<Event>) {
        self.created = row.time_created.0;
        self.first_reverted_message = row.revert["messageID"].as_str().map(str::to_owned);
        // Until a title is generated, it is one such as "New session - 2026-…".
        let is_placeholder = |title: &&str| title.contains(" session - 2");
        let title = row.title.as_str().filter(|title| !is_placeholder(title));
        events.extend(title.map(|title| Event::Title(title.to_owned())));
        self.has_directory = row.directory.is_some();
        events.extend(row.directory.map(Event::Directory));
        events.extend(row.version.non_empty().map(Event::ClientVersion));
        let forked_from = row.fork_session_id;
        events.extend(forked_from.map(|id| Event::Parent(SessionKind::Fork, id)));
        events.extend(
            row.parent_id
                .map(|id| Event::Parent(SessionKind::Subagent, id)),
        );
    }

    fn read_message(&mut self, mut row: DataRow<MessageData>, events: &mut Vec<Event>) {
        events.extend(self.held_events.take().unwrap_or_default());
        row.data.upgrade();
        self.is_undone |= self.first_reverted_message.as_ref() == Some(&row.id);
        if !self.has_directory
            && let Some(directory) = string_event(&row.data.path["cwd"], Event::Directory)
        {
            self.has_directory = true;
            events.push(directory);
        }
        events.push(Event::Usage(row.data.model.clone(), row.data.token_usage()));
        let parts = std::mem::take(&mut row.data.parts);
        self.current_message = row;
        self.has_started_turn = false;
        for part in parts {
            self.read_or_hold_part(part, events);
        }
    }

    fn read_session_message(&mut self, row: SessionMessageRow, events: &mut Vec<Event>) {
        let parts = std::mem::take(&mut self.upcoming_parts);
        self.read_message(row.to_message(&parts), events);
        match &*row.kind {
            "user" | "assistant" | "compaction" => {}
            "shell" => self.read_user_command(&row.data, events),
            kind => {
                let kind = format!("session_message/{kind}");
                events.push(Event::unused(&kind, IGNORED_SESSION_MESSAGES));
            }
        }
    }

    /// Emits a command that the user ran with `!`, and its output once there is any.
    fn read_user_command(&mut self, data: &Value, events: &mut Vec<Event>) {
        let [command, output] = markup::user_command_events(
            data["command"].as_str().unwrap_or_default(),
            &tool_result::result_text(&data["output"]),
            exit_status::is_nonzero(&data["exit"]),
            self.current_message.time_created.0,
        );
        self.start_turn(events);
        events.push(command);
        if self.current_message.data.is_completed() {
            events.push(output);
        }
    }

    /// Reads a part, and holds its events back if an earlier part of the message is unfinished.
    fn read_or_hold_part(&mut self, part: PartData, events: &mut Vec<Event>) {
        let mut held_events = self.held_events.take();
        let is_finished = self.read_part(part, held_events.as_mut().unwrap_or(events));
        self.held_events = held_events.or((!is_finished).then(Vec::new));
    }

    /// Emits the events of one part of the current message, and returns whether the part is finished.
    fn read_part(&mut self, part: PartData, events: &mut Vec<Event>) -> bool {
        match (&*part.kind, &*self.current_message.data.role) {
            ("text", _) if part.synthetic || part.ignored => {
                events.push(Event::Ignored("text written by the client"));
            }
            ("text", _) if part.text.trim().is_empty() => events.push(Event::Ignored("empty text")),
            ("text", "user") => self.read_prompt(&part.text, events),
            ("subtask", "user") => self.read_prompt(&part.prompt, events),
            ("text", "assistant") => return self.read_reply(part, events),
            ("text", role) => events.push(Event::unknown(format!("message/{role}"))),
            ("tool", _) => return self.read_tool_call(part, events),
            (kind, _) => events.push(Event::unused(&format!("part/{kind}"), IGNORED_PARTS)),
        }
        true
    }

    fn read_prompt(&mut self, text: &str, events: &mut Vec<Event>) {
        let time = self.current_message.time_created.0;
        match Event::text_message(Role::User, speaker::typed_text(text), time) {
            Some(prompt) => {
                self.start_turn(events);
                events.push(prompt);
            }
            None => events.push(Event::Ignored("text written by the client")),
        }
    }

    /// Starts a turn, unless the current message has already done so.
    fn start_turn(&mut self, events: &mut Vec<Event>) {
        if std::mem::replace(&mut self.has_started_turn, true) {
            return;
        }
        // The key is the time, because a fork's copy of a message gets another id.
        let time = self.current_message.time_created.0;
        let key = time.map(|time| format!("t{}", time.as_millisecond()));
        events.push(Event::TurnStarted(key));
        if self.is_undone {
            events.push(Event::TurnUndone(self.turn_count, true));
        }
        self.turn_count += 1;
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
        let (id, state) = (part.call_id.as_deref().or(part.id.as_deref()), part.state);
        if state.status == "pending" {
            // The call's arguments are still being streamed.
            events.push(Event::Ignored("unfinished tool call"));
            return is_message_completed;
        }
        let call = tool_calls::call_message(&part.tool, id, state.input, time);
        events.push(Event::Message(call));
        let Some(text) = state.output.or(state.error) else {
            return is_message_completed;
        };
        let feedback = text
            .split_once(REFUSAL_FEEDBACK_LABEL)
            .filter(|(before, _)| state.status == "error" && matches!(*before, "" | "Error: "))
            .and_then(|(_, typed)| Event::text_message(Role::User, typed, time));
        // opencode turns a call that it cannot run into a successful call of the tool `invalid`.
        let failed = state.status == "error"
            || part.tool == "invalid"
            || state
                .metadata
                .is_some_and(|metadata| exit_status::is_nonzero(&metadata.exit));
        let output = tool_calls::output_message(id, text, failed, time);
        events.push(Event::Message(output));
        events.extend(feedback);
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
                self.read_or_hold_part(part.data, events);
            }
            "session_part" => {
                let part: DataRow<Value> = row.columns()?;
                self.upcoming_parts.push(part.data);
            }
            "session_message" => self.read_session_message(row.columns()?, events),
            table => events.push(Event::unknown(table)),
        }
        if self.is_message_inherited() {
            events.push(Event::TurnsInherited);
        }
        Ok(())
    }
}
