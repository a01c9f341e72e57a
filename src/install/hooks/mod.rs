//! Brings the hooks in a config in line with the wanted ones, whatever the file's format.

mod groups;
mod tables;

use std::time::Duration;

use anyhow::Result;

use super::program::{Call, Program};
use crate::agents::wiring::{Hook, HookFormat, Hooks};

/// Hooks answer in milliseconds. This only bounds the wait on a stalled disk.
const TIMEOUT: Duration = Duration::from_secs(10);

struct Entry {
    event: String,
    command: String,
}

/// A setting of the user's that stops the agent from running our hooks.
pub struct Obstacle {
    pub what: String,
    pub fix: String,
}

/// A way of listing hooks in a file. An index counts along `entries`.
trait Format {
    fn entries(&self, text: &str) -> Result<Vec<Entry>>;
    fn set_command(&self, text: &str, index: usize, command: &str) -> Result<String>;
    fn remove(&self, text: &str, index: usize) -> Result<String>;
    fn add(&self, text: &str, entries: &[Entry], timeout: u64) -> Result<String>;
    fn obstacles(&self, text: &str) -> Result<Vec<Obstacle>>;
}

fn format(hooks: &Hooks) -> &dyn Format {
    match &hooks.format {
        HookFormat::Groups(groups) => groups,
        HookFormat::Tables(tables) => tables,
    }
}

/// An entry that runs deja.
pub struct Found {
    index: usize,
    entry: Entry,
    pub call: Call,
}

impl Found {
    pub fn serves(&self, hook: &Hook) -> bool {
        self.entry.event == hook.event && hook.args.split(' ').next() == Some(&self.call.name)
    }

    /// A command that the user has wrapped is theirs: never doubled, changed or removed.
    fn is_ours(&self) -> bool {
        self.call.program.is_some()
    }
}

pub fn find(text: &str, hooks: &Hooks, program: &Program) -> Result<Vec<Found>> {
    let entries = format(hooks).entries(text)?.into_iter().enumerate();
    let found = entries.filter_map(|(index, entry)| {
        let call = program.recognise(&entry.command)?;
        Some(Found { index, entry, call })
    });
    Ok(found.collect())
}

pub fn obstacles(text: &str, hooks: &Hooks) -> Result<Vec<Obstacle>> {
    format(hooks).obstacles(text)
}

pub fn add(text: &str, hooks: &Hooks, program: &Program) -> Result<String> {
    reconcile(text, hooks, hooks.wanted, program)
}

pub fn remove(text: &str, hooks: &Hooks, program: &Program) -> Result<String> {
    reconcile(text, hooks, &[], program)
}

/// An entry that is already there keeps its place, and the timeout that the user gave it.
fn reconcile(text: &str, hooks: &Hooks, wanted: &[Hook], program: &Program) -> Result<String> {
    let format = format(hooks);
    let mut spare = find(text, hooks, program)?;
    let mut text = text.to_owned();
    let mut missing = Vec::new();
    for hook in wanted {
        let command = program.command(hook.args);
        let serving = (0..spare.len()).filter(|&at| spare[at].serves(hook));
        let Some(best) = serving.min_by_key(|&at| spare[at].is_ours()) else {
            let event = hook.event.to_owned();
            missing.push(Entry { event, command });
            continue;
        };
        let kept = spare.remove(best);
        if kept.is_ours() && kept.entry.command != command {
            text = format.set_command(&text, kept.index, &command)?;
        }
    }
    // Last first, so that the other indexes hold.
    for found in spare.iter().rev().filter(|found| found.is_ours()) {
        text = format.remove(&text, found.index)?;
    }
    if !missing.is_empty() {
        let timeout = TIMEOUT.div_duration_f64(hooks.timeout_unit).round() as u64;
        text = format.add(&text, &missing, timeout)?;
    }
    // Never hand the agent a file that it cannot read.
    format.entries(&text)?;
    Ok(text)
}
