//! `cargo xtask blame`: how often `deja blame <commit>` puts a true session first.
//!
//! The correct answers are the sessions that the tool Entire recorded for each commit of
//! github.com/entireio/cli. deja reads neither Entire's commit trailers nor its branch.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::io::BufReader;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::corpus::Corpus;
use super::home::BenchHome;
use super::options::Options;
use super::program::Program;
use super::report::format_seconds;
use super::samples::Samples;

/// The branch on which Entire stores its checkpoints, each of which names its sessions.
const CHECKPOINT_BRANCH: &str = "origin/entire/checkpoints/v1";

/// A commit, and the ids of the sessions that Entire recorded for it.
struct LabelledCommit {
    id: String,
    sessions: HashSet<String>,
}

/// Counts the commits for which deja put a correct session first.
#[derive(Default)]
struct Accuracy {
    correct: u32,
    total: u32,
}

impl Accuracy {
    fn record(&mut self, is_correct: bool) {
        self.correct += u32::from(is_correct);
        self.total += 1;
    }
}

impl fmt::Display for Accuracy {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { correct, total } = *self;
        let percent = 100.0 * f64::from(correct) / f64::from(total.max(1));
        write!(f, "{correct} of {total} ({percent:.1}%)")
    }
}

pub fn run(args: &[String]) -> Result<()> {
    let usage = "usage: cargo xtask blame CHECKOUT --corpus DIR [--deja PATH]";
    let (checkout, options) = args.split_first().context(usage)?;
    let checkout = Path::new(checkout).canonicalize().context(usage)?;
    let options = Options::parse(options)?;
    let corpus = Corpus::open(&options.corpus.context(usage)?)?;
    let deja = Program::deja(options.deja)?;
    let mut home = BenchHome::new(&deja, &corpus.projects)?;
    home.snapshot()?;
    home.working_directory = Some(checkout.clone());

    let mut samples = Samples::default();
    let mut overall = Accuracy::default();
    let mut confident = Accuracy::default();
    let mut guessed = Accuracy::default();
    for commit in labelled_commits(&checkout, &corpus)? {
        let (sample, output) = home.run(&["blame", &commit.id, "--json", "--all-projects"], "")?;
        samples.push(sample);
        let answers: Value = serde_json::from_reader(BufReader::new(output))?;
        let first = &answers[0];
        let session = first["session"]["id"].as_str();
        let is_correct = session.is_some_and(|id| commit.sessions.contains(id));
        overall.record(is_correct);
        match first["tier"].as_str() {
            Some("exact" | "close") => confident.record(is_correct),
            _ => guessed.record(is_correct),
        }
    }
    println!("A true session is first for {overall} commits.");
    println!("Where deja names one: {confident}. Where it says that it does not know: {guessed}.");
    println!(
        "The median blame takes {}.",
        format_seconds(samples.median_seconds())
    );
    Ok(())
}

/// Returns the commits of `main` that are not merges and have a session in the corpus.
fn labelled_commits(checkout: &Path, corpus: &Corpus) -> Result<Vec<LabelledCommit>> {
    let by_checkpoint = sessions_by_checkpoint(checkout, corpus)?;
    let format = "--format=%H %(trailers:key=Entire-Checkpoint,valueonly,separator= )";
    let log = git(checkout, &["log", "--no-merges", format, "main"])?;
    let commits = log.lines().filter_map(|line| {
        let (commit, checkpoints) = line.split_once(' ')?;
        let sessions = checkpoints
            .split(' ')
            .filter_map(|id| by_checkpoint.get(id));
        let sessions: HashSet<_> = sessions.flatten().cloned().collect();
        (!sessions.is_empty()).then(|| LabelledCommit {
            id: commit.to_owned(),
            sessions,
        })
    });
    Ok(commits.collect())
}

/// Maps the id of each of Entire's checkpoints to those of its sessions that are in the corpus.
fn sessions_by_checkpoint(
    checkout: &Path,
    corpus: &Corpus,
) -> Result<HashMap<String, Vec<String>>> {
    let in_corpus: HashSet<_> = corpus
        .files
        .iter()
        .filter_map(|file| file.file_stem()?.to_str())
        .collect();
    let grep = [
        "grep",
        "\"session_id\"",
        CHECKPOINT_BRANCH,
        "--",
        "*metadata.json",
    ];
    let matches = git(checkout, &grep)?;
    // A checkpoint's id is split over two folder names, of 2 and 10 characters.
    let pattern = regex::Regex::new(r#":(\w\w)/(\w{10})/.*"session_id": *"[^"]*([0-9a-f-]{36})""#)?;
    let mut by_checkpoint: HashMap<String, Vec<String>> = HashMap::new();
    for captures in pattern.captures_iter(&matches) {
        let (_, [id_start, id_end, session]) = captures.extract();
        if in_corpus.contains(session) {
            let sessions = by_checkpoint
                .entry(format!("{id_start}{id_end}"))
                .or_default();
            sessions.push(session.to_owned());
        }
    }
    Ok(by_checkpoint)
}

/// Runs git in the checkout, and returns its standard output.
fn git(checkout: &Path, args: &[&str]) -> Result<String> {
    let output = Command::new("git")
        .current_dir(checkout)
        .args(args)
        .output()?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "git {}: {stderr}", args[0]);
    Ok(String::from_utf8(output.stdout)?)
}
