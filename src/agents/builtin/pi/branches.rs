//! Rewinds and forks in pi's logs, and in those of the agents that took over its tree of entries.

use jiff::Timestamp;

use crate::agents::Event;
use crate::agents::kit::lineage::Tree;
use crate::model::Kind;

pub struct Branches {
    tree: Tree,
    /// A fork copies its parent's entries with their times, so those are older than this.
    forked_at: Option<i64>,
}

impl Branches {
    pub fn new(saved: Option<&[u8]>) -> postcard::Result<Self> {
        let saved: Option<(u64, Option<i64>)> = saved.map(postcard::from_bytes).transpose()?;
        Ok(Self {
            tree: Tree::new(saved.map(|(last, _)| last)),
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
        events.extend(parent.map(|id| Event::Lineage(Kind::Fork, id.to_owned())));
    }

    /// Takes any other entry, after its own events.
    pub fn place(
        &mut self,
        id: Option<&str>,
        parent: Option<&str>,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        self.tree.link(id, parent, events);
        if time.is_some_and(|time| Some(time.as_millisecond()) < self.forked_at) {
            events.push(Event::Inherited);
        }
    }

    pub fn save(&self, out: &mut Vec<u8>) -> postcard::Result<()> {
        postcard::to_io(&(self.tree.last, self.forked_at), out).map(drop)
    }
}
