//! `cargo xtask pictures`: the pictures in the docs, of the real program on the bundled recordings.
//! They need a font for Chinese, and look best with JetBrains Mono and Inter.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use vt100::{Cell, Color};

use crate::browser::RECORDINGS;
use crate::support::{checkout_root, home_with_recordings, run_node};
use crate::terminal::Terminal;

const QUERY: &str = "total rounding";
const COLUMNS: u16 = 120;
const ROWS: u16 = 28;
/// The eight ANSI colours, from black to white.
const PALETTE: [&str; 8] = [
    "#17171c", "#f58a85", "#7fd49b", "#ecc774", "#8ab8fa", "#b9a3fa", "#6fd0d8", "#e4e4eb",
];
const STYLE: &str = "pre { width: fit-content; margin: 0; padding: 16px 12px; border-radius: 12px; \
    background: #17171c; font: 14px/18px 'JetBrains Mono', monospace; font-variant-ligatures: none } \
    span { display: inline-block; width: 1ch; height: 18px; vertical-align: top } .wide { width: 2ch }";

pub fn run(deja: &Path) -> Result<()> {
    let home = home_with_recordings(RECORDINGS)?;
    let command = |args: &[&str]| {
        let mut command = Command::new(deja);
        command.args(args).current_dir(&home).env_clear();
        command.env("HOME", home.path()).env("TZ", "UTC");
        command
    };
    ensure!(
        command(&["snapshot"]).status()?.success(),
        "`deja snapshot` failed"
    );
    let mut terminal = Terminal::spawn(&command(&["browse", QUERY]), COLUMNS, ROWS)?;
    terminal.next_frame()?;
    fs::write(
        home.path().join("screen.html"),
        screen_to_html(terminal.screen())?,
    )?;

    let folder = checkout_root().join("docs/pictures");
    fs::create_dir_all(&folder)?;
    run_node(
        &["pictures.js", &folder.to_string_lossy()],
        deja,
        home.path(),
    )?;
    let script = ["minimax-picture.js", &folder.to_string_lossy()];
    crate::minimax_panel::run_node_with_mock(&script, deja)?;
    println!("Wrote the pictures in {}", folder.display());
    Ok(())
}

/// Renders the terminal as a page with one `span` for each cell, for Chromium to photograph.
fn screen_to_html(screen: &vt100::Screen) -> Result<String> {
    let mut html = format!("<!doctype html><meta charset=utf-8><style>{STYLE}</style><pre>");
    for row in 0..ROWS {
        let cells = (0..COLUMNS).filter_map(|column| screen.cell(row, column));
        for cell in cells.filter(|cell| !cell.is_wide_continuation()) {
            let text = cell.contents().replace('&', "&amp;").replace('<', "&lt;");
            let class = if cell.is_wide() { "wide" } else { "" };
            write!(
                html,
                "<span class='{class}' style='{}'>{text}</span>",
                cell_css(cell)
            )?;
        }
        html.push('\n');
    }
    Ok(html)
}

/// Returns the inline CSS for a cell's colour and text effects.
fn cell_css(cell: &Cell) -> String {
    let colour = match cell.fgcolor() {
        Color::Idx(number) => PALETTE[usize::from(number) % 8],
        _ => PALETTE[7],
    };
    let effects = [
        (cell.bold(), "font-weight:700;"),
        (cell.dim(), "opacity:.55;"),
        (cell.italic(), "font-style:italic;"),
        (cell.underline(), "text-decoration:underline;"),
    ];
    let active_effects = effects.iter().filter(|(is_set, _)| *is_set);
    active_effects.fold(format!("color:{colour};"), |css, (_, more)| css + more)
}
