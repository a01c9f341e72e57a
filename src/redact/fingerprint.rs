//! Finds the strings that the user has removed with `deja scrub`. The strings themselves are never
//! stored, so they are found by their length and their salted hashes.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::escape::{self, MAX_ESCAPE_DEPTH};
use super::json::{is_between_strings_syntax, is_structural_string, string_ranges};
use super::matches::{MARKER_PREFIX, SecretMatch, extend_shifted, merge_overlapping};

/// The kind in the marker that replaces a scrubbed string.
const SCRUBBED_KIND: &str = "scrubbed";
/// A shorter string would match ordinary words, and could be guessed from its fingerprint.
const MIN_SCRUB_BYTES: usize = 8;
pub const MAX_SCRUB_BYTES: usize = 64 << 10;

/// Identifies a scrubbed string without revealing it. This is the content of a scrub rule in the
/// catalog.
#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
pub struct ScrubFingerprint {
    /// The string's length in bytes.
    length: std::num::NonZeroU32,
    salt: String,
    /// The top 32 bits of the string's rolling hash. They pick out the few places in a text where
    /// `hash` is worth computing.
    rolling: u32,
    /// The BLAKE3 hash of the salt and the string, in hex.
    hash: String,
}

impl ScrubFingerprint {
    /// Makes a fingerprint with a new random salt. Fails if the string is too short or too long, or
    /// overlaps deja's own marker.
    pub fn from_secret(secret: &str) -> Result<Self> {
        let bytes = secret.as_bytes();
        ensure!(
            bytes.len() >= MIN_SCRUB_BYTES,
            "a string to scrub needs at least {MIN_SCRUB_BYTES} bytes"
        );
        ensure!(
            bytes.len() <= MAX_SCRUB_BYTES,
            "a string to scrub can have at most {} KiB",
            MAX_SCRUB_BYTES >> 10
        );
        let is_marker = format!("{MARKER_PREFIX}{SCRUBBED_KIND}]").contains(secret)
            || secret.contains(MARKER_PREFIX);
        ensure!(
            !is_marker,
            "that is deja's mark for what it has removed, not a secret"
        );
        let mut fingerprint = Self {
            length: u32::try_from(bytes.len())?.try_into()?,
            salt: uuid::Uuid::new_v4().simple().to_string(),
            rolling: 0,
            hash: String::new(),
        };
        fingerprint.rolling = top_half(rolling_hash(bytes, fingerprint.rolling_base()));
        fingerprint.hash = fingerprint.salted_hash(bytes);
        Ok(fingerprint)
    }

    /// Returns the name of this scrub rule in the catalog.
    pub fn id(&self) -> String {
        blake3::hash(self.hash.as_bytes()).to_hex()[..16].to_owned()
    }

    /// Returns whether `text` is exactly the scrubbed string.
    pub fn matches(&self, text: &str) -> bool {
        self.salted_hash(text.as_bytes()) == self.hash
    }

    fn salted_hash(&self, bytes: &[u8]) -> String {
        let mut hasher = blake3::Hasher::new();
        hasher
            .update(self.salt.as_bytes())
            .update(bytes)
            .finalize()
            .to_string()
    }

    /// Returns the multiplier of the rolling hash, which is an odd number derived from the salt.
    fn rolling_base(&self) -> u64 {
        let hash = blake3::hash(self.salt.as_bytes());
        u64::from_le_bytes(std::array::from_fn(|index| hash.as_bytes()[index])) | 1
    }
}

/// Computes a polynomial hash that can be updated cheaply as a window slides over a text.
fn rolling_hash(bytes: &[u8], base: u64) -> u64 {
    bytes.iter().fold(0, |hash, &byte| {
        hash.wrapping_add(byte.into()).wrapping_mul(base)
    })
}

fn top_half(hash: u64) -> u32 {
    (hash >> 32) as u32
}

/// Searches for one scrubbed string with the Rabin-Karp algorithm.
#[derive(Clone)]
pub(super) struct ScrubMatcher {
    fingerprint: ScrubFingerprint,
    /// The multiplier of the rolling hash.
    base: u64,
    /// The factor by which the window's first byte counts in the hash, which is `base` to the power
    /// of the window's length.
    oldest_byte_factor: u64,
}

impl ScrubMatcher {
    pub fn new(fingerprint: &ScrubFingerprint) -> Self {
        let base = fingerprint.rolling_base();
        let oldest_byte_factor = base.wrapping_pow(fingerprint.length.get());
        Self {
            fingerprint: fingerprint.clone(),
            base,
            oldest_byte_factor,
        }
    }

    /// Adds every occurrence of the string in `text` to `found`.
    fn find_all(&self, text: &[u8], found: &mut Vec<SecretMatch>) {
        let length = self.fingerprint.length.get() as usize;
        let Some(first_window) = text.get(..length) else {
            return;
        };
        let mut hash = rolling_hash(first_window, self.base);
        for start in 0.. {
            let range = start..start + length;
            if top_half(hash) == self.fingerprint.rolling
                && self.fingerprint.salted_hash(&text[range.clone()]) == self.fingerprint.hash
            {
                found.push(SecretMatch::from_shape(range.clone(), SCRUBBED_KIND));
            }
            let Some(&next) = text.get(range.end) else {
                return;
            };
            let oldest_term = u64::from(text[start]).wrapping_mul(self.oldest_byte_factor);
            hash = hash
                .wrapping_sub(oldest_term)
                .wrapping_add(next.into())
                .wrapping_mul(self.base);
        }
    }
}

/// Returns the scrubbed strings in plain text, sorted and disjoint. Escaped ones are found too.
pub(super) fn find_scrubbed_in_text(matchers: &[ScrubMatcher], text: &[u8]) -> Vec<SecretMatch> {
    find_through_escapes(matchers, text, MAX_ESCAPE_DEPTH)
}

/// Searches `text` as it is, and again after decoding each of up to `levels` levels of escapes.
fn find_through_escapes(matchers: &[ScrubMatcher], text: &[u8], levels: usize) -> Vec<SecretMatch> {
    let mut found = Vec::new();
    for matcher in matchers {
        matcher.find_all(text, &mut found);
    }
    if levels > 0 {
        found.append(&mut find_in_decoded(matchers, text, levels - 1).unwrap_or_default());
    }
    merge_overlapping(found)
}

/// Decodes `raw`, searches that with [`find_through_escapes`], and returns ranges in `raw`. Returns
/// `None` if `raw` has no escapes.
fn find_in_decoded(
    matchers: &[ScrubMatcher],
    raw: &[u8],
    levels: usize,
) -> Option<Vec<SecretMatch>> {
    let mut found = find_through_escapes(matchers, &escape::decode_escapes(raw)?, levels);
    escape::map_to_raw_offsets(raw, &mut found);
    Some(found)
}

/// Returns the scrubbed strings in JSON lines. In valid JSON, a match stays within its string and
/// splits no escape, so the JSON stays valid.
pub(super) fn find_scrubbed_in_json(matchers: &[ScrubMatcher], bytes: &[u8]) -> Vec<SecretMatch> {
    let mut found = Vec::new();
    let mut line_start = 0;
    let mut is_all_json = true;
    for line in bytes.split(|byte| *byte == b'\n') {
        let mut previous_string: &[u8] = b"";
        // A gap is what lies between two strings, without their quotes.
        let mut gap_start = 0;
        for string in string_ranges(line, 0) {
            let gap = &line[gap_start..string.start - 1];
            is_all_json &= is_between_strings_syntax(gap);
            gap_start = line.len().min(string.end + 1);
            let raw = &line[string.clone()];
            let is_key = line[gap_start..].starts_with(b":");
            let name = if gap.trim_ascii() == b":" {
                previous_string
            } else {
                b""
            };
            if !is_structural_string(raw, is_key, name) {
                let in_string = find_in_decoded(matchers, raw, MAX_ESCAPE_DEPTH)
                    .unwrap_or_else(|| find_through_escapes(matchers, raw, 0));
                extend_shifted(&mut found, in_string, line_start + string.start);
            }
            previous_string = raw;
        }
        is_all_json &= is_between_strings_syntax(&line[gap_start..]);
        line_start += line.len() + 1;
    }
    if !is_all_json {
        found = add_matches_in_corrupt_lines(matchers, bytes, merge_overlapping(found));
    }
    merge_overlapping(found)
}

/// Searches `bytes` as plain text, since the strings of a corrupt line cannot be told apart
/// reliably. A new match is added unless it overlaps one of `in_strings` or is in a valid line.
fn add_matches_in_corrupt_lines(
    matchers: &[ScrubMatcher],
    bytes: &[u8],
    in_strings: Vec<SecretMatch>,
) -> Vec<SecretMatch> {
    let overlaps_known = |secret: &SecretMatch| {
        let next = in_strings.partition_point(|known| known.range.end <= secret.range.start);
        in_strings
            .get(next)
            .is_some_and(|known| known.range.start < secret.range.end)
    };
    let mut found = find_scrubbed_in_text(matchers, bytes);
    found.retain(|secret| !overlaps_known(secret) && !is_in_valid_line(bytes, secret.range.start));
    found.extend(in_strings);
    found
}

/// Returns whether the line that contains `position` is a valid JSON object.
fn is_in_valid_line(bytes: &[u8], position: usize) -> bool {
    let start = memchr::memrchr(b'\n', &bytes[..position]).map_or(0, |newline| newline + 1);
    let line = bytes[start..]
        .split(|byte| *byte == b'\n')
        .next()
        .unwrap_or_default();
    line.starts_with(b"{") && serde_json::from_slice::<serde::de::IgnoredAny>(line).is_ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;
    use crate::redact::Redactor;

    fn scrubber(secret: &str) -> Redactor {
        Redactor::new(false).with_scrubs(&[ScrubFingerprint::from_secret(secret).unwrap()])
    }

    #[test]
    fn a_record_keeps_its_shape_whatever_is_scrubbed() {
        let record = r#"{"role":"assistant","time":"2026-03-01T09:00:00Z","text":"assistant 2026-03-01\nabcdefg"}"#;
        let scrubbed = |secret| {
            String::from_utf8(
                scrubber(secret)
                    .redact_json(record.as_bytes())
                    .bytes()
                    .into(),
            )
            .unwrap()
        };
        assert_eq!(
            scrubbed("assistant"),
            record.replace("\"assistant 2", "\"[redacted:scrubbed] 2")
        );
        assert_eq!(
            scrubbed("2026-03-01"),
            record.replace(" 2026-03-01", " [redacted:scrubbed]")
        );
        assert_eq!(scrubbed("nabcdefg"), record);
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn a_scrubbed_string_is_removed_from_text_and_from_json_quoted_in_json(
            secret in "[A-Z][A-Z\"\\\\/\n折 ]{7,20}[A-Z]",
            before in "[a-m\"\n ]{0,9}",
            after in "[a-z\"\n ]{0,9}",
        ) {
            let (scrubber, text) = (scrubber(&secret), format!("{before}{secret}{after}"));
            let clean = format!("{before}[redacted:scrubbed]{after}");
            prop_assert_eq!(scrubber.redact_str(&text), clean.as_str());
            let record = |text: &str| json!({"text": text, "args": json!({"text": text}).to_string()});
            let bytes = record(&text).to_string().replace('折', "\\u6298");
            let scrubbed: Value = serde_json::from_slice(scrubber.redact_json(bytes.as_bytes()).bytes()).unwrap();
            prop_assert_eq!(scrubbed, record(&clean));
        }
    }
}
