//! Finds ASCII-armored private keys: PEM, OpenSSH and PGP.
//!
//! Tools put line numbers, file names, diff marks and quotes between a key's lines, so a key is
//! followed from one long run of base64 to the next, whatever stands in between.

use std::ops::Range;

use super::bytes::{byte_at, contains, is_alnum, is_base64_byte, looks_random, run_end};
use super::matches::SecretMatch;

pub const PRIVATE_KEY_KIND: &str = "private-key";

/// The most bytes between two lines of a key. It leaves room for a file's path before each line, or
/// for the headers of an encrypted key.
const MAX_GAP: usize = 200;

const HEADER_START: &str = "-----BEGIN ";
const FOOTER_START: &str = "-----END ";
const CLOSING_DASHES: &[u8] = b"-----";
/// The longest label in a header or footer, such as `OPENSSH PRIVATE KEY`.
const MAX_LABEL_LEN: usize = 40;

/// A run of base64 must be this long to count as a full line of a key.
const MIN_FULL_LINE_LEN: usize = 40;
/// A short line that does not look random must be this long.
const MIN_SHORT_LINE_LEN: usize = 8;

/// A header counts as ending a line if it starts within this many bytes of the line's end.
const HEADER_SEARCH_LEN: usize = 64;
/// Such a header may be followed by this many bytes, for a closing quote or an escaped line break.
const MAX_HEADER_TRAILER_LEN: usize = 8;
/// The most indentation and diff marks that may come before a line of a key.
const MAX_LINE_PREFIX_LEN: usize = 32;

/// Returns the end of the private key's header or footer at `start`, if there is one. `line_start`
/// is [`HEADER_START`] or [`FOOTER_START`].
fn armor_line_end(text: &[u8], start: usize, line_start: &str) -> Option<usize> {
    let rest = text[start..].strip_prefix(line_start.as_bytes())?;
    let label_len = run_end(rest, 0, MAX_LABEL_LEN, |b| is_alnum(b) || b == b' ');
    (contains(&rest[..label_len], "PRIVATE KEY") && rest[label_len..].starts_with(CLOSING_DASHES))
        .then_some(start + line_start.len() + label_len + CLOSING_DASHES.len())
}

/// Finds the key whose header is at `start`. It ends with its footer, or with its last line if it
/// was cut off. A header with no key after it is only a mention, and is not matched.
pub fn find_private_key(text: &[u8], start: usize) -> Option<SecretMatch> {
    let header_end = armor_line_end(text, start, HEADER_START)?;
    // `end` is the end of the last line that was accepted as part of the key.
    let mut end = header_end;
    let mut position = header_end;
    // A short run counts only if no prose or code has come since `end`.
    let mut is_adjacent = true;
    while position < text.len() && position - end <= MAX_GAP {
        if let Some(footer_end) = armor_line_end(text, position, FOOTER_START) {
            return (end > header_end)
                .then(|| SecretMatch::from_shape(start..footer_end, PRIVATE_KEY_KIND));
        }
        if text[position..].starts_with(HEADER_START.as_bytes()) {
            break;
        }
        let base64_end = run_end(text, position, usize::MAX, is_base64_byte);
        let run = &text[position..base64_end];
        if is_full_key_line(run) || (is_adjacent && is_short_key_line(run)) {
            end = base64_end;
            is_adjacent = true;
        } else if run.iter().any(u8::is_ascii_alphabetic) {
            is_adjacent = false;
        }
        let is_escaped_whitespace =
            text[position] == b'\\' && b"nrt".contains(&byte_at(text, position + 1));
        position = base64_end.max(position + 1 + usize::from(is_escaped_whitespace));
    }
    (end > header_end).then(|| SecretMatch::from_shape(start..end, PRIVATE_KEY_KIND))
}

fn is_mixed_case(run: &[u8]) -> bool {
    run.iter().any(u8::is_ascii_uppercase) && run.iter().any(u8::is_ascii_lowercase)
}

/// Returns whether a run of base64 is long, and is not a path, a hash or an identifier.
fn is_full_key_line(run: &[u8]) -> bool {
    run.len() >= MIN_FULL_LINE_LEN
        && is_mixed_case(run)
        && (looks_random(run) || (run.iter().any(u8::is_ascii_digit) && !run.contains(&b'/')))
}

/// Returns whether a run of base64 could be a key's last line, or a line that was cut off.
fn is_short_key_line(run: &[u8]) -> bool {
    let has_digit_or_padding = run.iter().any(u8::is_ascii_digit) || run.ends_with(b"=");
    // Most DER-encoded keys start with these letters in base64.
    run.starts_with(b"MII")
        || (is_mixed_case(run)
            && (looks_random(run) || (has_digit_or_padding && run.len() >= MIN_SHORT_LINE_LEN)))
}

/// Returns whether `line` ends with a key's header, so that the key may follow in later strings.
pub fn ends_with_key_header(line: &[u8]) -> bool {
    let line = &line[line.len().saturating_sub(HEADER_SEARCH_LEN)..];
    memchr::memmem::rfind(line, HEADER_START.as_bytes())
        .and_then(|start| armor_line_end(line, start, HEADER_START))
        .is_some_and(|end| line.len() - end <= MAX_HEADER_TRAILER_LEN)
}

/// Returns the range of the key's data in a line that follows one found by
/// [`ends_with_key_header`].
pub fn find_key_material(line: &[u8]) -> Option<Range<usize>> {
    let start = run_end(line, 0, MAX_LINE_PREFIX_LEN, |b| !is_alnum(b));
    let end = run_end(line, start, usize::MAX, is_base64_byte);
    let run = &line[start..end];
    (is_full_key_line(run) || is_short_key_line(run)).then_some(start..end)
}
