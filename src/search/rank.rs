//! Ranks sessions in two stages. Every session is scored as a whole, and then each of the best
//! gains the score of its best passage.

use std::cmp::Ordering;
use std::ops::Range;

use jiff::Timestamp;
use rayon::prelude::*;

use super::bm25::{CorpusSize, idf};
use super::clause::Clause;
use super::passage_score::{ClauseMatch, PassageScorer, PassageScores};
use super::scope::SearchScope;
use super::session_score::score_sessions;
use crate::history::History;
use crate::index::{SessionNumber, SessionRow, SessionSummary};
use crate::vectors::SessionSimilarity;

/// Passages are scored only in this many of the best sessions, unless more results are wanted.
const SHORTLIST_LENGTH: usize = 150;
/// Candidates are cut back to the shortlist's length whenever there are this many times as many.
const CANDIDATE_BUFFER_FACTOR: usize = 4;
/// Up to this many matches are scored faster than threads would start.
const MAX_MATCHES_WITHOUT_THREADS: usize = 5000;
/// The best passage's score is multiplied by this before it is added to its session's.
const BEST_PASSAGE_WEIGHT: f32 = 0.8;

// The user's notes rank higher, and whatever they have marked as outdated ranks lower.
const NOTE_BOOST: f32 = 2.0;
const OUTDATED_BOOST: f32 = 0.4;
/// Every text has some similarity, so the full boost would put unrelated notes first.
const NOTE_BOOST_EXPONENT_FOR_MEANING: f32 = 0.25;

// If a query names a period, its boost fades over this many days after the period and before it.
const FADE_DAYS_AFTER: f32 = 7.0;
const FADE_DAYS_BEFORE: f32 = 1.0;
const SECONDS_PER_DAY: f32 = 86_400.0;

/// The sessions that match a query, with the statistics needed to tell how well they match.
pub struct Ranking<'h> {
    /// The shortlisted sessions, best first.
    pub sessions: Vec<RankedSession<'h>>,
    /// How many sessions matched, including those below the shortlist.
    pub match_count: usize,
    /// For each clause, how many sessions in the whole index contain it.
    pub sessions_with_clause: Vec<usize>,
    /// How many sessions the whole index has.
    pub indexed_session_count: usize,
    /// The rarity of all the query's words together. A word score divided by it can be compared
    /// between queries.
    pub query_weight: f32,
}

impl Ranking<'_> {
    pub fn sort(&mut self) {
        self.sessions
            .sort_unstable_by(|a, b| best_first((a.score, a.row), (b.score, b.row)));
    }
}

/// A session with its final score.
pub struct RankedSession<'h> {
    pub number: SessionNumber,
    pub row: &'h SessionRow,
    /// This is `word_score`, unless the search is also by meaning.
    pub score: f32,
    /// The score for the query's words, with its boosts.
    pub word_score: f32,
    /// The score for the meaning is to be multiplied by this.
    pub meaning_boost: f32,
    pub passages: PassageScores,
    pub similarity: Option<SessionSimilarity>,
}

/// A session after the first stage.
struct ScoredSession<'h> {
    number: SessionNumber,
    row: &'h SessionRow,
    /// The score of the whole session, already multiplied by `boost`.
    score: f32,
    boost: f32,
    meaning_boost: f32,
}

/// Ranks the sessions in `scope`. Those from around `period` rank higher. The result has at least
/// `limit` sessions if that many match, and has those in `also_ranked` even if they do not match.
pub fn rank_sessions<'h>(
    history: &'h History,
    clauses: &[Clause],
    scope: &SearchScope,
    period: Option<Range<Timestamp>>,
    limit: usize,
    also_ranked: &[SessionNumber],
) -> Ranking<'h> {
    let corpus = CorpusSize::of(&history.index.table);
    let first_stage = score_sessions(&history.index.table, &corpus, clauses, scope);
    let boost =
        |number| boost_session(history, number, first_stage.scores[number], period.as_ref());
    let matching = first_stage.scores.iter().filter(|(_, score)| **score > 0.0);
    let boosted = matching.filter_map(|(number, score)| {
        let boosts = Boosts::of(history, number, period.as_ref())?;
        Some((score * boosts.for_words(), number))
    });
    let mut match_count = 0;
    let boosted = boosted.inspect(|_| match_count += 1);
    let best = select_best(history, boosted, SHORTLIST_LENGTH.max(limit));
    let mut shortlist = Vec::from_iter(best.into_iter().filter_map(|(_, number)| boost(number)));
    for &number in also_ranked {
        if shortlist.iter().all(|session| session.number != number) {
            shortlist.extend(boost(number));
        }
    }

    let matches = group_matches_by_session(history, &shortlist, clauses, scope);
    let scorer = PassageScorer::new(&history.index.reader, &corpus, clauses);
    let mut ranking = Ranking {
        sessions: add_passage_scores(&scorer, shortlist, matches),
        match_count,
        sessions_with_clause: first_stage.sessions_with_clause,
        indexed_session_count: corpus.sessions,
        query_weight: query_weight(clauses, &corpus),
    };
    ranking.sort();
    ranking
}

/// A word that no session has counts like an average one, so that a lucky match of the others is
/// not taken for a strong one.
fn query_weight(clauses: &[Clause], corpus: &CorpusSize) -> f32 {
    let passage_count = corpus.passages.iter().sum();
    let words = || clauses.iter().filter(|clause| clause.term().is_some());
    let found = Vec::from_iter(words().filter(|word| !word.postings.is_empty()));
    let rarity: f32 = found
        .iter()
        .map(|word| idf(word.postings.len(), passage_count))
        .sum();
    rarity.max(1.0) * words().count().max(1) as f32 / found.len().max(1) as f32
}

/// Moves the sessions that have exactly this name to the top, and gives them the best score.
pub fn put_named_first(ranking: &mut Ranking, name: &str) {
    let best_score = ranking.sessions.first().map_or(0.0, |best| best.score);
    for session in &mut ranking.sessions {
        if session.row.labels.has_name(name) {
            session.score = best_score;
        }
    }
    ranking
        .sessions
        .sort_by_key(|session| !session.row.labels.has_name(name));
}

/// Orders sessions by score, then by the most recent activity, then by key.
fn best_first((score_a, a): (f32, &SessionRow), (score_b, b): (f32, &SessionRow)) -> Ordering {
    score_b
        .total_cmp(&score_a)
        .then_with(|| b.updated.cmp(&a.updated))
        .then_with(|| a.key.cmp(&b.key))
}

/// Returns the `count` best sessions, in no particular order, without collecting all the others.
fn select_best(
    history: &History,
    scored: impl Iterator<Item = (f32, SessionNumber)>,
    count: usize,
) -> Vec<(f32, SessionNumber)> {
    let mut best = Vec::new();
    let mut lowest_kept = 0.0;
    scored.for_each(|(score, number)| {
        if score >= lowest_kept {
            best.push((score, number));
            if best.len() / CANDIDATE_BUFFER_FACTOR >= count {
                keep_best(history, &mut best, count);
                lowest_kept = best.iter().map(|kept| kept.0).fold(f32::MAX, f32::min);
            }
        }
    });
    keep_best(history, &mut best, count);
    best
}

/// Keeps the `count` best sessions, in no particular order. It decodes rows only to break ties.
fn keep_best(history: &History, scored: &mut Vec<(f32, SessionNumber)>, count: usize) {
    if scored.len() <= count {
        return;
    }
    let updated = |number| history.index.table.summary(number).map(|s| s.updated_ms);
    let key = |number| history.row(number).map(|row| &row.key);
    scored.select_nth_unstable_by(count, |&(score_a, a), &(score_b, b)| {
        score_b
            .total_cmp(&score_a)
            .then_with(|| updated(b).cmp(&updated(a)))
            .then_with(|| key(a).cmp(&key(b)))
    });
    scored.truncate(count);
}

/// What a session's score is multiplied by. Every matching session needs this, so it must not
/// decode the session's row.
struct Boosts {
    for_note: f32,
    for_period: f32,
}

impl Boosts {
    #[inline(always)]
    fn of(
        history: &History,
        number: SessionNumber,
        period: Option<&Range<Timestamp>>,
    ) -> Option<Self> {
        let summary = history.index.table.summary(number)?;
        let for_note = match history.note_state_of(number) {
            Some(state) if state.is_outdated() => OUTDATED_BOOST,
            _ if summary.is_note() => NOTE_BOOST,
            _ => 1.0,
        };
        Some(Self {
            for_note,
            for_period: period.map_or(1.0, |period| period_boost(&summary, period)),
        })
    }

    fn for_words(&self) -> f32 {
        self.for_note * self.for_period
    }
}

fn boost_session<'h>(
    history: &'h History,
    number: SessionNumber,
    score: f32,
    period: Option<&Range<Timestamp>>,
) -> Option<ScoredSession<'h>> {
    let boosts = Boosts::of(history, number, period)?;
    Some(ScoredSession {
        number,
        row: history.row(number)?,
        score: score * boosts.for_words(),
        boost: boosts.for_words(),
        meaning_boost: boosts.for_note.powf(NOTE_BOOST_EXPONENT_FOR_MEANING) * boosts.for_period,
    })
}

/// Returns 2 for a session that overlaps the period, fading to 1 with distance. Sessions from the
/// following days also rank higher, because they often discuss that period.
fn period_boost(summary: &SessionSummary, period: &Range<Timestamp>) -> f32 {
    let days_between = |from: i64, to: i64| (to - from).max(0) as f32 / SECONDS_PER_DAY;
    let (started, updated) = (summary.started_ms / 1000, summary.updated_ms / 1000);
    let distance = days_between(period.end.as_second(), started) / FADE_DAYS_AFTER
        + days_between(updated, period.start.as_second()) / FADE_DAYS_BEFORE;
    1.0 + (-distance).exp()
}

/// Returns the matches in each shortlisted session, in the order of the shortlist.
fn group_matches_by_session(
    history: &History,
    shortlist: &[ScoredSession],
    clauses: &[Clause],
    scope: &SearchScope,
) -> Vec<Vec<ClauseMatch>> {
    const NOT_SHORTLISTED: u32 = u32::MAX;
    let mut shortlist_positions = history.index.table.per_session(NOT_SHORTLISTED);
    for (position, session) in (0..).zip(shortlist) {
        shortlist_positions[session.number] = position;
    }
    let mut matches: Vec<Vec<ClauseMatch>> = shortlist.iter().map(|_| Vec::new()).collect();
    for (clause_number, clause) in (0..).zip(clauses) {
        for posting in &clause.postings {
            let position = shortlist_positions[posting.info.session()];
            if position != NOT_SHORTLISTED && scope.contains(posting.info) {
                matches[position as usize].push(ClauseMatch::new(clause_number, *posting));
            }
        }
    }
    matches
}

fn add_passage_scores<'h>(
    scorer: &PassageScorer,
    shortlist: Vec<ScoredSession<'h>>,
    matches: Vec<Vec<ClauseMatch>>,
) -> Vec<RankedSession<'h>> {
    let rank = |(session, matches): (ScoredSession<'h>, Vec<ClauseMatch>)| {
        let passages = scorer.score_passages(matches);
        let score = session.score + BEST_PASSAGE_WEIGHT * passages.best_score * session.boost;
        RankedSession {
            number: session.number,
            row: session.row,
            score,
            word_score: score,
            meaning_boost: session.meaning_boost,
            passages,
            similarity: None,
        }
    };
    if matches.iter().map(Vec::len).sum::<usize>() > MAX_MATCHES_WITHOUT_THREADS {
        shortlist.into_par_iter().zip(matches).map(rank).collect()
    } else {
        shortlist.into_iter().zip(matches).map(rank).collect()
    }
}
