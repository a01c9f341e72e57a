//! Finds keys and tokens that can be recognised by their shape alone: those with a known prefix,
//! JSON Web Tokens and webhook URLs.

use std::ops::Range;

use super::bytes::{
    LOOKAHEAD, byte_at, contains, has_letter_and_digit, is_alnum, is_word_byte, looks_random,
    run_end, run_start,
};
use super::matches::SecretMatch;
use super::token_shapes::{TokenShape, is_word_or_dot};

/// The longest list of parameters in a terminal colour code, such as `1;32`.
const MAX_COLOR_CODE_LEN: usize = 16;
/// A token's body counts as generated if it has an unbroken run this long.
const MIN_UNBROKEN_RUN: usize = 16;
/// This shorter run is enough if the body has both letters and digits.
const MIN_UNBROKEN_RUN_IF_MIXED: usize = 10;

const MIN_JWT_HEADER_LEN: usize = 12;
/// The least length of what follows a JWT's header.
const MIN_JWT_REST_LEN: usize = 16;

/// Each kind of webhook, by the text that comes just before its secret path.
const WEBHOOK_PREFIXES: [(&str, &str); 6] = [
    ("slack.com/services/", "slack-webhook"),
    ("slack.com/triggers/", "slack-webhook"),
    ("slack.com/workflows/", "slack-webhook"),
    ("/webhooks/", "discord-webhook"),
    ("/IncomingWebhook/", "teams-webhook"),
    ("/bot/v2/hook/", "lark-webhook"),
];
/// How far before `/webhooks/` the word `discord` may be.
const DISCORD_LOOKBEHIND: usize = 24;
const MIN_WEBHOOK_PATH_LEN: usize = 24;

/// Returns false if `start` is in the middle of base64 or of a word, as the `sk-` in `task-` is.
pub fn is_word_start(text: &[u8], start: usize) -> bool {
    match text[..start] {
        // A percent-encoded character, such as `%20`, ends here.
        [.., b'%', _, _] => true,
        // A terminal colour code may end here.
        [.., b'0'..=b'9' | b'[', b'm' | b'K'] => {
            let code_start = run_start(text, start - 1, MAX_COLOR_CODE_LEN, |b| {
                b.is_ascii_digit() || b == b';'
            });
            text[..code_start].ends_with(b"[")
        }
        [.., before, b'-' | b'_'] => !is_word_byte(before),
        [.., before] => !is_alnum(before),
        [] => true,
    }
}

/// Finds the token of this shape whose prefix is at `start`.
pub fn find_prefixed_token(text: &[u8], start: usize, shape: &TokenShape) -> Option<SecretMatch> {
    let body_start = start + shape.prefix.len();
    let sample_end = run_end(text, body_start, LOOKAHEAD, shape.is_body_byte);
    let body = &text[body_start..sample_end];
    let is_too_long = shape.has_fixed_len
        && (body.len() > shape.min_body_len || is_alnum(byte_at(text, sample_end)));
    if is_too_long
        || !is_word_start(text, start)
        || body.len() < shape.min_body_len
        || !is_generated(body)
    {
        return None;
    }
    let mut end = run_end(text, sample_end, usize::MAX, shape.is_body_byte);
    // A GitHub App's token goes on with the other parts of a JWT.
    if contains(body, "_eyJ") || body.starts_with(b"eyJ") {
        end = run_end(text, end, usize::MAX, is_word_or_dot);
    }
    let end = trim_trailing_dots(text, end);
    Some(SecretMatch::from_shape(start..end, shape.kind))
}

/// Finds a token whose fixed part, `infix`, comes after some random text.
pub fn find_token_around(text: &[u8], infix: Range<usize>) -> Option<SecretMatch> {
    let is_token_byte = |b| is_word_or_dot(b) || b == b'~';
    let start = run_start(text, infix.start, LOOKAHEAD, is_token_byte);
    let end = run_end(text, infix.end, LOOKAHEAD, is_token_byte);
    let end = trim_trailing_dots(text, end).max(infix.end);
    let head = &text[start..infix.start];
    let kind = match (&text[infix.clone()], head.len(), end - infix.end) {
        (b".atlasv1.", 14, 60..) => "terraform-token",
        (b"7Q~" | b"8Q~", 3, 31..=34) => "azure-secret",
        // A Telegram token starts with the bot's number, which follows `bot` in a URL.
        (b":AA", 8..=13, 32..=34) if head[3..].iter().all(u8::is_ascii_digit) => "telegram-token",
        _ => return None,
    };
    let start = start + if head.starts_with(b"bot") { 3 } else { 0 };
    // After a backslash, the token could seem to start in the middle of an escape.
    (is_generated(&text[infix.end..end]) && !text[..start].ends_with(b"\\"))
        .then(|| SecretMatch::from_shape(start..end, kind))
}

/// Moves a token's `end` back over any dots, which end a sentence and are not part of the token.
fn trim_trailing_dots(text: &[u8], end: usize) -> usize {
    run_start(text, end, usize::MAX, |b| b == b'.')
}

/// Tells a token's body from a series of words, such as `sk-learn-and-other-tools`, and from a
/// mask.
fn is_generated(body: &[u8]) -> bool {
    let longest_run = body.split(|&b| !is_alnum(b)).map(<[u8]>::len).max();
    let is_masked = ["xxxxxx", "XXXXXX"].iter().any(|mask| contains(body, mask));
    let min_run = if has_letter_and_digit(body) {
        MIN_UNBROKEN_RUN_IF_MIXED
    } else {
        MIN_UNBROKEN_RUN
    };
    let has_long_run = longest_run >= Some(min_run);
    !is_masked && (has_long_run || looks_random(body))
}

/// Finds the JSON Web Token that starts with the `eyJ` at `start`.
pub fn find_jwt(text: &[u8], start: usize) -> Option<SecretMatch> {
    // An `eyJ` inside a run of base64 is skipped, so that each header is read only once. The
    // exception is a shell default, as in `${TOKEN:-eyJ…}`.
    let is_inside_run = text[..start].ends_with(b"-") || text[..start].ends_with(b"_");
    if !is_word_start(text, start) || (is_inside_run && !text[..start].ends_with(b":-")) {
        return None;
    }
    let header_end = run_end(text, start, usize::MAX, is_word_byte);
    if header_end - start < MIN_JWT_HEADER_LEN || byte_at(text, header_end) != b'.' {
        return None;
    }
    // Signed tokens have three parts; encrypted ones have five, and the second may be empty.
    let rest = &text[header_end..run_end(text, header_end, LOOKAHEAD, is_word_or_dot)];
    let dots = rest.iter().filter(|&&b| b == b'.').count();
    let has_jwt_parts = rest.starts_with(b".ey") || dots >= 2 || rest.len() == LOOKAHEAD;
    if rest.len() < MIN_JWT_REST_LEN || !has_jwt_parts {
        return None;
    }
    let end = run_end(text, header_end, usize::MAX, is_word_or_dot);
    let end = trim_trailing_dots(text, end);
    Some(SecretMatch::from_shape(start..end, "jwt"))
}

/// Finds the path of a webhook's URL, which is its password. The host is kept, to show what was
/// there.
pub fn find_webhook_secret(text: &[u8], start: usize) -> Option<SecretMatch> {
    let (prefix, kind) = WEBHOOK_PREFIXES
        .into_iter()
        .find(|(prefix, _)| text[start..].starts_with(prefix.as_bytes()))?;
    if prefix == "/webhooks/"
        && !contains(
            &text[start.saturating_sub(DISCORD_LOOKBEHIND)..start],
            "discord",
        )
    {
        return None;
    }
    let start = start + prefix.len();
    let end = run_end(text, start, LOOKAHEAD, |b| is_word_byte(b) || b == b'/');
    (end - start >= MIN_WEBHOOK_PATH_LEN && is_generated(&text[start..end]))
        .then(|| SecretMatch::from_shape(start..end, kind))
}
