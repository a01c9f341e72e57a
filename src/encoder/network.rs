//! The forward pass of BERT. Activations are `f32` matrices with a row for each token.

use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB, GemmOptions};
use rten_simd::{SimdOp, SimdUnaryOp};
use rten_tensor::Matrix;
use rten_vecmath::{Gelu, Normalize, NormalizeOptions, Softmax, Sum, SumSquare, SumSquareSub};

use super::linear::{Kernel, Workload};
use super::prepared_file::{LayerNorm, PreparedFile};
use super::settings::{Pooling, Shape};

/// Returns the unit vector of the text with these token ids.
pub fn sentence_vector(file: &PreparedFile, ids: &[u32], workload: Workload) -> Vec<f32> {
    let contents = &file.contents;
    let shape = &contents.settings.shape;
    let kernel = Kernel::fastest_for(workload);

    let mut hidden = token_vectors(file, ids);
    let positions = file.section(contents.position_table);
    add_and_normalize(file, &mut hidden, positions, &contents.embedding_norm);
    for layer in &contents.layers {
        let projections = layer.attention_input.apply(file, &hidden, kernel);
        let context = self_attention(&projections, shape);
        let attended = layer.attention_output.apply(file, &context, kernel);
        add_and_normalize(file, &mut hidden, &attended, &layer.attention_norm);

        let mut intermediate = layer.intermediate.apply(file, &hidden, kernel);
        Gelu {}.map_mut(&mut intermediate);
        let output = layer.output.apply(file, &intermediate, kernel);
        add_and_normalize(file, &mut hidden, &output, &layer.output_norm);
    }
    pool(&hidden, shape.hidden_size, contents.settings.pooling)
}

fn token_vectors(file: &PreparedFile, ids: &[u32]) -> Vec<f32> {
    let width = file.contents.settings.shape.hidden_size;
    let table: &[i8] = file.section(file.contents.token_table);
    let scales: &[f32] = file.section(file.contents.token_scales);
    let mut vectors = Vec::with_capacity(ids.len() * width);
    for id in ids.iter().map(|id| *id as usize) {
        let row = &table[id * width..][..width];
        vectors.extend(row.iter().map(|value| f32::from(*value) * scales[id]));
    }
    vectors
}

fn add_and_normalize(file: &PreparedFile, hidden: &mut [f32], addends: &[f32], norm: &LayerNorm) {
    let Shape {
        hidden_size,
        layer_norm_eps,
        ..
    } = file.contents.settings.shape;
    for (row, addends) in hidden
        .chunks_mut(hidden_size)
        .zip(addends.chunks(hidden_size))
    {
        add(row, addends);
        let mean = Sum::new(row).dispatch() / hidden_size as f32;
        let variance = SumSquareSub::new(row, mean).dispatch() / hidden_size as f32;
        let options = NormalizeOptions {
            pre_scale_bias: mean,
            scale: (variance + layer_norm_eps).sqrt().recip(),
            element_scale: Some(file.section(norm.scale)),
            bias: 0.0,
            element_bias: Some(file.section(norm.bias)),
        };
        Normalize::new_mut(row, options).dispatch();
    }
}

/// Each row of `projections` has a token's query, key and value.
fn self_attention(projections: &[f32], shape: &Shape) -> Vec<f32> {
    let width = shape.hidden_size;
    let head_size = width / shape.num_attention_heads;
    let tokens = projections.len() / (3 * width);
    let columns_from = |first: usize| {
        Matrix::from_slice_with_strides([tokens, head_size], &projections[first..], [3 * width, 1])
            .expect("a head's columns are within the projections")
    };
    let gemm = GemmExecutor::<f32, f32, f32>::new();
    let multiply = |product: &mut [f32], left: Matrix, right: Matrix| {
        gemm.gemm(
            product,
            GemmInputA::Unpacked(left),
            GemmInputB::Unpacked(right),
            GemmOptions::default(),
        )
        .expect("the shapes of the attention matrices agree");
    };

    let mut context = vec![0.0; tokens * width];
    let mut attention = vec![0.0; tokens * tokens];
    let mut head_context = vec![0.0; tokens * head_size];
    for first in (0..width).step_by(head_size) {
        let [queries, keys, values] = [0, 1, 2].map(|part| columns_from(part * width + first));
        multiply(&mut attention, queries, keys.transposed());
        for row in attention.chunks_mut(tokens) {
            Softmax::new_mut(row).dispatch();
        }
        multiply(
            &mut head_context,
            Matrix::from_data([tokens, tokens], &attention[..]),
            values,
        );
        for (row, head_row) in context
            .chunks_mut(width)
            .zip(head_context.chunks(head_size))
        {
            row[first..first + head_size].copy_from_slice(head_row);
        }
    }
    context
}

fn pool(hidden: &[f32], width: usize, pooling: Pooling) -> Vec<f32> {
    let mut vector = hidden[..width].to_vec();
    if pooling == Pooling::Mean {
        // The sum points the same way as the mean.
        for row in hidden.chunks(width).skip(1) {
            add(&mut vector, row);
        }
    }
    let length = SumSquare::new(&vector)
        .dispatch()
        .sqrt()
        .max(f32::MIN_POSITIVE);
    vector.iter().map(|value| value / length).collect()
}

fn add(values: &mut [f32], addends: &[f32]) {
    for (value, addend) in values.iter_mut().zip(addends) {
        *value += addend;
    }
}
