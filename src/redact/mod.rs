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

pub use custom::Custom;
use fingerprint::Matcher;
pub use fingerprint::{Fingerprint, MAX_SCRUB_BYTES};
pub use stream::Stream;

const MARKER: &str = "[redacted:";

/// A replacement changes its neighbours' context and can expose another secret, so redaction
/// repeats until nothing is found. The limit keeps the time linear.
const MAX_PASSES: usize = 8;

/// The kind of each secret that was replaced in a text.
pub fn marks(text: &str) -> impl Iterator<Item = &str> {
    memchr::memmem::find_iter(text.as_bytes(), MARKER).filter_map(|at| {
        let rest = &text[at + MARKER.len()..];
        let length = rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '-')?;
        (length > 0 && rest[length..].starts_with(']')).then(|| &rest[..length])
    })
}

pub struct Redactor {
    enabled: bool,
    custom: Custom,
    scrubs: Vec<Matcher>,
}

impl Redactor {
    /// A disabled redactor passes everything through.
    pub fn new(enabled: bool) -> Self {
        Self {
            enabled,
            custom: Custom::default(),
            scrubs: Vec::new(),
        }
    }

    pub fn with(mut self, custom: &Custom) -> Self {
        self.custom.clone_from(custom);
        self
    }

    /// Scrubbed strings go even if it is disabled.
    pub fn scrubbing(mut self, scrubs: &[Fingerprint]) -> Self {
        self.scrubs = scrubs.iter().map(Matcher::new).collect();
        self
    }

    /// For titles, prompts and other decoded text.
    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.plain(text.as_bytes()).bytes {
            Cow::Borrowed(_) => Cow::Borrowed(text),
            Cow::Owned(bytes) => Cow::Owned(String::from_utf8_lossy(&bytes).into_owned()),
        }
    }

    /// For a text file, which need not be UTF-8.
    pub fn plain<'a>(&self, bytes: &'a [u8]) -> Redacted<'a> {
        self.scrub(self.redact(bytes, false), fingerprint::in_text)
    }

    /// For JSON lines or a JSON document, damaged or not. Each line is redacted on its own.
    pub fn json<'a>(&self, bytes: &'a [u8]) -> Redacted<'a> {
        self.scrub(self.redact(bytes, true), fingerprint::in_json)
    }

    /// For an archived object, which is JSON or text.
    pub fn any<'a>(&self, bytes: &'a [u8]) -> Redacted<'a> {
        match bytes.trim_ascii_start().first() {
            Some(b'{' | b'[') => self.json(bytes),
            _ => self.plain(bytes),
        }
    }

    /// Last, so that scrubbing the archive gives what reading the source again would.
    fn scrub<'a>(
        &self,
        mut text: Redacted<'a>,
        find: fn(&[Matcher], &[u8]) -> Vec<Finding>,
    ) -> Redacted<'a> {
        if !self.scrubs.is_empty()
            && let findings @ [_, ..] = &find(&self.scrubs, &text.bytes)[..]
        {
            text.bytes = Cow::Owned(replace(&text.bytes, findings));
        }
        text
    }

    fn redact<'a>(&self, bytes: &'a [u8], is_json: bool) -> Redacted<'a> {
        let find = if is_json {
            json::secrets
        } else {
            scan::secrets
        };
        let mut redacted = Redacted {
            bytes: Cow::Borrowed(bytes),
        };
        for _ in 0..if self.enabled { MAX_PASSES } else { 0 } {
            let findings = self
                .custom
                .amend(&redacted.bytes, find(&redacted.bytes), is_json);
            if findings.is_empty() {
                break;
            }
            redacted.bytes = Cow::Owned(replace(&redacted.bytes, &findings));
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

struct Finding {
    range: Range<usize>,
    kind: &'static str,
    /// Whether the kind comes from the secret's own shape, which says more than its context.
    by_shape: bool,
}

impl Finding {
    fn by_shape(range: Range<usize>, kind: &'static str) -> Self {
        Self {
            range,
            kind,
            by_shape: true,
        }
    }

    fn by_context(range: Range<usize>, kind: &'static str) -> Self {
        Self {
            by_shape: false,
            ..Self::by_shape(range, kind)
        }
    }

    fn moved(self, offset: usize) -> Self {
        Self {
            range: self.range.start + offset..self.range.end + offset,
            ..self
        }
    }
}

/// Sorts findings and joins those that overlap. Of those that start together, the last one with
/// a known shape gives the kind.
fn merge(mut findings: Vec<Finding>) -> Vec<Finding> {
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

fn replace(bytes: &[u8], findings: &[Finding]) -> Vec<u8> {
    let mut replaced = Vec::with_capacity(bytes.len() + 32 * findings.len());
    let mut copied = 0;
    for Finding { range, kind, .. } in findings {
        replaced.extend_from_slice(&bytes[copied..range.start]);
        for part in [MARKER, kind, "]"] {
            replaced.extend_from_slice(part.as_bytes());
        }
        copied = range.end;
    }
    replaced.extend_from_slice(&bytes[copied..]);
    replaced
}
