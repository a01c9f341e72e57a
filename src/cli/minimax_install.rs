//! The target `dsh-minimax` of `deja install` and `deja uninstall`.

use anyhow::Result;

use super::install::Report;
use super::ui::Ui;
use crate::install::{InstallOptions, Installer};
use crate::util::env::Env;

pub const TARGET: &str = "dsh-minimax";
const HEADING: &str = "MiniMax Code in DeepSeek Harness";

pub fn is_among(targets: &[String]) -> bool {
    targets.iter().any(|target| target == TARGET)
}

pub fn install(ui: &mut Ui, env: &Env, dry_run: bool) -> Result<()> {
    let options = InstallOptions {
        dry_run,
        ..InstallOptions::default()
    };
    let mut report = Report::new(env, dry_run);
    let steps = Installer::new(env, options)?.install_minimax();
    report.add(HEADING, steps, "updated");
    report.print(ui)?;
    if !dry_run {
        ui.note(
            "This is unofficial, and uses your own sign-in and points under MiniMax's terms.\n\
             Restart DeepSeek Harness, then pick a MiniMax Code model or open Settings > MiniMax.",
        );
    }
    Ok(())
}

pub fn uninstall(installer: &mut Installer, report: &mut Report) {
    report.add(HEADING, installer.uninstall_minimax(), "removed");
}
