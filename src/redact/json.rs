//! Finds secrets in JSON, one line at a time, without parsing it.
//!
//! Only the strings near a trigger are decoded, and a finding never leaves its string or splits
//! an escape, so valid JSON stays valid. Nothing depends on a line being complete.

use std::ops::Range;

use memchr::{memchr, memrchr};

use super::bytes::{is_any_base64_byte, is_one_of, run_start};
use super::trigger::{self, DetectionRule, TriggerHit};
use super::value::{self, ValueSyntax};
use super::{SecretMatch, escape, merge_overlapping, name, pem, scan};

/// The provider checks these when a session is resumed.
const OPAQUE_FIELDS: &str = "signature thinkingSignature thoughtSignature thought_signature \
    textSignature encrypted encrypted_content encryptedContent encrypted_index \
    reasoningEncryptedContent reasoningOpaque reasoning_opaque redactedData";

pub fn is_opaque_field(name: &[u8]) -> bool {
    is_one_of(name, OPAQUE_FIELDS)
}

/// The secrets in `bytes`, in order and apart.
pub fn find_secrets_in_json(bytes: &[u8]) -> Vec<SecretMatch> {
    let mut candidates = trigger::find_triggers(bytes);
    candidates.retain(|candidate| !matches!(candidate.rule, DetectionRule::EncodedBlob));
    let mut found = Vec::new();
    let mut rest = candidates.as_slice();
    while let Some(first) = rest.first() {
        let start = memrchr(b'\n', &bytes[..first.start]).map_or(0, |newline| newline + 1);
        let end = memchr(b'\n', &bytes[first.start..]).map_or(bytes.len(), |n| first.start + n);
        let (here, later) = rest.split_at(rest.partition_point(|c| c.start <= end).max(1));
        found.append(&mut find_secrets_in_line(&bytes[..end], start, here));
        rest = later;
    }
    found
}

/// The secrets in the line that runs from `start` to the end of `bytes`.
fn find_secrets_in_line(
    bytes: &[u8],
    start: usize,
    mut candidates: &[TriggerHit],
) -> Vec<SecretMatch> {
    let mut found = Vec::new();
    let mut previous = start..start;
    let mut previous_triggered = false;
    let mut in_key = false;
    let mut corrupt = false;
    let mut gap_start = start;
    for string in string_ranges(bytes, start) {
        let gap = bytes[gap_start..string.start - 1].trim_ascii();
        corrupt |= !is_between_strings_syntax(gap);
        gap_start = bytes.len().min(string.end + 1);

        let inside = candidates
            .iter()
            .take_while(|c| c.end <= string.end)
            .count();
        candidates = &candidates[inside..];
        let raw = &bytes[string.clone()];
        let before = &bytes[previous];
        let is_named = gap == b":" || (gap == b"," && before.starts_with(b"--"));
        let name = if is_named { before } else { b"" };

        // A patch holds a file as a list of lines, so a key can span many strings.
        let key_line = (in_key && gap == b",")
            .then(|| pem::find_key_material(raw))
            .flatten();
        in_key = key_line.is_some() || (inside > 0 && pem::ends_with_key_header(raw));
        if let Some(range) = key_line.filter(|range| !raw[..range.start].contains(&b'\\')) {
            found.push(
                SecretMatch::from_shape(range, pem::PRIVATE_KEY_KIND).shifted_by(string.start),
            );
        } else if inside > 0 || (previous_triggered && is_named) {
            found.extend(
                find_secrets_in_string(name, raw)
                    .into_iter()
                    .map(|f| f.shifted_by(string.start)),
            );
        }
        (previous, previous_triggered) = (string, inside > 0);
    }
    if corrupt || !is_between_strings_syntax(&bytes[gap_start..]) {
        // Which parts are strings is anyone's guess, and there is no validity left to keep.
        found.extend(
            scan::find_secrets_in_text(&bytes[start..])
                .into_iter()
                .map(|f| f.shifted_by(start)),
        );
    }
    merge_overlapping(found)
}

/// The contents of each string. The last one may lack its closing quote.
pub fn string_ranges(bytes: &[u8], mut from: usize) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let start = from + bytes.get(from..)?.iter().position(|&b| b == b'"')? + 1;
        let is_closing = |&quote: &usize| {
            (quote - run_start(bytes, quote, usize::MAX, |b| b == b'\\')).is_multiple_of(2)
        };
        let mut quotes = memchr::memchr_iter(b'"', &bytes[start..]).map(|n| start + n);
        let end = quotes.find(is_closing).unwrap_or(bytes.len());
        from = end + 1;
        Some(start..end)
    })
}

/// Whether `gap` could be what JSON has between strings.
pub fn is_between_strings_syntax(gap: &[u8]) -> bool {
    gap.iter()
        .all(|b| b"{}[],: \t\r0123456789+-.Etruefalsn".contains(b))
}

/// The secrets in the undecoded string `raw`, which is the value of `name` unless that is empty.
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
    // Media and redacted thinking. Their `type` may be on another line, so go by the value.
    if name == b"data" && is_blob() {
        found.retain(|finding| finding.range == (0..text.len()));
    }
    if let Some(holds) = name::classify_name(name)
        && !(name.starts_with(b"--") && text.starts_with(b"-"))
    {
        found.extend(value::find_secret_in_value(
            text,
            0..text.len(),
            holds,
            ValueSyntax::Quoted,
        ));
    }
    let mut found = merge_overlapping(found);
    escape::map_to_raw_offsets(raw, &mut found);
    found
}
