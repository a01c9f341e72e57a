//! The names of models, and what the value of `deja embed --model` means.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::util::env::Env;

const DEFAULT_MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";
const MULTILINGUAL_ALIAS: &str = "multilingual";
const MULTILINGUAL_MODEL: &str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2";

/// The owner of a model that is named without one, as in the sentence-transformers library.
const DEFAULT_OWNER: &str = "sentence-transformers";
const MAX_NAME_PART_BYTES: usize = 96;

/// A model's name on the hub, in the form `owner/model`. It is safe in a URL and in a file name.
#[derive(Clone, Debug)]
pub struct ModelName(String);

impl ModelName {
    fn parse(text: &str) -> Result<Self> {
        let (owner, model) = text.split_once('/').unwrap_or((DEFAULT_OWNER, text));
        ensure!(
            is_valid_part(owner) && is_valid_part(model),
            "{text:?} is neither a folder nor a Hugging Face name such as {DEFAULT_MODEL}"
        );
        Ok(Self(format!("{owner}/{model}")))
    }

    /// Returns the name of the model's folder in the Hugging Face cache.
    pub(super) fn folder_name(&self) -> String {
        format!("models--{}", self.0.replace('/', "--"))
    }
}

impl fmt::Display for ModelName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Applies the hub's rules to an owner's or a model's name.
fn is_valid_part(part: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.');
    (1..=MAX_NAME_PART_BYTES).contains(&part.len())
        && part.chars().all(is_allowed)
        && part.trim_matches(['-', '.']) == part
        && !part.contains("--")
        && !part.contains("..")
}

/// Where a model comes from.
#[derive(Clone, Debug)]
pub enum ModelSource {
    Hub(ModelName),
    /// The absolute path of a folder that the user provides.
    Folder(PathBuf),
}

impl Default for ModelSource {
    fn default() -> Self {
        Self::Hub(ModelName(DEFAULT_MODEL.to_owned()))
    }
}

impl ModelSource {
    /// Interprets what the user typed: the alias, a folder that exists, or a name on the hub.
    pub fn from_argument(env: &Env, text: &str) -> Result<Self> {
        if text == MULTILINGUAL_ALIAS {
            return Self::from_name(MULTILINGUAL_MODEL);
        }
        let path = env.absolute_path(Path::new(text));
        if !text.is_empty() && path.is_dir() {
            return Ok(Self::Folder(path));
        }
        let is_path = text.starts_with(['.', '~']) || Path::new(text).has_root();
        ensure!(
            !is_path,
            "{} is not a folder; give --model the folder that holds the model's config.json",
            path.display()
        );
        ModelName::parse(text).map(Self::Hub)
    }

    /// Reverses [`Self::name`]. The result does not depend on the working directory.
    pub fn from_name(name: &str) -> Result<Self> {
        if Path::new(name).is_absolute() {
            return Ok(Self::Folder(name.into()));
        }
        ModelName::parse(name).map(Self::Hub)
    }

    /// Returns the model's full name on the hub, or its folder.
    pub fn name(&self) -> String {
        match self {
            Self::Hub(name) => name.to_string(),
            Self::Folder(folder) => folder.display().to_string(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::path::Component;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn a_name_is_refused_or_has_a_folder_of_its_own(text in r"[ab1/._\\?# é-]{0,7}") {
            if let Ok(name) = ModelName::parse(&text) {
                let folder = name.folder_name();
                let parts = Vec::from_iter(Path::new(&folder).components());
                prop_assert!(matches!(parts[..], [Component::Normal(_)]));
                prop_assert!(!folder.contains(['\\', '?', '#', ' ']));
                prop_assert_eq!(folder.replace("--", "/"), format!("models/{name}"));
            }
        }
    }
}
