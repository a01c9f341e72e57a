//! zstd, with one context per thread: setting one up costs more than a small turn does.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Read};

use anyhow::{Result, ensure};
use zstd::bulk::{Compressor, Decompressor};
use zstd::zstd_safe::{CParameter, DCtx, ResetDirective, get_frame_content_size};

use super::layout::MAX_OBJECT_BYTES;

/// Level 5 would save 4% more, and take twice as long.
const COMPRESSION_LEVEL: i32 = 4;
/// Beyond the default window. A record this large repeats an image or an output within itself.
const LONG_MATCHING_THRESHOLD: usize = 2 << 20;

thread_local! {
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
    static STREAM_CONTEXT: RefCell<DCtx<'static>> = RefCell::default();
}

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

pub fn decompress(packed: &[u8]) -> Result<Vec<u8>> {
    if let Ok(Some(size)) = get_frame_content_size(packed)
        && size <= MAX_OBJECT_BYTES as u64
    {
        return Ok(DECOMPRESSOR.with_borrow_mut(|zstd| zstd.decompress(packed, size as usize))?);
    }
    // Another writer may have streamed it, which leaves the size out.
    let mut plain = Vec::new();
    let decoder = zstd::Decoder::with_buffer(packed)?;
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

/// One line of the plain text, counted from 0.
pub fn decompress_line(packed: &[u8], number: usize) -> Result<Vec<u8>> {
    STREAM_CONTEXT.with_borrow_mut(|context| {
        let reset = context.reset(ResetDirective::SessionOnly);
        ensure!(reset.is_ok(), "cannot reset zstd");
        let plain = zstd::Decoder::with_context(packed, context).take(MAX_OBJECT_BYTES as u64);
        let (mut plain, mut line) = (BufReader::new(plain), Vec::new());
        for _ in 0..number {
            plain.skip_until(b'\n')?;
        }
        plain.read_until(b'\n', &mut line)?;
        Ok(line)
    })
}
