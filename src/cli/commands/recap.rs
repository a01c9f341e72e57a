//! `deja recap`, which sums up the work of a period.

use anyhow::Result;

use crate::activity::Recap;
use crate::app::App;
use crate::cli::args::FilterArgs;
use crate::cli::output::json::versioned;
use crate::cli::output::progress::TerminalProgress;
use crate::cli::output::recap::print_recap;
use crate::cli::ui::Ui;
use crate::history::SessionFilter;
use crate::util::dates;
use crate::util::env::Env;

/// Sum up a period's work by project and branch, as Markdown
///
/// It lists what was asked, the outcome, the commits, the changed files and what is still open. Only
/// the turns between --since and --until count. The default is the last 7 days, in all projects.
#[derive(clap::Args, Debug)]
pub struct RecapArgs {
    /// List every request, commit, file and open item
    #[arg(long)]
    full: bool,
    /// Cover all projects, which is the default
    #[arg(long, hide = true, conflicts_with = "project")]
    all: bool,
    /// Print the recap as JSON, in full
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    filters: FilterArgs,
}

pub fn run(ui: &mut Ui, env: &Env, args: RecapArgs) -> Result<()> {
    let app = App::open(env)?;
    let history = app.fresh_history(&TerminalProgress::new())?;
    let filter = args.filters.to_checked_filter(&history)?;
    let recap = Recap::read(&history, &filter)?;
    if args.json {
        return ui.print_json(&versioned(&recap)?);
    }
    ui.start_pager(env);
    print_recap(ui, &recap, args.full)?;
    if recap.projects.is_empty() {
        let earlier = history.list(&SessionFilter {
            since: None,
            ..filter
        })?;
        match earlier.iter().find(|row| row.updated < recap.period.since) {
            Some(row) => {
                let day = dates::format_date(row.updated);
                ui.note(format!(
                    "The last session before that was on {day}. Try `--since {day}`."
                ));
            }
            None => {
                if let Some(explanation) = args.filters.explain_empty(&history)? {
                    ui.note(explanation);
                }
            }
        }
    }
    Ok(())
}
