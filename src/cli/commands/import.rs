//! `deja import`, which archives sessions from a JSON Lines file.

use std::fs::File;
use std::io::{self, BufReader, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::app::App;
use crate::cli::output::progress::TerminalProgress;
use crate::cli::output::reports::summarize_snapshot;
use crate::cli::ui::Ui;
use crate::import::import_json_lines;
use crate::snapshot::SnapshotReport;
use crate::util::env::Env;

/// Import sessions from a JSON Lines file
///
/// The file can come from `deja export` or from any other tool. A line with `harness` (the agent)
/// and `id` starts a session, and each following line is a message with `role` and `text`. If any
/// line is invalid, nothing is imported. Importing the same file again adds only what is new.
#[derive(clap::Args, Debug)]
pub struct ImportArgs {
    /// The file to import, or `-` for standard input
    file: PathBuf,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(ui: &mut Ui, env: &Env, args: ImportArgs) -> Result<()> {
    let app = App::open(env)?;
    let report = import_file(&app, &args.file)
        .with_context(|| format!("cannot import {}", args.file.display()))?;
    if args.json {
        return ui.print_json(&report);
    }
    Ok(writeln!(ui, "{}", summarize_snapshot(&report))?)
}

/// Imports the file at `path`, or standard input if that is `-`.
fn import_file(app: &App, path: &Path) -> Result<SnapshotReport> {
    let progress = TerminalProgress::new();
    match path.to_str() {
        Some("-") => import_json_lines(app, io::stdin().lock(), &progress),
        _ => import_json_lines(app, BufReader::new(File::open(path)?), &progress),
    }
}
