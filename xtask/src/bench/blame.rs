//! `cargo xtask blame`: how often `deja blame <commit>` puts a true session first.
//!
//! The truth is what Entire recorded in github.com/entireio/cli. deja reads neither its trailers
//! nor its branch.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::corpus::Corpus;
use super::home::Home;
use super::program::{Kind, Program};
use super::report::time;
use super::samples::Samples;

const CHECKPOINTS: &str = "origin/entire/checkpoints/v1";

pub fn run(args: &[String]) -> Result<()> {
    let usage = "usage: cargo xtask blame CHECKOUT --corpus DIR [--deja PATH]";
    let (checkout, options) = args.split_first().context(usage)?;
    let (checkout, options) = (
        Path::new(checkout).canonicalize().context(usage)?,
        super::parse(options)?,
    );
    let corpus = Corpus::open(&options.corpus.context(usage)?)?;
    let deja = Program::new(
        Kind::Ours,
        &options.deja.map_or_else(|| crate::build_deja(true), Ok)?,
    )?;
    let mut home = Home::new(&deja, &corpus.projects)?;
    home.snapshot()?;
    home.directory = Some(checkout.clone());

    let (commits, mut samples) = (true_sessions(&checkout, &corpus)?, Samples::default());
    // How many were right and how many there were, among guesses and among claims.
    let mut tally = [[0_u32; 2]; 2];
    for (commit, sessions) in &commits {
        let (sample, output) = home.run(&["blame", commit, "--json", "--all-projects"], "")?;
        samples.push(sample);
        let first = &serde_json::from_reader::<_, Value>(std::io::BufReader::new(output))?[0];
        let [right, all] =
            &mut tally[usize::from(first["tier"] == "exact" || first["tier"] == "close")];
        *right += u32::from(
            first["session"]["id"]
                .as_str()
                .is_some_and(|id| sessions.contains(id)),
        );
        *all += 1;
    }
    let share = |[right, all]: [u32; 2]| {
        format!(
            "{right} of {all} ({:.1}%)",
            100.0 * f64::from(right) / f64::from(all.max(1))
        )
    };
    println!(
        "A true session is first for {} commits.",
        share([tally[0][0] + tally[1][0], tally[0][1] + tally[1][1]])
    );
    println!(
        "Where deja names one: {}. Where it says that it does not know: {}.",
        share(tally[1]),
        share(tally[0])
    );
    println!("The median blame takes {}.", time(samples.median()));
    Ok(())
}

/// The commits of `main` that are no merges and have a session in the corpus.
fn true_sessions(checkout: &Path, corpus: &Corpus) -> Result<Vec<(String, HashSet<String>)>> {
    let git = |args: &[&str]| -> Result<String> {
        let output = Command::new("git")
            .current_dir(checkout)
            .args(args)
            .output()?;
        ensure!(
            output.status.success(),
            "git {}: {}",
            args[0],
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(String::from_utf8(output.stdout)?)
    };
    let in_corpus: HashSet<_> = corpus
        .files
        .iter()
        .filter_map(|file| file.file_stem()?.to_str())
        .collect();
    let named = git(&[
        "grep",
        "\"session_id\"",
        CHECKPOINTS,
        "--",
        "*metadata.json",
    ])?;
    let line = regex::Regex::new(r#":(\w\w)/(\w{10})/.*"session_id": *"[^"]*([0-9a-f-]{36})""#)?;
    let mut by_checkpoint: HashMap<String, Vec<&str>> = HashMap::new();
    for (_, [start, end, session]) in line.captures_iter(&named).map(|found| found.extract()) {
        by_checkpoint
            .entry(format!("{start}{end}"))
            .or_default()
            .extend(in_corpus.contains(session).then_some(session));
    }
    let log = git(&[
        "log",
        "--no-merges",
        "--format=%H %(trailers:key=Entire-Checkpoint,valueonly,separator= )",
        "main",
    ])?;
    let commits = log.lines().filter_map(|line| {
        let (commit, checkpoints) = line.split_once(' ')?;
        let sessions = checkpoints
            .split(' ')
            .filter_map(|id| by_checkpoint.get(id))
            .flatten();
        let sessions: HashSet<_> = sessions.map(|id| (*id).to_owned()).collect();
        (!sessions.is_empty()).then(|| (commit.to_owned(), sessions))
    });
    Ok(commits.collect())
}
