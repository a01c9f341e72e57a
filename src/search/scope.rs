//! Decides which passages a search may match, from its filter and the query's operators.
//!
//! A passage is the unit that the index stores: one message, or a piece of a long one.

use std::collections::HashSet;

use anyhow::Result;

use super::query::{Phrase, Query};
use crate::history::{History, RoleFilter, SessionFilter};
use crate::index::{PassageInfo, PerSession, SessionNumber};

/// A query with this many words outside quotes may be pasted text, whose quotes are accidental.
const MIN_WORDS_TO_IGNORE_QUOTES: usize = 3;

/// The passages that a search may match.
pub struct SearchScope<'a> {
    history: &'a History<'a>,
    role: Option<RoleFilter>,
    is_included: PerSession<bool>,
    /// A search within one session covers its inherited turns too, as its parent is out of scope.
    includes_inherited_turns: bool,
}

impl<'a> SearchScope<'a> {
    pub fn new(history: &'a History, filter: &SessionFilter) -> Result<Self> {
        Ok(Self {
            history,
            role: filter.role,
            is_included: history.evaluate_filter(filter)?,
            includes_inherited_turns: filter.session.is_some(),
        })
    }

    pub fn includes(&self, session: SessionNumber) -> bool {
        self.is_included[session]
    }

    #[inline]
    pub fn contains(&self, passage: PassageInfo) -> bool {
        self.is_included[passage.session()]
            && !(passage.is_inherited() && self.skips_inherited_turns(passage.session()))
            && self.role.is_none_or(|role| role.matches(passage.origin()))
    }

    /// Returns whether a fork's inherited turns are found in its parent instead.
    fn skips_inherited_turns(&self, fork: SessionNumber) -> bool {
        let summary = self.history.index.table.summary(fork);
        let parent = summary.and_then(|summary| summary.parent());
        !self.includes_inherited_turns
            && parent.is_some_and(|parent| self.history.is_visible(parent))
    }

    /// Removes the sessions that contain a word or phrase which the query excludes.
    pub fn apply_exclusions(&mut self, query: &Query) -> Result<()> {
        for exclusion in &query.excluded {
            for session in self.sessions_containing(&exclusion.phrase)? {
                self.is_included[session] = false;
            }
        }
        Ok(())
    }

    /// Keeps only the sessions that contain every quoted phrase, and returns whether any does. If
    /// none does and the query looks like pasted text, the scope is left as it was.
    pub fn apply_required_phrases(&mut self, query: &Query) -> Result<bool> {
        let mut remaining = self.is_included.clone();
        for phrase in &query.required {
            let containing = self.sessions_containing(phrase)?;
            for (number, is_included) in remaining.iter_mut() {
                *is_included &= containing.contains(&number);
            }
        }
        let has_match = remaining.values().contains(&true);
        if has_match || query.unquoted_word_count < MIN_WORDS_TO_IGNORE_QUOTES {
            self.is_included = remaining;
        }
        Ok(has_match)
    }

    fn sessions_containing(&self, phrase: &Phrase) -> Result<HashSet<SessionNumber>> {
        let reader = &self.history.index.reader;
        let postings = match &phrase[..] {
            [term] => reader.find_term(&term.text)?,
            terms => reader.find_phrase(terms)?,
        };
        Ok(postings
            .into_iter()
            .filter(|posting| self.contains(posting.info))
            .map(|posting| posting.info.session())
            .collect())
    }
}
