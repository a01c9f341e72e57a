//! The `sync/` folder beside the archive, and what this machine remembers there between syncs.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::branch::BranchVersion;
use super::key::SyncKey;
use super::transport::{MACHINE_ID_DIGITS, MachineId};
use crate::archive::{RemovalRules, to_pretty_json};
use crate::model::UnknownFields;
use crate::util::env::Env;
use crate::util::files;
use crate::util::platform;
use crate::util::progress::Progress;

/// What this machine knows of its remote. It is stored in `sync/state.json`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SyncState {
    pub url: String,
    /// The remote is not encrypted.
    #[serde(rename = "plain")]
    pub is_plain: bool,
    /// This machine's id, which names its branch.
    #[serde(rename = "machine")]
    pub machine_id: MachineId,
    /// The token of this machine's last confirmed push, and of later ones that may have arrived.
    #[serde(rename = "tokens")]
    pub push_tokens: Vec<String>,
    /// The commit of this machine's branch that it last wrote or checked, in hex.
    #[serde(rename = "commit")]
    pub own_commit: String,
    /// The highest version seen of each branch, by which a rollback is detected.
    #[serde(rename = "marks")]
    pub seen_versions: BTreeMap<MachineId, BranchVersion>,
    /// A hash of the remote's branches and the archive from when a sync last left nothing to do.
    /// While it still matches, a sync ends after listing the remote's branches.
    #[serde(rename = "settled")]
    pub up_to_date_digest: String,
    #[serde(rename = "pruned")]
    pub last_prune: LastPrune,
    /// The machines whose branches keep removed data, because the remote refused to replace them.
    #[serde(rename = "unpurged")]
    pub branches_with_removed_data: Vec<MachineId>,
    /// The machines whose branches keep commits with an earlier key, for the same reason.
    #[serde(rename = "old_key")]
    pub branches_with_old_key: Vec<MachineId>,
    /// The most bytes to send in one push, if the remote has refused a larger one.
    pub push_limit: Option<u64>,
    pub last_attempt: Option<Timestamp>,
    pub last_success: Option<Timestamp>,
    /// Why the last sync failed or refused something, if it did.
    pub failure: Option<SyncFailure>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

impl SyncState {
    /// Returns whether the remote may still hold something that was forgotten or scrubbed.
    pub fn is_purge_pending(&self, rules: &RemovalRules) -> bool {
        self.has_unpruned_rules(rules) || !self.branches_with_removed_data.is_empty()
    }

    /// Returns whether there are tombstones or scrub rules that no sync has applied to the remote.
    pub fn has_unpruned_rules(&self, rules: &RemovalRules) -> bool {
        !rules.is_empty() && rules.digest != self.last_prune.rules_digest
    }
}

/// The rules and the branches as they were when a sync last checked for git objects to delete.
#[derive(Default, Serialize, Deserialize)]
pub struct LastPrune {
    /// The digest of the tombstones and scrub rules that the remote was made to obey.
    #[serde(rename = "rules")]
    pub rules_digest: String,
    /// The epoch of each branch. A different one means that the branch has been replaced since.
    pub epochs: BTreeMap<MachineId, u64>,
}

/// An unbroken series of failed syncs.
#[derive(Clone, Serialize, Deserialize)]
pub struct SyncFailure {
    /// When the first of them failed.
    pub since: Timestamp,
    /// The error of the latest one.
    pub message: String,
    /// The latest one failed only because the network was unavailable.
    #[serde(rename = "offline")]
    pub is_offline: bool,
}

/// Returns random hex digits for a machine's id or a push token.
pub fn random_id() -> String {
    blake3::hash(uuid::Uuid::new_v4().as_bytes()).to_hex()[..MACHINE_ID_DIGITS].to_owned()
}

/// The `sync/` folder, which holds the state, the key, the mirror of the remote and the locks.
pub struct SyncFolder {
    path: PathBuf,
}

impl SyncFolder {
    pub fn new(env: &Env) -> Self {
        Self {
            path: env.data_dir().join("sync"),
        }
    }

    pub fn key_path(&self) -> PathBuf {
        self.path.join("key")
    }

    /// Returns where a rekey keeps the new key until the remote is known to use it.
    pub fn next_key_path(&self) -> PathBuf {
        self.path.join("key.next")
    }

    /// Returns the path of the bare repository that mirrors the remote.
    pub fn mirror_path(&self) -> PathBuf {
        self.path.join("transport.git")
    }

    /// Returns the path of the repository that holds the commits of a push.
    pub fn outbox_path(&self) -> PathBuf {
        self.path.join("outbox.git")
    }

    pub fn quarantine_path(&self) -> PathBuf {
        self.path.join("quarantine")
    }

    /// Deletes the mirror and the quarantine, so that the next fetch downloads the branches in full.
    pub fn remove_mirror(&self) -> Result<()> {
        let (mirror, trash) = (self.mirror_path(), self.quarantine_path());
        files::remove_if_exists(&trash)?;
        if mirror.exists() {
            // Git would trust what a kill leaves of a mirror, so it is first moved out of the way.
            platform::rename_folder(&mirror, &trash)
                .with_context(|| format!("cannot remove {}", mirror.display()))?;
        }
        files::remove_if_exists(&trash)
    }

    fn state_path(&self) -> PathBuf {
        self.path.join("state.json")
    }

    /// Loads the state, or returns `None` if sync is not set up.
    pub fn load_state(&self) -> Result<Option<SyncState>> {
        let path = self.state_path();
        if !path.exists() {
            return Ok(None);
        }
        let state =
            serde_json::from_str(&files::read_text_or_empty(&path)?).with_context(|| {
                format!(
                    "{} is not valid; remove it and run `deja sync init URL`",
                    path.display()
                )
            })?;
        Ok(Some(state))
    }

    /// Loads the state, and fails if sync is not set up.
    pub fn require_state(&self) -> Result<SyncState> {
        self.load_state()?
            .context("sync is not set up; start with `deja sync init URL`")
    }

    pub fn save_state(&self, state: &SyncState) -> Result<()> {
        files::write_durably(&self.state_path(), to_pretty_json(state)?.as_bytes())
    }

    /// Loads the remote's key, or returns `None` for a plain remote.
    pub fn load_key(&self, state: &SyncState) -> Result<Option<SyncKey>> {
        if state.is_plain {
            return Ok(None);
        }
        let path = self.key_path();
        let key = SyncKey::load(&path)?.with_context(|| {
            format!(
                "{} is missing; run `deja sync init URL --key-file FILE`",
                path.display()
            )
        })?;
        Ok(Some(key))
    }

    /// Opens or creates a lock file in the folder, without locking it.
    pub fn open_lock_file(&self, name: &str) -> Result<File> {
        files::create_private_dir(&self.path)?;
        let path = self.path.join(name);
        let file = files::open_lock_file(&path);
        file.with_context(|| format!("cannot open {}", path.display()))
    }

    /// Takes the lock that allows one sync at a time, until the returned file is dropped. It is
    /// separate from the archive's lock, so that no snapshot waits for the network.
    pub fn lock(&self, progress: &dyn Progress) -> Result<File> {
        let file = self.open_lock_file("lock")?;
        if file.try_lock().is_err() {
            progress.warn("waiting for another sync to finish");
            file.lock().context("cannot lock the sync folder")?;
        }
        Ok(file)
    }
}
