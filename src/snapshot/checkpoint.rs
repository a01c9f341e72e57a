//! Where reading a log can go on, and the proof that what lies before has not changed.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3Default;

use super::log::ResumePoint;

const SAMPLE_BLOCK_BYTES: u64 = 32 << 10;
const MAX_SAMPLE_BLOCKS: u64 = 128;

#[derive(Clone, Serialize, Deserialize)]
pub struct Checkpoint {
    #[serde(rename = "cut")]
    pub resume_point: ResumePoint,
    /// The position in the archive of the turn that the cut belongs to.
    #[serde(rename = "turn")]
    pub turn_position: usize,
    pub read_until: u64,
    pub fingerprint: u64,
    /// All that must be as it was: the session's tree, the reader's version, the settings.
    #[serde(rename = "conditions")]
    pub conditions_hash: u64,
    #[serde(rename = "source_lost_turns")]
    pub has_lost_turns: bool,
    /// The stamps of the side files that are archived.
    #[serde(rename = "side_files")]
    pub side_file_stamps: BTreeMap<String, u64>,
}

impl Checkpoint {
    pub fn is_valid_for(&self, file: &mut File, conditions: u64) -> bool {
        let long_enough = file.metadata().is_ok_and(|m| m.len() >= self.read_until);
        long_enough
            && self.conditions_hash == conditions
            && fingerprint_log(file, self.read_until).is_ok_and(|found| found == self.fingerprint)
    }
}

/// Covers the file's identity and its first `len` bytes: all of them up to 4 MiB, and beyond that
/// 4 MiB spread evenly from the first byte to the last. Agents rewrite a log by replacing it, or
/// in ways that move every later byte, and either shows here.
pub fn fingerprint_log(file: &mut File, len: u64) -> io::Result<u64> {
    let mut hasher = Xxh3Default::new();
    hasher.update(&crate::util::platform::file_id(&file.metadata()?).to_le_bytes());
    let blocks = len.div_ceil(SAMPLE_BLOCK_BYTES).min(MAX_SAMPLE_BLOCKS);
    let mut block = vec![0; SAMPLE_BLOCK_BYTES.min(len) as usize];
    for number in 0..blocks {
        let start = (len - block.len() as u64) * number / (blocks - 1).max(1);
        file.seek(SeekFrom::Start(start))?;
        file.read_exact(&mut block)?;
        hasher.update(&block);
    }
    Ok(hasher.digest())
}
