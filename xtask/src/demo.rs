//! `cargo xtask demo`: deja at work on the bundled recordings, in a scratch home.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use walkdir::WalkDir;

/// A folder under `fixtures`, and where its agent would have left it.
const RECORDINGS: &[(&str, &str)] = &[
    ("claude/basic/.claude", ".claude"),
    ("claude/branches/.claude", ".claude"),
    ("kimi/2.1.0/chat/sessions", ".kimi-code/sessions"),
    ("kimi/2.1.0/tools/sessions", ".kimi-code/sessions"),
];

const COMMANDS: &[&str] = &[
    "snapshot",
    "log --all",
    "search why is the total rounded twice",
    "show e4347c85",
];

pub fn run(args: &[String]) -> Result<()> {
    ensure!(args.is_empty(), "usage: cargo xtask demo");
    let deja = crate::build_deja(false)?;
    let home = home_with(RECORDINGS)?;
    for line in COMMANDS {
        println!("$ deja {line}");
        let mut command = Command::new(&deja);
        command.args(line.split(' ')).current_dir(&home).env_clear();
        command.env("HOME", home.path()).env("DEJA_PAGER", "cat");
        // These only decide on colour.
        let terminal = ["TERM", "NO_COLOR"].map(|name| Some((name, std::env::var_os(name)?)));
        let status = command.envs(terminal.into_iter().flatten()).status()?;
        ensure!(status.success(), "`deja {line}` failed ({status})");
        println!();
    }
    Ok(())
}

/// A scratch home with these recordings, each in its place.
pub fn home_with(recordings: &[(&str, &str)]) -> Result<TempDir> {
    let home = TempDir::new()?;
    for (recording, place) in recordings {
        let recording = crate::root().join("fixtures").join(recording);
        copy_tree(&recording, &home.path().join(place))
            .with_context(|| format!("cannot copy {}", recording.display()))?;
    }
    Ok(home)
}

fn copy_tree(from: &Path, to: &Path) -> Result<()> {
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
