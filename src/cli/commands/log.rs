//! `deja log`, which lists sessions, or the text that deja has recalled into agents.

use std::io::Write;

use anyhow::Result;

use crate::app::App;
use crate::cli::args::FilterArgs;
use crate::cli::output::progress::TerminalProgress;
use crate::cli::output::sessions::{print_session_table, print_sessions_json, session_heading};
use crate::cli::output::styles::{BOLD, DIM, NAME};
use crate::cli::output::table::truncate_to_width;
use crate::cli::ui::Ui;
use crate::history::History;
use crate::index::SessionRow;
use crate::recall::recall_log;
use crate::util::dates;
use crate::util::env::Env;
use crate::util::text::{escape_controls, pluralize};

const DEFAULT_RECALL_LIMIT: usize = 20;

/// List the current project's sessions, newest first
#[derive(clap::Args, Debug)]
pub struct LogArgs {
    /// Maximum number of entries to list
    #[arg(value_name = "N")]
    count: Option<usize>,
    /// Maximum number of entries to list, as an option instead of an argument
    #[arg(long, short = 'n', value_name = "N", conflicts_with = "count")]
    limit: Option<usize>,
    /// List the sessions of all projects
    #[arg(long)]
    all: bool,
    /// Print one line per session
    #[arg(long)]
    oneline: bool,
    /// List the context that deja has given to agents, with its size, instead of sessions
    #[arg(long)]
    recalls: bool,
    /// Show only the most recent context that deja gave to an agent
    #[arg(long)]
    last: bool,
    /// Print the list as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    filters: FilterArgs,
}

pub fn run(ui: &mut Ui, env: &Env, args: LogArgs) -> Result<()> {
    let limit = args.count.or(args.limit);
    if args.last {
        return print_recall_log(ui, env, 1, args.json);
    }
    if args.recalls {
        return print_recall_log(ui, env, limit.unwrap_or(DEFAULT_RECALL_LIMIT), args.json);
    }

    let app = App::open(env)?;
    let history = app.fresh_history(&TerminalProgress::new())?;
    let mut filter = args.filters.to_filter(&history);
    if !args.all && filter.projects.is_none() {
        filter.projects = Some(history.project_at(&env.cwd).into_iter().collect());
    }
    let mut rows = history.list(&filter)?;
    if rows.is_empty() {
        let advice = "No session here. `deja log --all` lists those of every project.";
        let explanation = args.filters.explain_empty(&history)?;
        ui.note(explanation.as_deref().unwrap_or(advice));
    }
    rows.truncate(limit.unwrap_or(usize::MAX));
    if args.json {
        return print_sessions_json(ui, &history, &rows);
    }
    if !rows.is_empty() {
        ui.start_pager(env);
    }
    if args.oneline {
        print_session_table(ui, &history, &rows)
    } else {
        print_headings_and_titles(ui, &history, &rows)
    }
}

fn print_headings_and_titles(ui: &mut Ui, history: &History, rows: &[&SessionRow]) -> Result<()> {
    // A title may wrap onto a second line, less a margin.
    let title_width = ui.width().map(|width| 2 * width - 10);
    for (position, row) in rows.iter().enumerate() {
        if position > 0 {
            writeln!(ui)?;
        }
        let title = truncate_to_width(&escape_controls(&row.title), title_width);
        writeln!(ui, "{}", session_heading(history, row))?;
        writeln!(ui, "    {BOLD}{title}{BOLD:#}")?;
    }
    Ok(())
}

/// Prints the latest texts that deja gave to agents.
fn print_recall_log(ui: &mut Ui, env: &Env, limit: usize, as_json: bool) -> Result<()> {
    let entries = recall_log::latest_entries(env, limit)?;
    if as_json {
        return ui.print_json(&entries);
    }
    if entries.is_empty() {
        ui.note("deja has given nothing to an agent yet. `deja doctor` checks the wiring.");
        return Ok(());
    }
    ui.start_pager(env);
    for entry in entries {
        let kind = escape_controls(&entry.kind);
        let age = dates::format_age(entry.time);
        let size = pluralize(entry.bytes, "byte");
        let recipient = match &entry.session {
            Some(id) => format!(" · to {}", escape_controls(id)),
            None => String::new(),
        };
        writeln!(
            ui,
            "{NAME}{kind}{NAME:#}  {DIM}{age} · {size}{recipient}{DIM:#}"
        )?;
        for line in escape_controls(&entry.text).lines() {
            writeln!(ui, "    {line}")?;
        }
    }
    Ok(())
}
