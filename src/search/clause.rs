//! What a query looks up in the index: its words, and the longer units that they form.

use anyhow::Result;

use super::p;
use super::query::{Phrase, Query, Word};
use super::spelling;
use crate::index::{Form, Posting, Reader, Words};

const MAX_CORRECTIONS: usize = 4;

pub struct Clause {
    pub weight: f32,
    /// The word that this stands for. A longer unit has none, and only adds to the score.
    pub word: Option<Word>,
    pub postings: Vec<Posting>,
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
        reader: &Reader,
        words: &mut Words,
        correct: bool,
    ) -> Result<Self> {
        let mut clauses = Self::default();
        let mut seen = Vec::new();
        for word in query.words.iter_mut().filter(|word| !word.is_function) {
            if seen.contains(&word.term) {
                continue;
            }
            seen.push(word.term.clone());
            let mut postings = reader.term(&word.term)?;
            let mut weight = if word.form == Form::Whole {
                p("whole", 1.0)
            } else {
                1.0
            };
            if postings.is_empty()
                && correct
                && word.form == Form::Word
                && clauses.corrections.len() < MAX_CORRECTIONS
                && let Some((spelling, term)) = spelling::correct(word, reader, words)?
            {
                clauses.corrections.push((word.typed.clone(), spelling));
                (postings, weight) = (reader.term(&term)?, p("typo", 0.7));
                word.term = term;
            }
            let word = (word.form != Form::Whole).then(|| word.clone());
            clauses.all.push(Clause {
                weight,
                word,
                postings,
            });
        }
        for (phrase, weight) in units(query) {
            let postings = find(&phrase, reader)?;
            clauses.all.push(Clause {
                weight,
                word: None,
                postings,
            });
        }
        clauses.all.truncate(usize::from(u8::MAX));
        Ok(clauses)
    }
}

pub fn find(phrase: &Phrase, reader: &Reader) -> Result<Vec<Posting>> {
    match &phrase[..] {
        [(term, _)] => reader.term(term),
        _ => reader.phrase(phrase),
    }
}

/// Words that stand together in the query count for more where they stand together in the text.
fn units(query: &Query) -> Vec<(Phrase, f32)> {
    let sequence: Vec<_> = query
        .words
        .iter()
        .filter(|word| word.form != Form::Whole)
        .collect();
    let phrase = |words: &[&Word]| words.iter().map(|w| (w.term.clone(), w.position)).collect();
    let mut units: Vec<(Phrase, f32)> = Vec::new();
    let subject: Vec<_> = sequence
        .iter()
        .copied()
        .filter(|word| !word.is_function)
        .collect();
    for pair in subject.windows(2).take(32) {
        if pair[1].position - pair[0].position <= p("gap", 1.0) as u32 {
            units.push((phrase(pair), p("pair", 0.3)));
        }
    }
    // All of it, as when an error message is pasted.
    if sequence.len() > 2 {
        units.push((phrase(&sequence), p("all", 1.0)));
    }
    units
}
