//! Implements `fix`, which finds what was done after an error before, and whether it helped.

use std::cmp::Reverse;
use std::collections::HashMap;

use anyhow::Result;
use rayon::prelude::*;

use super::answer::Answer;
use super::fix_attempt::{ErrorQuery, FixAttempt};
use super::message_finder::{HitScores, MessageFinder, ScoredHit, rarity};
use crate::history::{History, SessionFilter};
use crate::index::{SessionNumber, TextOrigin};

/// This many earlier occurrences of the error are read, unless more answers are wanted.
const OCCURRENCES_TO_READ: usize = 10;
/// An output that is found by its words must have this share of their total weight.
const MIN_WORD_COVERAGE: f32 = 0.7;
const WORD_RARITY_SMOOTHING: f32 = 4.0;

/// Returns what earlier sessions did about an error, with the fixes that worked first. With
/// `strict`, only the very same error counts, and only a fix after which the command passed.
pub fn past_fixes<'h>(
    history: &'h History,
    error: &str,
    filter: &SessionFilter,
    limit: usize,
    strict: bool,
) -> Result<Vec<Answer<'h>>> {
    let finder = MessageFinder::new(history, filter)?;
    let error = ErrorQuery::new(error);
    let mut outputs = find_by_signatures(&finder, &error)?;
    let is_same_error = !outputs.is_empty();
    if !is_same_error && !strict {
        outputs = find_by_words(&finder, &error)?;
    }
    let mut outputs = best_in_each_session(outputs);
    outputs.truncate(OCCURRENCES_TO_READ.max(limit));

    let mut attempts = outputs
        .into_par_iter()
        .map(|output| Ok((FixAttempt::read(history, &output.hit, &error)?, output)))
        .collect::<Result<Vec<_>>>()?;
    attempts.retain(|(attempt, _)| attempt.has_steps() && (!strict || attempt.has_passed()));
    attempts.sort_by_key(|(attempt, output)| {
        Reverse((
            attempt.has_passed(),
            attempt.has_ended_error(),
            output.score.to_bits(),
            output.hit.time,
        ))
    });
    Ok(attempts
        .into_iter()
        .take(limit)
        .map(|(attempt, output)| attempt.into_answer(&output.hit, is_same_error))
        .collect())
}

/// Finds the outputs that have an error line in common with the query.
fn find_by_signatures<'h>(
    finder: &MessageFinder<'h>,
    error: &ErrorQuery,
) -> Result<Vec<ScoredHit<'h>>> {
    let mut scores = HitScores::default();
    for (line_index, signature) in error.signatures.iter().enumerate() {
        let outputs = finder.find_outputs_with_error(*signature)?;
        // An early line of an error is its cause more often than a later one, and so is a rare line.
        let weight = 1.0 / (line_index + 1) as f32 / (2.0 + outputs.len() as f32).ln();
        for output in outputs {
            scores.add(output, weight);
        }
    }
    Ok(scores.into_vec())
}

/// Finds the failed outputs that contain most of the query's words. This catches a query that is
/// only part of an error, or an error that was worded a little differently.
fn find_by_words<'h>(finder: &MessageFinder<'h>, error: &ErrorQuery) -> Result<Vec<ScoredHit<'h>>> {
    let mut scores = HitScores::default();
    let mut total_weight = 0.0;
    let terms = error.terms().into_iter();
    for term in terms.filter(|term| !term.starts_with(|c: char| c.is_ascii_digit())) {
        let outputs = finder.find_term(&term, TextOrigin::CommandOutput)?;
        let weight = rarity(outputs.len(), WORD_RARITY_SMOOTHING);
        total_weight += weight;
        for output in outputs.into_iter().filter(|output| output.has_failed) {
            scores.add(output, weight);
        }
    }
    let mut outputs = scores.into_vec();
    outputs.retain(|output| output.score >= MIN_WORD_COVERAGE * total_weight);
    Ok(outputs)
}

/// Keeps the best output of each session, and sorts them best first. Of equal matches the last is
/// kept, because that is the one after which the error went away.
fn best_in_each_session(outputs: Vec<ScoredHit>) -> Vec<ScoredHit> {
    // The bits of a positive float sort like the float itself.
    let rank = |ScoredHit { hit, score }: &ScoredHit| {
        (
            score.to_bits(),
            hit.time,
            hit.position.turn,
            hit.position.message,
        )
    };
    let mut best: HashMap<SessionNumber, ScoredHit> = HashMap::new();
    for output in outputs {
        best.entry(output.hit.session)
            .and_modify(|kept| *kept = std::cmp::max_by_key(*kept, output, rank))
            .or_insert(output);
    }
    let mut best: Vec<_> = best.into_values().collect();
    best.sort_by_key(|output| Reverse(rank(output)));
    best
}
