//! Decides whether a ranked session really matches, or is only the best of a poor set.
//!
//! BM25 scores grow with the history, so no fixed threshold on them would work. Here each word is
//! weighted by the share of sessions that contain it, which does not grow, and a match is measured
//! by how much of the query's total weight it covers.
//!
//! A *clause* is a word or a phrase of the query. A session's *best window* is its best-scoring
//! passage together with that passage's neighbours. A *precedent* is a session that matches well
//! enough to show to an agent that did not ask for it.

use super::clause::{ClauseKind, QueryClauses};
use super::common_words::flag_everyday_terms;
use super::passage_score::PassageScores;
use super::rank::{RankedSession, Ranking};
use super::results::MatchTier;
use super::snippet::WeightedTerm;
use crate::index::WordTokenizer;

/// A word is assumed to be in this share of sessions, unless the history shows that it is in more.
const PRIOR_SHARE: f32 = 0.1;
/// This replaces [`PRIOR_SHARE`] for an everyday word such as "fix" or "please".
const EVERYDAY_PRIOR_SHARE: f32 = 0.75;
/// The assumed share counts as much as the evidence of this many sessions.
const PRIOR_SESSIONS: f32 = 10.0;
/// A match gains this weight for each phrase clause in its best window.
const PHRASE_BONUS: f32 = 0.5;

/// A real match covers at least this share of the query's weight.
const MIN_COVERAGE: f32 = 0.57;
/// A precedent has at least this much weight in its best window.
const MIN_PRECEDENT_WEIGHT: f32 = 3.0;
/// A precedent's best window has at least this many query words that are not everyday words.
const MIN_PRECEDENT_SUBJECT_WORDS: usize = 2;
/// A precedent scores at least this share of the best session's score.
const MIN_PRECEDENT_SCORE_RATIO: f32 = 0.85;

/// Measures how well the ranked sessions match one query.
pub struct MatchConfidence<'a> {
    clauses: &'a QueryClauses,
    best_score: f32,
    /// The weight of each clause. It is 0 for a clause that is not a single word.
    weights: Vec<f32>,
    /// For each clause, whether it is a single word that is not an everyday word.
    is_subject_word: Vec<bool>,
}

impl<'a> MatchConfidence<'a> {
    pub fn new(
        clauses: &'a QueryClauses,
        ranking: &Ranking,
        tokenizer: &mut WordTokenizer,
    ) -> Self {
        let terms: Vec<&str> = clauses
            .all
            .iter()
            .map(|clause| clause.term().unwrap_or_default())
            .collect();
        let is_everyday = flag_everyday_terms(&terms, tokenizer);
        let weight = |clause: usize| match terms[clause] {
            "" => 0.0,
            _ => term_weight(
                ranking.sessions_with_clause[clause],
                ranking.indexed_session_count,
                is_everyday[clause],
            ),
        };
        let is_subject_word = |clause: usize| !terms[clause].is_empty() && !is_everyday[clause];
        Self {
            clauses,
            best_score: ranking.sessions.first().map_or(0.0, |best| best.score),
            weights: (0..terms.len()).map(weight).collect(),
            is_subject_word: (0..terms.len()).map(is_subject_word).collect(),
        }
    }

    /// Returns the terms of the query's single words, each with its weight.
    pub fn weighted_terms(&self) -> Vec<WeightedTerm<'a>> {
        let clauses = self.clauses.all.iter().zip(&self.weights);
        clauses
            .filter_map(|(clause, &weight)| {
                Some(WeightedTerm {
                    text: clause.term()?,
                    weight,
                })
            })
            .collect()
    }

    /// Grades a session as an exact match, a close match or only a guess.
    pub fn tier(&self, session: &RankedSession) -> MatchTier {
        let mut clauses = self.clauses.all.iter().zip(&session.passages.in_session);
        let has_every_word =
            clauses.all(|(clause, is_present)| *is_present || clause.term().is_none());
        match (has_every_word, self.covers_query(&session.passages)) {
            (true, true) if self.clauses.corrections.is_empty() => MatchTier::Exact,
            (true, _) | (_, true) => MatchTier::Close,
            _ => MatchTier::Relevance,
        }
    }

    /// Returns whether a session matches well enough to show to an agent that did not ask for it.
    pub fn is_precedent(&self, session: &RankedSession) -> bool {
        let in_best_window = &session.passages.in_best_window;
        let subject_words = select(&self.is_subject_word, in_best_window)
            .filter(|is_subject| **is_subject)
            .count();
        session.score >= MIN_PRECEDENT_SCORE_RATIO * self.best_score
            && subject_words >= MIN_PRECEDENT_SUBJECT_WORDS
            && self.total_weight(in_best_window) >= MIN_PRECEDENT_WEIGHT
            && self.covers_query(&session.passages)
    }

    /// Returns whether a session has enough of the query's weight. Half of the measure is the
    /// weight in its best window, and half is the weight anywhere in its conversation text.
    fn covers_query(&self, passages: &PassageScores) -> bool {
        let phrases = select(&self.clauses.all, &passages.in_best_window)
            .filter(|clause| matches!(clause.kind, ClauseKind::Phrase))
            .count();
        let window_weight = self.total_weight(&passages.in_best_window);
        let conversation_weight = self
            .total_weight(&passages.in_conversation)
            .max(window_weight);
        let covered = (window_weight + conversation_weight) / 2.0 + PHRASE_BONUS * phrases as f32;
        covered >= MIN_COVERAGE * self.weights.iter().sum::<f32>()
    }

    /// Adds up the weights of the clauses that are present.
    fn total_weight(&self, is_present: &[bool]) -> f32 {
        select(&self.weights, is_present).sum()
    }
}

/// Returns the items whose flag is set.
fn select<'i, T>(items: &'i [T], flags: &[bool]) -> impl Iterator<Item = &'i T> {
    let flagged = items.iter().zip(flags).filter(|(_, flag)| **flag);
    flagged.map(|(item, _)| item)
}

/// Returns the weight of a word that `containing` of `total` sessions have. A rarer word weighs
/// more, up to a limit that the prior share sets.
fn term_weight(containing: usize, total: usize, is_everyday: bool) -> f32 {
    let (prior_share, base_weight) = match is_everyday {
        true => (EVERYDAY_PRIOR_SHARE, 0.0),
        false => (PRIOR_SHARE, 1.0),
    };
    // Leave out the matching session itself, or in a history of one every word would be common.
    let [containing, total] = [containing, total].map(|count| count.saturating_sub(1) as f32);
    let share = (containing + PRIOR_SESSIONS * prior_share) / (total + PRIOR_SESSIONS);
    base_weight - share.max(prior_share).ln()
}
