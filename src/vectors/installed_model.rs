//! The model in use. deja keeps its own converted copy beside the archive, so that clearing a cache
//! does not turn search by meaning off.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::quantized::dot;
use crate::encoder::{self, Encoder, MODEL_FILES};
use crate::util::env::Env;
use crate::util::files;
use crate::util::platform;

/// These have nothing in common, so their similarity is what a model gives by chance.
const UNRELATED_TEXTS: [&str; 8] = [
    "The login form rejects a valid password after the last upgrade.",
    "Add an index to the orders table, because the monthly report is slow.",
    "We walked along the river and had soup at a small inn.",
    "The legend of the chart overlaps its axis on narrow screens.",
    "Translate the release announcement into Spanish.",
    "Why does the compiler warn about an unused variable here?",
    "My sister plays the cello in a youth orchestra.",
    "The container runs out of memory while it resizes photos.",
];

/// The model that `deja embed` has installed.
#[derive(Serialize, Deserialize)]
pub struct SelectedModel {
    /// The model's name on the hub, or the folder that it came from.
    pub name: String,
    /// A hash of the model's files. Vectors can be compared only if they come from the same one.
    pub(super) fingerprint: String,
    /// The similarity that the model gives to unrelated texts, which is far from 0 for some.
    pub(super) chance_similarity: f32,
}

impl SelectedModel {
    pub(super) fn open_encoder(&self, env: &Env) -> Result<Encoder> {
        Encoder::open(&self.folder(env))
            .with_context(|| format!("the model {} cannot be loaded", self.name))
    }

    fn folder(&self, env: &Env) -> PathBuf {
        models_folder(env).join(&self.fingerprint)
    }
}

/// Returns whether `DEJA_EMBED` turns search by meaning off.
pub fn is_disabled(env: &Env) -> bool {
    env.bool_var("DEJA_EMBED") == Some(false)
}

/// Returns whether a model has been selected and is not turned off. It may prove unreadable.
pub fn is_in_use(env: &Env) -> bool {
    !matches!(active_model(env), Ok(None))
}

/// Returns the installed model, whether or not `DEJA_EMBED` allows its use.
pub fn selected_model(env: &Env) -> Result<Option<SelectedModel>> {
    let path = selection_file(env);
    let describe = || format!("cannot read {}", path.display());
    match files::read(&path) {
        Ok(bytes) => serde_json::from_slice(&bytes).with_context(describe),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error).with_context(describe),
    }
}

/// Returns the model to search and embed with, if there is one.
pub fn active_model(env: &Env) -> Result<Option<SelectedModel>> {
    match is_disabled(env) {
        true => Ok(None),
        false => selected_model(env),
    }
}

/// Reads every byte of the installed model, and fails if it is missing or damaged.
pub fn is_model_intact(env: &Env) -> Result<()> {
    let model = selected_model(env)?.context("no model is installed")?;
    encoder::verify(&model.folder(env))
}

/// Converts the model in `model_folder` and selects it. Until that succeeds, the previous model
/// stays in use.
pub fn install_model(env: &Env, name: &str, model_folder: &Path) -> Result<()> {
    let folder = models_folder(env);
    files::create_private_dir(&folder)?;
    let staging = tempfile::tempdir_in(&folder)?;
    encoder::prepare(model_folder, name, staging.path())?;
    let model = SelectedModel {
        name: name.to_owned(),
        fingerprint: fingerprint(name, model_folder)?,
        chance_similarity: chance_similarity(&Encoder::open(staging.path())?),
    };
    files::remove_if_exists(&model.folder(env))?;
    platform::rename_folder(&staging.keep(), &model.folder(env))?;
    files::write_durably(&selection_file(env), &serde_json::to_vec(&model)?)?;

    for entry in fs::read_dir(&folder)? {
        let path = entry?.path();
        if path != model.folder(env) && path != selection_file(env) {
            files::remove_if_exists(&path)?;
        }
    }
    Ok(())
}

pub(super) fn uninstall_model(env: &Env) -> Result<()> {
    files::remove_if_exists(&selection_file(env))?;
    files::remove_if_exists(&models_folder(env))
}

pub fn models_folder(env: &Env) -> PathBuf {
    env.data_dir().join("embedding-model")
}

fn selection_file(env: &Env) -> PathBuf {
    models_folder(env).join("selected.json")
}

/// The name is part of the hash, because it can decide which prefix the model's texts get.
fn fingerprint(name: &str, model_folder: &Path) -> Result<String> {
    let mut hasher = blake3::Hasher::new();
    hasher.update(name.as_bytes());
    let paths = MODEL_FILES.iter().map(|file| model_folder.join(file.path));
    for path in paths.filter(|path| path.exists()) {
        files::open(&path)
            .and_then(|file| hasher.update_reader(file).map(drop))
            .with_context(|| format!("cannot read {}", path.display()))?;
    }
    Ok(hasher.finalize().to_hex()[..16].to_owned())
}

fn chance_similarity(encoder: &Encoder) -> f32 {
    let (queries, passages) = UNRELATED_TEXTS.split_at(UNRELATED_TEXTS.len() / 2);
    let passages = encoder.encode_passages(passages, super::passages::MAX_PASSAGE_TOKENS);
    let mut total = 0.0;
    for query in queries {
        let query = encoder.encode_query(query);
        total += passages.iter().map(|other| dot(&query, other)).sum::<f32>();
    }
    total / (queries.len() * passages.len()) as f32
}
