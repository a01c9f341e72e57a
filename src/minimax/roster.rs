//! The models on offer: MiniMax Code's own list, with the user's choices applied.

use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use serde::Serialize;
use serde_json::{Value, json};

use super::choices::{ImageMode, ModelChoices};
use super::endpoints::BaseUrl;
use super::{Account, lenient_integer};
use crate::util::files;

/// The thinking levels that DSH has and MiniMax takes. The gateway refuses to stop thinking.
const EFFORTS: [&str; 5] = ["low", "medium", "high", "xhigh", "max"];
const DEFAULT_EFFORTS: [&str; 2] = ["xhigh", "max"];

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelRoster {
    pub base_url: BaseUrl,
    /// `config.yaml`, or `fallback` for the built-in list.
    pub source: &'static str,
    /// Why the built-in list is in use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub models: Vec<RosterModel>,
    pub prefer_maximum_context: bool,
    pub active_count: usize,
    pub total_count: usize,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RosterModel {
    pub id: String,
    pub name: String,
    pub context: u32,
    pub context_max: u32,
    pub context_options: Vec<u32>,
    pub max_tokens: u32,
    pub vision: bool,
    pub reasoning: bool,
    pub efforts: Vec<&'static str>,
    pub enabled: bool,
    pub image_mode: ImageMode,
    pub context_choice: Option<u32>,
    /// What the choices come to.
    pub images: bool,
    pub context_window: u32,
}

impl Account<'_> {
    pub fn roster(&self) -> ModelRoster {
        let choices = &self.settings.choices;
        let file = &self.settings.config_file;
        let (models, source, reason) = match read_configured_models(file, choices) {
            Ok(models) => (models, "config.yaml", None),
            Err(error) => {
                let reason = format!("{}: {}", self.env.display_path(file), error.root_cause());
                (
                    list_models(&built_in_provider(), choices),
                    "fallback",
                    Some(reason),
                )
            }
        };
        ModelRoster {
            base_url: self.endpoints.llm.clone(),
            source,
            reason,
            prefer_maximum_context: choices.use_maximum_window,
            active_count: models.iter().filter(|model| model.enabled).count(),
            total_count: models.len(),
            models,
        }
    }
}

fn read_configured_models(file: &Path, choices: &ModelChoices) -> Result<Vec<RosterModel>> {
    ensure!(file.exists(), "there is no such file");
    // The parser's own message quotes the file, which can hold API keys.
    let config: Value =
        serde_saphyr::from_str(&files::read_text_or_empty(file)?).map_err(|error| {
            let line = error.location().map_or(1, |at| at.line());
            anyhow!("line {line} is not valid YAML")
        })?;
    let models = list_models(&config["provider"]["minimax"], choices);
    ensure!(!models.is_empty(), "it lists no MiniMax models");
    Ok(models)
}

fn list_models(provider: &Value, choices: &ModelChoices) -> Vec<RosterModel> {
    let entries = provider["models"].as_object().into_iter().flatten();
    let shown = entries.filter(|(id, entry)| !id.is_empty() && entry["enabled"] != false);
    let mut models = Vec::from_iter(shown.map(|(id, entry)| RosterModel::new(id, entry, choices)));
    models.sort_by_cached_key(|model| {
        let place = array_items(&provider["model_order"]).position(|id| *id == model.id);
        place.unwrap_or(usize::MAX)
    });
    models
}

fn array_items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

impl RosterModel {
    fn new(id: &str, entry: &Value, choices: &ModelChoices) -> Self {
        let tokens = |value: &Value| {
            u32::try_from(lenient_integer(value)?)
                .ok()
                .filter(|n| *n > 0)
        };
        let context = tokens(&entry["limit"]["context"]).unwrap_or(200_000);
        let wider = array_items(&entry["contextWindowOptions"]).filter_map(tokens);
        let mut context_options = Vec::from_iter(wider.chain([context]));
        context_options.sort();
        context_options.dedup();
        let context_max = context_options.last().copied().unwrap_or(context);
        let context_choice = choices.context_windows.get(id).copied();
        let context_choice = context_choice.filter(|size| context_options.contains(size));

        let vision = match entry["modalities"]["input"].as_array() {
            Some(kinds) => kinds.iter().any(|kind| kind == "image"),
            None => entry["attachment"] == true,
        };
        let image_mode = choices.image_modes.get(id).copied().unwrap_or_default();

        let reasoning = entry["reasoning"] != false;
        let offered =
            |effort: &&str| array_items(&entry["thinking"]["effortOptions"]).any(|e| e == effort);
        let mut efforts = Vec::from_iter(EFFORTS.into_iter().filter(offered));
        if efforts.is_empty() {
            efforts.extend(DEFAULT_EFFORTS);
        }
        efforts.retain(|_| reasoning);

        let name = entry["name"].as_str().filter(|name| !name.is_empty());
        Self {
            id: id.to_owned(),
            name: name.unwrap_or(id).to_owned(),
            context,
            context_max,
            context_options,
            max_tokens: tokens(&entry["limit"]["output"]).unwrap_or(128_000),
            vision,
            reasoning,
            efforts,
            enabled: choices.enabled.get(id) != Some(&false),
            image_mode,
            context_choice,
            images: image_mode == ImageMode::On || image_mode == ImageMode::Auto && vision,
            context_window: context_choice.unwrap_or(match choices.use_maximum_window {
                true => context_max,
                false => context,
            }),
        }
    }
}

/// In the form of `provider.minimax` in the client's config.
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
