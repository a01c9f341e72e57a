//! Finds all scrubbed strings in a text in one pass.
//!
//! The anchor at each position is looked up in a table. Only where a string could start is the
//! rolling hash of its rule computed, and only if that fits, the salted hash.

use std::collections::HashMap;

use super::escape::{self, MAX_ESCAPE_DEPTH};
use super::fingerprint::{
    ANCHOR_BITS, ANCHOR_BYTES, SCRUBBED_KIND, ScrubFingerprint, anchor, rolling_hash,
};
use super::matches::{SecretMatch, merge_overlapping};

const ANCHOR_COUNT: usize = 1 << ANCHOR_BITS;

/// Searches for a set of scrubbed strings.
#[derive(Default)]
pub(super) struct ScrubMatcher {
    /// The rules that have anchors, by their head anchor. It is empty if there are none.
    rules_by_head: Vec<Vec<RuleMatcher>>,
    /// The rules that an earlier version of deja wrote, which have no anchors.
    unanchored_rules: Vec<RuleMatcher>,
}

impl ScrubMatcher {
    pub fn add(&mut self, fingerprint: &ScrubFingerprint) {
        let rule = RuleMatcher::new(fingerprint);
        let head = fingerprint.anchors.map(|anchors| usize::from(anchors.head));
        match head.filter(|head| *head < ANCHOR_COUNT) {
            Some(head) => {
                self.rules_by_head.resize_with(ANCHOR_COUNT, Vec::new);
                self.rules_by_head[head].push(rule);
            }
            None => self.unanchored_rules.push(rule),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.rules_by_head.is_empty() && self.unanchored_rules.is_empty()
    }

    /// Returns the scrubbed strings in plain text, sorted and disjoint. Escaped ones are found too.
    pub fn find_in_text(&self, text: &[u8]) -> Vec<SecretMatch> {
        self.find_through_escapes(text, MAX_ESCAPE_DEPTH)
    }

    /// Returns the scrubbed strings in the content of a JSON string. No match splits an escape.
    pub fn find_in_json_string(&self, raw: &[u8]) -> Vec<SecretMatch> {
        self.find_in_decoded(raw, MAX_ESCAPE_DEPTH)
            .unwrap_or_else(|| self.find_literally(raw))
    }

    /// Returns the scrubbed strings in `text` as it is, sorted and disjoint.
    pub fn find_literally(&self, text: &[u8]) -> Vec<SecretMatch> {
        let mut found = Vec::new();
        for rule in &self.unanchored_rules {
            rule.find_at_every_position(text, &mut found);
        }
        self.find_at_anchors(text, &mut found);
        merge_overlapping(found)
    }

    /// Searches `text` as it is, and again after decoding each of up to `levels` levels of escapes.
    fn find_through_escapes(&self, text: &[u8], levels: usize) -> Vec<SecretMatch> {
        let mut found = self.find_literally(text);
        if levels > 0 {
            found.extend(self.find_in_decoded(text, levels - 1).unwrap_or_default());
        }
        merge_overlapping(found)
    }

    /// Decodes `raw`, searches that through `levels` more levels of escapes, and returns ranges in
    /// `raw`. Returns `None` if `raw` has no escapes.
    fn find_in_decoded(&self, raw: &[u8], levels: usize) -> Option<Vec<SecretMatch>> {
        let mut found = self.find_through_escapes(&escape::decode_escapes(raw)?, levels);
        escape::map_to_raw_offsets(raw, &mut found);
        Some(found)
    }

    fn find_at_anchors(&self, text: &[u8], found: &mut Vec<SecretMatch>) {
        let Some(rules_by_head) = self.rules_by_head.first_chunk::<ANCHOR_COUNT>() else {
            return;
        };
        let mut last_windows = None;
        for (start, bytes) in text.array_windows::<ANCHOR_BYTES>().enumerate() {
            let rules = &rules_by_head[usize::from(anchor(bytes))];
            if !rules.is_empty() {
                check_position(rules, text, start, &mut last_windows, found);
            }
        }
    }
}

/// The last window that each long rule has hashed in a text, by the rule's base. Sliding on from
/// there keeps the search linear where anchors fit at every position, as in a run of one character.
type LastWindows = HashMap<u64, HashedWindow>;

/// Adds a match for each of `rules` whose string starts at `start`. Few positions get here, so this
/// is kept out of the loop over the text.
#[cold]
fn check_position(
    rules: &[RuleMatcher],
    text: &[u8],
    start: usize,
    last_windows: &mut Option<LastWindows>,
    found: &mut Vec<SecretMatch>,
) {
    for rule in rules {
        let Some(bytes) = text.get(start..start + rule.length) else {
            continue;
        };
        let window = match rule.fingerprint.anchors.and_then(|anchors| anchors.tail) {
            None => rule.hash_window(text, start),
            Some(tail) if bytes.last_chunk().map(anchor) == Some(tail) => {
                let last_windows = last_windows.get_or_insert_default();
                let window = rule.move_window(last_windows.get(&rule.base).copied(), text, start);
                last_windows.insert(rule.base, window);
                window
            }
            Some(_) => continue,
        };
        rule.add_if_match(text, window, found);
    }
}

/// A range of a text that is as long as a rule's string, with its rolling hash.
#[derive(Clone, Copy)]
struct HashedWindow {
    start: usize,
    hash: u64,
}

/// Checks for one scrubbed string with the Rabin-Karp algorithm.
struct RuleMatcher {
    fingerprint: ScrubFingerprint,
    length: usize,
    /// The multiplier of the rolling hash.
    base: u64,
    /// The factor by which a window's first byte counts in the hash, which is `base` to the power
    /// of `length`.
    oldest_byte_factor: u64,
}

impl RuleMatcher {
    fn new(fingerprint: &ScrubFingerprint) -> Self {
        let (length, base) = (fingerprint.length(), fingerprint.rolling_base());
        Self {
            fingerprint: fingerprint.clone(),
            length,
            base,
            oldest_byte_factor: base.wrapping_pow(length as u32),
        }
    }

    fn find_at_every_position(&self, text: &[u8], found: &mut Vec<SecretMatch>) {
        let Some(last_start) = text.len().checked_sub(self.length) else {
            return;
        };
        let mut window = self.hash_window(text, 0);
        self.add_if_match(text, window, found);
        while window.start < last_start {
            window = self.slide_window(text, window);
            self.add_if_match(text, window, found);
        }
    }

    #[inline]
    fn add_if_match(&self, text: &[u8], window: HashedWindow, found: &mut Vec<SecretMatch>) {
        let range = window.start..window.start + self.length;
        if self
            .fingerprint
            .matches_window(&text[range.clone()], window.hash)
        {
            found.push(SecretMatch::from_shape(range, SCRUBBED_KIND));
        }
    }

    fn hash_window(&self, text: &[u8], start: usize) -> HashedWindow {
        let hash = rolling_hash(&text[start..start + self.length], self.base);
        HashedWindow { start, hash }
    }

    /// Returns the window at `start`, by sliding the `last` one if the two overlap.
    fn move_window(&self, last: Option<HashedWindow>, text: &[u8], start: usize) -> HashedWindow {
        match last.filter(|last| start - last.start < self.length) {
            Some(last) => {
                (last.start..start).fold(last, |window, _| self.slide_window(text, window))
            }
            None => self.hash_window(text, start),
        }
    }

    /// Moves a window on by one byte.
    fn slide_window(&self, text: &[u8], window: HashedWindow) -> HashedWindow {
        let oldest_term = u64::from(text[window.start]).wrapping_mul(self.oldest_byte_factor);
        let change = u64::from(text[window.start + self.length]).wrapping_sub(oldest_term);
        HashedWindow {
            start: window.start + 1,
            hash: window.hash.wrapping_add(change).wrapping_mul(self.base),
        }
    }
}
