//! Decodes one level of JSON escapes, and maps matches in the decoded text back to the raw text.

use memchr::memchr;

use super::matches::SecretMatch;

/// How many levels of escapes are decoded, for JSON or source code that is quoted within text.
pub const MAX_ESCAPE_DEPTH: usize = 3;

/// The length of `\uXXXX`, which is the longest kind of escape.
pub const UNICODE_ESCAPE_LEN: usize = 6;

/// One escape in a raw text.
struct Escape {
    /// The position of its backslash.
    start: usize,
    /// Its length in the raw text.
    len: usize,
    decoded: char,
}

/// If `text` starts with a JSON escape, returns the character that it stands for and its length.
pub fn leading_escape(text: &[u8]) -> Option<(char, usize)> {
    let decoded = match text.strip_prefix(b"\\")? {
        [b @ (b'"' | b'\\' | b'/'), ..] => char::from(*b),
        [b'n', ..] => '\n',
        [b'r', ..] => '\r',
        [b't', ..] => '\t',
        [b'b', ..] => '\u{8}',
        [b'f', ..] => '\u{c}',
        [b'u', digits @ ..] => {
            let mut digits = digits.get(..4)?.iter();
            let code =
                digits.try_fold(0, |code, &b| Some(code * 16 + char::from(b).to_digit(16)?))?;
            let decoded = char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER);
            return Some((decoded, UNICODE_ESCAPE_LEN));
        }
        _ => return None,
    };
    Some((decoded, 2))
}

/// If `text` starts with the two escapes of a character such as an emoji, returns that character
/// and their length.
fn leading_surrogate_pair(text: &[u8]) -> Option<(char, usize)> {
    let code_unit = |start: usize| {
        let digits = text
            .get(start..start + UNICODE_ESCAPE_LEN)?
            .strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let units = [code_unit(0)?, code_unit(UNICODE_ESCAPE_LEN)?];
    let decoded = char::decode_utf16(units).next()?.ok()?;
    (decoded.len_utf16() == 2).then_some((decoded, 2 * UNICODE_ESCAPE_LEN))
}

/// Iterates over the escapes in `raw`. A backslash that starts no valid escape is an ordinary byte.
fn find_escapes(raw: &[u8]) -> impl Iterator<Item = Escape> {
    let mut from = 0;
    std::iter::from_fn(move || {
        loop {
            let start = from + memchr(b'\\', &raw[from..])?;
            from = start + 1;
            let rest = &raw[start..];
            if let Some((decoded, len)) =
                leading_surrogate_pair(rest).or_else(|| leading_escape(rest))
            {
                from = start + len;
                return Some(Escape {
                    start,
                    len,
                    decoded,
                });
            }
        }
    })
}

/// Replaces each escape with its character. Returns `None` if there are no escapes.
pub fn decode_escapes(raw: &[u8]) -> Option<Vec<u8>> {
    let mut escapes = find_escapes(raw).peekable();
    escapes.peek()?;
    let mut text = Vec::with_capacity(raw.len());
    let mut copied_until = 0;
    for Escape {
        start,
        len,
        decoded,
    } in escapes
    {
        text.extend_from_slice(&raw[copied_until..start]);
        text.extend_from_slice(decoded.encode_utf8(&mut [0; 4]).as_bytes());
        copied_until = start + len;
    }
    text.extend_from_slice(&raw[copied_until..]);
    Some(text)
}

/// Turns the ranges of matches in `decode_escapes(raw)` into ranges in `raw`, which never split an
/// escape. The matches must be sorted and disjoint.
pub fn map_to_raw_offsets(raw: &[u8], matches: &mut [SecretMatch]) {
    let mut escapes = find_escapes(raw).peekable();
    // `shift` is how much longer the raw text is than the decoded text, up to the current offset.
    let mut shift = 0;
    for secret in matches {
        for offset in [&mut secret.range.start, &mut secret.range.end] {
            while let Some(escape) = escapes.next_if(|escape| escape.start < *offset + shift) {
                shift += escape.len - escape.decoded.len_utf8();
            }
            *offset += shift;
        }
    }
}
