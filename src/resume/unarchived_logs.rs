//! Remembers the logs that deja has written but will never archive, so that it writes each once.
//!
//! Such a log is for an excluded folder or agent, or lies outside the store that deja reads. Only
//! a hash and the log's id are kept, which reveal nothing about an excluded folder.

use std::path::PathBuf;

use anyhow::Result;

use super::rebuild::{RebuildPlan, live_turns};
use crate::archive::SessionCopy;
use crate::model::SessionKey;
use crate::util::env::Env;
use crate::util::files;

/// The cache's record of the log that one plan makes from one version of a session.
pub struct UnarchivedLog {
    folder: PathBuf,
    name: String,
}

impl UnarchivedLog {
    pub fn new(env: &Env, key: &SessionKey, original: &SessionCopy, plan: &RebuildPlan) -> Self {
        let (agent, max_tokens) = (&plan.location.key.agent, plan.max_tokens);
        let directory = plan.directory.display();
        let mut hasher = blake3::Hasher::new();
        hasher.update(format!("{key}\n{agent}\n{max_tokens}\n{directory}\n").as_bytes());
        for part in live_turns(original).flat_map(|turn| &turn.parts) {
            hasher.update(part.content.hash.as_bytes());
        }
        Self {
            folder: env.cache_dir().join("unarchived-logs"),
            name: hasher.finalize().to_hex().to_string(),
        }
    }

    /// Returns the id under which the log was written, if it has been.
    pub fn native_id(&self) -> Option<String> {
        let id = files::read_text_or_empty(&self.folder.join(&self.name)).ok()?;
        (!id.is_empty()).then_some(id)
    }

    pub fn save(&self, native_id: &str) -> Result<()> {
        files::create_private_dir(&self.folder)?;
        files::write_atomic(&self.folder.join(&self.name), native_id.as_bytes())
    }
}
