//! The cost section of `deja stats`.

use std::io::Write;

use anyhow::Result;

use crate::cli::output::styles::{BOLD, DIM, NAME};
use crate::cli::output::table::{sanitize_cell, truncate_to_width};
use crate::cli::ui::Ui;
use crate::view::stats::{Cost, CostReport};

/// The number of rows in each table of the full report, and of `--cost`. `--json` has them all.
pub const ROWS_IN_FULL_REPORT: usize = 3;
pub const ROWS_WHEN_ALONE: usize = 31;

const AMOUNT_WIDTH: usize = 11;
const COLUMN_GAP: &str = "  ";

/// Prints the total with its caveats, and then the cost by model, project, day and session.
pub fn print_cost(ui: &mut Ui, report: &CostReport, max_rows: usize) -> Result<()> {
    if report.by_day.is_empty() {
        let reason = "These sessions record no token counts.";
        return Ok(writeln!(ui, "{BOLD}Cost{BOLD:#} is unknown. {reason}")?);
    }
    let (total, date) = (report.total.label(), report.prices_date);
    writeln!(
        ui,
        "{BOLD}Cost: {total}{BOLD:#} {DIM}· list prices of {date}{DIM:#}"
    )?;
    for caveat in report.caveats() {
        writeln!(ui, "{}", sanitize_cell(&caveat))?;
    }
    let models = report
        .by_model
        .iter()
        .map(|row| (row.cost, row.model.clone()));
    let projects = report
        .by_project
        .iter()
        .map(|row| (row.cost, row.project.clone()));
    let days = report
        .by_day
        .iter()
        .rev()
        .map(|row| (row.cost, row.date.to_string()));
    let sessions = report.by_session.iter().map(|row| {
        let cells = [&*row.short_id, &*row.project, &*row.title];
        (row.cost, cells.join(COLUMN_GAP))
    });
    print_amounts(ui, "model", models, max_rows)?;
    print_amounts(ui, "project", projects, max_rows)?;
    print_amounts(ui, "day", days, max_rows)?;
    print_amounts(ui, "session", sessions, max_rows)
}

/// Prints a table of amounts, each with its label.
fn print_amounts(
    ui: &mut Ui,
    dimension: &str,
    rows: impl ExactSizeIterator<Item = (Cost, String)>,
    max_rows: usize,
) -> Result<()> {
    let row_count = rows.len();
    if row_count > 0 {
        writeln!(ui, "\n{BOLD}Cost by {dimension}{BOLD:#}")?;
    }
    let label_width = ui
        .width()
        .map(|width| width.saturating_sub(AMOUNT_WIDTH + COLUMN_GAP.len()));
    for (cost, label) in rows.take(max_rows) {
        let amount = cost.label();
        let label = truncate_to_width(&sanitize_cell(&label), label_width);
        writeln!(
            ui,
            "{amount:>AMOUNT_WIDTH$}{COLUMN_GAP}{NAME}{label}{NAME:#}"
        )?;
    }
    if row_count > max_rows {
        writeln!(ui, "{DIM}and {} more{DIM:#}", row_count - max_rows)?;
    }
    Ok(())
}
