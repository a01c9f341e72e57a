//! Removes terminal colour codes from a text, and maps matches in the result back to that text.
//!
//! `grep --color` and similar tools put codes in the middle of names and tokens.

use std::ops::Range;

use memchr::memchr;

use super::bytes::{byte_at, run_end};
use super::matches::SecretMatch;

/// The ways in which the escape character is written: as itself, by `repr`, and by `cat -v`.
const ESCAPE_SPELLINGS: [&str; 4] = ["\x1b", r"\x1b", r"\x1B", "^["];

/// The longest list of parameters in a code, such as `38;2;255;128;0`.
const MAX_PARAMETERS_LEN: usize = 64;

/// Returns the code whose opening bracket is at `bracket`, if there is one.
fn code_around(text: &[u8], bracket: usize) -> Option<Range<usize>> {
    let spelling = ESCAPE_SPELLINGS
        .iter()
        .find(|spelling| text[..bracket].ends_with(spelling.as_bytes()))?;
    let last = run_end(text, bracket + 1, MAX_PARAMETERS_LEN, |b| {
        b.is_ascii_digit() || b";:?".contains(&b)
    });
    if !byte_at(text, last).is_ascii_alphabetic() {
        return None;
    }
    let start = bracket - spelling.len();
    // A doubled backslash has to be decoded first.
    if text[start] == b'\\' && text[..start].ends_with(b"\\") {
        return None;
    }
    // `tput sgr0` selects the character set just before it resets the colour.
    let start = text[..start]
        .strip_suffix(b"\x1b(B")
        .map_or(start, <[u8]>::len);
    Some(start..last + 1)
}

fn find_codes(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut from = 0;
    std::iter::from_fn(move || {
        let rest_start = from;
        loop {
            let bracket = from + memchr(b'[', &text[from..])?;
            from = bracket + 1;
            if let Some(code) = code_around(text, bracket).filter(|code| code.start >= rest_start) {
                from = code.end;
                return Some(code);
            }
        }
    })
}

/// Returns `text` without its codes, or `None` if it has none.
pub fn strip_codes(text: &[u8]) -> Option<Vec<u8>> {
    let mut codes = find_codes(text).peekable();
    codes.peek()?;
    let mut stripped = Vec::with_capacity(text.len());
    let mut copied_until = 0;
    for code in codes {
        stripped.extend_from_slice(&text[copied_until..code.start]);
        copied_until = code.end;
    }
    stripped.extend_from_slice(&text[copied_until..]);
    Some(stripped)
}

/// Turns the ranges of matches in `strip_codes(text)` into ranges in `text`. A range takes in the
/// codes inside it, but not those at its edges. The matches must be sorted and disjoint.
pub fn map_to_colored_offsets(text: &[u8], matches: &mut [SecretMatch]) {
    let mut codes = find_codes(text).peekable();
    let mut shift = 0;
    let mut position_in_text = |stripped_position: usize| {
        while let Some(code) = codes.next_if(|code| code.start <= stripped_position + shift) {
            shift += code.len();
        }
        stripped_position + shift
    };
    for SecretMatch { range, .. } in matches {
        *range = position_in_text(range.start)..position_in_text(range.end - 1) + 1;
    }
}
