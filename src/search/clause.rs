//! What a query looks up in the index: its words, and the longer units that they form.

use anyhow::Result;

use super::query::{Phrase, Query, Word};
use super::spelling;
use crate::index::{IndexReader, Posting, TermKind, WordTokenizer};

const MAX_CORRECTIONS: usize = 4;
const MAX_PAIRS: usize = 24;
/// Words at most this far apart stand together.
const REACH: u32 = 3;

// Weights, beside a word's 1.
const WHOLE_IDENTIFIER: f32 = 0.7;
const CORRECTED: f32 = 0.7;
const PAIR: f32 = 0.2;

pub enum Unit {
    /// One word, as a term.
    Word(String),
    /// Several words just as the query has them, or a whole identifier.
    Joined,
    /// Two words close to each other.
    Near,
}

pub struct Clause {
    pub weight: f32,
    pub unit: Unit,
    pub postings: Vec<Posting>,
}

impl Clause {
    pub fn term(&self) -> Option<&str> {
        match &self.unit {
            Unit::Word(term) => Some(term),
            _ => None,
        }
    }
}

#[derive(Default)]
pub struct Clauses {
    pub all: Vec<Clause>,
    /// What was typed, and what was searched for in its place.
    pub corrections: Vec<(String, String)>,
}

impl Clauses {
    pub fn look_up(
        query: &mut Query,
        reader: &IndexReader,
        words: &mut WordTokenizer,
        correct: bool,
    ) -> Result<Self> {
        let mut clauses = Self::default();
        let mut seen = Vec::new();
        for word in query.words.iter_mut().filter(|word| !word.is_function) {
            if seen.contains(&word.term) {
                continue;
            }
            seen.push(word.term.clone());
            let mut postings = reader.find_term(&word.term)?;
            let mut weight = if word.form == TermKind::Identifier {
                WHOLE_IDENTIFIER
            } else {
                1.0
            };
            if postings.is_empty()
                && correct
                && word.form == TermKind::Word
                && clauses.corrections.len() < MAX_CORRECTIONS
                && let Some((spelling, term)) = spelling::correct(word, reader, words)?
            {
                clauses.corrections.push((word.typed.clone(), spelling));
                (postings, weight) = (reader.find_term(&term)?, CORRECTED);
                word.term = term;
            }
            let unit = match word.form {
                TermKind::Identifier => Unit::Joined,
                _ => Unit::Word(word.term.clone()),
            };
            clauses.all.push(Clause {
                weight,
                unit,
                postings,
            });
        }
        clauses.add_units(query, reader)?;
        Ok(clauses)
    }

    /// Words that stand together in the query count for more where they do so in the text.
    fn add_units(&mut self, query: &Query, reader: &IndexReader) -> Result<()> {
        let mut add = |unit, weight, postings| {
            self.all.push(Clause {
                weight,
                unit,
                postings,
            })
        };
        let placed = |word: &Word| (word.term.clone(), word.position);
        let sequence = query
            .words
            .iter()
            .filter(|word| word.form != TermKind::Identifier);
        let subject: Vec<_> = sequence
            .clone()
            .filter(|word| !word.is_function)
            .map(placed)
            .collect();
        let pairs = subject
            .array_windows()
            .filter(|[a, b]| a.0 != b.0 && b.1 - a.1 <= REACH);
        for pair in pairs.take(MAX_PAIRS) {
            let [in_place, near] = reader.find_pair(pair, REACH)?;
            add(Unit::Joined, PAIR, in_place);
            add(Unit::Near, PAIR, near);
        }
        // All of it, as when an error message is pasted.
        let whole: Phrase = sequence.map(placed).collect();
        if whole.len() > 2 {
            add(Unit::Joined, 1.0, reader.find_phrase(&whole)?);
        }
        Ok(())
    }
}

pub fn find(phrase: &Phrase, reader: &IndexReader) -> Result<Vec<Posting>> {
    match &phrase[..] {
        [(term, _)] => reader.find_term(term),
        _ => reader.find_phrase(phrase),
    }
}
