//! What deja keeps of a string that the user has removed with `deja scrub`. The string itself is
//! never stored, so it is recognised by its length and its hashes.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::matches::MARKER_PREFIX;

/// The kind in the marker that replaces a scrubbed string.
pub(super) const SCRUBBED_KIND: &str = "scrubbed";
/// A shorter string would match ordinary words, and could be guessed from its fingerprint.
const MIN_SCRUB_BYTES: usize = 8;
pub const MAX_SCRUB_BYTES: usize = 64 << 10;

/// An anchor is a hash of this many bytes, which every scrubbed string has.
pub(super) const ANCHOR_BYTES: usize = MIN_SCRUB_BYTES;
/// An anchor is lossy on purpose, so that it says little about its bytes.
pub(super) const ANCHOR_BITS: u32 = 12;
/// A shorter string gets no second anchor. It is cheap to check, and may be a weak password.
const MIN_BYTES_FOR_TAIL: usize = 24;

/// Identifies a scrubbed string without revealing it. This is the content of a scrub rule in the
/// catalog.
#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
pub struct ScrubFingerprint {
    /// The string's length in bytes.
    length: std::num::NonZeroU32,
    salt: String,
    /// The top 32 bits of the string's rolling hash. They pick out the few places in a text where
    /// `hash` is worth computing.
    rolling: u32,
    /// The BLAKE3 hash of the salt and the string, in hex.
    hash: String,
    /// The anchors are stored apart from the rule, whose encoding never changes. Without them, the
    /// rule costs a pass of its own over every text.
    #[serde(skip)]
    pub anchors: Option<ScrubAnchors>,
}

/// Short hashes of the ends of a scrubbed string. They have no salt, so one pass over a text finds
/// the places where any of the scrubbed strings could be.
#[derive(Clone, Copy, Debug, PartialEq, Hash, Serialize, Deserialize)]
pub struct ScrubAnchors {
    /// The anchor of the string's first bytes.
    pub(super) head: u16,
    /// The anchor of its last bytes, if the string is long.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) tail: Option<u16>,
}

impl ScrubAnchors {
    fn of(secret: &[u8]) -> Option<Self> {
        let tail = secret
            .last_chunk()
            .filter(|_| secret.len() >= MIN_BYTES_FOR_TAIL);
        Some(Self {
            head: anchor(secret.first_chunk()?),
            tail: tail.map(anchor),
        })
    }
}

/// Hashes a few bytes with one multiplication. The formula is part of the archive's format.
pub(super) fn anchor(bytes: &[u8; ANCHOR_BYTES]) -> u16 {
    let product = u64::from_le_bytes(*bytes).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (product >> (u64::BITS - ANCHOR_BITS)) as u16
}

impl ScrubFingerprint {
    /// Makes a fingerprint with a new random salt. Fails if the string is too short or too long, or
    /// overlaps deja's own marker.
    pub fn from_secret(secret: &str) -> Result<Self> {
        let bytes = secret.as_bytes();
        ensure!(
            bytes.len() >= MIN_SCRUB_BYTES,
            "a string to scrub needs at least {MIN_SCRUB_BYTES} bytes"
        );
        ensure!(
            bytes.len() <= MAX_SCRUB_BYTES,
            "a string to scrub can have at most {} KiB",
            MAX_SCRUB_BYTES >> 10
        );
        let is_marker = format!("{MARKER_PREFIX}{SCRUBBED_KIND}]").contains(secret)
            || secret.contains(MARKER_PREFIX);
        ensure!(
            !is_marker,
            "that is deja's mark for what it has removed, not a secret"
        );
        let mut fingerprint = Self {
            length: u32::try_from(bytes.len())?.try_into()?,
            salt: uuid::Uuid::new_v4().simple().to_string(),
            rolling: 0,
            hash: String::new(),
            anchors: ScrubAnchors::of(bytes),
        };
        fingerprint.rolling = top_half(rolling_hash(bytes, fingerprint.rolling_base()));
        fingerprint.hash = fingerprint.salted_hash(bytes);
        Ok(fingerprint)
    }

    /// Returns the name of this scrub rule in the catalog.
    pub fn id(&self) -> String {
        blake3::hash(self.hash.as_bytes()).to_hex()[..16].to_owned()
    }

    /// Returns whether `text` is exactly the scrubbed string.
    pub fn matches(&self, text: &str) -> bool {
        text.len() == self.length() && self.salted_hash(text.as_bytes()) == self.hash
    }

    pub(super) fn length(&self) -> usize {
        self.length.get() as usize
    }

    /// Returns whether `window`, which has this rolling hash, is the scrubbed string.
    pub(super) fn matches_window(&self, window: &[u8], rolling_hash: u64) -> bool {
        top_half(rolling_hash) == self.rolling && self.salted_hash(window) == self.hash
    }

    fn salted_hash(&self, bytes: &[u8]) -> String {
        let mut hasher = blake3::Hasher::new();
        hasher
            .update(self.salt.as_bytes())
            .update(bytes)
            .finalize()
            .to_string()
    }

    /// Returns the multiplier of the rolling hash, which is an odd number derived from the salt.
    pub(super) fn rolling_base(&self) -> u64 {
        let hash = blake3::hash(self.salt.as_bytes());
        u64::from_le_bytes(std::array::from_fn(|index| hash.as_bytes()[index])) | 1
    }
}

/// Computes a polynomial hash that can be updated cheaply as a window slides over a text.
pub(super) fn rolling_hash(bytes: &[u8], base: u64) -> u64 {
    bytes.iter().fold(0, |hash, &byte| {
        hash.wrapping_add(byte.into()).wrapping_mul(base)
    })
}

fn top_half(hash: u64) -> u32 {
    (hash >> 32) as u32
}
