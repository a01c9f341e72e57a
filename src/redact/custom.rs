//! The user's own patterns, and their exceptions to all patterns.

use std::hash::{Hash, Hasher};

use anyhow::{Context, Result};
use regex::bytes::{Regex, RegexBuilder};

use super::{Finding, MARKER, escape, fingerprint, json, merge};

const KIND: &str = "custom";
const MAX_COMPILED: usize = 1 << 20;

#[derive(Clone, Debug, Default)]
pub struct Custom {
    patterns: Vec<Regex>,
    exceptions: Vec<Regex>,
}

impl Custom {
    pub fn new(patterns: &[String], exceptions: &[String]) -> Result<Self> {
        let compile = |key: &str, source: &String, whole: bool| {
            let pattern = if whole {
                format!("^(?:{source})$")
            } else {
                source.clone()
            };
            let built = RegexBuilder::new(&pattern).size_limit(MAX_COMPILED).build();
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
    pub(super) fn amend(
        &self,
        bytes: &[u8],
        mut found: Vec<Finding>,
        is_json: bool,
    ) -> Vec<Finding> {
        if !self.patterns.is_empty() {
            found.extend(if is_json {
                self.in_json(bytes)
            } else {
                self.in_text(bytes)
            });
            found = merge(found);
        }
        found.retain(|finding| {
            let raw = &bytes[finding.range.clone()];
            let is_allowed = |allowed: &Regex| {
                allowed.is_match(raw)
                    || escape::decode(raw).is_some_and(|text| allowed.is_match(&text))
            };
            !self.exceptions.iter().any(is_allowed)
        });
        found
    }

    /// Of a pattern with a group, only what the first group matches.
    fn in_text(&self, text: &[u8]) -> Vec<Finding> {
        let matches = self
            .patterns
            .iter()
            .flat_map(|pattern| pattern.captures_iter(text));
        let secrets = matches.filter_map(|found| found.get(1).or(found.get(0)));
        let secrets = secrets.filter(|secret| !secret.is_empty() && !is_mark(text, secret.range()));
        merge(
            secrets
                .map(|secret| Finding::by_shape(secret.range(), KIND))
                .collect(),
        )
    }

    fn in_json(&self, bytes: &[u8]) -> Vec<Finding> {
        let (mut found, mut start) = (Vec::new(), 0);
        for line in bytes.split(|byte| *byte == b'\n') {
            let mut previous = 0..0;
            for string in json::strings(line, 0) {
                let is_named = line[previous.end..string.start].trim_ascii_end() != b"\""
                    && line[previous.end..string.start]
                        .iter()
                        .all(|b| b"\": ".contains(b));
                let before = &line[std::mem::replace(&mut previous, string.clone())];
                let (name, raw) = (if is_named { before } else { b"" }, &line[string.clone()]);
                let is_name = line[string.end..].starts_with(b"\":");
                if json::is_opaque(name) || fingerprint::is_structure(raw, is_name, name) {
                    continue;
                }
                let mut inside = self.in_text(escape::decode(raw).as_deref().unwrap_or(raw));
                escape::map_back(raw, &mut inside);
                found.extend(inside.into_iter().map(|f| f.moved(start + string.start)));
            }
            start += line.len() + 1;
        }
        found
    }
}

/// Whether the range starts within the mark of an earlier redaction, which must stay as it is.
fn is_mark(text: &[u8], range: std::ops::Range<usize>) -> bool {
    let from = range.start.saturating_sub(40);
    let near = &text[from..text.len().min(range.start + MARKER.len())];
    memchr::memmem::rfind(near, MARKER.as_bytes())
        .is_some_and(|at| !text[from + at..range.start].contains(&b']'))
}

impl Hash for Custom {
    fn hash<H: Hasher>(&self, state: &mut H) {
        for list in [&self.patterns, &self.exceptions] {
            Vec::from_iter(list.iter().map(Regex::as_str)).hash(state);
        }
    }
}
