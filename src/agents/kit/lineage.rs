//! Finds the turns that a rewind abandoned, in logs where each record names its parent record.
//!
//! The order of the file gives the conversation. Parents are consulted only at a prompt, because
//! the results of parallel tool calls also branch the chain, and those are not rewinds.

use std::collections::HashMap;

use crate::agents::api::{Event, hash_id};

/// The number of a turn, counted from zero. `None` stands for all that precedes the first prompt
/// that this reader has seen.
type TurnNumber = Option<usize>;

/// The tree of a session's turns. Records are identified by the [`hash_id`] of their id.
#[derive(Default)]
pub struct RewindTracker {
    /// The last turn that each record descends from.
    turn_by_record: HashMap<u64, TurnNumber>,
    /// The turn that precedes each turn on its own branch.
    parent_turns: Vec<TurnNumber>,
}

impl RewindTracker {
    /// Creates a tracker for a reader that starts in the middle of a log, after `last_record`.
    pub fn resume_after(last_record: u64) -> Self {
        Self {
            turn_by_record: HashMap::from([(last_record, None)]),
            parent_turns: Vec::new(),
        }
    }

    pub fn has_record(&self, record: u64) -> bool {
        self.turn_by_record.contains_key(&record)
    }

    /// Remembers which turn a record belongs to: the current one if it is a message, and else that
    /// of its parent.
    pub fn add_record(&mut self, record: u64, parent: Option<u64>, is_message: bool) {
        let turn = if is_message {
            self.current_turn()
        } else {
            self.turn_of(parent)
        };
        self.turn_by_record.insert(record, turn);
    }

    /// Adds a turn whose prompt follows the record `parent`. If that is on another branch, it marks
    /// the turns of the old branch as undone, and restores those of the branch that it returns to.
    pub fn start_turn(&mut self, parent: Option<u64>, events: &mut Vec<Event>) {
        let parent_turn = self.turn_of(parent);
        // Walk up both branches until they meet. A turn's parent always has a lower number, so the
        // higher of the two cannot be on both.
        let (mut old_branch, mut new_branch) = (self.current_turn(), parent_turn);
        while old_branch != new_branch {
            let is_undone = old_branch > new_branch;
            let branch = if is_undone {
                &mut old_branch
            } else {
                &mut new_branch
            };
            if let Some(turn) = *branch {
                events.push(Event::TurnUndone(turn, is_undone));
                *branch = self.parent_turns[turn];
            }
        }
        self.parent_turns.push(parent_turn);
    }

    fn current_turn(&self) -> TurnNumber {
        self.parent_turns.len().checked_sub(1)
    }

    /// Returns the turn of a record. An unknown record is taken to be in the current turn.
    fn turn_of(&self, record: Option<u64>) -> TurnNumber {
        let turn = record.and_then(|record| self.turn_by_record.get(&record));
        turn.copied().unwrap_or(self.current_turn())
    }
}

/// Drives a [`RewindTracker`] for a log in which every record names the one before it on its
/// branch. It asks for a full read when a record's parent lies before the resume point.
pub struct RecordTree {
    rewinds: RewindTracker,
    /// Reading began at a resume point, so earlier records are unknown.
    is_resumed: bool,
    /// The hashed id of the latest record. It is all the state that a reader has to save.
    pub last_record: u64,
}

impl RecordTree {
    /// `last_record` is the saved [`Self::last_record`], or `None` at the start of the log.
    pub fn new(last_record: Option<u64>) -> Self {
        Self {
            rewinds: last_record
                .map(RewindTracker::resume_after)
                .unwrap_or_default(),
            is_resumed: last_record.is_some(),
            last_record: last_record.unwrap_or(0),
        }
    }

    /// Adds a record to the tree. `events` must already hold the events of that record.
    pub fn add_record(&mut self, id: Option<&str>, parent: Option<&str>, events: &mut Vec<Event>) {
        let parent = parent.map(hash_id);
        if self.is_resumed && parent.is_some_and(|parent| !self.rewinds.has_record(parent)) {
            events.push(Event::NeedsFullRead);
        }
        let starts_turn = events
            .iter()
            .any(|event| matches!(event, Event::TurnStarted(_)));
        if starts_turn {
            self.rewinds.start_turn(parent, events);
        }
        if let Some(id) = id {
            self.last_record = hash_id(id);
            self.rewinds
                .add_record(self.last_record, parent, starts_turn);
        }
    }

    /// Adds a record that rewinds to before the first prompt.
    pub fn add_root(&mut self, id: &str, events: &mut Vec<Event>) {
        if self.is_resumed {
            events.push(Event::NeedsFullRead);
        }
        self.last_record = hash_id(id);
        self.rewinds.turn_by_record.insert(self.last_record, None);
    }
}
