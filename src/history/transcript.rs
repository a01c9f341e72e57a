//! A session's messages in order, unpacking only the objects that are asked for.

use std::ops::Range;

use anyhow::Result;

use crate::archive::{Stored, Turn};
use crate::model::{Message, TurnFlags};

pub struct Transcript {
    pub stored: Stored,
    pub turns: Vec<Turn>,
}

pub struct Placed {
    /// Counted from 1, as people see it.
    pub turn: usize,
    pub flags: TurnFlags,
    /// Its position among all the session's messages.
    pub offset: usize,
    pub message: Message,
}

impl Transcript {
    pub fn new(stored: Stored) -> Result<Self> {
        Ok(Self {
            turns: stored.turns()?,
            stored,
        })
    }

    pub fn len(&self) -> usize {
        self.offset_of(self.turns.len() + 1)
    }

    /// The position of a turn's first message.
    pub fn offset_of(&self, turn: usize) -> usize {
        self.turns
            .iter()
            .take(turn.saturating_sub(1))
            .map(Turn::messages)
            .sum()
    }

    /// Visits the messages at these positions, until `visit` returns false.
    pub fn each(
        &self,
        wanted: Range<usize>,
        mut visit: impl FnMut(Placed) -> Result<bool>,
    ) -> Result<()> {
        let mut start = 0;
        for (number, turn) in (1..).zip(&self.turns) {
            for part in &turn.parts {
                let offsets = start..start + part.messages as usize;
                start = offsets.end;
                if offsets.end <= wanted.start || offsets.start >= wanted.end {
                    continue;
                }
                for (offset, message) in offsets.zip(self.stored.messages(part)?) {
                    let placed = Placed {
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
