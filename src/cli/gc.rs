//! `deja gc`.

use std::io::Write;

use anyhow::Result;

use super::table::bytes;
use super::ui::{Bar, Ui};
use crate::archive::Repack;
use crate::deja::{Deja, Progress};
use crate::env::Env;

/// Repack the archive into the least space
///
/// Nothing is removed. Snapshots do a lighter repack by themselves when packs pile up.
#[derive(clap::Args, Debug)]
pub struct GcArgs {}

pub fn run(ui: &mut Ui, env: &Env, _: GcArgs) -> Result<()> {
    let (deja, bar) = (Deja::open(env)?, Bar::new());
    let lock = deja.lock(&bar)?;
    let projects = deja.archive.tips()?;
    bar.start("Repacking", projects.len() as u64);
    let (mut before, mut after) = (0, 0);
    for id in projects.keys() {
        before += deja.archive.size(id);
        deja.archive.repack(&lock, id, Repack::All)?;
        after += deja.archive.size(id);
        bar.advance(1);
    }
    Ok(writeln!(
        ui,
        "The archive took {} and now takes {}.",
        bytes(before),
        bytes(after)
    )?)
}
