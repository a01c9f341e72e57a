//! Finds where a quoted or an unquoted value ends, in source code, settings or a shell command.

use std::ops::Range;

use super::bytes::{byte_at, is_quote};
use super::escape::leading_escape;

/// Returns the range between the quote at `open` and its closing quote on the same line.
pub fn quoted_value(text: &[u8], open: usize) -> Option<Range<usize>> {
    // In `"password: " + name`, the quote closes a string rather than opening one.
    if b" ,:;)]}".contains(&byte_at(text, open + 1)) {
        return None;
    }
    let mut position = open + 1;
    loop {
        match *text.get(position)? {
            b'\n' => return None,
            byte if byte == text[open] => return Some(open + 1..position),
            b'\\' => position += 2,
            _ => position += 1,
        }
    }
}

/// Returns the end of the unquoted value at `start`, reading at most `limit` bytes.
///
/// Whitespace, a quote or one of `terminators` ends the value. So does a JSON escape, because the
/// scan of the decoded text will see the value in full.
pub fn unquoted_value_end(text: &[u8], start: usize, limit: usize, terminators: &[u8]) -> usize {
    let is_end = |position: usize| match text[position] {
        b'\\' => leading_escape(&text[position..]).is_some(),
        // From this lead byte on, UTF-8 holds punctuation and the scripts that use no spaces.
        0xe2.. => true,
        byte => byte <= b' ' || is_quote(byte) || terminators.contains(&byte),
    };
    let last = text.len().min(start.saturating_add(limit));
    (start..last)
        .find(|&position| is_end(position))
        .unwrap_or(last)
}
