//! Undoes one level of JSON escapes, and maps what is found in the result back to the original.

use memchr::memchr;

use super::SecretMatch;

/// The character that `text` opens with an escape for, and the length of that escape.
pub fn leading_escape(text: &[u8]) -> Option<(char, usize)> {
    let short = match text.strip_prefix(b"\\")? {
        [b @ (b'"' | b'\\' | b'/'), ..] => char::from(*b),
        [b'n', ..] => '\n',
        [b'r', ..] => '\r',
        [b't', ..] => '\t',
        [b'b', ..] => '\u{8}',
        [b'f', ..] => '\u{c}',
        [b'u', digits @ ..] => {
            let mut digits = digits.get(..4)?.iter();
            let code = digits.try_fold(0, |n, &b| Some(n * 16 + char::from(b).to_digit(16)?))?;
            // No rule looks at what a surrogate stands for, so halves need no pairing.
            let decoded = char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER);
            return Some((decoded, 6));
        }
        _ => return None,
    };
    Some((short, 2))
}

/// Each escape's offset, character and length. A backslash that starts none stands for itself.
fn escapes(raw: &[u8]) -> impl Iterator<Item = (usize, char, usize)> {
    let mut from = 0;
    std::iter::from_fn(move || {
        loop {
            let start = from + memchr(b'\\', &raw[from..])?;
            from = start + 1;
            if let Some((decoded, len)) = leading_escape(&raw[start..]) {
                from = start + len;
                return Some((start, decoded, len));
            }
        }
    })
}

/// `None` when there is nothing to undo.
pub fn decode_escapes(raw: &[u8]) -> Option<Vec<u8>> {
    let mut escapes = escapes(raw).peekable();
    escapes.peek()?;
    let mut text = Vec::with_capacity(raw.len());
    let mut copied = 0;
    for (start, decoded, len) in escapes {
        text.extend_from_slice(&raw[copied..start]);
        text.extend_from_slice(decoded.encode_utf8(&mut [0; 4]).as_bytes());
        copied = start + len;
    }
    text.extend_from_slice(&raw[copied..]);
    Some(text)
}

/// Turns offsets in `decode(raw)` into offsets in `raw`, never inside an escape.
/// The findings must be in order and apart.
pub fn map_to_raw_offsets(raw: &[u8], findings: &mut [SecretMatch]) {
    let mut escapes = escapes(raw).peekable();
    let mut shift = 0;
    for finding in findings {
        for offset in [&mut finding.range.start, &mut finding.range.end] {
            while let Some((_, decoded, len)) = escapes.next_if(|e| e.0 < *offset + shift) {
                shift += len - decoded.len_utf8();
            }
            *offset += shift;
        }
    }
}
