//! Writes a git pack and its index.
//!
//! gix can index a pack only by inflating and hashing it again. Every id is already known here, so
//! the index is written directly.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use gix::objs::Kind;
use gix::odb::pack::data::entry::Header;
use gix::odb::pack::data::{Version, header};
use gix::zlib::Compression;
use gix::zlib::stream::deflate;
use tempfile::NamedTempFile;

use super::Oid;
use super::deflate::append_deflated;
use super::repo::SHA1;
use crate::archive::zstd_frame::{is_stored_frame, is_zstd_frame};
use crate::util::files;

/// Git gives unfinished packs this prefix, so it ignores deja's unfinished packs too.
pub const TEMP_PACK_PREFIX: &str = "tmp_pack_";
const AGE_MAGIC: &[u8] = b"age-encryption";
/// For a smaller object, setting up the compressor costs more than it saves.
const MIN_DEFLATED_BYTES: usize = 100;
/// A tree has mostly hashes, so one with a few entries does not shrink.
const MIN_DEFLATED_TREE_BYTES: usize = 300;
const ZLIB_HEADER: [u8; 2] = [0x78, 0x01];
const WRITE_BUFFER_BYTES: usize = 256 << 10;

/// Returns whether the bytes are already compressed or encrypted, and so would not shrink.
pub(super) fn is_incompressible(bytes: &[u8]) -> bool {
    (is_zstd_frame(bytes) && !is_stored_frame(bytes)) || bytes.starts_with(AGE_MAGIC)
}

/// Encodes an object or a delta as a pack entry: a header followed by a zlib stream.
pub fn encode_pack_entry(header: Header, bytes: &[u8]) -> Result<Vec<u8>> {
    // Later repacks copy a stored frame's entry as it is, so this is its only chance to shrink.
    if is_stored_frame(bytes) {
        return encode_smallest_pack_entry(header, bytes);
    }
    let mut entry = start_entry(header, bytes)?;
    let min_deflated_bytes = match header {
        Header::Tree => MIN_DEFLATED_TREE_BYTES,
        _ => MIN_DEFLATED_BYTES,
    };
    if is_incompressible(bytes) || bytes.len() < min_deflated_bytes {
        append_uncompressed_zlib(bytes, &mut entry);
        return Ok(entry);
    }
    append_deflated(bytes, &mut entry)?;
    Ok(entry)
}

/// Does what [`encode_pack_entry`] does, for the least space rather than the least time.
pub(super) fn encode_smallest_pack_entry(header: Header, bytes: &[u8]) -> Result<Vec<u8>> {
    let mut writer = deflate::Write::new(start_entry(header, bytes)?, Compression::BEST);
    writer.write_all(bytes)?;
    writer.flush()?;
    Ok(writer.into_inner())
}

/// Returns the space that `bytes` takes in a pack when git compresses it.
pub fn deflated_size(bytes: &[u8]) -> Result<usize> {
    let mut deflated = Vec::new();
    append_deflated(bytes, &mut deflated)?;
    Ok(deflated.len())
}

fn start_entry(header: Header, bytes: &[u8]) -> Result<Vec<u8>> {
    let mut entry = Vec::with_capacity(bytes.len() + 64);
    header.write_to(bytes.len() as u64, &mut entry)?;
    Ok(entry)
}

/// Appends a zlib stream of uncompressed blocks (RFC 1950 and 1951).
fn append_uncompressed_zlib(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend(ZLIB_HEADER);
    let mut rest = bytes;
    loop {
        let len = u16::try_from(rest.len()).unwrap_or(u16::MAX);
        let (block, after) = rest.split_at(len.into());
        let is_final_block = after.is_empty();
        out.push(is_final_block.into());
        out.extend(len.to_le_bytes());
        out.extend((!len).to_le_bytes());
        out.extend(block);
        rest = after;
        if rest.is_empty() {
            break;
        }
    }
    out.extend(zlib_rs::adler32::adler32(1, bytes).to_be_bytes());
}

/// What a pack's index records about one object.
struct PackIndexEntry {
    oid: Oid,
    offset: u64,
    crc: u32,
}

/// Writes a pack to a temporary file, and moves it into place with its index when finished.
pub struct PackWriter {
    folder: PathBuf,
    temp: NamedTempFile,
    file: BufWriter<std::fs::File>,
    hasher: gix::hash::Hasher,
    offset: u64,
    index_entries: Vec<PackIndexEntry>,
}

impl PackWriter {
    /// Starts a pack in `folder`. Exactly `count` entries must be added to it.
    pub fn new(folder: &Path, count: usize) -> Result<Self> {
        let temp = NamedTempFile::with_prefix_in(TEMP_PACK_PREFIX, folder)?;
        let mut writer = Self {
            folder: folder.to_owned(),
            file: BufWriter::with_capacity(WRITE_BUFFER_BYTES, temp.as_file().try_clone()?),
            temp,
            hasher: gix::hash::hasher(SHA1),
            offset: 0,
            index_entries: Vec::with_capacity(count),
        };
        writer.write(&header::encode(Version::V2, count.try_into()?))?;
        Ok(writer)
    }

    /// Returns the offset at which the next entry will start.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Appends an entry that [`encode_pack_entry`] made.
    pub fn add_entry(&mut self, oid: Oid, entry: &[u8]) -> Result<()> {
        self.index_entries.push(PackIndexEntry {
            oid,
            offset: self.offset,
            crc: crc32fast::hash(entry),
        });
        self.write(entry)
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.hasher.update(bytes);
        self.offset += bytes.len() as u64;
        Ok(self.file.write_all(bytes)?)
    }

    /// Moves the pack and then its index into place, and returns the pack's path.
    pub fn finish(mut self) -> Result<PathBuf> {
        let checksum = self.hasher.try_finalize()?;
        self.file.write_all(checksum.as_bytes())?;
        self.file.flush()?;
        let mut index = NamedTempFile::with_prefix_in(TEMP_PACK_PREFIX, &self.folder)?;
        let bytes = encode_index(self.index_entries, checksum)?;
        index.as_file_mut().write_all(&bytes)?;

        let path = self.folder.join(format!("pack-{checksum}.pack"));
        files::persist_durably(self.temp, &path)?;
        files::persist_durably(index, &path.with_extension("idx"))?;
        Ok(path)
    }
}

/// Encodes a pack index of version 2, as `gitformat-pack` describes it.
fn encode_index(mut entries: Vec<PackIndexEntry>, pack_checksum: Oid) -> Result<Vec<u8>> {
    /// An offset with this bit set is a position in the table of 64-bit offsets.
    const LARGE_OFFSET_FLAG: u32 = 1 << 31;
    entries.sort_unstable_by_key(|object| object.oid);
    let mut out = b"\xfftOc\0\0\0\x02".to_vec();
    // The fan-out table counts the objects whose id starts with each byte or a lower one.
    for byte in 0..=u8::MAX {
        let count = entries.partition_point(|object| object.oid.first_byte() <= byte);
        out.extend(u32::try_from(count)?.to_be_bytes());
    }
    out.extend(entries.iter().flat_map(|object| object.oid.as_bytes()));
    out.extend(entries.iter().flat_map(|object| object.crc.to_be_bytes()));
    let mut large_offsets = Vec::new();
    for object in &entries {
        let encoded_offset = match u32::try_from(object.offset) {
            Ok(offset) if offset < LARGE_OFFSET_FLAG => offset,
            _ => {
                large_offsets.push(object.offset);
                LARGE_OFFSET_FLAG | u32::try_from(large_offsets.len() - 1)?
            }
        };
        out.extend(encoded_offset.to_be_bytes());
    }
    out.extend(large_offsets.into_iter().flat_map(u64::to_be_bytes));
    out.extend(pack_checksum.as_bytes());
    let mut hasher = gix::hash::hasher(SHA1);
    hasher.update(&out);
    out.extend(hasher.try_finalize()?.as_bytes());
    Ok(out)
}

/// Returns the header of a pack entry that holds a whole object rather than a delta.
pub(super) fn pack_entry_header(kind: Kind) -> Header {
    match kind {
        Kind::Tree => Header::Tree,
        Kind::Blob => Header::Blob,
        Kind::Commit => Header::Commit,
        Kind::Tag => Header::Tag,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn offsets_beyond_two_gigabytes_are_read_back() {
        let offsets = [12, (1 << 31) - 1, 1 << 31, 5 << 32];
        let oid = |n: usize| Oid::from([200 - 60 * n as u8; 20]);
        let entries = offsets
            .iter()
            .enumerate()
            .map(|(n, &offset)| PackIndexEntry {
                oid: oid(n),
                offset,
                crc: 0,
            });
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, encode_index(entries.collect(), oid(0)).unwrap()).unwrap();

        let index = gix::odb::pack::index::File::at(file.path(), SHA1).unwrap();
        let found = [0, 1, 2, 3].map(|n| index.pack_offset_at_index(index.lookup(oid(n)).unwrap()));
        assert_eq!(found, offsets);
    }
}
