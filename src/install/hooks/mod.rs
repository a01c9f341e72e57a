//! Brings the hooks in a config in line with the wanted ones, whatever the file's format.

mod groups;
mod tables;

use std::time::Duration;

use anyhow::Result;

use super::program::{DejaBinary, HookCommand};
use crate::agents::wiring::{Hook, HookConfig, HookFormat};

/// Hooks answer in milliseconds. This only bounds the wait on a stalled disk.
const HOOK_TIMEOUT: Duration = Duration::from_secs(10);

struct HookEntry {
    event: String,
    command: String,
}

/// A setting of the user's that stops the agent from running our hooks.
pub struct HookBlocker {
    pub what: String,
    pub fix: String,
}

/// A way of listing hooks in a file. An index counts along `entries`.
trait HookEditor {
    fn entries(&self, text: &str) -> Result<Vec<HookEntry>>;
    fn set_command(&self, text: &str, index: usize, command: &str) -> Result<String>;
    fn remove(&self, text: &str, index: usize) -> Result<String>;
    fn add(&self, text: &str, entries: &[HookEntry], timeout: u64) -> Result<String>;
    fn obstacles(&self, text: &str) -> Result<Vec<HookBlocker>>;
}

fn editor_for(hooks: &HookConfig) -> &dyn HookEditor {
    match &hooks.format {
        HookFormat::Groups(groups) => groups,
        HookFormat::Tables(tables) => tables,
    }
}

/// An entry that runs deja.
pub struct InstalledHook {
    index: usize,
    entry: HookEntry,
    pub call: HookCommand,
}

impl InstalledHook {
    pub fn matches(&self, hook: &Hook) -> bool {
        self.entry.event == hook.event && hook.args.split(' ').next() == Some(&self.call.name)
    }

    /// A command that the user has wrapped is theirs: never doubled, changed or removed.
    fn is_managed(&self) -> bool {
        self.call.program.is_some()
    }
}

pub fn find_installed(
    text: &str,
    hooks: &HookConfig,
    program: &DejaBinary,
) -> Result<Vec<InstalledHook>> {
    let entries = editor_for(hooks).entries(text)?.into_iter().enumerate();
    let found = entries.filter_map(|(index, entry)| {
        let call = program.parse_hook_command(&entry.command)?;
        Some(InstalledHook { index, entry, call })
    });
    Ok(found.collect())
}

pub fn find_blockers(text: &str, hooks: &HookConfig) -> Result<Vec<HookBlocker>> {
    editor_for(hooks).obstacles(text)
}

pub fn add(text: &str, hooks: &HookConfig, program: &DejaBinary) -> Result<String> {
    reconcile(text, hooks, hooks.wanted, program)
}

pub fn remove(text: &str, hooks: &HookConfig, program: &DejaBinary) -> Result<String> {
    reconcile(text, hooks, &[], program)
}

/// An entry that is already there keeps its place, and the timeout that the user gave it.
fn reconcile(
    text: &str,
    hooks: &HookConfig,
    wanted: &[Hook],
    program: &DejaBinary,
) -> Result<String> {
    let format = editor_for(hooks);
    let mut spare = find_installed(text, hooks, program)?;
    let mut text = text.to_owned();
    let mut missing = Vec::new();
    for hook in wanted {
        let command = program.shell_command(hook.args);
        let serving = (0..spare.len()).filter(|&at| spare[at].matches(hook));
        let Some(best) = serving.min_by_key(|&at| spare[at].is_managed()) else {
            let event = hook.event.to_owned();
            missing.push(HookEntry { event, command });
            continue;
        };
        let kept = spare.remove(best);
        if kept.is_managed() && kept.entry.command != command {
            text = format.set_command(&text, kept.index, &command)?;
        }
    }
    // Last first, so that the other indexes hold.
    for found in spare.iter().rev().filter(|found| found.is_managed()) {
        text = format.remove(&text, found.index)?;
    }
    if !missing.is_empty() {
        let timeout = HOOK_TIMEOUT.div_duration_f64(hooks.timeout_unit).round() as u64;
        text = format.add(&text, &missing, timeout)?;
    }
    // Never hand the agent a file that it cannot read.
    format.entries(&text)?;
    Ok(text)
}
