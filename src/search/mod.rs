//! Searches the history: parses a query, ranks the sessions that match, and loads their snippets.

mod bm25;
mod clause;
mod common_names;
mod common_words;
mod confidence;
mod english;
mod explanation;
mod flags;
mod hits;
mod meaning;
mod passage_score;
mod period;
mod precedent;
mod query;
mod rank;
mod regex_scan;
mod request;
mod results;
mod scope;
mod session_score;
mod snippet;
mod spelling;
mod translation;
mod word_forms;
mod word_parts;

use std::panic::resume_unwind;
use std::thread::ScopedJoinHandle;

use anyhow::{Result, ensure};

use clause::QueryClauses;
pub use common_words::common_words;
use confidence::MatchConfidence;
pub use explanation::explain_unsearchable;
use meaning::MeaningSearch;
pub use query::subject_terms;
use query::{MAX_QUERY_BYTES, Query};
pub use request::{SearchMode, SearchRequest};
pub use results::{MatchTier, SearchHit, SearchResults};
use scope::SearchScope;
pub use snippet::Snippet;

use crate::history::History;
use crate::index::WordTokenizer;
use crate::vectors;

// A session that is only a guess is listed if it ranks within the requested limit, clamped to this
// range. Guesses further down are not worth listing, even when all results are asked for.
const MIN_GUESS_CUTOFF: usize = 50;
const MAX_GUESS_CUTOFF: usize = 100;

/// Returns the sessions that best match the request.
pub fn search<'h>(history: &'h History, request: &SearchRequest) -> Result<SearchResults<'h>> {
    // The user did not write a prompt as a query, so a long one is truncated and not refused.
    ensure!(
        request.mode == SearchMode::Precedent || request.text.len() <= MAX_QUERY_BYTES,
        "a query can have at most {} KiB; search for the lines that matter",
        MAX_QUERY_BYTES >> 10
    );
    let mut tokenizer = WordTokenizer::default();
    let mut query = match request.mode {
        SearchMode::Regex => return regex_scan::search_regex(history, request),
        SearchMode::Query | SearchMode::Words => {
            flags::parse_query(request.text, &history.index.reader, &mut tokenizer)?
        }
        SearchMode::Precedent => Query::from_plain_text(request.text, &mut tokenizer),
    };
    let correct_spelling = request.mode != SearchMode::Precedent && query.required.is_empty();
    let meaning_text =
        meaning::text_to_embed(request, &query).filter(|_| vectors::is_in_use(&history.app.env));
    // The model runs on a second thread while this one reads the index.
    let (clauses, mut meaning) = std::thread::scope(|threads| {
        let meaning = meaning_text.map(|text| {
            threads.spawn(move || MeaningSearch::prepare(history, &text, request.mode))
        });
        let clauses = QueryClauses::look_up(&mut query, history, &mut tokenizer, correct_spelling);
        let join = |thread: ScopedJoinHandle<_>| {
            thread.join().unwrap_or_else(|panic| resume_unwind(panic))
        };
        (clauses, meaning.map_or_else(MeaningSearch::default, join))
    });
    let clauses = clauses?;

    let mut filter = request.filter.clone();
    // An agent loads its memory by itself, and a hook cannot tell which agent has called it.
    filter.exclude_memory_files |= request.mode == SearchMode::Precedent;
    let mut scope = SearchScope::new(history, &filter)?;
    scope.apply_exclusions(&query)?;
    let has_phrase_match = scope.apply_required_phrases(&query)?;
    let period = period::find_period(request.text, jiff::ZonedDateTime::now);
    // A session must be found by its name, however many others have the same words.
    let is_name =
        request.mode != SearchMode::Precedent && !history.sessions_named(request.text).is_empty();
    let limit = if is_name { usize::MAX } else { request.limit };
    let mut nearest = meaning.nearest_sessions(&scope);
    nearest.extend(meaning.match_translation(history, &scope));
    let mut ranking = rank::rank_sessions(history, &clauses.all, &scope, period, limit, &nearest);
    let confidence = MatchConfidence::new(&clauses, &ranking, &mut tokenizer);
    let is_by_meaning = meaning.fuse(request.text, &clauses, &confidence, &mut ranking);
    if is_name {
        rank::put_named_first(&mut ranking, request.text);
    }

    let guess_cutoff = request.limit.clamp(MIN_GUESS_CUTOFF, MAX_GUESS_CUTOFF);
    let candidates = ranking
        .sessions
        .iter()
        .enumerate()
        .filter_map(|(rank, session)| {
            let tier = match has_phrase_match {
                true => confidence.tier(session),
                false => MatchTier::Relevance,
            };
            let is_wanted = match request.mode {
                SearchMode::Precedent => {
                    let words = confidence.word_evidence(&session.passages);
                    precedent::is_precedent(session, &words, &ranking)
                }
                _ => tier != MatchTier::Relevance || rank < guess_cutoff,
            };
            is_wanted.then_some((session, tier))
        });
    let loaded = hits::load_hits(
        history,
        candidates,
        &clauses.with_variants(confidence.weighted_terms()),
        request.limit,
    )?;
    Ok(SearchResults {
        hits: loaded.hits,
        total: ranking.match_count - loaded.duplicate_count,
        is_by_meaning,
        meaning_notice: meaning.notice,
        corrections: clauses.corrections,
        excluded: query
            .excluded
            .into_iter()
            .map(|exclusion| exclusion.typed)
            .collect(),
    })
}
