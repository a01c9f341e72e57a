//! The user's own redaction rules: further patterns to redact, and exceptions that apply to the
//! built-in rules too.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::matches::{MARKER_PREFIX, SecretMatch, extend_shifted, merge_overlapping};
use super::pattern::Pattern;
use super::{escape, json};

/// The kind in the marker of whatever a custom pattern matches.
const CUSTOM_KIND: &str = "custom";
/// How far back from a match the start of an enclosing marker is looked for.
const MAX_MARKER_LEN: usize = 40;

/// The regular expressions in the `[redact]` table of the settings. Each is compiled when it is
/// first used, and clones share the result.
#[derive(Clone, Debug, Default)]
pub struct CustomRedactionRules {
    /// What these match is redacted (`redact.patterns`).
    patterns: Arc<[Pattern]>,
    /// A secret that one of these matches in full is kept (`redact.allow`).
    exceptions: Arc<[Pattern]>,
}

impl CustomRedactionRules {
    pub fn new(patterns: &[String], exceptions: &[String]) -> Result<Self> {
        Ok(Self {
            patterns: parse_all("patterns", patterns, str::to_owned)?,
            exceptions: parse_all("allow", exceptions, |source| format!("^(?:{source})$"))?,
        })
    }

    /// Takes what the built-in rules `found` in `bytes`, adds the matches of the user's patterns,
    /// and removes the exceptions.
    pub(super) fn apply(
        &self,
        bytes: &[u8],
        mut found: Vec<SecretMatch>,
        is_json: bool,
    ) -> Vec<SecretMatch> {
        if !self.patterns.is_empty() {
            found.extend(if is_json {
                self.find_in_json(bytes)
            } else {
                self.find_in_text(bytes)
            });
            found = merge_overlapping(found);
        }
        found.retain(|secret| {
            let raw = &bytes[secret.range.clone()];
            let is_allowed = |exception: &Pattern| {
                exception.is_match(raw)
                    || escape::decode_escapes(raw).is_some_and(|text| exception.is_match(&text))
            };
            !self.exceptions.iter().any(is_allowed)
        });
        found
    }

    /// Returns the matches of the patterns. If a pattern has a group, only its first group is
    /// redacted.
    fn find_in_text(&self, text: &[u8]) -> Vec<SecretMatch> {
        let secrets = self
            .patterns
            .iter()
            .flat_map(|pattern| pattern.find_all(text))
            .filter(|secret| !secret.is_empty() && !is_inside_marker(text, secret.start))
            .map(|secret| SecretMatch::from_shape(secret, CUSTOM_KIND));
        merge_overlapping(secrets.collect())
    }

    /// Searches each JSON string after decoding it, except those that must stay exact.
    fn find_in_json(&self, bytes: &[u8]) -> Vec<SecretMatch> {
        let mut found = Vec::new();
        let mut line_start = 0;
        for line in bytes.split(|byte| *byte == b'\n') {
            let mut previous = 0..0;
            for string in json::string_ranges(line, 0) {
                // The gap includes the quotes, so between a key and its value it is like `": "`.
                let gap = &line[previous.end..string.start];
                let is_named =
                    gap.trim_ascii_end() != b"\"" && gap.iter().all(|b| b"\": ".contains(b));
                let name = if is_named { &line[previous] } else { b"" };
                previous = string.clone();
                let raw = &line[string.clone()];
                let is_key = line[string.end..].starts_with(b"\":");
                if json::is_opaque_field(name) || json::is_structural_string(raw, is_key, name) {
                    continue;
                }
                let decoded = escape::decode_escapes(raw);
                let mut in_string = self.find_in_text(decoded.as_deref().unwrap_or(raw));
                escape::map_to_raw_offsets(raw, &mut in_string);
                extend_shifted(&mut found, in_string, line_start + string.start);
            }
            line_start += line.len() + 1;
        }
        found
    }
}

/// Checks the expressions of the setting `redact.<key>`, each after passing it through `adapt`.
fn parse_all(key: &str, sources: &[String], adapt: fn(&str) -> String) -> Result<Arc<[Pattern]>> {
    let parse = |source: &String| {
        Pattern::parse(&adapt(source)).with_context(|| {
            format!("\"{source}\" in redact.{key} is no usable regular expression")
        })
    };
    sources.iter().map(parse).collect()
}

/// Returns whether `position` is within the marker of an earlier redaction, which must stay intact.
fn is_inside_marker(text: &[u8], position: usize) -> bool {
    let window_start = position.saturating_sub(MAX_MARKER_LEN);
    let window = &text[window_start..text.len().min(position + MARKER_PREFIX.len())];
    memchr::memmem::rfind(window, MARKER_PREFIX.as_bytes())
        .is_some_and(|marker| !text[window_start + marker..position].contains(&b']'))
}
