//! Follows each record's parent to find the turns that a rewind abandoned.
//!
//! File order gives the conversation. The chain is consulted only at a prompt, because the
//! results of parallel tools fork it all the time.

use std::collections::HashMap;

use crate::agents::Event;
use crate::agents::api::events::hash_id;

/// The last turn that a record descends from; none for what precedes the first prompt.
type Anchor = Option<usize>;

#[derive(Default)]
pub struct RewindTracker {
    turn_by_record: HashMap<u64, Anchor>,
    /// Each turn's predecessor on its own branch.
    parent_turns: Vec<Anchor>,
}

impl RewindTracker {
    /// Goes on from the record `last`, which belongs to turns that this reader will not see.
    pub fn resume_after(last: u64) -> Self {
        Self {
            turn_by_record: HashMap::from([(last, None)]),
            parent_turns: Vec::new(),
        }
    }

    pub fn has_record(&self, uuid: u64) -> bool {
        self.turn_by_record.contains_key(&uuid)
    }

    fn current_turn(&self) -> Anchor {
        self.parent_turns.len().checked_sub(1)
    }

    /// A record with an unknown parent is taken to follow the one before it.
    fn turn_of(&self, parent: Option<u64>) -> Anchor {
        let known = parent.and_then(|parent| self.turn_by_record.get(&parent));
        known.copied().unwrap_or(self.current_turn())
    }

    pub fn add_record(&mut self, uuid: u64, parent: Option<u64>, is_message: bool) {
        let anchor = match is_message {
            true => self.current_turn(),
            false => self.turn_of(parent),
        };
        self.turn_by_record.insert(uuid, anchor);
    }

    /// Flags the turns that a prompt leaves behind, and clears those of a branch it returns to.
    pub fn start_turn(&mut self, parent: Option<u64>, events: &mut Vec<Event>) {
        let anchor = self.turn_of(parent);
        let (mut left, mut joined) = (self.current_turn(), anchor);
        while left != joined {
            // A predecessor always has the lower number, so the higher one is not shared.
            let undone = left > joined;
            let side = if undone { &mut left } else { &mut joined };
            if let Some(turn) = *side {
                events.push(Event::TurnUndone(turn, undone));
                *side = self.parent_turns[turn];
            }
        }
        self.parent_turns.push(anchor);
    }
}

/// For logs in which every record names the one before it on its branch.
pub struct RecordTree {
    rewinds: RewindTracker,
    is_resumed: bool,
    /// All that a later reader needs to be given.
    pub last_record: u64,
}

impl RecordTree {
    pub fn new(last: Option<u64>) -> Self {
        Self {
            rewinds: last.map(RewindTracker::resume_after).unwrap_or_default(),
            is_resumed: last.is_some(),
            last_record: last.unwrap_or(0),
        }
    }

    /// Call with the events that the record has caused.
    pub fn add_record(&mut self, id: Option<&str>, parent: Option<&str>, events: &mut Vec<Event>) {
        let parent = parent.map(hash_id);
        if self.is_resumed && parent.is_some_and(|parent| !self.rewinds.has_record(parent)) {
            events.push(Event::NeedsFullRead);
        }
        let opens_turn = events
            .iter()
            .any(|event| matches!(event, Event::TurnStarted(_)));
        if opens_turn {
            self.rewinds.start_turn(parent, events);
        }
        if let Some(id) = id {
            self.last_record = hash_id(id);
            self.rewinds
                .add_record(self.last_record, parent, opens_turn);
        }
    }

    /// Notes a record that goes back to before the first prompt.
    pub fn add_root(&mut self, id: &str, events: &mut Vec<Event>) {
        events.extend(self.is_resumed.then_some(Event::NeedsFullRead));
        self.last_record = hash_id(id);
        self.rewinds.turn_by_record.insert(self.last_record, None);
    }
}
