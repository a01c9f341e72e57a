//! `deja wip`, which lists unfinished work.

use std::io::Write;

use anyhow::Result;
use serde_json::Value;

use crate::activity::Wip;
use crate::app::App;
use crate::cli::args::FilterArgs;
use crate::cli::output::json::versioned;
use crate::cli::output::progress::TerminalProgress;
use crate::cli::output::recap::describe_scope;
use crate::cli::output::sessions::session_heading;
use crate::cli::output::styles::{BOLD, DIM};
use crate::cli::output::table::sanitize_cell;
use crate::cli::ui::Ui;
use crate::history::{History, SessionFilter};
use crate::recall::describe_open_item;
use crate::util::env::Env;
use crate::util::text::pluralize;

/// List unfinished work, with the command that resumes it
///
/// It finds open todo items, interrupted turns, commands that still fail, and unanswered questions.
/// It checks the current project's latest 40 sessions, or all those since --since.
#[derive(clap::Args, Debug)]
pub struct WipArgs {
    /// Check the sessions of all projects, which is the default outside a project
    #[arg(long)]
    all: bool,
    /// Print the list as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    filters: FilterArgs,
}

pub fn run(ui: &mut Ui, env: &Env, args: WipArgs) -> Result<()> {
    let app = App::open(env)?;
    let history = app.fresh_history(&TerminalProgress::new())?;
    let filter = filter_for_current_project(&history, &args.filters, args.all)?;
    let wip = Wip::read(&history, &filter)?;
    if args.json {
        return ui.print_json(&to_json(&wip)?);
    }
    ui.start_pager(env);
    let scope = describe_scope(wip.scope.as_deref());
    let checked = pluralize(wip.checked_sessions, "session");
    match wip.sessions.len() {
        0 => writeln!(ui, "No unfinished work in {scope} ({checked} checked).")?,
        count => writeln!(ui, "Unfinished work in {scope}: {count} of {checked}.")?,
    }
    for unfinished in &wip.sessions {
        writeln!(
            ui,
            "\n{}",
            session_heading(&history, unfinished.session.row)
        )?;
        writeln!(ui, "    {BOLD}{}{BOLD:#}", sanitize_cell(&unfinished.title))?;
        for item in &unfinished.open {
            writeln!(ui, "    - {}", sanitize_cell(&describe_open_item(item)))?;
        }
        if unfinished.later_sessions > 0 {
            let later = pluralize(unfinished.later_sessions, "later session");
            writeln!(
                ui,
                "    {DIM}{later} on this branch may have done this.{DIM:#}"
            )?;
        }
        writeln!(
            ui,
            "    {DIM}${DIM:#} {}",
            sanitize_cell(&unfinished.resume)
        )?;
    }
    if wip.unchecked_sessions > 0 {
        let older = pluralize(wip.unchecked_sessions, "older session");
        writeln!(ui, "\nNot checked: {older}. `--since` looks further back.")?;
    }
    if wip.checked_sessions == 0
        && let Some(explanation) = args.filters.explain_empty(&history)?
    {
        ui.note(explanation);
    }
    Ok(())
}

/// Builds the filter. Unless the flags say otherwise, it allows only the current project, if any.
pub fn filter_for_current_project(
    history: &History,
    flags: &FilterArgs,
    all_projects: bool,
) -> Result<SessionFilter> {
    let mut filter = flags.to_checked_filter(history)?;
    if filter.projects.is_none() && filter.session.is_none() && !all_projects {
        let current = history.project_at(&history.app.env.cwd);
        filter.projects = current.map(|project| vec![project]);
    }
    Ok(filter)
}

/// Adds the keys with which deja-vu described one session, because hook scripts read them.
fn to_json(wip: &Wip) -> Result<Value> {
    let mut object = versioned(wip)?;
    if let Some(latest) = wip.sessions.first() {
        object["session"] = latest.session.key.id.as_str().into();
        object["harness"] = latest.session.key.agent.as_str().into();
        object["asked"] = latest.title.as_str().into();
        let items = latest.open.iter().map(describe_open_item);
        object["lines"] = std::iter::once(latest.title.clone()).chain(items).collect();
    }
    Ok(object)
}
