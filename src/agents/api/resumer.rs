//! The trait for writing an archived session into an agent's store, so that it can be resumed.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::model::{Message, Session};
use crate::util::env::Env;

/// Gives an agent a session that it does not have: a deleted one, or one that comes from another
/// machine or agent.
pub trait Resumer: Sync {
    /// Generates a session id in the shape that the agent expects.
    fn new_id(&self) -> String {
        uuid::Uuid::new_v4().to_string()
    }

    /// Returns the folder to write the session's native files to, when it is resumed in
    /// `directory`. This is its [`Format::base_folder`](super::Format::base_folder) afterwards.
    ///
    /// An agent that keeps its sessions in a database has none. Its archived records are never
    /// restored, and rebuilt files go to a temporary folder for [`Self::register`] to import.
    fn session_folder(&self, env: &Env, id: &str, directory: &Path) -> Option<PathBuf>;

    /// Returns false if writing a session needs the agent's program, and that is not installed.
    fn can_write(&self, _env: &Env) -> bool {
        true
    }

    /// Builds native files from turns alone, for a session that has none in this agent's format.
    ///
    /// Each turn is a key and its messages. Each file is returned as its path within the session
    /// folder and its text.
    fn rebuild_native_files(
        &self,
        env: &Env,
        session: &Session,
        directory: &Path,
        turns: &[(String, Vec<Message>)],
    ) -> Vec<(String, String)>;

    /// Tells the agent about the session that was just written to `folder`, if it keeps an index.
    fn register(&self, _env: &Env, _id: &str, _directory: &Path, _folder: &Path) -> Result<()> {
        Ok(())
    }
}
