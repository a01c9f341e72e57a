//! `deja last`.

use anyhow::Result;
use rayon::prelude::*;
use serde_json::json;

use super::filters::FilterArgs;
use super::ui::{Bar, DIM, ID, NAME, Ui};
use super::{json, table};
use crate::app::App;
use crate::history::History;
use crate::index::SessionRow;
use crate::util::dates;
use crate::util::env::Env;

/// List the latest sessions of all projects, one to a line
#[derive(clap::Args, Debug)]
pub struct LastArgs {
    /// How many
    #[arg(default_value_t = 10, value_name = "N")]
    count: usize,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    filters: FilterArgs,
}

pub fn run(ui: &mut Ui, env: &Env, args: LastArgs) -> Result<()> {
    let deja = App::open(env)?;
    let history = deja.fresh_history(&Bar::new())?;
    let mut rows = history.list(&args.filters.resolve(&history)?)?;
    rows.truncate(args.count);
    if args.json {
        return print_json(ui, &history, &rows);
    }
    match args.filters.explain_empty(&history)? {
        Some(why) => ui.note(why),
        None => ui.page(env),
    }
    print_lines(ui, &history, &rows)
}

pub fn print_json(ui: &mut Ui, history: &History, rows: &[&SessionRow]) -> Result<()> {
    let sessions = rows.par_iter().map(|row| json::session(history, row));
    let sessions = sessions.collect::<Result<Vec<_>>>()?;
    ui.json(&json!({"schema_version": json::SCHEMA_VERSION, "sessions": sessions}))
}

pub fn print_lines(ui: &mut Ui, history: &History, rows: &[&SessionRow]) -> Result<()> {
    let line = |row: &&SessionRow| {
        let project = table::fit(history.project_name(row), Some(24));
        let (harness, title) = (row.key.agent.clone(), row.title.clone());
        [
            history.short_id(row),
            dates::format_age(row.updated),
            harness,
            project,
            title,
        ]
    };
    let plain = anstyle::Style::new();
    table::print(
        ui,
        [ID, DIM, DIM, NAME, plain],
        rows.iter().map(line).collect(),
    )
}
