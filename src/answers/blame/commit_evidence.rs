//! Collects the evidence that a session made a commit: it wrote the commit's lines, worked on its
//! files, was active at the time, or ran the `git commit`.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;

use super::edits::{CLOCK_TOLERANCE_SECONDS, is_significant, load_edits, strip_formatting};
use super::git::{Commit, FileDiff};
use crate::answers::message_finder::{MessageFinder, MessageHit};
use crate::answers::target_file::TargetFile;
use crate::history::History;
use crate::index::{SessionNumber, TextOrigin};
use crate::model::SessionKind;
use crate::util::shell;

const SECONDS_PER_HOUR: f32 = 3600.0;
const SECONDS_PER_DAY: i64 = 86_400;
/// Only this many files of a commit are examined. More, as when a library is vendored, add nothing.
const MAX_FILES: usize = 300;

// The most that each kind of evidence adds to a score. Having just written all the lines adds
// about 1.
const COMMIT_TIME_WEIGHT: f32 = 1.0;
const COMMIT_SUBJECT_WEIGHT: f32 = 1.0;
const EDITED_FILES_WEIGHT: f32 = 0.5;
const READ_FILES_WEIGHT: f32 = 0.4;
const ACTIVITY_WEIGHT: f32 = 0.2;

// Evidence from this many hours before the commit counts half.
const LINE_HALF_WEIGHT_HOURS: f32 = 6.0;
const ACTIVITY_HALF_WEIGHT_HOURS: f32 = 1.0;
/// The freshness of a line written after the author time, which may have been amended in.
const AMENDED_LINE_FRESHNESS: f32 = 0.3;
/// A commit is made this many seconds after the recorded command that makes it.
const COMMIT_DELAY_SECONDS: std::ops::RangeInclusive<i64> = -2..=30;

// An answer points at the message with the highest priority. The priority of any other call on one
// of the commit's files is its weight, which lies between 0 and 1.
const WROTE_LINES_PRIORITY: f32 = 2.0;
const RAN_COMMIT_PRIORITY: f32 = 1.0;
const LAST_ACTIVITY_PRIORITY: f32 = 0.0;

/// The evidence about all sessions for one commit.
pub struct CommitEvidence<'h> {
    /// A subagent's evidence is credited to the session that started it.
    pub by_session: BTreeMap<SessionNumber, SessionEvidence<'h>>,
    /// How many significant lines the commit adds or removes in the files examined.
    pub changed_lines: usize,
    /// How many files were examined. It is at least 1.
    pub file_count: usize,
}

/// The evidence that one session made the commit.
#[derive(Default)]
pub struct SessionEvidence<'h> {
    /// How many of the commit's changed lines the session's edits changed too.
    pub matched_lines: usize,
    /// The same count, in which a line written long before the commit counts for less than 1.
    fresh_lines: f32,
    /// The weight of its recent reads and edits, summed over the commit's files.
    file_weight: f32,
    /// The weight of the `git commit` command that fits best.
    command_weight: f32,
    /// The weight of its last activity before the commit.
    activity_weight: f32,
    /// The message that shows the evidence best.
    pub best_message: Option<MessageHit<'h>>,
    best_message_priority: f32,
}

impl<'h> SessionEvidence<'h> {
    pub fn score(&self, commit: &CommitEvidence) -> f32 {
        (self.fresh_lines / (commit.changed_lines + 1) as f32).sqrt()
            + self.file_weight / commit.file_count as f32
            + self.command_weight
            + self.activity_weight
    }

    pub fn has_run_commit(&self) -> bool {
        self.command_weight > 0.0
    }

    pub fn has_touched_files(&self) -> bool {
        self.file_weight > 0.0
    }

    /// Makes `message` the best message, unless an earlier one had a higher priority.
    fn offer_message(&mut self, message: MessageHit<'h>, priority: f32) {
        if priority >= self.best_message_priority {
            self.best_message = Some(message);
            self.best_message_priority = priority;
        }
    }
}

pub fn collect_evidence<'h>(
    finder: &MessageFinder<'h>,
    commit: &Commit,
) -> Result<CommitEvidence<'h>> {
    let mut collector = EvidenceCollector {
        finder,
        commit,
        subagent_parents: subagent_parents(finder.history),
        by_session: BTreeMap::new(),
    };
    let mut changed_lines = 0;
    for diff in commit.files.iter().take(MAX_FILES) {
        let file = TargetFile::in_checkout(&commit.checkout_root, &diff.name);
        let changes = ChangedLines::of_diff(diff);
        changed_lines += changes.added.len() + changes.removed.len();
        collector.add_matching_edits(&file, &changes)?;
        collector.add_recent_file_calls(&file)?;
    }
    collector.add_recent_activity()?;
    collector.add_commit_commands()?;
    Ok(CommitEvidence {
        by_session: collector.by_session,
        changed_lines,
        file_count: commit.files.len().clamp(1, MAX_FILES),
    })
}

/// Maps each subagent to the session that started it.
fn subagent_parents(history: &History) -> HashMap<SessionNumber, SessionNumber> {
    let numbers: HashMap<_, _> = history
        .rows()
        .map(|(number, row)| (&row.key, number))
        .collect();
    history
        .rows()
        .filter(|(_, row)| row.kind == SessionKind::Subagent)
        .filter_map(|(number, row)| Some((number, *numbers.get(&row.parent_key()?)?)))
        .collect()
}

/// The significant lines that a commit or an edit changes, after [`strip_formatting`]. A line that
/// is on both sides has not changed, and is in neither set.
struct ChangedLines {
    added: HashSet<String>,
    removed: HashSet<String>,
}

impl ChangedLines {
    fn between<'a>(old: impl Iterator<Item = &'a str>, new: impl Iterator<Item = &'a str>) -> Self {
        let mut removed: HashSet<_> = old.map(strip_formatting).collect();
        let mut added: HashSet<_> = new.map(strip_formatting).collect();
        added.retain(|line| !removed.remove(line) && is_significant(line));
        removed.retain(|line| is_significant(line));
        Self { added, removed }
    }

    fn of_diff(diff: &FileDiff) -> Self {
        Self::between(
            diff.removed.iter().map(String::as_str),
            diff.added.iter().map(String::as_str),
        )
    }

    /// Returns the lines that `other` changes in the same direction.
    fn shared_with<'a>(&'a self, other: &Self) -> impl Iterator<Item = ChangedLine<'a>> {
        let added = other.added.iter().filter_map(|line| self.added.get(line));
        let removed = other
            .removed
            .iter()
            .filter_map(|line| self.removed.get(line));
        let added = added.map(|line| ChangedLine::Added(line));
        added.chain(removed.map(|line| ChangedLine::Removed(line)))
    }
}

/// One line of a diff.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum ChangedLine<'a> {
    Removed(&'a str),
    Added(&'a str),
}

/// Looks up each kind of evidence in turn. It uses ordered maps so that weights are always added
/// in the same order, and scores are reproducible.
struct EvidenceCollector<'a, 'h> {
    finder: &'a MessageFinder<'h>,
    commit: &'a Commit,
    subagent_parents: HashMap<SessionNumber, SessionNumber>,
    by_session: BTreeMap<SessionNumber, SessionEvidence<'h>>,
}

impl<'h> EvidenceCollector<'_, 'h> {
    /// Returns the session that is credited with a message: its own, or its subagent's parent.
    fn credited_session(&self, message: &MessageHit) -> SessionNumber {
        let parent = self.subagent_parents.get(&message.session);
        parent.copied().unwrap_or(message.session)
    }

    fn evidence_of(&mut self, session: SessionNumber) -> &mut SessionEvidence<'h> {
        self.by_session.entry(session).or_default()
    }

    /// Returns 1 at the commit's author time, one half at `half_weight_hours` before it, and 0
    /// after it.
    fn recency(&self, time: i64, half_weight_hours: f32) -> f32 {
        let seconds_before = self.commit.author_time - time;
        if seconds_before < -CLOCK_TOLERANCE_SECONDS {
            return 0.0;
        }
        1.0 / (1.0 + seconds_before.max(0) as f32 / SECONDS_PER_HOUR / half_weight_hours)
    }

    /// Returns how much a line written at `time` counts. Even a very old one counts a little.
    fn line_freshness(&self, time: i64) -> f32 {
        if time > self.commit.author_time + CLOCK_TOLERANCE_SECONDS {
            return AMENDED_LINE_FRESHNESS;
        }
        0.05 + 0.95 * self.recency(time, LINE_HALF_WEIGHT_HOURS)
    }

    /// Credits the sessions whose edits changed the same lines of a file as the commit. A line
    /// counts once per session, with its freshest edit.
    fn add_matching_edits(&mut self, file: &TargetFile, committed: &ChangedLines) -> Result<()> {
        let mut freshest: BTreeMap<(SessionNumber, ChangedLine), f32> = BTreeMap::new();
        for edit in load_edits(self.finder, file, Some(self.commit.committer_time))? {
            let session = self.credited_session(&edit.call);
            let old = edit.old.as_deref().unwrap_or_default();
            let edited = ChangedLines::between(old.lines(), edit.new.lines());
            let freshness = self.line_freshness(edit.call.time);
            let mut edit_weight = 0.0;
            for line in committed.shared_with(&edited) {
                let best = freshest.entry((session, line)).or_default();
                *best = best.max(freshness);
                edit_weight += freshness;
            }
            if edit_weight > 0.0 {
                self.evidence_of(session)
                    .offer_message(edit.call, WROTE_LINES_PRIORITY + edit_weight);
            }
        }
        for ((session, _), freshness) in freshest {
            let evidence = self.evidence_of(session);
            evidence.matched_lines += 1;
            evidence.fresh_lines += freshness;
        }
        Ok(())
    }

    /// Credits each session's latest read and latest edit of a file, in the day before the commit.
    fn add_recent_file_calls(&mut self, file: &TargetFile) -> Result<()> {
        let mut best_weights: BTreeMap<(SessionNumber, bool), f32> = BTreeMap::new();
        for call in self.finder.find_calls_on_file(&file.name)? {
            let session = self.credited_session(&call);
            let full_weight = if call.is_edit() {
                EDITED_FILES_WEIGHT
            } else {
                READ_FILES_WEIGHT
            };
            let weight = self.recency(call.time, ACTIVITY_HALF_WEIGHT_HOURS) * full_weight;
            if weight > 0.0 && self.commit.author_time - call.time < SECONDS_PER_DAY {
                let best = best_weights.entry((session, call.is_edit())).or_default();
                *best = best.max(weight);
                self.evidence_of(session).offer_message(call, weight);
            }
        }
        for ((session, _), weight) in best_weights {
            self.evidence_of(session).file_weight += weight;
        }
        Ok(())
    }

    /// Credits the sessions that were open in the day before the commit, by their last message
    /// before it.
    fn add_recent_activity(&mut self) -> Result<()> {
        let finder = self.finder;
        let author_time = self.commit.author_time;
        let open_sessions = finder.sessions().filter(|(_, row)| {
            row.started.as_second() <= author_time + CLOCK_TOLERANCE_SECONDS
                && row.updated.as_second() > author_time - SECONDS_PER_DAY
        });
        for (number, _) in open_sessions {
            let last_message = finder
                .find_in_session(number, |origin| origin != TextOrigin::Title)?
                .into_iter()
                .filter(|message| message.time <= author_time)
                .max_by_key(|message| message.time);
            if let Some(message) = last_message {
                let weight =
                    ACTIVITY_WEIGHT * self.recency(message.time, ACTIVITY_HALF_WEIGHT_HOURS);
                let evidence = self.evidence_of(self.credited_session(&message));
                evidence.activity_weight = evidence.activity_weight.max(weight);
                evidence.offer_message(message, LAST_ACTIVITY_PRIORITY);
            }
        }
        Ok(())
    }

    /// Credits the sessions that ran `git commit` with the commit's subject or at its time. Either
    /// is enough, because the commit message may have come from a file.
    fn add_commit_commands(&mut self) -> Result<()> {
        let author_time = self.commit.author_time;
        let subject = strip_formatting(&self.commit.subject);
        let mut calls = self.finder.find_term("commit", TextOrigin::Command)?;
        calls.retain(|call| (call.time - author_time).abs() < SECONDS_PER_DAY);
        for (call, message) in calls.iter().zip(self.finder.load_messages(&calls)?) {
            if !shell::is_git_commit(&message.text) {
                continue;
            }
            let is_on_time =
                !call.has_failed && COMMIT_DELAY_SECONDS.contains(&(author_time - call.time));
            let has_subject =
                is_significant(&subject) && strip_formatting(&message.text).contains(&subject);
            let weight = f32::from(has_subject) * COMMIT_SUBJECT_WEIGHT
                + f32::from(is_on_time) * COMMIT_TIME_WEIGHT;
            if weight > 0.0 {
                let evidence = self.evidence_of(self.credited_session(call));
                evidence.command_weight = evidence.command_weight.max(weight);
                evidence.offer_message(*call, RAN_COMMIT_PRIORITY);
            }
        }
        Ok(())
    }
}
