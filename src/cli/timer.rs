//! `deja install sync-timer` and its uninstall.

use std::io::Write;

use anyhow::{Result, ensure};

use super::ui::Ui;
use crate::install::timer;
use crate::util::env::Env;
use crate::util::text::escape_controls;

/// Acts on the target if it is among `targets`, and takes it out. Returns whether it was the only one.
pub fn take(
    ui: &mut Ui,
    env: &Env,
    targets: &mut Vec<String>,
    wanted: bool,
    dry_run: bool,
) -> Result<bool> {
    if targets
        .extract_if(.., |target| target == timer::TARGET)
        .count()
        == 0
    {
        return Ok(false);
    }
    ensure!(
        !wanted || dry_run || crate::sync::is_set_up(env)?,
        "there is nothing to sync with yet; start with `deja sync init URL`"
    );
    let changes = timer::plan(env, wanted)?;
    let by_hand = if dry_run {
        None
    } else {
        timer::apply(&changes, wanted)?
    };
    for (path, change) in &changes {
        let name = env.display_path(path);
        match dry_run {
            true => write!(ui, "{}", escape_controls(&change.diff(&name)))?,
            false => writeln!(
                ui,
                "{} {}",
                if wanted { "Wrote" } else { "Removed" },
                escape_controls(&name)
            )?,
        }
    }
    if changes.is_empty() {
        writeln!(
            ui,
            "The sync timer is {}.",
            if wanted {
                "installed already"
            } else {
                "not installed"
            }
        )?;
    }
    if let Some(command) = by_hand.filter(|_| wanted) {
        ui.note(format!(
            "The service manager did not answer. Start the timer with `{command}`."
        ));
    }
    Ok(targets.is_empty())
}
