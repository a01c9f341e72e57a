//! Embeds new turns in a detached process, so that no hook or search waits for the model.

use std::fs::File;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::installed_model::active_model;
use super::update::embed_pending;
use crate::app::App;
use crate::util::env::Env;
use crate::util::progress::SilentProgress;
use crate::util::{detached, files};

/// The command that the detached process is started with.
pub const BACKGROUND_COMMAND: &str = "hook-embed";

/// A process that searches often, such as the web view, starts an update at most this often.
const MIN_START_INTERVAL: Duration = Duration::from_secs(30);

/// The locks that allow one process at a time to embed. They are not in the vectors' folder, which
/// is deleted while they are held.
pub(super) struct EmbeddingLocks {
    embedding: File,
    /// `deja embed` holds this one too, which asks a background process to make way.
    foreground: File,
}

impl EmbeddingLocks {
    fn open(env: &Env) -> Result<Self> {
        files::create_private_dir(&env.cache_dir())?;
        Ok(Self {
            embedding: files::open_lock_file(&env.cache_dir().join("embedding.lock"))?,
            foreground: files::open_lock_file(&env.cache_dir().join("embedding-foreground.lock"))?,
        })
    }

    /// Takes over from a background process, which stops after its current batch.
    pub fn wait_for_both(env: &Env) -> Result<Self> {
        let locks = Self::open(env)?;
        locks.foreground.lock()?;
        locks.embedding.lock()?;
        Ok(locks)
    }

    fn is_wanted_in_foreground(&self) -> bool {
        self.foreground.try_lock().is_err() || self.foreground.unlock().is_err()
    }
}

/// Starts a detached process that calls [`update_in_background`], if a model is in use. It ignores
/// errors, because the next search tries again and says what is not embedded.
pub fn start_background_update(env: &Env) {
    static LAST_START: Mutex<Option<Instant>> = Mutex::new(None);
    let mut last_start = LAST_START.lock().unwrap_or_else(PoisonError::into_inner);
    let is_due = last_start.is_none_or(|start| start.elapsed() > MIN_START_INTERVAL);
    if is_due && matches!(active_model(env), Ok(Some(_))) {
        *last_start = Some(Instant::now());
        let _ = detached::spawn_self(env, &[BACKGROUND_COMMAND]);
    }
}

/// Embeds what is new on one core, unless another process is already embedding.
pub fn update_in_background(env: &Env) -> Result<()> {
    let Some(model) = active_model(env)? else {
        return Ok(());
    };
    let locks = EmbeddingLocks::open(env)?;
    if locks.embedding.try_lock().is_err() {
        return Ok(());
    }
    let should_stop = || locks.is_wanted_in_foreground() || !env.cache_dir().exists();
    let one_core = rayon::ThreadPoolBuilder::new().num_threads(1).build()?;
    one_core.install(|| embed_pending(&App::open(env)?, &model, &SilentProgress, &should_stop))
}
