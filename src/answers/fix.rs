//! `fix`: what was done after this error before, and whether the command then passed.

use std::collections::HashMap;

use anyhow::Result;
use rayon::prelude::*;
use serde_json::json;

use super::Answer;
use super::spots::{Spot, Spots};
use crate::history::{History, SessionFilter, Transcript, TranscriptMessage};
use crate::index::{SessionNumber, TextOrigin, indexed_text, path_within};
use crate::model::{Message, Role, ToolClass};
use crate::search;
use crate::util::shell;
use crate::util::text::{strip_recall_blocks, to_single_line, truncate_bytes};

/// How many earlier occurrences are read, and how far past each.
const OCCURRENCES: usize = 10;
const MESSAGES: usize = 80;
const MAX_STEPS: usize = 6;

/// With `strict`, only the very same error counts, and only a fix that was seen to work.
pub fn past_fixes<'h>(
    history: &'h History,
    error: &str,
    filter: &SessionFilter,
    limit: usize,
    strict: bool,
) -> Result<Vec<Answer<'h>>> {
    let (spots, reader) = (Spots::new(history, filter)?, &history.index.reader);
    let error = indexed_text(&Message {
        class: Some(ToolClass::Command),
        ..Message::new(Role::ToolOutput, error, None)
    })
    .into_owned();
    let signatures: Vec<u32> = shell::error_lines(&error, true)
        .iter()
        .map(|complaint| complaint.signature)
        .collect();
    let mut found: HashMap<_, (Spot, f32)> = HashMap::new();
    for (place, signature) in signatures.iter().enumerate() {
        let seen = spots.of(reader.find_outputs_with_error(*signature)?, |_| true);
        // The first line of an error is its cause more often than a later one, as is a rare line.
        let worth = 1.0 / (place + 1) as f32 / (2.0 + seen.len() as f32).ln();
        for spot in seen {
            found
                .entry((spot.number, spot.passage))
                .or_insert((spot, 0.0))
                .1 += worth;
        }
    }
    let is_same = !found.is_empty();
    if !is_same && !strict {
        found = by_words(&spots, truncate_bytes(&error, 400))?;
    }

    // The last time in a session is the one after which it went away.
    let mut last: HashMap<SessionNumber, (Spot, f32)> = HashMap::new();
    let order = |(spot, worth): &(Spot, f32)| {
        (
            worth.to_bits(),
            spot.time,
            spot.passage.turn,
            spot.passage.message,
        )
    };
    for next in found.into_values() {
        last.entry(next.0.number)
            .and_modify(|kept| *kept = std::cmp::max_by_key(*kept, next, order))
            .or_insert(next);
    }
    let mut last: Vec<_> = last.into_values().collect();
    last.sort_by_key(|one| std::cmp::Reverse(order(one)));
    last.truncate(OCCURRENCES.max(limit));

    let follow = |(spot, worth): (Spot<'h>, f32)| {
        Ok((
            Sequel::read(history, &spot, &signatures, &error)?,
            spot,
            worth,
        ))
    };
    let mut sequels = last
        .into_par_iter()
        .map(follow)
        .collect::<Result<Vec<_>>>()?;
    sequels.retain(|(sequel, ..)| {
        !sequel.steps.is_empty() && (!strict || sequel.passed == Some(true))
    });
    sequels.sort_by_key(|(sequel, spot, worth)| {
        std::cmp::Reverse((sequel.passed == Some(true), worth.to_bits(), spot.time))
    });
    Ok(sequels
        .into_iter()
        .take(limit)
        .map(|(sequel, spot, _)| sequel.answer(&spot, is_same))
        .collect())
}

/// For part of an error, or one that was worded a little differently.
fn by_words<'h>(
    spots: &Spots<'h>,
    error: &str,
) -> Result<HashMap<(SessionNumber, crate::index::MessagePosition), (Spot<'h>, f32)>> {
    let reader = &spots.history.index.reader;
    let mut failures: HashMap<_, _> = HashMap::new();
    let mut wanted = 0.0;
    for term in search::subject_terms(error)
        .iter()
        .filter(|term| !term.starts_with(|c: char| c.is_ascii_digit()))
    {
        let seen = spots.of(reader.find_term(term)?, |origin| {
            origin == TextOrigin::CommandOutput
        });
        let rarity = 1.0 / (4.0 + seen.len() as f32).ln();
        wanted += rarity;
        for spot in seen.into_iter().filter(|spot| spot.failed) {
            failures
                .entry((spot.number, spot.passage))
                .or_insert((spot, 0.0))
                .1 += rarity;
        }
    }
    failures.retain(|_, (_, worth)| *worth >= 0.7 * wanted);
    Ok(failures)
}

#[derive(Default)]
struct Sequel {
    error: String,
    command: String,
    /// What the agent made of it.
    said: String,
    steps: Vec<Step>,
    /// None if the command was not run again.
    passed: Option<bool>,
}

#[derive(PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
enum Step {
    Command(String),
    Edit {
        path: String,
        old: String,
        new: String,
    },
}

impl Sequel {
    fn read(history: &History, spot: &Spot, signatures: &[u32], asked: &str) -> Result<Self> {
        let transcript = Transcript::new(history.open_session(spot.row)?)?;
        let at = transcript.offset_of_turn(spot.passage.turn + 1) + spot.passage.message;
        let (mut sequel, mut calls, mut signatures) =
            (Self::default(), HashMap::new(), signatures.to_vec());
        transcript.for_each_message(
            at.saturating_sub(24)..at + MESSAGES,
            |TranscriptMessage {
                 turn,
                 offset,
                 message,
                 ..
             }| {
                match message.role {
                    Role::ToolCall => drop(calls.insert(message.call_id.clone(), message)),
                    Role::ToolOutput if offset == at => {
                        sequel.command = calls
                            .remove(&message.call_id)
                            .map(|call| shell::bare_command(&call.text).to_owned())
                            .unwrap_or_default();
                        let signature;
                        (sequel.error, signature) =
                            nearest_line(&indexed_text(&message), &signatures, asked);
                        signatures = Vec::from_iter(signature);
                    }
                    _ if offset < at => {}
                    Role::ToolOutput => {
                        if let Some(call) = calls.remove(&message.call_id) {
                            sequel.follow(&call, &message, &signatures, &spot.row.directory);
                        }
                    }
                    Role::Assistant if sequel.said.len() < 40 && sequel.steps.is_empty() => {
                        sequel.said = to_single_line(&strip_recall_blocks(&message.text), 300)
                    }
                    _ => {}
                }
                Ok(sequel.passed != Some(true) && turn <= spot.passage.turn + 3)
            },
        )?;
        Ok(sequel)
    }

    fn follow(&mut self, call: &Message, output: &Message, signatures: &[u32], directory: &str) {
        if call.class == Some(ToolClass::Command) && !shell::is_inspection(&call.text) {
            let (command, text) = (shell::bare_command(&call.text), indexed_text(output));
            let complaints = shell::error_lines(&text, output.is_error);
            let worked = !output.is_error && complaints.is_empty();
            // Run again as it was, or as part of a longer line, such as with a variable set.
            let last_step = self.command.rsplit("&&").next().unwrap_or_default().trim();
            if !last_step.is_empty() && command.contains(last_step) {
                if command != self.command && self.steps.is_empty() && worked {
                    self.steps.push(Step::Command(command.to_owned()));
                }
                self.passed = Some(worked);
                // Another error has taken its place, so what follows is that one's fix.
                if !worked
                    && !self.steps.is_empty()
                    && complaints
                        .iter()
                        .all(|c| !signatures.contains(&c.signature))
                {
                    self.passed = Some(false);
                }
            } else if worked {
                self.steps.push(Step::Command(command.to_owned()));
            }
        }
        for change in call.changes.iter().filter(|_| !output.is_error) {
            let (old, new) = (change.old.as_deref().unwrap_or_default(), &change.new);
            let only_in = |text: &str, other: &str| {
                let lines = text
                    .lines()
                    .filter(|line| !other.lines().any(|same| same.trim() == line.trim()));
                to_single_line(&lines.take(3).collect::<Vec<_>>().join(" "), 120)
            };
            let path = path_within(&change.path, directory)
                .unwrap_or(&change.path)
                .to_owned();
            self.steps.push(Step::Edit {
                path,
                old: only_in(old, new),
                new: only_in(new, old),
            });
        }
        self.steps.dedup();
    }

    fn answer<'h>(self, spot: &Spot<'h>, is_same: bool) -> Answer<'h> {
        let fields = json!({
            "error": self.error, "command": self.command, "said": self.said, "steps": self.steps, "passed": self.passed,
            "tier": if is_same { "error" } else { "close" },
        });
        let mut answer = Answer::at(spot, self.error, fields)
            .with("from", to_single_line(&self.command, 160))
            .with("agent", self.said);
        for step in self.steps.iter().take(MAX_STEPS) {
            answer = match step {
                Step::Command(command) => answer.with("ran", to_single_line(command, 200)),
                Step::Edit { path, old, new } if old.is_empty() => {
                    answer.with("edited", format!("{path}: + {new}"))
                }
                Step::Edit { path, old, new } if new.is_empty() => {
                    answer.with("edited", format!("{path}: - {old}"))
                }
                Step::Edit { path, old, new } => {
                    answer.with("edited", format!("{path}: {old} → {new}"))
                }
            };
        }
        let more = self
            .steps
            .len()
            .checked_sub(MAX_STEPS + 1)
            .map(|more| format!("and {} more", more + 1));
        let outcome = match self.passed {
            Some(true) => "the command passed",
            Some(false) => "the command still failed",
            None => "the command was not run again",
        };
        answer
            .with("", more.unwrap_or_default())
            .with("then", outcome.to_owned())
    }
}

/// The line of an old output that is the error asked about.
fn nearest_line(output: &str, signatures: &[u32], asked: &str) -> (String, Option<u32>) {
    let complaints = shell::error_lines(output, true);
    let words = search::subject_terms(truncate_bytes(asked, 400));
    let shared = |line: &str| {
        search::subject_terms(line)
            .iter()
            .filter(|term| words.contains(term))
            .count()
    };
    let same = signatures
        .iter()
        .find_map(|wanted| complaints.iter().find(|c| c.signature == *wanted));
    let line = same
        .map(|c| c.text)
        .or_else(|| output.lines().rev().max_by_key(|line| shared(line)))
        .unwrap_or_default();
    (to_single_line(line, 240), same.map(|c| c.signature))
}
