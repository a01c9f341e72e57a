//! The output of a search.

use serde::Serialize;

use super::snippet::Snippet;
use crate::index::{SessionNumber, SessionRow};

/// How well a session matches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum MatchTier {
    /// The session contains every word of the query in some form, and not just scattered about.
    Exact,
    /// The session contains most of what matters in the query, or a corrected spelling of it.
    Close,
    /// The session lacks much of the query's words, but has a passage that means much the same.
    Semantic,
    /// The session is only a guess: it ranks well, but lacks too much of the query.
    Relevance,
}

/// A session that matches.
pub struct SearchHit<'h> {
    pub number: SessionNumber,
    pub row: &'h SessionRow,
    /// Scores can be compared only within one search.
    pub score: f32,
    pub tier: MatchTier,
    /// How many passages matched.
    pub match_count: usize,
    /// Excerpts of the best passages, best first.
    pub snippets: Vec<Snippet>,
    /// The distinct words of the snippets that match the query. They are spelt as the archive has
    /// them, and so are redacted.
    pub matched_words: Vec<String>,
    /// How close the nearest passage is in meaning, from about 0 to 1, if a model ranked the hit.
    pub similarity: Option<f32>,
}

/// The best hits of a search, and how its query was understood.
#[derive(Default)]
pub struct SearchResults<'h> {
    pub hits: Vec<SearchHit<'h>>,
    /// How many sessions matched, including those beyond the limit.
    pub total: usize,
    /// Each misspelt word, and the spelling that was searched for in its place.
    pub corrections: Vec<(String, String)>,
    /// The words and phrases that the query excluded with `-`, as typed.
    pub excluded: Vec<String>,
    /// Whether meaning had a part in the ranking.
    pub is_by_meaning: bool,
    /// Says why a search was wholly or partly by words alone, although search by meaning is on.
    pub meaning_notice: Option<String>,
}

impl SearchResults<'_> {
    /// Returns the tier of the best hit, or the lowest tier if there is none.
    pub fn tier(&self) -> MatchTier {
        self.hits
            .first()
            .map_or(MatchTier::Relevance, |hit| hit.tier)
    }
}
