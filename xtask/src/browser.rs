//! `cargo xtask browser`: `deja view` in Chromium. The tests themselves are in `xtask/js`.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::demo::home_with;

pub const RECORDINGS: &[(&str, &str)] = &[
    ("claude/basic/.claude", ".claude"),
    ("claude/branches/.claude", ".claude"),
    ("claude/wired/.claude", ".claude"),
    ("kimi/2.1.0/btw/sessions", ".kimi-code/sessions"),
    ("kimi/2.1.0/chat/sessions", ".kimi-code/sessions"),
    ("kimi/2.1.0/compact-undo/sessions", ".kimi-code/sessions"),
    ("kimi/2.1.0/fork/sessions", ".kimi-code/sessions"),
    ("kimi/2.1.0/hooks/sessions", ".kimi-code/sessions"),
    ("kimi/2.1.0/subagent/sessions", ".kimi-code/sessions"),
    ("kimi/2.1.0/tools/sessions", ".kimi-code/sessions"),
];

pub fn run(deja: &Path) -> Result<()> {
    let home = home_with(RECORDINGS)?;
    node(&["--test", "view.test.js"], deja, home.path())
}

/// Runs Node in `xtask/js`.
pub fn node(args: &[&str], deja: &Path, home: &Path) -> Result<()> {
    install_packages()?;
    let vars = [("DEJA_PROGRAM", deja), ("DEJA_SCRATCH_HOME", home)];
    in_js_folder(Command::new("node").args(args).envs(vars))
}

pub fn install_packages() -> Result<()> {
    match crate::root()
        .join("xtask/js/node_modules/.package-lock.json")
        .exists()
    {
        true => Ok(()),
        false => in_js_folder(Command::new("npm").args([
            "ci",
            "--ignore-scripts",
            "--no-audit",
            "--no-fund",
        ])),
    }
}

fn in_js_folder(command: &mut Command) -> Result<()> {
    let status = command.current_dir(crate::root().join("xtask/js")).status();
    let status = status.with_context(|| format!("cannot run {command:?}"))?;
    ensure!(status.success(), "{command:?} failed");
    Ok(())
}
