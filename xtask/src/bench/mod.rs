//! `cargo xtask bench`: times whole processes, deja's and deja-vu's by turns, and prints Markdown.
//!
//! Linux counts a parent's peak memory towards that of its child, so all of this streams.

pub mod blame;
mod cases;
mod compare;
mod copies;
mod corpus;
mod generate;
mod growth;
mod home;
#[cfg(unix)]
pub mod keys;
mod program;
mod queries;
mod report;
mod samples;
mod scale;
mod session;
mod traffic;
mod vocabulary;

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use self::corpus::Corpus;
use self::program::{Kind, Program};

const USAGE: &str = "usage: cargo xtask bench [options]

  --peer PATH     a deja-vu program to time beside deja
  --corpus DIR    a home with .claude/projects, only read (default: 100 MB, generated)
  --queries FILE  JSON lines with `query`; a `kind` of `silent` is a prompt and no search
                  (default: drawn from the corpus); each is timed once
  --deja PATH     the program to time (default: a release build of this checkout)
  --runs N        how often a first snapshot is timed (default: 5); later ones, 4 times as often
  --scale         also time deja on ten times the corpus, and on 20,000 sessions

Scratch files go in TMPDIR, so point it at the kind of disk that you mean to measure.";

struct Options {
    peer: Option<PathBuf>,
    corpus: Option<PathBuf>,
    queries: Option<PathBuf>,
    deja: Option<PathBuf>,
    runs: usize,
    scale: bool,
}

pub fn run(args: &[String]) -> Result<()> {
    if args.iter().any(|arg| arg == "--help" || arg == "-h") {
        println!("{USAGE}");
        return Ok(());
    }
    let options = parse(args)?;
    // Elsewhere HOME does not move the home directory.
    ensure!(cfg!(unix), "the benchmark needs Linux or macOS");
    let queries = options.queries.as_deref().map(queries::read).transpose()?;
    let corpus = options.corpus.as_deref().map(Corpus::open).transpose()?;
    let peer = options.peer.map(|path| Program::new(Kind::Peer, &path));
    let peer = peer.transpose()?;
    let deja = options.deja.map_or_else(|| crate::build_deja(true), Ok)?;
    let deja = Program::new(Kind::Ours, &deja)?;
    let programs: Vec<&Program> = std::iter::once(&deja).chain(&peer).collect();

    let corpus = corpus.map_or_else(generate::typical, Ok)?;
    let queries = queries.map_or_else(|| queries::draw(&corpus), Ok)?;
    println!("{}\n", report::hardware()?);
    compare::run(&programs, &corpus, &queries, options.runs)?;
    traffic::run(&deja, &corpus)?;
    if options.scale {
        scale::run(&deja, &corpus, &queries, options.runs)?;
    }
    Ok(())
}

fn parse(args: &[String]) -> Result<Options> {
    let mut options = Options {
        peer: None,
        corpus: None,
        queries: None,
        deja: None,
        runs: 5,
        scale: false,
    };
    let mut args = args.iter();
    while let Some(arg) = args.next() {
        let mut value = || args.next().with_context(|| format!("{arg} needs a value"));
        match arg.as_str() {
            "--peer" => options.peer = Some(value()?.into()),
            "--corpus" => options.corpus = Some(value()?.into()),
            "--queries" => options.queries = Some(value()?.into()),
            "--deja" => options.deja = Some(value()?.into()),
            "--runs" => options.runs = value()?.parse().context("--runs takes a number")?,
            "--scale" => options.scale = true,
            _ => bail!("unknown option {arg}\n{USAGE}"),
        }
    }
    ensure!(options.runs > 0, "--runs must be at least 1");
    Ok(options)
}
