//! The parts of a log's strings that belong to a streamed secret, and their masking.
//!
//! A part is overwritten with `*` instead of getting a marker, so every record keeps its length
//! and a secret is not counted once for each fragment.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use super::escape::map_to_raw_offsets;
use super::matches::{SecretMatch, merge_overlapping};

/// What must be masked in one log.
#[derive(Default)]
pub struct StreamMasks {
    /// The strings with something to mask, by the offset in the log at which each starts.
    strings: BTreeMap<u64, MaskedString>,
}

struct MaskedString {
    /// The offset in the log of the closing quote.
    end: u64,
    /// The ranges to mask in the decoded string. They may overlap.
    parts: Vec<Range<usize>>,
}

impl StreamMasks {
    /// Adds a part of the decoded text of the string whose content is at `string` in the log.
    pub(super) fn add(&mut self, string: Range<u64>, part: Range<usize>) {
        let masked = self.strings.entry(string.start).or_insert(MaskedString {
            end: string.end,
            parts: Vec::new(),
        });
        masked.parts.push(part);
    }

    /// Masks whole records, which start at `offset` in the log.
    pub fn apply<'b>(&self, records: &'b [u8], offset: u64) -> Cow<'b, [u8]> {
        let mut masked = Cow::Borrowed(records);
        for (start, string) in self.strings.range(offset..offset + records.len() as u64) {
            let range = (start - offset) as usize..(string.end - offset) as usize;
            let Some(raw) = records.get(range.clone()) else {
                continue;
            };
            let as_match = |part: &Range<usize>| SecretMatch::from_shape(part.clone(), "");
            let mut parts = merge_overlapping(string.parts.iter().map(as_match).collect());
            map_to_raw_offsets(raw, &mut parts);
            let content = &mut masked.to_mut()[range];
            for part in parts {
                content.get_mut(part.range).unwrap_or_default().fill(b'*');
            }
        }
        masked
    }
}
