//! The checksums and commit ids that the hub gives. Both become file names, so both are validated.

use std::fmt;
use std::io::{self, Read};
use std::path::Path;

use sha2::{Digest, Sha256};

use crate::util::files;
use crate::util::text::to_hex;

const SHA1_HEX_LENGTH: usize = 40;
const SHA256_HEX_LENGTH: usize = 64;
const READ_BUFFER_BYTES: usize = 256 << 10;

fn is_hex_of_length(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// The id of a commit in a model's repository.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommitId(String);

impl CommitId {
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        is_hex_of_length(text, SHA1_HEX_LENGTH).then(|| Self(text.to_owned()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// The checksum of a file, in lower-case hexadecimal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Checksum {
    /// The hub keeps a small file in git, and gives its object id.
    GitBlob(String),
    /// The hub keeps a large file apart, and gives the hash of its content.
    Sha256(String),
}

impl Checksum {
    /// Parses the value of an `ETag` header, or the name of a blob in the cache.
    pub fn parse(text: &str) -> Option<Self> {
        let hex = text.trim_start_matches("W/").trim_matches('"');
        let hex = hex.to_ascii_lowercase();
        if is_hex_of_length(&hex, SHA1_HEX_LENGTH) {
            return Some(Self::GitBlob(hex));
        }
        is_hex_of_length(&hex, SHA256_HEX_LENGTH).then_some(Self::Sha256(hex))
    }

    /// Returns whether the file can be read and has this checksum.
    pub fn matches_file(&self, path: &Path) -> bool {
        let actual = match self {
            Self::GitBlob(_) => Self::git_blob_of(path),
            Self::Sha256(_) => Self::sha256_of(path),
        };
        actual.is_ok_and(|actual| actual == *self)
    }

    pub fn git_blob_of(path: &Path) -> io::Result<Self> {
        let mut hasher = gix::hash::hasher(gix::hash::Kind::Sha1);
        hasher.update(format!("blob {}\0", path.metadata()?.len()).as_bytes());
        for_each_chunk(path, |chunk| hasher.update(chunk))?;
        let id = hasher.try_finalize().map_err(io::Error::other)?;
        Ok(Self::GitBlob(id.to_string()))
    }

    pub fn sha256_of(path: &Path) -> io::Result<Self> {
        let mut hasher = Sha256::new();
        for_each_chunk(path, |chunk| hasher.update(chunk))?;
        Ok(Self::Sha256(to_hex(&hasher.finalize())))
    }
}

impl fmt::Display for Checksum {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (Self::GitBlob(hex) | Self::Sha256(hex)) = self;
        f.write_str(hex)
    }
}

fn for_each_chunk(path: &Path, mut consume: impl FnMut(&[u8])) -> io::Result<()> {
    let mut file = files::open(path)?;
    let mut buffer = vec![0; READ_BUFFER_BYTES];
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(()),
            length => consume(&buffer[..length]),
        }
    }
}
