//! Completes the last word of a query that is still being typed, since the index holds only whole
//! words.

use anyhow::Result;

use crate::history::History;
use crate::index::{IndexReader, WordTokenizer};

/// A stem is at most this many letters shorter than the words that have it.
const MAX_SUFFIX_LENGTH: usize = 5;

/// A word that is in the index is still completed if a longer one is this many times as frequent.
/// Logs contain nearly every short run of letters, so being indexed does not make it a real word.
const COMPLETION_FREQUENCY_RATIO: usize = 50;

/// A shorter prefix of the typed word is not tried as its stem.
const MIN_STEM_LENGTH: usize = 4;

/// Returns the ASCII letters at the very end of the query. It is empty if they are excluded with
/// `-`, or are only the tail of a word such as `naïve`.
fn unfinished_word(typed: &str) -> &str {
    let before = typed.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let is_excluded = before.ends_with(" -");
    let is_inside_word = before.ends_with(char::is_alphanumeric);
    match is_excluded || is_inside_word {
        true => "",
        false => &typed[before.len()..],
    }
}

/// Returns a last letter that is probably the start of the next word, and too little to complete.
/// A capital, or a letter that is the only word, is taken as meant, as in `R`.
pub fn left_out_letter(typed: &str) -> Option<&str> {
    let letter = unfinished_word(typed);
    let has_other_word = typed[..typed.len() - letter.len()].contains(char::is_alphanumeric);
    (has_other_word && matches!(letter.as_bytes(), [b'a'..=b'z'])).then_some(letter)
}

/// Returns the query to search for. A last word that hardly any session contains is replaced with
/// the most frequent word that it could become.
pub fn complete_query(typed: &str, history: &History) -> Result<String> {
    let reader = &history.index.reader;
    let unfinished = unfinished_word(typed);
    let before = &typed[..typed.len() - unfinished.len()];
    if unfinished.len() < 2 {
        let is_left_out = left_out_letter(typed).is_some();
        return Ok(if is_left_out { before } else { typed }.to_owned());
    }
    let prefix = unfinished.to_ascii_lowercase();
    let mut tokenizer = WordTokenizer::default();
    let own_frequency = reader.term_frequency(tokenizer.stem(&prefix))?;
    let term = match reader.most_frequent_term_with_prefix(&prefix)? {
        Some((term, frequency)) if frequency > own_frequency * COMPLETION_FREQUENCY_RATIO => {
            Some(term)
        }
        _ if own_frequency > 0 => return Ok(typed.to_owned()),
        _ => find_shorter_stem(&prefix, reader, &mut tokenizer)?,
    };
    if let Some(term) = &term
        && history.count_visible_passages(term)? == 0
    {
        return Ok(typed.to_owned());
    }
    Ok(
        match term.and_then(|term| word_with_stem(&term, &mut tokenizer)) {
            Some(word) => format!("{before}{word}"),
            None => typed.to_owned(),
        },
    )
}

/// Finds an indexed stem that the user has already typed past. For example, `configurat` is longer
/// than the stem `configur`, but is not yet a word that has that stem.
fn find_shorter_stem(
    prefix: &str,
    reader: &IndexReader,
    tokenizer: &mut WordTokenizer,
) -> Result<Option<String>> {
    let shortest = prefix
        .len()
        .saturating_sub(MAX_SUFFIX_LENGTH)
        .max(MIN_STEM_LENGTH);
    for length in (shortest..prefix.len()).rev() {
        let stem = &prefix[..length];
        if could_grow_into_word(prefix, stem, tokenizer) && reader.may_have_term(stem)? {
            return Ok(Some(stem.to_owned()));
        }
    }
    Ok(None)
}

/// Returns a word that has this stem. The search stems its query, which can change a bare stem.
fn word_with_stem(stem: &str, tokenizer: &mut WordTokenizer) -> Option<String> {
    let candidates = ["", "e", "s", "ing"].map(|ending| format!("{stem}{ending}"));
    candidates
        .into_iter()
        .find(|word| tokenizer.stem(word) == stem)
}

/// Returns whether a few more letters would make `prefix` a word with this stem.
fn could_grow_into_word(prefix: &str, stem: &str, tokenizer: &mut WordTokenizer) -> bool {
    const ENDINGS: &[&str] = &[
        "ing", "ation", "ion", "ment", "ness", "able", "ible", "ity", "ance", "ence", "ant", "ent",
        "ive", "ous", "ize", "ate", "al", "ly", "er", "or",
    ];
    let mut candidates = ENDINGS.iter().map(|ending| format!("{stem}{ending}"));
    candidates.any(|word| word.starts_with(prefix) && tokenizer.stem(&word) == stem)
}

/// Returns the letters that would complete the last typed word to one of the words that matched.
pub fn rest_of_word(typed: &str, mut matched_words: impl Iterator<Item = String>) -> String {
    let unfinished = unfinished_word(typed).to_ascii_lowercase();
    let rest = matched_words.find_map(|word| Some(word.strip_prefix(&unfinished)?.to_owned()));
    rest.filter(|_| unfinished.len() > 1).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_last_word_is_unfinished() {
        for (typed, unfinished) in [
            ("why is the tot", "tot"),
            ("src/che", "che"),
            ("total ", ""),
            ("tax -kaf", ""),
            ("\"half up\"", ""),
            ("naïve", ""),
            ("服务", ""),
        ] {
            assert_eq!(unfinished_word(typed), unfinished, "{typed}");
        }
    }
}
