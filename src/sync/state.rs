//! What this machine knows of its remote. It lives in `sync/` beside the archive.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::key::SyncKey;
use crate::archive::to_pretty_json;
use crate::model::UnknownFields;
use crate::util::env::Env;
use crate::util::files;
use crate::util::progress::Progress;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SyncState {
    pub url: String,
    pub plain: bool,
    /// This machine's id, which names its branch.
    pub machine: String,
    /// The tokens of its last push, and of those that may or may not have arrived.
    pub tokens: Vec<String>,
    /// The commit of its branch that it last wrote or checked.
    pub commit: String,
    /// For each branch, the highest epoch and sequence number seen.
    pub marks: BTreeMap<String, (u64, u64)>,
    /// Stands for the remote's branches and the archive, when a sync last left nothing to do.
    pub settled: String,
    pub pruned: Pruned,
    pub last_attempt: Option<Timestamp>,
    pub last_success: Option<Timestamp>,
    pub failure: Option<SyncFailure>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// The rules that the remote was last made to obey, and each branch's epoch then.
#[derive(Default, Serialize, Deserialize)]
pub struct Pruned {
    pub rules: String,
    pub epochs: BTreeMap<String, u64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SyncFailure {
    pub since: Timestamp,
    pub message: String,
    #[serde(rename = "offline")]
    pub is_offline: bool,
}

pub fn random_id() -> String {
    blake3::hash(uuid::Uuid::new_v4().as_bytes()).to_hex()[..16].to_owned()
}

/// The files of `sync/`.
pub struct SyncFolder(pub PathBuf);

impl SyncFolder {
    pub fn of(env: &Env) -> Self {
        Self(env.data_dir().join("sync"))
    }

    pub fn key_path(&self) -> PathBuf {
        self.0.join("key")
    }

    /// A key that the remote may or may not have been changed to.
    pub fn next_key_path(&self) -> PathBuf {
        self.0.join("key.next")
    }

    pub fn transport(&self) -> PathBuf {
        self.0.join("transport.git")
    }

    pub fn quarantine(&self) -> PathBuf {
        self.0.join("quarantine")
    }

    pub fn load(&self) -> Result<Option<SyncState>> {
        let path = self.0.join("state.json");
        let invalid = || {
            format!(
                "{} is not valid; remove it and run `deja sync init URL`",
                path.display()
            )
        };
        let read =
            || serde_json::from_str(&files::read_text_or_empty(&path)?).with_context(invalid);
        path.exists().then(read).transpose()
    }

    pub fn require(&self) -> Result<SyncState> {
        self.load()?
            .context("sync is not set up; start with `deja sync init URL`")
    }

    pub fn save(&self, state: &SyncState) -> Result<()> {
        files::write_durably(
            &self.0.join("state.json"),
            to_pretty_json(state)?.as_bytes(),
        )
    }

    /// None for a plain remote.
    pub fn key(&self, state: &SyncState) -> Result<Option<SyncKey>> {
        let missing = || {
            format!(
                "{} is missing; run `deja sync init URL --key-file FILE`",
                self.key_path().display()
            )
        };
        (!state.plain)
            .then(|| SyncKey::load(&self.key_path())?.with_context(missing))
            .transpose()
    }

    pub fn lock_file(&self, name: &str) -> Result<File> {
        files::create_private_dir(&self.0)?;
        let path = self.0.join(name);
        let file = File::options().append(true).create(true).open(&path);
        file.with_context(|| format!("cannot open {}", path.display()))
    }

    /// Apart from the archive's lock, so that no snapshot waits for the network.
    pub fn lock(&self, progress: &dyn Progress) -> Result<File> {
        let file = self.lock_file("lock")?;
        if file.try_lock().is_err() {
            progress.warn("waiting for another sync to finish");
            file.lock().context("cannot lock the sync folder")?;
        }
        Ok(file)
    }
}
