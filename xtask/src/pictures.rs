//! `cargo xtask pictures`: the README's two pictures, of the real program on the bundled recordings.
//! They need a font for Chinese, and look best with JetBrains Mono and Inter.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use vt100::{Cell, Color};

use crate::browser::{RECORDINGS, node};
use crate::demo::home_with;
use crate::terminal::Terminal;

const QUERY: &str = "total rounding";
const SIZE: (u16, u16) = (120, 28);
const PALETTE: [&str; 8] = [
    "#17171c", "#f58a85", "#7fd49b", "#ecc774", "#8ab8fa", "#b9a3fa", "#6fd0d8", "#e4e4eb",
];
const STYLE: &str = "pre { width: fit-content; margin: 0; padding: 16px 12px; border-radius: 12px; \
    background: #17171c; font: 14px/18px 'JetBrains Mono', monospace; font-variant-ligatures: none } \
    span { display: inline-block; width: 1ch; height: 18px; vertical-align: top } .wide { width: 2ch }";

pub fn run(deja: &Path) -> Result<()> {
    let home = home_with(RECORDINGS)?;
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
    let mut terminal = Terminal::spawn(&command(&["browse", QUERY]), SIZE.0, SIZE.1)?;
    terminal.next_frame()?;
    fs::write(home.path().join("screen.html"), as_html(terminal.screen())?)?;

    let folder = crate::root().join("docs/pictures");
    fs::create_dir_all(&folder)?;
    node(
        &["pictures.js", &folder.to_string_lossy()],
        deja,
        home.path(),
    )?;
    println!("Wrote screen.png and view.png in {}", folder.display());
    Ok(())
}

fn as_html(screen: &vt100::Screen) -> Result<String> {
    let mut html = format!("<!doctype html><meta charset=utf-8><style>{STYLE}</style><pre>");
    for row in 0..SIZE.1 {
        let cells = (0..SIZE.0).filter_map(|column| screen.cell(row, column));
        for cell in cells.filter(|cell| !cell.is_wide_continuation()) {
            let text = cell.contents().replace('&', "&amp;").replace('<', "&lt;");
            let class = if cell.is_wide() { "wide" } else { "" };
            write!(
                html,
                "<span class='{class}' style='{}'>{text}</span>",
                style(cell)
            )?;
        }
        html.push('\n');
    }
    Ok(html)
}

fn style(cell: &Cell) -> String {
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
    let set = effects.iter().filter(|(is_set, _)| *is_set);
    set.fold(format!("color:{colour};"), |css, (_, more)| css + more)
}
