//! What the ways of reading share: sessions found as one types, and a transcript as steps.

pub mod diff;
mod family;
pub mod stats;
mod step;
mod typing;

use std::collections::BTreeSet;

use anyhow::Result;

pub use family::SessionFamily;
pub use step::{
    MessagePosition, TranscriptPart, TranscriptStep, strip_ansi_colours, turn_flag_labels,
};

use crate::agents;
use crate::history::{History, SessionFilter};
use crate::index::SessionRow;
use crate::model::Role;
use crate::search::{self, MatchTier, SearchMode, SearchRequest, Snippet};

/// A session in a list, and what matched in it if there is a query.
pub struct ListingEntry<'h> {
    pub row: &'h SessionRow,
    pub snippets: Vec<Snippet>,
}

impl ListingEntry<'_> {
    /// The words that matched, as the session spells them.
    pub fn matched_words(&self) -> BTreeSet<String> {
        let words = self.snippets.iter().flat_map(|snippet| {
            let spans = snippet.highlights.iter();
            spans.map(|span| snippet.text[span.clone()].to_lowercase())
        });
        words.collect()
    }
}

#[derive(Default)]
pub struct SessionListing<'h> {
    pub entries: Vec<ListingEntry<'h>>,
    pub total: usize,
    /// The likely rest of the word that is being typed.
    pub completion: String,
    /// What a person should know about these results.
    pub notice: Option<String>,
}

/// The best sessions for a query that may end in half a word. Without one, the latest.
pub fn find_sessions<'h>(
    history: &'h History,
    typed: &str,
    filter: &SessionFilter,
    limit: usize,
) -> Result<SessionListing<'h>> {
    let query = typing::complete_query(typed, &history.index.reader)?;
    if query.trim().is_empty() {
        let rows = history.list(filter)?;
        let entry = |row: &&'h SessionRow| ListingEntry {
            row,
            snippets: Vec::new(),
        };
        return Ok(SessionListing {
            entries: rows.iter().take(limit).map(entry).collect(),
            total: rows.len(),
            ..SessionListing::default()
        });
    }
    if let Some(listing) = find_by_pasted_id(history, typed.trim()) {
        return Ok(listing);
    }
    let request = SearchRequest {
        text: &query,
        mode: SearchMode::Query,
        filter,
        limit,
    };
    let results = search::search(history, &request)?;
    let remark = match results.corrections.first() {
        _ if results.hits.is_empty() => None,
        Some((typed, meant)) => Some(format!("Searching for “{meant}” in place of “{typed}”")),
        None if results.tier() == MatchTier::Relevance => {
            Some("No close match. These are the nearest".into())
        }
        None => None,
    };
    let entries = results.hits.into_iter().map(|hit| ListingEntry {
        row: hit.row,
        snippets: hit.snippets,
    });
    let entries: Vec<_> = entries.collect();
    let words = entries.iter().take(3).flat_map(ListingEntry::matched_words);
    Ok(SessionListing {
        completion: typing::rest_of_word(typed, words.filter(|_| query != typed)),
        total: results.total,
        entries,
        notice: remark,
    })
}

/// A pasted id is looked up. Fewer than eight characters could be a word such as `face`.
fn find_by_pasted_id<'h>(history: &'h History, typed: &str) -> Option<SessionListing<'h>> {
    if typed.len() < 8 || typed.contains(' ') || !typed.contains(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let [row] = history.find_all(typed, None)[..] else {
        return None;
    };
    let snippets = Vec::new();
    Some(SessionListing {
        entries: vec![ListingEntry { row, snippets }],
        total: 1,
        ..SessionListing::default()
    })
}

/// An archive can hold sessions of an agent that only a later deja knows.
pub fn agent_name(id: &str) -> &str {
    agents::find(id).map_or(id, |harness| harness.name())
}

/// Who or what a snippet quotes.
pub fn snippet_speaker(snippet: &Snippet) -> String {
    let tool = snippet.tool.as_deref().unwrap_or("tool");
    match snippet.role {
        Role::User => "user".into(),
        Role::Assistant => "assistant".into(),
        Role::Summary => "summary".into(),
        Role::ToolCall => tool.into(),
        Role::ToolOutput => format!("{tool} output"),
    }
}

/// The distinct values of something that sessions have, such as their machine.
pub fn distinct_values<'h>(history: &'h History, of: fn(&SessionRow) -> &str) -> BTreeSet<&'h str> {
    history.rows().map(|(_, row)| of(row)).collect()
}
