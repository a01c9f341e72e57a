//! Keys and tokens that can be told by their shape alone.

use super::SecretMatch;
use super::bytes::{
    LOOKAHEAD, byte_at, contains, has_letter_and_digit, is_alnum, is_word_byte, looks_random,
    run_end, run_start,
};

pub struct TokenShape {
    pub prefix: &'static str,
    /// The bytes that follow the prefix, and the least number of them.
    pub is_body_byte: fn(u8) -> bool,
    pub min_body_len: usize,
    kind: &'static str,
}

const fn shape(
    prefix: &'static str,
    class: fn(u8) -> bool,
    min: usize,
    kind: &'static str,
) -> TokenShape {
    TokenShape {
        prefix,
        is_body_byte: class,
        min_body_len: min,
        kind,
    }
}

fn is_upper_or_digit(b: u8) -> bool {
    b.is_ascii_uppercase() || b.is_ascii_digit()
}

fn is_word_or_dot(b: u8) -> bool {
    is_word_byte(b) || b == b'.'
}

/// Where one prefix begins another, the longer one names the finding.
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

/// False in the middle of a word (`task-…`) or of base64.
pub fn is_word_start(text: &[u8], start: usize) -> bool {
    match text[..start] {
        [.., b'%', _, _] => true,
        // The end of a terminal colour code.
        [.., b'0'..=b'9' | b'[', b'm'] => {
            let code = run_start(text, start - 1, 16, |b| b.is_ascii_digit() || b == b';');
            text[..code].ends_with(b"[")
        }
        [.., before, b'-' | b'_'] => !is_word_byte(before),
        [.., before] => !is_alnum(before),
        [] => true,
    }
}

pub fn find_prefixed_token(text: &[u8], start: usize, shape: &TokenShape) -> Option<SecretMatch> {
    let body_start = start + shape.prefix.len();
    let seen = run_end(text, body_start, LOOKAHEAD, shape.is_body_byte);
    let body = &text[body_start..seen];
    // AWS ids have a fixed length, and their prefixes are also the start of words and of base64.
    let overlong = shape.kind == "aws-key"
        && (body.len() > shape.min_body_len || is_alnum(byte_at(text, seen)));
    if overlong
        || !is_word_start(text, start)
        || body.len() < shape.min_body_len
        || !is_generated(body)
    {
        return None;
    }
    let end = run_end(text, seen, usize::MAX, shape.is_body_byte);
    let end = run_start(text, end, usize::MAX, |b| b == b'.');
    Some(SecretMatch::from_shape(start..end, shape.kind))
}

/// Tells a token's body from a run of words (`sk-learn-and-other-tools`) or a mask.
fn is_generated(body: &[u8]) -> bool {
    let longest = body.split(|&b| !is_alnum(b)).map(<[u8]>::len).max();
    let masked = ["xxxxxx", "XXXXXX"].iter().any(|mask| contains(body, mask));
    let unbroken = longest >= Some(if has_letter_and_digit(body) { 10 } else { 16 });
    !masked && (unbroken || looks_random(body))
}

pub fn find_jwt(text: &[u8], start: usize) -> Option<SecretMatch> {
    // Each header is read once: no second candidate within it gets past this.
    let inside_run = text[..start].ends_with(b"-") || text[..start].ends_with(b"_");
    if !is_word_start(text, start) || (inside_run && !text[..start].ends_with(b":-")) {
        return None;
    }
    let header_end = run_end(text, start, usize::MAX, is_word_byte);
    if header_end - start < 12 || byte_at(text, header_end) != b'.' {
        return None;
    }
    // Signed tokens have three parts; encrypted ones have five, and the second may be empty.
    let claims = &text[header_end..run_end(text, header_end, LOOKAHEAD, is_word_or_dot)];
    let dots = claims.iter().filter(|&&b| b == b'.').count();
    if claims.len() < 16 || !(claims.starts_with(b".ey") || dots >= 2 || claims.len() == LOOKAHEAD)
    {
        return None;
    }
    let end = run_end(text, header_end, usize::MAX, is_word_or_dot);
    let end = run_start(text, end, usize::MAX, |b| b == b'.');
    Some(SecretMatch::from_shape(start..end, "jwt"))
}

/// The path of a webhook is its password; the host stays, to show what was there.
pub fn find_webhook_secret(text: &[u8], start: usize) -> Option<SecretMatch> {
    let (lead, kind) = [
        ("slack.com/services/", "slack-webhook"),
        ("slack.com/triggers/", "slack-webhook"),
        ("slack.com/workflows/", "slack-webhook"),
        ("/webhooks/", "discord-webhook"),
    ]
    .into_iter()
    .find(|(lead, _)| text[start..].starts_with(lead.as_bytes()))?;
    if lead.starts_with('/') && !contains(&text[start.saturating_sub(24)..start], "discord") {
        return None;
    }
    let start = start + lead.len();
    let end = run_end(text, start, LOOKAHEAD, |b| is_word_byte(b) || b == b'/');
    (end - start >= 24 && is_generated(&text[start..end]))
        .then(|| SecretMatch::from_shape(start..end, kind))
}
