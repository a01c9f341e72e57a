//! Finds secrets in a reply that an agent logs in fragments, where no single record holds the whole
//! secret.

use std::collections::VecDeque;
use std::ops::Range;

use super::escape::{decode_escapes, map_to_raw_offsets};
use super::json::string_ranges;
use super::matches::{SecretMatch, merge_overlapping};
use super::redactor::Redactor;

/// How much of the reply before the newest fragment is searched. It is enough for a private key.
const RETAINED_BYTES: usize = 8 << 10;

/// Joins the latest fragments of one streamed reply, and searches them as one text.
#[derive(Default)]
pub struct StreamedReplyScanner {
    /// The decoded text of `fragments`, concatenated.
    text: Vec<u8>,
    fragments: VecDeque<ReplyFragment>,
}

/// The part of a reply that one record of the log holds.
struct ReplyFragment {
    /// The length of its decoded text.
    length: usize,
    /// Where it is in the log, or `None` if its record has no string with exactly this text.
    logged: Option<LoggedString>,
}

/// A JSON string as it is written in the log.
struct LoggedString {
    /// The offset in the log of the byte after its opening quote.
    offset: u64,
    /// Its content, with the escapes still in it.
    raw: Vec<u8>,
}

impl StreamedReplyScanner {
    /// Forgets all fragments, so that a new reply can start.
    pub fn clear(&mut self) {
        self.text.clear();
        self.fragments.clear();
    }

    /// Adds the next fragment, which comes from the `record` at `record_offset` in the log.
    ///
    /// Returns the byte ranges of the log that hold a secret that starts in an earlier fragment. A
    /// secret within the new fragment is left to the redaction of its own record.
    pub fn add_fragment(
        &mut self,
        redactor: &Redactor,
        fragment: &str,
        record: &[u8],
        record_offset: u64,
    ) -> Vec<Range<u64>> {
        self.drop_old_fragments();
        let fragment_start = self.text.len();
        self.text.extend(fragment.as_bytes());
        self.fragments.push_back(ReplyFragment {
            length: fragment.len(),
            logged: LoggedString::find(fragment, record, record_offset),
        });
        if fragment_start == 0 {
            return Vec::new();
        }
        let secrets = self.find_secrets_starting_before(redactor, fragment_start);
        if secrets.is_empty() {
            return Vec::new();
        }
        self.log_ranges(&secrets)
    }

    fn drop_old_fragments(&mut self) {
        while let Some(oldest) = self
            .fragments
            .pop_front_if(|oldest| self.text.len() - oldest.length > RETAINED_BYTES)
        {
            self.text.drain(..oldest.length);
        }
    }

    /// Returns the secrets and scrubbed strings in `self.text` that start before `position`.
    fn find_secrets_starting_before(
        &self,
        redactor: &Redactor,
        position: usize,
    ) -> Vec<SecretMatch> {
        let window_start = position.saturating_sub(RETAINED_BYTES);
        let window = &self.text[window_start..];
        let mut found = redactor.find_scrubbed(window, false);
        found.extend(redactor.find_secrets(window, false));
        let earlier = found
            .into_iter()
            .map(|secret| secret.shifted_by(window_start))
            .filter(|secret| secret.range.start < position);
        merge_overlapping(earlier.collect())
    }

    /// Maps secrets in `self.text` to byte ranges of the log, one for each fragment touched.
    fn log_ranges(&self, secrets: &[SecretMatch]) -> Vec<Range<u64>> {
        let mut ranges = Vec::new();
        let mut next_start = 0;
        for fragment in &self.fragments {
            let span = next_start..next_start + fragment.length;
            next_start = span.end;
            let Some(LoggedString { offset, raw }) = &fragment.logged else {
                continue;
            };
            let mut parts: Vec<_> = secrets
                .iter()
                .filter_map(|secret| part_within(secret, &span))
                .collect();
            map_to_raw_offsets(raw, &mut parts);
            for SecretMatch { range, .. } in parts {
                ranges.push(offset + range.start as u64..offset + range.end as u64);
            }
        }
        ranges
    }
}

impl LoggedString {
    /// Finds the last string in `record` that decodes to `text`.
    fn find(text: &str, record: &[u8], record_offset: u64) -> Option<Self> {
        let is_text = |raw: &[u8]| decode_escapes(raw).as_deref().unwrap_or(raw) == text.as_bytes();
        let range = string_ranges(record, 0)
            .filter(|range| is_text(&record[range.clone()]))
            .last()?;
        Some(Self {
            offset: record_offset + range.start as u64,
            raw: record[range].to_vec(),
        })
    }
}

/// Returns the part of `secret` that lies within `span`, relative to the start of `span`.
fn part_within(secret: &SecretMatch, span: &Range<usize>) -> Option<SecretMatch> {
    let start = secret.range.start.max(span.start);
    let end = secret.range.end.min(span.end);
    (start < end)
        .then(|| SecretMatch::from_shape(start - span.start..end - span.start, secret.kind))
}
