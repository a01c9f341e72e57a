//! Compares a fork with its parent, to find where the fork's own turns begin.
//!
//! Some releases copy the parent's history into a fork without marking it. The copies get new times,
//! and a subagent can have the parent's header with no copy at all, so only the parent's file can tell.

use std::collections::VecDeque;
use std::io::BufRead;
use std::path::Path;

use jiff::{SignedDuration, Timestamp};

use super::layout::{DATE_FOLDER_DEPTH, SESSION_FOLDERS, home_of, session_id_in};
use crate::agents::api::{Discovery, Event, LineReader, Reader, Source, hash_id};
use crate::agents::kit::json_repair::repair_json;
use crate::model::Message;

/// A session's id is a version 7 UUID, whose first hex digits are its creation time in milliseconds.
const TIMESTAMP_HEX_DIGITS: usize = 12;

/// The messages of a fork's parent. Its rollout is read only as far as they are asked for.
pub struct ParentMessages {
    lines: LineReader<Box<dyn BufRead>>,
    reader: Box<dyn Reader>,
    /// The hashes of the messages that have been read but not compared yet.
    pending: VecDeque<u64>,
}

impl ParentMessages {
    /// Opens the parent's rollout, to be parsed by `reader`, if it is in the same home as the fork.
    pub fn open(fork: &Source, parent_id: &str, reader: Box<dyn Reader>) -> Option<Self> {
        let parent = find_rollout(fork, parent_id)?;
        Some(Self {
            lines: LineReader::new(parent.open().ok()?),
            reader,
            pending: VecDeque::new(),
        })
    }

    /// Consumes the parent's next message, and returns whether it is the same as `message`.
    pub fn next_matches(&mut self, message: &Message) -> bool {
        let mut events = Vec::new();
        while self.pending.is_empty() {
            let Ok(Some((line, _))) = self.lines.next_line() else {
                return false;
            };
            // A record that cannot be parsed here gives no message in the fork either.
            let _ = self.reader.read(&repair_json(line), &mut events);
            for event in events.drain(..) {
                if let Event::Message(parent_message) = event {
                    self.pending.push_back(hash_message(&parent_message));
                }
            }
        }
        self.pending.pop_front() == Some(hash_message(message))
    }
}

/// Hashes what a copy has in common with its original: the text and the call's id, not the time.
fn hash_message(message: &Message) -> u64 {
    let call_id = message.call_id.as_deref().unwrap_or_default();
    hash_id(&message.text) ^ hash_id(call_id).rotate_left(1)
}

/// Finds the session `id` in the fork's home. It tries the likely days before it searches them all.
fn find_rollout(fork: &Source, id: &str) -> Option<Source> {
    let home = home_of(&fork.log)?;
    let search = |folder: &Path, depth| {
        let mut discovery = Discovery::new(fork.agent);
        discovery.add_logs_in(folder, depth, &|name| {
            session_id_in(name).filter(|&found| found == id)
        });
        discovery.sources.pop()
    };
    let search_all_days = |folder| search(&home.join(folder), DATE_FOLDER_DEPTH);
    likely_day_folders(id)
        .find_map(|day| search(&home.join("sessions").join(day), 0))
        .or_else(|| SESSION_FOLDERS.into_iter().find_map(search_all_days))
}

/// Returns the `<year>/<month>/<day>` folders that a session is likely in. Its id has the time in
/// UTC and the folder goes by the local date, so the day before and the day after are included.
fn likely_day_folders(id: &str) -> impl Iterator<Item = String> {
    let digits: String = id
        .chars()
        .filter(|&c| c != '-')
        .take(TIMESTAMP_HEX_DIGITS)
        .collect();
    let milliseconds = i64::from_str_radix(&digits, 16).ok();
    let created = milliseconds.and_then(|ms| Timestamp::from_millisecond(ms).ok());
    [0, -24, 24].into_iter().filter_map(move |hours| {
        let time = created?
            .checked_add(SignedDuration::from_hours(hours))
            .ok()?;
        Some(
            time.to_string()
                .get(.."2026-01-31".len())?
                .replace('-', "/"),
        )
    })
}
