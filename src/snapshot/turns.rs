//! Gathers a reader's events into turns, storing each part as soon as it is full.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::facts::Facts;
use super::merge::{Fresh, Shape};
use crate::agents::Event;
use crate::archive::{Draft, Part, Turn};
use crate::model::{Class, Message, Role};
use crate::redact::Redactor;

/// A turn is split once its text passes this, so a snippet never unpacks much more.
const PART_SIZE: usize = 256 << 10;
const MAX_OPEN_CALLS: usize = 256;
const MAX_KEY: usize = 128;

/// What a builder needs in order to start again from a cut.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Progress {
    pub facts: Facts,
    /// Calls that await their output: id, tool and class.
    open_calls: Vec<(String, Option<String>, Option<Class>)>,
    /// The previous turn's key, from which a turn without an id derives its own.
    last_key: String,
}

pub struct Builder<'a> {
    redactor: &'a Redactor,
    reader: u32,
    pub progress: Progress,
    /// Turns exist before these, out of reach.
    midway: bool,
    pub needs_start: bool,
    /// How many messages to pass over under each turn's key.
    pub skip: BTreeMap<String, usize>,
    turns: Vec<Fresh>,
    /// Where the turns that the reader opened begin.
    first_opened: usize,
    inherited: usize,
    part: Vec<Message>,
    part_size: usize,
}

impl<'a> Builder<'a> {
    pub fn new(redactor: &'a Redactor, reader: u32) -> Self {
        Self {
            redactor,
            reader,
            progress: Progress::default(),
            midway: false,
            needs_start: false,
            skip: BTreeMap::new(),
            turns: Vec::new(),
            first_opened: 0,
            inherited: 0,
            part: Vec::new(),
            part_size: 0,
        }
    }

    /// Goes on from a cut. `turn` holds the earlier parts if the cut was within a turn.
    pub fn resume(&mut self, progress: Progress, turn: Option<Turn>) {
        self.progress = progress;
        self.midway = true;
        if let Some(turn) = &turn {
            self.skip.remove(&turn.key);
        }
        self.turns
            .extend(turn.map(|turn| Fresh { turn, shape: None }));
        self.first_opened = self.turns.len();
    }

    /// Whether a record with these events starts an object. Reading can be resumed only there.
    pub fn cuts_before(&self, events: &[Event]) -> bool {
        let first = events.iter().find_map(|event| match event {
            Event::Turn(_) => Some(true),
            Event::Message(_) => Some(self.part_size >= PART_SIZE),
            Event::MoreReply(_) | Event::ReplyEnded => Some(false),
            _ => None,
        });
        first == Some(true)
    }

    pub fn last_turn_parts(&self) -> usize {
        self.turns.last().map_or(0, |last| last.turn.parts.len())
    }

    pub fn apply(&mut self, event: Event, draft: &mut Draft) -> Result<()> {
        match event {
            Event::Turn(id) => {
                self.close_part(draft)?;
                self.open_turn(id);
            }
            Event::Message(message) => self.add(message),
            Event::MoreReply(text) => {
                self.part_size += text.len();
                self.part
                    .last_mut()
                    .into_iter()
                    .for_each(|reply| reply.text += &text);
            }
            Event::ReplyEnded => self
                .part
                .last_mut()
                .into_iter()
                .for_each(|m| m.partial = false),
            Event::Undone(number, undone) => {
                if let Some(fresh) = self.turns.get_mut(self.first_opened + number) {
                    fresh.turn.flags.undone = undone;
                }
            }
            Event::Inherited => {
                self.needs_start |= self.midway;
                for fresh in &mut self.turns[self.inherited..] {
                    fresh.turn.flags.inherited = true;
                }
                self.inherited = self.turns.len();
                self.progress.facts.note(event, self.redactor);
            }
            Event::NeedsStart => self.needs_start |= self.midway,
            other => self.progress.facts.note(other, self.redactor),
        }
        Ok(())
    }

    fn open_turn(&mut self, id: Option<String>) {
        let key = id.filter(|id| id.len() <= MAX_KEY).unwrap_or_default();
        if !key.is_empty() {
            self.progress.last_key.clone_from(&key);
        }
        let turn = Turn {
            key,
            reader: self.reader,
            parts: Vec::new(),
            flags: Default::default(),
            unknown: Default::default(),
        };
        let shape = Some(Shape::default());
        self.turns.push(Fresh { turn, shape });
    }

    fn add(&mut self, mut message: Message) {
        if self.turns.is_empty() {
            self.open_turn(Some("start".to_owned()));
            self.first_opened = 1;
        }
        let Progress {
            facts,
            open_calls,
            last_key,
        } = &mut self.progress;
        if let Some(Fresh { turn, .. }) = self.turns.last_mut().filter(|t| t.turn.key.is_empty()) {
            let chain = format!("{last_key}\n{}", self.redactor.text(&message.text));
            turn.key = blake3::hash(chain.as_bytes()).to_hex()[..32].to_owned();
            last_key.clone_from(&turn.key);
        }
        let key = self.turns.last().map(|fresh| &fresh.turn.key);
        if let Some(left @ 1..) = key.and_then(|key| self.skip.get_mut(key)) {
            *left -= 1;
            return;
        }
        facts.note_message(&message, self.redactor);
        match (message.role, &message.call) {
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
        self.part_size += 100 + message.text.len() + message.args.as_ref().map_or(0, weight);
        self.part.push(message);
    }

    pub fn close_part(&mut self, draft: &mut Draft) -> Result<()> {
        let Some(fresh) = self.turns.last_mut().filter(|_| !self.part.is_empty()) else {
            return Ok(());
        };
        let mut lines = Vec::with_capacity(self.part_size * 5 / 4);
        for message in &self.part {
            serde_json::to_writer(&mut lines, message)?;
            lines.push(b'\n');
        }
        let lines = self.redactor.json(&lines);
        if let Some(shape) = &mut fresh.shape {
            shape.extend(lines.bytes());
        }
        fresh.turn.parts.push(Part {
            content: draft.add(&lines)?,
            messages: self.part.len().try_into()?,
        });
        self.part.clear();
        self.part_size = 0;
        Ok(())
    }

    pub fn finish(mut self, draft: &mut Draft) -> Result<(Vec<Fresh>, Facts)> {
        self.close_part(draft)?;
        Ok((self.turns, self.progress.facts))
    }
}

/// Roughly the bytes that a value takes as JSON.
fn weight(value: &serde_json::Value) -> usize {
    match value {
        serde_json::Value::String(text) => text.len(),
        serde_json::Value::Array(items) => items.iter().map(weight).sum(),
        serde_json::Value::Object(fields) => fields.iter().map(|(k, v)| k.len() + weight(v)).sum(),
        _ => 8,
    }
}
