//! Finds individual messages, mostly tool calls and outputs, in the index, and loads them from the
//! archive.
//!
//! The index stores *passages*: whole messages, or slices of long ones. A lookup returns a
//! [`Posting`] for each passage that matches, and this module keeps one hit per message.

use std::collections::HashMap;

use anyhow::{Context, Result};
use rayon::prelude::*;

use crate::history::{History, SessionFilter};
use crate::index::{MessagePosition, PerSession, Posting, SessionNumber, SessionRow, TextOrigin};
use crate::model::Message;

/// Loading fewer turns than this is not worth starting threads for.
const MIN_TURNS_FOR_THREADS: usize = 4;

/// What the index knows about one message. [`MessageFinder::load_message`] gets its content.
#[derive(Clone, Copy)]
pub struct MessageHit<'h> {
    pub session: SessionNumber,
    pub row: &'h SessionRow,
    pub position: MessagePosition,
    /// The kind of text, such as a prompt, an edit or tool output.
    pub origin: TextOrigin,
    /// The message's time, in Unix seconds.
    pub time: i64,
    /// Calls that run the same command or touch the same file share this hash. It is 0 for others.
    pub call_group: u32,
    /// Whether this is a failed tool call, or the output of one.
    pub has_failed: bool,
    /// Whether the message's turn was retracted by an undo or a rewind.
    pub is_undone: bool,
    /// The length of the matching passage, which for a long message is only one slice of it.
    pub bytes: u64,
}

impl MessageHit<'_> {
    /// Returns a key that identifies the message within the index.
    pub fn id(&self) -> (SessionNumber, MessagePosition) {
        (self.session, self.position)
    }

    pub fn is_edit(&self) -> bool {
        self.origin == TextOrigin::Edit
    }
}

/// Finds messages in the sessions that pass a filter. The `find_*` methods return each message
/// once, grouped by session and in order within each.
pub struct MessageFinder<'h> {
    pub history: &'h History<'h>,
    passes_filter: PerSession<bool>,
}

impl<'h> MessageFinder<'h> {
    /// Subagents are always included, because they run commands and edit files for their parents.
    pub fn new(history: &'h History, filter: &SessionFilter) -> Result<Self> {
        let passes_filter = history.evaluate_filter(&SessionFilter {
            include_subagents: true,
            ..filter.clone()
        })?;
        Ok(Self {
            history,
            passes_filter,
        })
    }

    /// Returns the sessions that pass the filter.
    pub fn sessions(&self) -> impl Iterator<Item = (SessionNumber, &'h SessionRow)> {
        let rows = self.history.rows();
        rows.filter(|(number, _)| self.passes_filter[*number])
    }

    /// Finds the messages of one origin that contain an index term.
    pub fn find_term(&self, term: &str, origin: TextOrigin) -> Result<Vec<MessageHit<'h>>> {
        let postings = self.history.index.reader.find_term(term)?;
        Ok(self.to_hits(postings, |found| found == origin))
    }

    /// Finds the tool outputs that report the error with this signature, which is a hash of the
    /// error's words that stay the same from one run to the next.
    pub fn find_outputs_with_error(&self, signature: u32) -> Result<Vec<MessageHit<'h>>> {
        let postings = self
            .history
            .index
            .reader
            .find_outputs_with_error(signature)?;
        Ok(self.to_hits(postings, |_| true))
    }

    /// Finds the calls that read or changed a file whose path ends with `path`.
    pub fn find_calls_on_file(&self, path: &str) -> Result<Vec<MessageHit<'h>>> {
        let postings = self.history.index.reader.find_calls_on_file(path)?;
        Ok(self.to_hits(postings, |_| true))
    }

    /// Finds the calls that successfully changed a file whose path ends with `path`.
    pub fn find_successful_edits(&self, path: &str) -> Result<Vec<MessageHit<'h>>> {
        let postings = self.history.index.reader.find_calls_on_file(path)?;
        let mut edits = self.to_hits(postings, |origin| origin == TextOrigin::Edit);
        edits.retain(|edit| !edit.has_failed);
        Ok(edits)
    }

    /// Finds every message of one session whose kind of text `is_wanted` accepts.
    pub fn find_in_session(
        &self,
        session: SessionNumber,
        is_wanted: impl Fn(TextOrigin) -> bool,
    ) -> Result<Vec<MessageHit<'h>>> {
        let postings = self.history.index.reader.find_session_passages(session)?;
        Ok(self.to_hits(postings, is_wanted))
    }

    fn to_hits(
        &self,
        postings: Vec<Posting>,
        is_wanted: impl Fn(TextOrigin) -> bool,
    ) -> Vec<MessageHit<'h>> {
        let mut hits: Vec<_> = postings
            .into_iter()
            .filter(|posting| is_wanted(posting.info.origin()))
            .filter_map(|posting| self.to_hit(posting))
            .collect();
        hits.sort_by_key(|hit| (hit.session, hit.position.turn, hit.position.message));
        hits.dedup_by_key(|hit| hit.id());
        hits
    }

    fn to_hit(&self, posting: Posting) -> Option<MessageHit<'h>> {
        let info = posting.info;
        let row = self.history.row(info.session())?;
        // A message that a fork copied from its parent is reported only in the parent.
        if !self.passes_filter[info.session()]
            || info.is_inherited() && self.history.has_parent(row)
        {
            return None;
        }
        let reader = &self.history.index.reader;
        Some(MessageHit {
            session: info.session(),
            row,
            position: reader.message_position(posting),
            origin: info.origin(),
            time: reader.passage_time(posting),
            call_group: reader.call_group(posting),
            has_failed: info.has_failed(),
            is_undone: info.is_undone(),
            bytes: reader.passage_bytes(posting),
        })
    }

    pub fn load_message(&self, hit: &MessageHit) -> Result<Message> {
        self.load_messages(std::slice::from_ref(hit))?
            .pop()
            .context("the index names a message that the archive lacks")
    }

    /// Loads one message for each hit. The hits must be in the order that the `find_*` methods
    /// give, so that each archived part is decompressed once.
    pub fn load_messages(&self, hits: &[MessageHit]) -> Result<Vec<Message>> {
        let load_turn = |hits: &[MessageHit]| {
            let stored = self.history.open_session(hits[0].row)?;
            let positions: Vec<_> = hits.iter().map(|hit| hit.position.message).collect();
            stored.messages_at(&stored.turn(hits[0].position.turn)?, &positions)
        };
        let turns: Vec<_> = hits
            .chunk_by(|a, b| (a.session, a.position.turn) == (b.session, b.position.turn))
            .collect();
        let loaded: Result<Vec<_>> = if turns.len() < MIN_TURNS_FOR_THREADS {
            turns.into_iter().map(load_turn).collect()
        } else {
            turns.into_par_iter().map(load_turn).collect()
        };
        Ok(loaded?.concat())
    }
}

/// Returns how many different sessions the hits are in.
pub fn count_sessions(hits: &[MessageHit]) -> usize {
    let mut sessions: Vec<_> = hits.iter().map(|hit| hit.session).collect();
    sessions.sort_unstable();
    sessions.dedup();
    sessions.len()
}

/// A message, and how well it matches a question.
#[derive(Clone, Copy)]
pub struct ScoredHit<'h> {
    pub hit: MessageHit<'h>,
    pub score: f32,
}

/// Adds up a score for each message over several lookups.
#[derive(Default)]
pub struct HitScores<'h>(HashMap<(SessionNumber, MessagePosition), ScoredHit<'h>>);

impl<'h> HitScores<'h> {
    pub fn add(&mut self, hit: MessageHit<'h>, weight: f32) {
        let unscored = ScoredHit { hit, score: 0.0 };
        self.0.entry(hit.id()).or_insert(unscored).score += weight;
    }

    /// Returns the messages in no particular order.
    pub fn into_vec(self) -> Vec<ScoredHit<'h>> {
        self.0.into_values().collect()
    }
}

/// Returns a weight that falls slowly as a term or an error is found in more messages. A larger
/// `smoothing` makes the rarest ones stand out less.
pub fn rarity(message_count: usize, smoothing: f32) -> f32 {
    1.0 / (smoothing + message_count as f32).ln()
}
