//! Finds the secrets in plain text, by applying the matching rule wherever a trigger occurs.

use std::ops::Range;

use super::bytes::{LOOKAHEAD, byte_at, is_any_base64_byte, is_word_byte, run_end};
use super::escape::{self, MAX_ESCAPE_DEPTH};
use super::matches::{SecretMatch, merge_overlapping};
use super::name::{SecretClass, SecretName};
use super::trigger::{self, DetectionRule, TriggerHit};
use super::{
    assignment, color, command, login, pair, pem, sentence, statement, table, token, value,
};

/// The most quotes, backslashes, colons and spaces between a field's name and its encoded data.
const MAX_BLOB_SEPARATOR_LEN: usize = 20;

/// Returns the secrets in `text`, sorted and disjoint.
pub fn find_secrets_in_text(text: &[u8]) -> Vec<SecretMatch> {
    find_secrets_at_depth(text, 0)
}

/// Searches `text`, and then `text` without its colour codes or with its escapes decoded. `depth`
/// counts how often that has been done already.
fn find_secrets_at_depth(text: &[u8], depth: usize) -> Vec<SecretMatch> {
    let mut hits = trigger::find_triggers(text);
    if hits
        .iter()
        .all(|hit| matches!(hit.rule, DetectionRule::EncodedBlob))
    {
        return Vec::new();
    }
    let is_colored = hits
        .iter()
        .any(|hit| matches!(hit.rule, DetectionRule::ColorCode));
    let mut found = Vec::new();
    if is_colored
        && depth <= MAX_ESCAPE_DEPTH
        && let Some(stripped) = color::strip_codes(text)
    {
        found = find_secrets_at_depth(&stripped, depth + 1);
        color::map_to_colored_offsets(text, &mut found);
        // A code may be all that separates a token from the word before it.
        hits.retain(|hit| matches!(hit.rule, DetectionRule::Token(_) | DetectionRule::Jwt));
    } else if depth < MAX_ESCAPE_DEPTH
        && let Some(decoded) = escape::decode_escapes(text)
    {
        found = find_secrets_at_depth(&decoded, depth + 1);
        escape::map_to_raw_offsets(text, &mut found);
    }
    found.append(&mut apply_rules(text, &hits));
    merge_overlapping(found)
}

/// Applies the rule of each hit, except inside an encoded blob, or inside a secret that the same
/// trigger has found.
fn apply_rules(text: &[u8], hits: &[TriggerHit]) -> Vec<SecretMatch> {
    let mut found: Vec<SecretMatch> = Vec::new();
    let mut last_match = foldhash::HashMap::<usize, Range<usize>>::default();
    let mut blob_end = 0;
    for hit in hits {
        let last = last_match.get(&hit.trigger_id);
        if hit.start < blob_end || last.is_some_and(|secret| secret.contains(&hit.start)) {
            continue;
        }
        if let DetectionRule::EncodedBlob = hit.rule {
            blob_end = end_of_blob(text, hit.end);
            continue;
        }
        let secrets = apply_rule(text, hit);
        if let Some(secret) = secrets.last() {
            last_match.insert(hit.trigger_id, secret.range.clone());
        }
        found.extend(secrets);
    }
    found
}

/// Returns the secrets that a trigger's rule finds at it.
fn apply_rule(text: &[u8], hit: &TriggerHit) -> Vec<SecretMatch> {
    let &TriggerHit { start, end, .. } = hit;
    Vec::from_iter(match hit.rule {
        DetectionRule::SecretName => return find_named_secrets(text, start..end),
        DetectionRule::Command(command) => {
            return command::find_password_arguments(text, start..end, command);
        }
        DetectionRule::Token(shape) => token::find_prefixed_token(text, start, shape),
        DetectionRule::TokenInfix => token::find_token_around(text, start..end),
        DetectionRule::Jwt => token::find_jwt(text, start),
        DetectionRule::Webhook => token::find_webhook_secret(text, start),
        DetectionRule::PrivateKey => pem::find_private_key(text, start),
        DetectionRule::Bearer if byte_at(text, end) == b' ' => value::find_credentials(text, start),
        DetectionRule::IdentifiedBy => statement::find_identified_by(text, start..end),
        DetectionRule::Url => login::find_url_password(text, end),
        DetectionRule::GoMysqlAddress => login::find_go_mysql_password(text, start),
        DetectionRule::OracleAddress => login::find_oracle_password(text, end),
        DetectionRule::PostgresPort => login::find_pgpass_password(text, start + 1),
        DetectionRule::Bearer
        | DetectionRule::EncodedBlob
        | DetectionRule::Escape
        | DetectionRule::ColorCode => None,
    })
}

/// Returns the secrets that belong to the name around the trigger `word`. The most exact syntax is
/// tried first.
fn find_named_secrets(text: &[u8], word: Range<usize>) -> Vec<SecretMatch> {
    let Some(name) = SecretName::around(text, word) else {
        return Vec::new();
    };
    let assigned = assignment::find_assigned_secret(text, &name);
    if assigned.is_some() || matches!(name.class, SecretClass::Authorization | SecretClass::Cookie)
    {
        return Vec::from_iter(assigned);
    }
    let mut found = statement::find_secret_in_statement(text, &name)
        .or_else(|| pair::find_paired_secret(text, &name))
        .or_else(|| sentence::find_stated_secret(text, &name))
        .map_or_else(
            || table::find_secrets_in_table(text, &name),
            |secret| vec![secret],
        );
    // These rules read only a sample of an unquoted value.
    for SecretMatch { range, .. } in &mut found {
        if range.len() == LOOKAHEAD {
            range.end = run_end(text, range.end, usize::MAX, |b| {
                is_any_base64_byte(b) || b == b'.'
            });
            // A final full stop ends the sentence.
            range.end -= usize::from(text[range.end - 1] == b'.');
        }
    }
    found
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
