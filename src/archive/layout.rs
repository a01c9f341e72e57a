//! The file names and records of the archive's format, which `docs/reference/archive-format.md` describes.

use std::collections::BTreeMap;

use anyhow::Result;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use super::git::Oid;
use crate::model::{SessionKey, TokenUsage, TurnFlags, UnknownFields, is_default};

/// The version of the format that this deja writes, and the highest that it reads.
pub const FORMAT_VERSION: u32 = 1;
/// Each numbered folder holds this many turns or chunks. Git rewrites a tree whole, so small
/// folders keep a growing session's commits small.
pub const ENTRIES_PER_FOLDER: usize = 32;
/// No object is larger than this once decompressed. The limit bounds the cost of reading an
/// untrusted object.
pub const MAX_OBJECT_BYTES: usize = 256 << 20;

const ESCAPED_BYTES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// Percent-encodes an id or a file name so that it is safe as the name of one tree entry.
pub fn escape_name(name: &str) -> String {
    let escaped = utf8_percent_encode(name, ESCAPED_BYTES).to_string();
    match escaped.strip_prefix('.') {
        Some(rest) => format!("%2E{rest}"),
        None => escaped,
    }
}

pub fn unescape_name(entry: &str) -> String {
    percent_decode_str(entry).decode_utf8_lossy().into_owned()
}

/// Returns the name of a folder of turns or chunks, such as `0003`.
pub fn numbered_folder_name(number: usize) -> String {
    format!("{number:04}")
}

/// Returns a session's `<agent>/<bucket>/<id>` path. The bucket is one byte of the id's hash, and
/// keeps folders small.
pub fn bucketed_path(key: &SessionKey) -> String {
    let bucket = blake3::hash(key.id.as_bytes()).as_bytes()[0];
    let (agent, id) = (escape_name(&key.agent), escape_name(&key.id));
    format!("{agent}/{bucket:02x}/{id}")
}

/// A reference to a zstd-compressed object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ContentRef {
    /// The hash of the uncompressed bytes, which is part of the object's file name.
    pub hash: blake3::Hash,
    /// The id of the git blob that holds the compressed bytes.
    pub oid: Oid,
}

/// Consecutive messages of a turn, stored as one object of JSON lines. A long turn has several
/// parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TurnPart {
    pub content: ContentRef,
    pub message_count: u32,
}

impl TurnPart {
    pub fn file_name(hash: &impl std::fmt::Display) -> String {
        format!("{hash}.zst")
    }
}

/// One prompt and everything that follows it. `P` is [`ListedPart`] when the turn is read from or
/// written to `list.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Turn<P = TurnPart> {
    /// The key matches versions of a turn. It stays the same when the turn grows or is read again,
    /// and need not be unique.
    pub key: String,
    /// The version of the agent's reader that produced the turn.
    #[serde(rename = "reader")]
    pub reader_version: u32,
    pub parts: Vec<P>,
    #[serde(flatten)]
    pub flags: TurnFlags,
    /// The number of leading messages that deja found to be copies, although the agent did not mark
    /// them. If that is all of them, the turn is also inherited.
    #[serde(default, skip_serializing_if = "is_default")]
    #[serde(rename = "copied")]
    pub copied_messages: usize,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

impl Turn {
    /// Returns the part that holds the turn's message at `position`.
    pub fn part_containing(&self, position: usize) -> Option<&TurnPart> {
        let mut part_end = 0;
        self.parts.iter().find(|part| {
            part_end += part.message_count as usize;
            position < part_end
        })
    }

    pub fn message_count(&self) -> usize {
        self.parts
            .iter()
            .map(|part| part.message_count as usize)
            .sum()
    }

    /// Returns the number of leading messages that came from another session.
    pub fn inherited_message_count(&self) -> usize {
        if self.flags.is_inherited {
            self.message_count()
        } else {
            self.copied_messages.min(self.message_count())
        }
    }

    /// Records that the first `count` messages are copies of another session's.
    pub fn mark_copied(&mut self, count: usize) {
        self.copied_messages = count;
        self.flags.is_inherited |= count > 0 && count >= self.message_count();
    }
}

impl<P> Turn<P> {
    /// Returns a copy of this turn that has other parts.
    pub fn with_parts<Q>(&self, parts: Vec<Q>) -> Turn<Q> {
        Turn {
            key: self.key.clone(),
            reader_version: self.reader_version,
            parts,
            flags: self.flags,
            copied_messages: self.copied_messages,
            unknown: self.unknown.clone(),
        }
    }
}

/// A [`TurnPart`] as it is written in `list.json`, without its git object id.
#[derive(Serialize, Deserialize)]
pub struct ListedPart {
    pub hash: String,
    #[serde(rename = "messages")]
    pub message_count: u32,
}

/// The contents of `rebuilt.json`. A copy has this file if deja wrote archived turns into the
/// agent's store so that the session could be resumed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RebuildInfo {
    /// The number of archived turns that the copy was rebuilt from. They are its first turns.
    #[serde(rename = "base")]
    pub base_turns: usize,
    /// The number of messages in the log that deja wrote, by turn key. A snapshot skips those
    /// messages.
    #[serde(rename = "written")]
    pub written_messages: BTreeMap<String, usize>,
    /// The directory in which the agent resumes the session.
    pub directory: String,
    /// The token limit that the log was fitted to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_tokens: Option<usize>,
    /// The token usage of the base turns, which the log that deja wrote does not record.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tokens: BTreeMap<String, TokenUsage>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// A range of bytes from one of the agent's own files, stored as one object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NativeChunk {
    /// The offset in the agent's file at which the chunk ends. Redaction does not affect it.
    pub end_offset: u64,
    pub content: ContentRef,
}

impl NativeChunk {
    pub fn file_name(&self) -> String {
        format!("{:012}-{}.zst", self.end_offset, self.content.hash)
    }

    /// Parses a name that [`Self::file_name`] made.
    pub fn from_file_name(file_name: &str, oid: Oid) -> Option<Self> {
        let (end, hash) = file_name.strip_suffix(".zst")?.split_once('-')?;
        let hash = hash.parse().ok()?;
        Some(Self {
            end_offset: end.parse().ok()?,
            content: ContentRef { hash, oid },
        })
    }
}

/// Serialises a record the way the archive stores it: indented, with a final newline.
pub fn to_pretty_json(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(value)? + "\n")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn names_that_git_treats_specially_are_escaped() {
        assert_eq!(escape_name(".git"), "%2Egit");
        assert_eq!(escape_name(".."), "%2E.");
        assert_eq!(escape_name("git~1"), "git%7E1");
        assert_eq!(escape_name("a/b\\c:d"), "a%2Fb%5Cc%3Ad");
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn escaping_is_reversible_and_safe(name in any::<String>()) {
            let entry = escape_name(&name);
            prop_assert!(entry.bytes().all(|b| b.is_ascii_alphanumeric() || b"%-_.".contains(&b)));
            prop_assert!(!entry.starts_with('.'));
            prop_assert_eq!(unescape_name(&entry), name);
        }
    }
}
