//! Builds snippets: short excerpts of a message that show why it matched.

use std::ops::Range;

use anyhow::{Context, Result};
use jiff::Timestamp;

use crate::archive::StoredSession;
use crate::index::{MessagePosition, WordTokenizer, indexed_text};
use crate::model::{Message, Role};

/// A hit has at most this many snippets.
pub const MAX_SNIPPETS: usize = 2;
const SNIPPET_BYTES: usize = 220;
/// A snippet starts about this far before its first match.
const LEAD_IN_BYTES: usize = 50;
/// A snippet is shortened by less than this to make it end at a space.
const MAX_WORD_BREAK_BYTES: usize = 30;

/// An excerpt of one message.
pub struct Snippet {
    /// The excerpt on one line, with `…` where the message continues.
    pub text: String,
    /// The byte ranges of `text` that match.
    pub highlights: Vec<Range<usize>>,
    pub position: MessagePosition,
    pub role: Role,
    pub tool: Option<String>,
    pub time: Option<Timestamp>,
    /// The hash of the archived part that holds the message. Copies of a turn share it.
    pub(super) part_hash: blake3::Hash,
}

/// A query term to highlight. Its weight says how important it is that a snippet shows it.
pub struct WeightedTerm<'a> {
    pub text: &'a str,
    pub weight: f32,
}

/// An occurrence of a query term in a message.
struct TermMatch {
    span: Range<usize>,
    /// The term's position in the list of query terms.
    term: usize,
}

/// Returns snippets of the first of these messages, without repeating a message or a text.
pub fn load_snippets(
    stored: &StoredSession,
    positions: &[MessagePosition],
    terms: &[WeightedTerm],
    tokenizer: &mut WordTokenizer,
) -> Result<Vec<Snippet>> {
    let mut distinct = Vec::new();
    for position in positions {
        if !distinct.contains(position) {
            distinct.push(*position);
        }
    }
    let mut snippets: Vec<Snippet> = Vec::new();
    let mut unread = &distinct[..];
    while snippets.len() < MAX_SNIPPETS && !unread.is_empty() {
        let missing_count = MAX_SNIPPETS - snippets.len();
        let (batch, rest) = unread.split_at(missing_count.min(unread.len()));
        unread = rest;
        for message in read_messages(stored, batch)? {
            let snippet = Snippet::around_terms(&message, terms, tokenizer);
            if snippets.iter().all(|other| other.text != snippet.text) {
                snippets.push(snippet);
            }
        }
    }
    Ok(snippets)
}

/// A message, and where the archive has it.
pub(super) struct LocatedMessage {
    pub message: Message,
    pub position: MessagePosition,
    pub part_hash: blake3::Hash,
}

/// Returns the messages in the order of `positions`. Those of one turn are read together, since
/// reaching a message means decompressing all before it.
pub(super) fn read_messages(
    stored: &StoredSession,
    positions: &[MessagePosition],
) -> Result<Vec<LocatedMessage>> {
    let mut ascending = positions.to_vec();
    ascending.sort_unstable();
    let mut located = Vec::new();
    for in_turn in ascending.chunk_by(|a, b| a.turn == b.turn) {
        let turn = stored.turn(in_turn[0].turn)?;
        let numbers = Vec::from_iter(in_turn.iter().map(|position| position.message));
        for (&position, message) in in_turn.iter().zip(stored.messages_at(&turn, &numbers)?) {
            let part = turn.part_containing(position.message);
            located.push(LocatedMessage {
                message,
                position,
                part_hash: part.context("no such message")?.content.hash,
            });
        }
    }
    located.sort_by_key(|found| positions.iter().position(|&other| other == found.position));
    Ok(located)
}

impl Snippet {
    /// Excerpts a message where the terms are densest.
    fn around_terms(
        located: &LocatedMessage,
        terms: &[WeightedTerm],
        tokenizer: &mut WordTokenizer,
    ) -> Self {
        let text = indexed_text(&located.message);
        let mut matches = Vec::new();
        tokenizer.for_each_term(&text, |found| {
            if let Some(term) = terms.iter().position(|term| term.text == found.text) {
                matches.push(TermMatch {
                    span: found.span,
                    term,
                });
            }
        });
        let first = best_first_match(&matches, terms);
        let spans: Vec<_> = matches
            .into_iter()
            .skip(first)
            .map(|found| found.span)
            .collect();
        Self::new(&text, &spans, located)
    }

    /// Excerpts `text` from a little before the first span, and highlights the spans.
    pub(super) fn new(text: &str, spans: &[Range<usize>], located: &LocatedMessage) -> Self {
        let first_match = spans.first().map_or(0, |span| span.start);
        let start = excerpt_start(text, first_match);
        let end = excerpt_end(text, start, first_match);
        let (text, highlights) = render_excerpt(text, start..end, spans);
        Self {
            text,
            highlights,
            position: located.position,
            role: located.message.role,
            tool: located.message.tool.clone(),
            time: located.message.time,
            part_hash: located.part_hash,
        }
    }
}

/// Returns the match at which a snippet should start in order to show the greatest weight of
/// different terms.
fn best_first_match(matches: &[TermMatch], terms: &[WeightedTerm]) -> usize {
    let mut best_match = 0;
    let mut best_weight = 0.0;
    let mut is_counted = vec![false; terms.len()];
    for (candidate, first) in matches.iter().enumerate() {
        let end = first.span.start + SNIPPET_BYTES - LEAD_IN_BYTES;
        is_counted.fill(false);
        let mut weight = 0.0;
        for found in matches[candidate..]
            .iter()
            .take_while(|found| found.span.end <= end)
        {
            if !is_counted[found.term] {
                is_counted[found.term] = true;
                weight += terms[found.term].weight;
            }
        }
        if weight > best_weight {
            best_match = candidate;
            best_weight = weight;
        }
    }
    best_match
}

/// Chooses a start shortly before `first_match`: at a line, else a sentence, else a word.
fn excerpt_start(text: &str, first_match: usize) -> usize {
    let earliest = first_match
        .saturating_sub(LEAD_IN_BYTES)
        .min(text.len().saturating_sub(SNIPPET_BYTES));
    let start = text.ceil_char_boundary(earliest);
    if start == 0 {
        return 0;
    }
    let lead_in = &text[start..first_match];
    let after_line = lead_in.rfind('\n').map(|newline| newline + 1);
    let after_sentence = lead_in.rfind(". ").map(|stop| stop + 2);
    let after_word = lead_in.find(' ').map(|space| space + 1);
    start + after_line.or(after_sentence).or(after_word).unwrap_or(0)
}

/// Chooses an end about [`SNIPPET_BYTES`] after `start`, between two words if possible.
fn excerpt_end(text: &str, start: usize, first_match: usize) -> usize {
    let end = text.floor_char_boundary(start + SNIPPET_BYTES);
    if end == text.len() {
        return end;
    }
    let last_space = text[start..end]
        .rfind([' ', '\n'])
        .map(|offset| start + offset);
    last_space
        .filter(|&space| space + MAX_WORD_BREAK_BYTES > end && space > first_match)
        .unwrap_or(end)
}

/// Puts `text[excerpt]` on one line. Returns that line, and where `spans` ended up in it.
fn render_excerpt(
    text: &str,
    excerpt: Range<usize>,
    spans: &[Range<usize>],
) -> (String, Vec<Range<usize>>) {
    let Range { start, end } = excerpt;
    let mut line = String::from(if start > 0 { "…" } else { "" });
    let mut highlights: Vec<Range<usize>> = Vec::new();
    let spans: Vec<_> = spans.iter().take_while(|span| span.start < end).collect();
    for (offset, c) in text[start..end].trim_end().char_indices() {
        if c.is_whitespace() && (line.is_empty() || line.ends_with([' ', '…'])) {
            continue;
        }
        let char_start = line.len();
        line.push(if c.is_whitespace() { ' ' } else { c });
        if spans.iter().any(|span| span.contains(&(start + offset))) {
            match highlights.last_mut() {
                Some(last) if last.end == char_start => last.end = line.len(),
                _ => highlights.push(char_start..line.len()),
            }
        }
    }
    if !text[end..].trim_end().is_empty() {
        line.push('…');
    }
    (line, highlights)
}
