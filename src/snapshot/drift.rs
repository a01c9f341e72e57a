//! Noticing that an agent has changed its format, so that its reader no longer understands it.

use std::collections::BTreeMap;

use memchr::memmem::find;
use serde::{Deserialize, Serialize};

use super::state::SourceState;
use crate::agents::{self, Event};
use crate::model::Role;
use crate::util::text::pluralize;

/// What one pass over a source made of its records.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct DriftSignals {
    records: u32,
    /// Those that told the reader anything.
    #[serde(rename = "understood")]
    understood_records: u32,
    prompts: u32,
    answers: u32,
    /// How many records at the end told it nothing.
    #[serde(rename = "silent_tail")]
    trailing_ignored_records: u32,
    /// Before any message was read, a record looked like something said, or like a model's reply.
    #[serde(rename = "has_speech")]
    has_message_marker: bool,
    #[serde(rename = "has_reply")]
    has_reply_marker: bool,
}

const MESSAGE_MARKERS: [&str; 4] = [r#""role":"#, r#""text":"#, r#""user""#, r#""human""#];
const REPLY_MARKERS: [&str; 4] = [
    r#""assistant""#,
    r#""usage":"#,
    "output_tokens",
    "finishReason",
];

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum FormatDrift {
    /// Stores have such files among their sessions, so only a majority of them means anything.
    Possible,
    Likely,
}

impl DriftSignals {
    pub fn observe_record(&mut self, record: &[u8], events: &[Event]) {
        let is_record = u32::from(!record.trim_ascii().is_empty());
        self.records += is_record;
        self.understood_records += u32::from(!events.is_empty());
        self.trailing_ignored_records = if events.is_empty() {
            self.trailing_ignored_records + is_record
        } else {
            0
        };
        for event in events {
            match event {
                Event::Message(message) if message.role == Role::User => self.prompts += 1,
                Event::Message(_) => self.answers += 1,
                _ => {}
            }
        }
        if self.has_no_messages() {
            let any = |marks: [&str; 4]| marks.iter().any(|m| find(record, m.as_bytes()).is_some());
            self.has_message_marker = self.has_message_marker || any(MESSAGE_MARKERS);
            self.has_reply_marker = self.has_reply_marker || any(REPLY_MARKERS);
        }
    }

    fn has_no_messages(&self) -> bool {
        self.prompts + self.answers == 0
    }

    /// Agents write much bookkeeping that no reader uses, so a share of unused records proves
    /// nothing. A log that is in use may also just be waiting for its first prompt.
    pub fn detect_drift(&self, unreadable: u32, in_use: bool) -> Option<FormatDrift> {
        let is_foreign = self.understood_records == 0
            && self.has_message_marker
            && (!in_use || self.records > 12);
        if self.has_no_messages()
            && (self.has_reply_marker || is_foreign || unreadable > self.records)
        {
            return Some(FormatDrift::Likely);
        }
        let is_unknown = self.records > 0 && self.understood_records == 0
            || self.has_message_marker && self.has_no_messages();
        let is_one_sided = self.prompts >= 4 && self.answers == 0;
        let went_silent =
            self.trailing_ignored_records >= 30 && self.trailing_ignored_records * 2 > self.records;
        let is_odd = is_unknown && (!in_use || self.records >= 30) || is_one_sided || went_silent;
        is_odd.then_some(FormatDrift::Possible)
    }
}

/// How many files it has, and those that have drifted.
type Store<'a> = (usize, Vec<&'a (FormatDrift, String)>);

/// A warning for each agent whose store has drifted.
pub fn drift_warnings<'a>(
    reads: impl Iterator<Item = &'a SourceState>,
) -> BTreeMap<&'a str, String> {
    let mut stores: BTreeMap<&str, Store> = BTreeMap::new();
    for read in reads {
        let (files, drifted) = stores.entry(&read.key.agent).or_default();
        *files += 1;
        drifted.extend(&read.drift);
    }
    let warn = |(id, (files, drifted)): (&'a str, Store)| {
        let is_majority = drifted.len() * 2 > files;
        let telling = drifted
            .iter()
            .filter(|(drift, _)| is_majority || *drift == FormatDrift::Likely);
        let paths = Vec::from_iter(telling.map(|(_, path)| path));
        let (example, name) = (paths.iter().min()?, agents::find(id).ok()?.name());
        let warning = format!(
            "{name} may have changed its format: {} of {} gave no turns or mostly unknown records, such as {example}",
            paths.len(),
            pluralize(files, "file")
        );
        Some((id, warning))
    };
    stores.into_iter().filter_map(warn).collect()
}
