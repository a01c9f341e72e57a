//! For agents that write a reply again as it grows, or in several kinds of record.

use std::collections::HashSet;

use crate::agents::{Event, Reader};
use crate::model::{Message, Role};

/// Passes on each message of a turn once.
pub struct DeduplicatingReader {
    reader: Box<dyn Reader>,
    /// The calls and outputs of this turn.
    seen: HashSet<(Role, String)>,
    /// The latest reply, until a tool answers or a person speaks.
    reply: String,
    reply_is_last: bool,
}

impl DeduplicatingReader {
    pub fn wrap(reader: Box<dyn Reader>) -> Box<dyn Reader> {
        Box::new(Self {
            reader,
            seen: HashSet::new(),
            reply: String::new(),
            reply_is_last: false,
        })
    }

    fn deduplicate(&mut self, message: Message) -> Option<Event> {
        if let Some(id) = &message.call_id
            && !self.seen.insert((message.role, id.clone()))
        {
            return None;
        }
        let is_reply = message.role == Role::Assistant;
        if is_reply {
            if self.reply.starts_with(&message.text) {
                return None;
            }
            let before = std::mem::replace(&mut self.reply, message.text.clone());
            let more = message.text.strip_prefix(&before);
            if let Some(more) = more.filter(|_| self.reply_is_last) {
                return Some(Event::ReplyContinued(more.to_owned()));
            }
        } else if message.role != Role::ToolCall {
            self.reply.clear();
        }
        self.reply_is_last = is_reply;
        Some(Event::Message(message))
    }
}

impl Reader for DeduplicatingReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let mut all = Vec::new();
        self.reader.read(record, &mut all)?;
        for event in all {
            if let Event::TurnStarted(_) = event {
                self.seen.clear();
            }
            events.extend(match event {
                Event::Message(message) => self.deduplicate(message),
                other => Some(other),
            });
        }
        Ok(())
    }
}
