//! Checkpoints, which let a snapshot read only the new end of a log, and detect whether the part
//! before it has changed.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3Default;

use super::turn_builder::TurnBuilderState;
use crate::redact::Redactor;

/// A fingerprint samples the log in blocks of this size.
const SAMPLE_BLOCK_BYTES: u64 = 32 << 10;
const MAX_SAMPLE_BLOCKS: u64 = 128;

/// Everything that is needed to resume reading a log, and to check that resuming is safe.
#[derive(Clone, Serialize, Deserialize)]
pub struct Checkpoint {
    pub resume_point: ResumePoint,
    /// The position in the archived session of the turn that contains the resume point.
    pub turn_position: usize,
    /// The offset up to which the log was read and archived.
    pub read_until: u64,
    /// The result of [`fingerprint_log`] for the bytes up to `read_until`.
    pub fingerprint: u64,
    /// A hash of what else must not change: the session's tree, the reader's version and the
    /// settings.
    pub conditions_hash: u64,
    /// The archive has messages that the log no longer has.
    pub has_lost_turns: bool,
    /// The file stamp of each archived side file, by its name.
    pub side_file_stamps: BTreeMap<String, u64>,
}

/// The state of a read just before the record that starts the last turn part.
///
/// Reading from here builds that part again, so a resumed read gives the same result as a whole
/// one.
#[derive(Clone, Serialize, Deserialize)]
pub struct ResumePoint {
    /// The offset of that record in the log.
    pub offset: u64,
    pub reader_state: Vec<u8>,
    pub builder_state: TurnBuilderState,
    /// The number of parts of the last turn that come before this point.
    pub parts_before: usize,
}

impl Checkpoint {
    /// Returns false if the checkpoint holds a scrubbed string, such as the name of a model or a
    /// directory in the reader's state. The log is then read in full each time.
    pub fn may_be_saved(&self, redactor: &Redactor) -> bool {
        !redactor.has_scrub_rules()
            || postcard::to_stdvec(self).is_ok_and(|bytes| !redactor.holds_scrubbed_string(&bytes))
    }

    /// Returns whether reading `file` can resume from this checkpoint.
    pub fn is_valid_for(&self, file: &mut File, conditions_hash: u64) -> bool {
        let is_long_enough = file
            .metadata()
            .is_ok_and(|metadata| metadata.len() >= self.read_until);
        is_long_enough
            && self.conditions_hash == conditions_hash
            && fingerprint_log(file, self.read_until).is_ok_and(|found| found == self.fingerprint)
    }
}

/// Hashes a file's identity and its first `len` bytes. Beyond 4 MiB, it samples 4 MiB spread evenly
/// from the first byte to the last.
///
/// Agents rewrite a log by replacing the file, or in ways that move every later byte. Both change
/// the hash.
pub fn fingerprint_log(file: &mut File, len: u64) -> io::Result<u64> {
    let mut hasher = Xxh3Default::new();
    hasher.update(&crate::util::platform::file_id(&file.metadata()?).to_le_bytes());
    let block_count = len.div_ceil(SAMPLE_BLOCK_BYTES).min(MAX_SAMPLE_BLOCKS);
    let mut block = vec![0; SAMPLE_BLOCK_BYTES.min(len) as usize];
    for number in 0..block_count {
        let start = (len - block.len() as u64) * number / (block_count - 1).max(1);
        file.seek(SeekFrom::Start(start))?;
        file.read_exact(&mut block)?;
        hasher.update(&block);
    }
    Ok(hasher.digest())
}
