//! Reconstructs turns from an opencode session's rows.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::agents::kit::sqlite::RowRecord;
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::tool_calls;
use crate::agents::{Event, Reader};
use crate::model::{Message, Role, SessionKind, TokenUsage};

#[derive(Default, Deserialize)]
#[serde(default)]
struct SessionRow {
    id: String,
    parent_id: Option<String>,
    directory: Option<String>,
    title: Value,
    revert: Value,
    time_created: LenientTime,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DataRow<T> {
    id: String,
    time_created: LenientTime,
    data: T,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct MessageData {
    role: String,
    /// True on a compaction's reply, and an object on prompts.
    summary: Value,
    time: Value,
    #[serde(rename = "modelID")]
    model: String,
    tokens: Value,
    error: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Part {
    #[serde(rename = "type")]
    kind: String,
    text: String,
    synthetic: bool,
    ignored: bool,
    time: Value,
    tool: String,
    #[serde(rename = "callID")]
    call_id: Option<String>,
    state: ToolState,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ToolState {
    status: String,
    input: Value,
    output: Option<String>,
    error: Option<String>,
    metadata: Option<Metadata>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    exit: Value,
}

#[derive(Default)]
pub struct Session {
    created: Option<Timestamp>,
    /// Messages from this one on are undone. The next prompt deletes them.
    reverted: Option<String>,
    is_undone: bool,
    turns: usize,
    message: DataRow<MessageData>,
    opened_turn: bool,
    /// What follows a part that is still being written. Reported now, it would have to make room
    /// for that part's end, and the turn would seem to have been rewritten.
    held: Option<Vec<Event>>,
}

impl Session {
    fn session(&mut self, row: SessionRow, events: &mut Vec<Event>) {
        self.created = row.time_created.0;
        self.reverted = row.revert["messageID"].as_str().map(str::to_owned);
        let is_placeholder = |title: &&str| title.contains(" session - 2");
        let title = row.title.as_str().filter(|title| !is_placeholder(title));
        events.extend(title.map(|title| Event::Title(title.to_owned())));
        events.extend(row.directory.map(Event::Directory));
        events.extend(
            row.parent_id
                .map(|id| Event::Parent(SessionKind::Subagent, id)),
        );
    }

    fn message(&mut self, row: DataRow<MessageData>, events: &mut Vec<Event>) {
        events.extend(self.held.take().unwrap_or_default());
        self.is_undone |= self.reverted.as_ref() == Some(&row.id);
        let count = |path| row.data.tokens.pointer(path).and_then(Value::as_u64);
        let [input, output, reasoning, cache_read, cache_write] = [
            "/input",
            "/output",
            "/reasoning",
            "/cache/read",
            "/cache/write",
        ]
        .map(|path| count(path).unwrap_or(0));
        let tokens = TokenUsage {
            input,
            output: output.saturating_add(reasoning),
            cache_read,
            cache_write,
        };
        events.push(Event::Usage(row.data.model.clone(), tokens));
        (self.message, self.opened_turn) = (row, false);
    }

    /// Returns whether the part is finished.
    fn part(&mut self, part: Part, events: &mut Vec<Event>) -> bool {
        let (message, time) = (&self.message.data, self.message.time_created.0);
        let is_open = message.time["completed"].is_null();
        match part.kind.as_str() {
            "text" if part.synthetic || part.ignored || part.text.trim().is_empty() => {}
            "text" if message.role == "user" => {
                if !std::mem::replace(&mut self.opened_turn, true) {
                    // Not the message's id, which a fork's copy does not keep.
                    let key = time.map(|time| format!("t{}", time.as_millisecond()));
                    events.push(Event::TurnStarted(key));
                    events.extend(
                        self.is_undone
                            .then_some(Event::TurnUndone(self.turns, true)),
                    );
                    self.turns += 1;
                }
                events.extend(Event::text_message(Role::User, part.text, time));
            }
            "text" => {
                let is_summary = message.summary == true;
                let role = if is_summary {
                    Role::Summary
                } else {
                    Role::Assistant
                };
                let unended = part.time["end"].is_null();
                events.push(Event::Message(Message {
                    is_partial: unended && (is_open || !message.error.is_null()),
                    ..Message::new(role, part.text, time)
                }));
                return !(unended && is_open);
            }
            // Its arguments are still being streamed.
            "tool" if part.state.status == "pending" => return !is_open,
            "tool" => {
                let (id, state) = (part.call_id.as_deref(), part.state);
                events.push(Event::Message(tool_calls::call_message(
                    &part.tool,
                    id,
                    state.input,
                    time,
                )));
                let exit = state.metadata.and_then(|metadata| metadata.exit.as_i64());
                let failed = state.status == "error" || exit.is_some_and(|code| code != 0);
                let Some(text) = state.output.or(state.error) else {
                    return !is_open;
                };
                events.push(Event::Message(tool_calls::output_message(
                    id, text, failed, time,
                )));
            }
            _ => {}
        }
        true
    }
}

impl Reader for Session {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let row: RowRecord = serde_json::from_str(record)?;
        match row.table {
            "session" => self.session(row.columns()?, events),
            "forked_from" => {
                let parent: SessionRow = row.columns()?;
                events.push(Event::Parent(SessionKind::Fork, parent.id));
            }
            "message" => self.message(row.columns()?, events),
            "part" => {
                let part: DataRow<Part> = row.columns()?;
                let mut held = self.held.take();
                let is_finished = self.part(part.data, held.as_mut().unwrap_or(events));
                self.held = held.or((!is_finished).then(Vec::new));
            }
            _ => {}
        }
        if self
            .message
            .time_created
            .0
            .is_some_and(|t| Some(t) < self.created)
        {
            events.push(Event::TurnsInherited);
        }
        Ok(())
    }
}
