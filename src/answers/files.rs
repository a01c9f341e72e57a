//! Implements `files`, which lists the files that work on a topic has read or edited.

use std::collections::HashMap;

use anyhow::Result;
use serde_json::json;

use super::answer::Answer;
use super::message_finder::{MessageFinder, MessageHit, count_sessions};
use crate::history::{History, SessionFilter};
use crate::index::{TextOrigin, path_within};
use crate::search::{self, MatchTier, SearchHit, SearchMode, SearchRequest};
use crate::util::text::pluralize;

/// Files are collected from this many of the sessions that best match the topic.
const MAX_SESSIONS: usize = 10;
/// The weight of reading a file, relative to editing it.
const READ_WEIGHT: f32 = 0.25;
/// A call this many turns away from a match counts half.
const HALF_WEIGHT_TURNS: f32 = 2.0;
/// A session's score relative to the best is raised to this power, so weak matches count little.
const RELEVANCE_EXPONENT: i32 = 4;
/// This is added to a session's number of files, so that one with very few does not dominate.
const FILE_COUNT_SMOOTHING: f32 = 4.0;

/// A file, with the calls that read or edited it.
#[derive(Default)]
struct TouchedFile<'h> {
    calls: Vec<MessageHit<'h>>,
    score: f32,
}

/// Searches for the topic, and returns the files that matter most in the sessions that match.
pub fn files_for_topic<'h>(
    history: &'h History,
    topic: &str,
    filter: &SessionFilter,
    limit: usize,
) -> Result<Vec<Answer<'h>>> {
    let finder = MessageFinder::new(history, filter)?;
    let request = SearchRequest {
        text: topic,
        mode: SearchMode::Query,
        filter,
        limit: MAX_SESSIONS,
    };
    let sessions = search::search(history, &request)?.hits;
    let files = rank_files(&finder, &sessions)?;
    files
        .iter()
        .take(limit)
        .map(|file| file.to_answer(&finder))
        .collect()
}

fn rank_files<'h>(
    finder: &MessageFinder<'h>,
    sessions: &[SearchHit],
) -> Result<Vec<TouchedFile<'h>>> {
    // A call's group is the hash of its file's path.
    let mut files: HashMap<u32, TouchedFile> = HashMap::new();
    for session in sessions
        .iter()
        .filter(|hit| hit.tier != MatchTier::Relevance)
    {
        let mut calls = finder.find_in_session(session.number, |origin| {
            matches!(origin, TextOrigin::Edit | TextOrigin::FileRead)
        })?;
        calls.retain(|call| call.call_group != 0 && !call.has_failed && !call.is_undone);
        calls.sort_by_key(|call| call.call_group);
        let calls_by_file = || calls.chunk_by(|a, b| a.call_group == b.call_group);

        let relevance = (session.score / sessions[0].score).powi(RELEVANCE_EXPONENT);
        // A session that touches many files says less about each.
        let breadth = (FILE_COUNT_SMOOTHING + calls_by_file().count() as f32).sqrt();
        for file_calls in calls_by_file() {
            let weight: f32 = file_calls
                .iter()
                .map(|call| call_weight(call, session))
                .sum();
            let file = files.entry(file_calls[0].call_group).or_default();
            file.calls.extend(file_calls);
            file.score += relevance * weight.ln_1p() / breadth;
        }
    }
    let mut files: Vec<_> = files.into_values().collect();
    files.sort_by(|a, b| {
        let by_group = a.calls[0].call_group.cmp(&b.calls[0].call_group);
        b.score.total_cmp(&a.score).then(by_group)
    });
    Ok(files)
}

/// A long session does many things, so a call counts for more the closer it is to a matching turn.
fn call_weight(call: &MessageHit, session: &SearchHit) -> f32 {
    let turns_from_match = session
        .snippets
        .iter()
        .map(|snippet| snippet.position.turn.abs_diff(call.position.turn))
        .min()
        .unwrap_or(0);
    let weight = if call.is_edit() { 1.0 } else { READ_WEIGHT };
    weight / (1.0 + turns_from_match as f32 / HALF_WEIGHT_TURNS)
}

impl<'h> TouchedFile<'h> {
    fn to_answer(&self, finder: &MessageFinder) -> Result<Answer<'h>> {
        let first_edit = self.calls.iter().find(|call| call.is_edit());
        let source = first_edit.unwrap_or(&self.calls[0]);
        let call = finder.load_message(source)?;
        let path = path_within(&call.text, &source.row.directory).unwrap_or(&call.text);

        let edits = self.calls.iter().filter(|call| call.is_edit()).count();
        let reads = self.calls.len() - edits;
        let sessions = count_sessions(&self.calls);
        let fields = json!({"path": path, "edits": edits, "reads": reads, "sessions": sessions});
        let summary = format!(
            "{} and {} in {}",
            pluralize(edits, "edit"),
            pluralize(reads, "read"),
            pluralize(sessions, "session")
        );
        Ok(Answer::new(source, path.to_owned(), fields).with_detail("", summary))
    }
}
