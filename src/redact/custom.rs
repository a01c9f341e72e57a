//! The user's own patterns, and their exceptions to all patterns.

use std::hash::{Hash, Hasher};

use anyhow::{Context, Result};
use regex::bytes::{Regex, RegexBuilder};

use super::{MARKER_PREFIX, SecretMatch, escape, fingerprint, json, merge_overlapping};

const CUSTOM_KIND: &str = "custom";
const MAX_COMPILED_REGEX_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, Default)]
pub struct CustomRedactionRules {
    patterns: Vec<Regex>,
    exceptions: Vec<Regex>,
}

impl CustomRedactionRules {
    pub fn new(patterns: &[String], exceptions: &[String]) -> Result<Self> {
        let compile = |key: &str, source: &String, whole: bool| {
            let pattern = if whole {
                format!("^(?:{source})$")
            } else {
                source.clone()
            };
            let built = RegexBuilder::new(&pattern)
                .size_limit(MAX_COMPILED_REGEX_BYTES)
                .build();
            built.with_context(|| {
                format!("{source:?} in redact.{key} is no usable regular expression")
            })
        };
        let all = |key, sources: &[String], whole| {
            sources
                .iter()
                .map(|source| compile(key, source, whole))
                .collect::<Result<_>>()
        };
        Ok(Self {
            patterns: all("patterns", patterns, false)?,
            exceptions: all("allow", exceptions, true)?,
        })
    }

    /// The built-in rules' findings in `bytes`, as the user wants them.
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
        found.retain(|finding| {
            let raw = &bytes[finding.range.clone()];
            let is_allowed = |allowed: &Regex| {
                allowed.is_match(raw)
                    || escape::decode_escapes(raw).is_some_and(|text| allowed.is_match(&text))
            };
            !self.exceptions.iter().any(is_allowed)
        });
        found
    }

    /// Of a pattern with a group, only what the first group matches.
    fn find_in_text(&self, text: &[u8]) -> Vec<SecretMatch> {
        let matches = self
            .patterns
            .iter()
            .flat_map(|pattern| pattern.captures_iter(text));
        let secrets = matches.filter_map(|found| found.get(1).or(found.get(0)));
        let secrets = secrets
            .filter(|secret| !secret.is_empty() && !starts_inside_marker(text, secret.range()));
        merge_overlapping(
            secrets
                .map(|secret| SecretMatch::from_shape(secret.range(), CUSTOM_KIND))
                .collect(),
        )
    }

    fn find_in_json(&self, bytes: &[u8]) -> Vec<SecretMatch> {
        let (mut found, mut start) = (Vec::new(), 0);
        for line in bytes.split(|byte| *byte == b'\n') {
            let mut previous = 0..0;
            for string in json::string_ranges(line, 0) {
                let is_named = line[previous.end..string.start].trim_ascii_end() != b"\""
                    && line[previous.end..string.start]
                        .iter()
                        .all(|b| b"\": ".contains(b));
                let before = &line[std::mem::replace(&mut previous, string.clone())];
                let (name, raw) = (if is_named { before } else { b"" }, &line[string.clone()]);
                let is_name = line[string.end..].starts_with(b"\":");
                if json::is_opaque_field(name)
                    || fingerprint::is_structural_string(raw, is_name, name)
                {
                    continue;
                }
                let mut inside =
                    self.find_in_text(escape::decode_escapes(raw).as_deref().unwrap_or(raw));
                escape::map_to_raw_offsets(raw, &mut inside);
                found.extend(
                    inside
                        .into_iter()
                        .map(|f| f.shifted_by(start + string.start)),
                );
            }
            start += line.len() + 1;
        }
        found
    }
}

/// Whether the range starts within the mark of an earlier redaction, which must stay as it is.
fn starts_inside_marker(text: &[u8], range: std::ops::Range<usize>) -> bool {
    let from = range.start.saturating_sub(40);
    let near = &text[from..text.len().min(range.start + MARKER_PREFIX.len())];
    memchr::memmem::rfind(near, MARKER_PREFIX.as_bytes())
        .is_some_and(|at| !text[from + at..range.start].contains(&b']'))
}

impl Hash for CustomRedactionRules {
    fn hash<H: Hasher>(&self, state: &mut H) {
        for list in [&self.patterns, &self.exceptions] {
            Vec::from_iter(list.iter().map(Regex::as_str)).hash(state);
        }
    }
}
