//! Removes scrubbed strings from the values, keys and numbers of JSON, so that valid JSON stays
//! valid and deja's own records stay readable.

use std::collections::HashSet;
use std::ops::Range;

use super::bytes::{is_one_of, run_end, run_start};
use super::fingerprint::{ANCHOR_BYTES, SCRUBBED_KIND};
use super::json::{is_between_strings_syntax, string_ranges};
use super::matches::{MARKER_PREFIX, SecretMatch, extend_shifted, merge_overlapping};
use super::patch::splice;
use super::scrub_matcher::ScrubMatcher;

/// The keys of deja's records that are long enough to hold a scrubbed string.
const RECORD_KEYS: &str = "is_error parent_harness headline directories branches cache_read \
    cache_write inherited superseded messages directory checkout root_commits timestamp";
/// The fields whose value is a keyword, and the keywords that could hold a scrubbed string.
const KEYWORD_FIELDS: &str = "role kind state type";
const KEYWORDS: &str = "assistant tool-call tool-output subagent accepted rejected superseded";
const TIME_FIELDS: &str = "time timestamp started updated";
const TOKEN_COUNT_FIELDS: &str = "input output cache_read cache_write";

/// Returns JSON lines without their scrubbed strings, or `None` if they have none.
///
/// A match in a string stays within it and splits no escape. A number that holds a match is
/// replaced by a string with the marker.
pub(super) fn scrub_json(matcher: &ScrubMatcher, bytes: &[u8]) -> Option<Vec<u8>> {
    let mut search = JsonSearch {
        matcher,
        bytes,
        found: Vec::new(),
        number_starts: HashSet::new(),
        has_corrupt_line: false,
    };
    let mut line_start = 0;
    for line_end in memchr::memchr_iter(b'\n', bytes).chain([bytes.len()]) {
        search.search_line(line_start..line_end);
        line_start = line_end + 1;
    }
    if search.has_corrupt_line {
        search.search_corrupt_lines();
    }
    if search.found.is_empty() {
        return None;
    }
    let marker = format!("{MARKER_PREFIX}{SCRUBBED_KIND}]");
    let quoted_marker = format!("\"{marker}\"");
    let replacements = merge_overlapping(search.found).into_iter().map(|secret| {
        let is_number = search.number_starts.contains(&secret.range.start);
        (
            secret.range,
            if is_number { &quoted_marker } else { &marker },
        )
    });
    splice(bytes, replacements)
}

/// One search through JSON lines.
struct JsonSearch<'a> {
    matcher: &'a ScrubMatcher,
    bytes: &'a [u8],
    found: Vec<SecretMatch>,
    /// The starts of the matches that are numbers.
    number_starts: HashSet<usize>,
    has_corrupt_line: bool,
}

impl JsonSearch<'_> {
    fn search_line(&mut self, line: Range<usize>) {
        let bytes = &self.bytes[..line.end];
        let mut previous_string: &[u8] = b"";
        // A gap is what lies between two strings, without their quotes.
        let mut gap_start = line.start;
        for string in string_ranges(bytes, line.start) {
            let gap = gap_start..string.start - 1;
            self.search_gap(gap.clone(), previous_string);
            gap_start = line.end.min(string.end + 1);
            let raw = &bytes[string.clone()];
            if raw.len() >= ANCHOR_BYTES {
                let in_string = self.matcher.find_in_json_string(raw);
                let is_needed = || {
                    let is_key = bytes[gap_start..].trim_ascii_start().starts_with(b":");
                    let is_value = bytes[gap].trim_ascii() == b":";
                    (is_key && is_one_of(raw, RECORD_KEYS))
                        || (is_value && is_structural_value(previous_string, raw))
                };
                if !in_string.is_empty() && !is_needed() {
                    extend_shifted(&mut self.found, in_string, string.start);
                }
            }
            previous_string = raw;
        }
        self.search_gap(gap_start..line.end, previous_string);
    }

    /// Searches the numbers between two strings. The first of those strings is `name`.
    fn search_gap(&mut self, gap: Range<usize>, name: &[u8]) {
        let text = &self.bytes[gap.clone()];
        if !is_between_strings_syntax(text) {
            self.has_corrupt_line = true;
            return;
        }
        if text.len() < ANCHOR_BYTES {
            return;
        }
        for SecretMatch { range, .. } in self.matcher.find_literally(text) {
            let Some(numbers) = enclosing_numbers(text, range.clone()) else {
                // A line of plain text can consist of the letters of `true`, `false` and `null`.
                self.has_corrupt_line = true;
                continue;
            };
            // A few digits of a time or a count are a coincidence, and readers need those numbers.
            let is_measure = is_one_of(name, TIME_FIELDS) || is_one_of(name, TOKEN_COUNT_FIELDS);
            if numbers == range || !is_measure {
                let secret = SecretMatch::from_shape(numbers, SCRUBBED_KIND).shifted_by(gap.start);
                self.number_starts.insert(secret.range.start);
                self.found.push(secret);
            }
        }
    }

    /// Searches everything as plain text, since the strings of a corrupt line cannot be told apart
    /// reliably. A new match is added unless it overlaps a known one or is in a valid line.
    fn search_corrupt_lines(&mut self) {
        let known = merge_overlapping(std::mem::take(&mut self.found));
        let overlaps_known = |secret: &SecretMatch| {
            let next = known.partition_point(|known| known.range.end <= secret.range.start);
            known
                .get(next)
                .is_some_and(|known| known.range.start < secret.range.end)
        };
        let bytes = self.bytes;
        self.found = self.matcher.find_in_text(bytes);
        self.found.retain(|secret| {
            !overlaps_known(secret) && !is_in_valid_line(bytes, secret.range.start)
        });
        self.found.extend(known);
    }
}

/// Returns whether a record could not be read without this value of the field `name`.
fn is_structural_value(name: &[u8], raw: &[u8]) -> bool {
    let is_time = || str::from_utf8(raw).is_ok_and(|text| text.parse::<jiff::Timestamp>().is_ok());
    (is_one_of(name, KEYWORD_FIELDS) && is_one_of(raw, KEYWORDS))
        || (is_one_of(name, TIME_FIELDS) && is_time())
}

/// Widens a range of `gap` to the whole of the number that it is in, or of the neighbouring numbers
/// of a list. Returns `None` if it covers anything else.
fn enclosing_numbers(gap: &[u8], range: Range<usize>) -> Option<Range<usize>> {
    let is_number_byte = |b: u8| b.is_ascii_digit() || b"+-.eE".contains(&b);
    let start = run_start(gap, range.start, usize::MAX, is_number_byte);
    let end = run_end(gap, range.end, usize::MAX, is_number_byte);
    let is_number = |item: &[u8]| {
        let item = item.trim_ascii();
        item.iter().any(u8::is_ascii_digit) && item.iter().all(|&b| is_number_byte(b))
    };
    let mut items = gap[start..end].split(|&b| b == b',');
    items.all(is_number).then_some(start..end)
}

/// Returns whether the line that contains `position` is a valid JSON object.
fn is_in_valid_line(bytes: &[u8], position: usize) -> bool {
    let start = memchr::memrchr(b'\n', &bytes[..position]).map_or(0, |newline| newline + 1);
    let line = bytes[start..]
        .split(|byte| *byte == b'\n')
        .next()
        .unwrap_or_default();
    line.starts_with(b"{") && serde_json::from_slice::<serde::de::IgnoredAny>(line).is_ok()
}
