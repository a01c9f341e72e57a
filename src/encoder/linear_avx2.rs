//! The matrix product for x86 processors that have no dot product instruction.
//!
//! A general kernel widens every pair of products to 32 bits, which takes a second multiplication.
//! This one widens once per block, which the limits in `quantize.rs` make exact. It also reads the
//! weights straight from the mapped file, so a query does not wait for them to be rearranged.

use std::arch::x86_64::{
    __m256i, _mm256_add_epi16, _mm256_add_epi32, _mm256_madd_epi16, _mm256_maddubs_epi16,
    _mm256_set1_epi16, _mm256_set1_epi32,
};

use bytemuck::{Zeroable, cast};

use super::quantize::{BLOCK_INPUTS, BLOCK_OUTPUTS, Block, GROUP_INPUTS, QuantizedRows, TILE_ROWS};

/// The sums of [`TILE_ROWS`] tokens for [`BLOCK_OUTPUTS`] outputs.
type Tile = [[__m256i; 2]; TILE_ROWS];

fearless_simd::kernel!(
    /// Fills `sums` with the product of the padded matrices, row by row. The first argument proves
    /// that the processor has AVX2.
    pub fn multiply(_avx2: Avx2, rows: &QuantizedRows, blocks: &[Block], sums: &mut [i32]) {
        multiply_tiles(rows, blocks, sums);
    }
);

#[target_feature(enable = "avx2")]
fn multiply_tiles(rows: &QuantizedRows, blocks: &[Block], sums: &mut [i32]) {
    let blocks_per_row = rows.width / BLOCK_INPUTS;
    let panels = blocks.len() / blocks_per_row;
    let activations = rows.values.as_chunks::<BLOCK_INPUTS>().0;
    let sums = sums.as_chunks_mut::<BLOCK_OUTPUTS>().0;
    // One panel of weights stays in the first-level cache while all the tokens pass by.
    for (panel_index, panel) in blocks.chunks(blocks_per_row).enumerate() {
        let tile_inputs = activations.chunks(TILE_ROWS * blocks_per_row);
        for (inputs, outputs) in tile_inputs.zip(sums.chunks_mut(TILE_ROWS * panels)) {
            let mut tile = Tile::zeroed();
            for (index, block) in panel.iter().enumerate() {
                let mut block_inputs = [&inputs[index]; TILE_ROWS];
                for (row, input) in block_inputs.iter_mut().enumerate() {
                    *input = &inputs[row * blocks_per_row + index];
                }
                add_block(block_inputs, block, &mut tile);
            }
            for (row, row_sums) in tile.into_iter().enumerate() {
                outputs[row * panels + panel_index] = cast(row_sums);
            }
        }
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn add_block(inputs: [&[u8; BLOCK_INPUTS]; TILE_ROWS], block: &Block, tile: &mut Tile) {
    let [initial_sums, groups @ ..] = block;
    // These sums may wrap on the way, but their final values fit.
    let mut narrow_sums: Tile = [cast(*initial_sums); TILE_ROWS];
    for (index, group) in groups.iter().enumerate() {
        let weights: [__m256i; 2] = cast(*group);
        for (row_sums, row) in narrow_sums.iter_mut().zip(inputs) {
            let group_inputs = _mm256_set1_epi32(cast(row.as_chunks::<GROUP_INPUTS>().0[index]));
            for (sum, weights) in row_sums.iter_mut().zip(weights) {
                *sum = _mm256_add_epi16(*sum, _mm256_maddubs_epi16(group_inputs, weights));
            }
        }
    }
    let ones = _mm256_set1_epi16(1);
    for (wide, narrow) in tile
        .as_flattened_mut()
        .iter_mut()
        .zip(narrow_sums.as_flattened())
    {
        *wide = _mm256_add_epi32(*wide, _mm256_madd_epi16(*narrow, ones));
    }
}
