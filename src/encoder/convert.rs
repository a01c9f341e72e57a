//! Converts a Hugging Face model folder into a prepared model.

use std::path::Path;

use anyhow::{Context, Result};

use super::checkpoint::Checkpoint;
use super::linear::Linear;
use super::prepared_file::{Contents, Layer, LayerNorm, Section, Writer};
use super::quantize::largest_magnitude;
use super::settings::{Settings, Shape, read_required};
use super::vocabulary::Vocabulary;

/// The token table is converted in parts of this many rows, to keep memory use low.
const TOKENS_PER_READ: usize = 2048;

/// Converts the model in `model_folder`, which is not needed afterwards. `name` is the model's hub
/// name or path, and is used only to recognise models that expect a prefix before each text.
pub fn prepare(model_folder: &Path, name: &str, prepared_folder: &Path) -> Result<()> {
    let settings = Settings::read(model_folder, name)?;
    let vocabulary =
        Vocabulary::convert(&read_required(model_folder, "tokenizer.json")?, &settings)?;
    let checkpoint = Checkpoint::open(&model_folder.join("model.safetensors"))?;
    let write = || {
        let mut converter = Converter {
            checkpoint,
            writer: Writer::create(prepared_folder)?,
            shape: settings.shape,
        };
        let contents = converter.contents(settings, vocabulary)?;
        converter.writer.finish(contents, prepared_folder)
    };
    write().with_context(|| format!("cannot prepare the model in {}", prepared_folder.display()))
}

struct Converter {
    checkpoint: Checkpoint,
    writer: Writer,
    shape: Shape,
}

impl Converter {
    fn contents(&mut self, settings: Settings, vocabulary: Vocabulary) -> Result<Contents> {
        let mut token_scales = Vec::new();
        Ok(Contents {
            token_table: self.token_table(&mut token_scales)?,
            token_scales: self.writer.section(&token_scales)?,
            vocabulary: self.writer.section(&vocabulary.fst)?,
            token_scores: self.writer.section(&vocabulary.scores)?,
            position_table: self.position_table(&settings)?,
            embedding_norm: self.layer_norm("embeddings.LayerNorm")?,
            layers: (0..self.shape.num_hidden_layers)
                .map(|number| self.layer(number))
                .collect::<Result<_>>()?,
            tokenizer: vocabulary.rules,
            settings,
        })
    }

    fn token_table(&mut self, scales: &mut Vec<f32>) -> Result<Section> {
        let Shape {
            vocab_size,
            hidden_size,
            ..
        } = self.shape;
        let parts = (0..vocab_size).step_by(TOKENS_PER_READ).map(|first| {
            let rows = first..vocab_size.min(first + TOKENS_PER_READ);
            let name = "embeddings.word_embeddings.weight";
            let values = self
                .checkpoint
                .read_rows(name, [vocab_size, hidden_size], rows)?;
            let mut quantized = Vec::with_capacity(values.len());
            for row in values.chunks(hidden_size) {
                let scale = (largest_magnitude(row) / 127.0).max(f32::MIN_POSITIVE);
                quantized.extend(row.iter().map(|value| (value / scale).round() as i8));
                scales.push(scale);
            }
            Ok(quantized)
        });
        self.writer.token_table(parts)
    }

    fn position_table(&mut self, settings: &Settings) -> Result<Section> {
        let width = self.shape.hidden_size;
        let types_name = "embeddings.token_type_embeddings.weight";
        let types_shape = [self.checkpoint.row_count(types_name)?, width];
        let first_type = self.checkpoint.read_rows(types_name, types_shape, 0..1)?;
        let mut table = self.checkpoint.read_rows(
            "embeddings.position_embeddings.weight",
            [self.shape.max_position_embeddings, width],
            settings.first_position..settings.first_position + settings.max_tokens,
        )?;
        for (value, addend) in table.iter_mut().zip(first_type.iter().cycle()) {
            *value += addend;
        }
        self.writer.section(&table)
    }

    fn layer(&mut self, number: usize) -> Result<Layer> {
        let Shape {
            hidden_size,
            intermediate_size,
            ..
        } = self.shape;
        let name = |part: &str| format!("encoder.layer.{number}.{part}");
        Ok(Layer {
            attention_input: self.attention_input(&name("attention.self"))?,
            attention_output: self.linear(
                &name("attention.output.dense"),
                hidden_size,
                hidden_size,
            )?,
            attention_norm: self.layer_norm(&name("attention.output.LayerNorm"))?,
            intermediate: self.linear(
                &name("intermediate.dense"),
                hidden_size,
                intermediate_size,
            )?,
            output: self.linear(&name("output.dense"), intermediate_size, hidden_size)?,
            output_norm: self.layer_norm(&name("output.LayerNorm"))?,
        })
    }

    fn attention_input(&mut self, name: &str) -> Result<Linear> {
        let width = self.shape.hidden_size;
        let query_scale = ((width / self.shape.num_attention_heads) as f32)
            .sqrt()
            .recip();
        let (mut weights, mut biases) = (Vec::new(), Vec::new());
        for (part, scale) in [("query", query_scale), ("key", 1.0), ("value", 1.0)] {
            let weight = self
                .checkpoint
                .read(&format!("{name}.{part}.weight"), &[width, width])?;
            let bias = self
                .checkpoint
                .read(&format!("{name}.{part}.bias"), &[width])?;
            weights.extend(weight.iter().map(|value| value * scale));
            biases.extend(bias.iter().map(|value| value * scale));
        }
        Linear::write(&mut self.writer, &weights, &biases)
    }

    fn linear(&mut self, name: &str, inputs: usize, outputs: usize) -> Result<Linear> {
        let weights = self
            .checkpoint
            .read(&format!("{name}.weight"), &[outputs, inputs])?;
        let biases = self.checkpoint.read(&format!("{name}.bias"), &[outputs])?;
        Linear::write(&mut self.writer, &weights, &biases)
    }

    fn layer_norm(&mut self, name: &str) -> Result<LayerNorm> {
        let mut copy = |part: &str| {
            let values = self
                .checkpoint
                .read(&format!("{name}.{part}"), &[self.shape.hidden_size])?;
            self.writer.section(&values)
        };
        Ok(LayerNorm {
            scale: copy("weight")?,
            bias: copy("bias")?,
        })
    }
}
