//! The `sync-timer` target, which has the system run `deja sync` at intervals.

use std::io::Write;

use anyhow::{Result, ensure};

use crate::cli::ui::Ui;
use crate::install::timer::{self, TimerAction};
use crate::sync;
use crate::util::env::Env;
use crate::util::text::escape_controls;

const TARGET: &str = "sync-timer";

/// Removes `sync-timer` from `targets`, and returns whether it was there.
pub fn take_target(targets: &mut Vec<String>) -> bool {
    let count_before = targets.len();
    targets.retain(|target| target != TARGET);
    targets.len() < count_before
}

/// Installs or removes the timer, and prints what changed. A dry run prints a diff instead.
pub fn apply(ui: &mut Ui, env: &Env, action: TimerAction, dry_run: bool) -> Result<()> {
    let is_install = action == TimerAction::Install;
    if is_install && !dry_run {
        ensure!(
            sync::is_set_up(env)?,
            "there is nothing to sync with yet; start with `deja sync init URL`"
        );
    }
    let edits = timer::plan_edits(env, action)?;
    if edits.is_empty() {
        let state = if is_install {
            "installed already"
        } else {
            "not installed"
        };
        return Ok(writeln!(ui, "The sync timer is {state}.")?);
    }
    if dry_run {
        for (path, edit) in &edits {
            write!(
                ui,
                "{}",
                escape_controls(&edit.diff(&env.display_path(path)))
            )?;
        }
        return Ok(());
    }
    let failed_command = timer::apply_edits(&edits, action)?;
    let verb = if is_install { "Wrote" } else { "Removed" };
    for (path, _) in &edits {
        writeln!(ui, "{verb} {}", escape_controls(&env.display_path(path)))?;
    }
    if is_install && let Some(command) = failed_command {
        ui.note(format!(
            "The service manager did not answer. Start the timer with `{command}`."
        ));
    }
    Ok(())
}
