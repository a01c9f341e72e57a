//! The sessions that the user has muted, which hooks never recall.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;

use crate::model::SessionKey;
use crate::util::env::Env;
use crate::util::files;

/// The muted sessions of this machine. They are kept beside the archive, as one `<agent>:<id>` on
/// each line of a file. Hold the archive's lock from loading them until saving a change.
pub struct MutedSessions {
    path: PathBuf,
    keys: BTreeSet<SessionKey>,
}

impl MutedSessions {
    pub fn load(env: &Env) -> Result<Self> {
        let path = env.data_dir().join("muted.txt");
        let keys = files::read_text_or_empty(&path)?
            .lines()
            .filter_map(|line| line.trim().split_once(':'))
            .map(|(agent, id)| SessionKey::new(agent, id))
            .collect();
        Ok(Self { path, keys })
    }

    pub fn keys(&self) -> impl Iterator<Item = &SessionKey> {
        self.keys.iter()
    }

    /// Returns false if the session was muted already.
    pub fn mute(&mut self, key: SessionKey) -> bool {
        self.keys.insert(key)
    }

    pub fn unmute(&mut self, key: &SessionKey) {
        self.keys.remove(key);
    }

    pub fn save(&self) -> Result<()> {
        let lines: String = self.keys.iter().map(|key| format!("{key}\n")).collect();
        files::write_durably(&self.path, lines.as_bytes())
    }
}
