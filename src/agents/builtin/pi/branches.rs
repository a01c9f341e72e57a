//! Tracks rewinds and forks in pi's logs, and in those of other agents that use its tree of
//! entries.

use jiff::Timestamp;

use super::file_names::parent_id_in;
use crate::agents::api::Event;
use crate::agents::kit::lineage::RecordTree;
use crate::model::SessionKind;

/// Finds the turns that a rewind abandoned, and those that a fork copied from its parent.
pub struct Branches {
    tree: RecordTree,
    /// When the fork was made, in Unix milliseconds. Copied entries keep their times, so they are
    /// older than this.
    forked_at: Option<i64>,
}

impl Branches {
    /// Starts at the beginning of a log, or continues from the state that [`Self::save`] wrote.
    pub fn new(saved_state: Option<&[u8]>) -> postcard::Result<Self> {
        let saved_state: Option<(u64, Option<i64>)> =
            saved_state.map(postcard::from_bytes).transpose()?;
        Ok(Self {
            tree: RecordTree::new(saved_state.map(|(last, _)| last)),
            forked_at: saved_state.and_then(|(_, forked_at)| forked_at),
        })
    }

    /// Reads the session's header, in which a fork names its parent's file.
    pub fn start(
        &mut self,
        parent_file: Option<&str>,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        let parent = parent_file.and_then(parent_id_in);
        self.forked_at = parent.and(time).map(|time| time.as_millisecond());
        events.extend(parent.map(|id| Event::Parent(SessionKind::Fork, id.to_owned())));
    }

    /// Adds an entry other than the header to the tree. Call it after emitting the entry's own
    /// events.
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

    /// Writes the state from which [`Self::new`] can continue.
    pub fn save(&self, out: &mut Vec<u8>) -> postcard::Result<()> {
        postcard::to_io(&(self.tree.last_record, self.forked_at), out).map(drop)
    }
}
