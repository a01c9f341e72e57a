//! Corrects a misspelt query word to a similar word that occurs in the history.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::Result;

use super::query::QueryWord;
use crate::history::History;
use crate::index::WordTokenizer;

/// Only words of these lengths are corrected. One edit to a shorter word too often gives another
/// real word.
const CORRECTABLE_LENGTHS: Range<usize> = 4..40;
// Two edits are tried only on a typed word this long, and only to reach a term this long.
const MIN_TYPED_LETTERS_FOR_TWO_EDITS: usize = 8;
const MIN_TERM_LETTERS_FOR_TWO_EDITS: usize = 6;

/// The word to search for in place of a misspelt one.
pub struct Correction {
    /// The word as it is shown to the user.
    pub spelling: String,
    /// The word as it is looked up in the index.
    pub term: String,
}

/// Returns the likeliest correction: of the words that are fewest edits away, the most used.
pub fn find_correction(
    word: &QueryWord,
    history: &History,
    tokenizer: &mut WordTokenizer,
) -> Result<Option<Correction>> {
    let reader = &history.index.reader;
    let typed = word.typed.to_ascii_lowercase();
    if !CORRECTABLE_LENGTHS.contains(&typed.len()) || !typed.bytes().all(|b| b.is_ascii_lowercase())
    {
        return Ok(None);
    }
    // Edits are applied before stemming, because a misspelt ending is not stemmed away.
    let mut spelling_by_term = BTreeMap::new();
    for spelling in single_edits(&typed) {
        let term = tokenizer.stem(&spelling);
        if !spelling_by_term.contains_key(term) && reader.may_have_term(term)? {
            spelling_by_term.insert(term.to_owned(), spelling);
        }
    }
    if spelling_by_term.is_empty() && typed.len() >= MIN_TYPED_LETTERS_FOR_TWO_EDITS {
        // There are too many double edits to try each, so scan the terms that start the same way.
        reader.for_each_term_with_prefix(&typed[..2], |term| {
            if term.len() >= MIN_TERM_LETTERS_FOR_TWO_EDITS && is_within_two_edits(term, &word.term)
            {
                spelling_by_term.insert(term.to_owned(), term.to_owned());
            }
        })?;
    }

    let mut best = None;
    let mut best_passage_count = 0;
    for (term, spelling) in spelling_by_term {
        let passage_count = history.count_visible_passages(&term)?;
        if passage_count > best_passage_count {
            best_passage_count = passage_count;
            best = Some(Correction { spelling, term });
        }
    }
    Ok(best)
}

fn is_within_two_edits(a: &str, b: &str) -> bool {
    a.len().abs_diff(b.len()) <= 2 && strsim::osa_distance(a, b) <= 2
}

/// Returns every spelling of an ASCII word with two adjacent letters swapped, or with one letter
/// deleted, inserted or replaced.
fn single_edits(word: &str) -> Vec<String> {
    let mut spellings = Vec::new();
    for split in 0..=word.len() {
        let (before, after) = word.split_at(split);
        let after_next_letter = after.get(1..);
        if after.len() > 1 {
            spellings.push([before, &after[1..2], &after[..1], &after[2..]].concat());
        }
        spellings.extend(after_next_letter.map(|rest| [before, rest].concat()));
        for letter in 'a'..='z' {
            spellings.push(format!("{before}{letter}{after}"));
            spellings.extend(after_next_letter.map(|rest| format!("{before}{letter}{rest}")));
        }
    }
    spellings
}
