//! Implements `friction`, which lists the errors that recur across sessions.

use std::cmp::Reverse;
use std::collections::HashSet;

use anyhow::Result;
use serde_json::json;

use super::answer::Answer;
use super::message_finder::{MessageFinder, MessageHit, count_sessions};
use crate::history::{History, SessionFilter};
use crate::index::indexed_text;
use crate::util::shell;
use crate::util::text::{pluralize, to_single_line};

const HEADLINE_BYTES: usize = 240;

/// An error line that was reported in more than one session.
struct RecurringError<'h> {
    signature: u32,
    session_count: usize,
    /// The tool outputs that report it.
    outputs: Vec<MessageHit<'h>>,
}

/// Returns the errors that occurred in several sessions, the most widespread first.
pub fn recurring_errors<'h>(
    history: &'h History,
    filter: &SessionFilter,
    limit: usize,
) -> Result<Vec<Answer<'h>>> {
    let finder = MessageFinder::new(history, filter)?;
    let mut answers = Vec::new();
    let mut seen_outputs = HashSet::new();
    for error in rank_errors(&finder)? {
        // If half of its outputs were counted already, this is another line of an earlier error.
        let outputs = error.outputs.iter();
        let new_outputs = outputs
            .filter(|output| seen_outputs.insert(output.id()))
            .count();
        if 2 * new_outputs > error.outputs.len()
            && let Some(answer) = error.to_answer(&finder)?
        {
            answers.push(answer);
            if answers.len() == limit {
                break;
            }
        }
    }
    Ok(answers)
}

fn rank_errors<'h>(finder: &MessageFinder<'h>) -> Result<Vec<RecurringError<'h>>> {
    let mut errors = Vec::new();
    for signature in finder.history.index.reader.repeated_error_signatures()? {
        let outputs = finder.find_outputs_with_error(signature)?;
        let session_count = count_sessions(&outputs);
        if session_count > 1 {
            errors.push(RecurringError {
                signature,
                session_count,
                outputs,
            });
        }
    }
    errors
        .sort_by_key(|error| Reverse((error.session_count, error.outputs.len(), error.signature)));
    Ok(errors)
}

impl<'h> RecurringError<'h> {
    /// Quotes the error from its latest output, because the index has only its signature. Returns
    /// `None` if the line is not found there.
    fn to_answer(&self, finder: &MessageFinder) -> Result<Option<Answer<'h>>> {
        let Some(latest) = self.outputs.iter().max_by_key(|output| output.time) else {
            return Ok(None);
        };
        let output = finder.load_message(latest)?;
        let text = indexed_text(&output);
        let lines = shell::error_lines(&text, output.is_error);
        let Some(line) = lines.iter().find(|line| line.signature == self.signature) else {
            return Ok(None);
        };
        let (times, sessions) = (self.outputs.len(), self.session_count);
        let fields = json!({"error": line.text, "count": times, "sessions": sessions});
        let frequency = format!(
            "{} in {}",
            pluralize(times, "time"),
            pluralize(sessions, "session")
        );
        let answer = Answer::new(latest, to_single_line(line.text, HEADLINE_BYTES), fields);
        Ok(Some(answer.with_detail("", frequency)))
    }
}
