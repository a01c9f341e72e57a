//! Reads and writes the headers of zstd frames (RFC 8878), which show how an object was compressed.

const MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
/// This bit of the frame's descriptor says that it ends with a checksum.
const CHECKSUM_FLAG: u8 = 1 << 2;
/// The descriptor of a frame that is a single segment and gives its size in four bytes.
const STORED_DESCRIPTOR: u8 = 0b1010_0000;
const STORED_HEADER_BYTES: usize = 12;
/// A stored frame has one block, which can hold this much.
pub const MAX_STORED_BYTES: usize = 128 << 10;

pub fn is_zstd_frame(bytes: &[u8]) -> bool {
    bytes.starts_with(&MAGIC)
}

pub fn has_checksum(frame: &[u8]) -> bool {
    let descriptor = frame.get(MAGIC.len());
    descriptor.is_some_and(|descriptor| descriptor & CHECKSUM_FLAG != 0)
}

/// Returns a frame that holds `plain` uncompressed, so that git can compress it and find what it has
/// in common with other objects. It returns `None` if `plain` is too long.
pub fn stored_frame(plain: &[u8]) -> Option<Vec<u8>> {
    Some([&stored_header(plain.len())?[..], plain].concat())
}

/// Returns whether `bytes` is a frame that [`stored_frame`] made.
pub fn is_stored_frame(bytes: &[u8]) -> bool {
    let length = bytes.len().checked_sub(STORED_HEADER_BYTES);
    let header = length.and_then(stored_header);
    header.is_some_and(|header| bytes.starts_with(&header))
}

fn stored_header(length: usize) -> Option<[u8; STORED_HEADER_BYTES]> {
    let length = (length <= MAX_STORED_BYTES).then_some(length as u32)?;
    let last_raw_block = length << 3 | 1;
    let mut header = [0; STORED_HEADER_BYTES];
    header[..4].copy_from_slice(&MAGIC);
    header[4] = STORED_DESCRIPTOR;
    header[5..9].copy_from_slice(&length.to_le_bytes());
    header[9..].copy_from_slice(&last_raw_block.to_le_bytes()[..3]);
    Some(header)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::archive::compress::{compress, decompress, decompress_lines};

    #[test]
    fn zstd_reads_a_stored_frame_of_any_allowed_length() {
        for length in [0, 1, 255, 256, 70_000, MAX_STORED_BYTES] {
            let plain = vec![b'a'; length];
            let frame = stored_frame(&plain).unwrap();
            assert_eq!(decompress(&frame).unwrap(), plain);
            assert_eq!(decompress_lines(&frame, &[0]).unwrap(), [&plain[..]]);
            assert!(is_stored_frame(&frame));
            let compressed = compress(&plain).unwrap();
            assert!(!is_stored_frame(&compressed) && !has_checksum(&compressed));
        }
        assert_eq!(stored_frame(&vec![0; MAX_STORED_BYTES + 1]), None);
    }
}
