//! A session's messages in order, unpacking only the objects that are asked for.

use std::ops::Range;

use anyhow::Result;

use crate::archive::{StoredSession, Turn};
use crate::model::{Message, TurnFlags};

pub struct Transcript {
    pub stored: StoredSession,
    pub turns: Vec<Turn>,
}

pub struct TranscriptMessage {
    /// Counted from 1, as people see it.
    pub turn: usize,
    pub flags: TurnFlags,
    /// Its position among all the session's messages.
    pub offset: usize,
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
        self.offset_of_turn(self.turns.len() + 1)
    }

    /// The position of a turn's first message.
    pub fn offset_of_turn(&self, turn: usize) -> usize {
        self.turns
            .iter()
            .take(turn.saturating_sub(1))
            .map(Turn::message_count)
            .sum()
    }

    /// Visits the messages at these positions, until `visit` returns false.
    pub fn for_each_message(
        &self,
        wanted: Range<usize>,
        mut visit: impl FnMut(TranscriptMessage) -> Result<bool>,
    ) -> Result<()> {
        let mut start = 0;
        for (number, turn) in (1..).zip(&self.turns) {
            for part in &turn.parts {
                let offsets = start..start + part.message_count as usize;
                start = offsets.end;
                if offsets.end <= wanted.start || offsets.start >= wanted.end {
                    continue;
                }
                for (offset, message) in offsets.zip(self.stored.part_messages(part)?) {
                    let placed = TranscriptMessage {
                        turn: number,
                        flags: turn.flags,
                        offset,
                        message,
                    };
                    if wanted.contains(&offset) && !visit(placed)? {
                        return Ok(());
                    }
                }
            }
        }
        Ok(())
    }
}
