//! Implements `how`, which lists the commands that agents ran successfully for a task.

use std::cmp::Reverse;
use std::collections::HashMap;

use anyhow::Result;
use serde_json::json;

use super::answer::Answer;
use super::message_finder::{
    HitScores, MessageFinder, MessageHit, ScoredHit, count_sessions, rarity,
};
use crate::history::{History, SessionFilter};
use crate::index::TextOrigin;
use crate::search::subject_terms;
use crate::util::shell;
use crate::util::text::{ellipsize, pluralize};

const WORD_RARITY_SMOOTHING: f32 = 10.0;
/// A command must score at least this share of the best command's score.
const MIN_SHARE_OF_BEST: f32 = 0.75;
/// A command must have at least this share of the weight of the question's words.
const MIN_SHARE_OF_QUESTION: f32 = 0.4;
/// A command this long counts half, because scripts and commit messages contain words by chance.
const HALF_WEIGHT_BYTES: f32 = 160.0;
/// How much the number of runs counts, relative to the number of sessions.
const RUN_COUNT_WEIGHT: f32 = 0.2;
/// Some commands turn out to be irrelevant once loaded, so this many may be loaded per answer.
const CANDIDATES_PER_ANSWER: usize = 6;
const HEADLINE_BYTES: usize = 600;

/// One command, with all of its successful runs.
#[derive(Default)]
struct CommandRuns<'h> {
    runs: Vec<MessageHit<'h>>,
    score: f32,
}

/// Returns the successful commands that best match the question. Widely used ones rank higher.
pub fn working_commands<'h>(
    history: &'h History,
    question: &str,
    filter: &SessionFilter,
    limit: usize,
) -> Result<Vec<Answer<'h>>> {
    let finder = MessageFinder::new(history, filter)?;
    let candidates = rank_commands(find_matching_runs(&finder, question)?);
    let mut answers = Vec::new();
    for CommandRuns { runs, .. } in candidates
        .iter()
        .take(limit.saturating_mul(CANDIDATES_PER_ANSWER))
    {
        let call = finder.load_message(&runs[0])?;
        let command = shell::bare_command(&call.text);
        if is_incidental_match(command, question) {
            continue;
        }
        answers.push(command_answer(command, runs));
        if answers.len() == limit {
            break;
        }
    }
    Ok(answers)
}

/// Finds the successful runs that contain enough of the question's words. The best scores 1.
fn find_matching_runs<'h>(
    finder: &MessageFinder<'h>,
    question: &str,
) -> Result<Vec<ScoredHit<'h>>> {
    let mut scores = HitScores::default();
    let mut question_weight = 0.0;
    for term in subject_terms(question) {
        let runs = finder.find_term(&term, TextOrigin::Command)?;
        let weight = rarity(runs.len(), WORD_RARITY_SMOOTHING);
        question_weight += weight;
        for run in runs.into_iter().filter(|run| !run.has_failed) {
            scores.add(run, weight);
        }
    }
    let mut runs = scores.into_vec();
    let best_score = runs.iter().map(|run| run.score).fold(0.0, f32::max);
    let min_score = (MIN_SHARE_OF_BEST * best_score).max(question_weight * MIN_SHARE_OF_QUESTION);
    runs.retain(|run| run.score >= min_score);
    for run in &mut runs {
        run.score /= best_score;
    }
    Ok(runs)
}

/// Groups runs by their command. Returns the best command first, and its latest run first.
fn rank_commands(runs: Vec<ScoredHit>) -> Vec<CommandRuns> {
    let mut commands: HashMap<u32, CommandRuns> = HashMap::new();
    for ScoredHit { hit, score } in runs {
        let score = score.powi(2) * HALF_WEIGHT_BYTES / (HALF_WEIGHT_BYTES + hit.bytes as f32);
        let command = commands.entry(hit.call_group).or_default();
        command.runs.push(hit);
        command.score = command.score.max(score);
    }
    let mut commands: Vec<_> = commands.into_values().collect();
    for CommandRuns { runs, score } in &mut commands {
        *score *=
            1.0 + (count_sessions(runs) as f32).ln() + RUN_COUNT_WEIGHT * (runs.len() as f32).ln();
        runs.sort_by_key(|run| Reverse((run.time, &run.row.key)));
    }
    let recency = |command: &CommandRuns| (command.runs[0].time, command.runs[0].call_group);
    commands.sort_by(|a, b| {
        b.score
            .total_cmp(&a.score)
            .then(recency(b).cmp(&recency(a)))
    });
    commands
}

/// Returns whether the command only mentions the subject, as a `grep` for it or a commit message
/// does. That is never so if the question names the command's program.
fn is_incidental_match(command: &str, question: &str) -> bool {
    let program = command.split_whitespace().next();
    let names_program = question
        .split_whitespace()
        .any(|word| Some(word) == program);
    !names_program
        && (shell::is_inspection(command)
            || shell::is_git_commit(command) && !question.contains("commit"))
}

fn command_answer<'h>(command: &str, runs: &[MessageHit<'h>]) -> Answer<'h> {
    let sessions = count_sessions(runs);
    let fields = json!({"command": command, "runs": runs.len(), "sessions": sessions});
    let summary = format!(
        "worked {} in {}",
        pluralize(runs.len(), "time"),
        pluralize(sessions, "session")
    );
    let headline = format!("$ {}", ellipsize(command, HEADLINE_BYTES));
    Answer::new(&runs[0], headline, fields).with_detail("", summary)
}
