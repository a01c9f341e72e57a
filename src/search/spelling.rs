//! Corrects a likely typo in a query to a word that occurs in the history.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::Result;

use super::english::is_english_word;
use super::query::QueryWord;
use crate::history::History;
use crate::index::WordTokenizer;

/// Only words of these lengths are corrected.
const CORRECTABLE_LENGTHS: Range<usize> = 4..40;
/// Most edits to a shorter word give another name, so it is corrected only for a swap of letters.
const MIN_LETTERS_FOR_SLIPS: usize = 5;
/// From this length on, a letter that is wrong in any way is more likely a typo than another name.
const MIN_LETTERS_FOR_ANY_EDIT: usize = 8;
// Two edits are tried only on a typed word this long, and only to reach a term this long.
const MIN_TYPED_LETTERS_FOR_TWO_EDITS: usize = 9;
const MIN_TERM_LETTERS_FOR_TWO_EDITS: usize = 6;
/// A use of a word in a conversation counts as much as this many in tool activity.
const CONVERSATION_WEIGHT: usize = 4;

const KEYBOARD_ROWS: [&str; 3] = ["qwertyuiop", "asdfghjkl", "zxcvbnm"];
/// The letters of each group are confused because they can sound alike.
const SIMILAR_SOUNDS: [&str; 3] = ["aeiouy", "csz", "ck"];

/// A word to search for in place of one that no session has.
pub struct Correction {
    /// The word as it is shown to the user.
    pub spelling: String,
    /// The word as it is looked up in the index.
    pub term: String,
}

/// Returns the likeliest correction: of the words that are fewest edits away, the most used.
/// A word of English, an acronym and a piece of code are never corrected.
pub fn find_correction(
    word: &QueryWord,
    history: &History,
    tokenizer: &mut WordTokenizer,
) -> Result<Option<Correction>> {
    let reader = &history.index.reader;
    let typed = word.typed.to_ascii_lowercase();
    let is_plain_word = !word.is_code
        && CORRECTABLE_LENGTHS.contains(&typed.len())
        && typed.bytes().all(|b| b.is_ascii_lowercase())
        && word.typed.bytes().skip(1).all(|b| b.is_ascii_lowercase());
    if !is_plain_word || is_english_word(&typed) {
        return Ok(None);
    }
    // Edits are applied before stemming, because a misspelt ending is not stemmed away.
    let mut spelling_by_term = BTreeMap::<String, String>::new();
    for spelling in likely_edits(&typed) {
        let term = tokenizer.stem(&spelling);
        let is_better = match spelling_by_term.get(term) {
            Some(other) => is_english_word(&spelling) && !is_english_word(other),
            None => reader.may_have_term(term)?,
        };
        if is_better {
            spelling_by_term.insert(term.to_owned(), spelling);
        }
    }
    if spelling_by_term.is_empty() && typed.len() >= MIN_TYPED_LETTERS_FOR_TWO_EDITS {
        // There are too many double edits to try each, so scan the terms that start the same way.
        let ending = typed.strip_prefix(&word.term).unwrap_or_default();
        reader.for_each_term_with_prefix(&typed[..2], |term| {
            if term.len() >= MIN_TERM_LETTERS_FOR_TWO_EDITS && is_within_two_edits(term, &word.term)
            {
                let with_ending = format!("{term}{ending}");
                let keeps_stem = tokenizer.stem(&with_ending) == term;
                let spelling = if keeps_stem { &with_ending } else { term };
                spelling_by_term.insert(term.to_owned(), spelling.to_owned());
            }
        })?;
    }

    let mut best = None;
    // Tool output is full of odd strings, so a few uses there do not make a word.
    let mut best_usage = CONVERSATION_WEIGHT - 1;
    if typed.len() >= MIN_LETTERS_FOR_ANY_EDIT {
        best_usage = 0;
    }
    for (term, spelling) in spelling_by_term {
        let usage = usage(&term, history)?;
        if usage > best_usage {
            best_usage = usage;
            best = Some(Correction { spelling, term });
        }
    }
    Ok(best)
}

/// Measures how much a term is used. It is 0 unless a session that the user may see has the term.
pub fn usage(term: &str, history: &History) -> Result<usize> {
    let visible = history.count_visible_passages(term)?;
    let postings = history.index.reader.find_term(term)?;
    let origins = postings.iter().map(|posting| posting.info.origin());
    let spoken = origins.filter(|origin| origin.is_conversation()).count();
    Ok(visible + (CONVERSATION_WEIGHT - 1) * spoken.min(visible))
}

fn is_within_two_edits(term: &str, typed: &str) -> bool {
    term.len().abs_diff(typed.len()) <= 2
        && term.bytes().all(|b| b.is_ascii_lowercase())
        && strsim::osa_distance(term, typed) <= 2
}

/// Returns the spellings that one slip of the fingers or of the ear could have turned into this
/// word of lower-case ASCII letters.
fn likely_edits(word: &str) -> Vec<String> {
    let letters: Vec<char> = word.chars().collect();
    let is_long = letters.len() >= MIN_LETTERS_FOR_ANY_EDIT;
    let mut spellings = Vec::new();
    for (position, &letter) in letters.iter().enumerate() {
        let (before, after) = (&word[..position], &word[position + 1..]);
        let next = letters.get(position + 1).copied();
        if let Some(next) = next {
            spellings.push(format!("{before}{next}{letter}{}", &after[1..]));
        }
        if letters.len() < MIN_LETTERS_FOR_SLIPS {
            continue;
        }
        // People seldom get the first letter wrong, and many names differ only there.
        let previous = before.chars().next_back();
        let is_stray = |beside: char| are_neighbouring_keys(beside, letter);
        if previous
            .is_some_and(|previous| is_long || is_stray(previous) || next.is_some_and(is_stray))
        {
            spellings.push(format!("{before}{after}"));
        }
        for other in 'a'..='z' {
            spellings.push(format!("{before}{letter}{other}{after}"));
            let is_slip = are_neighbouring_keys(letter, other)
                || letters.len() > MIN_LETTERS_FOR_SLIPS && sound_alike(letter, other);
            if other != letter && (previous.is_some() && (is_long || is_slip) || is_long && is_slip)
            {
                spellings.push(format!("{before}{other}{after}"));
            }
        }
    }
    spellings
}

/// Returns whether two keys touch on a QWERTY keyboard. A key counts as touching itself.
fn are_neighbouring_keys(a: char, b: char) -> bool {
    // Each row is shifted half a key to the right, so columns are counted in half keys.
    let locate = |letter: char| {
        let mut rows = KEYBOARD_ROWS.iter().enumerate();
        rows.find_map(|(row, keys)| Some((row, 2 * keys.find(letter)? + row)))
    };
    locate(a)
        .zip(locate(b))
        .is_some_and(|((row_a, column_a), (row_b, column_b))| {
            row_a.abs_diff(row_b) <= 1 && column_a.abs_diff(column_b) <= 2
        })
}

fn sound_alike(a: char, b: char) -> bool {
    SIMILAR_SOUNDS
        .iter()
        .any(|group| group.contains(a) && group.contains(b))
}
