//! `cargo xtask demo`: runs a few commands on the bundled recordings, in a scratch home.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::support::{Profile, build_deja, home_with_recordings};

/// Each entry is a folder under `fixtures`, and the place in a home where its agent writes it.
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
    let deja = build_deja(Profile::Debug)?;
    let home = home_with_recordings(RECORDINGS)?;
    for line in COMMANDS {
        println!("$ deja {line}");
        let mut command = Command::new(&deja);
        command.args(line.split(' ')).current_dir(&home).env_clear();
        command.env("HOME", home.path()).env("DEJA_PAGER", "cat");
        // These variables are passed on because they only decide whether the output has colour.
        let colour_vars = ["TERM", "NO_COLOR"].map(|name| Some((name, std::env::var_os(name)?)));
        let status = command.envs(colour_vars.into_iter().flatten()).status()?;
        ensure!(status.success(), "`deja {line}` failed ({status})");
        println!();
    }
    Ok(())
}
