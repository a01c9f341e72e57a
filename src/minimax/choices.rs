//! Reads the per-model choices that the user makes on the settings page. They are kept in deja's
//! `config.toml`, where `choice_update` saves them.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use toml_edit::Item;

use super::problem::{Problem, ProblemCode};
use crate::config::ConfigFile;

/// The table of `config.toml` that holds these choices and all other MiniMax settings.
pub const SETTINGS_TABLE: &str = "minimax";

pub const ENABLED_MODELS_KEY: &str = "enabled_model_ids";
pub const IMAGE_OVERRIDES_KEY: &str = "image_overrides";
pub const CONTEXT_WINDOWS_KEY: &str = "context_windows";
pub const USE_MAXIMUM_WINDOW_KEY: &str = "use_maximum_context_window";

/// Whether DSH may send images to a model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ImageMode {
    /// The model's own entry decides.
    #[default]
    Auto,
    On,
    Off,
}

impl ImageMode {
    const ALL: [Self; 3] = [Self::Auto, Self::On, Self::Off];

    pub fn id(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::On => "on",
            Self::Off => "off",
        }
    }
}

/// The user's choices, by model id. A model without an entry keeps its defaults, so a new model
/// needs no setting.
#[derive(Debug, Default)]
pub struct ModelChoices {
    pub enabled: BTreeMap<String, bool>,
    pub image_modes: BTreeMap<String, ImageMode>,
    pub context_windows: BTreeMap<String, u32>,
    /// Whether a model without a chosen context window uses its largest one.
    pub use_maximum_window: bool,
}

impl ModelChoices {
    pub fn read(file: &ConfigFile) -> Result<Self> {
        let image_mode = |item: &Item| {
            let name = item.as_str()?.to_ascii_lowercase();
            ImageMode::ALL.into_iter().find(|mode| mode.id() == name)
        };
        let token_count = |item: &Item| item.as_integer()?.try_into().ok();
        let maximum = read_setting(file, USE_MAXIMUM_WINDOW_KEY, "true or false", Item::as_bool)?;
        Ok(Self {
            enabled: read_table_by_model(file, ENABLED_MODELS_KEY, "true or false", Item::as_bool)?,
            image_modes: read_table_by_model(
                file,
                IMAGE_OVERRIDES_KEY,
                r#""auto", "on" or "off""#,
                image_mode,
            )?,
            context_windows: read_table_by_model(
                file,
                CONTEXT_WINDOWS_KEY,
                "a number of tokens",
                token_count,
            )?,
            use_maximum_window: maximum.unwrap_or(false),
        })
    }
}

/// Reads a setting that maps model ids to values. `expected_value` describes a value for the error
/// message.
fn read_table_by_model<T>(
    file: &ConfigFile,
    key: &str,
    expected_value: &str,
    read: impl Fn(&Item) -> Option<T>,
) -> Result<BTreeMap<String, T>> {
    let expected = format!("a table of model ids in quotes, each set to {expected_value}");
    let table = read_setting(file, key, &expected, |item| {
        let entries = item.as_table_like()?.iter();
        entries
            .map(|(id, item)| Some((id.to_owned(), read(item)?)))
            .collect()
    });
    Ok(table?.unwrap_or_default())
}

/// Reads one of the MiniMax settings. If `convert` rejects its value, the error says that it must
/// be `expected`.
pub fn read_setting<T>(
    file: &ConfigFile,
    key: &str,
    expected: &str,
    convert: impl Fn(&Item) -> Option<T>,
) -> Result<Option<T>> {
    let value = file.get(SETTINGS_TABLE, key, expected, convert);
    value.map_err(|error| bad_setting(key, error).into())
}

/// Describes a MiniMax setting whose value cannot be used.
pub fn bad_setting(key: &str, reason: impl fmt::Display) -> Problem {
    let problem = ProblemCode::BadSetting.because(reason);
    problem.in_setting(format!("{SETTINGS_TABLE}.{key}"))
}
