//! The models that deja offers to DSH: MiniMax Code's own list, with the user's choices applied.

use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use serde::Serialize;
use serde_json::{Value, json};

use super::account::Account;
use super::choices::{ImageMode, ModelChoices};
use super::endpoints::BaseUrl;
use super::lenient_json::lenient_integer;
use super::problem::{Problem, ProblemCode};
use crate::util::files;

/// The thinking levels that both DSH and MiniMax support. MiniMax's gateway refuses to turn
/// thinking off.
const EFFORTS: [&str; 5] = ["low", "medium", "high", "xhigh", "max"];
const DEFAULT_EFFORTS: [&str; 2] = ["xhigh", "max"];

// These limits, in tokens, apply to a model whose entry gives none.
const DEFAULT_CONTEXT: u32 = 200_000;
const DEFAULT_MAX_OUTPUT: u32 = 128_000;

/// The list of models, as returned by `GET /models` and `deja minimax models --json`.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelRoster {
    /// The address to which DSH sends model requests.
    pub base_url: BaseUrl,
    /// The origin of the list: `config.yaml`, or `fallback` for the built-in list.
    pub source: &'static str,
    /// The reason why the built-in list is in use, if it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The same reason with its code.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<Problem>,
    pub models: Vec<RosterModel>,
    pub prefer_maximum_context: bool,
    /// The number of enabled models.
    pub active_count: usize,
    pub total_count: usize,
}

/// One model: what it supports, what the user chose for it, and the resulting settings.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RosterModel {
    pub id: String,
    pub name: String,
    /// The default context window, in tokens.
    pub context: u32,
    pub context_max: u32,
    pub context_options: Vec<u32>,
    /// The most tokens that the model writes in one reply.
    pub max_tokens: u32,
    /// Whether the model's entry says that it accepts images.
    pub vision: bool,
    /// Whether the model can think before it replies.
    pub reasoning: bool,
    /// The thinking levels that can be selected.
    pub efforts: Vec<&'static str>,
    /// Whether the user wants the model in DSH's picker. Conversations that use it work either way.
    pub enabled: bool,
    pub image_mode: ImageMode,
    /// The window that the user chose, if it is one of `context_options`.
    pub context_choice: Option<u32>,
    /// Whether DSH may send images, given `vision` and `image_mode`.
    pub images: bool,
    /// The context window that DSH uses, given the user's choices.
    pub context_window: u32,
}

impl Account<'_> {
    /// Lists the models from MiniMax Code's `config.yaml`, or the built-in ones if that gives none.
    pub fn roster(&self) -> ModelRoster {
        let choices = &self.settings.choices;
        let file = &self.settings.config_file;
        let (models, source, problem) = match read_configured_models(file, choices) {
            Ok(models) => (models, "config.yaml", None),
            Err(error) => {
                let reason = format!("{}: {}", self.env.display_path(file), error.root_cause());
                let code = ProblemCode::ModelsFileUnreadable.unless_known(&error).code;
                (
                    list_models(&built_in_provider(), choices),
                    "fallback",
                    Some(code.because(reason).in_file(self.env, file)),
                )
            }
        };
        ModelRoster {
            base_url: self.endpoints.llm.clone(),
            source,
            reason: problem.as_ref().map(Problem::to_string),
            problem,
            prefer_maximum_context: choices.use_maximum_window,
            active_count: models.iter().filter(|model| model.enabled).count(),
            total_count: models.len(),
            models,
        }
    }
}

fn read_configured_models(file: &Path, choices: &ModelChoices) -> Result<Vec<RosterModel>> {
    ensure!(
        file.exists(),
        ProblemCode::ModelsFileMissing.because("there is no such file")
    );
    // The parser's own message quotes the file, which can hold API keys.
    let config: Value =
        serde_saphyr::from_str(&files::read_text_or_empty(file)?).map_err(|error| {
            let line = error.location().map_or(1, |location| location.line());
            anyhow!("line {line} is not valid YAML")
        })?;
    let models = list_models(&config["provider"]["minimax"], choices);
    ensure!(
        !models.is_empty(),
        ProblemCode::ModelsFileEmpty.because("it lists no MiniMax models")
    );
    Ok(models)
}

/// Lists the models of a `provider.minimax` object that it does not disable, in its `model_order`.
fn list_models(provider: &Value, choices: &ModelChoices) -> Vec<RosterModel> {
    let entries = provider["models"].as_object().into_iter().flatten();
    let enabled = entries.filter(|(id, entry)| !id.is_empty() && entry["enabled"] != false);
    let mut models =
        Vec::from_iter(enabled.map(|(id, entry)| RosterModel::new(id, entry, choices)));
    models.sort_by_cached_key(|model| {
        let position = array_items(&provider["model_order"]).position(|id| *id == model.id);
        position.unwrap_or(usize::MAX)
    });
    models
}

/// Iterates over a JSON array. Any other value has no items.
fn array_items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

impl RosterModel {
    /// Combines a model's entry in `config.yaml` with the user's choices for it.
    fn new(id: &str, entry: &Value, choices: &ModelChoices) -> Self {
        let context = token_count(&entry["limit"]["context"]).unwrap_or(DEFAULT_CONTEXT);
        let context_options = context_options(entry, context);
        let context_max = context_options.last().copied().unwrap_or(context);
        let context_choice = choices.context_windows.get(id).copied();
        let context_choice = context_choice.filter(|size| context_options.contains(size));
        let automatic_window = if choices.use_maximum_window {
            context_max
        } else {
            context
        };

        let vision = match entry["modalities"]["input"].as_array() {
            Some(kinds) => kinds.iter().any(|kind| kind == "image"),
            None => entry["attachment"] == true,
        };
        let image_mode = choices.image_modes.get(id).copied().unwrap_or_default();
        let reasoning = entry["reasoning"] != false;
        let name = entry["name"].as_str().filter(|name| !name.is_empty());
        Self {
            id: id.to_owned(),
            name: name.unwrap_or(id).to_owned(),
            context,
            context_max,
            context_options,
            max_tokens: token_count(&entry["limit"]["output"]).unwrap_or(DEFAULT_MAX_OUTPUT),
            vision,
            reasoning,
            efforts: if reasoning {
                thinking_efforts(entry)
            } else {
                Vec::new()
            },
            enabled: choices.enabled.get(id) != Some(&false),
            image_mode,
            context_choice,
            images: image_mode == ImageMode::On || (image_mode == ImageMode::Auto && vision),
            context_window: context_choice.unwrap_or(automatic_window),
        }
    }
}

/// Reads a positive number of tokens.
fn token_count(value: &Value) -> Option<u32> {
    let count = u32::try_from(lenient_integer(value)?).ok()?;
    (count > 0).then_some(count)
}

/// Returns the context sizes that a model's entry offers, including its default, smallest first.
fn context_options(entry: &Value, default_size: u32) -> Vec<u32> {
    let listed = array_items(&entry["contextWindowOptions"]).filter_map(token_count);
    let mut sizes = Vec::from_iter(listed.chain([default_size]));
    sizes.sort();
    sizes.dedup();
    sizes
}

/// Returns the thinking levels that a model's entry offers, or else the default ones.
fn thinking_efforts(entry: &Value) -> Vec<&'static str> {
    let options = &entry["thinking"]["effortOptions"];
    let is_offered = |effort: &&str| array_items(options).any(|option| option == effort);
    let mut efforts = Vec::from_iter(EFFORTS.into_iter().filter(is_offered));
    if efforts.is_empty() {
        efforts.extend(DEFAULT_EFFORTS);
    }
    efforts
}

/// Returns the fallback list, in the format of `provider.minimax` in MiniMax Code's `config.yaml`.
fn built_in_provider() -> Value {
    let m3 = json!({
        "limit": {"context": 512_000, "output": 128_000},
        "contextWindowOptions": [512_000, 1_000_000],
        "attachment": true,
    });
    let mut flash = m3.clone();
    flash["thinking"] = json!({"effortOptions": EFFORTS});
    let m2 = json!({"limit": {"context": 200_000, "output": 128_000}});
    json!({"models": {
        "MiniMax-M3": m3,
        "MiniMax-M3.1-Flash-Preview": flash,
        "MiniMax-M2.7": m2,
        "MiniMax-M2.7-highspeed": m2,
    }})
}
