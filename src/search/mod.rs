//! From a query to ranked sessions, each with the passages that matched.

mod clause;
mod common;
mod confidence;
mod pattern;
mod period;
mod query;
mod rank;
mod snippet;
mod spelling;

use std::collections::HashSet;

use anyhow::{Context, Result};
use rayon::prelude::*;
use serde::Serialize;

use clause::Clauses;
use confidence::Judge;
use query::{Phrase, Query};
use rank::{Ranked, Ranker};
pub use snippet::Snippet;

use crate::history::{History, SessionFilter};
use crate::index::{PassageInfo, PerSession, SessionNumber, SessionRow, WordTokenizer};

const SNIPPETS: usize = 2;
/// Nearest guesses are not worth listing further, even when all results are asked for.
const MAX_GUESSES: usize = 50;

#[derive(Clone, Copy, PartialEq)]
pub enum SearchMode {
    /// A typed query, with operators and spelling correction.
    Query,
    Regex,
    /// A prompt to an agent. Only sessions that are real precedents for it are returned.
    Precedent,
}

pub struct SearchRequest<'a> {
    pub text: &'a str,
    pub mode: SearchMode,
    pub filter: &'a SessionFilter,
    pub limit: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum MatchTier {
    /// It holds every word, in some form.
    Exact,
    /// It holds most of what matters in the query, or a corrected spelling of it.
    Close,
    /// Only the nearest guess.
    Relevance,
}

pub struct SearchHit<'h> {
    pub number: SessionNumber,
    pub row: &'h SessionRow,
    pub score: f32,
    pub tier: MatchTier,
    /// How many passages matched.
    pub match_count: usize,
    pub snippets: Vec<Snippet>,
}

#[derive(Default)]
pub struct SearchResults<'h> {
    pub hits: Vec<SearchHit<'h>>,
    pub total: usize,
    /// What was typed, and what was searched for in its place.
    pub corrections: Vec<(String, String)>,
    pub excluded: Vec<String>,
}

impl SearchResults<'_> {
    pub fn tier(&self) -> MatchTier {
        self.hits
            .first()
            .map_or(MatchTier::Relevance, |hit| hit.tier)
    }
}

/// The words that say what a text is about, each once, as the index has them.
pub fn subject_terms(text: &str) -> Vec<String> {
    let words = Query::prose(text, &mut WordTokenizer::default())
        .words
        .into_iter();
    let mut terms: Vec<_> = words
        .filter(|word| !word.is_function)
        .map(|word| word.term)
        .collect();
    terms.sort_unstable();
    terms.dedup();
    terms
}

pub fn search<'h>(history: &'h History, request: &SearchRequest) -> Result<SearchResults<'h>> {
    // A prompt is not the user's query, so it is cut short instead.
    anyhow::ensure!(
        request.mode == SearchMode::Precedent || request.text.len() <= query::MAX_BYTES,
        "a query can have at most {} KiB; search for the lines that matter",
        query::MAX_BYTES >> 10
    );
    let mut words = WordTokenizer::default();
    let mut query = match request.mode {
        SearchMode::Regex => return pattern::search(history, request),
        SearchMode::Query => Query::parse(request.text, &mut words),
        SearchMode::Precedent => Query::prose(request.text, &mut words),
    };
    let reader = &history.index.reader;
    let correct = request.mode == SearchMode::Query && query.required.is_empty();
    let clauses = Clauses::look_up(&mut query, reader, &mut words, correct)?;
    let mut scope = Scope::new(history, request.filter)?;
    let phrases_found = scope.apply_operators(history, &query)?;
    let period = period::named_in(request.text, jiff::ZonedDateTime::now);
    let ranker = Ranker::new(history, &clauses.all);
    let ranking = ranker.rank(|owner| scope.admits(owner), period, request.limit);

    let judge = Judge::new(&clauses, &ranking, &mut words);
    let candidates = ranking
        .ranked
        .iter()
        .enumerate()
        .filter_map(|(place, ranked)| {
            let tier = if phrases_found {
                judge.tier(ranked)
            } else {
                MatchTier::Relevance
            };
            let wanted = match request.mode {
                SearchMode::Precedent => judge.is_precedent(place),
                _ => {
                    tier != MatchTier::Relevance || place < MAX_GUESSES.max(request.limit.min(100))
                }
            };
            wanted.then_some((ranked, tier))
        });
    let (hits, copies) = with_snippets(history, candidates, &judge.terms(), request.limit)?;
    Ok(SearchResults {
        hits,
        total: ranking.total - copies,
        corrections: clauses.corrections.clone(),
        excluded: query.excluded.into_iter().map(|(typed, _)| typed).collect(),
    })
}

/// The first `limit` candidates that are not copies of a better one, and how many were.
fn with_snippets<'h, 'r>(
    history: &'h History,
    mut candidates: impl Iterator<Item = (&'r Ranked, MatchTier)>,
    terms: &[(&str, f32)],
    limit: usize,
) -> Result<(Vec<SearchHit<'h>>, usize)> {
    let load = |words: &mut WordTokenizer, (ranked, tier): (&Ranked, MatchTier)| {
        let row = history
            .row(ranked.number)
            .context("the index names an unknown session")?;
        let snippets = snippet::load_best(&history.open_session(row)?, &ranked.best, terms, words)?;
        let (score, count) = (ranked.score, ranked.passages);
        Ok(SearchHit {
            number: ranked.number,
            row,
            score,
            tier,
            match_count: count,
            snippets,
        })
    };
    let words = || WordTokenizer::for_terms(terms.iter().map(|(term, _)| *term));
    let (mut hits, mut copies, mut shown) = (Vec::new(), 0, HashSet::new());
    loop {
        let next: Vec<_> = candidates.by_ref().take(limit - hits.len()).collect();
        let loaded: Result<Vec<SearchHit>> = match next.len() {
            0 => return Ok((hits, copies)),
            // Too few to be worth starting threads for.
            1..=3 => next
                .into_iter()
                .map(|one| load(&mut words(), one))
                .collect(),
            _ => next
                .into_par_iter()
                .with_max_len(2)
                .map_init(words, load)
                .collect(),
        };
        for hit in loaded? {
            // A resumed copy matches in the very turn that its original does.
            match hit.snippets.first() {
                Some(best) if best.time.is_some() && !shown.insert(best.source) => copies += 1,
                _ => hits.push(hit),
            }
        }
    }
}

/// The passages that a search may match.
struct Scope<'a> {
    filter: &'a SessionFilter,
    sessions: PerSession<bool>,
    /// Forks whose inherited turns are found in their parent instead.
    own_turns_only: PerSession<bool>,
}

impl<'a> Scope<'a> {
    fn new(history: &History, filter: &'a SessionFilter) -> Result<Self> {
        let sessions = history.passing(filter)?;
        let mut own_turns_only = history.index.table.per_session(false);
        for (number, row) in history.rows().filter(|_| filter.session.is_none()) {
            own_turns_only[number] = history.has_parent(row);
        }
        Ok(Self {
            filter,
            sessions,
            own_turns_only,
        })
    }

    fn admits(&self, owner: PassageInfo) -> bool {
        self.sessions[owner.session()]
            && !(owner.is_inherited() && self.own_turns_only[owner.session()])
            && self
                .filter
                .role
                .is_none_or(|role| role.matches(owner.origin()))
    }

    fn holding(&self, history: &History, phrase: &Phrase) -> Result<HashSet<SessionNumber>> {
        let owners = clause::find(phrase, &history.index.reader)?
            .into_iter()
            .map(|p| p.info);
        Ok(owners
            .filter(|owner| self.admits(*owner))
            .map(PassageInfo::session)
            .collect())
    }

    /// Returns false if the quotes had to be ignored: pasted text has them by accident.
    fn apply_operators(&mut self, history: &History, query: &Query) -> Result<bool> {
        for (_, phrase) in &query.excluded {
            for session in self.holding(history, phrase)? {
                self.sessions[session] = false;
            }
        }
        let mut remaining = self.sessions.clone();
        for phrase in &query.required {
            let holding = self.holding(history, phrase)?;
            remaining
                .iter_mut()
                .for_each(|(number, kept)| *kept &= holding.contains(&number));
        }
        let found = remaining.values().contains(&true);
        if found || query.loose < 3 {
            self.sessions = remaining;
        }
        Ok(found)
    }
}
