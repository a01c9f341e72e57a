//! Decides whether a session is a *precedent* for a prompt: one that matches well enough to show to
//! an agent that did not ask for it. A wrong recall costs more than a missed one.

use super::rank::{RankedSession, Ranking};

/// A precedent scores at least this share of the best session's score.
const MIN_SCORE_RATIO: f32 = 0.8;

// By words, a precedent has at least this much of each kind of evidence.
const MIN_COVERAGE: f32 = 0.4;
const MIN_WINDOW_WEIGHT: f32 = 3.0;
const MIN_SUBJECT_WORDS: usize = 2;
// The kinds are then added up, so that a long prompt need not be covered as fully as a short one.
const COVERAGE_FACTOR: f32 = 5.0;
const WINDOW_WEIGHT_FACTOR: f32 = 0.4;
const MAX_COUNTED_PHRASES: usize = 3;
const MIN_WORD_EVIDENCE: f32 = 6.7;

// With a model, the similarity of the nearest passage is added to the evidence of the words.
const SIMILARITY_FACTOR: f32 = 10.0;
const MIN_FUSED_EVIDENCE: f32 = 11.3;
/// A new feature is described much like the old ones, so its words must be covered too.
const MIN_FUSED_COVERAGE: f32 = 0.45;
/// A passage this similar says the same as the prompt, even if it shares no word.
const PARAPHRASE_SIMILARITY: f32 = 0.75;

/// What a session shares with a prompt. `confidence` explains the weights.
pub struct WordEvidence {
    /// The share of the prompt's weight that the session has.
    pub coverage: f32,
    /// The weight of the prompt's words in the session's best window.
    pub window_weight: f32,
    /// How many of those words are not everyday words.
    pub subject_words: usize,
    /// How many of the prompt's phrases and identifiers the conversation has.
    pub phrases: usize,
}

impl WordEvidence {
    fn total(&self) -> f32 {
        COVERAGE_FACTOR * self.coverage.min(1.0)
            + WINDOW_WEIGHT_FACTOR * self.window_weight
            + self.phrases.min(MAX_COUNTED_PHRASES) as f32
    }

    fn is_enough(&self) -> bool {
        self.coverage >= MIN_COVERAGE
            && self.window_weight >= MIN_WINDOW_WEIGHT
            && self.subject_words >= MIN_SUBJECT_WORDS
            && self.total() >= MIN_WORD_EVIDENCE
    }

    fn is_enough_with(&self, similarity: f32) -> bool {
        similarity >= PARAPHRASE_SIMILARITY
            || self.coverage >= MIN_FUSED_COVERAGE
                && self.subject_words >= MIN_SUBJECT_WORDS
                && self.total() + SIMILARITY_FACTOR * similarity >= MIN_FUSED_EVIDENCE
    }
}

pub fn is_precedent(session: &RankedSession, words: &WordEvidence, ranking: &Ranking) -> bool {
    let best_score = ranking.sessions.first().map_or(0.0, |best| best.score);
    let has_evidence = match session.similarity {
        None => words.is_enough(),
        Some(similarity) => {
            words.is_enough_with(similarity.nearest)
                // The turns that match may be those that are not embedded yet.
                || !similarity.is_current && words.is_enough()
        }
    };
    has_evidence && session.score >= MIN_SCORE_RATIO * best_score
}
