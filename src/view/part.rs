//! Reads a transcript one stored part at a time, and pairs each tool call with its output, which
//! can be in a later part.

use std::collections::HashMap;
use std::iter::successors;

use anyhow::Result;

use super::step::{CallOutput, TranscriptStep};
use crate::history::Transcript;
use crate::index::MessagePosition;
use crate::model::{Message, Role, TurnFlags};

/// A call and its output are paired if they are at most this many parts apart. The limit keeps
/// calls that were never answered from making a read quadratic.
const MAX_PARTS_APART: usize = 8;

/// One stored object of a transcript: a whole turn, or part of a long one. Views read a session one
/// part at a time, so they unpack only what they show.
#[derive(Clone, Copy)]
pub struct TranscriptPart<'t> {
    /// The position of the part's first message.
    pub start: MessagePosition,
    /// The flags of the turn that the part belongs to.
    pub flags: TurnFlags,
    transcript: &'t Transcript,
    index_in_turn: usize,
}

/// The steps of one part, before its neighbours are looked at.
struct OwnSteps {
    steps: Vec<TranscriptStep>,
    /// This maps the id of each call that has no output yet to its index in `steps`.
    open_calls: HashMap<Option<String>, usize>,
}

impl<'t> TranscriptPart<'t> {
    /// Lists every part of the transcript in order, without reading any of them.
    pub fn all(transcript: &'t Transcript) -> impl Iterator<Item = Self> {
        successors(Self::first_from(transcript, 0), Self::next)
    }

    /// Returns the index in [`Self::all`] of the part that holds `position`, or else of the last
    /// part before it.
    pub fn index_containing(transcript: &Transcript, position: MessagePosition) -> usize {
        let started = TranscriptPart::all(transcript).take_while(|part| part.start <= position);
        started.count().saturating_sub(1)
    }

    /// Reads the step that shows the message at `position`. For an output, that is its call's step.
    pub fn find_step(
        transcript: &Transcript,
        position: MessagePosition,
    ) -> Result<Option<TranscriptStep>> {
        let started = TranscriptPart::all(transcript).take_while(|part| part.start <= position);
        for part in successors(started.last(), TranscriptPart::previous).take(1 + MAX_PARTS_APART) {
            let mut steps = part.read_steps()?.into_iter();
            if let Some(step) = steps.find(|step| step.contains(position)) {
                return Ok(Some(step));
            }
        }
        Ok(None)
    }

    pub fn message_count(&self) -> usize {
        self.transcript.turns[self.start.turn].parts[self.index_in_turn].message_count as usize
    }

    /// Returns the position after the part's last message.
    pub fn end(&self) -> MessagePosition {
        MessagePosition {
            message: self.start.message + self.message_count(),
            ..self.start
        }
    }

    /// Returns the first part of this turn, or else of the next turn that has one.
    fn first_from(transcript: &'t Transcript, first_turn: usize) -> Option<Self> {
        let turns = &transcript.turns;
        let turn = (first_turn..turns.len()).find(|turn| !turns[*turn].parts.is_empty())?;
        Some(Self {
            start: MessagePosition { turn, message: 0 },
            flags: turns[turn].flags,
            transcript,
            index_in_turn: 0,
        })
    }

    fn next(&self) -> Option<Self> {
        if self.index_in_turn + 1 == self.transcript.turns[self.start.turn].parts.len() {
            return Self::first_from(self.transcript, self.start.turn + 1);
        }
        Some(Self {
            start: self.end(),
            index_in_turn: self.index_in_turn + 1,
            ..*self
        })
    }

    fn previous(&self) -> Option<Self> {
        let turns = &self.transcript.turns;
        let turn = match self.index_in_turn {
            0 => turns[..self.start.turn]
                .iter()
                .rposition(|turn| !turn.parts.is_empty())?,
            _ => self.start.turn,
        };
        let parts = successors(Self::first_from(self.transcript, turn), Self::next);
        parts.take_while(|part| part.start < self.start).last()
    }

    /// Reads this part from the archive. A call's step has its output even if a later part holds
    /// that, and such an output is then no step of its own part.
    pub fn read_steps(&self) -> Result<Vec<TranscriptStep>> {
        let mut own = self.read_own_steps()?;
        self.add_later_outputs(&mut own)?;
        self.remove_outputs_of_earlier_calls(&mut own.steps)?;
        Ok(own.steps)
    }

    fn read_messages(&self) -> Result<impl Iterator<Item = (MessagePosition, Message)> + use<>> {
        let turn = self.start.turn;
        let part = &self.transcript.turns[turn].parts[self.index_in_turn];
        let positions =
            (self.start.message..).map(move |message| MessagePosition { turn, message });
        Ok(positions.zip(self.transcript.stored.part_messages(part)?))
    }

    fn read_own_steps(&self) -> Result<OwnSteps> {
        let (mut steps, mut open_calls) = (Vec::<TranscriptStep>::new(), HashMap::new());
        for (position, message) in self.read_messages()? {
            if message.role == Role::ToolCall {
                open_calls.insert(message.call_id.clone(), steps.len());
            } else if message.role == Role::ToolOutput
                && let Some(call_index) = open_calls.remove(&message.call_id)
            {
                steps[call_index].output = Some(CallOutput { position, message });
                continue;
            }
            steps.push(TranscriptStep {
                position,
                message,
                output: None,
            });
        }
        Ok(OwnSteps { steps, open_calls })
    }

    /// Returns whether a message of a later part may be the output of a call in this one. A prompt
    /// that is typed while a tool runs starts a turn, so an id counts in later turns too.
    fn may_hold_call_of(&self, position: MessagePosition, message: &Message) -> bool {
        message.role == Role::ToolOutput
            && (position.turn == self.start.turn
                || message.call_id.is_some() && position.message > 0)
    }

    fn add_later_outputs(&self, own: &mut OwnSteps) -> Result<()> {
        for later in successors(self.next(), Self::next).take(MAX_PARTS_APART) {
            if own.open_calls.is_empty() {
                break;
            }
            for (position, message) in later.read_messages()? {
                if message.role == Role::ToolCall {
                    // Some agents use an id again, and an output belongs to the latest such call.
                    own.open_calls.remove(&message.call_id);
                } else if self.may_hold_call_of(position, &message)
                    && let Some(call_index) = own.open_calls.remove(&message.call_id)
                {
                    own.steps[call_index].output = Some(CallOutput { position, message });
                }
            }
        }
        Ok(())
    }

    fn remove_outputs_of_earlier_calls(&self, steps: &mut Vec<TranscriptStep>) -> Result<()> {
        for earlier in successors(self.previous(), Self::previous).take(MAX_PARTS_APART) {
            if !steps
                .iter()
                .any(|step| step.message.role == Role::ToolOutput)
            {
                break;
            }
            let mut calls = earlier.read_own_steps()?;
            // The parts up to this one are read again, so that both sides agree on the pairs.
            earlier.add_later_outputs(&mut calls)?;
            let outputs = calls.steps.iter().filter_map(|step| step.output.as_ref());
            let claimed = outputs.map(|output| output.position);
            let claimed = Vec::from_iter(claimed.filter(|position| *position >= self.start));
            steps.retain(|step| !claimed.contains(&step.position));
        }
        Ok(())
    }
}
