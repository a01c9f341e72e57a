//! The first stage of ranking: scores every session as one document, with BM25F.

use super::bm25::{
    CONVERSATION_FIELD, CorpusSize, FREQUENCY_SCALE, TOOLS_FIELD, field_of, idf, saturate,
    weighted_frequency,
};
use super::clause::Clause;
use super::scope::SearchScope;
use crate::index::{PassageInfo, PerSession, SessionSummary, SessionTable};

/// BM25's `k`, which sets how slowly repeats of a word stop counting.
const SESSION_K: f32 = 3.0;
// BM25's `b` for each field, which sets how much a session's length counts against it.
const CONVERSATION_B: f32 = 0.75;
const TOOLS_B: f32 = 0.9;
/// The weight of tool activity, relative to conversation text.
const TOOLS_WEIGHT: f32 = 0.5;
/// Up to this many postings are scored faster than a second thread would start.
const MAX_POSTINGS_WITHOUT_THREADS: usize = 100_000;

/// The result of [`score_sessions`].
pub struct SessionScores {
    /// A session that has no match within the scope scores 0.
    pub scores: PerSession<f32>,
    /// For each clause, how many sessions in the whole index contain it.
    pub sessions_with_clause: Vec<usize>,
}

/// The occurrences of one clause in one session. For each field, this is 0 if the clause does not
/// occur at all, and otherwise one more than its weighted frequency within the scope.
#[derive(Clone, Copy, Default)]
struct Occurrences([u32; 2]);

impl Occurrences {
    fn add(&mut self, field: usize, frequency: u32) {
        self.0[field] = self.0[field].max(1).saturating_add(frequency);
    }

    fn is_in(self, field: usize) -> bool {
        self.0[field] != 0
    }

    fn frequency(self, field: usize) -> u32 {
        self.0[field].saturating_sub(1)
    }
}

/// How many sessions contain a clause.
struct SessionCounts {
    anywhere: usize,
    in_conversation: usize,
}

/// Scores every session. A word's rarity is measured over the whole index and not within the
/// scope, so narrowing a search never reorders it.
pub fn score_sessions(
    table: &SessionTable,
    corpus: &CorpusSize,
    clauses: &[Clause],
    scope: &SearchScope,
) -> SessionScores {
    let length_factors = table.map_summaries(|_, summary| length_factors(summary, corpus));
    let score = |clauses| score_clauses(table, corpus, clauses, scope, &length_factors);
    let total: usize = clauses.iter().map(|clause| clause.postings.len()).sum();
    if total <= MAX_POSTINGS_WITHOUT_THREADS {
        return score(clauses);
    }
    // There are always two halves, so that scores are rounded alike on any number of cores.
    let mut counted = 0;
    let is_in_first_half = |clause: &&Clause| {
        let middle = counted + clause.postings.len() / 2;
        counted += clause.postings.len();
        middle < total / 2
    };
    let (first, second) = clauses.split_at(clauses.iter().take_while(is_in_first_half).count());
    let (mut sum, second) = rayon::join(|| score(first), || score(second));
    let pairs = sum
        .scores
        .values_mut()
        .iter_mut()
        .zip(second.scores.values());
    pairs.for_each(|(sum, score)| *sum += score);
    sum.sessions_with_clause.extend(second.sessions_with_clause);
    sum
}

fn score_clauses(
    table: &SessionTable,
    corpus: &CorpusSize,
    clauses: &[Clause],
    scope: &SearchScope,
    length_factors: &PerSession<[f32; 2]>,
) -> SessionScores {
    let mut scores = table.per_session(0.0_f32);
    let mut sessions_with_clause = Vec::new();
    let mut occurrences = table.per_session(Occurrences::default());
    let most_postings = clauses.iter().map(|clause| clause.postings.len()).max();
    let most_sessions = most_postings.unwrap_or(0).min(occurrences.values().len());
    let mut first_passages = vec![PassageInfo::default(); most_sessions + 1];
    for clause in clauses {
        let SessionCounts {
            anywhere,
            in_conversation,
        } = count_occurrences(clause, scope, &mut occurrences, &mut first_passages);
        sessions_with_clause.push(anywhere);
        // Tool output is full of words that nobody talks about, so only conversations count
        // towards rarity. A word that occurs only in tool activity counts as being in one session.
        let rarity = idf(in_conversation.max(anywhere.min(1)), corpus.sessions);

        for number in first_passages[..anywhere].iter().map(|info| info.session()) {
            let session = std::mem::take(&mut occurrences[number]);
            let factors = length_factors[number];
            let normalized = |field: usize| session.frequency(field) as f32 * factors[field];
            let frequency = normalized(CONVERSATION_FIELD) + normalized(TOOLS_FIELD);
            scores[number] += clause.weight * rarity * saturate(frequency, SESSION_K);
        }
    }
    SessionScores {
        scores,
        sessions_with_clause,
    }
}

/// Adds a clause's occurrences, and writes one passage of each session that has any to the start of
/// `first_passages`, which must be longer than the number of those sessions.
fn count_occurrences(
    clause: &Clause,
    scope: &SearchScope,
    occurrences: &mut PerSession<Occurrences>,
    first_passages: &mut [PassageInfo],
) -> SessionCounts {
    let (mut anywhere, mut in_conversation) = (0, 0);
    for posting in &clause.postings {
        let session = &mut occurrences[posting.info.session()];
        let field = field_of(posting.info);
        // The processor cannot predict which passages are the first, so a branch would be slow.
        first_passages[anywhere] = posting.info;
        anywhere += usize::from(!session.is_in(CONVERSATION_FIELD) & !session.is_in(TOOLS_FIELD));
        in_conversation += usize::from((field == CONVERSATION_FIELD) & !session.is_in(field));
        let is_in_scope = scope.contains(posting.info);
        session.add(field, u32::from(is_in_scope) * weighted_frequency(posting));
    }
    SessionCounts {
        anywhere,
        in_conversation,
    }
}

/// Returns what a frequency in each field is multiplied by. A longer session has smaller factors.
fn length_factors(summary: &SessionSummary, corpus: &CorpusSize) -> [f32; 2] {
    let relative_to_average = |bytes: u32, field: usize| {
        (u64::from(bytes) * corpus.sessions as u64) as f32 / corpus.bytes[field].max(1) as f32
    };
    let conversation_length = relative_to_average(summary.conversation_bytes, CONVERSATION_FIELD);
    let tools_length = relative_to_average(summary.tool_bytes, TOOLS_FIELD);
    [
        1.0 / FREQUENCY_SCALE / (1.0 - CONVERSATION_B + CONVERSATION_B * conversation_length),
        TOOLS_WEIGHT / FREQUENCY_SCALE / (1.0 - TOOLS_B + TOOLS_B * tools_length),
    ]
}
