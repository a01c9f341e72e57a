//! The names and records of format 1. `docs/format.md` describes the same in prose.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use super::git::Oid;
use crate::model::{TokenUsage, TurnFlags, UnknownFields, is_default};

pub const FORMAT_VERSION: u32 = 1;
/// Trees are rewritten whole, so small folders keep a growing session's commits small.
pub const ENTRIES_PER_FOLDER: usize = 32;
/// No object's plain text is larger. It bounds what reading an untrusted one can cost.
pub const MAX_OBJECT_BYTES: usize = 256 << 20;

const ESCAPED_BYTES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// Makes any id or file name one harmless tree entry.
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

pub fn numbered_folder_name(number: usize) -> String {
    format!("{number:04}")
}

/// A compressed object: the hash of its plain text, and where git keeps it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ContentRef {
    pub hash: blake3::Hash,
    pub oid: Oid,
}

/// A run of a turn's messages, stored as one object.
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Turn<P = TurnPart> {
    /// Stays the same while the turn grows or is read again.
    pub key: String,
    /// The version of the reader that reconstructed it.
    #[serde(rename = "reader")]
    pub reader_version: u32,
    pub parts: Vec<P>,
    #[serde(flatten)]
    pub flags: TurnFlags,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

impl Turn {
    pub fn part_containing(&self, mut position: usize) -> Option<&TurnPart> {
        self.parts.iter().find(|part| {
            position
                .checked_sub(part.message_count as usize)
                .map(|later| position = later)
                .is_none()
        })
    }

    pub fn message_count(&self) -> usize {
        self.parts
            .iter()
            .map(|part| part.message_count as usize)
            .sum()
    }
}

impl<P> Turn<P> {
    pub fn with_parts<Q>(&self, parts: Vec<Q>) -> Turn<Q> {
        Turn {
            key: self.key.clone(),
            reader_version: self.reader_version,
            parts,
            flags: self.flags,
            unknown: self.unknown.clone(),
        }
    }
}

/// A part as `list.json` names it.
#[derive(Serialize, Deserialize)]
pub struct ListedPart {
    pub hash: String,
    #[serde(rename = "messages")]
    pub message_count: u32,
}

/// `rebuilt.json`: this copy began as turns that deja wrote into the agent's store.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RebuildInfo {
    /// How many archived turns it was made from. They are its first.
    #[serde(rename = "base")]
    pub base_turns: usize,
    /// How many messages the written log gave under each turn's key. Reading it skips those.
    #[serde(rename = "written")]
    pub written_messages: BTreeMap<String, usize>,
    /// Where the agent resumes it.
    pub directory: String,
    /// What the first turns used, of which the written log says nothing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tokens: BTreeMap<String, TokenUsage>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// A stretch of one of the agent's own files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NativeChunk {
    /// Its end in the source file, before redaction changed any length.
    pub end_offset: u64,
    pub content: ContentRef,
}

impl NativeChunk {
    pub fn file_name(&self) -> String {
        format!("{:012}-{}.zst", self.end_offset, self.content.hash)
    }

    pub fn from_file_name(file_name: &str, oid: Oid) -> Option<Self> {
        let (end, hash) = file_name.strip_suffix(".zst")?.split_once('-')?;
        let hash = hash.parse().ok()?;
        Some(Self {
            end_offset: end.parse().ok()?,
            content: ContentRef { hash, oid },
        })
    }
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
