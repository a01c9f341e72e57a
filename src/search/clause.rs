//! Looks a query up in the index as a list of clauses: its words, and the phrases that they form.

use anyhow::Result;

use super::query::{Phrase, Query, QueryWord};
use super::spelling::find_correction;
use crate::history::History;
use crate::index::{IndexReader, Posting, TermKind, WordTokenizer};

const MAX_CORRECTIONS: usize = 4;
const MAX_PAIRS: usize = 24;
/// Two words form a pair if their positions differ by at most this much.
const MAX_PAIR_DISTANCE: u32 = 3;

const WORD_WEIGHT: f32 = 1.0;
const IDENTIFIER_WEIGHT: f32 = 0.7;
const CORRECTED_WORD_WEIGHT: f32 = 0.7;
const PAIR_WEIGHT: f32 = 0.2;
const WHOLE_QUERY_WEIGHT: f32 = 1.0;

/// What a clause looks for.
pub enum ClauseKind {
    /// One word, given as its term.
    Word(String),
    /// Several words exactly as the query has them, or a whole identifier.
    Phrase,
    /// Two words close to each other, in either order.
    NearbyPair,
}

/// One thing that a query looks for, and that adds to the score of the passages which contain it.
pub struct Clause {
    pub kind: ClauseKind,
    pub weight: f32,
    /// The passages that contain it, in the whole index.
    pub postings: Vec<Posting>,
}

impl Clause {
    /// Returns the term of a clause that is a single word.
    pub fn term(&self) -> Option<&str> {
        match &self.kind {
            ClauseKind::Word(term) => Some(term),
            _ => None,
        }
    }
}

/// All the clauses of one query.
#[derive(Default)]
pub struct QueryClauses {
    pub all: Vec<Clause>,
    /// Each misspelt word, and the spelling that was searched for in its place.
    pub corrections: Vec<(String, String)>,
}

impl QueryClauses {
    /// Builds the clauses and finds their postings. With `correct_spelling`, a word that the index
    /// lacks is replaced in `query` by a similar one that it has.
    pub fn look_up(
        query: &mut Query,
        history: &History,
        tokenizer: &mut WordTokenizer,
        correct_spelling: bool,
    ) -> Result<Self> {
        let reader = &history.index.reader;
        let mut clauses = Self::default();
        let mut seen_terms = Vec::new();
        for word in query.words.iter_mut().filter(|word| !word.is_stop_word) {
            if !seen_terms.contains(&word.term) {
                seen_terms.push(word.term.clone());
                clauses.add_word(word, history, tokenizer, correct_spelling)?;
            }
        }
        clauses.add_pairs(query, reader)?;
        clauses.add_whole_query(query, reader)?;
        Ok(clauses)
    }

    fn add(&mut self, kind: ClauseKind, weight: f32, postings: Vec<Posting>) {
        self.all.push(Clause {
            kind,
            weight,
            postings,
        });
    }

    fn add_word(
        &mut self,
        word: &mut QueryWord,
        history: &History,
        tokenizer: &mut WordTokenizer,
        correct_spelling: bool,
    ) -> Result<()> {
        let reader = &history.index.reader;
        let postings = reader.find_term(&word.term)?;
        if word.kind == TermKind::Identifier {
            self.add(ClauseKind::Phrase, IDENTIFIER_WEIGHT, postings);
        } else if postings.is_empty()
            && correct_spelling
            && word.kind == TermKind::Word
            && self.corrections.len() < MAX_CORRECTIONS
            && let Some(correction) = find_correction(word, history, tokenizer)?
        {
            self.corrections
                .push((word.typed.clone(), correction.spelling));
            word.term = correction.term;
            let postings = reader.find_term(&word.term)?;
            self.add(
                ClauseKind::Word(word.term.clone()),
                CORRECTED_WORD_WEIGHT,
                postings,
            );
        } else {
            self.add(ClauseKind::Word(word.term.clone()), WORD_WEIGHT, postings);
        }
        Ok(())
    }

    /// Rewards passages in which words that are neighbours in the query are neighbours too.
    fn add_pairs(&mut self, query: &Query, reader: &IndexReader) -> Result<()> {
        let terms: Phrase = query
            .words
            .iter()
            .filter(|word| word.kind != TermKind::Identifier && !word.is_stop_word)
            .map(QueryWord::to_phrase_term)
            .collect();
        let pairs = terms.array_windows().filter(|[first, second]| {
            first.text != second.text && second.position - first.position <= MAX_PAIR_DISTANCE
        });
        for pair in pairs.take(MAX_PAIRS) {
            let postings = reader.find_pair(pair, MAX_PAIR_DISTANCE)?;
            self.add(ClauseKind::Phrase, PAIR_WEIGHT, postings.exact);
            self.add(ClauseKind::NearbyPair, PAIR_WEIGHT, postings.near);
        }
        Ok(())
    }

    /// Rewards passages that contain the whole query, as when an error message is pasted.
    fn add_whole_query(&mut self, query: &Query, reader: &IndexReader) -> Result<()> {
        let phrase: Phrase = query
            .words
            .iter()
            .filter(|word| word.kind != TermKind::Identifier)
            .map(QueryWord::to_phrase_term)
            .collect();
        if phrase.len() > 2 {
            self.add(
                ClauseKind::Phrase,
                WHOLE_QUERY_WEIGHT,
                reader.find_phrase(&phrase)?,
            );
        }
        Ok(())
    }
}
