//! Scores sessions: BM25 of the whole session, joined with BM25 of its best passage.

use std::ops::Range;

use jiff::Timestamp;

use super::clause::Clause;
use super::p;
use crate::history::History;
use crate::index::{Origin, Owner, Passage, Posting, Row};

/// Passages are compared only in this many of the best sessions.
const SHORTLIST: usize = 150;

pub struct Ranked {
    pub number: usize,
    pub score: f32,
    /// How many passages hold a word of the query.
    pub passages: usize,
    /// The passages that show the match best, best first.
    pub best: Vec<Passage>,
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
    /// For each clause, the share of sessions that hold it.
    pub spread: Vec<f32>,
}

/// In sixteenths. Whole numbers add up the same in any order, so a rebuilt index ranks the same.
fn weights() -> [u32; 10] {
    Origin::ALL.map(|origin| {
        let weight = match origin {
            Origin::Title => p("title", 2.0),
            Origin::User => p("user", 1.5),
            Origin::Assistant => 1.0,
            Origin::Summary => p("summary", 0.5),
            Origin::Command => p("command", 0.5),
            Origin::Edit => p("edit", 0.5),
            Origin::FileRead => p("read", 0.25),
            Origin::OtherCall => p("call", 0.5),
            Origin::CommandOutput => p("cout", 0.5),
            Origin::OtherOutput => p("oout", 0.25),
        };
        (weight * 16.0) as u32
    })
}

fn idf(holding: usize, all: usize) -> f32 {
    (1.0 + (all.saturating_sub(holding) as f32 + 0.5) / (holding as f32 + 0.5)).ln()
}

fn saturate(frequency: f32, k: f32) -> f32 {
    frequency * (k + 1.0) / (frequency + k)
}

/// Speech and tool traffic are measured apart, so that long logs do not drown what was said.
fn lane(owner: Owner) -> usize {
    usize::from(!owner.origin().is_speech())
}

pub struct Ranker<'a> {
    history: &'a History<'a>,
    clauses: &'a [Clause],
    weights: [u32; 10],
    sessions: usize,
    passages: [usize; 2],
    bytes: [u64; 2],
}

impl<'a> Ranker<'a> {
    pub fn new(history: &'a History<'a>, clauses: &'a [Clause]) -> Self {
        let (mut sessions, mut passages, mut bytes) = (0, [0; 2], [0; 2]);
        for row in history.index.table.rows.iter().flatten() {
            sessions += 1;
            for (lane, extent) in [row.totals.speech, row.totals.tools]
                .into_iter()
                .enumerate()
            {
                passages[lane] += extent.passages as usize;
                bytes[lane] += extent.bytes;
            }
        }
        let weights = weights();
        Self {
            history,
            clauses,
            weights,
            sessions,
            passages,
            bytes,
        }
    }

    fn frequency(&self, posting: &Posting) -> u32 {
        let weighted = self.weights[posting.owner.origin() as usize] * u32::from(posting.count);
        weighted >> u32::from(posting.owner.is_undone())
    }

    pub fn rank(
        &self,
        admits: impl Fn(Owner) -> bool,
        period: Option<Range<Timestamp>>,
        wanted: usize,
    ) -> Ranking {
        let (scores, spread) = self.whole_sessions(&admits);
        let lift = |row: &Row| period.as_ref().map_or(1.0, |period| lift(row, period));
        let scored = scores.iter().enumerate().filter(|(_, score)| **score > 0.0);
        let scored =
            scored.filter_map(|(number, score)| Some((number, *score, self.history.row(number)?)));
        let mut scored: Vec<_> = scored
            .map(|(number, score, row)| (number, score * lift(row), row))
            .collect();
        let total = scored.len();
        let order = |a: (f32, &Row), b: (f32, &Row)| {
            b.0.total_cmp(&a.0)
                .then_with(|| (b.1.updated, &a.1.key).cmp(&(a.1.updated, &b.1.key)))
        };
        scored.sort_unstable_by(|a, b| order((a.1, a.2), (b.1, b.2)));
        scored.truncate(SHORTLIST.max(wanted));

        let mut slots = vec![usize::MAX; scores.len()];
        scored
            .iter()
            .enumerate()
            .for_each(|(slot, (number, ..))| slots[*number] = slot);
        let mut matches: Vec<Vec<Match>> = scored.iter().map(|_| Vec::new()).collect();
        for (clause, Clause { postings, .. }) in (0..).zip(self.clauses) {
            for posting in postings.iter().filter(|posting| admits(posting.owner)) {
                if let Some(list) = matches.get_mut(slots[posting.owner.session()]) {
                    let order = self.history.index.reader.order(*posting);
                    list.push(Match {
                        place: (lane(posting.owner) as u32) << 31 | order,
                        clause,
                        posting: *posting,
                    });
                }
            }
        }
        let rarity = self.rarity_among_passages(&spread);
        let finish = |((number, score, row), matches): ((usize, f32, &'a Row), Vec<Match>)| {
            let mut ranked = self.best_passages(number, matches, &rarity);
            ranked.score = score + p("mix", 1.0) * ranked.score * lift(row);
            (ranked, row)
        };
        let mut ranked: Vec<_> = scored.into_iter().zip(matches).map(finish).collect();
        ranked.sort_unstable_by(|a, b| order((a.0.score, a.1), (b.0.score, b.1)));
        let ranked = ranked.into_iter().map(|(ranked, _)| ranked).collect();
        Ranking {
            ranked,
            total,
            spread,
        }
    }

    /// BM25F by row, and how widespread each clause is. Rarity ignores filters, so narrowing a
    /// search never reorders it.
    fn whole_sessions(&self, admits: impl Fn(Owner) -> bool) -> (Vec<f32>, Vec<f32>) {
        let rows = &self.history.index.table.rows;
        let (k, b, bt, tools) = (p("k", 1.2), p("b", 0.75), p("bt", 0.75), p("tools", 0.5));
        let relative = |bytes: u64, lane: usize| {
            (bytes * self.sessions as u64) as f32 / self.bytes[lane].max(1) as f32
        };
        let discount = |row: &Option<Row>| {
            let totals = row.as_ref().map(|row| row.totals).unwrap_or_default();
            [
                1.0 / 16.0 / (1.0 - b + b * relative(totals.speech.bytes, 0)),
                tools / 16.0 / (1.0 - bt + bt * relative(totals.tools.bytes, 1)),
            ]
        };
        let discounts: Vec<[f32; 2]> = rows.iter().map(discount).collect();
        let (mut scores, mut spread) = (vec![0.0; rows.len()], Vec::new());
        let mut counts = vec![([0_u32; 2], [false; 2]); rows.len()];
        for clause in self.clauses {
            counts.fill(Default::default());
            for posting in &clause.postings {
                let (frequency, held) = &mut counts[posting.owner.session()];
                let lane = lane(posting.owner);
                held[lane] = true;
                if admits(posting.owner) {
                    frequency[lane] = frequency[lane].saturating_add(self.frequency(posting));
                }
            }
            let saying = counts.iter().filter(|(_, held)| held[0]).count();
            let holding = counts.iter().filter(|(_, held)| held[0] || held[1]).count();
            let rarity = p("dfs", 0.5) * idf(saying.max(holding.min(1)), self.sessions)
                + (1.0 - p("dfs", 0.5)) * idf(holding, self.sessions);
            spread.push(holding as f32 / self.sessions.max(1) as f32);
            for ((score, (frequency, _)), discount) in
                scores.iter_mut().zip(&counts).zip(&discounts)
            {
                let frequency =
                    frequency[0] as f32 * discount[0] + frequency[1] as f32 * discount[1];
                *score += clause.weight * rarity * saturate(frequency, k);
            }
        }
        (scores, spread)
    }

    fn rarity_among_passages(&self, _spread: &[f32]) -> Vec<f32> {
        let all = self.passages[0] + self.passages[1];
        let rarity = |clause: &Clause| clause.weight * idf(clause.postings.len(), all);
        self.clauses.iter().map(rarity).collect()
    }

    /// Slides a window over the session: a few passages of speech, or a call and its output.
    fn best_passages(&self, number: usize, mut matches: Vec<Match>, rarity: &[f32]) -> Ranked {
        matches.sort_unstable_by_key(|found| (found.place, found.clause));
        let reader = &self.history.index.reader;
        let (k, b, near) = (p("pk", 1.2), p("pb", 0.5), p("near", 0.7));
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
            let (posting, lane) = (passage[0].posting, lane(passage[0].posting.owner));
            let average = self.bytes[lane] as f32 / self.passages[lane].max(1) as f32;
            1.0 / 16.0 / (1.0 - b + b * reader.bytes(posting) as f32 / average)
        };
        let discounts: Vec<f32> = passages.iter().map(discount).collect();
        let mut frequencies = vec![0.0; rarity.len()];
        let mut shown: Vec<(f32, Posting)> = Vec::new();
        let (ptools, radius) = (p("ptools", 0.7), p("radius", 1.0) as u32);
        for (at, passage) in passages.iter().enumerate() {
            let Match { place, posting, .. } = passage[0];
            let is_speech = lane(posting.owner) == 0;
            let is_title = |at: usize| passages[at][0].posting.owner.origin() == Origin::Title;
            frequencies.fill(0.0);
            for other in
                at.saturating_sub(radius as usize)..passages.len().min(at + 1 + radius as usize)
            {
                let share = match passages[other][0].place.abs_diff(place) {
                    0 => 1.0,
                    d if d <= radius && !is_title(at) && !is_title(other) => near / d as f32,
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
                .map(|(f, r)| r * saturate(*f, k))
                .sum();
            let score = score * if is_speech { 1.0 } else { ptools };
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
            .map(|(_, posting)| reader.passage(*posting))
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
fn lift(row: &Row, period: &Range<Timestamp>) -> f32 {
    let days = |from: Timestamp, to: Timestamp| {
        (to.as_second() - from.as_second()).max(0) as f32 / 86_400.0
    };
    let away = days(period.end, row.started) / p("after", 7.0)
        + days(row.updated, period.start) / p("before", 1.0);
    1.0 + p("lift", 1.0) * (-away).exp()
}
