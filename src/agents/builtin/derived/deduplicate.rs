//! Removes repeated messages, for agents that write a reply again each time it grows, or write one
//! message in several kinds of record.

use std::collections::HashSet;

use crate::agents::api::{Event, Reader};
use crate::model::{Message, Role};

/// About this many texts of one response are remembered.
const MAX_LATEST_REPLIES: usize = 16;
const REPEAT: Event = Event::Ignored("records that were written again");

/// Wraps a reader so that each reply, tool call and tool output of a turn is emitted once.
pub struct DeduplicatingReader {
    inner: Box<dyn Reader>,
    /// The role and the call id of each tool call and output of this turn.
    seen_tool_activity: HashSet<(Role, String)>,
    /// The latest texts of the current response, which can have several. Any message other than a
    /// reply or a tool call clears them.
    latest_replies: Vec<String>,
    /// The last of those was the last message emitted, so it can still be extended.
    is_reply_last: bool,
}

impl DeduplicatingReader {
    pub fn wrap(inner: Box<dyn Reader>) -> Box<dyn Reader> {
        Box::new(Self {
            inner,
            seen_tool_activity: HashSet::new(),
            latest_replies: Vec::new(),
            is_reply_last: false,
        })
    }

    /// Returns the event for what is new in a message, or `None` if it is only a repeat.
    fn deduplicate(&mut self, message: Message) -> Option<Event> {
        if let Some(id) = &message.call_id
            && !self.seen_tool_activity.insert((message.role, id.clone()))
        {
            return None;
        }
        let is_reply = message.role == Role::Assistant;
        if is_reply {
            let replies = &mut self.latest_replies;
            if replies.iter().any(|reply| reply.starts_with(&message.text)) {
                return None;
            }
            if self.is_reply_last
                && let Some(previous) = replies.last_mut()
                && let Some(added) = message.text.strip_prefix(previous.as_str())
            {
                previous.push_str(added);
                return Some(Event::ReplyContinued(added.to_owned()));
            }
            replies.drain(..replies.len().saturating_sub(MAX_LATEST_REPLIES));
            replies.push(message.text.clone());
        } else if message.role != Role::ToolCall {
            self.latest_replies.clear();
        }
        self.is_reply_last = is_reply;
        Some(Event::Message(message))
    }

    /// Passes on the inner reader's events, and accounts for the repeats among them.
    fn forward(&mut self, inner_events: Vec<Event>, events: &mut Vec<Event>) {
        for event in inner_events {
            if let Event::TurnStarted(_) = event {
                self.seen_tool_activity.clear();
            }
            events.push(match event {
                Event::Message(message) => self.deduplicate(message).unwrap_or(REPEAT),
                other => other,
            });
        }
    }
}

impl Reader for DeduplicatingReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let mut inner_events = Vec::new();
        self.inner.read(record, &mut inner_events)?;
        self.forward(inner_events, events);
        Ok(())
    }

    fn finish(&mut self, events: &mut Vec<Event>) {
        let mut inner_events = Vec::new();
        self.inner.finish(&mut inner_events);
        self.forward(inner_events, events);
    }
}
