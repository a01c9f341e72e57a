//! Rewinds and forks in pi's logs, and in those of the agents that took over its tree of entries.

use jiff::Timestamp;

use crate::agents::Event;
use crate::agents::kit::lineage::RecordTree;
use crate::model::SessionKind;

pub struct Branches {
    tree: RecordTree,
    /// A fork copies its parent's entries with their times, so those are older than this.
    forked_at: Option<i64>,
}

impl Branches {
    pub fn new(saved: Option<&[u8]>) -> postcard::Result<Self> {
        let saved: Option<(u64, Option<i64>)> = saved.map(postcard::from_bytes).transpose()?;
        Ok(Self {
            tree: RecordTree::new(saved.map(|(last, _)| last)),
            forked_at: saved.and_then(|(_, forked_at)| forked_at),
        })
    }

    /// Takes the session's header.
    pub fn start(
        &mut self,
        parent_file: Option<&str>,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        let parent = parent_file.and_then(super::parent_in);
        self.forked_at = parent.and(time).map(|time| time.as_millisecond());
        events.extend(parent.map(|id| Event::Parent(SessionKind::Fork, id.to_owned())));
    }

    /// Takes any other entry, after its own events.
    pub fn place(
        &mut self,
        id: Option<&str>,
        parent: Option<&str>,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        self.tree.add_record(id, parent, events);
        if time.is_some_and(|time| Some(time.as_millisecond()) < self.forked_at) {
            events.push(Event::TurnsInherited);
        }
    }

    pub fn save(&self, out: &mut Vec<u8>) -> postcard::Result<()> {
        postcard::to_io(&(self.tree.last_record, self.forked_at), out).map(drop)
    }
}
