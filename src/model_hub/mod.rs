//! Gets an embedding model's files from the Hugging Face Hub, and keeps them in the cache that
//! Hugging Face's own tools use, so that a model is downloaded once for all of them.
//!
//! [`find_model`] says whether the files are here or what is missing. Nothing is downloaded until
//! the caller runs the [`Download`] that it returns.

mod cache;
mod checksum;
mod client;
mod download;
mod name;
mod settings;

use std::path::PathBuf;

use anyhow::{Context, Result, bail};

pub use download::Download;
pub use name::{ModelName, ModelSource};

use crate::encoder::MODEL_FILES;
use crate::util::env::Env;
use crate::util::progress::Progress;
use cache::{CachedFileState, ModelCache};
use client::HubClient;

/// Where a model's files are, or what it takes to get them.
pub enum ModelLocation {
    /// The files are in this folder of the cache, and match their checksums.
    Cached(PathBuf),
    OnHub(Box<Download>),
}

/// Looks for the model in the cache. Only if it is not complete there does this ask the hub for the
/// sizes and checksums of its files.
pub fn find_model(env: &Env, name: &ModelName, progress: &dyn Progress) -> Result<ModelLocation> {
    let cache = ModelCache::new(&settings::cache_dir(env), name);
    let cached = inspect_cache(&cache);
    let Some(variable) = settings::offline_variable(env) else {
        return match cached {
            Ok(cached) if cached.unknown_files.is_empty() => {
                Ok(ModelLocation::Cached(cached.folder))
            }
            _ => {
                let download = Download::plan(HubClient::new(env, name)?, cache)?;
                Ok(ModelLocation::OnHub(Box::new(download)))
            }
        };
    };
    let cached = cached.with_context(|| {
        format!(
            "cannot download {name} while {variable} is set; unset it, or give --model a folder \
             that holds the model"
        )
    })?;
    if !cached.unknown_files.is_empty() {
        progress.warn(&format!(
            "the cache has no {} for {name}; since {variable} is set, deja assumes that the model \
             has none",
            cached.unknown_files.join(" or ")
        ));
    }
    Ok(ModelLocation::Cached(cached.folder))
}

/// Returns the folder that holds everything that has been downloaded of a model.
pub fn cache_folder(env: &Env, name: &ModelName) -> PathBuf {
    ModelCache::new(&settings::cache_dir(env), name).folder
}

/// A revision in the cache that has all the required files, and no damaged one.
struct CachedModel {
    folder: PathBuf,
    /// The optional files that are not cached, although the model may have them.
    unknown_files: Vec<&'static str>,
}

/// Verifies the cached files of the model. The error says why they cannot be used.
fn inspect_cache(cache: &ModelCache) -> Result<CachedModel> {
    let commit = cache
        .main_commit()
        .with_context(|| format!("it is not in {}", cache.folder.display()))?;
    let folder = cache.snapshot_folder(&commit);
    let mut unknown_files = Vec::new();
    for file in MODEL_FILES {
        let path = folder.join(file.path);
        match cache.check_file(&path) {
            CachedFileState::Intact => {}
            CachedFileState::Damaged => bail!("{} is damaged", path.display()),
            CachedFileState::Unverifiable => bail!("{} cannot be verified", path.display()),
            CachedFileState::Missing if file.is_required => bail!("{} is missing", path.display()),
            CachedFileState::Missing if cache.is_known_absent(&commit, file.path) => {}
            CachedFileState::Missing => unknown_files.push(file.path),
        }
    }
    Ok(CachedModel {
        folder,
        unknown_files,
    })
}
