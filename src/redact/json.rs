//! Finds secrets in JSON, one line at a time, without parsing it.
//!
//! Only the strings near a trigger are decoded. A match never leaves its string or splits an
//! escape, so valid JSON stays valid. A line does not have to be complete.

use std::ops::Range;

use memchr::{memchr, memrchr};

use super::bytes::{is_any_base64_byte, is_one_of, run_start};
use super::literal::ValueSyntax;
use super::matches::{SecretMatch, extend_shifted, merge_overlapping};
use super::name::SecretName;
use super::trigger::{self, DetectionRule, TriggerHit};
use super::{command, escape, name, pair, pem, scan, value};

/// The model's provider checks the values of these fields when a session is resumed.
const OPAQUE_FIELDS: &str = "signature thinkingSignature thoughtSignature thought_signature \
    textSignature encrypted encrypted_content encryptedContent encrypted_index \
    reasoningEncryptedContent reasoningOpaque reasoning_opaque redactedData";

/// The longest string that [`is_structural_string`] takes for a keyword.
const MAX_KEYWORD_LEN: usize = 16;

/// Returns whether the field's value must stay exact, whatever it contains.
pub fn is_opaque_field(name: &[u8]) -> bool {
    is_one_of(name, OPAQUE_FIELDS)
}

/// Returns whether the string `raw` gives a record its structure, so that the record could not be
/// read without it. Such strings are plain keys, keywords such as a role, and times.
///
/// `is_key` says that the string is an object's key. If it is a value, `name` is its key.
pub fn is_structural_string(raw: &[u8], is_key: bool, name: &[u8]) -> bool {
    let is_keyword = raw.len() <= MAX_KEYWORD_LEN
        && raw
            .iter()
            .all(|b| b.is_ascii_lowercase() || b"-_".contains(b));
    let is_time = || {
        raw.iter()
            .all(|b| b.is_ascii_digit() || b"-:.+TZ".contains(b))
    };
    match name {
        b"role" | b"class" | b"kind" | b"harness" | b"type" => is_keyword,
        b"time" | b"timestamp" | b"started" | b"updated" => is_time(),
        _ => is_key && is_keyword,
    }
}

/// Returns the secrets in `bytes`, sorted and disjoint. Lines without a trigger are skipped.
pub fn find_secrets_in_json(bytes: &[u8]) -> Vec<SecretMatch> {
    let mut hits = trigger::find_triggers(bytes);
    hits.retain(|hit| !matches!(hit.rule, DetectionRule::EncodedBlob));
    let mut found = Vec::new();
    let mut remaining = hits.as_slice();
    while let Some(first) = remaining.first() {
        let line_start = memrchr(b'\n', &bytes[..first.start]).map_or(0, |newline| newline + 1);
        let line_end =
            memchr(b'\n', &bytes[first.start..]).map_or(bytes.len(), |length| first.start + length);
        let hit_count = remaining
            .partition_point(|hit| hit.start <= line_end)
            .max(1);
        let (in_line, later) = remaining.split_at(hit_count);
        found.append(&mut find_secrets_in_line(
            &bytes[..line_end],
            line_start,
            in_line,
        ));
        remaining = later;
    }
    found
}

/// Returns the secrets in the line that runs from `line_start` to the end of `bytes`. A string is
/// searched only if one of the line's `hits` is in it or in its name.
fn find_secrets_in_line(
    bytes: &[u8],
    line_start: usize,
    mut hits: &[TriggerHit],
) -> Vec<SecretMatch> {
    let mut found = find_secrets_across_strings(bytes, line_start, hits);
    let mut previous_string: &[u8] = b"";
    let mut previous_had_hit = false;
    let mut is_in_private_key = false;
    let mut is_corrupt = false;
    // A gap is what lies between two strings, without their quotes.
    let mut gap_start = line_start;
    for string in string_ranges(bytes, line_start) {
        let gap = bytes[gap_start..string.start - 1].trim_ascii();
        is_corrupt |= !is_between_strings_syntax(gap);
        gap_start = bytes.len().min(string.end + 1);

        let hit_count = hits.iter().take_while(|hit| hit.end <= string.end).count();
        hits = &hits[hit_count..];
        let has_hit = hit_count > 0;
        let raw = &bytes[string.clone()];
        // The previous string names this one in `"name": "value"` and in `"--name", "value"`.
        let is_named = gap == b":" || (gap == b"," && previous_string.starts_with(b"--"));
        let name = if is_named { previous_string } else { b"" };

        // A patch holds a file as a list of lines, so a private key can span many strings.
        let key_material = if is_in_private_key && gap == b"," {
            pem::find_key_material(raw)
        } else {
            None
        };
        is_in_private_key = key_material.is_some() || (has_hit && pem::ends_with_key_header(raw));
        // After a backslash, the key's data could seem to start in the middle of an escape.
        if let Some(range) = key_material.filter(|range| !raw[..range.start].contains(&b'\\')) {
            let secret = SecretMatch::from_shape(range, pem::PRIVATE_KEY_KIND);
            found.push(secret.shifted_by(string.start));
        } else if has_hit || (previous_had_hit && is_named) {
            extend_shifted(&mut found, find_secrets_in_string(name, raw), string.start);
        }
        previous_string = raw;
        previous_had_hit = has_hit;
    }
    if is_corrupt || !is_between_strings_syntax(&bytes[gap_start..]) {
        // The strings of a corrupt line cannot be told apart reliably, and it has no validity to
        // preserve, so it is also searched as plain text.
        extend_shifted(
            &mut found,
            scan::find_secrets_in_text(&bytes[line_start..]),
            line_start,
        );
    }
    merge_overlapping(found)
}

/// Finds the secrets that another string of the line points to: the arguments in
/// `["mysql", "-p…"]`, and the value in `{"name": "PASSWORD", "value": "…"}`.
fn find_secrets_across_strings(
    bytes: &[u8],
    line_start: usize,
    hits: &[TriggerHit],
) -> Vec<SecretMatch> {
    let line = &bytes[line_start..];
    let mut found = Vec::new();
    for hit in hits
        .iter()
        .filter(|hit| hit.end < bytes.len() && bytes[hit.end] == b'"')
    {
        let word = hit.start - line_start..hit.end - line_start;
        match hit.rule {
            DetectionRule::Command(command) => {
                found.extend(command::find_password_arguments(line, word, command));
            }
            DetectionRule::SecretName => {
                let name = SecretName::around(line, word);
                found.extend(name.and_then(|name| pair::find_paired_secret(line, &name)));
            }
            _ => {}
        }
    }
    // These rules do not know JSON, so a match counts only if it is the end of a string and has no
    // escape before it.
    let mut found = merge_overlapping(found);
    let mut strings = string_ranges(line, 0).peekable();
    found.retain(|SecretMatch { range, .. }| {
        while strings.next_if(|string| string.end < range.end).is_some() {}
        strings.peek().is_some_and(|string| {
            string.end == range.end
                && string.start <= range.start
                && !line[string.start..range.start].contains(&b'\\')
        })
    });
    found
        .into_iter()
        .map(|secret| secret.shifted_by(line_start))
        .collect()
}

/// Iterates over the range inside the quotes of each JSON string, starting at `from`. The last
/// string may lack its closing quote.
pub fn string_ranges(bytes: &[u8], mut from: usize) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let start = from + bytes.get(from..)?.iter().position(|&b| b == b'"')? + 1;
        let is_closing = |&quote: &usize| {
            let backslash_count = quote - run_start(bytes, quote, usize::MAX, |b| b == b'\\');
            backslash_count.is_multiple_of(2)
        };
        let mut quotes = memchr::memchr_iter(b'"', &bytes[start..]).map(|offset| start + offset);
        let end = quotes.find(is_closing).unwrap_or(bytes.len());
        from = end + 1;
        Some(start..end)
    })
}

/// Returns whether `gap` has only bytes that valid JSON can have outside its strings.
pub fn is_between_strings_syntax(gap: &[u8]) -> bool {
    gap.iter()
        .all(|b| b"{}[],: \t\r0123456789+-.Etruefalsn".contains(b))
}

/// Returns the secrets in `raw`, the undecoded content of a string. `name` is the string's key, or
/// is empty if it has none.
fn find_secrets_in_string(name: &[u8], raw: &[u8]) -> Vec<SecretMatch> {
    let decoded_name = escape::decode_escapes(name);
    let name = decoded_name.as_deref().unwrap_or(name);
    if is_opaque_field(name) {
        return Vec::new();
    }
    let decoded = escape::decode_escapes(raw);
    let text = decoded.as_deref().unwrap_or(raw);
    let is_blob = || text.iter().all(|&b| is_any_base64_byte(b));
    if name::is_record_id(name) && is_blob() {
        return Vec::new();
    }

    let mut found = scan::find_secrets_in_text(text);
    // Base64 under `data` is media or redacted thinking, unless all of it is one secret. The field
    // `type` would tell, but it may be on another line.
    if name == b"data" && is_blob() {
        found.retain(|secret| secret.range == (0..text.len()));
    }
    // In `"--password", "--help"`, the second string is another option and not a value.
    if let Some(class) = name::classify_name(name)
        && !(name.starts_with(b"--") && text.starts_with(b"-"))
    {
        found.extend(value::find_secret_in_value(
            text,
            0..text.len(),
            name,
            class,
            ValueSyntax::Quoted,
        ));
    }
    let mut found = merge_overlapping(found);
    escape::map_to_raw_offsets(raw, &mut found);
    found
}
