//! Reduces a message to the sentences that a language model can make sense of. Code, Markdown marks,
//! long paths and hashes cost many tokens and say little about the subject.

use unicode_segmentation::UnicodeSegmentation;

/// A longer sentence is split between two words.
const MAX_SENTENCE_BYTES: usize = 400;
const MARKDOWN_MARKS: [char; 5] = ['`', '*', '#', '|', '_'];
// A word of this length with this many digits is a hash, an id or a timestamp.
const MIN_ID_BYTES: usize = 7;
const MIN_ID_DIGITS: usize = 4;

/// One sentence in plain words.
pub struct Sentence {
    /// Where the sentence starts in the message's text.
    pub offset: usize,
    pub text: String,
}

/// Returns the sentences outside fenced code blocks.
pub fn sentences(text: &str) -> impl Iterator<Item = Sentence> {
    let mut next_offset = 0;
    let mut is_in_code = false;
    let lines = text.split_inclusive('\n').filter_map(move |line| {
        let offset = next_offset;
        next_offset += line.len();
        let is_fence = line.trim_start().starts_with("```");
        is_in_code ^= is_fence;
        (!is_fence && !is_in_code).then_some((offset, line))
    });
    let pieces = lines.flat_map(|(line_offset, line)| {
        let sentences = line.split_sentence_bound_indices();
        sentences.flat_map(move |(offset, sentence)| split_long(line_offset + offset, sentence))
    });
    pieces
        .map(|(offset, piece)| Sentence {
            offset,
            text: plain_words(piece),
        })
        .filter(|sentence| !sentence.text.is_empty())
}

fn split_long(mut offset: usize, mut text: &str) -> impl Iterator<Item = (usize, &str)> {
    std::iter::from_fn(move || {
        let mut end = text.floor_char_boundary(MAX_SENTENCE_BYTES);
        if end < text.len() {
            end = text[..end].rfind(' ').map_or(end, |space| space + 1);
        }
        let (piece, rest) = text.split_at(end);
        let start = offset;
        (offset, text) = (offset + end, rest);
        (!piece.is_empty()).then_some((start, piece))
    })
}

/// Writes text as words: `**parseConfig** in a/b/c.go` becomes `parse Config in c.go`.
pub fn plain_words(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    let words = text.split(|c: char| c.is_whitespace() || MARKDOWN_MARKS.contains(&c));
    for word in words
        .map(last_part_of_path)
        .filter(|word| is_meaningful(word))
    {
        if !plain.is_empty() {
            plain.push(' ');
        }
        let mut is_after_lowercase = false;
        for c in word.chars() {
            if is_after_lowercase && c.is_uppercase() {
                plain.push(' ');
            }
            is_after_lowercase = c.is_lowercase();
            plain.push(c);
        }
    }
    plain
}

fn last_part_of_path(word: &str) -> &str {
    let mut parts = word.trim_end_matches('/').rsplit('/');
    match (parts.next(), parts.nth(1)) {
        (Some(last), Some(_)) => last,
        _ => word,
    }
}

fn is_meaningful(word: &str) -> bool {
    let digits = word.bytes().filter(u8::is_ascii_digit).count();
    let is_id = word.is_ascii() && word.len() >= MIN_ID_BYTES && digits >= MIN_ID_DIGITS;
    !is_id && word.contains(char::is_alphanumeric)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn code_marks_paths_and_hashes_are_left_out() {
        let text = "## Done\nCommit 4be19c7d fixes `parseConfig` in src/app/load.go. See:\n```go\nx := 1\n```\n| a | b |";
        let found = Vec::from_iter(sentences(text).map(|sentence| sentence.text));
        assert_eq!(
            found,
            [
                "Done",
                "Commit fixes parse Config in load.go.",
                "See:",
                "a b"
            ]
        );
    }

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn sentences_start_at_rising_character_boundaries(text in "([a-zA-Z .`/\n]|\\PC){0,900}") {
            let offsets = Vec::from_iter(sentences(&text).map(|sentence| sentence.offset));
            prop_assert!(offsets.is_sorted_by(|a, b| a < b));
            prop_assert!(offsets.iter().all(|offset| text.is_char_boundary(*offset)));
        }
    }
}
