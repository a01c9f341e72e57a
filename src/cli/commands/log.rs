//! `deja log`, which lists sessions, or the text that deja has recalled into agents.

use std::collections::HashSet;
use std::io::Write;

use anyhow::{Result, ensure};

use crate::app::App;
use crate::cli::args::FilterArgs;
use crate::cli::output::progress::TerminalProgress;
use crate::cli::output::recalls::print_recalls;
use crate::cli::output::sessions::{print_session_table, print_sessions_json, session_heading};
use crate::cli::output::styles::BOLD;
use crate::cli::output::table::truncate_to_width;
use crate::cli::ui::Ui;
use crate::history::{History, SessionFilter, matches_id_prefix};
use crate::index::SessionRow;
use crate::model::SessionKey;
use crate::recall::recall_log::{self, RecallLogEntry};
use crate::util::env::Env;
use crate::util::text::escape_controls;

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
    /// List the context that deja has given to agents, and why, instead of sessions
    ///
    /// --since and --until then select by the time of the recall, and the other filters by the
    /// sessions that it cites. --session also matches the session that received it.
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
        return print_recall_log(ui, env, &args, 1);
    }
    if args.recalls {
        return print_recall_log(ui, env, &args, limit.unwrap_or(DEFAULT_RECALL_LIMIT));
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
        let title = truncate_to_width(&escape_controls(&row.labelled_title()), title_width);
        writeln!(ui, "{}", session_heading(history, row))?;
        writeln!(ui, "    {BOLD}{title}{BOLD:#}")?;
    }
    Ok(())
}

/// Prints the latest texts that deja gave to agents.
fn print_recall_log(ui: &mut Ui, env: &Env, args: &LogArgs, limit: usize) -> Result<()> {
    let mut entries = match args.filters.narrows() {
        true => filtered_recalls(env, &args.filters)?,
        false => recall_log::latest_entries(env, limit)?,
    };
    entries.truncate(limit);
    if args.json {
        return ui.print_json(&entries);
    }
    if entries.is_empty() {
        ui.note(match args.filters.narrows() {
            true => "No recall passes these filters. Try with fewer.",
            false => "deja has given nothing to an agent yet. `deja doctor` checks the wiring.",
        });
        return Ok(());
    }
    ui.start_pager(env);
    print_recalls(ui, &entries, args.oneline)
}

/// Returns the entries of the recall log that pass the filters, newest first.
fn filtered_recalls(env: &Env, filters: &FilterArgs) -> Result<Vec<RecallLogEntry>> {
    let app = App::open(env)?;
    let history = app.fresh_history(&TerminalProgress::new())?;
    let filter = filters.to_filter(&history);
    if let Some((since, until)) = filter.since.zip(filter.until) {
        ensure!(
            since <= until,
            "--since is later than --until, so nothing can match"
        );
    }
    let keys_passing = |session: Option<String>| -> Result<HashSet<String>> {
        let rows = history.list(&SessionFilter {
            session,
            since: None,
            until: None,
            include_subagents: true,
            ..filter.clone()
        })?;
        Ok(rows
            .iter()
            .map(|row| row.archived_key().to_string())
            .collect())
    };
    let with_id = keys_passing(filter.session.clone())?;
    let with_any_id = keys_passing(None)?;

    let mut entries = recall_log::latest_entries(env, usize::MAX)?;
    entries.retain(|entry| {
        let ids = entry.session.as_ref().zip(filter.session.as_ref());
        let is_recipient =
            ids.is_some_and(|(id, typed)| matches_id_prefix(&SessionKey::new("", id), typed));
        let keys = if is_recipient { &with_any_id } else { &with_id };
        filter.includes_time(entry.time) && entry.cited.iter().any(|key| keys.contains(key))
    });
    Ok(entries)
}
