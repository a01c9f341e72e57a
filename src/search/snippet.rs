//! The stretch of a message that shows why it matched.

use std::ops::Range;

use anyhow::{Context, Result};
use jiff::Timestamp;

use crate::archive::StoredSession;
use crate::index::{MessagePosition, WordTokenizer, indexed_text};
use crate::model::{Message, Role};

const WIDTH: usize = 220;
const LEAD: usize = 50;

pub struct Snippet {
    /// On one line.
    pub text: String,
    pub highlights: Vec<Range<usize>>,
    pub position: MessagePosition,
    pub role: Role,
    pub tool: Option<String>,
    pub time: Option<Timestamp>,
    /// The same for copies of a turn in several sessions.
    pub(super) source: blake3::Hash,
}

/// Snippets of the first passages that differ. `terms` are what to look for, each with its worth.
pub fn load_best(
    stored: &StoredSession,
    passages: &[MessagePosition],
    terms: &[(&str, f32)],
    words: &mut WordTokenizer,
) -> Result<Vec<Snippet>> {
    let mut snippets: Vec<Snippet> = Vec::new();
    for &passage in passages {
        if snippets.len() < super::SNIPPETS && snippets.iter().all(|s| s.position != passage) {
            let snippet = Snippet::load(stored, passage, terms, words)?;
            if snippets.iter().all(|other| other.text != snippet.text) {
                snippets.push(snippet);
            }
        }
    }
    Ok(snippets)
}

impl Snippet {
    fn load(
        stored: &StoredSession,
        passage: MessagePosition,
        terms: &[(&str, f32)],
        words: &mut WordTokenizer,
    ) -> Result<Self> {
        let turn = stored.turn(passage.turn)?;
        let message = stored.messages_at(&turn, &[passage.message])?.remove(0);
        let source = turn
            .part_containing(passage.message)
            .context("no such message")?
            .content
            .hash;
        let text = indexed_text(&message);
        let mut found = Vec::new();
        words.for_each_term(&text, |term| {
            let wanted = terms.iter().position(|(wanted, _)| *wanted == term.text);
            found.extend(wanted.map(|at| (term.span, at)));
        });
        let first = densest(&found, terms);
        let spans: Vec<_> = found
            .into_iter()
            .skip(first)
            .map(|(span, _)| span)
            .collect();
        Ok(Self::cut(&text, &spans, &message, passage, source))
    }

    /// Shows the text from a little before the first span on.
    pub(super) fn cut(
        text: &str,
        spans: &[Range<usize>],
        message: &Message,
        passage: MessagePosition,
        source: blake3::Hash,
    ) -> Self {
        let first = spans.first().map_or(0, |span| span.start);
        let earliest = first
            .saturating_sub(LEAD)
            .min(text.len().saturating_sub(WIDTH));
        let mut start = text.ceil_char_boundary(earliest);
        if start > 0 {
            let lead = &text[start..first];
            let sentence = lead.rfind('\n').or(lead.rfind(". ").map(|at| at + 1));
            start += sentence.or(lead.find(' ')).map_or(0, |at| at + 1);
        }
        let mut end = text.floor_char_boundary(start + WIDTH);
        if end < text.len() {
            let space = text[start..end].rfind([' ', '\n']).map(|at| start + at);
            end = space
                .filter(|at| *at + 30 > end && *at > first)
                .unwrap_or(end);
        }

        let mut line = String::from(if start > 0 { "…" } else { "" });
        let mut highlights: Vec<Range<usize>> = Vec::new();
        let spans: Vec<_> = spans.iter().take_while(|span| span.start < end).collect();
        for (at, c) in text[start..end].trim_end().char_indices() {
            if c.is_whitespace() && (line.is_empty() || line.ends_with([' ', '…'])) {
                continue;
            }
            let from = line.len();
            line.push(if c.is_whitespace() { ' ' } else { c });
            if spans.iter().any(|span| span.contains(&(start + at))) {
                match highlights.last_mut().filter(|last| last.end == from) {
                    Some(last) => last.end = line.len(),
                    None => highlights.push(from..line.len()),
                }
            }
        }
        if !text[end..].trim_end().is_empty() {
            line.push('…');
        }
        Self {
            text: line,
            highlights,
            position: passage,
            role: message.role,
            tool: message.tool.clone(),
            time: message.time,
            source,
        }
    }
}

/// The match that starts the stretch in which the most worth of different terms stands.
fn densest(found: &[(Range<usize>, usize)], terms: &[(&str, f32)]) -> usize {
    let mut best = (0.0, 0);
    let mut counted = vec![false; terms.len()];
    for (at, (first, _)) in found.iter().enumerate() {
        counted.fill(false);
        let within = found[at..]
            .iter()
            .take_while(|(span, _)| span.end <= first.start + WIDTH - LEAD);
        let new = within.filter(|(_, term)| !std::mem::replace(&mut counted[*term], true));
        let worth: f32 = new.map(|(_, term)| terms[*term].1).sum();
        if worth > best.0 {
            best = (worth, at);
        }
    }
    best.1
}
