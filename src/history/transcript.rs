//! Reads a session's messages in order, decompressing only the parts that are asked for.

use std::ops::Range;

use anyhow::Result;

use crate::archive::{StoredSession, Turn};
use crate::index::MessagePosition;
use crate::model::{Message, TurnFlags};

/// An archived session with its list of turns loaded. Messages are read on demand.
pub struct Transcript {
    pub stored: StoredSession,
    pub turns: Vec<Turn>,
}

/// A message together with its place in the session.
pub struct TranscriptMessage {
    /// The turn's number as users see it, from 1.
    pub turn: usize,
    pub flags: TurnFlags,
    /// The message's position among all the session's messages, from 0.
    pub offset: usize,
    pub position: MessagePosition,
    pub message: Message,
}

impl Transcript {
    pub fn new(stored: StoredSession) -> Result<Self> {
        Ok(Self {
            turns: stored.turns()?,
            stored,
        })
    }

    pub fn message_count(&self) -> usize {
        self.turns.iter().map(Turn::message_count).sum()
    }

    /// Returns the offset of a turn's first message. `turn` counts from 1.
    pub fn offset_of_turn(&self, turn: usize) -> usize {
        let earlier_turns = self.turns.iter().take(turn.saturating_sub(1));
        earlier_turns.map(Turn::message_count).sum()
    }

    /// Returns the positions of the turns that hold the messages at `offsets`.
    pub fn turns_at(&self, offsets: &Range<usize>) -> Range<usize> {
        let (mut turns, mut turn_start) = (0..0, 0);
        for turn in &self.turns {
            turns.end += usize::from(turn_start < offsets.end);
            turn_start += turn.message_count();
            turns.start += usize::from(turn_start <= offsets.start);
        }
        turns
    }

    /// Visits the messages whose offsets are in `wanted`, until `visit` returns false.
    pub fn for_each_message(
        &self,
        wanted: Range<usize>,
        mut visit: impl FnMut(TranscriptMessage) -> Result<bool>,
    ) -> Result<()> {
        let mut part_start = 0;
        for (turn_number, turn) in (1..).zip(&self.turns) {
            let turn_start = part_start;
            for part in &turn.parts {
                let offsets = part_start..part_start + part.message_count as usize;
                part_start = offsets.end;
                if offsets.end <= wanted.start || offsets.start >= wanted.end {
                    continue;
                }
                for (offset, message) in offsets.zip(self.stored.part_messages(part)?) {
                    let entry = TranscriptMessage {
                        turn: turn_number,
                        flags: turn.flags,
                        offset,
                        position: MessagePosition {
                            turn: turn_number - 1,
                            message: offset - turn_start,
                        },
                        message,
                    };
                    if wanted.contains(&offset) && !visit(entry)? {
                        return Ok(());
                    }
                }
            }
        }
        Ok(())
    }
}
