//! Finds the secrets in plain text, by applying the matching rule wherever a trigger occurs.

use super::bytes::{byte_at, is_any_base64_byte, is_word_byte, run_end};
use super::escape::{self, MAX_ESCAPE_DEPTH};
use super::matches::{SecretMatch, merge_overlapping};
use super::trigger::{self, DetectionRule, TriggerHit};
use super::{assignment, login, pem, token, value};

/// The most quotes, backslashes, colons and spaces between a field's name and its encoded data.
const MAX_BLOB_SEPARATOR_LEN: usize = 20;

/// Returns the secrets in `text`, sorted and disjoint.
pub fn find_secrets_in_text(text: &[u8]) -> Vec<SecretMatch> {
    find_secrets_at_depth(text, 0)
}

/// Searches `text`, and then `text` with its escapes decoded. `depth` counts the levels of escapes
/// that are already decoded.
fn find_secrets_at_depth(text: &[u8], depth: usize) -> Vec<SecretMatch> {
    let hits = trigger::find_triggers(text);
    let mut found = Vec::new();
    // A hit is skipped inside an encoded blob, or inside a secret that the same trigger has found.
    let mut last_match_end = [0; trigger::TRIGGER_COUNT];
    let mut blob_end = 0;
    for hit in &hits {
        if hit.start < blob_end.max(last_match_end[hit.trigger_id]) {
            continue;
        }
        if let DetectionRule::EncodedBlob = hit.rule {
            blob_end = end_of_blob(text, hit.end);
        } else if let Some(secret) = apply_rule(text, hit) {
            last_match_end[hit.trigger_id] = secret.range.end;
            found.push(secret);
        }
    }
    if depth < MAX_ESCAPE_DEPTH
        && hits
            .iter()
            .any(|hit| !matches!(hit.rule, DetectionRule::EncodedBlob))
        && let Some(decoded) = escape::decode_escapes(text)
    {
        let mut in_decoded = find_secrets_at_depth(&decoded, depth + 1);
        escape::map_to_raw_offsets(text, &mut in_decoded);
        found.append(&mut in_decoded);
    }
    merge_overlapping(found)
}

/// Returns the secret at a trigger, if the trigger's rule finds one there.
fn apply_rule(text: &[u8], hit: &TriggerHit) -> Option<SecretMatch> {
    let &TriggerHit { start, end, .. } = hit;
    match hit.rule {
        DetectionRule::Token(shape) => token::find_prefixed_token(text, start, shape),
        DetectionRule::Jwt => token::find_jwt(text, start),
        DetectionRule::Webhook => token::find_webhook_secret(text, start),
        DetectionRule::PrivateKey => pem::find_private_key(text, start),
        DetectionRule::SecretName => assignment::find_assigned_secret(text, start..end),
        DetectionRule::Bearer if byte_at(text, end) == b' ' => value::find_credentials(text, start),
        DetectionRule::Url => login::find_url_password(text, end),
        DetectionRule::UserOption => login::find_curl_password(text, end),
        DetectionRule::PasswordOption => login::find_short_option_password(text, end),
        DetectionRule::Bearer | DetectionRule::EncodedBlob | DetectionRule::Escape => None,
    }
}

/// Returns the end of the data in `;base64,…` or in a quoted `"signature":"…"`, or 0 if no such
/// data follows the trigger.
fn end_of_blob(text: &[u8], trigger_end: usize) -> usize {
    let name_end = run_end(text, trigger_end, "_content".len(), is_word_byte);
    let start = run_end(text, name_end, MAX_BLOB_SEPARATOR_LEN, |b| {
        b"\\\": ".contains(&b)
    });
    let separator = &text[name_end..start];
    if text[..trigger_end].ends_with(b"64") && byte_at(text, trigger_end) == b',' {
        end_of_base64(text, trigger_end + 1)
    } else if separator.contains(&b':') && separator.ends_with(b"\"") {
        end_of_base64(text, start)
    } else {
        0
    }
}

/// Returns the end of the base64 at `position`. Some JSON encoders escape its `/`, `+` and `=`.
fn end_of_base64(text: &[u8], mut position: usize) -> usize {
    loop {
        position = run_end(text, position, usize::MAX, is_any_base64_byte);
        match escape::leading_escape(&text[position..]) {
            Some(('/' | '+' | '=', len)) => position += len,
            _ => return position,
        }
    }
}
