//! Compresses and decompresses the archive's objects with zstd. Each thread reuses its contexts,
//! because creating one costs more than compressing a small turn.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Read};

use anyhow::{Result, ensure};
use zstd::bulk::{Compressor, Decompressor};
use zstd::zstd_safe::{CParameter, DCtx, ResetDirective, get_frame_content_size};

use super::layout::MAX_OBJECT_BYTES;
use super::zstd_frame::{has_checksum, is_stored_frame, stored_frame};

/// Level 4 differs mainly for chunks of 128 to 256 kB, which it makes 5% smaller in 2.5 times as long.
const COMPRESSION_LEVEL: i32 = 3;
/// Larger input exceeds zstd's default window and uses long-distance matching. A record of that
/// size tends to repeat an image or a tool's output.
const LONG_MATCHING_THRESHOLD: usize = 2 << 20;

/// zstd decompresses a whole block at a time, so small blocks make reading one line cheaper.
/// Blocks of this compressed size take under 1% more space, and a tenth more time to write.
const SMALL_BLOCK_BYTES: u32 = 4 << 10;
/// Shorter input gains nothing from small blocks, because it would have too few of them.
const SMALL_BLOCKS_THRESHOLD: usize = 32 << 10;
/// This block size leaves the choice to zstd.
const DEFAULT_BLOCK_BYTES: u32 = 0;

/// Level 19 saves under 1% more, in twice the time.
const THOROUGH_LEVEL: i32 = 17;
/// This level is ten times as fast as [`THOROUGH_LEVEL`], and its output is 6% larger.
const MODERATE_LEVEL: i32 = 9;
/// For larger input, zstd's own choice for [`THOROUGH_LEVEL`] takes twice the memory of
/// [`THOROUGH_PARAMETERS`], and finds less.
const THOROUGH_TUNING_THRESHOLD: usize = 256 << 10;
const THOROUGH_PARAMETERS: [CParameter; 5] = [
    CParameter::HashLog(20),
    CParameter::ChainLog(22),
    CParameter::SearchLog(7),
    CParameter::TargetLength(128),
    CParameter::MinMatch(5),
];

/// How `deja gc` compresses an object that will not change again.
#[derive(Clone, Copy, PartialEq)]
pub enum FinalCompression {
    /// zstd only wraps the object, so that git can store it as a delta against another.
    Stored,
    Thorough,
    Moderate,
}

thread_local! {
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
    static STREAM_CONTEXT: RefCell<DCtx<'static>> = RefCell::default();
}

/// Compresses `plain` into one zstd frame.
pub fn compress(plain: &[u8]) -> Result<Vec<u8>> {
    compress_in_blocks(plain, DEFAULT_BLOCK_BYTES)
}

/// Does what [`compress`] does, in a way that makes [`decompress_lines`] faster.
pub fn compress_lines(plain: &[u8]) -> Result<Vec<u8>> {
    match plain.len() > SMALL_BLOCKS_THRESHOLD {
        true => compress_in_blocks(plain, SMALL_BLOCK_BYTES),
        false => compress(plain),
    }
}

/// Input that uses long-distance matching ignores `block_bytes`.
fn compress_in_blocks(plain: &[u8], block_bytes: u32) -> Result<Vec<u8>> {
    if plain.len() > LONG_MATCHING_THRESHOLD {
        let mut compressor = Compressor::new(COMPRESSION_LEVEL)?;
        compressor.set_parameter(CParameter::EnableLongDistanceMatching(true))?;
        return Ok(compressor.compress(plain)?);
    }
    COMPRESSOR.with_borrow_mut(|compressor| {
        compressor.set_compression_level(COMPRESSION_LEVEL)?;
        compressor.set_parameter(CParameter::TargetCBlockSize(block_bytes))?;
        Ok(compressor.compress(plain)?)
    })
}

/// Compresses `plain` into one zstd frame that [`is_final`] recognises.
pub fn compress_finally(plain: &[u8], compression: FinalCompression) -> Result<Vec<u8>> {
    if compression == FinalCompression::Stored
        && let Some(frame) = stored_frame(plain)
    {
        return Ok(frame);
    }
    let is_moderate = compression == FinalCompression::Moderate;
    let mut compressor = Compressor::new(match is_moderate {
        true => MODERATE_LEVEL,
        false => THOROUGH_LEVEL,
    })?;
    compressor.set_parameter(CParameter::ChecksumFlag(true))?;
    if plain.len() > THOROUGH_TUNING_THRESHOLD {
        compressor.set_parameter(CParameter::EnableLongDistanceMatching(true))?;
        for parameter in THOROUGH_PARAMETERS.into_iter().filter(|_| !is_moderate) {
            compressor.set_parameter(parameter)?;
        }
    }
    Ok(compressor.compress(plain)?)
}

/// Returns whether [`compress_finally`] made this frame. The mark is in the frame itself, so it
/// survives a sync, a repair and the loss of every cache.
pub fn is_final(frame: &[u8]) -> bool {
    has_checksum(frame) || is_stored_frame(frame)
}

/// Returns the size of a frame's content, if its header gives that.
pub fn decompressed_size(frame: &[u8]) -> Option<u64> {
    get_frame_content_size(frame).ok().flatten()
}

/// Decompresses an object. It fails if the result would exceed [`MAX_OBJECT_BYTES`].
pub fn decompress(compressed: &[u8]) -> Result<Vec<u8>> {
    if let Some(size) = decompressed_size(compressed)
        && size <= MAX_OBJECT_BYTES as u64
    {
        return Ok(DECOMPRESSOR.with_borrow_mut(|zstd| zstd.decompress(compressed, size as usize))?);
    }
    // Another program may have compressed it as a stream, which omits the size.
    let mut plain = Vec::new();
    let decoder = zstd::Decoder::with_buffer(compressed)?;
    decoder
        .take(MAX_OBJECT_BYTES as u64 + 1)
        .read_to_end(&mut plain)?;
    let limit = MAX_OBJECT_BYTES >> 20;
    ensure!(
        plain.len() <= MAX_OBJECT_BYTES,
        "it is larger than {limit} MiB"
    );
    Ok(plain)
}

/// Returns the lines of an object that have these numbers, which count from 0 and must ascend.
/// Decompression stops after the last of them. A line that the object lacks is empty.
pub fn decompress_lines(compressed: &[u8], line_numbers: &[usize]) -> Result<Vec<Vec<u8>>> {
    STREAM_CONTEXT.with_borrow_mut(|context| {
        let reset = context.reset(ResetDirective::SessionOnly);
        ensure!(reset.is_ok(), "cannot reset zstd");
        let plain = zstd::Decoder::with_context(compressed, context).take(MAX_OBJECT_BYTES as u64);
        let mut plain = BufReader::new(plain);
        let (mut lines, mut next_number) = (Vec::new(), 0);
        for &number in line_numbers {
            for _ in next_number..number {
                plain.skip_until(b'\n')?;
            }
            let mut line = Vec::new();
            plain.read_until(b'\n', &mut line)?;
            lines.push(line);
            next_number = number + 1;
        }
        Ok(lines)
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(16))]

        #[test]
        fn any_lines_of_an_object_are_read_back(
            line_count in 1..2000_usize,
            picks in prop::collection::vec(any::<prop::sample::Index>(), 1..4),
        ) {
            let line = |number: usize| format!("{} said\n", blake3::hash(&number.to_le_bytes()));
            let plain: String = (0..line_count).map(line).collect();
            let numbers: BTreeSet<_> = picks.iter().map(|pick| pick.index(line_count)).collect();
            let numbers = Vec::from_iter(numbers);
            let expected = Vec::from_iter(numbers.iter().map(|&number| line(number).into_bytes()));

            let compressed = compress_lines(plain.as_bytes()).unwrap();
            prop_assert_eq!(decompress_lines(&compressed, &numbers).unwrap(), expected);
            prop_assert!(decompress(&compressed).unwrap() == plain.as_bytes());
            prop_assert!(!is_final(&compressed));
        }
    }
}
