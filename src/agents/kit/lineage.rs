//! Follows each record's parent to find the turns that a rewind abandoned.
//!
//! File order gives the conversation. The chain is consulted only at a prompt, because the
//! results of parallel tools fork it all the time.

use std::collections::HashMap;

use crate::agents::Event;
use crate::agents::api::events::digest;

/// The last turn that a record descends from; none for what precedes the first prompt.
type Anchor = Option<usize>;

#[derive(Default)]
pub struct Lineage {
    anchors: HashMap<u64, Anchor>,
    /// Each turn's predecessor on its own branch.
    parents: Vec<Anchor>,
}

impl Lineage {
    /// Goes on from the record `last`, which belongs to turns that this reader will not see.
    pub fn after(last: u64) -> Self {
        Self {
            anchors: HashMap::from([(last, None)]),
            parents: Vec::new(),
        }
    }

    pub fn knows(&self, uuid: u64) -> bool {
        self.anchors.contains_key(&uuid)
    }

    fn current(&self) -> Anchor {
        self.parents.len().checked_sub(1)
    }

    /// A record with an unknown parent is taken to follow the one before it.
    fn anchor(&self, parent: Option<u64>) -> Anchor {
        let known = parent.and_then(|parent| self.anchors.get(&parent));
        known.copied().unwrap_or(self.current())
    }

    pub fn record(&mut self, uuid: u64, parent: Option<u64>, is_message: bool) {
        let anchor = match is_message {
            true => self.current(),
            false => self.anchor(parent),
        };
        self.anchors.insert(uuid, anchor);
    }

    /// Flags the turns that a prompt leaves behind, and clears those of a branch it returns to.
    pub fn prompt(&mut self, parent: Option<u64>, events: &mut Vec<Event>) {
        let anchor = self.anchor(parent);
        let (mut left, mut joined) = (self.current(), anchor);
        while left != joined {
            // A predecessor always has the lower number, so the higher one is not shared.
            let undone = left > joined;
            let side = if undone { &mut left } else { &mut joined };
            if let Some(turn) = *side {
                events.push(Event::Undone(turn, undone));
                *side = self.parents[turn];
            }
        }
        self.parents.push(anchor);
    }
}

/// For logs in which every record names the one before it on its branch.
pub struct Tree {
    lineage: Lineage,
    midway: bool,
    /// All that a later reader needs to be given.
    pub last: u64,
}

impl Tree {
    pub fn new(last: Option<u64>) -> Self {
        Self {
            lineage: last.map(Lineage::after).unwrap_or_default(),
            midway: last.is_some(),
            last: last.unwrap_or(0),
        }
    }

    /// Call with the events that the record has caused.
    pub fn link(&mut self, id: Option<&str>, parent: Option<&str>, events: &mut Vec<Event>) {
        let parent = parent.map(digest);
        if self.midway && parent.is_some_and(|parent| !self.lineage.knows(parent)) {
            events.push(Event::NeedsStart);
        }
        let opens_turn = events.iter().any(|event| matches!(event, Event::Turn(_)));
        if opens_turn {
            self.lineage.prompt(parent, events);
        }
        if let Some(id) = id {
            self.last = digest(id);
            self.lineage.record(self.last, parent, opens_turn);
        }
    }

    /// Notes a record that goes back to before the first prompt.
    pub fn restart(&mut self, id: &str, events: &mut Vec<Event>) {
        events.extend(self.midway.then_some(Event::NeedsStart));
        self.last = digest(id);
        self.lineage.anchors.insert(self.last, None);
    }
}
