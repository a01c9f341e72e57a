//! `deja forget`, which deletes sessions from the archive, lists those deleted, or lets one back in.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::io::Write;

use anyhow::Result;
use jiff::Timestamp;

use crate::app::App;
use crate::cli::args::canonical_agent_id;
use crate::cli::output::progress::TerminalProgress;
use crate::cli::output::styles::{DIM, ID, NAME, PLAIN};
use crate::cli::output::table::print_table;
use crate::cli::prompt::confirm;
use crate::cli::purge_remote::purge_remote;
use crate::cli::ui::Ui;
use crate::forget::{self, ForgetEffect};
use crate::history::History;
use crate::index::SessionRow;
use crate::model::{SessionKey, SessionKind};
use crate::util::dates;
use crate::util::env::Env;
use crate::util::text::{escape_controls, pluralize};

/// Permanently delete sessions from the archive on all machines
///
/// The sessions are removed from this machine, the sync remote and your other machines. Their
/// subagent sessions are deleted too, and their forks lose the turns that they inherited. The
/// agent's own files are not deleted, but deja does not archive them again.
#[derive(clap::Args, Debug)]
#[command(group = clap::ArgGroup::new("what").required(true).multiple(true))]
pub struct ForgetArgs {
    /// Delete the session with this ID or ID prefix; can be repeated
    #[arg(long, value_name = "ID", group = "what")]
    session: Vec<String>,
    /// Delete the sessions of this project
    #[arg(long, value_name = "NAME", group = "what")]
    project: Option<String>,
    /// Delete the sessions last active before this time: a duration such as 90d, or a date
    #[arg(long, value_name = "WHEN", value_parser = dates::parse_cutoff, group = "what")]
    before: Option<Timestamp>,
    /// Only delete sessions of this agent
    #[arg(long = "harness", visible_alias = "agent", value_name = "ID")]
    agent: Option<String>,
    /// If an ID prefix or a project name is ambiguous, delete all matches
    #[arg(long)]
    all_matches: bool,
    /// List the sessions that would be deleted, without deleting them
    #[arg(long)]
    dry_run: bool,
    /// Do not ask for confirmation
    #[arg(long, short)]
    yes: bool,
    /// List the sessions that have been forgotten
    #[arg(long, group = "what", exclusive = true)]
    list: bool,
    /// Archive a forgotten session again, if its agent still has it
    #[arg(long, value_name = "ID", group = "what", conflicts_with_all = ["session", "project", "before", "dry_run"])]
    unforget: Option<String>,
}

pub fn run(ui: &mut Ui, env: &Env, args: ForgetArgs) -> Result<()> {
    let app = App::open(env)?;
    if args.list {
        list_forgotten(ui, &app)
    } else if let Some(id) = &args.unforget {
        unforget(ui, &app, id)
    } else {
        forget_sessions(ui, env, &app, &args)
    }
}

/// Shows what the flags select, asks for confirmation, and deletes it here and on the remote.
fn forget_sessions(ui: &mut Ui, env: &Env, app: &App, args: &ForgetArgs) -> Result<()> {
    let progress = TerminalProgress::new();
    // Excluded sessions are hidden but still archived, so they can be forgotten too.
    let history = app.fresh_history(&progress)?.with_hidden();
    let selected = select_sessions(&history, args)?;
    if selected.is_empty() {
        ui.note("No session matches, so nothing was forgotten.");
        return Ok(());
    }
    let affected = forget::affected_sessions(&history, &selected)?;
    print_affected(ui, &history, &affected)?;
    let deleted = affected
        .iter()
        .filter(|(_, effect)| *effect != ForgetEffect::LosesInheritedTurns);
    let sessions = pluralize(deleted.count(), "session");
    if args.dry_run {
        return Ok(writeln!(ui, "Would forget {sessions}.")?);
    }
    if !args.yes {
        confirm(ui, &format!("Delete {sessions} for good?"))?;
    }

    let keys: Vec<_> = selected
        .iter()
        .filter(|row| row.diverged_copy.is_none())
        .map(|row| row.key.clone())
        .collect();
    forget::forget(app, &app.lock(&progress)?, &keys, &progress)?;
    writeln!(
        ui,
        "Forgot {sessions}. The agent's own files are untouched, and are not archived again."
    )?;
    let is_whole_project =
        args.project.is_some() && args.before.is_none() && args.session.is_empty();
    if is_whole_project {
        let exclude_file = env.display_path(&env.config_dir().join("exclude"));
        ui.note(format!(
            "To keep the project's later sessions out too, add its name to {exclude_file}."
        ));
    }
    purge_remote(ui, env)
}

/// Returns the sessions that satisfy all the flags, newest first.
fn select_sessions<'h>(history: &'h History, args: &ForgetArgs) -> Result<Vec<&'h SessionRow>> {
    let agent = args.agent.as_deref().map(canonical_agent_id);
    let mut rows = if args.session.is_empty() {
        top_level_sessions(history)
    } else {
        sessions_by_id(history, args, agent.as_deref())?
    };
    if let Some(name) = &args.project {
        let projects = if args.all_matches {
            history.projects_named(name)
        } else {
            vec![history.find_project(name)?]
        };
        rows.retain(|row| projects.contains(&history.project_of(row)));
    }
    if let Some(before) = args.before {
        // A session's diverged copies are deleted with it, so they must be old enough too.
        let copy_activity = latest_diverged_activity(history);
        rows.retain(|row| {
            row.updated < before
                && copy_activity
                    .get(&row.key)
                    .is_none_or(|time| *time < before)
        });
    }
    if let Some(agent) = &agent {
        rows.retain(|row| row.key.agent == *agent);
    }
    rows.sort_by_key(|row| (Reverse(row.updated), &row.key));
    rows.dedup_by_key(|row| &row.key);
    Ok(rows)
}

/// Returns the sessions that the `--session` flags name. It fails if one of them matches none.
fn sessions_by_id<'h>(
    history: &'h History,
    args: &ForgetArgs,
    agent: Option<&str>,
) -> Result<Vec<&'h SessionRow>> {
    let mut rows = Vec::new();
    for id in &args.session {
        let matches = history.find_sessions(id, agent);
        if args.all_matches && !matches.is_empty() {
            rows.extend(matches);
        } else {
            rows.push(history.find_session(id, agent)?);
        }
    }
    Ok(rows)
}

/// Returns all sessions except diverged copies and subagents whose parent is archived. Those are
/// deleted with their parent, and `--before` could otherwise delete them ahead of it.
fn top_level_sessions<'h>(history: &'h History) -> Vec<&'h SessionRow> {
    let belongs_to_parent = |row: &SessionRow| {
        let is_subagent = row.kind == SessionKind::Subagent || row.key.owning_session().is_some();
        is_subagent && history.has_parent(row)
    };
    history
        .rows()
        .map(|(_, row)| row)
        .filter(|row| row.diverged_copy.is_none() && !belongs_to_parent(row))
        .collect()
}

/// Maps each session that has diverged copies to the time of their latest activity.
fn latest_diverged_activity(history: &History) -> HashMap<SessionKey, Timestamp> {
    let mut latest = HashMap::new();
    for (_, row) in history.rows() {
        if row.diverged_copy.is_some() {
            let time = latest.entry(row.archived_key()).or_insert(row.updated);
            *time = row.updated.max(*time);
        }
    }
    latest
}

/// Prints a table of the sessions that would be deleted or would lose turns.
fn print_affected(
    ui: &mut Ui,
    history: &History,
    affected: &[(&SessionRow, ForgetEffect)],
) -> Result<()> {
    let rows = affected.iter().map(|(row, effect)| {
        let remark = match effect {
            ForgetEffect::Chosen => "",
            ForgetEffect::PartOfChosen => "(goes with it) ",
            ForgetEffect::LosesInheritedTurns => "(a fork: loses the inherited turns) ",
        };
        [
            history.short_id(row),
            dates::format_date(row.updated),
            history.project_name(row).to_owned(),
            format!("{remark}{}", row.title),
        ]
    });
    print_table(ui, [ID, DIM, NAME, PLAIN], rows.collect())
}

fn list_forgotten(ui: &mut Ui, app: &App) -> Result<()> {
    let forgotten = forget::forgotten_sessions(app)?;
    if forgotten.is_empty() {
        ui.note("No session has been forgotten.");
    }
    if forget::is_purge_pending(app)? {
        ui.note("A purge was interrupted. `deja gc` finishes it.");
    }
    let rows = forgotten.iter().map(|session| {
        let date = session
            .time
            .map_or("by deja-vu".to_owned(), dates::format_date);
        [session.key.to_string(), date]
    });
    print_table(ui, [ID, DIM], rows.collect())
}

/// Lifts a session's tombstone, takes a snapshot, and says whether the session is back.
fn unforget(ui: &mut Ui, app: &App, id: &str) -> Result<()> {
    let key = forget::find_forgotten(app, id)?;
    let progress = TerminalProgress::new();
    forget::unforget(app, &app.lock(&progress)?, &key)?;

    let key = key.to_string();
    let is_archived = App::open(&app.env)?
        .fresh_history(&progress)?
        .rows()
        .any(|(_, row)| row.key.to_string().eq_ignore_ascii_case(&key));
    let key = escape_controls(&key);
    if is_archived {
        writeln!(ui, "{key} is archived again.")?;
    } else {
        writeln!(ui, "{key} may be archived again, but no agent here has it.")?;
    }
    Ok(())
}
