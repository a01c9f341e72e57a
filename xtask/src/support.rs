//! What several tasks share: the checkout's path, a build of deja, scratch homes and Node.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::TempDir;
use walkdir::WalkDir;

/// The cargo profile in which deja is built.
#[derive(Clone, Copy)]
pub enum Profile {
    Debug,
    Release,
}

/// Returns the top folder of the deja checkout.
pub fn checkout_root() -> PathBuf {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().unwrap_or(xtask).to_owned()
}

/// Returns the program that `--deja` named, or else builds this checkout.
pub fn given_or_built_deja(given: Option<PathBuf>, profile: Profile) -> Result<PathBuf> {
    given.map_or_else(|| build_deja(profile), Ok)
}

/// Builds this checkout, and returns the path of the `deja` program.
pub fn build_deja(profile: Profile) -> Result<PathBuf> {
    let build_args: &[&str] = match profile {
        Profile::Release => &["build", "--release", "--package=deja-history"],
        // The tests' dependencies turn on extra features, so `cargo build` could not reuse their build.
        Profile::Debug => &["test", "--no-run"],
    };
    let mut cargo = cargo_command();
    cargo.args(build_args);
    build_with(cargo)
}

/// Returns a cargo command that runs in the checkout.
pub fn cargo_command() -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    // `cargo run` sets these for xtask. Build scripts watch them, and would all run again.
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&name);
        }
    }
    cargo.current_dir(checkout_root());
    cargo
}

/// Runs a cargo command that builds deja, and returns the path of the program.
pub fn build_with(cargo: Command) -> Result<PathBuf> {
    build_executable(cargo, false)
}

/// Runs a cargo command that builds deja's unit tests, and returns the path of their program.
pub fn build_unit_tests_with(cargo: Command) -> Result<PathBuf> {
    build_executable(cargo, true)
}

fn build_executable(mut cargo: Command, is_test: bool) -> Result<PathBuf> {
    let output = cargo
        .arg("--message-format=json-render-diagnostics")
        .stderr(Stdio::inherit())
        .output()?;
    ensure!(output.status.success(), "deja does not build");
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    let programs = messages
        .flatten()
        .filter(|message| {
            message["target"]["name"] == "deja" && message["profile"]["test"] == is_test
        })
        .filter_map(|message| message["executable"].as_str().map(PathBuf::from));
    programs.last().context("cargo built no program")
}

/// Creates a scratch home that holds the given recordings. Each is a pair of a folder under
/// `fixtures` and the place in a home where its agent would have written it.
pub fn home_with_recordings(recordings: &[(&str, &str)]) -> Result<TempDir> {
    let home = TempDir::new()?;
    for (recording, destination) in recordings {
        let recording = checkout_root().join("fixtures").join(recording);
        copy_tree(&recording, &home.path().join(destination))
            .with_context(|| format!("cannot copy {}", recording.display()))?;
    }
    Ok(home)
}

/// Copies a folder with all that is in it.
pub fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    for entry in WalkDir::new(from) {
        let entry = entry?;
        let copy = to.join(entry.path().strip_prefix(from)?);
        if entry.file_type().is_dir() {
            fs::create_dir_all(copy)?;
        } else {
            fs::copy(entry.path(), copy)?;
        }
    }
    Ok(())
}

/// Runs Node in `xtask/js`, and tells the script which deja and which home to use.
pub fn run_node(args: &[&str], deja: &Path, home: &Path) -> Result<()> {
    install_npm_packages()?;
    let vars = [("DEJA_PROGRAM", deja), ("DEJA_SCRATCH_HOME", home)];
    run_in_js_folder(Command::new("node").args(args).envs(vars))
}

/// Installs the dependencies of `xtask/js`, unless they are there already.
pub fn install_npm_packages() -> Result<()> {
    let installed_marker = checkout_root().join("xtask/js/node_modules/.package-lock.json");
    if installed_marker.exists() {
        return Ok(());
    }
    let args = ["ci", "--ignore-scripts", "--no-audit", "--no-fund"];
    run_in_js_folder(Command::new("npm").args(args))
}

fn run_in_js_folder(command: &mut Command) -> Result<()> {
    let status = command
        .current_dir(checkout_root().join("xtask/js"))
        .status();
    let status = status.with_context(|| format!("cannot run {command:?}"))?;
    ensure!(status.success(), "{command:?} failed");
    Ok(())
}
