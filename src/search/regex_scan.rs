//! Implements `--re`, which scans the archive's full text because no index can answer a regular
//! expression.

use anyhow::{Context, Result, bail};
use rayon::prelude::*;
use regex::{Regex, RegexBuilder};

use super::request::SearchRequest;
use super::results::{MatchTier, SearchHit, SearchResults};
use super::snippet::{LocatedMessage, MAX_SNIPPETS, Snippet};
use crate::archive::StoredSession;
use crate::history::{History, RoleFilter};
use crate::index::{
    DejaCallDetector, MessagePosition, SessionNumber, SessionRow, TextOrigin, full_text,
};

const MAX_COMPILED_BYTES: usize = 4 << 20;
const MAX_HIGHLIGHTS_PER_MESSAGE: usize = 16;

/// The matches in one session.
#[derive(Default)]
struct RegexMatches {
    message_count: usize,
    /// Snippets of the first messages that match.
    snippets: Vec<Snippet>,
}

/// Returns the sessions that match the request's pattern. They are not ranked, and come newest
/// first.
pub fn search_regex<'h>(
    history: &'h History,
    request: &SearchRequest,
) -> Result<SearchResults<'h>> {
    let regex = compile(request.text)?;
    let search_session = |(number, row): (SessionNumber, &'h SessionRow)| {
        // A fork's inherited turns are found in its parent, if it has one.
        let skip_inherited = history.has_parent(row);
        let stored = history.open_session(row)?;
        let matches = scan_session(&stored, row, &regex, request.filter.role, skip_inherited)
            .with_context(|| format!("cannot search {}", row.key))?;
        Ok((matches.message_count > 0).then_some(SearchHit {
            number,
            row,
            score: matches.message_count as f32,
            tier: MatchTier::Exact,
            match_count: matches.message_count,
            snippets: matches.snippets,
            matched_words: Vec::new(),
            similarity: None,
        }))
    };
    let scanned: Vec<_> = history
        .list_with_memory_files(request.filter)?
        .into_par_iter()
        .map(search_session)
        .collect::<Result<_>>()?;
    let mut hits: Vec<_> = scanned.into_iter().flatten().collect();
    let total = hits.len();
    hits.truncate(request.limit);
    Ok(SearchResults {
        hits,
        total,
        ..SearchResults::default()
    })
}

fn compile(pattern: &str) -> Result<Regex> {
    let regex = RegexBuilder::new(pattern)
        .case_insensitive(true)
        .multi_line(true)
        .size_limit(MAX_COMPILED_BYTES)
        .build();
    if let Err(regex::Error::CompiledTooBig(_)) = regex {
        bail!(
            "the pattern is too costly: it compiles to over {} MiB",
            MAX_COMPILED_BYTES >> 20
        );
    }
    regex.context("the pattern is not a regular expression")
}

fn scan_session(
    stored: &StoredSession,
    row: &SessionRow,
    regex: &Regex,
    role: Option<RoleFilter>,
    skip_inherited: bool,
) -> Result<RegexMatches> {
    let mut matches = RegexMatches::default();
    let mut turns = Vec::from_iter(stored.turns()?.into_iter().enumerate());
    // The snippets of a memory or plan file come from its latest versions.
    if row.is_memory_file() {
        turns.reverse();
    }
    for (turn_number, turn) in turns {
        if skip_inherited && turn.flags.is_inherited {
            continue;
        }
        let mut deja_calls = DejaCallDetector::default();
        let mut next_message = 0;
        for part in &turn.parts {
            for message in stored.part_messages(part)? {
                let position = MessagePosition {
                    turn: turn_number,
                    message: next_message,
                };
                next_message += 1;
                if deja_calls.is_deja_activity(&message)
                    || role.is_some_and(|role| !role.matches(TextOrigin::of(&message)))
                {
                    continue;
                }
                let located = LocatedMessage {
                    message,
                    position,
                    part_hash: part.content.hash,
                };
                let text = full_text(&located.message);
                let found = regex.find_iter(&text).take(MAX_HIGHLIGHTS_PER_MESSAGE);
                let spans: Vec<_> = found.map(|found| found.range()).collect();
                if spans.is_empty() {
                    continue;
                }
                matches.message_count += 1;
                if matches.snippets.len() < MAX_SNIPPETS {
                    matches.snippets.push(Snippet::new(&text, &spans, &located));
                }
            }
        }
    }
    Ok(matches)
}
