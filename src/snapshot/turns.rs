//! Gathers a reader's events into turns, storing each part as soon as it is full.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::facts::SessionFacts;
use super::merge::{FreshTurn, MessageHashes};
use crate::agents::Event;
use crate::archive::{SessionDraft, Turn, TurnPart};
use crate::model::{Message, Role, ToolClass};
use crate::redact::Redactor;

/// A turn is split once its text passes this, so a snippet never unpacks much more.
const PART_BYTES: usize = 256 << 10;
const MAX_OPEN_CALLS: usize = 256;
const MAX_TURN_KEY_BYTES: usize = 128;

/// What a builder needs in order to start again from a cut.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct TurnBuilderState {
    pub facts: SessionFacts,
    /// Calls that await their output: id, tool and class.
    open_calls: Vec<(String, Option<String>, Option<ToolClass>)>,
    /// The previous turn's key, from which a turn without an id derives its own.
    last_key: String,
}

pub struct TurnBuilder<'a> {
    redactor: &'a Redactor,
    reader_version: u32,
    pub state: TurnBuilderState,
    /// Turns exist before these, out of reach.
    is_resumed: bool,
    pub needs_full_read: bool,
    /// How many messages to pass over under each turn's key.
    pub messages_to_skip: BTreeMap<String, usize>,
    turns: Vec<FreshTurn>,
    /// Where the turns that the reader opened begin.
    first_opened: usize,
    inherited_count: usize,
    part_messages: Vec<Message>,
    part_bytes: usize,
}

impl<'a> TurnBuilder<'a> {
    pub fn new(redactor: &'a Redactor, reader: u32) -> Self {
        Self {
            redactor,
            reader_version: reader,
            state: TurnBuilderState::default(),
            is_resumed: false,
            needs_full_read: false,
            messages_to_skip: BTreeMap::new(),
            turns: Vec::new(),
            first_opened: 0,
            inherited_count: 0,
            part_messages: Vec::new(),
            part_bytes: 0,
        }
    }

    /// Goes on from a cut. `turn` holds the earlier parts if the cut was within a turn.
    pub fn resume(&mut self, progress: TurnBuilderState, turn: Option<Turn>) {
        self.state = progress;
        self.is_resumed = true;
        if let Some(turn) = &turn {
            self.messages_to_skip.remove(&turn.key);
        }
        self.turns
            .extend(turn.map(|turn| FreshTurn { turn, hashes: None }));
        self.first_opened = self.turns.len();
    }

    /// Whether a record with these events starts an object. Reading can be resumed only there.
    pub fn starts_new_part(&self, events: &[Event]) -> bool {
        let first = events.iter().find_map(|event| match event {
            Event::TurnStarted(_) => Some(true),
            Event::Message(_) => Some(self.part_bytes >= PART_BYTES),
            Event::ReplyContinued(_) | Event::ReplyEnded => Some(false),
            _ => None,
        });
        first == Some(true)
    }

    pub fn last_turn_part_count(&self) -> usize {
        self.turns.last().map_or(0, |last| last.turn.parts.len())
    }

    pub fn apply(&mut self, event: Event, draft: &mut SessionDraft) -> Result<()> {
        match event {
            Event::TurnStarted(id) => {
                self.close_part(draft)?;
                self.open_turn(id);
            }
            Event::Message(message) => self.add_message(message),
            Event::ReplyContinued(text) => {
                self.part_bytes += text.len();
                self.part_messages
                    .last_mut()
                    .into_iter()
                    .for_each(|reply| reply.text += &text);
            }
            Event::ReplyEnded => self
                .part_messages
                .last_mut()
                .into_iter()
                .for_each(|m| m.is_partial = false),
            Event::TurnUndone(number, undone) => {
                if let Some(fresh) = self.turns.get_mut(self.first_opened + number) {
                    fresh.turn.flags.is_undone = undone;
                }
            }
            Event::TurnsInherited => {
                self.needs_full_read |= self.is_resumed;
                for fresh in &mut self.turns[self.inherited_count..] {
                    fresh.turn.flags.is_inherited = true;
                }
                self.inherited_count = self.turns.len();
                self.state.facts.record_event(event, self.redactor);
            }
            Event::NeedsFullRead => self.needs_full_read |= self.is_resumed,
            other => self.state.facts.record_event(other, self.redactor),
        }
        Ok(())
    }

    fn open_turn(&mut self, id: Option<String>) {
        let key = id
            .filter(|id| id.len() <= MAX_TURN_KEY_BYTES)
            .unwrap_or_default();
        if !key.is_empty() {
            self.state.last_key.clone_from(&key);
        }
        let turn = Turn {
            key,
            reader_version: self.reader_version,
            parts: Vec::new(),
            flags: Default::default(),
            unknown: Default::default(),
        };
        let shape = Some(MessageHashes::default());
        self.turns.push(FreshTurn {
            turn,
            hashes: shape,
        });
    }

    fn add_message(&mut self, mut message: Message) {
        if self.turns.is_empty() {
            self.open_turn(Some("start".to_owned()));
            self.first_opened = 1;
        }
        let TurnBuilderState {
            facts,
            open_calls,
            last_key,
        } = &mut self.state;
        if let Some(FreshTurn { turn, .. }) =
            self.turns.last_mut().filter(|t| t.turn.key.is_empty())
        {
            let chain = format!("{last_key}\n{}", self.redactor.redact_str(&message.text));
            turn.key = blake3::hash(chain.as_bytes()).to_hex()[..32].to_owned();
            last_key.clone_from(&turn.key);
        }
        let key = self.turns.last().map(|fresh| &fresh.turn.key);
        if let Some(left @ 1..) = key.and_then(|key| self.messages_to_skip.get_mut(key)) {
            *left -= 1;
            return;
        }
        facts.record_message(&message, self.redactor);
        match (message.role, &message.call_id) {
            (Role::ToolCall, Some(id)) => {
                open_calls.drain(..open_calls.len().saturating_sub(MAX_OPEN_CALLS));
                open_calls.push((id.clone(), message.tool.clone(), message.class));
            }
            (Role::ToolOutput, Some(id)) => {
                if let Some(at) = open_calls.iter().rposition(|(open, ..)| open == id) {
                    (_, message.tool, message.class) = open_calls.remove(at);
                }
            }
            _ => {}
        }
        self.part_bytes +=
            100 + message.text.len() + message.args.as_ref().map_or(0, estimate_json_bytes);
        self.part_messages.push(message);
    }

    pub fn close_part(&mut self, draft: &mut SessionDraft) -> Result<()> {
        let Some(fresh) = self
            .turns
            .last_mut()
            .filter(|_| !self.part_messages.is_empty())
        else {
            return Ok(());
        };
        let mut lines = Vec::with_capacity(self.part_bytes * 5 / 4);
        for message in &self.part_messages {
            serde_json::to_writer(&mut lines, message)?;
            lines.push(b'\n');
        }
        let lines = self.redactor.redact_json(&lines);
        if let Some(shape) = &mut fresh.hashes {
            shape.add_lines(lines.bytes());
        }
        fresh.turn.parts.push(TurnPart {
            content: draft.add_content(&lines)?,
            message_count: self.part_messages.len().try_into()?,
        });
        self.part_messages.clear();
        self.part_bytes = 0;
        Ok(())
    }

    pub fn finish(mut self, draft: &mut SessionDraft) -> Result<(Vec<FreshTurn>, SessionFacts)> {
        self.close_part(draft)?;
        Ok((self.turns, self.state.facts))
    }
}

/// Roughly the bytes that a value takes as JSON.
fn estimate_json_bytes(value: &serde_json::Value) -> usize {
    match value {
        serde_json::Value::String(text) => text.len(),
        serde_json::Value::Array(items) => items.iter().map(estimate_json_bytes).sum(),
        serde_json::Value::Object(fields) => fields
            .iter()
            .map(|(k, v)| k.len() + estimate_json_bytes(v))
            .sum(),
        _ => 8,
    }
}
