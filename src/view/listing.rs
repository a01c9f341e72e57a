//! Builds the list of sessions that the terminal UI and the web page show while the user types.

use std::collections::BTreeSet;

use anyhow::Result;

use super::completion;
use crate::history::{History, SessionFilter};
use crate::index::SessionRow;
use crate::search::{self, MatchTier, SearchMode, SearchRequest, Snippet};

/// The suggested completion is taken from the matches in this many of the best sessions.
const ENTRIES_USED_FOR_COMPLETION: usize = 3;

/// Shorter text is not looked up as a session id, since it could be a word such as `face`.
const MIN_PASTED_ID_LENGTH: usize = 8;

/// One session in a listing.
pub struct ListingEntry<'h> {
    pub row: &'h SessionRow,
    /// The passages that matched, best first. It is empty if there was no search.
    pub snippets: Vec<Snippet>,
}

impl<'h> ListingEntry<'h> {
    fn without_snippets(row: &'h SessionRow) -> Self {
        Self {
            row,
            snippets: Vec::new(),
        }
    }

    /// Returns the words in the snippets that matched the query, in lower case.
    pub fn matched_words(&self) -> BTreeSet<String> {
        let words = self.snippets.iter().flat_map(|snippet| {
            let ranges = snippet.highlights.iter();
            ranges.map(|range| snippet.text[range.clone()].to_lowercase())
        });
        words.collect()
    }
}

/// The first sessions that match a query and a filter.
#[derive(Default)]
pub struct SessionListing<'h> {
    pub entries: Vec<ListingEntry<'h>>,
    /// The number of sessions that match, including those beyond the limit.
    pub total: usize,
    /// The letters that probably complete the word being typed.
    pub completion: String,
    /// A caveat to show with the results, such as a spelling correction.
    pub notice: Option<String>,
}

/// Finds the best sessions for a query that may end in half a word. An empty query lists the latest
/// sessions.
pub fn find_sessions<'h>(
    history: &'h History,
    typed: &str,
    filter: &SessionFilter,
    limit: usize,
) -> Result<SessionListing<'h>> {
    let query = completion::complete_query(typed, history)?;
    if query.trim().is_empty() {
        let rows = history.list(filter)?;
        let latest = rows.iter().take(limit).copied();
        return Ok(SessionListing {
            entries: latest.map(ListingEntry::without_snippets).collect(),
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
    let notice = match results.short_query_note() {
        Some(note) => Some(note),
        None if results.hits.is_empty() => search::explain_unsearchable(&request),
        None if results.tier() == MatchTier::Relevance => {
            Some("No close match. These are the nearest".into())
        }
        None => completion::left_out_letter(typed)
            .map(|letter| format!("Type a space to search for “{letter}” too")),
    };
    let entries = results.hits.into_iter().map(|hit| ListingEntry {
        row: hit.row,
        snippets: hit.snippets,
    });
    let entries: Vec<_> = entries.collect();
    let was_completed = query != typed;
    let words = entries
        .iter()
        .take(ENTRIES_USED_FOR_COMPLETION)
        .flat_map(ListingEntry::matched_words);
    Ok(SessionListing {
        completion: completion::rest_of_word(typed, words.filter(|_| was_completed)),
        total: results.total,
        entries,
        notice,
    })
}

/// Lists the one session that `typed` identifies, if the text looks like a session id.
fn find_by_pasted_id<'h>(history: &'h History, typed: &str) -> Option<SessionListing<'h>> {
    if typed.len() < MIN_PASTED_ID_LENGTH
        || typed.contains(' ')
        || !typed.contains(|c: char| c.is_ascii_digit())
    {
        return None;
    }
    let [row] = history.find_sessions(typed, None)[..] else {
        return None;
    };
    Some(SessionListing {
        entries: vec![ListingEntry::without_snippets(row)],
        total: 1,
        ..SessionListing::default()
    })
}

/// Returns the distinct values of one field over all sessions, such as their machines.
pub fn distinct_values<'h>(
    history: &'h History,
    field: fn(&SessionRow) -> &str,
) -> BTreeSet<&'h str> {
    history.rows().map(|(_, row)| field(row)).collect()
}
