//! Aligned columns, with the last one cut to the terminal.

use std::io::Write;

use anstyle::Style;
use anyhow::Result;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::ui::Ui;
use crate::util::text::escape_controls;

pub fn print<const N: usize>(
    ui: &mut Ui,
    styles: [Style; N],
    rows: Vec<[String; N]>,
) -> Result<()> {
    let clean = |cell: String| escape_controls(&cell).replace(['\n', '\t'], " ");
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(clean)).collect();
    let widest = |column: usize| {
        rows.iter()
            .map(|row| row[column].width())
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<usize> = (0..N - 1).map(widest).collect();
    let used: usize = widths.iter().map(|width| width + 2).sum();
    let left = ui.width().map(|width| width.saturating_sub(used).max(20));
    for row in &rows {
        for ((cell, width), style) in row.iter().zip(&widths).zip(styles) {
            write!(
                ui,
                "{style}{cell}{style:#}{:1$}",
                "",
                width + 2 - cell.width()
            )?;
        }
        let style = styles[N - 1];
        writeln!(ui, "{style}{}{style:#}", fit(&row[N - 1], left))?;
    }
    Ok(())
}

/// Cuts a line to a number of terminal cells.
pub fn fit(line: &str, cells: Option<usize>) -> String {
    let Some(cells) = cells.filter(|cells| line.width() > *cells) else {
        return line.to_owned();
    };
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used < cells
    };
    line.chars().take_while(fits).chain(['…']).collect()
}

pub fn bytes(size: u64) -> String {
    indicatif::DecimalBytes(size).to_string()
}
