//! Follows, while a log is read, which messages are copies of another session's, so that the tokens
//! spent on them are not counted again.

use std::collections::BTreeMap;

use crate::agents::Event;
use crate::model::Role;

/// Knows how many of the coming messages are copies, and what the last message was.
#[derive(Default)]
pub struct CopyTracker {
    /// The number of copies that are still to come under each turn key.
    remaining: BTreeMap<String, usize>,
    /// The role of the last message, if that was a copy.
    last_copied_role: Option<Role>,
    /// Usage that followed a copied prompt or tool output. It belongs to the next message.
    undecided_usage: Vec<Event>,
}

impl CopyTracker {
    pub fn new(copied_counts: BTreeMap<String, usize>) -> Self {
        Self {
            remaining: copied_counts,
            ..Self::default()
        }
    }

    /// Takes up to `count` of the copies that remain under a turn key, and returns how many it took.
    pub fn take_copies(&mut self, turn_key: &str, count: usize) -> usize {
        self.remaining.get_mut(turn_key).map_or(0, |remaining| {
            let taken = count.min(*remaining);
            *remaining -= taken;
            taken
        })
    }

    /// Notes the next message, and returns the earlier usage that now proves to be the session's own.
    pub fn observe_message(&mut self, role: Role, is_copy: bool) -> Vec<Event> {
        self.last_copied_role = is_copy.then_some(role);
        if is_copy || role == Role::User {
            self.undecided_usage.clear();
        }
        std::mem::take(&mut self.undecided_usage)
    }

    /// Returns a usage event if it is known to be the session's own.
    pub fn own_usage(&mut self, usage: Event) -> Option<Event> {
        match self.last_copied_role {
            None => return Some(usage),
            Some(Role::Assistant | Role::ToolCall) => {}
            Some(_) => self.undecided_usage.push(usage),
        }
        None
    }
}
