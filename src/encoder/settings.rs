//! Reads the JSON files that describe a Hugging Face sentence model, and refuses a model that the
//! encoder would run wrongly.

use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

const SUPPORTED: &str = "deja runs BERT and XLM-RoBERTa sentence models, such as \
    sentence-transformers/all-MiniLM-L6-v2";

/// No BERT model is wider or deeper than this, so a larger figure is a mistake in the file.
const MAX_DIMENSION: usize = 16_384;

/// The size of the network, with the field names of `config.json`.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Shape {
    pub hidden_size: usize,
    pub intermediate_size: usize,
    pub num_attention_heads: usize,
    pub num_hidden_layers: usize,
    pub vocab_size: usize,
    pub max_position_embeddings: usize,
    #[serde(default = "default_layer_norm_eps")]
    pub layer_norm_eps: f32,
}

fn default_layer_norm_eps() -> f32 {
    1e-12
}

/// How the vectors of a text's tokens become one vector.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum Pooling {
    Mean,
    FirstToken,
}

/// Everything about a model except its vocabulary and its weights.
#[derive(Debug, Deserialize, Serialize)]
pub struct Settings {
    pub shape: Shape,
    /// The row of the position table that the first token uses.
    pub first_position: usize,
    /// The longest text that the model reads, including the start and end tokens.
    pub max_tokens: usize,
    pub pooling: Pooling,
    pub lowercases_input: bool,
    pub query_prefix: String,
    pub passage_prefix: String,
}

/// The fields of `config.json` that say what kind of network it is.
#[derive(Deserialize)]
struct Architecture {
    model_type: Option<String>,
    architectures: Option<Vec<String>>,
    hidden_act: Option<String>,
    position_embedding_type: Option<String>,
    is_decoder: Option<bool>,
    auto_map: Option<Value>,
    pad_token_id: Option<u16>,
}

#[derive(Deserialize)]
struct Module {
    #[serde(rename = "type")]
    class: String,
    path: String,
}

#[derive(Default, Deserialize)]
struct TransformerOptions {
    max_seq_length: Option<usize>,
    do_lower_case: Option<bool>,
}

#[derive(Default, Deserialize)]
struct Prompts {
    query: Option<String>,
    passage: Option<String>,
    document: Option<String>,
}

#[derive(Default, Deserialize)]
struct SentenceModelOptions {
    prompts: Option<Prompts>,
}

impl Settings {
    /// Returns the settings that `config.json` alone implies.
    pub fn from_config(config_json: &[u8]) -> Result<Self> {
        let architecture: Architecture = parse_json(config_json, "config.json")?;
        let first_position = match architecture.model_type.as_deref() {
            Some("bert") => 0,
            Some("xlm-roberta") => usize::from(architecture.pad_token_id.unwrap_or(1)) + 1,
            Some(other) => bail!("the model's type is {other:?}; {SUPPORTED}"),
            None => bail!("config.json does not give the model's type; {SUPPORTED}"),
        };
        architecture.check()?;

        let shape: Shape = parse_json(config_json, "config.json")?;
        let sizes = [
            shape.hidden_size,
            shape.intermediate_size,
            shape.num_attention_heads,
            shape.num_hidden_layers,
            shape
                .max_position_embeddings
                .saturating_sub(first_position + 2),
        ];
        ensure!(
            sizes.iter().all(|size| (1..=MAX_DIMENSION).contains(size))
                && shape.hidden_size.is_multiple_of(shape.num_attention_heads)
                && shape.layer_norm_eps > 0.0,
            "the sizes in config.json do not describe a usable model; {SUPPORTED}"
        );
        Ok(Self {
            shape,
            first_position,
            max_tokens: shape.max_position_embeddings - first_position,
            pooling: Pooling::Mean,
            lowercases_input: false,
            query_prefix: String::new(),
            passage_prefix: String::new(),
        })
    }

    /// Reads the settings of the model in `folder`, whose hub name or path is `name`.
    pub fn read(folder: &Path, name: &str) -> Result<Self> {
        let mut settings = Self::from_config(&read_required(folder, "config.json")?)?;
        let modules: Option<Vec<Module>> = read_optional(folder, "modules.json")?;
        for module in modules.iter().flatten() {
            module.check(folder)?;
        }
        if let Some(options) = read_optional(folder, "1_Pooling/config.json")? {
            settings.pooling = pooling(&options)?;
        }

        let transformer: TransformerOptions =
            read_optional(folder, "sentence_bert_config.json")?.unwrap_or_default();
        settings.lowercases_input = transformer.do_lower_case == Some(true);
        if let Some(trained_length) = transformer.max_seq_length {
            settings.max_tokens = trained_length.clamp(3, settings.max_tokens);
        }

        // E5 models need these prefixes, but say so only in their README.
        if is_e5(name) {
            settings.query_prefix = "query: ".into();
            settings.passage_prefix = "passage: ".into();
        }
        let options: SentenceModelOptions =
            read_optional(folder, "config_sentence_transformers.json")?.unwrap_or_default();
        let prompts = options.prompts.unwrap_or_default();
        let stated = |prompt: Option<String>| prompt.filter(|text| !text.is_empty());
        if let Some(prefix) = stated(prompts.query) {
            settings.query_prefix = prefix;
        }
        if let Some(prefix) = stated(prompts.passage).or(stated(prompts.document)) {
            settings.passage_prefix = prefix;
        }
        Ok(settings)
    }
}

impl Architecture {
    fn check(&self) -> Result<()> {
        for class in self.architectures.iter().flatten() {
            ensure!(
                !class.ends_with("Classification") && !class.ends_with("QuestionAnswering"),
                "the model is a classifier or reranker ({class}), and makes no sentence vectors; \
                 {SUPPORTED}"
            );
        }
        if let Some(activation) = self.hidden_act.as_ref().filter(|name| *name != "gelu") {
            bail!("the model uses the activation {activation:?} instead of \"gelu\"; {SUPPORTED}");
        }
        let positions = self.position_embedding_type.as_ref();
        if let Some(kind) = positions.filter(|kind| *kind != "absolute") {
            bail!("the model uses {kind:?} positions instead of \"absolute\" ones; {SUPPORTED}");
        }
        ensure!(
            self.is_decoder != Some(true),
            "the model is a decoder; {SUPPORTED}"
        );
        ensure!(
            self.auto_map.is_none(),
            "the model needs its own Python code; {SUPPORTED}"
        );
        Ok(())
    }
}

impl Module {
    fn check(&self, folder: &Path) -> Result<()> {
        match (self.class.rsplit('.').next(), self.path.as_str()) {
            (Some("Transformer"), "") | (Some("Normalize"), _) => {}
            (Some("Pooling"), "1_Pooling") => ensure!(
                folder.join("1_Pooling/config.json").exists(),
                "modules.json lists 1_Pooling, but 1_Pooling/config.json is missing"
            ),
            _ => bail!(
                "modules.json lists the step {} ({:?}), which deja cannot run; {SUPPORTED}",
                self.class,
                self.path
            ),
        }
        Ok(())
    }
}

fn pooling(options: &Map<String, Value>) -> Result<Pooling> {
    ensure!(
        options.get("include_prompt") != Some(&Value::Bool(false)),
        "the model leaves its prompt out of the pooling, which deja cannot do; {SUPPORTED}"
    );
    let switched_on = options.iter().filter(|(_, value)| **value == true);
    let mut modes =
        Vec::from_iter(switched_on.filter_map(|(key, _)| key.strip_prefix("pooling_mode_")));
    modes.extend(options.get("pooling_mode").and_then(Value::as_str));
    match modes[..] {
        ["mean_tokens" | "mean"] => Ok(Pooling::Mean),
        ["cls_token" | "cls"] => Ok(Pooling::FirstToken),
        _ => bail!("the model's pooling is {modes:?}, but deja supports only mean or CLS pooling"),
    }
}

/// Looks at the model's own name only, because a parent folder may be called anything.
fn is_e5(name: &str) -> bool {
    let parts = || name.rsplit(['/', '\\']).filter(|part| !part.is_empty());
    // In the Hugging Face cache, the files are in `models--owner--name/snapshots/<commit>`.
    let own_name = parts().find(|part| part.starts_with("models--"));
    let own_name = own_name.or(parts().next()).unwrap_or_default();
    let mut words = own_name.split(['-', '_']);
    words.any(|word| word.eq_ignore_ascii_case("e5"))
}

pub fn parse_json<T: DeserializeOwned>(json: &[u8], file: &str) -> Result<T> {
    let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
    serde_json::from_slice(json).with_context(|| format!("cannot understand the model's {file}"))
}

pub fn read_required(folder: &Path, file: &str) -> Result<Vec<u8>> {
    let path = folder.join(file);
    std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))
}

fn read_optional<T: DeserializeOwned>(folder: &Path, file: &str) -> Result<Option<T>> {
    let path = folder.join(file);
    match std::fs::read(&path) {
        Ok(json) => parse_json(&json, file).map(Some),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
    }
}
