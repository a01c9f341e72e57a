//! `friction`: the errors that keep coming back.

use std::collections::HashSet;

use anyhow::Result;
use serde_json::json;

use super::Answer;
use super::spots::{Spots, sessions_among};
use crate::history::{Filter, History};
use crate::index::indexed_text;
use crate::util::shell;
use crate::util::text::{count, one_line};

pub fn friction<'h>(
    history: &'h History,
    filter: &Filter,
    limit: usize,
) -> Result<Vec<Answer<'h>>> {
    let (spots, reader, mut errors) = (
        Spots::new(history, filter)?,
        &history.index.reader,
        Vec::new(),
    );
    for signature in reader.repeated_errors()? {
        let seen = spots.of(reader.with_error(signature)?, |_| true);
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
        let complaints = shell::complaints(&text, output.is_error);
        let Some(complaint) = complaints
            .iter()
            .find(|complaint| complaint.signature == signature)
        else {
            continue;
        };
        let fields = json!({"error": complaint.line, "count": times, "sessions": sessions});
        let often = format!("{} in {}", count(times, "time"), count(sessions, "session"));
        answers.push(Answer::at(last, one_line(complaint.line, 240), fields).with("", often));
        if answers.len() == limit {
            break;
        }
    }
    Ok(answers)
}
