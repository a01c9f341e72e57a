//! The operations that each file format for hooks must provide.

use anyhow::Result;

/// One hook in a config file, whether or not it runs deja.
pub struct HookEntry {
    /// The agent's name for the event that triggers the hook.
    pub event: String,
    /// The shell command that the hook runs.
    pub command: String,
}

/// A setting of the user's that stops the agent from running deja's hooks.
pub struct HookBlocker {
    /// A description of the problem.
    pub what: String,
    /// What the user should do about it.
    pub fix: String,
}

/// Reads and edits the hooks in the text of a config file. An edit returns the new text, and an
/// `index` is a position in the result of [`Self::entries`].
pub trait HookEditor {
    /// Lists every hook in the file.
    fn entries(&self, text: &str) -> Result<Vec<HookEntry>>;
    /// Changes the command of one hook, and keeps its other settings.
    fn set_command(&self, text: &str, index: usize, command: &str) -> Result<String>;
    fn remove(&self, text: &str, index: usize) -> Result<String>;
    /// Adds hooks. `timeout` is in the agent's own unit.
    fn add(&self, text: &str, entries: &[HookEntry], timeout: u64) -> Result<String>;
    fn blockers(&self, text: &str) -> Result<Vec<HookBlocker>>;
}
