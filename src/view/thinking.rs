//! Places the model's thinking among a transcript's messages. It comes from the native records,
//! since neither the turns nor the index hold it.
//!
//! A thought is shown only beside a message that the turns still have, so the thinking behind a
//! forgotten message stays forgotten.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::ops::{ControlFlow, Range};

use anyhow::Result;
use jiff::Timestamp;

use super::stats::format_numbers::format_count;
use crate::agents::{self, Event, Thought, hash_id};
use crate::history::{History, Transcript};
use crate::index::{MessagePosition, SessionRow};
use crate::model::{Message, Role};
use crate::snapshot::{ReplayedRecord, replay_log, source_from_archive};

/// The thinking in some turns of a session.
#[derive(Default)]
pub struct Thinking {
    /// Each text by the position of the message that it led to. Thinking that led to none, because
    /// the user interrupted it, has the position after the message before it.
    texts: BTreeMap<MessagePosition, String>,
    /// Sentences that say which thinking cannot be shown, and why.
    pub notes: Vec<String>,
}

impl Thinking {
    /// Reads the thinking in `turns`, which count from 0. A failure becomes a note, since the
    /// transcript can be read without its thinking.
    pub fn read(
        history: &History,
        row: &SessionRow,
        transcript: &Transcript,
        turns: Range<usize>,
    ) -> Self {
        if row.is_memory_file() || row.note_state.is_some() {
            return Self::default();
        }
        Self::try_read(history, row, transcript, turns).unwrap_or_else(|error| Self {
            notes: vec![format!("Thinking cannot be shown: {error:#}.")],
            ..Self::default()
        })
    }

    fn try_read(
        history: &History,
        row: &SessionRow,
        transcript: &Transcript,
        turns: Range<usize>,
    ) -> Result<Self> {
        let (app, stored) = (history.app, &transcript.stored);
        let mut placer = ThoughtPlacer::new(transcript, turns)?;
        let project = &history.index.table.project(row.project).id;
        if let Some(source) = source_from_archive(app, &row.archived_key(), project, row.tree)? {
            // An earlier version of the log has the turns that the agent has since dropped.
            for chunks in stored.native_versions(&source.native_name())? {
                replay_log(&source, stored, &chunks, |record| placer.add_record(record))?;
                placer.end_log();
                if placer.uncovered_turns.is_empty() {
                    break;
                }
            }
        }
        let notes = placer.notes(history, row);
        // A secret or a scrubbed string can be whole only now that its fragments are joined.
        let redactor = app.config.redactor(&app.archive.removal_rules()?.scrubs)?;
        let redact = |(position, text): (_, String)| {
            (position, redactor.redact_str(text.trim()).into_owned())
        };
        let texts = placer.texts.into_iter().map(redact).collect();
        Ok(Self { texts, notes })
    }

    /// Iterates over the texts that come just before the messages at these positions.
    pub fn before(&self, positions: Range<MessagePosition>) -> impl Iterator<Item = &str> {
        let end = positions.end.max(positions.start);
        let texts = self.texts.range(positions.start..end);
        texts.map(|(_, text)| text.as_str())
    }

    pub fn is_empty(&self) -> bool {
        self.texts.is_empty()
    }
}

/// Identifies a message both in the turns and in the native records. The text is no part of it,
/// because a reply can be streamed, and redaction can treat the two differently.
#[derive(PartialEq, Eq, Hash)]
struct MessageKey {
    role: Role,
    time: Option<Timestamp>,
    /// The hash of a tool call's id, or of a prompt's text if nothing else tells prompts apart.
    id_hash: Option<u64>,
}

impl MessageKey {
    fn of(message: &Message) -> Self {
        let is_bare_prompt = message.role == Role::User && message.time.is_none();
        let text = is_bare_prompt.then_some(&message.text);
        Self {
            role: message.role,
            time: message.time,
            id_hash: message.call_id.as_ref().or(text).map(|id| hash_id(id)),
        }
    }
}

fn is_from_model(message: &Message) -> bool {
    matches!(message.role, Role::Assistant | Role::ToolCall)
}

/// Follows a replay of the native records, and gives each thought a position.
#[derive(Default)]
struct ThoughtPlacer {
    wanted_turns: Range<usize>,
    /// The positions of the stored messages that the replay has not reached yet.
    unmatched: HashMap<MessageKey, VecDeque<MessagePosition>>,
    /// The wanted turns in which the model wrote something that the replay has not reached.
    uncovered_turns: BTreeSet<usize>,
    /// The position of the last replayed message, if the turns have that message.
    previous: Option<MessagePosition>,
    /// The last replayed prompt is not in the turns, so what answers it is not either.
    is_in_missing_turn: bool,
    /// The thoughts since the last message.
    pending: Vec<Thought>,
    /// The thoughts that come after the next message, which the reader is holding back.
    deferred: Vec<Thought>,
    /// The hashes of the message id and the text of each thought so far.
    seen: HashSet<[u64; 2]>,
    texts: BTreeMap<MessagePosition, String>,
    unreadable_count: usize,
}

impl ThoughtPlacer {
    fn new(transcript: &Transcript, wanted_turns: Range<usize>) -> Result<Self> {
        let mut placer = Self::default();
        // One more turn is read, so that the replay can tell when it has passed the wanted ones.
        let turns = transcript.turns.iter().enumerate();
        let mut turns = Vec::from_iter(turns.take(wanted_turns.end.saturating_add(1)));
        // The current log is replayed first, and it has none of the superseded turns.
        turns.sort_by_key(|(_, turn)| turn.flags.is_superseded);
        for (turn, stored_turn) in turns {
            let mut position = MessagePosition { turn, message: 0 };
            for part in &stored_turn.parts {
                for message in transcript.stored.part_messages(part)? {
                    let same_key = placer.unmatched.entry(MessageKey::of(&message));
                    same_key.or_default().push_back(position);
                    if is_from_model(&message) && wanted_turns.contains(&turn) {
                        placer.uncovered_turns.insert(turn);
                    }
                    position.message += 1;
                }
            }
        }
        placer.wanted_turns = wanted_turns;
        Ok(placer)
    }

    fn add_record(&mut self, mut record: ReplayedRecord) -> ControlFlow<()> {
        for event in &record.events {
            let Event::Message(message) = event else {
                continue;
            };
            if is_from_model(message) && !record.follows_held_message {
                self.add_thoughts(&mut record.thoughts);
            }
            self.add_message(message);
            let mut deferred = std::mem::take(&mut self.deferred);
            self.add_thoughts(&mut deferred);
        }
        match record.follows_held_message {
            true => self.deferred.append(&mut record.thoughts),
            false => self.add_thoughts(&mut record.thoughts),
        }
        let is_past_end = |position: MessagePosition| position.turn >= self.wanted_turns.end;
        match self.uncovered_turns.is_empty() && self.previous.is_some_and(is_past_end) {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        }
    }

    /// Keeps the thoughts that are new. Agents repeat them in other forms and in later records.
    fn add_thoughts(&mut self, thoughts: &mut Vec<Thought>) {
        for thought in thoughts.drain(..) {
            let is_pending = |other: &Thought| other.text.trim() == thought.text.trim();
            let mut is_seen = |id: &str| !self.seen.insert([hash_id(id), hash_id(&thought.text)]);
            let is_repeat = !thought.is_fragment
                && (thought.message_id.as_deref().is_some_and(&mut is_seen)
                    || self.pending.iter().any(is_pending));
            if !is_repeat {
                self.pending.push(thought);
            }
        }
    }

    fn add_message(&mut self, message: &Message) {
        // Without a time or an id, a reply is known only by the prompt that it follows.
        let is_anonymous = message.time.is_none() && message.call_id.is_none();
        let is_missing = message.role != Role::User && is_anonymous && self.is_in_missing_turn;
        let same_key = self.unmatched.get_mut(&MessageKey::of(message));
        let position = same_key
            .filter(|_| !is_missing)
            .and_then(VecDeque::pop_front);
        if is_from_model(message) {
            self.place_pending(position);
            if let Some(position) = position {
                self.uncovered_turns.remove(&position.turn);
            }
        } else if message.role != Role::ToolOutput {
            self.place_after_previous();
            self.is_in_missing_turn = position.is_none();
        }
        self.previous = position;
    }

    fn end_log(&mut self) {
        self.pending.append(&mut self.deferred);
        self.place_after_previous();
        self.previous = None;
    }

    fn place_after_previous(&mut self) {
        self.place_pending(self.previous.map(MessagePosition::next_in_turn));
    }

    /// Joins the pending thoughts into the text at `position`. Without a position, they are dropped.
    fn place_pending(&mut self, position: Option<MessagePosition>) {
        let thoughts = std::mem::take(&mut self.pending);
        let position = position.filter(|position| self.wanted_turns.contains(&position.turn));
        let Some(position) = position.filter(|_| !thoughts.is_empty()) else {
            return;
        };
        if thoughts
            .iter()
            .all(|thought| thought.text.trim().is_empty())
        {
            self.unreadable_count += 1;
            return;
        }
        let text = self.texts.entry(position).or_default();
        for thought in thoughts.iter().filter(|thought| !thought.text.is_empty()) {
            if !thought.is_fragment && !text.is_empty() {
                text.push_str("\n\n");
            }
            text.push_str(&thought.text);
        }
    }

    fn notes(&self, history: &History, row: &SessionRow) -> Vec<String> {
        let mut notes = Vec::new();
        if self.unreadable_count > 0 {
            notes.push(format!(
                "Thinking cannot be shown in {}, where {} stored it encrypted or without its text.",
                format_count(self.unreadable_count, "place"),
                super::agent_name(&row.key.agent)
            ));
        }
        if !self.uncovered_turns.is_empty() {
            let reason = if agents::find(&row.key.agent).is_err() {
                "deja has no reader for this agent"
            } else if history.app.config.archive_native_records {
                "the archive lacks the agent's own records of them"
            } else {
                "native records are turned off (`native` under [archive] in config.toml)"
            };
            let turns = format_count(self.uncovered_turns.len(), "turn");
            notes.push(format!(
                "Thinking cannot be shown for the replies of {turns}, because {reason}."
            ));
        }
        notes
    }
}
