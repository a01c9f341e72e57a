//! Turns ranked sessions into hits, by loading their snippets and dropping duplicates.

use std::collections::HashSet;

use anyhow::Result;
use rayon::prelude::*;

use super::rank::RankedSession;
use super::results::{MatchTier, SearchHit};
use super::snippet::{MAX_SNIPPETS, Snippet, WeightedTerm, load_snippets, read_messages};
use crate::archive::StoredSession;
use crate::history::History;
use crate::index::{WordTokenizer, full_text};
use crate::vectors::{PassageLocation, SessionSimilarity};

/// Fewer hits than this are not worth starting threads for.
const MIN_HITS_FOR_THREADS: usize = 4;

/// A ranked session that is good enough to show, with how well it matches.
type Candidate<'r, 'h> = (&'r RankedSession<'h>, MatchTier);

/// The result of [`load_hits`].
#[derive(Default)]
pub struct LoadedHits<'h> {
    pub hits: Vec<SearchHit<'h>>,
    /// How many candidates were dropped because a better hit shows the same turn.
    pub duplicate_count: usize,
}

/// Loads the first `limit` candidates that do not duplicate a better one.
pub fn load_hits<'r, 'h: 'r>(
    history: &History,
    mut candidates: impl Iterator<Item = Candidate<'r, 'h>>,
    terms: &[WeightedTerm],
    limit: usize,
) -> Result<LoadedHits<'h>> {
    let mut loaded = LoadedHits::default();
    let mut shown_parts = HashSet::new();
    loop {
        let batch: Vec<_> = candidates
            .by_ref()
            .take(limit - loaded.hits.len())
            .collect();
        if batch.is_empty() {
            return Ok(loaded);
        }
        for hit in load_batch(history, batch, terms)? {
            // A resumed copy of a session matches in the same turn as its original. Without a
            // time, two unrelated turns could be identical, so those are never dropped.
            match hit.snippets.first() {
                Some(best) if best.time.is_some() && !shown_parts.insert(best.part_hash) => {
                    loaded.duplicate_count += 1;
                }
                _ => loaded.hits.push(hit),
            }
        }
    }
}

fn load_batch<'h>(
    history: &History,
    batch: Vec<Candidate<'_, 'h>>,
    terms: &[WeightedTerm],
) -> Result<Vec<SearchHit<'h>>> {
    let new_tokenizer = || WordTokenizer::for_terms(terms.iter().map(|term| term.text));
    let load = |tokenizer: &mut WordTokenizer, (session, tier): Candidate<'_, 'h>| {
        let stored = history.open_session(session.row)?;
        let mut snippets =
            load_snippets(&stored, &session.passages.best_messages, terms, tokenizer)?;
        let is_found_by_meaning = matches!(tier, MatchTier::Semantic | MatchTier::Relevance);
        if let Some(similarity) = session.similarity
            && (is_found_by_meaning || snippets.is_empty())
        {
            put_passage_first(&mut snippets, &stored, similarity)?;
        }
        Ok(SearchHit {
            number: session.number,
            row: session.row,
            score: session.score,
            tier,
            match_count: session.passages.match_count,
            matched_words: highlighted_words(&snippets),
            similarity: session.similarity.map(|similarity| similarity.nearest),
            snippets,
        })
    };
    if batch.len() < MIN_HITS_FOR_THREADS {
        let load_one = |candidate| load(&mut new_tokenizer(), candidate);
        return batch.into_iter().map(load_one).collect();
    }
    batch
        .into_par_iter()
        .with_max_len(2)
        .map_init(new_tokenizer, load)
        .collect()
}

/// Makes the passage that is nearest in meaning the first snippet.
fn put_passage_first(
    snippets: &mut Vec<Snippet>,
    stored: &StoredSession,
    similarity: SessionSimilarity,
) -> Result<()> {
    let location = similarity.nearest_location;
    let same_message = snippets
        .iter()
        .position(|snippet| snippet.position == location.position());
    let first = match same_message {
        // This one already shows the message, and has highlights.
        Some(index) => snippets.remove(index),
        None => match load_passage(stored, location) {
            Ok(snippet) => snippet,
            // A session that has changed since it was embedded may not have the message any more.
            Err(_) if !similarity.is_current => return Ok(()),
            Err(error) => return Err(error),
        },
    };
    snippets.insert(0, first);
    snippets.truncate(MAX_SNIPPETS);
    Ok(())
}

fn load_passage(stored: &StoredSession, location: PassageLocation) -> Result<Snippet> {
    let located = read_messages(stored, &[location.position()])?.remove(0);
    let text = full_text(&located.message);
    let start = text.floor_char_boundary(location.offset);
    let mut snippet = Snippet::new(&text[start..], &[], &located);
    if start > 0 {
        snippet.text.insert(0, '…');
    }
    Ok(snippet)
}

fn highlighted_words(snippets: &[Snippet]) -> Vec<String> {
    let mut words = Vec::new();
    for snippet in snippets {
        for span in &snippet.highlights {
            let word = snippet.text[span.clone()].to_lowercase();
            if !words.contains(&word) {
                words.push(word);
            }
        }
    }
    words
}
