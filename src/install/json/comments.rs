//! Makes JSON of JSON with comments, with every byte in its place.

/// Spaces in place of each comment.
pub fn blank_comments(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for (piece, is_comment) in tokens(text) {
        match is_comment {
            true => plain.extend(piece.bytes().map(|b| if b == b'\n' { '\n' } else { ' ' })),
            false => plain += piece,
        }
    }
    plain
}

/// A space in place of each comma that ends a list. The text has no comments.
pub fn blank_trailing_commas(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for (piece, _) in tokens(text) {
        let is_last = || text[plain.len() + 1..].trim_start().starts_with([']', '}']);
        plain += if piece == "," && is_last() {
            " "
        } else {
            piece
        };
    }
    plain
}

/// Strings, comments and single characters, and whether each is a comment.
fn tokens(mut text: &str) -> impl Iterator<Item = (&str, bool)> {
    std::iter::from_fn(move || {
        let (len, is_comment) = match text.as_bytes() {
            [b'/', b'/', ..] => (text.find(['\r', '\n']).unwrap_or(text.len()), true),
            // One that is never closed is left for the parser to refuse.
            [b'/', b'*', ..] => text[2..]
                .find("*/")
                .map_or((text.len(), false), |at| (at + 4, true)),
            [b'"', rest @ ..] => {
                let mut escaped = false;
                let closes = |&byte: &u8| {
                    let was_escaped = escaped;
                    escaped = !was_escaped && byte == b'\\';
                    !was_escaped && byte == b'"'
                };
                (
                    rest.iter().position(closes).map_or(text.len(), |at| at + 2),
                    false,
                )
            }
            _ => (text.chars().next()?.len_utf8(), false),
        };
        let (piece, rest) = text.split_at(len);
        text = rest;
        Some((piece, is_comment))
    })
}
