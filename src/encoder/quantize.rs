//! Rounds weights and activations to bytes, and lays the weights out for the matrix product.
//!
//! BERT has a few activations that are 20 times as large as the rest, and would make the steps
//! coarse for all of them. So both sides of a product are first rotated with the same Hadamard
//! matrix, which spreads such a value over many inputs and leaves the product unchanged.
//!
//! The AVX2 kernel adds up 32 products in a 16-bit lane before it widens the sum. That is exact
//! because of the Cauchy-Schwarz inequality: the scales chosen here limit the length of the 32
//! weights and of the 32 activations of every lane, and the product of the limits fits in an `i16`.

use std::f32::consts::FRAC_1_SQRT_2;

use bytemuck::{Zeroable, cast};
use rten_simd::{Isa, SimdOp};
use rten_vecmath::{ExtendInit, MinMax, Quantize};

/// A [`Block`] holds the weights between this many inputs and [`BLOCK_OUTPUTS`] outputs.
pub const BLOCK_INPUTS: usize = 64;
pub const BLOCK_OUTPUTS: usize = 16;

/// The kernel takes this many inputs at a time. The first two go to one lane, the others to a second.
pub const GROUP_INPUTS: usize = 4;

/// The kernel works on this many tokens at a time.
pub const TILE_ROWS: usize = 4;

/// Activations are unsigned, and this value stands for zero.
pub const ZERO_POINT: u8 = 128;

/// Rounding moves each of a lane's 32 values by up to 0.5, and so its length by less than this.
const ROUNDING_MARGIN: f32 = 3.0;

struct Limits {
    magnitude: f32,
    lane_length: f32,
}

/// Weights have 7 bits, because x86 saturates the sum of two byte products at 16 bits.
const WEIGHT_LIMITS: Limits = Limits {
    magnitude: 63.0,
    lane_length: 140.0,
};
const ACTIVATION_LIMITS: Limits = Limits {
    magnitude: 127.0,
    lane_length: 234.0,
};
const _: () = assert!(WEIGHT_LIMITS.lane_length * ACTIVATION_LIMITS.lane_length <= i16::MAX as f32);

/// The weights between [`GROUP_INPUTS`] inputs and each output of a block.
pub type Group = [[i8; GROUP_INPUTS]; BLOCK_OUTPUTS];

/// The groups of a block come after an entry of the same size with two `i16` for each output. The
/// output's two lanes start from those values, which cancels the [`ZERO_POINT`].
pub type Block = [Group; 1 + BLOCK_INPUTS / GROUP_INPUTS];

pub struct QuantizedWeights {
    /// All the blocks of the first [`BLOCK_OUTPUTS`] outputs, then those of the next, and so on.
    pub blocks: Vec<Block>,
    /// One scale for each output.
    pub scales: Vec<f32>,
}

impl QuantizedWeights {
    /// Quantises a matrix that has a row of `inputs` weights for each output.
    pub fn new(weights: &[f32], inputs: usize) -> Self {
        let blocks_per_output = inputs.div_ceil(BLOCK_INPUTS);
        let outputs = weights.len() / inputs;
        let mut blocks = vec![Block::zeroed(); outputs.div_ceil(BLOCK_OUTPUTS) * blocks_per_output];
        let mut scales = Vec::with_capacity(outputs);
        let mut rotated = vec![0.0; blocks_per_output * BLOCK_INPUTS];
        for (output, row) in weights.chunks(inputs).enumerate() {
            let row = rotate(row, &mut rotated);
            let scale = WEIGHT_LIMITS.scale_for(row);
            let own_blocks = &mut blocks[output / BLOCK_OUTPUTS * blocks_per_output..];
            let column = output % BLOCK_OUTPUTS;
            for (block, values) in own_blocks.iter_mut().zip(row.chunks(BLOCK_INPUTS)) {
                let [initial_sums, groups @ ..] = block;
                let mut lane_sums = [0_i16; 2];
                for (input, value) in values.iter().enumerate() {
                    let weight = (value / scale).round() as i8;
                    groups[input / GROUP_INPUTS][column][input % GROUP_INPUTS] = weight;
                    lane_sums[input % GROUP_INPUTS / 2] += i16::from(weight);
                }
                initial_sums[column] =
                    cast(lane_sums.map(|sum| sum.wrapping_mul(-i16::from(ZERO_POINT))));
            }
            scales.push(scale);
        }
        Self { blocks, scales }
    }
}

/// Activations with a row for each token, padded with zeros to whole blocks and tiles.
pub struct QuantizedRows {
    pub values: Vec<u8>,
    /// The length of a row, with its padding.
    pub width: usize,
    /// One scale for each row that is not padding.
    pub scales: Vec<f32>,
}

impl QuantizedRows {
    pub fn new(activations: &[f32], inputs: usize) -> Self {
        let width = inputs.next_multiple_of(BLOCK_INPUTS);
        let padded_rows = (activations.len() / inputs).next_multiple_of(TILE_ROWS);
        let mut values = Vec::with_capacity(padded_rows * width);
        let mut scales = Vec::with_capacity(padded_rows);
        let mut rotated = vec![0.0; width];
        for row in activations.chunks(inputs) {
            let row = rotate(row, &mut rotated);
            let scale = ACTIVATION_LIMITS.scale_for(row);
            values.extend_init(|spare| {
                Quantize::new(row, &mut spare[..width], scale.recip(), ZERO_POINT).dispatch()
            });
            scales.push(scale);
        }
        values.resize(padded_rows * width, ZERO_POINT);
        Self {
            values,
            width,
            scales,
        }
    }

    pub fn padded_rows(&self) -> usize {
        self.values.len() / self.width
    }
}

impl Limits {
    /// Returns the smallest step with which the rounded `row` keeps within the limits.
    fn scale_for(&self, row: &[f32]) -> f32 {
        let for_magnitude = largest_magnitude(row) / self.magnitude;
        let for_length = LongestLane(row).dispatch() / (self.lane_length - ROUNDING_MARGIN);
        // The squares of smaller values would be lost to underflow.
        for_magnitude.max(for_length).max(1e-18)
    }
}

pub fn largest_magnitude(values: &[f32]) -> f32 {
    let (min, max) = MinMax::new(values).dispatch();
    max.max(-min)
}

/// Pads `row` with zeros to the length of `buffer`, and rotates it there.
fn rotate<'a>(row: &[f32], buffer: &'a mut [f32]) -> &'a [f32] {
    let (start, padding) = buffer.split_at_mut(row.len());
    start.copy_from_slice(row);
    padding.fill(0.0);
    HadamardRotation(buffer).dispatch();
    buffer
}

/// The fast Walsh-Hadamard transform. It halves the row only as far as whole vectors of eight
/// values allow, which spreads a value well enough and needs no shuffles.
struct HadamardRotation<'a>(&'a mut [f32]);

impl SimdOp for HadamardRotation<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, _: I) {
        let vectors = self.0.as_chunks_mut::<8>().0;
        let mut span = vectors.len();
        while span.is_multiple_of(2) {
            for part in vectors.chunks_exact_mut(span) {
                let (front, back) = part.split_at_mut(span / 2);
                for (first, second) in front.iter_mut().zip(back) {
                    let (a, b) = (*first, *second);
                    *first = std::array::from_fn(|i| (a[i] + b[i]) * FRAC_1_SQRT_2);
                    *second = std::array::from_fn(|i| (a[i] - b[i]) * FRAC_1_SQRT_2);
                }
            }
            span /= 2;
        }
    }
}

/// Finds the greatest Euclidean length among the lanes of a padded row.
struct LongestLane<'a>(&'a [f32]);

impl SimdOp for LongestLane<'_> {
    type Output = f32;

    #[inline(always)]
    fn eval<I: Isa>(self, _: I) -> f32 {
        let mut longest = 0.0_f32;
        for block in self.0.as_chunks::<BLOCK_INPUTS>().0 {
            let mut squares = [0.0; GROUP_INPUTS];
            for group in block.as_chunks::<GROUP_INPUTS>().0 {
                for (sum, value) in squares.iter_mut().zip(group) {
                    *sum += value * value;
                }
            }
            longest = longest
                .max(squares[0] + squares[1])
                .max(squares[2] + squares[3]);
        }
        longest.sqrt()
    }
}
