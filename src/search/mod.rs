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

use crate::history::{Filter, History};
use crate::index::{Owner, PerSession, Row, SessionNumber, Words};

const SNIPPETS: usize = 2;
/// Nearest guesses are not worth listing further, even when all results are asked for.
const MAX_GUESSES: usize = 50;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// A typed query, with operators and spelling correction.
    Query,
    Regex,
    /// A prompt to an agent. Only sessions that are real precedents for it are returned.
    Precedent,
}

pub struct Request<'a> {
    pub text: &'a str,
    pub mode: Mode,
    pub filter: &'a Filter,
    pub limit: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Tier {
    /// It holds every word, in some form.
    Exact,
    /// It holds most of what matters in the query, or a corrected spelling of it.
    Close,
    /// Only the nearest guess.
    Relevance,
}

pub struct Hit<'h> {
    pub number: SessionNumber,
    pub row: &'h Row,
    pub score: f32,
    pub tier: Tier,
    /// How many passages matched.
    pub count: usize,
    pub snippets: Vec<Snippet>,
}

#[derive(Default)]
pub struct Results<'h> {
    pub hits: Vec<Hit<'h>>,
    pub total: usize,
    /// What was typed, and what was searched for in its place.
    pub corrections: Vec<(String, String)>,
    pub excluded: Vec<String>,
}

impl Results<'_> {
    pub fn tier(&self) -> Tier {
        self.hits.first().map_or(Tier::Relevance, |hit| hit.tier)
    }
}

/// The words that say what a text is about, each once, as the index has them.
pub fn subject_terms(text: &str) -> Vec<String> {
    let words = Query::prose(text, &mut Words::default()).words.into_iter();
    let mut terms: Vec<_> = words
        .filter(|word| !word.is_function)
        .map(|word| word.term)
        .collect();
    terms.sort_unstable();
    terms.dedup();
    terms
}

pub fn search<'h>(history: &'h History, request: &Request) -> Result<Results<'h>> {
    // A prompt is not the user's query, so it is cut short instead.
    anyhow::ensure!(
        request.mode == Mode::Precedent || request.text.len() <= query::MAX_BYTES,
        "a query can have at most {} KiB; search for the lines that matter",
        query::MAX_BYTES >> 10
    );
    let mut words = Words::default();
    let mut query = match request.mode {
        Mode::Regex => return pattern::search(history, request),
        Mode::Query => Query::parse(request.text, &mut words),
        Mode::Precedent => Query::prose(request.text, &mut words),
    };
    let reader = &history.index.reader;
    let correct = request.mode == Mode::Query && query.required.is_empty();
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
                Tier::Relevance
            };
            let wanted = match request.mode {
                Mode::Precedent => judge.is_precedent(place),
                _ => tier != Tier::Relevance || place < MAX_GUESSES.max(request.limit.min(100)),
            };
            wanted.then_some((ranked, tier))
        });
    let (hits, copies) = with_snippets(history, candidates, &judge.terms(), request.limit)?;
    Ok(Results {
        hits,
        total: ranking.total - copies,
        corrections: clauses.corrections.clone(),
        excluded: query.excluded.into_iter().map(|(typed, _)| typed).collect(),
    })
}

/// The first `limit` candidates that are not copies of a better one, and how many were.
fn with_snippets<'h, 'r>(
    history: &'h History,
    mut candidates: impl Iterator<Item = (&'r Ranked, Tier)>,
    terms: &[(&str, f32)],
    limit: usize,
) -> Result<(Vec<Hit<'h>>, usize)> {
    let load = |words: &mut Words, (ranked, tier): (&Ranked, Tier)| {
        let row = history
            .row(ranked.number)
            .context("the index names an unknown session")?;
        let snippets = snippet::load_best(&history.open(row)?, &ranked.best, terms, words)?;
        let (score, count) = (ranked.score, ranked.passages);
        Ok(Hit {
            number: ranked.number,
            row,
            score,
            tier,
            count,
            snippets,
        })
    };
    let words = || Words::looking_for(terms.iter().map(|(term, _)| *term));
    let (mut hits, mut copies, mut shown) = (Vec::new(), 0, HashSet::new());
    loop {
        let next: Vec<_> = candidates.by_ref().take(limit - hits.len()).collect();
        let loaded: Result<Vec<Hit>> = match next.len() {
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
    filter: &'a Filter,
    sessions: PerSession<bool>,
    /// Forks whose inherited turns are found in their parent instead.
    own_turns_only: PerSession<bool>,
}

impl<'a> Scope<'a> {
    fn new(history: &History, filter: &'a Filter) -> Result<Self> {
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

    fn admits(&self, owner: Owner) -> bool {
        self.sessions[owner.session()]
            && !(owner.is_inherited() && self.own_turns_only[owner.session()])
            && self
                .filter
                .role
                .is_none_or(|role| role.admits(owner.origin()))
    }

    fn holding(&self, history: &History, phrase: &Phrase) -> Result<HashSet<SessionNumber>> {
        let owners = clause::find(phrase, &history.index.reader)?
            .into_iter()
            .map(|p| p.owner);
        Ok(owners
            .filter(|owner| self.admits(*owner))
            .map(Owner::session)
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
