//! Finds where a quoted or an unquoted value ends, in source code, settings or a shell command.

use std::ops::Range;

use super::bytes::{byte_at, is_quote, run_start, skip_blanks};
use super::escape::leading_escape;

/// The longest run of indentation, diff marks and comment signs before a name.
const MAX_INDENT: usize = 64;
/// After this much ASCII, a script that uses no spaces starts the next word of a sentence.
const MIN_LEN_BEFORE_UNSPACED_SCRIPT: usize = 6;

/// How a value is written, which says how likely it is to be a literal rather than code or prose.
#[derive(Clone, Copy, PartialEq)]
pub enum ValueSyntax {
    /// The value is in quotes, or is the text of an XML element.
    Quoted,
    /// The value is written as `NAME=value`, `--name=value` or `?name=value`, or is an argument.
    Shell,
    /// The value is unquoted and has a line to itself with its name, as in YAML.
    Setting,
    /// The value is assigned without quotes anywhere else, where it is mostly an expression.
    Unquoted,
    /// The value is only near its name, as in a sentence or a table.
    Prose,
}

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
        0xc2.. if is_wide_punctuation(&text[position..]) => true,
        // These lead bytes start the characters of Chinese, Japanese and Korean.
        0xe3..=0xed => {
            let before = &text[start..position];
            let is_complete =
                before.len() >= MIN_LEN_BEFORE_UNSPACED_SCRIPT || before.starts_with(b"$");
            is_complete && before.is_ascii()
        }
        byte => byte <= b' ' || is_quote(byte) || terminators.contains(&byte),
    };
    let last = text.len().min(start.saturating_add(limit));
    (start..last)
        .find(|&position| is_end(position))
        .unwrap_or(last)
}

/// Returns whether `text` starts with a space, a punctuation mark or a line-drawing character from
/// outside ASCII.
pub fn is_wide_punctuation(text: &[u8]) -> bool {
    let first = text[..text.len().min(3)].utf8_chunks().next();
    let first = first.and_then(|chunk| chunk.valid().chars().next());
    matches!(
        first,
        Some(
            '\u{a0}'
            | '«'
            | '»'
            | '،'
            | '।'
            | '\u{2000}'..='\u{206f}'
            | '\u{2190}'..='\u{21ff}'
            | '\u{2500}'..='\u{259f}'
            | '\u{3000}'..='\u{3003}'
            | '\u{3008}'..='\u{3011}'
            | '（'
            | '）'
            | '，'
            | '：'
            | '；'
            | '？'
            | '！',
        )
    )
}

/// Returns whether only a line number, a comment sign or a dotted path comes before the name at
/// `start`. A string in quoted JSON counts as a line.
pub fn is_first_on_line(text: &[u8], start: usize) -> bool {
    match text[..run_start(text, start, MAX_INDENT, |b| b" \t-+#".contains(&b))] {
        [] | [.., b':', b'"'] => true,
        [.., b'.'] => text[start - 1] == b'.',
        [.., last] => !last.is_ascii_punctuation() && !last.is_ascii_alphabetic(),
    }
}

/// Returns whether the value that ends at `end` is followed only by the end of the line, a comment
/// or the end of a string in quoted JSON.
pub fn is_last_on_line(text: &[u8], end: usize) -> bool {
    let rest = &text[skip_blanks(text, end)..];
    matches!(
        rest,
        [] | [b'\n' | b'\r' | b'#', ..] | [b'"', b',' | b'}', ..]
    )
}
