//! Prints tables with aligned columns, and fits text to the terminal's width.

use std::io::Write;

use anstyle::Style;
use anyhow::Result;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::cli::ui::Ui;
use crate::util::text::escape_controls;

const COLUMN_GAP: usize = 2;
const MIN_LAST_COLUMN_WIDTH: usize = 20;

/// Prints rows of `N` cells, with one style for each column. The last column is truncated to fit
/// the terminal.
pub fn print_table<const N: usize>(
    ui: &mut Ui,
    styles: [Style; N],
    rows: Vec<[String; N]>,
) -> Result<()> {
    let rows: Vec<_> = rows
        .into_iter()
        .map(|row| row.map(|cell| sanitize_cell(&cell)))
        .collect();
    let padded_width = |column: usize| {
        let widest = rows.iter().map(|row| row[column].width()).max();
        widest.unwrap_or(0) + COLUMN_GAP
    };
    let last = N - 1;
    let widths: Vec<usize> = (0..last).map(padded_width).collect();
    let used_width: usize = widths.iter().sum();
    let last_width = ui
        .width()
        .map(|width| width.saturating_sub(used_width).max(MIN_LAST_COLUMN_WIDTH));
    for row in &rows {
        for ((cell, width), style) in row.iter().zip(&widths).zip(styles) {
            let padding = width - cell.width();
            write!(ui, "{style}{cell}{style:#}{:padding$}", "")?;
        }
        let style = styles[last];
        let cell = truncate_to_width(&row[last], last_width);
        writeln!(ui, "{style}{cell}{style:#}")?;
    }
    Ok(())
}

/// Escapes control characters, and replaces line breaks and tabs with spaces.
pub fn sanitize_cell(text: &str) -> String {
    escape_controls(text).replace(['\n', '\t'], " ")
}

/// Truncates a line to `max_width` terminal columns, ending it with `…`. `None` sets no limit.
pub fn truncate_to_width(line: &str, max_width: Option<usize>) -> String {
    let Some(max_width) = max_width.filter(|max_width| line.width() > *max_width) else {
        return line.to_owned();
    };
    let mut used_width = 0;
    let fits = |c: &char| {
        used_width += c.width().unwrap_or(0);
        used_width < max_width
    };
    line.chars().take_while(fits).chain(['…']).collect()
}

/// Formats a size with a decimal unit, such as `1.50 MB`.
pub fn format_bytes(size: u64) -> String {
    indicatif::DecimalBytes(size).to_string()
}
