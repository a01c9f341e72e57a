//! `friction`: the errors that keep coming back.

use std::collections::HashSet;

use anyhow::Result;
use serde_json::json;

use super::Answer;
use super::spots::{Spots, sessions_among};
use crate::history::{History, SessionFilter};
use crate::index::indexed_text;
use crate::util::shell;
use crate::util::text::{pluralize, to_single_line};

pub fn recurring_errors<'h>(
    history: &'h History,
    filter: &SessionFilter,
    limit: usize,
) -> Result<Vec<Answer<'h>>> {
    let (spots, reader, mut errors) = (
        Spots::new(history, filter)?,
        &history.index.reader,
        Vec::new(),
    );
    for signature in reader.repeated_error_signatures()? {
        let seen = spots.of(reader.find_outputs_with_error(signature)?, |_| true);
        errors.push((sessions_among(&seen), seen.len(), signature, seen));
    }
    errors.retain(|(sessions, ..)| *sessions > 1);
    errors.sort_by_key(|(sessions, times, signature, _)| {
        std::cmp::Reverse((*sessions, *times, *signature))
    });

    let (mut answers, mut counted) = (Vec::new(), HashSet::new());
    for (sessions, times, signature, seen) in errors {
        // Another line of an error that is listed already.
        let new = seen
            .iter()
            .filter(|spot| counted.insert((spot.number, spot.passage)))
            .count();
        let Some(last) = seen
            .iter()
            .max_by_key(|spot| spot.time)
            .filter(|_| 2 * new > times)
        else {
            continue;
        };
        let output = spots.message(last)?;
        let text = indexed_text(&output);
        let complaints = shell::error_lines(&text, output.is_error);
        let Some(complaint) = complaints
            .iter()
            .find(|complaint| complaint.signature == signature)
        else {
            continue;
        };
        let fields = json!({"error": complaint.text, "count": times, "sessions": sessions});
        let often = format!(
            "{} in {}",
            pluralize(times, "time"),
            pluralize(sessions, "session")
        );
        answers.push(Answer::at(last, to_single_line(complaint.text, 240), fields).with("", often));
        if answers.len() == limit {
            break;
        }
    }
    Ok(answers)
}
