//! Armoured private keys: PEM, OpenSSH and PGP.
//!
//! Tools put line numbers, file names, diff marks and quotes between a key's lines, so a key is
//! followed from one long run of base64 to the next, whatever stands in between.

use std::ops::Range;

use super::Finding;
use super::bytes::{at, contains, is_alnum, is_base64, looks_random, run};

pub const KIND: &str = "private-key";

/// Room for a path before each line, or for the headers of an encrypted key.
const MAX_GAP: usize = 200;

/// Where the `-----BEGIN … PRIVATE KEY-----` at `start` ends, if `lead` is `-----BEGIN `.
fn boundary(text: &[u8], start: usize, lead: &str) -> Option<usize> {
    let rest = text[start..].strip_prefix(lead.as_bytes())?;
    let label = run(rest, 0, 40, |b| is_alnum(b) || b == b' ');
    (contains(&rest[..label], "PRIVATE KEY") && rest[label..].starts_with(b"-----"))
        .then_some(start + lead.len() + label + 5)
}

pub fn private_key(text: &[u8], start: usize) -> Option<Finding> {
    let header_end = boundary(text, start, "-----BEGIN ")?;
    let mut end = header_end;
    let mut position = header_end;
    // Whether no prose or code has come since `end`: only then does a short run count.
    let mut adjacent = true;
    while position < text.len() && position - end <= MAX_GAP {
        if let Some(footer_end) = boundary(text, position, "-----END ") {
            return (end > header_end).then(|| Finding::by_shape(start..footer_end, KIND));
        }
        if text[position..].starts_with(b"-----BEGIN ") {
            break;
        }
        let run_end = run(text, position, usize::MAX, is_base64);
        let piece = &text[position..run_end];
        if is_full_line(piece) || (adjacent && is_short_line(piece)) {
            (end, adjacent) = (run_end, true);
        } else if piece.iter().any(u8::is_ascii_alphabetic) {
            adjacent = false;
        }
        let escaped_break = text[position] == b'\\' && b"nrt".contains(&at(text, position + 1));
        position = run_end.max(position + 1 + usize::from(escaped_break));
    }
    (end > header_end).then(|| Finding::by_shape(start..end, KIND))
}

fn is_mixed_case(piece: &[u8]) -> bool {
    piece.iter().any(u8::is_ascii_uppercase) && piece.iter().any(u8::is_ascii_lowercase)
}

/// Long, and not a path, a hash or an identifier.
fn is_full_line(piece: &[u8]) -> bool {
    piece.len() >= 40
        && is_mixed_case(piece)
        && (looks_random(piece) || (piece.iter().any(u8::is_ascii_digit) && !piece.contains(&b'/')))
}

/// A key's last line, or one that was cut.
fn is_short_line(piece: &[u8]) -> bool {
    let varied = piece.iter().any(u8::is_ascii_digit) || piece.ends_with(b"=");
    piece.starts_with(b"MII")
        || (is_mixed_case(piece) && (looks_random(piece) || (varied && piece.len() >= 8)))
}

/// Whether `line` ends in a key's first line, so that the key itself may follow elsewhere.
pub fn opens_key(line: &[u8]) -> bool {
    let line = &line[line.len().saturating_sub(64)..];
    memchr::memmem::rfind(line, b"-----BEGIN ")
        .and_then(|start| boundary(line, start, "-----BEGIN "))
        .is_some_and(|end| line.len() - end <= 8)
}

/// The key material in one of the lines that follow [`opens_key`].
pub fn key_line(line: &[u8]) -> Option<Range<usize>> {
    let start = run(line, 0, 32, |b| !is_alnum(b));
    let end = run(line, start, usize::MAX, is_base64);
    let piece = &line[start..end];
    (is_full_line(piece) || is_short_line(piece)).then_some(start..end)
}
