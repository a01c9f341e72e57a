//! `deja gc`.

use std::io::Write;

use anyhow::{Result, ensure};

use super::table::bytes;
use super::ui::{Bar, Ui};
use crate::app::App;
use crate::archive::RepackMode;
use crate::util::env::Env;
use crate::util::progress::Progress;
use crate::util::text::pluralize;

/// Repack the archive into the least space
///
/// Nothing is removed. Snapshots do a lighter repack by themselves when packs pile up.
#[derive(clap::Args, Debug)]
pub struct GcArgs {}

pub fn run(ui: &mut Ui, env: &Env, _: GcArgs) -> Result<()> {
    let (deja, bar) = (App::open(env)?, Bar::new());
    let lock = deja.lock(&bar)?;
    crate::forget::finish_purge(&deja, &lock, true, &bar)?;
    let projects = deja.archive.tips()?;
    bar.start("Repacking", projects.len() as u64);
    let (mut before, mut after, mut failed) = (0, 0, 0);
    for id in projects.keys() {
        before += deja.archive.project_size(id);
        if let Err(error) = deja.archive.repack(&lock, id, RepackMode::All) {
            ui.note(format!("deja: {error:#}"));
            failed += 1;
        }
        after += deja.archive.project_size(id);
        bar.advance(1);
    }
    let (before, after) = (bytes(before), bytes(after));
    writeln!(ui, "The archive took {before} and now takes {after}.")?;
    ensure!(
        failed == 0,
        "could not repack {}; `deja verify` checks for damage",
        pluralize(failed, "project")
    );
    Ok(())
}
