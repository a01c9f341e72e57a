//! Turns JSON with comments and trailing commas into strict JSON. What is removed is replaced with
//! spaces, so a byte offset means the same in both texts.

/// A string, a comment, or any other single character.
struct Token<'a> {
    text: &'a str,
    is_comment: bool,
}

/// Replaces every byte of every comment with a space, except for line feeds.
pub fn blank_comments(text: &str) -> String {
    let mut result = String::with_capacity(text.len());
    for token in tokens(text) {
        if token.is_comment {
            result.extend(
                token
                    .text
                    .bytes()
                    .map(|byte| if byte == b'\n' { '\n' } else { ' ' }),
            );
        } else {
            result += token.text;
        }
    }
    result
}

/// Replaces each comma before a closing bracket with a space. `text` must have no comments.
pub fn blank_trailing_commas(text: &str) -> String {
    let mut result = String::with_capacity(text.len());
    for token in tokens(text) {
        let rest = &text[result.len() + token.text.len()..];
        let is_trailing_comma = token.text == "," && rest.trim_start().starts_with([']', '}']);
        result += if is_trailing_comma { " " } else { token.text };
    }
    result
}

fn tokens(mut text: &str) -> impl Iterator<Item = Token<'_>> {
    std::iter::from_fn(move || {
        let (length, is_comment) = match text.as_bytes() {
            [b'/', b'/', ..] => (text.find(['\r', '\n']).unwrap_or(text.len()), true),
            [b'/', b'*', ..] => match text[2..].find("*/") {
                Some(body_length) => (body_length + "/**/".len(), true),
                // A comment that is never closed is left for the parser to reject.
                None => (text.len(), false),
            },
            [b'"', ..] => (string_length(text), false),
            _ => (text.chars().next()?.len_utf8(), false),
        };
        let (token, rest) = text.split_at(length);
        text = rest;
        Some(Token {
            text: token,
            is_comment,
        })
    })
}

/// Returns the length of the string that opens `text`, with its quotes. An unclosed string extends
/// to the end.
fn string_length(text: &str) -> usize {
    let mut is_escaped = false;
    for (offset, byte) in text.bytes().enumerate().skip(1) {
        if byte == b'"' && !is_escaped {
            return offset + 1;
        }
        is_escaped = byte == b'\\' && !is_escaped;
    }
    text.len()
}
