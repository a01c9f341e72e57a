//! Secrets in a reply that an agent logs piece by piece, which no one record shows.

use std::collections::VecDeque;
use std::ops::Range;

use super::{Redactor, SecretMatch, escape, fingerprint, json, merge_overlapping, scan};

/// Enough for a private key.
const RETAINED_BYTES: usize = 8 << 10;

#[derive(Default)]
pub struct StreamedReplyScanner {
    text: Vec<u8>,
    fragments: VecDeque<ReplyFragment>,
}

struct ReplyFragment {
    length: usize,
    /// Where its JSON string starts in the log, and that string as it is written there.
    written: Option<(u64, Vec<u8>)>,
}

impl StreamedReplyScanner {
    pub fn clear(&mut self) {
        self.text.clear();
        self.fragments.clear();
    }

    /// Takes the next piece, with its record and that record's offset in the log. Returns the
    /// ranges of the log that hold a secret which runs into this piece from earlier ones.
    pub fn add_fragment(
        &mut self,
        redactor: &Redactor,
        piece: &str,
        record: &[u8],
        offset: u64,
    ) -> Vec<Range<u64>> {
        while let Some(old) = self
            .fragments
            .pop_front_if(|old| self.text.len() - old.length > RETAINED_BYTES)
        {
            self.text.drain(..old.length);
        }
        let holds =
            |raw: &[u8]| escape::decode_escapes(raw).as_deref().unwrap_or(raw) == piece.as_bytes();
        let string = json::string_ranges(record, 0)
            .filter(|at| holds(&record[at.clone()]))
            .last();
        let boundary = self.text.len();
        self.text.extend(piece.as_bytes());
        self.fragments.push_back(ReplyFragment {
            length: piece.len(),
            written: string.map(|at| (offset + at.start as u64, record[at].to_vec())),
        });
        if boundary == 0 {
            return Vec::new();
        }

        let from = boundary.saturating_sub(RETAINED_BYTES);
        let text = &self.text[from..];
        let mut found = fingerprint::find_scrubbed_in_text(&redactor.scrubs, text);
        if redactor.is_enabled {
            found.extend(
                redactor
                    .custom
                    .apply(text, scan::find_secrets_in_text(text), false),
            );
        }
        let mut found = Vec::from_iter(found.into_iter().map(|secret| secret.shifted_by(from)));
        found.retain(|secret| secret.range.start < boundary);
        let (found, mut start, mut ranges) = (merge_overlapping(found), 0, Vec::new());
        for ReplyFragment { length, written } in self.fragments.iter().filter(|_| !found.is_empty())
        {
            let within = start..start + length;
            start = within.end;
            let Some((offset, raw)) = written else {
                continue;
            };
            let part = |secret: &SecretMatch| {
                let (from, to) = (
                    secret.range.start.max(within.start),
                    secret.range.end.min(within.end),
                );
                (from < to).then(|| {
                    SecretMatch::from_shape(from - within.start..to - within.start, secret.kind)
                })
            };
            let mut parts = Vec::from_iter(found.iter().filter_map(part));
            escape::map_to_raw_offsets(raw, &mut parts);
            ranges.extend(
                parts
                    .iter()
                    .map(|p| offset + p.range.start as u64..offset + p.range.end as u64),
            );
        }
        ranges
    }
}
