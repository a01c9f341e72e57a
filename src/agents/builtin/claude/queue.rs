//! Follows the queue of prompts that the user typed while the agent was busy.
//!
//! Notifications wait in the same queue, and most records of it do not say which entry they are
//! about. A dequeued entry gets a record of its own later, whereas a removed one was delivered to
//! the model in mid-turn.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::prompt;
use super::unsaved_text::UnsavedText;
use crate::agents::api::{Event, hash_id};
use crate::model::{Message, Role};

/// The limit on the length of each list, since the queue is saved with every record.
const MAX_ENTRIES: usize = 64;
/// An entry that has waited this long when the user sends another prompt was lost in a restart.
const ABANDONED_AFTER_SECONDS: i64 = 60;

/// The entries that are waiting, and the prompts that this turn has taken from them.
#[derive(Default, Serialize, Deserialize)]
pub struct PromptQueue {
    /// The oldest entry comes first.
    waiting: Vec<Entry>,
    /// This many entries were dequeued, and no record has shown yet which ones.
    dequeued_count: usize,
    /// Newer releases record a delivery twice. These have been seen once so far.
    unpaired_deliveries: Vec<(u64, DeliveryRecord)>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    text_hash: u64,
    /// What the user typed, or `None` for a notification.
    typed: Option<UnsavedText>,
    queued_at_second: Option<i64>,
}

/// The kind of record that shows that a prompt was delivered in mid-turn.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum DeliveryRecord {
    Removal,
    Attachment,
}

impl PromptQueue {
    /// Reads a `queue-operation` record. `text` is empty if the record names no entry.
    pub fn read_operation(
        &mut self,
        operation: &str,
        text: &str,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        match operation {
            "enqueue" => self.enqueue(text, time),
            "dequeue" if self.take_matching(text).is_none() => {
                self.dequeued_count = self.waiting.len().min(self.dequeued_count + 1);
            }
            "dequeue" => {}
            "remove" => self.remove(text, time, events),
            // The user took their prompts back to edit them.
            "popAll" => self.waiting.retain(|entry| entry.typed.is_none()),
            "popOne" => drop(self.take_matching(text)),
            _ => events.push(Event::unknown(format!("queue-operation/{operation}"))),
        }
    }

    /// Reads the prompt of a `queued_command` attachment.
    pub fn read_attachment(
        &mut self,
        text: &str,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        if let Some(typed) = prompt::typed_text(text) {
            self.deliver(typed, DeliveryRecord::Attachment, time, events);
        }
    }

    /// Takes note of a text that has a record of its own, and so no longer waits.
    pub fn observe_message(&mut self, text: &str) {
        if self.take_matching(text).is_some() {
            self.dequeued_count = self.dequeued_count.saturating_sub(1);
        }
    }

    /// Takes note that the user has started a turn.
    pub fn start_turn(&mut self, time: Option<Timestamp>, is_from_queue: bool) {
        self.unpaired_deliveries.clear();
        if let Some(time) = time.filter(|_| !is_from_queue) {
            let oldest = time.as_second() - ABANDONED_AFTER_SECONDS;
            self.waiting
                .retain(|entry| entry.queued_at_second.is_none_or(|second| second >= oldest));
        }
    }

    pub fn is_dequeuing(&self) -> bool {
        self.dequeued_count > 0
    }

    /// Drops the dequeued entries whose records had another text, as a slash command's record does.
    pub fn drop_dequeued(&mut self) {
        for _ in 0..std::mem::take(&mut self.dequeued_count) {
            self.take_next();
        }
    }

    fn enqueue(&mut self, text: &str, time: Option<Timestamp>) {
        if self.waiting.len() >= MAX_ENTRIES {
            let notification = self.waiting.iter().position(|entry| entry.typed.is_none());
            self.waiting.remove(notification.unwrap_or(0));
        }
        self.waiting.push(Entry {
            text_hash: hash_id(text),
            typed: prompt::typed_text(text).map(|typed| UnsavedText(Some(typed))),
            queued_at_second: time.map(Timestamp::as_second),
        });
    }

    fn remove(&mut self, text: &str, time: Option<Timestamp>, events: &mut Vec<Event>) {
        let typed = if text.is_empty() {
            self.drop_dequeued();
            self.take_next().and_then(|entry| entry.typed)
        } else {
            self.take_matching(text);
            prompt::typed_text(text).map(|typed| UnsavedText(Some(typed)))
        };
        match typed {
            Some(UnsavedText(Some(typed))) => {
                self.deliver(typed, DeliveryRecord::Removal, time, events);
            }
            Some(UnsavedText(None)) => events.push(Event::NeedsFullRead),
            None => {}
        }
    }

    /// Takes the entry that Claude Code delivers next. The user's prompts go before notifications.
    fn take_next(&mut self) -> Option<Entry> {
        let first_prompt = self.waiting.iter().position(|entry| entry.typed.is_some());
        (!self.waiting.is_empty()).then(|| self.waiting.remove(first_prompt.unwrap_or(0)))
    }

    fn take_matching(&mut self, text: &str) -> Option<Entry> {
        let hash = hash_id(text);
        let mut entries = self.waiting.iter();
        let position = entries.position(|entry| entry.text_hash == hash)?;
        Some(self.waiting.remove(position))
    }

    /// Adds a prompt to the current turn, unless the other kind of record has already done so.
    fn deliver(
        &mut self,
        typed: String,
        record: DeliveryRecord,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        let hash = hash_id(typed.trim());
        let unpaired = &mut self.unpaired_deliveries;
        let is_twin = |seen: &(u64, DeliveryRecord)| seen.0 == hash && seen.1 != record;
        if let Some(position) = unpaired.iter().position(is_twin) {
            unpaired.remove(position);
        } else if !prompt::is_setting_command(&typed) {
            unpaired.drain(..unpaired.len().saturating_sub(MAX_ENTRIES));
            unpaired.push((hash, record));
            events.push(Event::Message(Message::new(Role::User, typed, time)));
        }
    }
}
