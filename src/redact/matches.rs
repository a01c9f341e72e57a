//! A secret found in a text, and the `[redacted:<kind>]` marker that replaces it.

use std::borrow::Cow;
use std::ops::Range;

/// Every marker starts with this, and goes on with the kind of secret and a `]`.
pub const MARKER_PREFIX: &str = "[redacted:";

/// The room reserved for each marker when a text is rewritten.
const TYPICAL_MARKER_BYTES: usize = 32;

/// The place of one secret in a text.
pub struct SecretMatch {
    /// The bytes to replace.
    pub range: Range<usize>,
    /// The name that goes into the marker, such as `password` or `github-token`.
    pub kind: &'static str,
    /// The kind comes from the secret's own shape, which is more specific than its context.
    is_by_shape: bool,
}

impl SecretMatch {
    /// Creates a match for a secret that was recognised by itself, as a token with a prefix is.
    pub fn from_shape(range: Range<usize>, kind: &'static str) -> Self {
        Self {
            range,
            kind,
            is_by_shape: true,
        }
    }

    /// Creates a match for a secret that was recognised by its surroundings, such as `password=`.
    pub fn from_context(range: Range<usize>, kind: &'static str) -> Self {
        Self {
            range,
            kind,
            is_by_shape: false,
        }
    }

    /// Turns a match in a slice into a match in the text where that slice starts at `offset`.
    pub fn shifted_by(self, offset: usize) -> Self {
        Self {
            range: self.range.start + offset..self.range.end + offset,
            ..self
        }
    }
}

/// Appends `matches`, which were found in a slice that starts at `offset`, to `found`.
pub fn extend_shifted(found: &mut Vec<SecretMatch>, matches: Vec<SecretMatch>, offset: usize) {
    found.extend(matches.into_iter().map(|secret| secret.shifted_by(offset)));
}

/// Sorts the matches and joins those that overlap. Among matches with the same start, the last one
/// that was recognised by its shape gives the kind.
pub fn merge_overlapping(mut matches: Vec<SecretMatch>) -> Vec<SecretMatch> {
    matches.sort_by_key(|secret| secret.range.start);
    matches.dedup_by(|next, kept| {
        let overlaps = next.range.start < kept.range.end;
        if overlaps {
            kept.range.end = kept.range.end.max(next.range.end);
            if next.is_by_shape && next.range.start == kept.range.start {
                kept.kind = next.kind;
                kept.is_by_shape = true;
            }
        }
        overlaps
    });
    matches
}

/// Copies `bytes` with a marker in place of each match. The matches must be sorted and disjoint.
pub fn replace_with_markers(bytes: &[u8], matches: &[SecretMatch]) -> Vec<u8> {
    let mut replaced = Vec::with_capacity(bytes.len() + TYPICAL_MARKER_BYTES * matches.len());
    let mut copied_until = 0;
    for SecretMatch { range, kind, .. } in matches {
        replaced.extend_from_slice(&bytes[copied_until..range.start]);
        for part in [MARKER_PREFIX, kind, "]"] {
            replaced.extend_from_slice(part.as_bytes());
        }
        copied_until = range.end;
    }
    replaced.extend_from_slice(&bytes[copied_until..]);
    replaced
}

/// Iterates over the kind in each marker of an already redacted text.
pub fn redacted_kinds(text: &str) -> impl Iterator<Item = &str> {
    memchr::memmem::find_iter(text.as_bytes(), MARKER_PREFIX).filter_map(|start| {
        let rest = &text[start + MARKER_PREFIX.len()..];
        let length = rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '-')?;
        (length > 0 && rest[length..].starts_with(']')).then(|| &rest[..length])
    })
}

/// Removes the kind from each marker, for comparing two versions of a text. A secret that one
/// version has as `scrubbed` may have a kind of its own in the other.
pub fn without_marker_kinds(text: &[u8]) -> Cow<'_, [u8]> {
    let mut stripped = Vec::new();
    let mut copied_until = 0;
    for start in memchr::memmem::find_iter(text, MARKER_PREFIX) {
        let kind_start = start + MARKER_PREFIX.len();
        stripped.extend_from_slice(&text[copied_until..kind_start]);
        let is_kind_byte = |b: &&u8| b.is_ascii_alphanumeric() || **b == b'-';
        copied_until = kind_start + text[kind_start..].iter().take_while(is_kind_byte).count();
    }
    if copied_until == 0 {
        return Cow::Borrowed(text);
    }
    stripped.extend_from_slice(&text[copied_until..]);
    Cow::Owned(stripped)
}

/// Returns whether `redacted` is `source` with markers in place of some of its parts, whichever
/// rules put them there.
pub fn is_redaction_of(redacted: &[u8], source: &[u8]) -> bool {
    let mut pieces = Vec::new();
    let mut piece_start = 0;
    for start in memchr::memmem::find_iter(redacted, MARKER_PREFIX) {
        let kind_start = start + MARKER_PREFIX.len();
        let is_kind_byte = |b: &&u8| b.is_ascii_alphanumeric() || **b == b'-';
        let kind_end = kind_start
            + redacted[kind_start..]
                .iter()
                .take_while(is_kind_byte)
                .count();
        if redacted.get(kind_end) == Some(&b']') {
            pieces.push(&redacted[piece_start..start]);
            piece_start = kind_end + 1;
        }
    }
    let Some((first, middle)) = pieces.split_first() else {
        return redacted == source;
    };
    source
        .strip_prefix(*first)
        .and_then(|rest| rest.strip_suffix(&redacted[piece_start..]))
        .and_then(|rest| {
            middle.iter().try_fold(rest, |rest, piece| {
                Some(&rest[memchr::memmem::find(rest, piece)? + piece.len()..])
            })
        })
        .is_some()
}
