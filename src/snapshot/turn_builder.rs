//! Groups a reader's events into turns, and stages each part of a turn as soon as it is full.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::copied_messages::CopyTracker;
use super::directories::VisitedDirectories;
use super::facts::SessionFacts;
use super::merge::{FreshTurn, MessageHashes};
use crate::agents::Event;
use crate::archive::{
    DERIVED_KEY_DIGITS, OPENING_TURN_KEY, SessionDraft, SessionFingerprints, Turn, TurnPart,
};
use crate::model::{Message, Role, ToolClass};
use crate::redact::Redactor;

/// A turn gets a new part once the current one is this large, so showing a snippet never
/// decompresses much more.
const PART_BYTES: usize = 256 << 10;
/// About this many tool calls are remembered while they wait for their output.
const MAX_OPEN_CALLS: usize = 256;
/// A longer id from the agent is not used as a turn's key.
const MAX_TURN_KEY_BYTES: usize = 128;
/// This estimates the size of a message's JSON apart from its text and arguments.
const MESSAGE_OVERHEAD_BYTES: usize = 100;

/// A tool call whose output has not been read yet. The output gets the same tool and class.
#[derive(Clone, Serialize, Deserialize)]
struct OpenCall {
    id: String,
    tool: Option<String>,
    class: Option<ToolClass>,
}

/// The part of a builder's state that a resume point saves.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct TurnBuilderState {
    pub facts: SessionFacts,
    open_calls: Vec<OpenCall>,
    /// The previous turn's key, from which the key of a turn without an id is derived.
    last_key: String,
}

/// Builds turns from the events of one source.
pub struct TurnBuilder<'a> {
    redactor: &'a Redactor,
    reader_version: u32,
    pub state: TurnBuilderState,
    /// These join the facts at the end, since the state is copied at every resume point.
    directories: VisitedDirectories,
    /// The read started at a resume point, so the earlier turns cannot be changed.
    is_resumed: bool,
    /// An event referred to something before the resume point, so the source must be read from its
    /// start.
    pub needs_full_read: bool,
    /// The number of messages that are still to be skipped under each turn key.
    pub messages_to_skip: BTreeMap<String, usize>,
    pub copies: CopyTracker,
    /// The fingerprints of the staged messages. They are computed only if this is set.
    pub fingerprints: Option<SessionFingerprints>,
    turns: Vec<FreshTurn>,
    /// The index in `turns` of the first turn that the reader opened. The reader numbers turns from
    /// there.
    first_opened: usize,
    /// The number of leading turns that are already marked as inherited.
    inherited_count: usize,
    /// The messages of the current part, which is not staged yet.
    part_messages: Vec<Message>,
    /// The estimated size of the current part.
    part_bytes: usize,
}

impl<'a> TurnBuilder<'a> {
    pub fn new(redactor: &'a Redactor, reader_version: u32) -> Self {
        Self {
            redactor,
            reader_version,
            state: TurnBuilderState::default(),
            directories: VisitedDirectories::default(),
            is_resumed: false,
            needs_full_read: false,
            messages_to_skip: BTreeMap::new(),
            copies: CopyTracker::default(),
            fingerprints: None,
            turns: Vec::new(),
            first_opened: 0,
            inherited_count: 0,
            part_messages: Vec::new(),
            part_bytes: 0,
        }
    }

    /// Continues from a resume point. If that is within a turn, `turn` has the parts before it.
    pub fn resume(&mut self, state: TurnBuilderState, mut turn: Option<Turn>) {
        self.state = state;
        self.is_resumed = true;
        if let Some(turn) = &mut turn {
            turn.copied_messages = self.copies.take_copies(&turn.key, turn.message_count());
            // The turn stays inherited only if what is read next is a copy too.
            turn.flags.is_inherited &= turn.copied_messages == 0;
            self.messages_to_skip.remove(&turn.key);
        }
        self.turns
            .extend(turn.map(|turn| FreshTurn { turn, hashes: None }));
        self.first_opened = self.turns.len();
    }

    /// Returns whether a record with these events starts a new part. A read can be resumed only at
    /// such a record.
    pub fn starts_new_part(&self, events: &[Event]) -> bool {
        let starts_part = events.iter().find_map(|event| match event {
            Event::TurnStarted(_) => Some(true),
            Event::Message(_) => Some(self.part_bytes >= PART_BYTES),
            Event::ReplyContinued(_) | Event::ReplyEnded => Some(false),
            _ => None,
        });
        starts_part == Some(true)
    }

    pub fn last_turn_part_count(&self) -> usize {
        self.turns.last().map_or(0, |last| last.turn.parts.len())
    }

    /// Applies one event. Finished parts are staged in `draft`.
    pub fn apply(&mut self, event: Event, draft: &mut SessionDraft) -> Result<()> {
        match event {
            Event::TurnStarted(id) => {
                self.close_part(draft)?;
                self.open_turn(id);
            }
            Event::Message(message) => self.add_message(message),
            Event::ReplyContinued(text) => {
                self.part_bytes += text.len();
                if let Some(reply) = self.part_messages.last_mut() {
                    reply.text += &text;
                }
            }
            Event::ReplyEnded => {
                if let Some(reply) = self.part_messages.last_mut() {
                    reply.is_partial = false;
                }
            }
            Event::TurnUndone(number, is_undone) => {
                if let Some(fresh) = self.turns.get_mut(self.first_opened + number) {
                    fresh.turn.flags.is_undone = is_undone;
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
            Event::Usage(..) | Event::OneHourCacheWrite(..) => {
                self.state.facts.has_usage_records = true;
                if let Some(usage) = self.copies.own_usage(event) {
                    self.state.facts.record_event(usage, self.redactor);
                }
            }
            Event::NeedsFullRead => self.needs_full_read |= self.is_resumed,
            Event::Directory(ref directory) => {
                self.directories.add(directory, self.redactor);
                self.state.facts.record_event(event, self.redactor);
            }
            other => self.state.facts.record_event(other, self.redactor),
        }
        Ok(())
    }

    /// Starts a turn. Without a usable id, its key stays empty until its first message arrives.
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
            copied_messages: 0,
            unknown: Default::default(),
        };
        let hashes = Some(MessageHashes::default());
        self.turns.push(FreshTurn { turn, hashes });
    }

    fn add_message(&mut self, mut message: Message) {
        // Messages before the first prompt get a turn of their own.
        if self.turns.is_empty() {
            self.open_turn(Some(OPENING_TURN_KEY.to_owned()));
            self.first_opened = 1;
        }
        self.derive_missing_key(&message);
        let key = self.turns.last().map(|fresh| &fresh.turn.key);
        if let Some(remaining @ 1..) = key.and_then(|key| self.messages_to_skip.get_mut(key)) {
            *remaining -= 1;
            self.copies.observe_message(message.role, true);
            return;
        }
        self.state.facts.record_message(&message, self.redactor);
        self.track_copy(message.role);
        self.pair_call_with_output(&mut message);
        let args_bytes = message.args.as_ref().map_or(0, estimate_json_bytes);
        self.part_bytes += MESSAGE_OVERHEAD_BYTES + message.text.len() + args_bytes;
        self.part_messages.push(message);
    }

    /// Counts the next message as a copy if it is known to be one.
    fn track_copy(&mut self, role: Role) {
        let Some(FreshTurn { turn, .. }) = self.turns.last_mut() else {
            return;
        };
        let is_copy = self.copies.take_copies(&turn.key, 1) == 1;
        turn.copied_messages += usize::from(is_copy);
        let own_usage = self.copies.observe_message(role, is_copy);
        for event in own_usage
            .into_iter()
            .chain(is_copy.then_some(Event::TurnsInherited))
        {
            self.state.facts.record_event(event, self.redactor);
        }
    }

    /// If the current turn has no key, derives one from the previous key and the turn's first
    /// message.
    fn derive_missing_key(&mut self, first_message: &Message) {
        if let Some(FreshTurn { turn, .. }) = self.turns.last_mut()
            && turn.key.is_empty()
        {
            let text = self.redactor.redact_str(&first_message.text);
            let hash = blake3::hash(format!("{}\n{text}", self.state.last_key).as_bytes());
            turn.key = hash.to_hex()[..DERIVED_KEY_DIGITS].to_owned();
            self.state.last_key.clone_from(&turn.key);
        }
    }

    /// Remembers a tool call, or gives a tool output the tool and class of its call.
    fn pair_call_with_output(&mut self, message: &mut Message) {
        let open_calls = &mut self.state.open_calls;
        match (message.role, &message.call_id) {
            (Role::ToolCall, Some(id)) => {
                open_calls.drain(..open_calls.len().saturating_sub(MAX_OPEN_CALLS));
                open_calls.push(OpenCall {
                    id: id.clone(),
                    tool: message.tool.clone(),
                    class: message.class,
                });
            }
            (Role::ToolOutput, Some(id)) => {
                if let Some(index) = open_calls.iter().rposition(|call| call.id == *id) {
                    let call = open_calls.remove(index);
                    message.tool = call.tool;
                    message.class = call.class;
                }
            }
            _ => {}
        }
    }

    /// Redacts and stages the current part, if it has any messages.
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
        if let Some(hashes) = &mut fresh.hashes {
            hashes.add_lines(lines.bytes());
        }
        if let Some(fingerprints) = &mut self.fingerprints {
            if fresh.turn.parts.is_empty() || fingerprints.turns.is_empty() {
                fingerprints.start_turn(&fresh.turn.key);
            }
            let lines = lines.bytes().split_inclusive(|byte| *byte == b'\n');
            lines.for_each(|line| fingerprints.add_line(line));
        }
        fresh.turn.parts.push(TurnPart {
            content: draft.add_turn_part(&lines)?,
            message_count: self.part_messages.len().try_into()?,
        });
        self.part_messages.clear();
        self.part_bytes = 0;
        Ok(())
    }

    /// Stages the last part, and returns the fingerprints of all messages if they were computed.
    pub fn take_fingerprints(&mut self, draft: &mut SessionDraft) -> Result<SessionFingerprints> {
        self.close_part(draft)?;
        Ok(self.fingerprints.take().unwrap_or_default())
    }

    /// Stages the last part, and returns the turns and the facts about the session.
    pub fn finish(mut self, draft: &mut SessionDraft) -> Result<(Vec<FreshTurn>, SessionFacts)> {
        self.close_part(draft)?;
        self.state.facts.visited = self.directories;
        for FreshTurn { turn, .. } in &mut self.turns {
            // The agent's own marker replaces what deja found.
            let is_marked = turn.flags.is_inherited;
            turn.mark_copied(if is_marked { 0 } else { turn.copied_messages });
        }
        Ok((self.turns, self.state.facts))
    }
}

/// Estimates the size of a value as JSON, without serialising it.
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
