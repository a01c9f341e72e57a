//! Tasks for people who work on deja: `cargo xtask <task>`.

mod bench;
mod browser;
mod demo;
mod e2e;
#[cfg(unix)]
mod pictures;
#[cfg(unix)]
#[path = "../../tests/support/terminal.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
mod terminal;
mod torture;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail, ensure};

const USAGE: &str = "usage: cargo xtask <task>

  demo      snapshot the bundled recordings in a scratch home, then list and search them
  e2e       run real agents against a scripted model: [AGENT|across|sync|dsh-minimax]
  browser   test `deja view` in Chromium
  torture   kill, race, starve and fuzz deja, and check that nothing is lost: [--short]
  bench     time whole processes, beside deja-vu if given one: --help lists the options
  blame     how often `deja blame` is right: CHECKOUT of entireio/cli, and --corpus DIR
  keys      time keystrokes on the interactive screen: takes bench's --corpus and --queries
  pictures  take the README's pictures of the screen and the page

All but demo take --deja PATH, a program to use in place of a build of this checkout.";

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
        Some((task, rest)) if task == "e2e" => e2e::run(rest),
        Some((task, rest)) if task == "torture" => torture::run(rest),
        Some((task, rest)) if task == "bench" => bench::run(rest),
        Some((task, rest)) if task == "blame" => bench::blame::run(rest),
        #[cfg(unix)]
        Some((task, rest)) if task == "keys" => bench::keys::run(rest),
        Some((task, rest)) if task == "browser" => browser::run(&program(rest)?),
        #[cfg(unix)]
        Some((task, rest)) if task == "pictures" => pictures::run(&program(rest)?),
        _ => bail!(USAGE),
    }
}

/// The top of the checkout.
fn root() -> PathBuf {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().unwrap_or(xtask).to_owned()
}

/// The deja that `--deja` names, or else a debug build of this checkout.
fn program(args: &[String]) -> Result<PathBuf> {
    match args {
        [] => build_deja(false),
        [flag, path] if flag == "--deja" => Ok(std::path::absolute(path)?),
        _ => bail!(USAGE),
    }
}

fn build_deja(release: bool) -> Result<PathBuf> {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    // Built as for the tests, whose dependencies turn on features: another build would start over.
    let how = if release {
        &["build", "--release", "--package=deja-history"][..]
    } else {
        &["test", "--no-run"]
    };
    let output = cargo
        .current_dir(root())
        .args(how)
        .arg("--message-format=json-render-diagnostics")
        .stderr(std::process::Stdio::inherit())
        .output()?;
    ensure!(output.status.success(), "deja does not build");
    let messages =
        serde_json::Deserializer::from_slice(&output.stdout).into_iter::<serde_json::Value>();
    let built = messages
        .flatten()
        .filter(|message| {
            message["target"]["name"] == "deja" && message["profile"]["test"] == false
        })
        .filter_map(|message| message["executable"].as_str().map(PathBuf::from));
    built.last().context("cargo built no program")
}
