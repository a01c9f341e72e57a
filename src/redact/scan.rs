//! Runs the rules over a piece of text.

use super::bytes::{byte_at, is_any_base64_byte, is_word_byte, run_end};
use super::trigger::{self, DetectionRule, TriggerHit};
use super::{SecretMatch, context, escape, merge_overlapping, pem, token, value};

/// Levels of escapes undone within text, for JSON or source code quoted in it.
const MAX_ESCAPE_DEPTH: usize = 3;

/// The secrets in `text`, in order and apart.
pub fn find_secrets_in_text(text: &[u8]) -> Vec<SecretMatch> {
    find_secrets_at_depth(text, 0)
}

fn find_secrets_at_depth(text: &[u8], depth: usize) -> Vec<SecretMatch> {
    let candidates = trigger::find_triggers(text);
    let mut found = Vec::new();
    // No trigger looks again at what it has found, or inside a blob.
    let mut resume = [0; trigger::TRIGGER_COUNT];
    let mut blob_end = 0;
    for candidate in &candidates {
        if candidate.start < blob_end.max(resume[candidate.trigger_id]) {
            continue;
        }
        if let DetectionRule::EncodedBlob = candidate.rule {
            blob_end = end_of_blob(text, candidate.end);
        } else if let Some(finding) = apply_rule(text, candidate) {
            resume[candidate.trigger_id] = finding.range.end;
            found.push(finding);
        }
    }
    if depth < MAX_ESCAPE_DEPTH
        && candidates
            .iter()
            .any(|c| !matches!(c.rule, DetectionRule::EncodedBlob))
        && let Some(decoded) = escape::decode_escapes(text)
    {
        let mut deeper = find_secrets_at_depth(&decoded, depth + 1);
        escape::map_to_raw_offsets(text, &mut deeper);
        found.append(&mut deeper);
    }
    merge_overlapping(found)
}

fn apply_rule(text: &[u8], candidate: &TriggerHit) -> Option<SecretMatch> {
    let &TriggerHit { start, end, .. } = candidate;
    match candidate.rule {
        DetectionRule::Token(shape) => token::find_prefixed_token(text, start, shape),
        DetectionRule::Jwt => token::find_jwt(text, start),
        DetectionRule::Webhook => token::find_webhook_secret(text, start),
        DetectionRule::PrivateKey => pem::find_private_key(text, start),
        DetectionRule::SecretName => context::find_assigned_secret(text, start..end),
        DetectionRule::Bearer if byte_at(text, end) == b' ' => value::find_credentials(text, start),
        DetectionRule::Url => context::find_url_password(text, end),
        DetectionRule::UserOption => context::find_curl_password(text, end),
        DetectionRule::PasswordOption => context::find_short_option_password(text, end),
        DetectionRule::Bearer | DetectionRule::EncodedBlob | DetectionRule::Escape => None,
    }
}

/// The end of the data in `;base64,…` or in a quoted `"signature":"…"`, else 0.
fn end_of_blob(text: &[u8], trigger_end: usize) -> usize {
    let name_end = run_end(text, trigger_end, "_content".len(), is_word_byte);
    let start = run_end(text, name_end, 20, |b| b"\\\": ".contains(&b));
    let joint = &text[name_end..start];
    if text[..trigger_end].ends_with(b"64") && byte_at(text, trigger_end) == b',' {
        end_of_encoded(text, trigger_end + 1)
    } else if joint.contains(&b':') && joint.ends_with(b"\"") {
        end_of_encoded(text, start)
    } else {
        0
    }
}

/// Some encoders escape the `/`, `+` and `=` of base64.
fn end_of_encoded(text: &[u8], mut position: usize) -> usize {
    loop {
        position = run_end(text, position, usize::MAX, is_any_base64_byte);
        match escape::leading_escape(&text[position..]) {
            Some(('/' | '+' | '=', len)) => position += len,
            _ => return position,
        }
    }
}
