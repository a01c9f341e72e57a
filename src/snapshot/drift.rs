//! Noticing that an agent has changed its format, so that its reader no longer understands it.

use std::collections::BTreeMap;

use memchr::memmem::find;
use serde::{Deserialize, Serialize};

use super::state::Read;
use crate::agents::{self, Event};
use crate::model::Role;
use crate::util::text::count;

/// What one pass over a source made of its records.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Signs {
    records: u32,
    /// Those that told the reader anything.
    understood: u32,
    prompts: u32,
    answers: u32,
    /// How many records at the end told it nothing.
    silent_tail: u32,
    /// Before any message was read, a record looked like something said, or like a model's reply.
    has_speech: bool,
    has_reply: bool,
}

const SPEECH: [&str; 4] = [r#""role":"#, r#""text":"#, r#""user""#, r#""human""#];
const REPLY: [&str; 4] = [
    r#""assistant""#,
    r#""usage":"#,
    "output_tokens",
    "finishReason",
];

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Drift {
    /// Stores have such files among their sessions, so only a majority of them means anything.
    Possible,
    Likely,
}

impl Signs {
    pub fn note(&mut self, record: &[u8], events: &[Event]) {
        let is_record = u32::from(!record.trim_ascii().is_empty());
        self.records += is_record;
        self.understood += u32::from(!events.is_empty());
        self.silent_tail = if events.is_empty() {
            self.silent_tail + is_record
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
        if self.is_mute() {
            let any = |marks: [&str; 4]| marks.iter().any(|m| find(record, m.as_bytes()).is_some());
            self.has_speech = self.has_speech || any(SPEECH);
            self.has_reply = self.has_reply || any(REPLY);
        }
    }

    fn is_mute(&self) -> bool {
        self.prompts + self.answers == 0
    }

    /// Agents write much bookkeeping that no reader uses, so a share of unused records proves
    /// nothing. A log that is in use may also just be waiting for its first prompt.
    pub fn judge(&self, unreadable: u32, in_use: bool) -> Option<Drift> {
        let is_foreign = self.understood == 0 && self.has_speech && (!in_use || self.records > 12);
        if self.is_mute() && (self.has_reply || is_foreign || unreadable > self.records) {
            return Some(Drift::Likely);
        }
        let is_unknown =
            self.records > 0 && self.understood == 0 || self.has_speech && self.is_mute();
        let is_one_sided = self.prompts >= 4 && self.answers == 0;
        let went_silent = self.silent_tail >= 30 && self.silent_tail * 2 > self.records;
        let is_odd = is_unknown && (!in_use || self.records >= 30) || is_one_sided || went_silent;
        is_odd.then_some(Drift::Possible)
    }
}

/// How many files it has, and those that have drifted.
type Store<'a> = (usize, Vec<&'a (Drift, String)>);

/// A warning for each agent whose store has drifted.
pub fn warnings<'a>(reads: impl Iterator<Item = &'a Read>) -> BTreeMap<&'a str, String> {
    let mut stores: BTreeMap<&str, Store> = BTreeMap::new();
    for read in reads {
        let (files, drifted) = stores.entry(&read.key.harness).or_default();
        *files += 1;
        drifted.extend(&read.drift);
    }
    let warn = |(id, (files, drifted)): (&'a str, Store)| {
        let is_majority = drifted.len() * 2 > files;
        let telling = drifted
            .iter()
            .filter(|(drift, _)| is_majority || *drift == Drift::Likely);
        let paths = Vec::from_iter(telling.map(|(_, path)| path));
        let (example, name) = (paths.iter().min()?, agents::find(id).ok()?.name());
        let warning = format!(
            "{name} may have changed its format: {} of {} gave no turns or mostly unknown records, such as {example}",
            paths.len(),
            count(files, "file")
        );
        Some((id, warning))
    };
    stores.into_iter().filter_map(warn).collect()
}
