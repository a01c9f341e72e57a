//! `deja install` and `deja uninstall`.

use std::io::Write;

use anstyle::{AnsiColor, Style};
use anyhow::{Result, bail, ensure};

#[cfg(feature = "minimax")]
use super::minimax_install as minimax;
use super::ui::Ui;
use crate::agents;
use crate::agents::wiring::ResolvedWiring;
use crate::install::{FileEdit, InstallOptions, InstallStep, Installer, StepOutcome, check_wiring};
use crate::util::env::Env;

/// Targets that wire no agent, and that `--all` therefore does not install.
const PLUGINS: &[&str] = &[
    #[cfg(feature = "minimax")]
    minimax::TARGET,
];

/// Connect an agent to deja
///
/// A target such as `kimi` adds deja's MCP server and skill. Its `-auto` form also adds the hooks
/// that archive every session and recall earlier work. `sync-timer` syncs every
/// 15 minutes. Run it with no target to list them.
#[derive(clap::Args, Debug)]
pub struct InstallArgs {
    /// What to install, such as kimi-auto or claude-auto
    #[arg(value_name = "TARGET")]
    targets: Vec<String>,
    /// Add the MCP server and the skill to every agent found here
    #[arg(long, conflicts_with = "targets")]
    all: bool,
    /// Add the hooks too: to the given targets, or else to every agent found here
    #[arg(long)]
    auto: bool,
    /// Show the changes as a diff and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Leave skills and instruction files alone
    #[arg(long)]
    no_guidance: bool,
    /// Do not archive the existing history now
    #[arg(long)]
    no_index: bool,
    /// Replace the skill even if you have edited it
    #[arg(long)]
    force: bool,
}

/// Disconnect an agent from deja
///
/// Removes deja's MCP server, hooks and skill, and nothing else. The archive stays.
#[derive(clap::Args, Debug)]
pub struct UninstallArgs {
    /// The agents to disconnect, by either of their install targets
    #[arg(value_name = "TARGET")]
    targets: Vec<String>,
    /// Disconnect every agent
    #[arg(long, alias = "auto", conflicts_with = "targets")]
    all: bool,
    /// Show the changes as a diff and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Leave skills and instruction files alone
    #[arg(long)]
    no_guidance: bool,
}

struct Agent {
    id: &'static str,
    name: &'static str,
    wiring: ResolvedWiring,
}

impl Agent {
    fn all(env: &Env) -> Vec<Self> {
        let agents = agents::all().iter().filter_map(|harness| {
            Some(Self {
                id: harness.id(),
                name: harness.name(),
                wiring: harness.wiring(env)?,
            })
        });
        agents.collect()
    }

    fn is_among(&self, targets: &[String]) -> bool {
        targets.iter().any(|target| self.answers_to(target))
    }

    fn answers_to(&self, target: &str) -> bool {
        let name = target.strip_suffix("-auto").unwrap_or(target);
        agents::find(name).is_ok_and(|named| named.id() == self.id)
    }
}

pub fn install(ui: &mut Ui, env: &Env, mut args: InstallArgs) -> Result<()> {
    if super::timer::take(ui, env, &mut args.targets, true, args.dry_run)? {
        return Ok(());
    }
    #[cfg(feature = "minimax")]
    if minimax::is_among(&args.targets) {
        minimax::install(ui, env, args.dry_run)?;
        if args.targets.iter().all(|target| target == minimax::TARGET) {
            return Ok(());
        }
    }
    let mut agents = Agent::all(env);
    let known = known_targets(&agents);
    check_targets(&agents, &args.targets, args.all || args.auto)?;
    if args.targets.is_empty() {
        agents.retain(|agent| agent.wiring.home.is_dir());
        ensure!(!agents.is_empty(), "found no agent here; name one: {known}");
    } else {
        agents.retain(|agent| agent.is_among(&args.targets));
    }

    let options = InstallOptions {
        dry_run: args.dry_run,
        no_guidance: args.no_guidance,
        force: args.force,
    };
    let mut installer = Installer::new(env, options)?;
    let mut report = Report::new(env, args.dry_run);
    for agent @ Agent { name, wiring, .. } in &agents {
        let is_auto = |target: &String| target.ends_with("-auto") && agent.answers_to(target);
        let hooks = args.auto || args.targets.iter().any(is_auto);
        let steps = installer.install(wiring, hooks);
        let failed = steps.iter().any(|step| step.outcome.is_err());
        report.add(name, steps, "updated");
        if hooks && wiring.hooks.is_empty() {
            report.notes.push(format!(
                "deja has no hooks for {name}; the next deja command archives its sessions."
            ));
        }
        if !args.dry_run && !failed {
            report.advise(wiring);
        }
    }
    if report.changed && !args.dry_run {
        let advice = "Restart any running agent to load the changes.";
        report.notes.push(advice.to_owned());
    }
    report.print(ui)?;
    if !args.no_index && !args.dry_run {
        super::snapshot::first(ui, env)?;
    }
    Ok(())
}

pub fn uninstall(ui: &mut Ui, env: &Env, mut args: UninstallArgs) -> Result<()> {
    if super::timer::take(ui, env, &mut args.targets, false, args.dry_run)? {
        return Ok(());
    }
    let agents = Agent::all(env);
    check_targets(&agents, &args.targets, args.all)?;
    let (leaving, staying): (Vec<_>, Vec<_>) = agents
        .iter()
        .partition(|agent| args.all || agent.is_among(&args.targets));
    let staying: Vec<_> = staying.iter().map(|agent| &agent.wiring).collect();

    let options = InstallOptions {
        dry_run: args.dry_run,
        no_guidance: args.no_guidance,
        force: false,
    };
    let mut installer = Installer::new(env, options)?;
    let mut report = Report::new(env, args.dry_run);
    for Agent { name, wiring, .. } in leaving {
        let steps = installer.uninstall(wiring, &staying);
        let failed = steps.iter().any(|step| step.outcome.is_err());
        report.add(name, steps, "removed");
        if !args.dry_run && !failed && check_wiring(env, wiring).hooks {
            let file = env.display_path(&wiring.hooks[0].file);
            let note = format!("{file}: a hook command that you wrote still runs deja");
            report.notes.push(note);
        }
    }
    #[cfg(feature = "minimax")]
    if args.all || minimax::is_among(&args.targets) {
        minimax::uninstall(&mut installer, &mut report);
    }
    if report.lines.is_empty() && report.errors.is_empty() {
        report.notes.push("Nothing to remove.".to_owned());
    }
    report.print(ui)
}

fn check_targets(agents: &[Agent], targets: &[String], every: bool) -> Result<()> {
    let known = [&[&*known_targets(agents)], PLUGINS].concat().join(", ");
    ensure!(every || !targets.is_empty(), "name a target: {known}");
    for target in targets.iter().filter(|t| !PLUGINS.contains(&t.as_str())) {
        if !agents.iter().any(|agent| agent.answers_to(target)) {
            bail!("there is no target `{target}`; choose from {known}");
        }
    }
    Ok(())
}

fn known_targets(agents: &[Agent]) -> String {
    let mut targets = Vec::new();
    for Agent { wiring, .. } in agents {
        targets.push(wiring.target);
        targets.extend((!wiring.hooks.is_empty()).then_some(&*wiring.auto_target));
    }
    targets.join(", ")
}

/// Printed once all is written, so that a closed pipe cannot leave the work half done.
pub(super) struct Report<'a> {
    env: &'a Env,
    dry_run: bool,
    changed: bool,
    lines: Vec<String>,
    notes: Vec<String>,
    errors: Vec<String>,
}

impl<'a> Report<'a> {
    pub fn new(env: &'a Env, dry_run: bool) -> Self {
        Self {
            env,
            dry_run,
            changed: false,
            lines: Vec::new(),
            notes: Vec::new(),
            errors: Vec::new(),
        }
    }

    /// `done` is the word for a step that changed its file.
    pub fn add(&mut self, agent: &str, steps: Vec<InstallStep>, done: &str) {
        if steps.iter().any(|step| step.outcome.is_ok()) {
            let bold = Style::new().bold();
            self.lines.push(format!("{bold}{agent}{bold:#}"));
        }
        for step in steps {
            let path = self.env.display_path(&step.path);
            let line = |state: &str| format!("  {:<13} {state:<10} {path}", step.label);
            match step.outcome {
                Ok(StepOutcome::Unchanged) => self.lines.push(line("unchanged")),
                Ok(StepOutcome::Kept(why)) => self.lines.push(format!("{} ({why})", line("kept"))),
                Ok(StepOutcome::Changed(change)) if self.dry_run => self.diff(&change, &path),
                Ok(StepOutcome::Changed(change)) => {
                    self.changed = true;
                    self.lines.push(line(match change {
                        FileEdit { before: None, .. } => "created",
                        FileEdit { after: None, .. } => "removed",
                        _ => done,
                    }));
                }
                Err(error) => self.errors.push(format!("{error:#}")),
            }
        }
    }

    fn diff(&mut self, change: &FileEdit, path: &str) {
        for line in change.diff(path).lines() {
            let style = match line.as_bytes().first() {
                Some(b'+') => AnsiColor::Green.on_default(),
                Some(b'-') => AnsiColor::Red.on_default(),
                _ => Style::new(),
            };
            self.lines.push(format!("{style}{line}{style:#}"));
        }
    }

    /// Notes what still stands between the user and automatic recall.
    fn advise(&mut self, wiring: &ResolvedWiring) {
        let status = check_wiring(self.env, wiring);
        for problem in status.problems {
            let file = self.env.display_path(&problem.file);
            let note = format!("warning: {file}: {}; {}", problem.what, problem.fix);
            self.notes.push(note);
        }
        if !status.hooks && !wiring.hooks.is_empty() {
            let target = &wiring.auto_target;
            let note = format!("For automatic capture and recall, run `deja install {target}`.");
            self.notes.push(note);
        }
    }

    pub fn print(self, ui: &mut Ui) -> Result<()> {
        for line in self.lines {
            writeln!(ui, "{line}")?;
        }
        for note in self.notes {
            ui.note(note);
        }
        ensure!(self.errors.is_empty(), self.errors.join("\ndeja: "));
        Ok(())
    }
}
