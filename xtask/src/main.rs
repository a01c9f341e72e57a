//! Tasks for people who work on deja: `cargo xtask <task>`.

mod bench;
mod browser;
mod demo;
#[cfg(unix)]
mod e2e;
mod embed;
#[cfg(unix)]
mod gitea;
#[cfg(unix)]
mod minimax_panel;
#[cfg(unix)]
mod pictures;
mod support;
#[cfg(unix)]
#[path = "../../tests/support/terminal.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
mod terminal;
#[path = "../../tests/support/tiny_model.rs"]
mod tiny_model;
#[cfg(unix)]
mod torture;
mod windows;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};

use crate::support::{Profile, build_deja};

const USAGE: &str = "usage: cargo xtask <task>

  demo      snapshot the bundled recordings in a scratch home, then list and search them
  e2e       run real agents against a scripted model: [AGENT|across|sync|dsh-minimax]
  browser   test `deja view` and the MiniMax panel in Chromium
  embed     download the default embedding model, and search by meaning with it
  gitea     sync through a Gitea server on loopback, with a protected branch
  torture   kill, race, starve and fuzz deja, and check that nothing is lost: [--short]
  windows   build deja for Windows and use it under Wine: [--exe WINDOWS_BUILD]
  bench     time whole processes, beside deja-vu if given one: --help lists the options
  blame     how often `deja blame` is right: CHECKOUT of entireio/cli, and --corpus DIR
  keys      time keystrokes on the interactive screen: takes bench's --corpus and --queries
  pictures  take the README's pictures of the screen and the page

All but demo take --deja PATH, a program to use in place of a build of this checkout.
The tasks e2e, gitea, torture, keys and pictures need Unix.";

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    match run(&args) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("xtask: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(args: &[String]) -> Result<()> {
    match args.split_first() {
        Some((task, rest)) if task == "demo" => demo::run(rest),
        #[cfg(unix)]
        Some((task, rest)) if task == "e2e" => e2e::run(rest),
        #[cfg(unix)]
        Some((task, rest)) if task == "torture" => torture::run(rest),
        Some((task, rest)) if task == "windows" => windows::run(rest),
        Some((task, rest)) if task == "bench" => bench::run(rest),
        Some((task, rest)) if task == "blame" => bench::blame::run(rest),
        #[cfg(unix)]
        Some((task, rest)) if task == "keys" => bench::keys::run(rest),
        Some((task, rest)) if task == "embed" => embed::run(&deja_from_args(rest)?),
        #[cfg(unix)]
        Some((task, rest)) if task == "gitea" => gitea::run(&deja_from_args(rest)?),
        Some((task, rest)) if task == "browser" => browser::run(&deja_from_args(rest)?),
        #[cfg(unix)]
        Some((task, rest)) if task == "pictures" => pictures::run(&deja_from_args(rest)?),
        _ => bail!(USAGE),
    }
}

/// Returns the program that `--deja` names, or else a debug build of this checkout.
fn deja_from_args(args: &[String]) -> Result<PathBuf> {
    match args {
        [] => build_deja(Profile::Debug),
        [flag, path] if flag == "--deja" => Ok(std::path::absolute(path)?),
        _ => bail!(USAGE),
    }
}
