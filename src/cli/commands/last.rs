//! `deja last`, which lists the latest sessions of all projects.

use anyhow::Result;

use crate::app::App;
use crate::cli::args::FilterArgs;
use crate::cli::output::progress::TerminalProgress;
use crate::cli::output::sessions::{print_session_table, print_sessions_json};
use crate::cli::ui::Ui;
use crate::util::env::Env;

/// List the most recent sessions across all projects
#[derive(clap::Args, Debug)]
pub struct LastArgs {
    /// Number of sessions to list
    #[arg(default_value_t = 10, value_name = "N")]
    count: usize,
    /// Print the list as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    filters: FilterArgs,
}

pub fn run(ui: &mut Ui, env: &Env, args: LastArgs) -> Result<()> {
    let app = App::open(env)?;
    let history = app.fresh_history(&TerminalProgress::new())?;
    let mut rows = history.list(&args.filters.to_filter(&history))?;
    rows.truncate(args.count);
    if args.json {
        return print_sessions_json(ui, &history, &rows);
    }
    match args.filters.explain_empty(&history)? {
        Some(explanation) => ui.note(explanation),
        None => ui.start_pager(env),
    }
    print_session_table(ui, &history, &rows)
}
