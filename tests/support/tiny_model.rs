//! Writes a tiny BERT model in the Hugging Face layout, so that tests can search by meaning without
//! a download.

use std::collections::BTreeMap;
use std::path::Path;

use safetensors::tensor::{Dtype, TensorView};
use serde_json::json;

const WIDTH: usize = 64;
const POSITIONS: usize = 256;
const SPECIAL_TOKENS: [&str; 4] = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"];

/// Writes a model for which the words of each group in `synonyms` mean the same, and different
/// groups have nothing in common. Each word must be a single word, and there can be 63 groups.
///
/// Any other ASCII text is read in pairs of letters. Those have short random vectors, so they
/// matter only in a text that has no word of a group.
pub fn write_tiny_model(folder: &Path, synonyms: &[&[&str]]) {
    assert!(synonyms.len() < WIDTH);
    let mut vectors = BTreeMap::new();
    for token in SPECIAL_TOKENS {
        vectors.insert(token.to_owned(), random_values(token, WIDTH, 0.001));
    }
    for token in spelling_tokens() {
        vectors.insert(token.clone(), random_values(&token, WIDTH, 0.03));
    }
    for (group, words) in synonyms.iter().enumerate() {
        for word in *words {
            let mut vector = random_values(word, WIDTH, 0.05);
            for (index, value) in vector.iter_mut().enumerate() {
                // The rows of a Hadamard matrix are orthogonal, and all but the first sum to zero.
                let is_positive = ((group + 1) & index).count_ones().is_multiple_of(2);
                *value += if is_positive { 1.0 } else { -1.0 };
            }
            vectors.insert(word.to_lowercase(), vector);
        }
    }

    let ids = BTreeMap::from_iter(vectors.keys().zip(0..));
    let special_tokens = SPECIAL_TOKENS
        .map(|token| json!({"id": ids[&token.to_owned()], "content": token, "special": true}));
    let tokenizer = json!({
        "added_tokens": special_tokens,
        "normalizer": {"type": "BertNormalizer", "lowercase": true},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "model": {
            "type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100, "vocab": ids,
        },
    });
    // The large epsilon keeps layer normalisation from stretching the short vectors.
    let config = json!({
        "model_type": "bert", "architectures": ["BertModel"], "hidden_act": "gelu",
        "hidden_size": WIDTH, "intermediate_size": WIDTH, "num_attention_heads": 2,
        "num_hidden_layers": 1, "max_position_embeddings": POSITIONS,
        "vocab_size": vectors.len(), "layer_norm_eps": 1.0,
    });
    std::fs::create_dir_all(folder).unwrap();
    std::fs::write(folder.join("config.json"), config.to_string()).unwrap();
    std::fs::write(folder.join("tokenizer.json"), tokenizer.to_string()).unwrap();
    let token_table = vectors.into_values().flatten().collect();
    write_tensors(folder, &tensors(token_table));
}

fn spelling_tokens() -> Vec<String> {
    let letters = || ('a'..='z').map(String::from);
    let pairs = letters().flat_map(|first| letters().map(move |second| format!("{first}{second}")));
    let characters = ('!'..='~').filter(|character| !character.is_ascii_uppercase());
    let pieces = characters.map(String::from).chain(pairs);
    pieces
        .flat_map(|piece| [format!("##{piece}"), piece])
        .collect()
}

pub struct Tensor {
    pub shape: Vec<usize>,
    pub values: Vec<f32>,
}

/// Returns the tensors of a network whose one layer hardly changes the vectors of the tokens.
fn tensors(token_table: Vec<f32>) -> BTreeMap<String, Tensor> {
    let mut tensors = BTreeMap::new();
    let mut add = |name: &str, values: Vec<f32>| {
        let shape = match values.len() / WIDTH {
            1 => vec![WIDTH],
            rows => vec![rows, WIDTH],
        };
        tensors.insert(name.to_owned(), Tensor { shape, values });
    };
    add("embeddings.word_embeddings.weight", token_table);
    add(
        "embeddings.position_embeddings.weight",
        vec![0.0; POSITIONS * WIDTH],
    );
    add(
        "embeddings.token_type_embeddings.weight",
        vec![0.0; 2 * WIDTH],
    );
    for part in [
        "embeddings",
        "encoder.layer.0.attention.output",
        "encoder.layer.0.output",
    ] {
        add(&format!("{part}.LayerNorm.weight"), vec![1.0; WIDTH]);
        add(&format!("{part}.LayerNorm.bias"), vec![0.0; WIDTH]);
    }
    for part in [
        "attention.self.query",
        "attention.self.key",
        "attention.self.value",
        "attention.output.dense",
        "intermediate.dense",
        "output.dense",
    ] {
        add(
            &format!("encoder.layer.0.{part}.weight"),
            random_values(part, WIDTH * WIDTH, 0.01),
        );
        add(&format!("encoder.layer.0.{part}.bias"), vec![0.0; WIDTH]);
    }
    tensors
}

pub fn write_tensors(folder: &Path, tensors: &BTreeMap<String, Tensor>) {
    let views = tensors.iter().map(|(name, tensor)| {
        let bytes = bytemuck::cast_slice(&tensor.values);
        (
            name,
            TensorView::new(Dtype::F32, tensor.shape.clone(), bytes).unwrap(),
        )
    });
    let file = safetensors::serialize(views, None).unwrap();
    std::fs::write(folder.join("model.safetensors"), file).unwrap();
}

/// Returns values between `-limit` and `limit` that are the same for the same seed.
pub fn random_values(seed: &str, count: usize, limit: f32) -> Vec<f32> {
    let mut bytes = vec![0; count];
    let mut hasher = blake3::Hasher::new();
    hasher
        .update(seed.as_bytes())
        .finalize_xof()
        .fill(&mut bytes);
    bytes
        .iter()
        .map(|byte| (f32::from(*byte) / 127.5 - 1.0) * limit)
        .collect()
}
