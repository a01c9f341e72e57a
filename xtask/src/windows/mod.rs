//! `cargo xtask windows`: builds deja for Windows and uses it as a person would, under Wine. On
//! Windows itself, it runs the same checks without Wine.

mod checks;
mod machine;
mod wine;

use std::path::PathBuf;

use anyhow::{Result, bail};

use crate::support::{Profile, given_or_built_deja};
use machine::Machine;

const USAGE: &str = "usage: cargo xtask windows [--exe WINDOWS_BUILD] [--deja PATH]";

pub fn run(args: &[String]) -> Result<()> {
    let (mut exe, mut deja): (Option<PathBuf>, Option<PathBuf>) = (None, None);
    for option in args.chunks(2) {
        match option {
            [flag, path] if flag == "--exe" => exe = Some(std::path::absolute(path)?),
            [flag, path] if flag == "--deja" => deja = Some(std::path::absolute(path)?),
            _ => bail!(USAGE),
        }
    }
    if cfg!(windows) {
        let exe = given_or_built_deja(exe.or(deja), Profile::Debug)?;
        return checks::run_on_windows(&Machine::native(&exe)?);
    }
    wine::ensure_installed()?;
    let exe = exe.map_or_else(wine::cross_build, Ok)?;
    let deja = given_or_built_deja(deja, Profile::Debug)?;
    let windows = Machine::under_wine(&exe)?;
    checks::run_on_windows(&windows)?;
    checks::resume_across_systems(&windows, &Machine::native(&deja)?)
}
