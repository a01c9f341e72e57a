//! Detects format drift: an agent has changed its format, and its reader no longer understands the
//! records.

use memchr::memmem::find;
use serde::{Deserialize, Serialize};

use crate::agents::Event;
use crate::model::Role;

/// Counts of how well a reader understood the records of one source.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct DriftSignals {
    records: u32,
    /// The number of records for which the reader reported at least one event.
    understood_records: u32,
    prompts: u32,
    /// The number of messages that are not prompts.
    answers: u32,
    /// The number of records since the last one that the reader understood.
    trailing_ignored_records: u32,
    /// Before the first message was read, a record contained one of the [`MESSAGE_MARKERS`].
    has_message_marker: bool,
    /// Before the first message was read, a record contained one of the [`REPLY_MARKERS`].
    has_reply_marker: bool,
}

/// A record that contains one of these probably holds a message, whatever its format.
const MESSAGE_MARKERS: [&str; 4] = [r#""role":"#, r#""text":"#, r#""user""#, r#""human""#];
/// A record that contains one of these probably holds a model's reply.
const REPLY_MARKERS: [&str; 4] = [
    r#""assistant""#,
    r#""usage":"#,
    "output_tokens",
    "finishReason",
];

/// An active log can have this many records before its first prompt without suggesting drift.
const MAX_STARTUP_RECORDS: u32 = 12;
/// This many ignored records are suspicious, even in an active log.
const MANY_RECORDS: u32 = 30;
/// This many prompts without any other message are suspicious.
const MANY_PROMPTS: u32 = 4;

/// How strongly a source suggests that its format has changed.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum FormatDrift {
    /// The source is unusual. Healthy stores have a few such files, so only a majority leads to a
    /// warning.
    Possible,
    /// One such source is enough for a warning.
    Likely,
}

/// A source's file that showed signs of format drift.
#[derive(Serialize, Deserialize)]
pub struct DriftedFile {
    pub drift: FormatDrift,
    pub path: String,
}

impl DriftSignals {
    /// Counts one record and the events that the reader reported for it. A record that a named rule
    /// ignores says nothing about drift.
    pub fn observe_record(&mut self, record: &[u8], events: &[Event]) {
        let is_understood = events.iter().any(|event| !event.is_accounting());
        let is_ignored_by_rule = events.iter().any(|e| matches!(e, Event::Ignored(_)))
            && !events.iter().any(|e| matches!(e, Event::Unknown(_)));
        if is_ignored_by_rule && !is_understood {
            return;
        }
        let record_count = u32::from(!record.trim_ascii().is_empty());
        self.records += record_count;
        self.understood_records += u32::from(is_understood);
        self.trailing_ignored_records = if is_understood {
            0
        } else {
            self.trailing_ignored_records + record_count
        };
        for event in events {
            match event {
                Event::Message(message) if message.role == Role::User => self.prompts += 1,
                Event::Message(_) => self.answers += 1,
                _ => {}
            }
        }
        if self.has_no_messages() {
            let contains_any = |markers: [&str; 4]| {
                markers
                    .iter()
                    .any(|marker| find(record, marker.as_bytes()).is_some())
            };
            self.has_message_marker = self.has_message_marker || contains_any(MESSAGE_MARKERS);
            self.has_reply_marker = self.has_reply_marker || contains_any(REPLY_MARKERS);
        }
    }

    pub fn has_no_messages(&self) -> bool {
        self.prompts + self.answers == 0
    }

    /// Decides whether the counts suggest format drift.
    ///
    /// New releases often add bookkeeping records, so the share of unknown records proves nothing.
    /// An active log may also just be waiting for its first prompt.
    pub fn detect_drift(&self, unreadable_lines: u32, is_active: bool) -> Option<FormatDrift> {
        let is_nothing_understood = self.understood_records == 0;
        let is_past_startup = !is_active || self.records > MAX_STARTUP_RECORDS;
        let has_missed_messages = self.has_reply_marker
            || (is_nothing_understood && self.has_message_marker && is_past_startup);
        let is_mostly_unreadable = unreadable_lines > self.records;
        if self.has_no_messages() && (has_missed_messages || is_mostly_unreadable) {
            return Some(FormatDrift::Likely);
        }

        let looks_unknown = (self.records > 0 && is_nothing_understood)
            || (self.has_message_marker && self.has_no_messages());
        let has_enough_evidence = !is_active || self.records >= MANY_RECORDS;
        let has_only_prompts = self.prompts >= MANY_PROMPTS && self.answers == 0;
        let has_ignored_tail = self.trailing_ignored_records >= MANY_RECORDS
            && self.trailing_ignored_records * 2 > self.records;
        let is_unusual =
            (looks_unknown && has_enough_evidence) || has_only_prompts || has_ignored_tail;
        is_unusual.then_some(FormatDrift::Possible)
    }
}
