//! Finds the terms of which a query word is only a part: a full hash or id, or a compound.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::english::is_english_word;
use super::query::QueryWord;
use super::spelling::{Correction, usage};
use crate::history::History;
use crate::index::{IndexReader, WordTokenizer, fold_word};

/// Git shortens a hash to this many digits. Fewer would match by chance.
const SHORT_HASH_LENGTH: usize = 7;
/// A run of decimal digits is a number, unless it is as long as this.
const FULL_HASH_LENGTH: usize = 32;
const MAX_SAME_HASHES: usize = 16;

/// A word of this length may be anywhere in a longer one. A shorter word must start or end it.
const MIN_LETTERS_IN_THE_MIDDLE: usize = 5;
/// A shorter word is looked for only if it is an abbreviation without vowels, such as `sql`.
const MIN_LETTERS: usize = 4;
const MIN_ABBREVIATION_LETTERS: usize = 3;
/// One more letter makes another word and not a compound, as with "rust" and "trust".
const MIN_EXTRA_LETTERS: usize = 2;
const MAX_CANDIDATES: usize = 200;
const MAX_LONGER_WORDS: usize = 5;
/// The stemmer removes more from the end of a long word. This stands in for a compound's start.
const COMPOUND_START: &str = "abab";

/// Returns the longer and shorter forms that the index has of a hash.
pub fn find_same_hashes(word: &QueryWord, reader: &IndexReader) -> Result<Vec<String>> {
    let is_hex = |text: &str| text.bytes().all(|b| b.is_ascii_hexdigit());
    if word.typed.len() < SHORT_HASH_LENGTH || !is_hex(&word.typed) {
        return Ok(Vec::new());
    }
    let typed = word.typed.to_ascii_lowercase();
    let is_hash = |text: &str| {
        let digits = text.bytes().filter(u8::is_ascii_digit).count();
        is_hex(text) && (text.len() >= FULL_HASH_LENGTH || (1..text.len()).contains(&digits))
    };
    let mut forms = BTreeSet::new();
    reader.for_each_term_with_prefix(&typed[..SHORT_HASH_LENGTH], |term| {
        let is_same =
            term.starts_with(&typed) && is_hash(term) || typed.starts_with(term) && is_hash(&typed);
        if is_same && term != word.term && forms.len() < MAX_SAME_HASHES {
            forms.insert(term.to_owned());
        }
    })?;
    Ok(forms.into_iter().collect())
}

/// Returns the most used of the words that contain this one, such as `pgbouncer` for `bouncer`.
pub fn find_longer_words(
    word: &QueryWord,
    history: &History,
    tokenizer: &mut WordTokenizer,
) -> Result<Vec<Correction>> {
    let reader = &history.index.reader;
    let typed = fold_word(&word.typed);
    let length = typed.chars().count();
    let is_abbreviation = length >= MIN_ABBREVIATION_LETTERS
        && typed
            .bytes()
            .all(|b| b.is_ascii_lowercase() && !b"aeiouy".contains(&b));
    if length < MIN_LETTERS && !is_abbreviation || typed.chars().all(char::is_numeric) {
        return Ok(Vec::new());
    }

    let mut spelling_by_term = BTreeMap::new();
    let mut add = |term: &str, spelling: String| {
        if spelling_by_term.len() < MAX_CANDIDATES {
            spelling_by_term.insert(term.to_owned(), spelling);
        }
    };
    if typed.contains(|c: char| c.is_ascii_digit()) {
        // People remember the start of an id. `E030` is another code than `E0308`, however.
        reader.for_each_term_with_prefix(&typed, |term| {
            if term.len() >= typed.len() + MIN_EXTRA_LETTERS {
                add(term, term.to_owned());
            }
        })?;
    } else {
        let compound_stem = tokenizer
            .stem(&format!("{COMPOUND_START}{typed}"))
            .to_owned();
        let ending = compound_stem.strip_prefix(COMPOUND_START).unwrap_or(&typed);
        let shared = typed
            .chars()
            .zip(ending.chars())
            .take_while(|(a, b)| a == b);
        let mut infix: String = shared.map(|(letter, _)| letter).collect();
        if infix.len() < MIN_ABBREVIATION_LETTERS {
            infix.clone_from(&typed);
        }
        reader.for_each_term_containing(&infix, |term| {
            if let Some(spelling) = spell_compound(term, &typed, &infix, tokenizer) {
                add(term, spelling);
            }
        })?;
    }

    let mut candidates = Vec::new();
    for (term, spelling) in spelling_by_term {
        let usage = usage(&term, history)?;
        if usage > 0 && !is_unrelated_word(&spelling, &typed) {
            candidates.push((usage, Correction { spelling, term }));
        }
    }
    candidates.sort_by_key(|(usage, _)| Reverse(*usage));
    let best = candidates.into_iter().take(MAX_LONGER_WORDS);
    Ok(best.map(|(_, correction)| correction).collect())
}

/// If `term` is the stem of a compound with the typed word, returns how that compound is spelt.
/// `infix` is what stemming leaves of the word.
fn spell_compound(
    term: &str,
    typed: &str,
    infix: &str,
    tokenizer: &mut WordTokenizer,
) -> Option<String> {
    let ending_in_word = format!("{}{typed}", &term[..term.rfind(infix)?]);
    let spelling = match tokenizer.stem(&ending_in_word) == term {
        true => ending_in_word,
        false => term.to_owned(),
    };
    let length = typed.chars().count();
    let is_placed_well = match length >= MIN_LETTERS_IN_THE_MIDDLE {
        true => spelling.contains(typed),
        false => spelling.starts_with(typed) || spelling.ends_with(typed),
    };
    (is_placed_well && spelling.chars().count() >= length + MIN_EXTRA_LETTERS).then_some(spelling)
}

/// Returns whether one English word is inside another by chance, as "test" is in "latest". In a
/// compound such as "snowflake", the rest is a word too.
fn is_unrelated_word(longer: &str, typed: &str) -> bool {
    is_english_word(typed)
        && is_english_word(longer)
        && !is_english_word(&longer.replacen(typed, "", 1))
}
