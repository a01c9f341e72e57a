//! Replaces secrets with `[redacted:<kind>]` before anything reaches the archive.
//!
//! `trigger` finds the places worth a look, `scan` hands each to its rule, and `json` keeps the
//! findings inside strings and out of the fields that must stay exact.

mod bytes;
mod context;
mod custom;
mod escape;
mod fingerprint;
mod json;
mod name;
mod pem;
mod scan;
mod stream;
#[cfg(test)]
mod tests;
mod token;
mod trigger;
mod value;

use std::borrow::Cow;
use std::ops::Range;

pub use custom::CustomRedactionRules;
use fingerprint::ScrubMatcher;
pub use fingerprint::{MAX_SCRUB_BYTES, ScrubFingerprint};
pub use stream::StreamedReplyScanner;

const MARKER_PREFIX: &str = "[redacted:";

/// A replacement changes its neighbours' context and can expose another secret, so redaction
/// repeats until nothing is found. The limit keeps the time linear.
const MAX_PASSES: usize = 8;

/// The kind of each secret that was replaced in a text.
pub fn redacted_kinds(text: &str) -> impl Iterator<Item = &str> {
    memchr::memmem::find_iter(text.as_bytes(), MARKER_PREFIX).filter_map(|at| {
        let rest = &text[at + MARKER_PREFIX.len()..];
        let length = rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '-')?;
        (length > 0 && rest[length..].starts_with(']')).then(|| &rest[..length])
    })
}

pub struct Redactor {
    is_enabled: bool,
    custom: CustomRedactionRules,
    scrubs: Vec<ScrubMatcher>,
}

impl Redactor {
    /// A disabled redactor passes everything through.
    pub fn new(enabled: bool) -> Self {
        Self {
            is_enabled: enabled,
            custom: CustomRedactionRules::default(),
            scrubs: Vec::new(),
        }
    }

    pub fn with_custom_rules(mut self, custom: &CustomRedactionRules) -> Self {
        self.custom.clone_from(custom);
        self
    }

    /// Scrubbed strings go even if it is disabled.
    pub fn with_scrubs(mut self, scrubs: &[ScrubFingerprint]) -> Self {
        self.scrubs = scrubs.iter().map(ScrubMatcher::new).collect();
        self
    }

    /// For titles, prompts and other decoded text.
    pub fn redact_str<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.redact_plain(text.as_bytes()).bytes {
            Cow::Borrowed(_) => Cow::Borrowed(text),
            Cow::Owned(bytes) => Cow::Owned(String::from_utf8_lossy(&bytes).into_owned()),
        }
    }

    /// For a text file, which need not be UTF-8.
    pub fn redact_plain<'a>(&self, bytes: &'a [u8]) -> Redacted<'a> {
        self.remove_scrubbed(
            self.remove_secrets(bytes, false),
            fingerprint::find_scrubbed_in_text,
        )
    }

    /// For JSON lines or a JSON document, damaged or not. Each line is redacted on its own.
    pub fn redact_json<'a>(&self, bytes: &'a [u8]) -> Redacted<'a> {
        self.remove_scrubbed(
            self.remove_secrets(bytes, true),
            fingerprint::find_scrubbed_in_json,
        )
    }

    /// For an archived object, which is JSON or text.
    pub fn redact_json_or_plain<'a>(&self, bytes: &'a [u8]) -> Redacted<'a> {
        match bytes.trim_ascii_start().first() {
            Some(b'{' | b'[') => self.redact_json(bytes),
            _ => self.redact_plain(bytes),
        }
    }

    /// Last, so that scrubbing the archive gives what reading the source again would.
    fn remove_scrubbed<'a>(
        &self,
        mut text: Redacted<'a>,
        find: fn(&[ScrubMatcher], &[u8]) -> Vec<SecretMatch>,
    ) -> Redacted<'a> {
        if !self.scrubs.is_empty()
            && let findings @ [_, ..] = &find(&self.scrubs, &text.bytes)[..]
        {
            text.bytes = Cow::Owned(replace_with_markers(&text.bytes, findings));
        }
        text
    }

    fn remove_secrets<'a>(&self, bytes: &'a [u8], is_json: bool) -> Redacted<'a> {
        let find = if is_json {
            json::find_secrets_in_json
        } else {
            scan::find_secrets_in_text
        };
        let mut redacted = Redacted {
            bytes: Cow::Borrowed(bytes),
        };
        for _ in 0..if self.is_enabled { MAX_PASSES } else { 0 } {
            let findings = self
                .custom
                .apply(&redacted.bytes, find(&redacted.bytes), is_json);
            if findings.is_empty() {
                break;
            }
            redacted.bytes = Cow::Owned(replace_with_markers(&redacted.bytes, &findings));
        }
        redacted
    }
}

/// Bytes that have been through a [`Redactor`]. The archive accepts nothing else.
pub struct Redacted<'a> {
    bytes: Cow<'a, [u8]>,
}

impl Redacted<'_> {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

struct SecretMatch {
    range: Range<usize>,
    kind: &'static str,
    /// Whether the kind comes from the secret's own shape, which says more than its context.
    by_shape: bool,
}

impl SecretMatch {
    fn from_shape(range: Range<usize>, kind: &'static str) -> Self {
        Self {
            range,
            kind,
            by_shape: true,
        }
    }

    fn from_context(range: Range<usize>, kind: &'static str) -> Self {
        Self {
            by_shape: false,
            ..Self::from_shape(range, kind)
        }
    }

    fn shifted_by(self, offset: usize) -> Self {
        Self {
            range: self.range.start + offset..self.range.end + offset,
            ..self
        }
    }
}

/// Sorts findings and joins those that overlap. Of those that start together, the last one with
/// a known shape gives the kind.
fn merge_overlapping(mut findings: Vec<SecretMatch>) -> Vec<SecretMatch> {
    findings.sort_by_key(|finding| finding.range.start);
    findings.dedup_by(|next, kept| {
        let overlaps = next.range.start < kept.range.end;
        if overlaps {
            kept.range.end = kept.range.end.max(next.range.end);
            if next.by_shape && next.range.start == kept.range.start {
                (kept.kind, kept.by_shape) = (next.kind, true);
            }
        }
        overlaps
    });
    findings
}

fn replace_with_markers(bytes: &[u8], findings: &[SecretMatch]) -> Vec<u8> {
    let mut replaced = Vec::with_capacity(bytes.len() + 32 * findings.len());
    let mut copied = 0;
    for SecretMatch { range, kind, .. } in findings {
        replaced.extend_from_slice(&bytes[copied..range.start]);
        for part in [MARKER_PREFIX, kind, "]"] {
            replaced.extend_from_slice(part.as_bytes());
        }
        copied = range.end;
    }
    replaced.extend_from_slice(&bytes[copied..]);
    replaced
}
