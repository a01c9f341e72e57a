//! `deja snapshot`, and `deja index` and `deja warmup`, which do the same.

use std::io::Write;

use anyhow::{Result, ensure};

use super::ui::{Bar, Ui};
use crate::app::App;
use crate::snapshot::{SnapshotReport, unattended};
use crate::util::env::Env;
use crate::util::text::pluralize;

/// A store with thousands of bad files must not bury the summary.
const MAX_LISTED: usize = 20;

/// Archive and index all that is new in your agents' stores
///
/// Only what has changed is read. Searching and listing do this first by themselves.
#[derive(clap::Args, Debug, Default)]
pub struct SnapshotArgs {
    /// Build the search index again from the archive
    #[arg(long)]
    rebuild: bool,
    /// Read every session again, from its archived records if the agent has deleted it
    #[arg(long, conflicts_with = "rebuild")]
    reread: bool,
    /// Print only problems
    #[arg(long, short)]
    quiet: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(ui: &mut Ui, env: &Env, args: SnapshotArgs) -> Result<()> {
    let (deja, bar) = (App::open(env)?, Bar::new());
    let report = match args.reread {
        true => deja.snapshot_rereading_all(&deja.lock(&bar)?, &bar)?,
        false => deja.snapshot(&deja.lock(&bar)?, args.rebuild, &bar)?,
    };
    list_problems(ui, &report);
    if args.json {
        ui.json(&report)?;
    } else if !args.quiet {
        let rebuilt = if args.rebuild {
            " Rebuilt the index."
        } else {
            ""
        };
        writeln!(ui, "{}{rebuilt}", summary(&report))?;
    }
    ensure!(
        report.failures.is_empty(),
        "some history could not be archived; fix the above and run `deja snapshot` again"
    );
    unattended::clear_failure(env);
    Ok(())
}

/// Archives what is already there, after an agent has been wired.
pub fn first(ui: &mut Ui, env: &Env) -> Result<()> {
    run(ui, env, SnapshotArgs::default())
}

pub fn summary(report: &SnapshotReport) -> String {
    let excluded = match report.excluded {
        0 => String::new(),
        sessions => format!(
            " Left out {}, as you asked.",
            pluralize(sessions, "session")
        ),
    };
    let sessions = report.new_sessions + report.updated_sessions;
    let (new, projects) = (
        report.new_sessions,
        pluralize(report.projects.len(), "project"),
    );
    match (sessions, report.new_turns) {
        (0, _) => format!("Nothing new.{excluded}"),
        (_, 0) => format!(
            "Updated {} in {projects}.{excluded}",
            pluralize(sessions, "session")
        ),
        (_, turns) => format!(
            "Archived {} of {} ({new} new) in {projects}.{excluded}",
            pluralize(turns, "turn"),
            pluralize(sessions, "session"),
        ),
    }
}

pub fn list_problems(ui: &mut Ui, report: &SnapshotReport) {
    let problems: Vec<_> = report.failures.iter().chain(&report.warnings).collect();
    for problem in problems.iter().take(MAX_LISTED) {
        ui.note(format!("deja: {problem}"));
    }
    if problems.len() > MAX_LISTED {
        ui.note(format!(
            "deja: and {} more; `--json` lists all",
            problems.len() - MAX_LISTED
        ));
    }
}
