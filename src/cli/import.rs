//! `deja import` and `deja sync import`.

use std::fs::File;
use std::io::{BufReader, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::snapshot::{list_problems, summary};
use super::ui::{Bar, Ui};
use crate::app::App;
use crate::import;
use crate::util::env::Env;
use crate::util::text::pluralize;

/// Archive sessions from JSON lines, as `deja export` or any other tool writes them
///
/// A line with `harness` and `id` starts a session, and each line after it is a message with `role`
/// and `text`. If a line is bad, nothing is imported. Importing a file again adds only what is new.
#[derive(clap::Args, Debug)]
pub struct ImportArgs {
    /// `-` for standard input
    file: PathBuf,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(ui: &mut Ui, env: &Env, args: ImportArgs) -> Result<()> {
    let (deja, bar) = (App::open(env)?, Bar::new());
    let import = || match args.file.to_str() {
        Some("-") => import::import_json_lines(&deja, std::io::stdin().lock(), &bar),
        _ => import::import_json_lines(&deja, BufReader::new(File::open(&args.file)?), &bar),
    };
    let report = import().with_context(|| format!("cannot import {}", args.file.display()))?;
    match args.json {
        true => ui.json(&report),
        false => Ok(writeln!(ui, "{}", summary(&report))?),
    }
}

pub fn batches(ui: &mut Ui, deja: &App, folder: &Path) -> Result<()> {
    let (report, known) = import::import_deja_vu_batches(deja, folder, &Bar::new())?;
    list_problems(ui, &report);
    writeln!(ui, "{}", summary(&report))?;
    if known > 0 {
        writeln!(
            ui,
            "The archive already had {} in full.",
            pluralize(known, "session")
        )?;
    }
    ensure!(
        report.failures.is_empty(),
        "those lines were skipped; all else is imported"
    );
    Ok(())
}
