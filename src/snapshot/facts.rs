//! Collects the metadata that a reader reports about a session, and applies it to the archived
//! metadata.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::directories::VisitedDirectories;
use super::drift::DriftSignals;
use super::git_output::GitOutputReader;
use super::record_tally::RecordTally;
use crate::agents::Event;
use crate::model::{GitClues, Message, Role, Session, SessionKind, TokenUsage, UsageTimeline};
use crate::project::normalise_remote_url;
use crate::redact::Redactor;
use crate::util::{dates, text};

/// A checkpoint holds at most this many directories, and a session at most this many branches.
const MAX_LIST_ENTRIES: usize = 32;

/// What a reader has reported about a session so far. A checkpoint saves this in the cache, so
/// titles, prompts, directories and branches are redacted as they are added.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SessionFacts {
    /// The session's kind and its parent's id, if it is a fork or a subagent.
    parent: Option<(SessionKind, String)>,
    title: Option<String>,
    headline: Option<String>,
    /// A better prompt may still replace the headline.
    is_headline_weak: bool,
    directories: Vec<String>,
    branches: Vec<String>,
    #[serde(with = "crate::util::files::as_json")]
    git: GitClues,
    git_output: GitOutputReader,
    started: Option<Timestamp>,
    updated: Option<Timestamp>,
    /// The time of the record that was read last, which is when the usage that follows counts.
    current_time: Option<Timestamp>,
    tokens_by_time: UsageTimeline,
    one_hour_cache: UsageTimeline,
    /// Token usage by model name.
    tokens: BTreeMap<String, TokenUsage>,
    /// The log records token usage, if only the parent's.
    pub has_usage_records: bool,
    /// Every directory of this read, including those that `directories` has no room for.
    #[serde(skip)]
    pub visited: VisitedDirectories,
    pub unreadable_lines: u32,
    pub drift_signals: DriftSignals,
    pub tally: RecordTally,
}

impl SessionFacts {
    /// Records an event about the session as a whole. It ignores other events.
    pub fn record_event(&mut self, event: Event, redactor: &Redactor) {
        let redact = |text: &str| redactor.redact_str(text).into_owned();
        match event {
            Event::Parent(kind, parent) => self.parent = Some((kind, parent)),
            Event::Title(title) if !title.trim().is_empty() => {
                self.title = Some(text::to_single_line(
                    &redact(&title),
                    Session::MAX_TITLE_LENGTH,
                ));
            }
            Event::Directory(directory) => {
                let first = self.directories.first();
                self.git_output.is_elsewhere = first.is_some_and(|first| *first != directory);
                add_distinct(&mut self.directories, directory, redact);
            }
            Event::Remote(url) if self.git.remotes.is_empty() => {
                let remote = normalise_remote_url(&url);
                self.git.remotes.extend(unless_redacted(remote, redactor));
            }
            Event::Commit(id) if self.git.start_commits.is_empty() && is_full_commit_id(&id) => {
                self.git
                    .start_commits
                    .extend(unless_redacted([id], redactor));
            }
            Event::Branch(branch) => add_distinct(&mut self.branches, branch, redact),
            Event::Started(time) => self.started = Some(time),
            Event::Updated(time) => self.record_activity(time),
            Event::Usage(model, tokens) if tokens != TokenUsage::default() => {
                if let Some(time) = self.current_time {
                    self.tokens_by_time.add(&model, time, tokens);
                }
                let total = self.tokens.entry(model).or_default();
                *total = total.combine(tokens, u64::saturating_add);
            }
            Event::OneHourCacheWrite(model, cache_write) => {
                let tokens = TokenUsage {
                    cache_write,
                    ..TokenUsage::default()
                };
                if let Some(time) = self.current_time {
                    self.one_hour_cache.add(&model, time, tokens);
                }
            }
            // The usage and the headline so far belong to the parent session.
            Event::TurnsInherited => {
                self.tokens.clear();
                self.tokens_by_time = UsageTimeline::default();
                self.one_hour_cache = UsageTimeline::default();
                self.is_headline_weak = true;
            }
            other => self.tally.record_event(other, redactor),
        }
    }

    /// Updates the session's times from a message, and its headline from a prompt.
    pub fn record_message(&mut self, message: &Message, redactor: &Redactor) {
        self.started = self.started.into_iter().chain(message.time).min();
        if let Some(time) = message.time {
            self.record_activity(time);
        }
        let directory = self.directories.first().map_or("", String::as_str);
        if let Some(mut clues) = self.git_output.read(message, directory) {
            // A short commit id is too short to be a secret.
            clues.printed_remotes = unless_redacted(clues.printed_remotes, redactor).collect();
            self.git.merge(clues, GitClues::SESSION_LIMIT);
        }
        if message.role == Role::User && (self.headline.is_none() || self.is_headline_weak) {
            let prompt = redactor.redact_str(&message.text);
            let headline = text::prompt_headline(
                &text::strip_recall_blocks(&prompt),
                Session::MAX_TITLE_LENGTH,
            );
            // A shell escape or a bare slash command says little about the session.
            let is_weak =
                headline.starts_with('!') || !headline.contains(' ') && headline.is_ascii();
            if !headline.is_empty() && (self.headline.is_none() || !is_weak) {
                (self.headline, self.is_headline_weak) = (Some(headline), is_weak);
            }
        }
    }

    fn record_activity(&mut self, time: Timestamp) {
        self.current_time = Some(time);
        self.updated = Some(
            self.updated
                .map_or(time, |known| later_activity(known, time)),
        );
    }

    /// Moves `directory` to the front of the list. It is the one in which the agent itself would
    /// resume the session.
    pub fn prefer_directory(&mut self, directory: String, redactor: &Redactor) {
        self.visited.add(&directory, redactor);
        let others = std::mem::take(&mut self.directories);
        self.record_event(Event::Directory(directory), redactor);
        for other in others {
            add_distinct(&mut self.directories, other, str::to_owned);
        }
    }

    /// Takes over the start of the archived session, which may be from a metadata file that is gone.
    pub fn keep_start_of(&mut self, archived: &Session) {
        self.started = Some(archived.started);
    }

    pub fn keep_usage_of(&mut self, archived: &Session) {
        self.tokens = archived.tokens.clone();
        self.tokens_by_time = archived.tokens_by_time.clone();
        self.one_hour_cache = archived.one_hour_cache.clone();
    }

    /// Updates `session` with these facts.
    ///
    /// `is_new` says that the session's update time is only a placeholder. `has_lost_turns` says
    /// that the source lacks archived turns, so the headline, start time and usage that came from
    /// them are kept.
    pub fn apply_to(self, session: &mut Session, is_new: bool, has_lost_turns: bool) {
        if let Some((kind, parent)) = self.parent {
            // Some subagents do not name their parent.
            (session.kind, session.parent) = (kind, Some(parent).filter(|id| !id.is_empty()));
        }
        session.title = self.title.or(session.title.take());
        if !has_lost_turns || session.headline.is_none() {
            session.headline = self.headline.or(session.headline.take());
        }
        // A session that was resumed in another directory shows the repository of that one.
        if session.directories.is_empty() || session.directories.first() == self.directories.first()
        {
            session.git.merge(self.git, GitClues::SESSION_LIMIT);
        }
        for (known, found) in [
            (&mut session.directories, self.directories),
            (&mut session.branches, self.branches),
        ] {
            for value in found {
                add_distinct(known, value, str::to_owned);
            }
        }
        self.visited.append_to(&mut session.directories);
        if let Some(started) = self.started.or(self.updated) {
            let keeps_earlier_start = has_lost_turns && session.started < started;
            session.started = if keeps_earlier_start {
                session.started
            } else {
                started
            };
        }
        if let Some(updated) = self.updated.or(self.started) {
            session.updated = if is_new {
                updated
            } else {
                later_activity(session.updated, updated)
            };
        }
        if !has_lost_turns {
            session.tokens.clear();
            session.tokens_by_time = UsageTimeline::default();
            session.one_hour_cache = UsageTimeline::default();
        }
        session.one_hour_cache.merge(self.one_hour_cache);
        session.tokens_by_time.merge(self.tokens_by_time);
        session.tokens_by_time.drop_first_slot(session.started);
        for (model, tokens) in self.tokens {
            let total = session.tokens.entry(model).or_default();
            *total = total.combine(tokens, u64::max);
        }
    }
}

/// Returns the later of two times. One that a wrong clock put in the future loses to a plausible one.
fn later_activity(first: Timestamp, second: Timestamp) -> Timestamp {
    let (earlier, later) = (first.min(second), first.max(second));
    let latest_plausible = dates::latest_plausible_time();
    if earlier <= latest_plausible && later > latest_plausible {
        earlier
    } else {
        later
    }
}

/// Drops the values that hold a secret. Masked, two different values could look the same.
fn unless_redacted(
    values: impl IntoIterator<Item = String>,
    redactor: &Redactor,
) -> impl Iterator<Item = String> {
    let values = values.into_iter();
    values.filter(|value| redactor.redact_str(value) == value.as_str())
}

/// Returns whether the text is a whole SHA-1 or SHA-256 commit id.
fn is_full_commit_id(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Appends the redacted `value`, unless it is empty, already listed or the list is full.
fn add_distinct(list: &mut Vec<String>, value: String, redact: impl Fn(&str) -> String) {
    if value.is_empty() || list.len() >= MAX_LIST_ENTRIES || list.contains(&value) {
        return;
    }
    let value = redact(&value);
    if !list.contains(&value) {
        list.push(value);
    }
}
