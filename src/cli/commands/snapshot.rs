//! `deja snapshot`, which archives and indexes new history. `index` and `warmup` are its aliases.

use std::io::Write;

use anyhow::{Result, ensure};

use crate::app::App;
use crate::cli::output::progress::TerminalProgress;
use crate::cli::output::reports::{
    print_settings_warnings, print_snapshot_problems, summarize_snapshot,
};
use crate::cli::ui::Ui;
use crate::snapshot::{take_new_unknown_warnings, unattended};
use crate::util::env::Env;
use crate::vectors;

/// Archive and index new history from all agents
///
/// Only what has changed since the last snapshot is read. Commands that search or list sessions
/// take a snapshot first automatically.
#[derive(clap::Args, Debug, Default)]
pub struct SnapshotArgs {
    /// Rebuild the search index from the archive
    #[arg(long)]
    rebuild: bool,
    /// Parse every session again, using the archived copy of files that the agent has deleted
    #[arg(long, conflicts_with = "rebuild")]
    reread: bool,
    /// Print only errors and warnings
    #[arg(long, short)]
    quiet: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(ui: &mut Ui, env: &Env, args: SnapshotArgs) -> Result<()> {
    let app = App::open(env)?;
    print_settings_warnings(ui, &app);
    let progress = TerminalProgress::new();
    let mut report = if args.reread {
        app.snapshot_rereading_all(&app.lock(&progress)?, &progress)?
    } else {
        app.snapshot(&app.lock(&progress)?, args.rebuild, &progress)?
    };
    vectors::start_background_update(env);
    report.warnings.extend(take_new_unknown_warnings(&app)?);
    print_snapshot_problems(ui, &report);
    if args.json {
        ui.print_json(&report)?;
    } else if !args.quiet {
        let rebuilt = if args.rebuild {
            " Rebuilt the index."
        } else {
            ""
        };
        writeln!(ui, "{}{rebuilt}", summarize_snapshot(&report))?;
    }
    ensure!(
        report.failures.is_empty(),
        "some history could not be archived; fix the above and run `deja snapshot` again"
    );
    unattended::clear_failure(env);
    Ok(())
}
