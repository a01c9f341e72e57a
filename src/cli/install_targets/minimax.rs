//! The `dsh-minimax` target, which adds MiniMax Code's models to DeepSeek Harness as a plugin.

use anyhow::Result;

use super::report::InstallReport;
use crate::cli::ui::Ui;
use crate::install::{InstallOptions, Installer, StepOutcome};
use crate::util::env::Env;

pub const TARGET: &str = "dsh-minimax";
const HEADING: &str = "MiniMax Code in DeepSeek Harness";

/// Returns whether `targets` include this one.
pub fn is_named_in(targets: &[String]) -> bool {
    targets.iter().any(|target| target == TARGET)
}

/// Installs the plugin and prints a report of its own.
pub fn install(ui: &mut Ui, env: &Env, dry_run: bool) -> Result<()> {
    let options = InstallOptions {
        dry_run,
        ..InstallOptions::default()
    };
    let mut report = InstallReport::new(env, dry_run);
    let steps = Installer::new(env, options)?.install_minimax();
    report.add_steps(HEADING, steps, "updated");
    report.print(ui)?;
    if !dry_run {
        ui.note(
            "This is unofficial, and uses your own sign-in and points under MiniMax's terms.\n\
             Restart DeepSeek Harness, then pick a MiniMax Code model or open Settings > MiniMax.",
        );
    }
    Ok(())
}

/// Removes the plugin and adds the steps to `report`.
pub fn uninstall(installer: &mut Installer, report: &mut InstallReport, dry_run: bool) {
    let steps = installer.uninstall_minimax();
    let has_changed =
        (steps.iter()).any(|step| matches!(step.outcome, Ok(StepOutcome::Changed(_))));
    report.add_steps(HEADING, steps, "removed");
    if has_changed && !dry_run {
        report.add_note(
            "Restart DeepSeek Harness if it is running. To continue a conversation that used \
             MiniMax Code, pick another model in it.",
        );
    }
}
