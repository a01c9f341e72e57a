//! Tests the encoder on tiny models, from the model folder to the vectors.

#[path = "../../tests/support/tiny_model.rs"]
mod tiny_model;

use std::collections::BTreeMap;
use std::path::PathBuf;

use safetensors::tensor::{Dtype, TensorView};
use serde_json::{Value, json};
use tempfile::TempDir;
use tiny_model::{Tensor, random_values, write_tensors, write_tiny_model};

use super::*;

const SYNONYMS: &[&[&str]] = &[&["car", "automobile"], &["bug", "defect"], &["query"]];

struct Fixture(TempDir);

impl Fixture {
    fn new() -> Self {
        let fixture = Self(TempDir::new().unwrap());
        write_tiny_model(fixture.source(), SYNONYMS);
        fixture
    }

    fn source(&self) -> &Path {
        self.0.path()
    }

    fn prepared(&self) -> PathBuf {
        self.source().join("prepared")
    }

    /// Sets top-level fields of a JSON file, or replaces the file if `change` is no object.
    fn edit(&self, file: &str, change: Value) {
        let path = self.source().join(file);
        let mut json: Value =
            std::fs::read(&path).map_or(json!({}), |old| serde_json::from_slice(&old).unwrap());
        match change {
            Value::Object(fields) => json.as_object_mut().unwrap().extend(fields),
            other => json = other,
        }
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, json.to_string()).unwrap();
    }

    fn encoder_named(&self, name: &str) -> Encoder {
        prepare(self.source(), name, &self.prepared()).unwrap();
        Encoder::open(&self.prepared()).unwrap()
    }

    fn encoder(&self) -> Encoder {
        self.encoder_named("tiny")
    }

    fn refusal(&self) -> String {
        let error = prepare(self.source(), "tiny", &self.prepared()).unwrap_err();
        assert!(Encoder::open(&self.prepared()).is_err());
        format!("{error:#}")
    }
}

fn dot(left: &[f32], right: &[f32]) -> f32 {
    left.iter().zip(right).map(|(a, b)| a * b).sum()
}

#[test]
fn synonyms_are_close_and_other_words_are_not() {
    let encoder = Fixture::new().encoder();
    let query = encoder.encode_query("Where is the automobile?");
    let passages = encoder.encode_passages(&["I parked my car", "it has a defect", ""], 64);
    assert_eq!(query.len(), encoder.settings().shape.hidden_size);
    assert!(dot(&query, &passages[0]) > 0.95);
    assert!(dot(&query, &passages[1]).abs() < 0.15);
    for vector in &passages {
        assert!((dot(vector, vector) - 1.0).abs() < 1e-5);
    }
}

#[test]
fn a_vector_depends_only_on_the_start_of_its_own_text() {
    let encoder = Fixture::new().encoder();
    let long = "car bug ".repeat(5000);
    let together = encoder.encode_passages(&["defect", &long, "car"], 4);
    assert_eq!(together[1], encoder.encode_query("car bug"));
    assert_eq!(together[2], encoder.encode_passages(&["car"], 4)[0]);
    // The model has 256 positions.
    assert_eq!(
        encoder.encode_passages(&[&long], usize::MAX),
        encoder.encode_passages(&[&long], 256)
    );
}

#[test]
fn prefixes_come_from_the_models_prompts_or_its_name() {
    // Windows cannot replace a model that is open, so each has its own folder.
    let [for_plain, for_e5, fixture] = [(); 3].map(|()| Fixture::new());
    let plain = for_plain.encoder_named("/home/e5/tiny");
    let e5 = for_e5.encoder_named("intfloat/e5-small-v2");
    assert_eq!(e5.encode_query("car"), plain.encode_query("query: car"));
    assert_eq!(
        e5.encode_passages(&["car"], 64)[0],
        plain.encode_query("passage: car")
    );
    fixture.edit(
        "config_sentence_transformers.json",
        json!({"prompts": {"query": "bug "}}),
    );
    assert_eq!(
        fixture.encoder().encode_query("car"),
        plain.encode_query("bug car")
    );
}

#[test]
fn a_model_that_would_give_wrong_vectors_is_refused() {
    let dense = json!([{"type": "sentence_transformers.models.Dense", "path": "2_Dense"}]);
    let pooling = json!([{"type": "sentence_transformers.models.Pooling", "path": "1_Pooling"}]);
    let reranker = json!({"architectures": ["BertForSequenceClassification"]});
    for (file, change, cause) in [
        (
            "config.json",
            json!({"model_type": "mpnet"}),
            "BERT and XLM-RoBERTa",
        ),
        ("config.json", reranker, "reranker"),
        ("config.json", json!({"hidden_act": "relu"}), "relu"),
        (
            "config.json",
            json!({"position_embedding_type": "alibi"}),
            "alibi",
        ),
        ("config.json", json!({"num_attention_heads": 0}), "sizes"),
        ("config.json", json!({"vocab_size": 10}), "different models"),
        (
            "config.json",
            json!({"intermediate_size": 32}),
            "implies [32, 64]",
        ),
        ("config.json", json!({"num_hidden_layers": 2}), "no tensor"),
        ("modules.json", dense, "Dense"),
        ("modules.json", pooling, "is missing"),
        (
            "1_Pooling/config.json",
            json!({"pooling_mode_max_tokens": true}),
            "max_tokens",
        ),
        (
            "tokenizer.json",
            json!({"model": {"type": "BPE", "vocab": {}}}),
            "BPE",
        ),
        (
            "tokenizer.json",
            json!({"pre_tokenizer": {"type": "ByteLevel"}}),
            "ByteLevel",
        ),
    ] {
        let fixture = Fixture::new();
        fixture.edit(file, change);
        let message = fixture.refusal();
        assert!(message.contains(cause), "{message}");
    }
    assert!(check_config(br#"{"model_type": "llama"}"#).is_err());
    for file in MODEL_FILES.iter().filter(|file| file.is_required) {
        let fixture = Fixture::new();
        let path = fixture.source().join(file.path);
        let bytes = std::fs::read(&path).unwrap();
        std::fs::write(&path, &bytes[..bytes.len() - 1]).unwrap();
        assert!(fixture.refusal().contains(file.path));
    }
}

#[test]
fn damage_anywhere_in_the_prepared_file_is_an_error() {
    let fixture = Fixture::new();
    drop(fixture.encoder());
    verify(&fixture.prepared()).unwrap();
    let path = fixture.prepared().join(prepared_file::FILE_NAME);
    let modified = path.metadata().unwrap().modified().unwrap();
    let intact = std::fs::read(&path).unwrap();
    let flipped_at = |offset: usize| {
        let mut bytes = intact.clone();
        bytes[offset] ^= 1;
        bytes
    };
    let last_bytes = intact.len() - 20..intact.len();
    for offset in (0..intact.len()).step_by(9973).chain(last_bytes) {
        for damaged in [&flipped_at(offset), &intact[..offset]] {
            std::fs::write(&path, damaged).unwrap();
            let error = Encoder::open(&fixture.prepared()).err().unwrap();
            assert!(error.to_string().contains("is damaged"), "{error:#}");
        }
    }

    // A fault of the disk changes the token table without changing the file's time.
    std::fs::write(&path, flipped_at(100)).unwrap();
    let file = std::fs::File::options().write(true).open(&path).unwrap();
    file.set_modified(modified).unwrap();
    assert!(verify(&fixture.prepared()).is_err());
    // A copy has a new time, and is still good.
    std::fs::write(&path, &intact).unwrap();
    assert!(Encoder::open(&fixture.prepared()).is_ok());
}

#[test]
fn half_precision_and_prefixed_tensors_are_read() {
    let fixture = Fixture::new();
    let expected = fixture.encoder().encode_query("a car");
    let path = fixture.source().join("model.safetensors");
    let original = std::fs::read(&path).unwrap();
    let tensors = safetensors::SafeTensors::deserialize(&original)
        .unwrap()
        .tensors();
    for dtype in [Dtype::F16, Dtype::BF16] {
        let narrow = |bytes: &[u8; 4]| match dtype {
            Dtype::F16 => rten_simd::f16::from_f32(f32::from_le_bytes(*bytes))
                .to_bits()
                .to_le_bytes(),
            _ => [bytes[2], bytes[3]],
        };
        let narrowed = tensors
            .iter()
            .map(|(_, view)| Vec::from_iter(view.data().as_chunks().0.iter().flat_map(narrow)));
        let narrowed = Vec::from_iter(narrowed);
        let views = tensors.iter().zip(&narrowed).map(|((name, view), bytes)| {
            (
                format!("bert.{name}"),
                TensorView::new(dtype, view.shape().to_vec(), bytes).unwrap(),
            )
        });
        std::fs::write(&path, safetensors::serialize(views, None).unwrap()).unwrap();
        assert!(dot(&fixture.encoder().encode_query("a car"), &expected) > 0.999);
    }
}

/// A network with large random weights and sizes that fill no block, and its plain forward pass.
struct RandomNetwork(BTreeMap<String, Tensor>);

impl RandomNetwork {
    const WIDTH: usize = 72;
    const INTERMEDIATE: usize = 100;
    const HEAD_SIZE: usize = 24;
    const TOKENS: usize = 1600;

    fn write(fixture: &Fixture) -> Self {
        let (width, intermediate) = (Self::WIDTH, Self::INTERMEDIATE);
        let mut tensors = BTreeMap::new();
        let mut add = |name: &str, shape: &[usize], limit: f32| {
            let (shape, biases) = (shape.to_vec(), vec![shape[0]]);
            for (name, shape, limit) in [
                (format!("{name}.weight"), shape, limit),
                (format!("{name}.bias"), biases, 0.1),
            ] {
                let values = random_values(&name, shape.iter().product(), limit);
                tensors.insert(name, Tensor { shape, values });
            }
        };
        add("embeddings.word_embeddings", &[Self::TOKENS, width], 1.0);
        add("embeddings.position_embeddings", &[256, width], 1.0);
        add("embeddings.token_type_embeddings", &[2, width], 0.3);
        add("embeddings.LayerNorm", &[width], 2.0);
        for layer in ["encoder.layer.0", "encoder.layer.1"] {
            for part in ["self.query", "self.key", "self.value", "output.dense"] {
                add(&format!("{layer}.attention.{part}"), &[width, width], 0.3);
            }
            add(
                &format!("{layer}.attention.output.LayerNorm"),
                &[width],
                2.0,
            );
            add(
                &format!("{layer}.intermediate.dense"),
                &[intermediate, width],
                0.2,
            );
            add(
                &format!("{layer}.output.dense"),
                &[width, intermediate],
                0.2,
            );
            add(&format!("{layer}.output.LayerNorm"), &[width], 2.0);
        }
        write_tensors(fixture.source(), &tensors);
        let config = json!({
            "hidden_size": width, "intermediate_size": intermediate, "num_hidden_layers": 2,
            "num_attention_heads": width / Self::HEAD_SIZE, "vocab_size": Self::TOKENS,
            "layer_norm_eps": 1e-12,
        });
        fixture.edit("config.json", config);
        Self(tensors)
    }

    fn values(&self, name: &str, part: &str) -> &[f32] {
        &self.0[&format!("{name}.{part}")].values
    }

    fn linear(&self, name: &str, input: &[f32]) -> Vec<f32> {
        let rows = self.values(name, "weight").chunks(input.len());
        Vec::from_iter(
            rows.zip(self.values(name, "bias"))
                .map(|(row, bias)| dot(row, input) + bias),
        )
    }

    fn normalized_sum(&self, name: &str, parts: &[&[f32]]) -> Vec<f32> {
        let name = format!("{name}.LayerNorm");
        let sum =
            Vec::from_iter((0..Self::WIDTH).map(|i| parts.iter().map(|part| part[i]).sum::<f32>()));
        let mean = sum.iter().sum::<f32>() / Self::WIDTH as f32;
        let deviation = (dot(&sum, &sum) / Self::WIDTH as f32 - mean * mean).sqrt();
        let (scale, bias) = (self.values(&name, "weight"), self.values(&name, "bias"));
        Vec::from_iter((0..Self::WIDTH).map(|i| (sum[i] - mean) / deviation * scale[i] + bias[i]))
    }

    fn context(&self, layer: &str, token: &[f32], hidden: &[Vec<f32>]) -> Vec<f32> {
        let project =
            |part, input: &[f32]| self.linear(&format!("{layer}.attention.self.{part}"), input);
        let query = project("query", token);
        let mut context = vec![0.0; Self::WIDTH];
        let mut totals = [0.0; Self::WIDTH];
        for other in hidden {
            let (key, value) = (project("key", other), project("value", other));
            for i in 0..Self::WIDTH {
                let head = i - i % Self::HEAD_SIZE;
                let score = dot(&query[head..head + Self::HEAD_SIZE], &key[head..]);
                let weight = (score / (Self::HEAD_SIZE as f32).sqrt()).exp();
                context[i] += weight * value[i];
                totals[i] += weight;
            }
        }
        Vec::from_iter(context.iter().zip(totals).map(|(sum, total)| sum / total))
    }

    fn token_vectors(&self, ids: &[u32], first_position: usize) -> Vec<Vec<f32>> {
        let row = |table, index| {
            &self.values(&format!("embeddings.{table}_embeddings"), "weight")[index * Self::WIDTH..]
        };
        let embed = |(id, position): (&u32, usize)| {
            let parts = [
                row("word", *id as usize),
                row("position", position),
                row("token_type", 0),
            ];
            self.normalized_sum("embeddings", &parts)
        };
        let gelu = |x: &f32| 0.5 * x * (1.0 + (0.797_885 * (x + 0.044_715 * x.powi(3))).tanh());
        let mut hidden = Vec::from_iter(ids.iter().zip(first_position..).map(embed));
        for layer in ["encoder.layer.0", "encoder.layer.1"] {
            let name = |part| format!("{layer}.{part}");
            hidden = Vec::from_iter(hidden.iter().map(|token| {
                let attended = self.linear(
                    &name("attention.output.dense"),
                    &self.context(layer, token, &hidden),
                );
                let token = self.normalized_sum(&name("attention.output"), &[token, &attended]);
                let intermediate = self.linear(&name("intermediate.dense"), &token);
                let output = self.linear(
                    &name("output.dense"),
                    &Vec::from_iter(intermediate.iter().map(gelu)),
                );
                self.normalized_sum(&name("output"), &[&token, &output])
            }));
        }
        hidden
    }
}

#[test]
fn the_quantised_network_agrees_with_a_plain_forward_pass() {
    let fixture = Fixture::new();
    let network = RandomNetwork::write(&fixture);
    let text = "the car has a bug";
    let assert_points_like = |encoder: &Encoder, expected: &[f32]| {
        let cosine = dot(&encoder.encode_query(text), expected) / dot(expected, expected).sqrt();
        assert!(cosine > 0.997, "{cosine}");
    };

    let encoder = fixture.encoder();
    let ids = encoder.tokenizer().token_ids("", text, 128);
    let tokens = network.token_vectors(&ids, 0);
    let sum = (0..RandomNetwork::WIDTH).map(|i| tokens.iter().map(|token| token[i]).sum());
    assert_points_like(&encoder, &Vec::from_iter(sum));
    drop(encoder);

    fixture.edit(
        "config.json",
        json!({"model_type": "xlm-roberta", "pad_token_id": 1}),
    );
    fixture.edit(
        "1_Pooling/config.json",
        json!({"pooling_mode_cls_token": true}),
    );
    assert_points_like(&fixture.encoder(), &network.token_vectors(&ids, 2)[0]);
}
