//! Splits a query at whitespace and quotes, and finds the `-` of its exclusions.

use super::MAX_QUERY_BYTES;
use crate::util::text::truncate_bytes;

const QUOTES: [char; 3] = ['"', '“', '”'];

/// A quoted phrase, or a run of characters without whitespace.
pub struct QueryToken<'a> {
    /// The text without its quotes or leading `-`.
    pub text: &'a str,
    pub is_quoted: bool,
    pub is_negated: bool,
}

pub fn split_tokens(query: &str) -> Vec<QueryToken<'_>> {
    let mut tokens = Vec::new();
    let mut rest = truncate_bytes(query, MAX_QUERY_BYTES).trim_start();
    while !rest.is_empty() {
        let negated = strip_negation(rest);
        let body = negated.unwrap_or(rest);
        let quoted = split_quoted(body);
        let (text, after) = quoted.unwrap_or_else(|| split_at_whitespace(body));
        tokens.push(QueryToken {
            text,
            is_quoted: quoted.is_some(),
            is_negated: negated.is_some(),
        });
        rest = after.trim_start();
    }
    tokens
}

/// Removes a leading `-` that marks an exclusion. `--force` and `-v` are flags, and `-1` is a
/// number, so for those it returns `None`.
fn strip_negation(text: &str) -> Option<&str> {
    let rest = text.strip_prefix('-')?;
    let (word, _) = split_at_whitespace(rest);
    let is_word = word.starts_with(char::is_alphabetic) && word.len() > 1;
    (rest.starts_with(QUOTES) || is_word).then_some(rest)
}

/// Returns a leading quoted phrase and the text after it. Only quotes at the edges of words
/// count, so `f("x")` is plain text.
fn split_quoted(text: &str) -> Option<(&str, &str)> {
    let (phrase, after) = text.strip_prefix(QUOTES)?.split_once(QUOTES)?;
    (!after.starts_with(char::is_alphanumeric)).then_some((phrase, after))
}

fn split_at_whitespace(text: &str) -> (&str, &str) {
    text.split_at(text.find(char::is_whitespace).unwrap_or(text.len()))
}
