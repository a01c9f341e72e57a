//! Prints a session's outline: a line or two for each turn.

use std::io::Write;

use anyhow::Result;

use super::styles::{BOLD, DIM, ID};
use super::table::{sanitize_cell, truncate_to_width};
use crate::activity::TurnList;
use crate::cli::ui::Ui;
use crate::util::dates;
use crate::util::text::pluralize;

/// The width of a turn's number and time, with the gaps after them.
const MARGIN: usize = 13;

pub fn print_outline(ui: &mut Ui, outline: &TurnList) -> Result<()> {
    let width = ui.width().map(|width| width - MARGIN);
    let fit = |text: &str| truncate_to_width(&sanitize_cell(text), width);
    let mut current_day = None;
    for turn in &outline.turns {
        let format = |pattern| turn.time.map(|time| dates::format_local(time, pattern));
        let day = format("%a %-d %b %Y");
        if let Some(name) = day.as_ref().filter(|_| day != current_day) {
            writeln!(ui, "\n{BOLD}{name}{BOLD:#}")?;
        }
        current_day = day.or(current_day);
        let (number, time) = (turn.turn, format("%H:%M").unwrap_or_default());
        let request = fit(turn.request_text());
        writeln!(ui, "{ID}{number:4}{ID:#}  {DIM}{time:5}{DIM:#}  {request}")?;
        let result = fit(&turn.result_text());
        if !result.is_empty() {
            writeln!(ui, "{:MARGIN$}{DIM}{result}{DIM:#}", "")?;
        }
    }
    if outline.undone_turns > 0 {
        let undone = pluralize(outline.undone_turns, "undone turn");
        writeln!(ui, "\n{DIM}Left out: {undone}.{DIM:#}")?;
    }
    Ok(())
}
