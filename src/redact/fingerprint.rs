//! Finds a string that the user has scrubbed, knowing only its length and a salted fingerprint.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::json::{is_between_strings_syntax, string_ranges};
use super::{MARKER_PREFIX, SecretMatch, escape, merge_overlapping};

const SCRUBBED_KIND: &str = "scrubbed";
/// A shorter string would match ordinary words, and could be guessed from its fingerprint.
const MIN_SCRUB_BYTES: usize = 8;
pub const MAX_SCRUB_BYTES: usize = 64 << 10;
/// Levels of escapes undone, for JSON or source code quoted in text.
const MAX_ESCAPE_DEPTH: usize = 3;

#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
pub struct ScrubFingerprint {
    length: std::num::NonZeroU32,
    salt: String,
    /// The top of a rolling hash, which picks the places where `hash` is worth computing.
    rolling: u32,
    hash: String,
}

impl ScrubFingerprint {
    pub fn of(secret: &str) -> Result<Self> {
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
        let in_marker = format!("{MARKER_PREFIX}{SCRUBBED_KIND}]").contains(secret)
            || secret.contains(MARKER_PREFIX);
        ensure!(
            !in_marker,
            "that is deja's mark for what it has removed, not a secret"
        );
        let mut fingerprint = Self {
            length: u32::try_from(bytes.len())?.try_into()?,
            salt: uuid::Uuid::new_v4().simple().to_string(),
            rolling: 0,
            hash: String::new(),
        };
        fingerprint.rolling = (rolling_hash(bytes, fingerprint.rolling_base()) >> 32) as u32;
        fingerprint.hash = fingerprint.salted_hash(bytes);
        Ok(fingerprint)
    }

    pub fn id(&self) -> String {
        blake3::hash(self.hash.as_bytes()).to_hex()[..16].to_owned()
    }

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

    fn rolling_base(&self) -> u64 {
        let hash = blake3::hash(self.salt.as_bytes());
        u64::from_le_bytes(std::array::from_fn(|at| hash.as_bytes()[at])) | 1
    }
}

fn rolling_hash(bytes: &[u8], base: u64) -> u64 {
    bytes.iter().fold(0, |hash, &byte| {
        hash.wrapping_add(byte.into()).wrapping_mul(base)
    })
}

#[derive(Clone)]
pub(super) struct ScrubMatcher {
    fingerprint: ScrubFingerprint,
    base: u64,
    /// What the byte that leaves the window has been multiplied by.
    oldest_byte_factor: u64,
}

impl ScrubMatcher {
    pub fn new(fingerprint: &ScrubFingerprint) -> Self {
        let base = fingerprint.rolling_base();
        let leaving = base.wrapping_pow(fingerprint.length.get());
        Self {
            fingerprint: fingerprint.clone(),
            base,
            oldest_byte_factor: leaving,
        }
    }

    fn find_all(&self, text: &[u8], found: &mut Vec<SecretMatch>) {
        let length = self.fingerprint.length.get() as usize;
        let Some(first) = text.get(..length) else {
            return;
        };
        let mut hash = rolling_hash(first, self.base);
        for start in 0.. {
            let range = start..start + length;
            if (hash >> 32) as u32 == self.fingerprint.rolling
                && self.fingerprint.salted_hash(&text[range.clone()]) == self.fingerprint.hash
            {
                found.push(SecretMatch::from_shape(range.clone(), SCRUBBED_KIND));
            }
            let Some(&next) = text.get(range.end) else {
                return;
            };
            let gone = u64::from(text[start]).wrapping_mul(self.oldest_byte_factor);
            hash = hash
                .wrapping_sub(gone)
                .wrapping_add(next.into())
                .wrapping_mul(self.base);
        }
    }
}

pub(super) fn find_scrubbed_in_text(matchers: &[ScrubMatcher], text: &[u8]) -> Vec<SecretMatch> {
    find_through_escapes(matchers, text, MAX_ESCAPE_DEPTH)
}

fn find_through_escapes(matchers: &[ScrubMatcher], text: &[u8], levels: usize) -> Vec<SecretMatch> {
    let mut found = Vec::new();
    matchers
        .iter()
        .for_each(|matcher| matcher.find_all(text, &mut found));
    if levels > 0 {
        found.append(&mut find_in_decoded(matchers, text, levels - 1).unwrap_or_default());
    }
    merge_overlapping(found)
}

fn find_in_decoded(
    matchers: &[ScrubMatcher],
    raw: &[u8],
    levels: usize,
) -> Option<Vec<SecretMatch>> {
    let mut found = find_through_escapes(matchers, &escape::decode_escapes(raw)?, levels);
    escape::map_to_raw_offsets(raw, &mut found);
    Some(found)
}

/// Findings stay within strings and split no escape, so valid JSON stays valid.
pub(super) fn find_scrubbed_in_json(matchers: &[ScrubMatcher], bytes: &[u8]) -> Vec<SecretMatch> {
    let (mut found, mut start, mut all_json) = (Vec::new(), 0, true);
    for line in bytes.split(|byte| *byte == b'\n') {
        let (mut name, mut gap_start) = (0..0, 0);
        for string in string_ranges(line, 0) {
            let gap = &line[gap_start..string.start - 1];
            all_json &= is_between_strings_syntax(gap);
            gap_start = line.len().min(string.end + 1);
            let raw = &line[string.clone()];
            let is_name = line[gap_start..].starts_with(b":");
            let named = if gap.trim_ascii() == b":" {
                &line[name]
            } else {
                b""
            };
            if !is_structural_string(raw, is_name, named) {
                let inside = find_in_decoded(matchers, raw, MAX_ESCAPE_DEPTH)
                    .unwrap_or_else(|| find_through_escapes(matchers, raw, 0));
                found.extend(
                    inside
                        .into_iter()
                        .map(|f| f.shifted_by(start + string.start)),
                );
            }
            name = string;
        }
        all_json &= is_between_strings_syntax(&line[gap_start..]);
        start += line.len() + 1;
    }
    if !all_json {
        // Which parts of such a line are strings is anyone's guess. Those found above come first.
        let inside = merge_overlapping(found);
        let apart = |f: &SecretMatch| {
            let next = inside.partition_point(|other| other.range.end <= f.range.start);
            inside
                .get(next)
                .is_none_or(|other| other.range.start >= f.range.end)
        };
        let in_valid_line = |f: &SecretMatch| {
            let from = memchr::memrchr(b'\n', &bytes[..f.range.start]).map_or(0, |at| at + 1);
            let line = bytes[from..]
                .split(|byte| *byte == b'\n')
                .next()
                .unwrap_or_default();
            line.starts_with(b"{") && serde_json::from_slice::<serde::de::IgnoredAny>(line).is_ok()
        };
        found = find_scrubbed_in_text(matchers, bytes)
            .into_iter()
            .filter(|f| apart(f) && !in_valid_line(f))
            .collect();
        found.extend(inside);
    }
    merge_overlapping(found)
}

/// The words and times that give a record its shape. Without them it could not be read again.
pub(super) fn is_structural_string(raw: &[u8], is_name: bool, name: &[u8]) -> bool {
    let is_word = raw.len() <= 16
        && raw
            .iter()
            .all(|b| b.is_ascii_lowercase() || b"-_".contains(b));
    let is_time = || {
        raw.iter()
            .all(|b| b.is_ascii_digit() || b"-:.+TZ".contains(b))
    };
    match name {
        b"role" | b"class" | b"kind" | b"harness" | b"type" => is_word,
        b"time" | b"timestamp" | b"started" | b"updated" => is_time(),
        _ => is_name && is_word,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::super::Redactor;
    use super::*;

    fn scrubber(secret: &str) -> Redactor {
        Redactor::new(false).with_scrubs(&[ScrubFingerprint::of(secret).unwrap()])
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
        fn it_goes_from_text_and_from_json_quoted_in_json(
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
