//! `deja uninstall`, which removes what `deja install` has added.

use anyhow::Result;

use crate::cli::install_targets::agents::{InstallableAgent, validate_targets};
#[cfg(feature = "minimax")]
use crate::cli::install_targets::minimax;
use crate::cli::install_targets::report::InstallReport;
use crate::cli::install_targets::timer;
use crate::cli::ui::Ui;
use crate::install::timer::TimerAction;
use crate::install::{InstallOptions, Installer, StepOutcome, check_wiring};
use crate::util::env::Env;

/// Remove deja from a coding agent
///
/// Removes deja's MCP server, hooks and skill from the agent's configuration. Your other settings
/// and the archive are kept.
#[derive(clap::Args, Debug)]
pub struct UninstallArgs {
    /// The targets to remove; `kimi` and `kimi-auto` mean the same here
    #[arg(value_name = "TARGET")]
    targets: Vec<String>,
    /// Remove deja from every agent
    #[arg(long, alias = "auto", conflicts_with = "targets")]
    all: bool,
    /// Show the changes as a diff without writing anything
    #[arg(long)]
    dry_run: bool,
    /// Do not change skills or instruction files
    #[arg(long)]
    no_guidance: bool,
}

pub fn run(ui: &mut Ui, env: &Env, mut args: UninstallArgs) -> Result<()> {
    if timer::take_target(&mut args.targets) {
        timer::apply(ui, env, TimerAction::Uninstall, args.dry_run)?;
        if args.targets.is_empty() {
            return Ok(());
        }
    }
    let agents = InstallableAgent::all(env);
    validate_targets(&agents, &args.targets, args.all)?;
    let (selected, others): (Vec<_>, Vec<_>) = agents
        .iter()
        .partition(|agent| args.all || agent.is_named_in(&args.targets));
    let other_wirings: Vec<_> = others.iter().map(|agent| &agent.wiring).collect();

    let options = InstallOptions {
        dry_run: args.dry_run,
        no_guidance: args.no_guidance,
        force: false,
    };
    let mut installer = Installer::new(env, options)?;
    let mut report = InstallReport::new(env, args.dry_run);
    for InstallableAgent { name, wiring, .. } in selected {
        let steps = installer.uninstall(wiring, &other_wirings);
        let has_failed = steps.iter().any(|step| step.outcome.is_err());
        let has_kept_hooks = steps
            .iter()
            .any(|step| step.label == "hooks" && matches!(step.outcome, Ok(StepOutcome::Kept(_))));
        report.add_steps(name, steps, "removed");
        if !args.dry_run && !has_failed && !has_kept_hooks && check_wiring(env, wiring).hooks {
            let file = env.display_path(&wiring.hooks[0].file);
            report.add_note(format!(
                "{file}: a hook command that you wrote still runs deja"
            ));
        }
    }
    #[cfg(feature = "minimax")]
    if args.all || minimax::is_named_in(&args.targets) {
        minimax::uninstall(&mut installer, &mut report, args.dry_run);
    }
    if report.is_empty() {
        report.add_note("Nothing to remove.");
    }
    report.print(ui)
}
