//! What a sync puts on the wire, counted by a stand-in for ssh.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};
use tempfile::TempDir;

use super::corpus::Corpus;
use super::home::Home;
use super::program::Program;
use super::report::{bytes, header, row};
use super::session::Session;
use super::vocabulary::Vocabulary;

/// Enough for small parcels to be joined once.
const TURNS: usize = 40;

pub fn run(deja: &Program, corpus: &Corpus) -> Result<()> {
    eprintln!("Syncing {corpus}");
    let (scratch, vocabulary) = (TempDir::new()?, Vocabulary::new());
    let path = |name: &str| scratch.path().join(name);
    let mut home = Home::new(deja, &corpus.projects)?;
    fs::create_dir(path("projects"))?;
    // The corpus is only read, so the session that grows is in a second home of the agent.
    let mut link = Command::new("ln");
    fs::create_dir(path("claude"))?;
    ensure!(
        link.arg("-s")
            .arg(&corpus.projects)
            .arg(path("claude/projects"))
            .status()?
            .success()
    );
    fs::write(
        path("config.toml"),
        format!("[homes]\nclaude = [{:?}]", scratch.path()),
    )?;
    let mut session = Session::create(&path("projects"), &vocabulary, 0, 0)?;
    session.grow_to(1_000_000)?;
    let ssh =
        "cd \"${0%/*}\"; shift; echo >> connections; tee -a sent | sh -c \"$*\" | tee -a received";
    fs::write(path("ssh"), ssh)?;
    home.vars = vec![
        ("DEJA_CLAUDE_ROOT", String::new()),
        ("CLAUDE_CONFIG_DIR", path("claude").display().to_string()),
        (
            "DEJA_CONFIG_FILE",
            path("config.toml").display().to_string(),
        ),
        (
            "GIT_SSH_COMMAND",
            format!("sh {}", shlex::try_quote(&path("ssh").to_string_lossy())?),
        ),
        ("GIT_SSH_VARIANT", "simple".to_owned()),
    ];
    ensure!(
        Command::new("git")
            .args(["init", "-q", "--bare"])
            .arg(path("remote"))
            .status()?
            .success(),
        "git init failed"
    );

    let count = |args: &[&str]| -> Result<(u64, u64)> {
        let files = ["connections", "sent", "received"].map(path);
        files.iter().try_for_each(|file| fs::write(file, ""))?;
        home.run(args, "")?;
        let [connections, sent, received] =
            files.map(|file| file.metadata().map_or(0, |meta| meta.len()));
        Ok((sent + received, connections))
    };
    let first = count(&["sync", "init", "host:remote"])?;
    let mut turns = Vec::new();
    for _ in 0..TURNS {
        session.add_turn()?;
        turns.push(count(&["sync"])?);
    }
    turns.sort_unstable();
    ensure!(turns[0].1 > 1, "a sync after a new turn pushed nothing");
    println!();
    header(
        "Encrypted sync",
        ["Moved", "Connections"].map(str::to_owned).into_iter(),
    );
    for (case, (moved, connections)) in [
        ("The first", first),
        ("After one new turn, the median of 40", turns[TURNS / 2]),
        (
            "The largest of those, which joins small parcels",
            turns[TURNS - 1],
        ),
        ("With nothing new", count(&["sync"])?),
    ] {
        row(case, [bytes(moved), connections.to_string()].into_iter());
    }
    Ok(())
}
