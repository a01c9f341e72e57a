//! Reads and saves the per-model choices that the user makes on the settings page. They are kept in
//! deja's `config.toml`.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use toml_edit::{DocumentMut, InlineTable, Item, TableLike, Value};

use crate::config::{self, ConfigFile};
use crate::util::env::Env;
use crate::util::files;

/// The table of `config.toml` that holds these choices and all other MiniMax settings.
pub const SETTINGS_TABLE: &str = "minimax";

const ENABLED_MODELS_KEY: &str = "enabled_model_ids";
const IMAGE_OVERRIDES_KEY: &str = "image_overrides";
const CONTEXT_WINDOWS_KEY: &str = "context_windows";
const USE_MAXIMUM_WINDOW_KEY: &str = "use_maximum_context_window";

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

    fn id(self) -> &'static str {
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
        let maximum = file.get(
            SETTINGS_TABLE,
            USE_MAXIMUM_WINDOW_KEY,
            "true or false",
            Item::as_bool,
        )?;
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
    let table = file.get(SETTINGS_TABLE, key, &expected, |item| {
        let entries = item.as_table_like()?.iter();
        entries
            .map(|(id, item)| Some((id.to_owned(), read(item)?)))
            .collect()
    });
    Ok(table?.unwrap_or_default())
}

/// The whole new value of one setting, as the settings page posts it.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "field", content = "value", rename_all = "camelCase")]
pub enum ChoiceUpdate {
    EnabledModelIds(BTreeMap<String, bool>),
    ImageOverrides(BTreeMap<String, ImageMode>),
    ContextWindows(BTreeMap<String, u32>),
    UseMaximumContextWindow(bool),
}

impl ChoiceUpdate {
    /// Writes the new value to `config.toml`, keeping the file's permissions.
    pub fn save(&self, env: &Env) -> Result<()> {
        // Two saves at once would each drop the other's field.
        files::create_private_dir(&env.cache_dir())?;
        let lock = files::open_lock_file(&env.cache_dir().join("minimax-settings.lock"))?;
        lock.lock()?;

        let path = config::config_file_path(env);
        let path = path.canonicalize().unwrap_or(path);
        let permissions = fs::metadata(&path)
            .ok()
            .map(|metadata| metadata.permissions());
        if permissions.as_ref().is_some_and(fs::Permissions::readonly) {
            bail!("cannot save to {}, which is read-only", path.display());
        }
        let text = self.apply(&files::read_text_or_empty(&path)?)?;
        files::create_private_dir(path.parent().unwrap_or(&path))?;
        files::write_atomic(&path, text.as_bytes())?;
        if let Some(permissions) = permissions {
            fs::set_permissions(&path, permissions)?;
        }
        Ok(())
    }

    /// Returns the text of `config.toml` with the new value. Comments, key spellings and line
    /// endings are kept.
    fn apply(&self, text: &str) -> Result<String> {
        fn inline_table<T, V: Into<Value>>(
            map: &BTreeMap<String, T>,
            to_value: impl Fn(&T) -> V,
        ) -> Value {
            InlineTable::from_iter(map.iter().map(|(id, value)| (id.as_str(), to_value(value))))
                .into()
        }
        let (key, mut value) = match self {
            Self::EnabledModelIds(ids) => (ENABLED_MODELS_KEY, inline_table(ids, |on| *on)),
            Self::ImageOverrides(modes) => {
                (IMAGE_OVERRIDES_KEY, inline_table(modes, |mode| mode.id()))
            }
            Self::ContextWindows(sizes) => (
                CONTEXT_WINDOWS_KEY,
                inline_table(sizes, |size| i64::from(*size)),
            ),
            Self::UseMaximumContextWindow(on) => (USE_MAXIMUM_WINDOW_KEY, (*on).into()),
        };
        let mut document: DocumentMut = text.parse()?;
        let name = existing_spelling(document.as_table(), SETTINGS_TABLE);
        let settings = document.entry(&name).or_insert_with(toml_edit::table);
        let settings = (settings.as_table_like_mut())
            .with_context(|| format!("`{name}` in the settings must be a table"))?;
        let key = existing_spelling(settings, key);
        match settings.get_mut(&key) {
            Some(Item::Value(old)) => {
                *value.decor_mut() = old.decor().clone();
                *old = value;
            }
            _ => drop(settings.insert(&key, value.into())),
        }
        let saved = document.to_string();
        Ok(match text.contains("\r\n") {
            true => saved.replace("\r\n", "\n").replace('\n', "\r\n"),
            false => saved,
        })
    }
}

/// Returns `key` as the table already spells it, such as in camel case, or else unchanged.
fn existing_spelling(table: &dyn TableLike, key: &str) -> String {
    let mut keys = table.iter().map(|(key, _)| key);
    let found = keys.find(|other| config::is_same_key(other, key));
    found.unwrap_or(key).to_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn any_model_id_is_saved_as_text(
            ids in prop::collection::btree_map("(?s).{0,12}", any::<bool>(), 0..4),
            before in prop::sample::select(vec![
                "",
                "minimax = { cache_ms = 1 }",
                "minimax.cache_ms = 1",
                "[MiniMax]\nenabledModelIds = { old = false } # why\n",
                "[minimax.enabled_model_ids]\nold = false\n[index]\n",
            ]),
        ) {
            let saved = ChoiceUpdate::EnabledModelIds(ids.clone()).apply(before).unwrap();
            let read = ModelChoices::read(&ConfigFile(saved.parse().unwrap())).unwrap();
            prop_assert_eq!(read.enabled, ids);
        }
    }
}
