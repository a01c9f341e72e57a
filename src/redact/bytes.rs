//! Small tests and scans on byte strings, which the detection rules share.

use std::ops::Range;

/// How many bytes of a value a rule samples before it decides. It reads further only to find the
/// end of a secret, and no secret is read twice, which keeps the whole scan linear.
pub const LOOKAHEAD: usize = 256;

/// The most spaces and tabs that are skipped at once.
const MAX_BLANKS: usize = 64;
const MAX_WORD_LEN: usize = 64;
/// A shorter value is never judged to be random.
const MIN_RANDOM_LEN: usize = 12;

/// Returns the byte at `index`, or NUL past the end.
pub fn byte_at(text: &[u8], index: usize) -> u8 {
    text.get(index).copied().unwrap_or(0)
}

/// Scans forward from `start` over at most `limit` bytes that satisfy `is_member`, and returns the
/// position after them.
pub fn run_end(text: &[u8], start: usize, limit: usize, is_member: impl Fn(u8) -> bool) -> usize {
    let rest = text.get(start..).unwrap_or_default();
    start
        + rest
            .iter()
            .take(limit)
            .take_while(|&&b| is_member(b))
            .count()
}

/// Scans backward from `end` over at most `limit` bytes that satisfy `is_member`, and returns the
/// position where they begin.
pub fn run_start(text: &[u8], end: usize, limit: usize, is_member: impl Fn(u8) -> bool) -> usize {
    let before = text[..end].iter().rev().take(limit);
    end - before.take_while(|&&b| is_member(b)).count()
}

/// Returns the position after the spaces and tabs at `start`.
pub fn skip_blanks(text: &[u8], start: usize) -> usize {
    run_end(text, start, MAX_BLANKS, |b| b == b' ' || b == b'\t')
}

pub fn contains(text: &[u8], needle: &str) -> bool {
    memchr::memmem::find(text, needle.as_bytes()).is_some()
}

/// Returns whether `word`, in any letter case, is in the space-separated `list`.
pub fn is_one_of(word: &[u8], list: &str) -> bool {
    let mut entries = list.as_bytes().split(|&b| b == b' ');
    entries.any(|entry| word.eq_ignore_ascii_case(entry))
}

/// Returns whether `text` has a word that is in `list`.
pub fn contains_word(text: &[u8], list: &str) -> bool {
    text.split(|&b| !is_word_byte(b))
        .any(|word| is_one_of(word, list))
}

/// Returns the letters, digits, `_` and `-` at `start`.
pub fn word_at(text: &[u8], start: usize) -> &[u8] {
    let end = run_end(text, start, MAX_WORD_LEN, is_word_byte);
    text.get(start..end).unwrap_or_default()
}

/// Returns the last run of non-blank bytes before `position` on the same line.
pub fn word_before(text: &[u8], position: usize) -> Range<usize> {
    let end = run_start(text, position, MAX_BLANKS, |b| b == b' ' || b == b'\t');
    run_start(text, end, LOOKAHEAD, |b| b > b' ')..end
}

/// If only blanks follow `position` on its line, returns where the next line's text starts.
pub fn skip_to_next_line(text: &[u8], position: usize) -> Option<usize> {
    let end = run_end(text, skip_blanks(text, position), 1, |b| b == b'\r');
    (byte_at(text, end) == b'\n').then(|| skip_blanks(text, end + 1))
}

/// Splits a name at punctuation, at digits, and where lower case changes to upper case.
pub fn split_words(name: &[u8]) -> Vec<&[u8]> {
    name.split(|&b| !is_alnum(b) || b.is_ascii_digit())
        .flat_map(|part| part.chunk_by(|a, b| !(a.is_ascii_lowercase() && b.is_ascii_uppercase())))
        .collect()
}

pub fn is_alnum(b: u8) -> bool {
    b.is_ascii_alphanumeric()
}

/// Returns whether the byte is a letter, a digit, `_` or `-`.
pub fn is_word_byte(b: u8) -> bool {
    is_alnum(b) || b == b'_' || b == b'-'
}

pub fn is_base64_byte(b: u8) -> bool {
    is_alnum(b) || matches!(b, b'+' | b'/' | b'=')
}

/// Returns whether the byte is in the standard or the URL-safe base64 alphabet.
pub fn is_any_base64_byte(b: u8) -> bool {
    is_word_byte(b) || is_base64_byte(b)
}

pub fn is_quote(b: u8) -> bool {
    matches!(b, b'"' | b'\'' | b'`')
}

pub fn has_letter_and_digit(value: &[u8]) -> bool {
    value.iter().any(u8::is_ascii_digit) && value.iter().any(u8::is_ascii_alphabetic)
}

/// Returns whether the value looks machine-generated. Such text often switches between digits,
/// lower case and upper case, while an identifier switches once a word. At least one switch for
/// every four bytes counts as random.
pub fn looks_random(value: &[u8]) -> bool {
    let switches = value.windows(2).filter(|pair| {
        let (a, b) = (pair[0], pair[1]);
        has_letter_and_digit(&[a, b]) || (a.is_ascii_lowercase() && b.is_ascii_uppercase())
    });
    value.len() >= MIN_RANDOM_LEN && switches.count() * 4 >= value.len()
}
