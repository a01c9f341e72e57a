//! Armoured private keys: PEM, OpenSSH and PGP.
//!
//! Tools put line numbers, file names, diff marks and quotes between a key's lines, so a key is
//! followed from one long run of base64 to the next, whatever stands in between.

use std::ops::Range;

use super::SecretMatch;
use super::bytes::{byte_at, contains, is_alnum, is_base64_byte, looks_random, run_end};

pub const PRIVATE_KEY_KIND: &str = "private-key";

/// Room for a path before each line, or for the headers of an encrypted key.
const MAX_GAP: usize = 200;

/// Where the `-----BEGIN … PRIVATE KEY-----` at `start` ends, if `lead` is `-----BEGIN `.
fn armor_line_end(text: &[u8], start: usize, lead: &str) -> Option<usize> {
    let rest = text[start..].strip_prefix(lead.as_bytes())?;
    let label = run_end(rest, 0, 40, |b| is_alnum(b) || b == b' ');
    (contains(&rest[..label], "PRIVATE KEY") && rest[label..].starts_with(b"-----"))
        .then_some(start + lead.len() + label + 5)
}

pub fn find_private_key(text: &[u8], start: usize) -> Option<SecretMatch> {
    let header_end = armor_line_end(text, start, "-----BEGIN ")?;
    let mut end = header_end;
    let mut position = header_end;
    // Whether no prose or code has come since `end`: only then does a short run count.
    let mut adjacent = true;
    while position < text.len() && position - end <= MAX_GAP {
        if let Some(footer_end) = armor_line_end(text, position, "-----END ") {
            return (end > header_end)
                .then(|| SecretMatch::from_shape(start..footer_end, PRIVATE_KEY_KIND));
        }
        if text[position..].starts_with(b"-----BEGIN ") {
            break;
        }
        let run_end = run_end(text, position, usize::MAX, is_base64_byte);
        let piece = &text[position..run_end];
        if is_full_key_line(piece) || (adjacent && is_short_key_line(piece)) {
            (end, adjacent) = (run_end, true);
        } else if piece.iter().any(u8::is_ascii_alphabetic) {
            adjacent = false;
        }
        let escaped_break =
            text[position] == b'\\' && b"nrt".contains(&byte_at(text, position + 1));
        position = run_end.max(position + 1 + usize::from(escaped_break));
    }
    (end > header_end).then(|| SecretMatch::from_shape(start..end, PRIVATE_KEY_KIND))
}

fn is_mixed_case(piece: &[u8]) -> bool {
    piece.iter().any(u8::is_ascii_uppercase) && piece.iter().any(u8::is_ascii_lowercase)
}

/// Long, and not a path, a hash or an identifier.
fn is_full_key_line(piece: &[u8]) -> bool {
    piece.len() >= 40
        && is_mixed_case(piece)
        && (looks_random(piece) || (piece.iter().any(u8::is_ascii_digit) && !piece.contains(&b'/')))
}

/// A key's last line, or one that was cut.
fn is_short_key_line(piece: &[u8]) -> bool {
    let varied = piece.iter().any(u8::is_ascii_digit) || piece.ends_with(b"=");
    piece.starts_with(b"MII")
        || (is_mixed_case(piece) && (looks_random(piece) || (varied && piece.len() >= 8)))
}

/// Whether `line` ends in a key's first line, so that the key itself may follow elsewhere.
pub fn ends_with_key_header(line: &[u8]) -> bool {
    let line = &line[line.len().saturating_sub(64)..];
    memchr::memmem::rfind(line, b"-----BEGIN ")
        .and_then(|start| armor_line_end(line, start, "-----BEGIN "))
        .is_some_and(|end| line.len() - end <= 8)
}

/// The key material in one of the lines that follow [`opens_key`].
pub fn find_key_material(line: &[u8]) -> Option<Range<usize>> {
    let start = run_end(line, 0, 32, |b| !is_alnum(b));
    let end = run_end(line, start, usize::MAX, is_base64_byte);
    let piece = &line[start..end];
    (is_full_key_line(piece) || is_short_key_line(piece)).then_some(start..end)
}
