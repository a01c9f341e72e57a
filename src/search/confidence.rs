//! Whether a ranked session really matches, or is merely the best of a poor lot.
//!
//! A BM25 score grows with the history, so no threshold on it would hold. Here a word's worth comes
//! from the share of sessions that have it, which does not, and a match is judged by how much of
//! the query's worth it covers.

use super::MatchTier;
use super::clause::{Clause, Clauses, Unit};
use super::common;
use super::rank::{Ranked, Ranking};
use crate::index::WordTokenizer;

/// The share of sessions expected to hold a word, until the history shows that more do.
const EXPECTED_SHARE: f32 = 0.1;
const EXPECTED_SHARE_IF_EVERYDAY: f32 = 0.75;
/// How many sessions' evidence that expectation counts for.
const EXPECTATION_WEIGHT: f32 = 10.0;
/// Added for each two words that stand together as they do in the query.
const PAIR_WORTH: f32 = 0.5;

/// The share of the query's worth that makes a real match.
const COVERAGE: f32 = 0.57;
/// A precedent has this much worth in one place, from at least this many words of its subject.
const MIN_WORTH: f32 = 3.0;
const MIN_SUBJECT_WORDS: usize = 2;
/// A further precedent must score nearly as well as the best session.
const RUNNER_UP: f32 = 0.85;

pub struct Judge<'a> {
    clauses: &'a Clauses,
    ranking: &'a Ranking,
    /// By clause. Only single words have any.
    worth: Vec<f32>,
    names_subject: Vec<bool>,
}

impl<'a> Judge<'a> {
    pub fn new(clauses: &'a Clauses, ranking: &'a Ranking, words: &mut WordTokenizer) -> Self {
        let term = |clause: &'a Clause| clause.term().unwrap_or_default();
        let terms: Vec<&str> = clauses.all.iter().map(term).collect();
        let everyday = common::everyday(&terms, words);
        let worth = |at: usize| match terms[at] {
            "" => 0.0,
            _ => worth(ranking.spread[at], ranking.sessions, everyday[at]),
        };
        Self {
            worth: (0..terms.len()).map(worth).collect(),
            names_subject: terms
                .iter()
                .zip(&everyday)
                .map(|(t, e)| !t.is_empty() && !e)
                .collect(),
            clauses,
            ranking,
        }
    }

    /// The query's words as terms, each with its worth.
    pub fn terms(&self) -> Vec<(&'a str, f32)> {
        let words = self.clauses.all.iter().zip(&self.worth);
        words
            .filter_map(|(c, worth)| Some((c.term()?, *worth)))
            .collect()
    }

    fn worth_of(&self, held: &[bool]) -> f32 {
        let found = self.worth.iter().zip(held).filter(|(_, held)| **held);
        found.map(|(worth, _)| worth).sum()
    }

    /// Half by what its best passage holds, and half by what is said anywhere in it.
    fn covers(&self, ranked: &Ranked) -> bool {
        let units = self.clauses.all.iter().zip(&ranked.nearby);
        let pairs = units
            .filter(|(clause, held)| matches!(clause.unit, Unit::Joined) && **held)
            .count();
        let nearby = self.worth_of(&ranked.nearby);
        let words = (nearby + self.worth_of(&ranked.said).max(nearby)) / 2.0;
        words + PAIR_WORTH * pairs as f32 >= COVERAGE * self.worth.iter().sum::<f32>()
    }

    pub fn tier(&self, ranked: &Ranked) -> MatchTier {
        let mut clauses = self.clauses.all.iter().zip(&ranked.held);
        let has_all = clauses.all(|(clause, held)| *held || clause.term().is_none());
        match (has_all, self.covers(ranked)) {
            (true, true) if self.clauses.corrections.is_empty() => MatchTier::Exact,
            (true, _) | (_, true) => MatchTier::Close,
            _ => MatchTier::Relevance,
        }
    }

    /// Whether the session at this place in the ranking is worth an agent's attention unasked.
    pub fn is_precedent(&self, place: usize) -> bool {
        let (best, ranked) = (&self.ranking.ranked[0], &self.ranking.ranked[place]);
        let subject = self
            .names_subject
            .iter()
            .zip(&ranked.nearby)
            .filter(|(a, b)| **a && **b);
        ranked.score >= RUNNER_UP * best.score
            && subject.count() >= MIN_SUBJECT_WORDS
            && self.worth_of(&ranked.nearby) >= MIN_WORTH
            && self.covers(ranked)
    }
}

fn worth(holding: usize, sessions: usize, everyday: bool) -> f32 {
    let (expected, least) = match everyday {
        true => (EXPECTED_SHARE_IF_EVERYDAY, 0.0),
        false => (EXPECTED_SHARE, 1.0),
    };
    // Without the session that is being judged, or a history of one would find every word common.
    let [holding, sessions] = [holding, sessions].map(|n| n.saturating_sub(1) as f32);
    let share = (holding + EXPECTATION_WEIGHT * expected) / (sessions + EXPECTATION_WEIGHT);
    least - share.max(expected).ln()
}
