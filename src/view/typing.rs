//! Makes a query of text that is still being typed, since the index knows only whole words.

use anyhow::Result;

use crate::index::{IndexReader, WordTokenizer};

/// A stem is at most this much shorter than the words that have it.
const MAX_SUFFIX_LENGTH: usize = 5;

/// Logs hold nearly every short run of letters, so being in the index does not make it a word.
const COMPLETION_FREQUENCY_RATIO: usize = 50;

/// The word at the very end, unless it is quoted or excluded.
fn unfinished_word(typed: &str) -> &str {
    let before = typed.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let is_excluded = before.ends_with(" -");
    let is_inside_word = before.ends_with(char::is_alphanumeric);
    match is_excluded || is_inside_word {
        true => "",
        false => &typed[before.len()..],
    }
}

/// Replaces a last word that hardly any session has with the commonest word that it could become.
pub fn complete_query(typed: &str, reader: &IndexReader) -> Result<String> {
    let open = unfinished_word(typed);
    let before = &typed[..typed.len() - open.len()];
    if open.len() < 2 {
        // One letter says nothing yet.
        return Ok(before.to_owned());
    }
    let (mut words, start) = (WordTokenizer::default(), open.to_ascii_lowercase());
    let own = reader.term_frequency(words.stem(&start))?;
    let mut term = match reader.most_frequent_term_with_prefix(&start)? {
        Some((term, frequency)) if frequency > own * COMPLETION_FREQUENCY_RATIO => Some(term),
        _ if own > 0 => return Ok(typed.to_owned()),
        _ => None,
    };
    // `configurat` is past the stem `configur`, and not yet a word that has it.
    for length in (start.len().saturating_sub(MAX_SUFFIX_LENGTH).max(4)..start.len()).rev() {
        let stem = &start[..length];
        if term.is_none()
            && could_grow_into_word(&start, stem, &mut words)
            && reader.may_have_term(stem)?
        {
            term = Some(stem.to_owned());
        }
    }
    // The search stems the query, and a stem is not always its own stem.
    let spelling = term.and_then(|term| {
        let spellings = ["", "e", "s", "ing"].map(|ending| format!("{term}{ending}"));
        spellings.into_iter().find(|word| words.stem(word) == term)
    });
    Ok(spelling.map_or_else(|| typed.to_owned(), |word| format!("{before}{word}")))
}

/// Whether a few more letters would make `start` a word with this stem.
fn could_grow_into_word(start: &str, stem: &str, words: &mut WordTokenizer) -> bool {
    const ENDINGS: &[&str] = &[
        "ing", "ation", "ion", "ment", "ness", "able", "ible", "ity", "ance", "ence", "ant", "ent",
        "ive", "ous", "ize", "ate", "al", "ly", "er", "or",
    ];
    let mut whole = ENDINGS.iter().map(|ending| format!("{stem}{ending}"));
    whole.any(|word| word.starts_with(start) && words.stem(&word) == stem)
}

/// What is missing from the last word, going by the words that matched.
pub fn rest_of_word(typed: &str, mut matched: impl Iterator<Item = String>) -> String {
    let open = unfinished_word(typed).to_ascii_lowercase();
    let rest = matched.find_map(|word| Some(word.strip_prefix(&open)?.to_owned()));
    rest.filter(|_| open.len() > 1).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_last_word_is_open() {
        for (typed, open) in [
            ("why is the tot", "tot"),
            ("src/che", "che"),
            ("total ", ""),
            ("tax -kaf", ""),
            ("\"half up\"", ""),
            ("naïve", ""),
            ("服务", ""),
        ] {
            assert_eq!(unfinished_word(typed), open, "{typed}");
        }
    }
}
