//! Compresses and decompresses the archive's objects with zstd. Each thread reuses its contexts,
//! because creating one costs more than compressing a small turn.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Read};

use anyhow::{Result, ensure};
use zstd::bulk::{Compressor, Decompressor};
use zstd::zstd_safe::{CParameter, DCtx, ResetDirective, get_frame_content_size};

use super::layout::MAX_OBJECT_BYTES;

/// Level 4 differs mainly for chunks of 128 to 256 kB, which it makes 5% smaller in 2.5 times as long.
const COMPRESSION_LEVEL: i32 = 3;
/// Larger input exceeds zstd's default window and uses long-distance matching. A record of that
/// size tends to repeat an image or a tool's output.
const LONG_MATCHING_THRESHOLD: usize = 2 << 20;

thread_local! {
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
    static STREAM_CONTEXT: RefCell<DCtx<'static>> = RefCell::default();
}

/// Compresses `plain` into one zstd frame.
pub fn compress(plain: &[u8]) -> Result<Vec<u8>> {
    if plain.len() > LONG_MATCHING_THRESHOLD {
        let mut compressor = Compressor::new(COMPRESSION_LEVEL)?;
        compressor.set_parameter(CParameter::EnableLongDistanceMatching(true))?;
        return Ok(compressor.compress(plain)?);
    }
    COMPRESSOR.with_borrow_mut(|compressor| {
        compressor.set_compression_level(COMPRESSION_LEVEL)?;
        Ok(compressor.compress(plain)?)
    })
}

/// Decompresses an object. It fails if the result would exceed [`MAX_OBJECT_BYTES`].
pub fn decompress(compressed: &[u8]) -> Result<Vec<u8>> {
    if let Ok(Some(size)) = get_frame_content_size(compressed)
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

/// Returns one line of an object, counted from 0. Decompression stops after that line.
pub fn decompress_line(compressed: &[u8], line_number: usize) -> Result<Vec<u8>> {
    STREAM_CONTEXT.with_borrow_mut(|context| {
        let reset = context.reset(ResetDirective::SessionOnly);
        ensure!(reset.is_ok(), "cannot reset zstd");
        let plain = zstd::Decoder::with_context(compressed, context).take(MAX_OBJECT_BYTES as u64);
        let mut plain = BufReader::new(plain);
        let mut line = Vec::new();
        for _ in 0..line_number {
            plain.skip_until(b'\n')?;
        }
        plain.read_until(b'\n', &mut line)?;
        Ok(line)
    })
}
