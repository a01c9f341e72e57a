//! Saves a choice from the settings page in deja's `config.toml`, and leaves the rest of the file as
//! it is.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use toml_edit::{DocumentMut, InlineTable, Item, TableLike, Value};

use super::choices::{
    CONTEXT_WINDOWS_KEY, ENABLED_MODELS_KEY, IMAGE_OVERRIDES_KEY, ImageMode, SETTINGS_TABLE,
    USE_MAXIMUM_WINDOW_KEY,
};
use super::problem::{Problem, ProblemCode};
use crate::config;
use crate::util::env::Env;
use crate::util::files;

/// A change that the settings page posts.
#[derive(Debug)]
pub enum ChoiceUpdate {
    /// This replaces a setting, and with it the entries of all models.
    Setting(SettingValue),
    /// This changes one model's entry, so that it cannot undo what another page has saved.
    Model { id: String, choice: ModelChoice },
}

/// The whole new value of one setting.
#[derive(Debug, Deserialize)]
#[serde(tag = "field", content = "value", rename_all = "camelCase")]
pub enum SettingValue {
    EnabledModelIds(BTreeMap<String, bool>),
    ImageOverrides(BTreeMap<String, ImageMode>),
    ContextWindows(BTreeMap<String, u32>),
    UseMaximumContextWindow(bool),
}

/// The new value of a model's entry in one setting.
#[derive(Debug, Deserialize)]
#[serde(tag = "field", content = "value", rename_all = "camelCase")]
pub enum ModelChoice {
    EnabledModelIds(bool),
    ImageOverrides(ImageMode),
    /// `None` removes the entry.
    ContextWindows(Option<u32>),
}

impl ChoiceUpdate {
    /// Reads `{field, value}`, or `{field, model, value}` for one model.
    pub fn from_json(body: &serde_json::Value) -> serde_json::Result<Self> {
        Ok(match body.get("model") {
            Some(id) => Self::Model {
                id: String::deserialize(id)?,
                choice: ModelChoice::deserialize(body)?,
            },
            None => Self::Setting(SettingValue::deserialize(body)?),
        })
    }

    /// Writes the change to `config.toml`, keeping the file's permissions.
    pub fn save(&self, env: &Env) -> Result<(), Problem> {
        let path = config::config_file_path(env);
        let path = path.canonicalize().unwrap_or(path);
        let describe = |error| ProblemCode::SaveFailed.unless_known(&error);
        (self.save_to(env, &path)).map_err(|error| describe(error).in_file(env, &path))
    }

    fn save_to(&self, env: &Env, path: &Path) -> Result<()> {
        // Two saves at once would each drop the other's change.
        files::create_private_dir(&env.cache_dir())?;
        let lock = files::open_lock_file(&env.cache_dir().join("minimax-settings.lock"))?;
        lock.lock()?;

        let permissions = fs::metadata(path)
            .ok()
            .map(|metadata| metadata.permissions());
        if permissions.as_ref().is_some_and(fs::Permissions::readonly) {
            let reason = format!("cannot save to {}, which is read-only", path.display());
            bail!(ProblemCode::SettingsReadOnly.because(reason));
        }
        let text = self.apply(&files::read_text_or_empty(path)?)?;
        files::create_private_dir(path.parent().unwrap_or(path))?;
        files::write_atomic(path, text.as_bytes())?;
        if let Some(permissions) = permissions {
            fs::set_permissions(path, permissions)?;
        }
        Ok(())
    }

    /// Returns the text of `config.toml` with the change. Comments, key spellings and line endings
    /// are kept.
    fn apply(&self, text: &str) -> Result<String> {
        let mut document: DocumentMut = text.parse()?;
        let name = existing_spelling(document.as_table(), SETTINGS_TABLE);
        let settings = document.entry(&name).or_insert_with(toml_edit::table);
        let settings = (settings.as_table_like_mut())
            .with_context(|| format!("`{name}` in the settings must be a table"))?;
        match self {
            Self::Setting(value) => value.write_to(settings),
            Self::Model { id, choice } => choice.write_to(settings, id)?,
        }
        let saved = document.to_string();
        Ok(match text.contains("\r\n") {
            true => saved.replace("\r\n", "\n").replace('\n', "\r\n"),
            false => saved,
        })
    }
}

impl SettingValue {
    fn write_to(&self, settings: &mut dyn TableLike) {
        fn inline_table<T, V: Into<Value>>(
            map: &BTreeMap<String, T>,
            to_value: impl Fn(&T) -> V,
        ) -> Value {
            InlineTable::from_iter(map.iter().map(|(id, value)| (id.as_str(), to_value(value))))
                .into()
        }
        let (key, value) = match self {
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
        let key = existing_spelling(settings, key);
        set_value(settings, &key, value);
    }
}

impl ModelChoice {
    fn write_to(&self, settings: &mut dyn TableLike, model_id: &str) -> Result<()> {
        let (key, value): (_, Option<Value>) = match self {
            Self::EnabledModelIds(on) => (ENABLED_MODELS_KEY, Some((*on).into())),
            Self::ImageOverrides(mode) => (IMAGE_OVERRIDES_KEY, Some(mode.id().into())),
            Self::ContextWindows(size) => {
                (CONTEXT_WINDOWS_KEY, size.map(|size| i64::from(size).into()))
            }
        };
        let key = existing_spelling(settings, key);
        let setting = (settings.entry(&key)).or_insert(toml_edit::value(InlineTable::new()));
        let entries = (setting.as_table_like_mut())
            .with_context(|| format!("`{key}` in the settings must be a table"))?;
        match value {
            Some(value) => set_value(entries, model_id, value),
            None => drop(entries.remove(model_id)),
        }
        // The space before the closing brace belongs to the entry that used to be the last. A table
        // on several lines can hold comments, which formatting would remove.
        if let Some(inline) = setting.as_inline_table_mut()
            && !inline.to_string().contains('\n')
        {
            inline.fmt();
        }
        Ok(())
    }
}

/// Sets a key, and keeps the comment beside its old value.
fn set_value(table: &mut dyn TableLike, key: &str, mut value: Value) {
    match table.get_mut(key) {
        Some(Item::Value(old)) => {
            *value.decor_mut() = old.decor().clone();
            *old = value;
        }
        _ => drop(table.insert(key, value.into())),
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
    use crate::config::ConfigFile;
    use crate::minimax::choices::ModelChoices;

    fn enabled_in(text: &str) -> BTreeMap<String, bool> {
        let choices = ModelChoices::read(&ConfigFile(text.parse().unwrap()));
        choices.unwrap().enabled
    }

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
                "minimax.enabled_model_ids.old = false",
                "[minimax.enabled_model_ids]\nold = false\n[index]\n",
            ]),
        ) {
            let whole = ChoiceUpdate::Setting(SettingValue::EnabledModelIds(ids.clone()));
            prop_assert_eq!(&enabled_in(&whole.apply(before).unwrap()), &ids);

            let (mut text, mut expected) = (before.to_owned(), enabled_in(before));
            for (id, on) in ids {
                expected.insert(id.clone(), on);
                let choice = ModelChoice::EnabledModelIds(on);
                text = ChoiceUpdate::Model { id, choice }.apply(&text).unwrap();
                prop_assert_eq!(&enabled_in(&text), &expected);
            }
        }
    }
}
