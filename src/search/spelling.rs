//! Finds the word that a typo was meant to be, among the words of the history.

use std::collections::BTreeMap;

use anyhow::Result;

use super::query::Word;
use crate::index::{IndexReader, WordTokenizer};

/// One slip in a shorter word is too often another word.
const MIN_LETTERS: usize = 4;
const MIN_LETTERS_FOR_TWO_SLIPS: usize = 8;

/// The likeliest spelling and its term: the nearest, and of those the most used.
pub fn correct(
    word: &Word,
    reader: &IndexReader,
    words: &mut WordTokenizer,
) -> Result<Option<(String, String)>> {
    let typed = word.typed.to_ascii_lowercase();
    if !(MIN_LETTERS..40).contains(&typed.len()) || !typed.bytes().all(|b| b.is_ascii_lowercase()) {
        return Ok(None);
    }
    // By term. Slips are undone before stemming, because a misspelt ending is not stemmed away.
    let mut candidates = BTreeMap::new();
    for spelling in one_slip_from(&typed) {
        let term = words.stem(&spelling);
        if !candidates.contains_key(term) && reader.may_have_term(term)? {
            candidates.insert(term.to_owned(), spelling);
        }
    }
    if candidates.is_empty() && typed.len() >= MIN_LETTERS_FOR_TWO_SLIPS {
        reader.for_each_term_with_prefix(&typed[..2], |term| {
            if term.len() >= 6
                && term.len().abs_diff(word.term.len()) <= 2
                && strsim::osa_distance(term, &word.term) <= 2
            {
                candidates.insert(term.to_owned(), term.to_owned());
            }
        })?;
    }
    let mut best = (0, None);
    for (term, spelling) in candidates {
        let uses = reader.find_term(&term)?.len();
        if uses > best.0 {
            best = (uses, Some((spelling, term)));
        }
    }
    Ok(best.1)
}

/// Two letters swapped, or one left out, added or mistyped.
fn one_slip_from(word: &str) -> Vec<String> {
    let mut spellings = Vec::new();
    for at in 0..=word.len() {
        let (before, after) = word.split_at(at);
        if after.len() > 1 {
            spellings.push([before, &after[1..2], &after[..1], &after[2..]].concat());
        }
        spellings.extend(after.get(1..).map(|rest| [before, rest].concat()));
        for letter in 'a'..='z' {
            spellings.push(format!("{before}{letter}{after}"));
            spellings.extend(after.get(1..).map(|rest| format!("{before}{letter}{rest}")));
        }
    }
    spellings
}
