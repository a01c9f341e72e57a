//! Adds, updates and removes deja's hooks in an agent's config file, whatever the file's format.

mod editor;
mod json_groups;
mod toml_tables;
mod trigger_list;

use std::time::Duration;

use anyhow::Result;

use super::binary::{DejaBinary, HookCommand};
use crate::agents::wiring::{Hook, HookConfig, HookFormat};
use editor::{HookBlocker, HookEditor, HookEntry};

/// The timeout that a new hook gets. Hooks answer in milliseconds, so it only bounds the wait on
/// a stalled disk.
const HOOK_TIMEOUT: Duration = Duration::from_secs(10);

/// A hook in a config file that runs deja.
pub struct InstalledHook {
    /// The position among all the file's hooks.
    index: usize,
    entry: HookEntry,
    /// The parts of the entry's command.
    pub parsed: HookCommand,
}

impl InstalledHook {
    /// Returns whether this runs the same `hook-*` command on the same event, with any flags.
    pub fn matches(&self, wanted: &Hook) -> bool {
        self.entry.event == wanted.event && wanted.args.split(' ').next() == Some(&self.parsed.name)
    }

    /// Returns whether deja may change or remove the hook. It may not if the user has wrapped the
    /// call in a command of their own.
    fn is_managed(&self) -> bool {
        self.parsed.program.is_some()
    }
}

/// Lists the hooks in a config file that run deja.
pub fn find_installed(
    text: &str,
    config: &HookConfig,
    binary: &DejaBinary,
) -> Result<Vec<InstalledHook>> {
    let entries = editor_for(config).entries(text)?;
    let installed = entries
        .into_iter()
        .enumerate()
        .filter_map(|(index, entry)| {
            let parsed = binary.parse_hook_command(&entry.command)?;
            Some(InstalledHook {
                index,
                entry,
                parsed,
            })
        });
    Ok(installed.collect())
}

/// Lists the events on which deja wants a hook and the config file has one that is not deja's.
pub fn find_shared_events(
    text: &str,
    config: &HookConfig,
    binary: &DejaBinary,
) -> Result<Vec<&'static str>> {
    let mut others = editor_for(config).entries(text)?;
    others.retain(|entry| binary.parse_hook_command(&entry.command).is_none());
    let events = config.wanted.iter().map(|hook| hook.event);
    Ok(events
        .filter(|event| others.iter().any(|entry| entry.event == *event))
        .collect())
}

/// Lists the settings in a config file that keep hooks from running.
pub fn find_blockers(text: &str, config: &HookConfig) -> Result<Vec<HookBlocker>> {
    editor_for(config).blockers(text)
}

/// Returns the text with each of the agent's wanted hooks, and no other that deja manages.
pub fn add(text: &str, config: &HookConfig, binary: &DejaBinary) -> Result<String> {
    reconcile(text, config, config.wanted, binary)
}

/// Returns the text without the hooks that deja manages.
pub fn remove(text: &str, config: &HookConfig, binary: &DejaBinary) -> Result<String> {
    reconcile(text, config, &[], binary)
}

/// Makes deja's hooks in the text equal to `wanted`. A hook that is already there keeps its place
/// and the timeout that the user gave it.
fn reconcile(
    text: &str,
    config: &HookConfig,
    wanted: &[Hook],
    binary: &DejaBinary,
) -> Result<String> {
    let editor = editor_for(config);
    let mut unmatched = find_installed(text, config, binary)?;
    let mut text = text.to_owned();
    let mut missing = Vec::new();
    for hook in wanted {
        let command = binary.command_for_shell(config.windows_shell, hook.args)?;
        match take_best_match(&mut unmatched, hook) {
            Some(existing) if existing.is_managed() && existing.entry.command != command => {
                text = editor.set_command(&text, existing.index, &command)?;
            }
            Some(_) => {}
            None => missing.push(HookEntry {
                event: hook.event.to_owned(),
                command,
            }),
        }
    }
    // Removing from the end keeps the other indexes valid.
    for surplus in unmatched.iter().rev().filter(|hook| hook.is_managed()) {
        text = editor.remove(&text, surplus.index)?;
    }
    if !missing.is_empty() {
        let timeout = HOOK_TIMEOUT.div_duration_f64(config.timeout_unit).round() as u64;
        text = editor.add(&text, &missing, timeout)?;
    }
    // Parse the result, so that the agent never gets a file that it cannot read.
    editor.entries(&text)?;
    Ok(text)
}

/// Removes and returns the hook that already does the job of `wanted`. One that the user has
/// wrapped is preferred, since it cannot be removed and would otherwise run as a duplicate.
fn take_best_match(installed: &mut Vec<InstalledHook>, wanted: &Hook) -> Option<InstalledHook> {
    let position = installed
        .iter()
        .position(|hook| hook.matches(wanted) && !hook.is_managed())
        .or_else(|| installed.iter().position(|hook| hook.matches(wanted)))?;
    Some(installed.remove(position))
}

fn editor_for(config: &HookConfig) -> &dyn HookEditor {
    match &config.format {
        HookFormat::Groups(groups) => groups,
        HookFormat::TriggerList => &trigger_list::TriggerList,
        HookFormat::Tables(tables) => tables,
    }
}
