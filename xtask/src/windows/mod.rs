//! `cargo xtask windows`: builds deja for Windows and uses it as a person would, under Wine. On
//! Windows itself, it runs the same checks without Wine.

mod checks;
mod machine;
#[cfg(unix)]
mod minimax;
mod servers;
mod wine;

use std::path::PathBuf;

use anyhow::{Context, Result, bail};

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
    let unit_tests = exe
        .is_none()
        .then(wine::cross_build_unit_tests)
        .transpose()?;
    let exe = exe.map_or_else(wine::cross_build, Ok)?;
    let deja = given_or_built_deja(deja, Profile::Debug)?;
    let windows = Machine::under_wine(&exe)?;
    if let Some(unit_tests) = unit_tests {
        windows.run_program(&unit_tests).context("the unit tests")?;
        println!("ok  the unit tests");
    }
    checks::run_on_windows(&windows)?;
    // The mock of MiniMax needs Unix.
    #[cfg(unix)]
    minimax::renew_sign_in(&windows)?;
    checks::resume_across_systems(&windows, &Machine::native(&deja)?)
}
