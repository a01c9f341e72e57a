//! Finds keys and tokens that can be recognised by their shape alone: those with a known prefix,
//! JSON Web Tokens and webhook URLs.

use super::bytes::{
    LOOKAHEAD, byte_at, contains, has_letter_and_digit, is_alnum, is_word_byte, looks_random,
    run_end, run_start,
};
use super::matches::SecretMatch;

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
const WEBHOOK_PREFIXES: [(&str, &str); 4] = [
    ("slack.com/services/", "slack-webhook"),
    ("slack.com/triggers/", "slack-webhook"),
    ("slack.com/workflows/", "slack-webhook"),
    ("/webhooks/", "discord-webhook"),
];
/// How far before `/webhooks/` the word `discord` may be.
const DISCORD_LOOKBEHIND: usize = 24;
const MIN_WEBHOOK_PATH_LEN: usize = 24;

/// The form of one provider's tokens: a fixed prefix, followed by a body.
pub struct TokenShape {
    pub prefix: &'static str,
    /// Says which bytes the body may contain.
    pub is_body_byte: fn(u8) -> bool,
    pub min_body_len: usize,
    /// The name that goes into the marker.
    kind: &'static str,
}

/// Builds a [`TokenShape`], so that each fits on one line of the table.
const fn shape(
    prefix: &'static str,
    is_body_byte: fn(u8) -> bool,
    min_body_len: usize,
    kind: &'static str,
) -> TokenShape {
    TokenShape {
        prefix,
        is_body_byte,
        min_body_len,
        kind,
    }
}

fn is_upper_or_digit(b: u8) -> bool {
    b.is_ascii_uppercase() || b.is_ascii_digit()
}

fn is_word_or_dot(b: u8) -> bool {
    is_word_byte(b) || b == b'.'
}

/// Every known shape of token. Where one prefix begins another, the longer one gives the kind.
pub const TOKEN_SHAPES: &[TokenShape] = &[
    shape("AGE-SECRET-KEY-1", is_upper_or_digit, 50, "age-key"),
    shape("sk-ant-", is_word_byte, 20, "anthropic-key"),
    shape("sk-", is_word_byte, 20, "api-key"),
    shape("AKIA", is_upper_or_digit, 16, "aws-key"),
    shape("ASIA", is_upper_or_digit, 16, "aws-key"),
    shape("dop_v1_", is_alnum, 60, "digitalocean-token"),
    shape("dckr_pat_", is_word_byte, 24, "docker-token"),
    shape("ghp_", is_alnum, 20, "github-token"),
    shape("gho_", is_alnum, 20, "github-token"),
    shape("ghr_", is_alnum, 20, "github-token"),
    shape("ghs_", is_alnum, 20, "github-token"),
    shape("ghu_", is_alnum, 20, "github-token"),
    shape("github_pat_", is_word_byte, 30, "github-token"),
    shape("glpat-", is_word_or_dot, 20, "gitlab-token"),
    shape("gldt-", is_word_or_dot, 20, "gitlab-token"),
    shape("glptt-", is_word_or_dot, 20, "gitlab-token"),
    shape("glrt-", is_word_or_dot, 20, "gitlab-token"),
    shape("AIza", is_word_byte, 35, "google-key"),
    shape("GOCSPX-", is_word_byte, 24, "google-key"),
    shape("ya29.", is_word_or_dot, 30, "google-token"),
    shape("gsk_", is_alnum, 40, "groq-key"),
    shape("hf_", is_alnum, 30, "huggingface-token"),
    shape("lin_api_", is_alnum, 32, "linear-key"),
    shape("ntn_", is_alnum, 40, "notion-token"),
    shape("npm_", is_alnum, 32, "npm-token"),
    shape("sk-admin-", is_word_byte, 20, "openai-key"),
    shape("sk-proj-", is_word_byte, 20, "openai-key"),
    shape("sk-svcacct-", is_word_byte, 20, "openai-key"),
    shape("pplx-", is_alnum, 40, "perplexity-key"),
    shape("pypi-", is_word_byte, 50, "pypi-token"),
    shape("SG.", is_word_or_dot, 60, "sendgrid-key"),
    shape("shpat_", is_alnum, 32, "shopify-token"),
    shape("xapp-", is_word_byte, 20, "slack-token"),
    shape("xoxa-", is_word_byte, 20, "slack-token"),
    shape("xoxb-", is_word_byte, 20, "slack-token"),
    shape("xoxc-", is_word_byte, 20, "slack-token"),
    shape("xoxe-", is_word_byte, 20, "slack-token"),
    shape("xoxp-", is_word_byte, 20, "slack-token"),
    shape("xoxr-", is_word_byte, 20, "slack-token"),
    shape("xoxs-", is_word_byte, 20, "slack-token"),
    shape("rk_live_", is_alnum, 16, "stripe-key"),
    shape("rk_test_", is_alnum, 16, "stripe-key"),
    shape("sk_live_", is_alnum, 16, "stripe-key"),
    shape("sk_test_", is_alnum, 16, "stripe-key"),
    shape("whsec_", is_alnum, 24, "stripe-key"),
    shape("sb_secret_", is_word_byte, 24, "supabase-key"),
    shape("sbp_", is_alnum, 40, "supabase-key"),
    shape("tskey-", is_word_byte, 24, "tailscale-key"),
    shape("hvs.", is_word_byte, 24, "vault-token"),
    shape("xai-", is_alnum, 40, "xai-key"),
];

/// Returns false if `start` is in the middle of base64 or of a word, as the `sk-` in `task-` is.
pub fn is_word_start(text: &[u8], start: usize) -> bool {
    match text[..start] {
        // A percent-encoded character, such as `%20`, ends here.
        [.., b'%', _, _] => true,
        // A terminal colour code may end here.
        [.., b'0'..=b'9' | b'[', b'm'] => {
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
    // AWS ids have a fixed length, and their prefixes are also the start of words and of base64.
    let is_too_long = shape.kind == "aws-key"
        && (body.len() > shape.min_body_len || is_alnum(byte_at(text, sample_end)));
    if is_too_long
        || !is_word_start(text, start)
        || body.len() < shape.min_body_len
        || !is_generated(body)
    {
        return None;
    }
    let end = run_end(text, sample_end, usize::MAX, shape.is_body_byte);
    let end = trim_trailing_dots(text, end);
    Some(SecretMatch::from_shape(start..end, shape.kind))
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
    if prefix.starts_with('/')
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
