//! Scores sessions: BM25 of the whole session, joined with BM25 of its best passage.

use std::ops::Range;

use jiff::Timestamp;
use rayon::prelude::*;

use super::clause::Clause;
use crate::history::History;
use crate::index::{
    MessagePosition, PassageInfo, PerSession, Posting, SessionNumber, SessionRow, TextOrigin,
};

/// Passages are compared only in this many of the best sessions.
const SHORTLIST: usize = 150;
/// Fewer matches than this are scored before a thread would have started.
const WORTH_THREADS: usize = 5000;

// BM25 of a session: how slowly repeats stop counting, how much length counts against speech and
// against tool traffic, and what tool traffic is worth.
const SESSION_K: f32 = 3.0;
const SPEECH_B: f32 = 0.75;
const TOOLS_B: f32 = 0.9;
const TOOLS_IN_SESSION: f32 = 0.5;

// The same for a passage, and what the best one adds to its session's score.
const PASSAGE_K: f32 = 1.2;
const PASSAGE_B: f32 = 0.5;
const TOOLS_AS_PASSAGE: f32 = 0.7;
const BEST_PASSAGE: f32 = 0.8;
/// A passage this long counts its neighbours' words by half. A shorter one leans on them more.
const SELF_CONTAINED_BYTES: f32 = 400.0;

// What the user has written down comes first, and what they have marked out of date last.
const NOTE: f32 = 2.0;
const OUTDATED: f32 = 0.4;

// Over how many days the lift of a named period fades.
const DAYS_AFTER: f32 = 7.0;
const DAYS_BEFORE: f32 = 1.0;

pub struct Ranked {
    pub number: SessionNumber,
    pub score: f32,
    /// How many passages hold a word of the query.
    pub passages: usize,
    /// The passages that show the match best, best first.
    pub best: Vec<MessagePosition>,
    /// For each clause, whether the best stretch of passages holds it.
    pub nearby: Vec<bool>,
    /// For each clause, whether the session holds it in speech, and whether it does at all.
    pub said: Vec<bool>,
    pub held: Vec<bool>,
}

pub struct Ranking {
    pub ranked: Vec<Ranked>,
    /// How many sessions matched, those below the shortlist included.
    pub total: usize,
    /// For each clause, how many of all `sessions` hold it.
    pub spread: Vec<usize>,
    pub sessions: usize,
}

/// In sixteenths. Whole numbers add up the same in any order, so a rebuilt index ranks the same.
fn weight(origin: TextOrigin) -> u32 {
    match origin {
        TextOrigin::Title => 48,
        TextOrigin::User | TextOrigin::Assistant => 16,
        TextOrigin::Summary
        | TextOrigin::Command
        | TextOrigin::Edit
        | TextOrigin::OtherCall
        | TextOrigin::CommandOutput => 8,
        TextOrigin::FileRead | TextOrigin::OtherOutput => 4,
    }
}

fn idf(holding: usize, all: usize) -> f32 {
    (1.0 + (all.saturating_sub(holding) as f32 + 0.5) / (holding as f32 + 0.5)).ln()
}

fn saturate(frequency: f32, k: f32) -> f32 {
    frequency * (k + 1.0) / (frequency + k)
}

/// Speech and tool traffic are measured apart, so that long logs do not drown what was said.
fn lane(owner: PassageInfo) -> usize {
    usize::from(!owner.origin().is_conversation())
}

pub struct Ranker<'a> {
    history: &'a History<'a>,
    clauses: &'a [Clause],
    sessions: usize,
    passages: [usize; 2],
    bytes: [u64; 2],
}

impl<'a> Ranker<'a> {
    pub fn new(history: &'a History<'a>, clauses: &'a [Clause]) -> Self {
        let (mut sessions, mut passages, mut bytes) = (0, [0; 2], [0; 2]);
        for (_, row) in history.index.table.all_rows() {
            sessions += 1;
            for (lane, extent) in [row.totals.conversation, row.totals.tools]
                .into_iter()
                .enumerate()
            {
                passages[lane] += extent.passages as usize;
                bytes[lane] += extent.bytes;
            }
        }
        Self {
            history,
            clauses,
            sessions,
            passages,
            bytes,
        }
    }

    fn frequency(&self, posting: &Posting) -> u32 {
        let weighted = weight(posting.info.origin()) * u32::from(posting.count);
        weighted >> u32::from(posting.info.is_undone())
    }

    pub fn rank(
        &self,
        admits: impl Fn(PassageInfo) -> bool,
        period: Option<Range<Timestamp>>,
        wanted: usize,
    ) -> Ranking {
        let (scores, spread) = self.whole_sessions(&admits);
        let standing = |row: &SessionRow| match self.history.note_state(row) {
            Some(state) if state.is_outdated() => OUTDATED,
            _ if row.note_state.is_some() => NOTE,
            _ => 1.0,
        };
        let lift = |row: &SessionRow| {
            standing(row) * period.as_ref().map_or(1.0, |period| lift(row, period))
        };
        let scored = scores.iter().filter(|(_, score)| **score > 0.0);
        let scored =
            scored.filter_map(|(number, score)| Some((number, *score, self.history.row(number)?)));
        let mut scored: Vec<_> = scored
            .map(|(number, score, row)| (number, score * lift(row), row))
            .collect();
        let total = scored.len();
        let order = |a: (f32, &SessionRow), b: (f32, &SessionRow)| {
            b.0.total_cmp(&a.0)
                .then_with(|| (b.1.updated, &a.1.key).cmp(&(a.1.updated, &b.1.key)))
        };
        scored.sort_unstable_by(|a, b| order((a.1, a.2), (b.1, b.2)));
        scored.truncate(SHORTLIST.max(wanted));

        let mut slots = self.history.index.table.per_session(usize::MAX);
        scored
            .iter()
            .enumerate()
            .for_each(|(slot, (number, ..))| slots[*number] = slot);
        let mut matches: Vec<Vec<Match>> = scored.iter().map(|_| Vec::new()).collect();
        for (clause, Clause { postings, .. }) in (0..).zip(self.clauses) {
            for posting in postings.iter().filter(|posting| admits(posting.info)) {
                if let Some(list) = matches.get_mut(slots[posting.info.session()]) {
                    let order = self.history.index.reader.passage_order(*posting);
                    list.push(Match {
                        place: (lane(posting.info) as u32) << 31 | order,
                        clause,
                        posting: *posting,
                    });
                }
            }
        }
        let rarity = self.rarity_among_passages();
        let finish = |((number, score, row), matches): (
            (SessionNumber, f32, &'a SessionRow),
            Vec<Match>,
        )| {
            let mut ranked = self.best_passages(number, matches, &rarity);
            ranked.score = score + BEST_PASSAGE * ranked.score * lift(row);
            (ranked, row)
        };
        let is_much = matches.iter().map(Vec::len).sum::<usize>() > WORTH_THREADS;
        let mut ranked: Vec<_> = match is_much {
            true => scored.into_par_iter().zip(matches).map(finish).collect(),
            false => scored.into_iter().zip(matches).map(finish).collect(),
        };
        ranked.sort_unstable_by(|a, b| order((a.0.score, a.1), (b.0.score, b.1)));
        let ranked = ranked.into_iter().map(|(ranked, _)| ranked).collect();
        Ranking {
            ranked,
            total,
            spread,
            sessions: self.sessions,
        }
    }

    /// BM25F by row, and how widespread each clause is. Rarity ignores filters, so narrowing a
    /// search never reorders it.
    fn whole_sessions(
        &self,
        admits: impl Fn(PassageInfo) -> bool,
    ) -> (PerSession<f32>, Vec<usize>) {
        let table = &self.history.index.table;
        let relative = |bytes: u64, lane: usize| {
            (bytes * self.sessions as u64) as f32 / self.bytes[lane].max(1) as f32
        };
        let discount = |row: Option<&SessionRow>| {
            let totals = row.map(|row| row.totals).unwrap_or_default();
            [
                1.0 / 16.0 / (1.0 - SPEECH_B + SPEECH_B * relative(totals.conversation.bytes, 0)),
                TOOLS_IN_SESSION
                    / 16.0
                    / (1.0 - TOOLS_B + TOOLS_B * relative(totals.tools.bytes, 1)),
            ]
        };
        let discounts: PerSession<[f32; 2]> = table.map_rows(discount);
        let (mut scores, mut spread) = (table.per_session(0.0), Vec::new());
        let mut counts = table.per_session(([0_u32; 2], [false; 2]));
        for clause in self.clauses {
            counts.values_mut().fill(Default::default());
            for posting in &clause.postings {
                let (frequency, held) = &mut counts[posting.info.session()];
                let lane = lane(posting.info);
                held[lane] = true;
                if admits(posting.info) {
                    frequency[lane] = frequency[lane].saturating_add(self.frequency(posting));
                }
            }
            let saying = counts.values().iter().filter(|(_, held)| held[0]).count();
            let holding = counts
                .values()
                .iter()
                .filter(|(_, held)| held[0] || held[1])
                .count();
            // Tool output is full of words that nobody talks about, so rarity is judged by speech.
            let rarity = idf(saying.max(holding.min(1)), self.sessions);
            spread.push(holding);
            for ((score, (frequency, _)), discount) in scores
                .values_mut()
                .iter_mut()
                .zip(counts.values())
                .zip(discounts.values())
            {
                let frequency =
                    frequency[0] as f32 * discount[0] + frequency[1] as f32 * discount[1];
                *score += clause.weight * rarity * saturate(frequency, SESSION_K);
            }
        }
        (scores, spread)
    }

    fn rarity_among_passages(&self) -> Vec<f32> {
        let all = self.passages[0] + self.passages[1];
        let rarity = |clause: &Clause| clause.weight * idf(clause.postings.len(), all);
        self.clauses.iter().map(rarity).collect()
    }

    /// Slides a window over the session: a few passages of speech, or a call and its output.
    fn best_passages(
        &self,
        number: SessionNumber,
        mut matches: Vec<Match>,
        rarity: &[f32],
    ) -> Ranked {
        matches.sort_unstable_by_key(|found| (found.place, found.clause));
        let reader = &self.history.index.reader;
        let mut ranked = Ranked {
            number,
            score: 0.0,
            passages: 0,
            best: Vec::new(),
            nearby: vec![false; rarity.len()],
            said: vec![false; rarity.len()],
            held: vec![false; rarity.len()],
        };
        let passages: Vec<&[Match]> = matches.chunk_by(|a, b| a.place == b.place).collect();
        let discount = |passage: &&[Match]| {
            let (posting, lane) = (passage[0].posting, lane(passage[0].posting.info));
            let average = self.bytes[lane] as f32 / self.passages[lane].max(1) as f32;
            1.0 / 16.0
                / (1.0 - PASSAGE_B + PASSAGE_B * reader.passage_bytes(posting) as f32 / average)
        };
        let discounts: Vec<f32> = passages.iter().map(discount).collect();
        let mut frequencies = vec![0.0; rarity.len()];
        let mut shown: Vec<(f32, Posting)> = Vec::new();
        for (at, passage) in passages.iter().enumerate() {
            let Match { place, posting, .. } = passage[0];
            let is_speech = lane(posting.info) == 0;
            let is_title = |at: usize| passages[at][0].posting.info.origin() == TextOrigin::Title;
            let leaning = SELF_CONTAINED_BYTES
                / (SELF_CONTAINED_BYTES + reader.passage_bytes(posting) as f32);
            frequencies.fill(0.0);
            for other in at.saturating_sub(1)..passages.len().min(at + 2) {
                let share = match passages[other][0].place.abs_diff(place) {
                    0 => 1.0,
                    1 if !is_title(at) && !is_title(other) => leaning,
                    _ => continue,
                };
                for found in passages[other] {
                    frequencies[usize::from(found.clause)] +=
                        share * discounts[other] * self.frequency(&found.posting) as f32;
                }
            }
            let score: f32 = frequencies
                .iter()
                .zip(rarity)
                .map(|(f, r)| r * saturate(*f, PASSAGE_K))
                .sum();
            let score = score * if is_speech { 1.0 } else { TOOLS_AS_PASSAGE };
            if score > ranked.score {
                ranked.score = score;
                ranked
                    .nearby
                    .iter_mut()
                    .zip(&frequencies)
                    .for_each(|(held, f)| *held = *f > 0.0);
            }
            for found in *passage {
                ranked.held[usize::from(found.clause)] = true;
                ranked.said[usize::from(found.clause)] |= is_speech;
            }
            if !is_title(at) {
                // A passage is shown for the words that it holds itself.
                let own: f32 = passage
                    .iter()
                    .map(|found| rarity[usize::from(found.clause)])
                    .sum();
                shown.push((score + own, posting));
            }
        }
        ranked.passages = shown.len();
        shown.sort_by(|a, b| b.0.total_cmp(&a.0));
        ranked.best = shown
            .iter()
            .take(3)
            .map(|(_, posting)| reader.message_position(*posting))
            .collect();
        ranked
    }
}

struct Match {
    /// The passage's lane, then its position in the lane.
    place: u32,
    clause: u8,
    posting: Posting,
}

/// Sessions from the period count for more, and so do those soon after, which look back on it.
fn lift(row: &SessionRow, period: &Range<Timestamp>) -> f32 {
    let days = |from: Timestamp, to: Timestamp| {
        (to.as_second() - from.as_second()).max(0) as f32 / 86_400.0
    };
    let away =
        days(period.end, row.started) / DAYS_AFTER + days(row.updated, period.start) / DAYS_BEFORE;
    1.0 + (-away).exp()
}
