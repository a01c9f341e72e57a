//! A fully connected layer with 8-bit weights. It is most of the encoder's work.

use std::sync::OnceLock;

use anyhow::Result;
use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB, GemmOptions, PackedBMatrix, QuantParams};
use rten_tensor::Matrix;
use serde::{Deserialize, Serialize};

use super::prepared_file::{PreparedFile, Section, Writer};
use super::quantize::{
    BLOCK_INPUTS, BLOCK_OUTPUTS, Block, QuantizedRows, QuantizedWeights, ZERO_POINT,
};

/// Says whether rearranging the weights for another kernel can pay off.
#[derive(Clone, Copy, PartialEq)]
pub enum Workload {
    OneText,
    ManyTexts,
}

/// The code that multiplies the matrices. All kernels give exactly the same integers.
#[derive(Clone, Copy)]
pub enum Kernel {
    Rten,
    #[cfg(target_arch = "x86_64")]
    Avx2(fearless_simd::Avx2),
}

impl Kernel {
    pub fn fastest_for(workload: Workload) -> Self {
        // rten's kernel saturates only on processors without a dot product instruction.
        let has_dot_product = !GemmExecutor::<u8, i8, i32>::new().may_saturate();
        // A debug build optimises rten, but not the kernel in this crate.
        if cfg!(debug_assertions) || workload == Workload::ManyTexts && has_dot_product {
            return Self::Rten;
        }
        Self::avx2().unwrap_or(Self::Rten)
    }

    pub fn avx2() -> Option<Self> {
        #[cfg(target_arch = "x86_64")]
        return fearless_simd::Level::new().as_avx2().map(Self::Avx2);
        #[cfg(not(target_arch = "x86_64"))]
        None
    }
}

#[derive(Deserialize, Serialize)]
pub struct Linear {
    inputs: usize,
    blocks: Section,
    scales: Section,
    biases: Section,
    #[serde(skip)]
    packed_for_rten: OnceLock<PackedBMatrix<i8>>,
}

impl Linear {
    /// Quantises and stores a layer. `weights` has a row for each output.
    pub fn write(writer: &mut Writer, weights: &[f32], biases: &[f32]) -> Result<Self> {
        let inputs = weights.len() / biases.len();
        let quantized = QuantizedWeights::new(weights, inputs);
        Ok(Self {
            inputs,
            blocks: writer.section(&quantized.blocks)?,
            scales: writer.section(&quantized.scales)?,
            biases: writer.section(biases)?,
            packed_for_rten: OnceLock::new(),
        })
    }

    /// Returns a row of outputs for each row of `activations`.
    pub fn apply(&self, file: &PreparedFile, activations: &[f32], kernel: Kernel) -> Vec<f32> {
        let scales: &[f32] = file.section(self.scales);
        let biases: &[f32] = file.section(self.biases);
        let rows = QuantizedRows::new(activations, self.inputs);
        let sums = kernel.multiply(&rows, file.section(self.blocks), &self.packed_for_rten);

        let mut outputs = Vec::with_capacity(rows.scales.len() * biases.len());
        let sum_rows = sums.chunks(biases.len().next_multiple_of(BLOCK_OUTPUTS));
        for (sums, row_scale) in sum_rows.zip(&rows.scales) {
            let columns = sums.iter().zip(scales).zip(biases);
            outputs
                .extend(columns.map(|((sum, scale), bias)| *sum as f32 * row_scale * scale + bias));
        }
        outputs
    }
}

impl Kernel {
    /// Returns the product of the padded matrices, row by row.
    pub fn multiply(
        self,
        rows: &QuantizedRows,
        blocks: &[Block],
        packed_for_rten: &OnceLock<PackedBMatrix<i8>>,
    ) -> Vec<i32> {
        let outputs = blocks.len() / (rows.width / BLOCK_INPUTS) * BLOCK_OUTPUTS;
        let mut sums = vec![0; rows.padded_rows() * outputs];
        match self {
            Self::Rten => {
                let gemm = GemmExecutor::<u8, i8, i32>::new();
                let weights =
                    packed_for_rten.get_or_init(|| pack_for_rten(&gemm, blocks, rows.width));
                let activations =
                    Matrix::from_data([rows.padded_rows(), rows.width], &rows.values[..]);
                let zero_point = &vec![ZERO_POINT; rows.padded_rows()];
                let options = GemmOptions {
                    a_quant: Some(QuantParams { zero_point }),
                    ..Default::default()
                };
                gemm.gemm(
                    &mut sums,
                    GemmInputA::Unpacked(activations),
                    GemmInputB::Packed(weights),
                    options,
                )
                .expect("the shapes were checked when the model was prepared");
            }
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(simd) => super::linear_avx2::multiply(simd, rows, blocks, &mut sums),
        }
        sums
    }
}

fn pack_for_rten(
    gemm: &GemmExecutor<u8, i8, i32>,
    blocks: &[Block],
    inputs: usize,
) -> PackedBMatrix<i8> {
    let mut weights = Vec::with_capacity(blocks.len() * BLOCK_INPUTS * BLOCK_OUTPUTS);
    for own_blocks in blocks.chunks(inputs / BLOCK_INPUTS) {
        for column in 0..BLOCK_OUTPUTS {
            for [_, groups @ ..] in own_blocks {
                weights
                    .extend_from_slice(groups.each_ref().map(|group| group[column]).as_flattened());
            }
        }
    }
    let by_output = Matrix::from_data([weights.len() / inputs, inputs], &weights[..]);
    gemm.prepack_b(by_output.transposed())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const INPUTS: usize = 150;

    /// Rows of equal values are the worst case for 16-bit sums, and a lone large value for rounding.
    fn row() -> impl Strategy<Value = Vec<f32>> {
        let value = || -4.0_f32..4.0;
        prop_oneof![
            prop::collection::vec(value(), INPUTS),
            value().prop_map(|value| vec![value; INPUTS]),
            (value(), 0..INPUTS).prop_map(|(value, count)| {
                Vec::from_iter(
                    (0..INPUTS).map(|index| if index < count % 40 { value } else { 0.0 }),
                )
            }),
        ]
    }

    fn exact_sums(rows: &QuantizedRows, blocks: &[Block]) -> Vec<i32> {
        let mut sums = Vec::new();
        for row in rows.values.chunks(rows.width) {
            for panel in blocks.chunks(rows.width / BLOCK_INPUTS) {
                sums.extend((0..BLOCK_OUTPUTS).map(|column| {
                    let groups = panel.iter().flat_map(|block| &block[1..]);
                    let weights = groups.flat_map(|group| group[column]);
                    let activations = row
                        .iter()
                        .map(|value| i32::from(*value) - i32::from(ZERO_POINT));
                    weights
                        .zip(activations)
                        .map(|(weight, value)| i32::from(weight) * value)
                        .sum::<i32>()
                }));
            }
        }
        sums
    }

    proptest! {
        #![proptest_config(crate::seeded(48))]

        #[test]
        fn no_kernel_overflows(
            activations in prop::collection::vec(row(), 1..7),
            weights in prop::collection::vec(row(), 1..20),
        ) {
            let rows = QuantizedRows::new(&activations.concat(), INPUTS);
            // A row times itself reaches the Cauchy-Schwarz bound.
            let blocks = QuantizedWeights::new(&[weights, activations].concat().concat(), INPUTS).blocks;
            let expected = exact_sums(&rows, &blocks);
            for kernel in Kernel::avx2().into_iter().chain([Kernel::Rten]) {
                prop_assert_eq!(&kernel.multiply(&rows, &blocks, &OnceLock::new()), &expected);
            }
        }
    }
}
