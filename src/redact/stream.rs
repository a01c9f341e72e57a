//! Finds secrets in text that an agent logs while it streams, where no single string need hold a
//! whole secret.

use std::ops::Range;

use super::escape::decode_escapes;
use super::matches::{SecretMatch, merge_overlapping};
use super::redactor::Redactor;
use super::stream_masks::StreamMasks;
use super::streamed_text::{FragmentFinder, StreamedText};

/// A long text is searched whenever it has grown by this much, which bounds the memory used.
const SEARCH_INTERVAL_BYTES: usize = 256 << 10;
/// This much of a searched text is searched again with what follows. It is enough for a private key.
const RETAINED_BYTES: usize = 16 << 10;
/// This many texts of one kind are followed at a time. The one that has rested longest makes room.
const MAX_OPEN_TEXTS: usize = 32;

/// Only this much of a text's end is searched for the start of a secret.
const UNFINISHED_TAIL_BYTES: usize = 1 << 10;
/// A shorter start of a secret gives nothing away, and is more likely a port number or a word.
const MIN_UNFINISHED_BYTES: usize = 6;
/// To tell whether a text ends within a secret, it is continued in each of these ways.
const SAMPLE_ALPHABETS: [&str; 4] = ["q7ZkR2mXv9Lp", "3fa9c07e5b1d", "Q7ZKR2MXV5LP", "7305918264"];
const SAMPLE_ENDINGS: [&str; 3] = [
    "q7ZkR2mX@example.net",
    "q7ZkR2mX.eyJq7ZkR2mXv9LpT4.q7ZkR2mXv9LpT4wBn8",
    "q7ZkR2mXv9LpT4.q7ZkR2mXv9LpT4wBn8",
];
const MAX_SAMPLE_BYTES: usize = 100;

/// Joins the fragments of each streamed text in a log, and searches them as one.
pub struct StreamScanner<'a> {
    redactor: &'a Redactor,
    kinds: Vec<OpenTexts>,
    masks: StreamMasks,
    /// The offset in the log of the latest record.
    last_record_offset: u64,
}

/// The unfinished texts of one kind, with the most recently continued one last.
struct OpenTexts {
    finder: FragmentFinder,
    texts: Vec<JoinedText>,
}

/// One streamed text, as far as it has arrived.
#[derive(Default)]
struct JoinedText {
    id: Vec<u8>,
    /// The decoded text, from the start of the first fragment that is still kept.
    text: Vec<u8>,
    fragments: Vec<Fragment>,
    /// The length of `text` just after it was last searched and shortened.
    retained_length: usize,
}

/// One string of the log that holds a part of a text.
struct Fragment {
    /// The range in the joined text.
    span: Range<usize>,
    /// The range in the log, inside the string's quotes.
    logged: Range<u64>,
    record_offset: u64,
}

impl<'a> StreamScanner<'a> {
    pub fn new(redactor: &'a Redactor, kinds: &'static [StreamedText]) -> Self {
        let open_texts = |kind| OpenTexts {
            finder: FragmentFinder::new(kind),
            texts: Vec::new(),
        };
        Self {
            redactor,
            kinds: kinds.iter().map(open_texts).collect(),
            masks: StreamMasks::default(),
            last_record_offset: 0,
        }
    }

    /// Adds the next line of the log, which starts at `offset`.
    pub fn add_record(&mut self, record: &[u8], offset: u64) {
        self.last_record_offset = offset;
        for open in &mut self.kinds {
            let found = open.finder.find(record, !open.texts.is_empty());
            let has_ended = |text: &mut JoinedText| {
                let mut ids = found.ended_ids.iter();
                ids.any(|id| id.is_empty() || *id == text.id)
            };
            for text in open.texts.extract_if(.., has_ended) {
                text.search(self.redactor, &mut self.masks);
            }
            for (id, range) in found.fragments {
                let raw = &record[range.clone()];
                let decoded = decode_escapes(raw);
                let logged = offset + range.start as u64..offset + range.end as u64;
                open.add_fragment(id, decoded.as_deref().unwrap_or(raw), logged, offset);
                open.bound_memory(self.redactor, &mut self.masks);
            }
        }
    }

    /// If the latest record leaves a text within what may become a secret, returns the offset of
    /// the first record that has a part of it.
    pub fn unfinished_secret_offset(&self) -> Option<u64> {
        let is_in_last_record = |text: &&JoinedText| {
            let last = text.fragments.last();
            last.is_some_and(|fragment| fragment.record_offset == self.last_record_offset)
        };
        let texts = self.kinds.iter().flat_map(|open| &open.texts);
        let offsets = texts.filter(is_in_last_record).filter_map(|text| {
            let start = unfinished_secret_start(self.redactor, &text.text)?;
            let first = text.fragments.iter().find(|f| f.span.end > start)?;
            Some(first.record_offset)
        });
        offsets.min()
    }

    /// Searches the texts that are still open, and returns all that must be masked.
    pub fn finish(mut self) -> StreamMasks {
        for text in self.kinds.iter().flat_map(|open| &open.texts) {
            text.search(self.redactor, &mut self.masks);
        }
        self.masks
    }
}

impl OpenTexts {
    /// Adds a fragment to the text that it continues, or starts a text with it.
    fn add_fragment(&mut self, id: &[u8], content: &[u8], logged: Range<u64>, record_offset: u64) {
        if content.is_empty() {
            return;
        }
        let is_cumulative = self.finder.kind.is_cumulative;
        let is_continued = |open: &JoinedText| {
            let is_version = || content.starts_with(&open.text) || open.text.starts_with(content);
            open.id == id && (!is_cumulative || is_version())
        };
        let mut joined = match self.texts.iter().rposition(is_continued) {
            Some(index) => self.texts.remove(index),
            None => JoinedText {
                id: id.to_vec(),
                ..JoinedText::default()
            },
        };
        let start = if is_cumulative { 0 } else { joined.text.len() };
        let added = content.get(joined.text.len() - start..);
        joined.text.extend_from_slice(added.unwrap_or_default());
        joined.fragments.push(Fragment {
            span: start..start + content.len(),
            logged,
            record_offset,
        });
        self.texts.push(joined);
    }

    /// Searches and drops the oldest text if there are too many, and the start of the newest if it
    /// is long.
    fn bound_memory(&mut self, redactor: &Redactor, masks: &mut StreamMasks) {
        if self.texts.len() > MAX_OPEN_TEXTS {
            self.texts.remove(0).search(redactor, masks);
        }
        if !self.finder.kind.is_cumulative
            && let Some(newest) = self.texts.last_mut()
            && newest.text.len() > newest.retained_length + SEARCH_INTERVAL_BYTES
        {
            newest.search(redactor, masks);
            newest.drop_old_fragments();
        }
    }
}

impl JoinedText {
    /// Adds to `masks` each part of a secret that the redaction of its own record would miss.
    fn search(&self, redactor: &Redactor, masks: &mut StreamMasks) {
        if self.fragments.len() < 2 {
            return;
        }
        let secrets = find_all(redactor, &self.text);
        for Fragment { span, logged, .. } in &self.fragments {
            let first = secrets.partition_point(|secret| secret.range.end <= span.start);
            let count = secrets[first..].partition_point(|secret| secret.range.start < span.end);
            if count == 0 {
                continue;
            }
            let found_alone = find_all(redactor, &self.text[span.clone()]);
            for SecretMatch { range, .. } in &secrets[first..][..count] {
                let start = range.start.saturating_sub(span.start);
                let end = range.end.min(span.end) - span.start;
                let next = found_alone.partition_point(|alone| alone.range.end < end);
                if found_alone
                    .get(next)
                    .is_none_or(|alone| alone.range.start > start)
                {
                    masks.add(logged.clone(), start..end);
                }
            }
        }
    }

    fn drop_old_fragments(&mut self) {
        let kept_from = self.text.len().saturating_sub(RETAINED_BYTES);
        self.fragments
            .retain(|fragment| fragment.span.end > kept_from);
        let dropped = self.fragments.first().map_or(0, |first| first.span.start);
        self.text.drain(..dropped);
        for Fragment { span, .. } in &mut self.fragments {
            *span = span.start - dropped..span.end - dropped;
        }
        self.retained_length = self.text.len();
    }
}

/// Returns the secrets and scrubbed strings in `text`, sorted and disjoint.
fn find_all(redactor: &Redactor, text: &[u8]) -> Vec<SecretMatch> {
    let mut found = redactor.find_scrubbed(text);
    found.extend(redactor.find_secrets(text, false));
    merge_overlapping(found)
}

/// If `text` ends with something that is no secret yet but would be one if it went on, returns
/// where that starts.
fn unfinished_secret_start(redactor: &Redactor, text: &[u8]) -> Option<usize> {
    let tail_start = text.len().saturating_sub(UNFINISHED_TAIL_BYTES);
    let tail = &text[tail_start..];
    let start_of_secret_at_end = |continuation: &[u8]| {
        let secrets = redactor.find_secrets(&[tail, continuation].concat(), false);
        let mut ranges = secrets.into_iter().map(|secret| secret.range);
        let is_at_end = |range: &Range<usize>| {
            range.start + MIN_UNFINISHED_BYTES <= tail.len()
                && range.end >= tail.len() + continuation.len().min(1)
        };
        ranges.find(is_at_end).map(|range| tail_start + range.start)
    };
    // What is already recognised is redacted like any other secret.
    if start_of_secret_at_end(b"").is_some() {
        return None;
    }
    // Some secrets have an exact length, so every length is tried.
    let samples = SAMPLE_ALPHABETS.map(|alphabet| alphabet.repeat(MAX_SAMPLE_BYTES));
    let lengths = (1..=MAX_SAMPLE_BYTES).rev();
    let runs = lengths.flat_map(|length| samples.iter().map(move |sample| &sample[..length]));
    runs.chain(SAMPLE_ENDINGS)
        .find_map(|continuation| start_of_secret_at_end(continuation.as_bytes()))
}
