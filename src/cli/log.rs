//! `deja log`.

use std::io::Write;

use anyhow::Result;

use super::filters::FilterArgs;
use super::ui::{BOLD, Bar, DIM, ID, NAME, Ui};
use super::{last, table};
use crate::app::App;
use crate::history::History;
use crate::index::SessionRow;
use crate::model::SessionKind;
use crate::recall::journal;
use crate::util::dates;
use crate::util::env::Env;
use crate::util::text::{escape_controls, pluralize};

/// List this project's sessions, newest first
#[derive(clap::Args, Debug)]
pub struct LogArgs {
    /// How many at most
    #[arg(value_name = "N")]
    count: Option<usize>,
    /// The same as N
    #[arg(long, short = 'n', value_name = "N", conflicts_with = "count")]
    limit: Option<usize>,
    /// List the sessions of every project
    #[arg(long)]
    all: bool,
    /// One line for each session
    #[arg(long)]
    oneline: bool,
    /// List what deja has given to agents, and its size
    #[arg(long)]
    recalls: bool,
    /// Show the latest text that deja gave to an agent
    #[arg(long)]
    last: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    filters: FilterArgs,
}

pub fn run(ui: &mut Ui, env: &Env, args: LogArgs) -> Result<()> {
    let limit = args.count.or(args.limit);
    if args.recalls || args.last {
        return recalls(
            ui,
            env,
            if args.last { 1 } else { limit.unwrap_or(20) },
            args.json,
        );
    }
    let deja = App::open(env)?;
    let history = deja.fresh_history(&Bar::new())?;
    let mut filter = args.filters.resolve(&history)?;
    if !args.all && filter.projects.is_none() {
        filter.projects = Some(history.project_at(&env.cwd).into_iter().collect());
    }
    let mut rows = history.list(&filter)?;
    if rows.is_empty() {
        let elsewhere = "No session here. `deja log --all` lists those of every project.";
        ui.note(
            args.filters
                .explain_empty(&history)?
                .as_deref()
                .unwrap_or(elsewhere),
        );
    }
    rows.truncate(limit.unwrap_or(usize::MAX));
    if args.json {
        return last::print_json(ui, &history, &rows);
    }
    if !rows.is_empty() {
        ui.page(env);
    }
    if args.oneline {
        return last::print_lines(ui, &history, &rows);
    }
    let width = ui.width().map(|width| 2 * width - 10);
    for (position, row) in rows.iter().enumerate() {
        let gap = if position == 0 { "" } else { "\n" };
        writeln!(ui, "{gap}{}", heading(&history, row))?;
        writeln!(
            ui,
            "    {BOLD}{}{BOLD:#}",
            table::fit(&escape_controls(&row.title), width)
        )?;
    }
    Ok(())
}

/// One line that tells a session from others.
pub fn heading(history: &History, row: &SessionRow) -> String {
    let mut details = vec![
        row.key.agent.clone(),
        dates::format_age(row.updated),
        pluralize(row.turns, "turn"),
    ];
    details.extend(row.branches.last().cloned());
    details.extend(history.note_state(row).map(|state| state.to_string()));
    if let Some(parent) = &row.parent {
        let relation = if row.kind == SessionKind::Fork {
            "fork"
        } else if row.note_state.is_some() {
            "note"
        } else {
            "sub-agent"
        };
        let parent = crate::model::SessionKey::new("", parent);
        details.push(format!(
            "{relation} of {}",
            crate::util::text::truncate_bytes(parent.id_without_prefix(), 8)
        ));
    }
    details
        .extend((row.machine != history.app.machine_name()).then(|| format!("on {}", row.machine)));
    let [id, project, details] = [
        &history.short_id(row),
        history.project_name(row),
        &details.join(" · "),
    ]
    .map(|text| escape_controls(text).replace('\n', " "));
    format!("{ID}{id}{ID:#}  {NAME}{project}{NAME:#}  {DIM}{details}{DIM:#}")
}

fn recalls(ui: &mut Ui, env: &Env, limit: usize, json: bool) -> Result<()> {
    let entries = journal::latest_entries(env, limit)?;
    if json {
        return ui.json(&entries);
    }
    match entries.is_empty() {
        true => ui.note("deja has given nothing to an agent yet. `deja doctor` checks the wiring."),
        false => ui.page(env),
    }
    for entry in entries {
        let (when, size) = (
            dates::format_age(entry.time),
            pluralize(entry.bytes, "byte"),
        );
        let session = entry
            .session
            .map(|id| format!(" · to {id}"))
            .unwrap_or_default();
        let (kind, session) = (escape_controls(&entry.kind), escape_controls(&session));
        writeln!(
            ui,
            "{NAME}{kind}{NAME:#}  {DIM}{when} · {size}{session}{DIM:#}"
        )?;
        for line in escape_controls(&entry.text).lines() {
            writeln!(ui, "    {line}")?;
        }
    }
    Ok(())
}
