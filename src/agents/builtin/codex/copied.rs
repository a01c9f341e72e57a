//! Finds where a fork's own turns begin, in releases that copy the parent's history without a mark.
//!
//! The copies get new times, and a sub-agent can have the parent's header with no copy at all. So
//! only the parent's own file can tell.

use std::collections::VecDeque;
use std::io::BufRead;

use jiff::{SignedDuration, Timestamp};

use super::rollout::RolloutReader;
use super::{home_of, session_id_in};
use crate::agents::api::events::hash_id;
use crate::agents::kit::json_repair;
use crate::agents::kit::lines::LineReader;
use crate::agents::{Discovery, Event, Reader, Source};
use crate::model::Message;

/// The parent's messages, read only as far as the fork agrees with them.
pub struct ParentMessages {
    lines: LineReader<Box<dyn BufRead>>,
    reader: RolloutReader,
    waiting: VecDeque<u64>,
}

impl ParentMessages {
    pub fn find(fork: &Source, id: &str) -> Option<Self> {
        let home = home_of(&fork.log)?;
        let days = likely_day_folders(id).map(|day| (home.join("sessions").join(day), 0));
        let anywhere = super::SESSION_FOLDERS.map(|folder| (home.join(folder), 3));
        let source = days.chain(anywhere).find_map(|(folder, depth)| {
            let mut found = Discovery::new(fork.harness);
            found.add_logs_in(&folder, depth, &|name| {
                session_id_in(name).filter(|&f| f == id)
            });
            found.sources.pop()
        })?;
        Some(Self {
            lines: LineReader::new(source.open().ok()?),
            reader: RolloutReader::new(None, None),
            waiting: VecDeque::new(),
        })
    }

    pub fn next_matches(&mut self, message: &Message) -> bool {
        let mut events = Vec::new();
        while self.waiting.is_empty() {
            let Ok(Some((line, _))) = self.lines.next_line() else {
                return false;
            };
            // What the parent cannot read is no message in the fork either.
            let _ = self
                .reader
                .read(&json_repair::repair_json(line), &mut events);
            for event in events.drain(..) {
                if let Event::Message(message) = event {
                    self.waiting.push_back(hash_message(&message));
                }
            }
        }
        self.waiting.pop_front() == Some(hash_message(message))
    }
}

fn hash_message(message: &Message) -> u64 {
    hash_id(&message.text) ^ hash_id(message.call_id.as_deref().unwrap_or_default()).rotate_left(1)
}

/// An id starts with the time at which it was made. The folder goes by the local date.
fn likely_day_folders(id: &str) -> impl Iterator<Item = String> {
    let digits: String = id.chars().filter(|&c| c != '-').take(12).collect();
    let made = i64::from_str_radix(&digits, 16).ok();
    let made = made.and_then(|ms| Timestamp::from_millisecond(ms).ok());
    [0, -24, 24].into_iter().filter_map(move |hours| {
        let time = made?.checked_add(SignedDuration::from_hours(hours)).ok()?;
        Some(time.to_string().get(..10)?.replace('-', "/"))
    })
}
