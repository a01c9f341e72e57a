//! Times `recap`, `wip` and `brief` against a search, in the same run.

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use super::cases::SHORT_RUN_FACTOR;
use super::corpus::Corpus;
use super::home::BenchHome;
use super::program::Program;
use super::queries::Query;
use super::report::{format_ratio, format_seconds, print_header, print_row};
use super::samples::Samples;

const WEEK: SignedDuration = SignedDuration::from_hours(7 * 24);

#[derive(Deserialize)]
struct Listing {
    sessions: Vec<ListedSession>,
}

#[derive(Deserialize)]
struct ListedSession {
    project: String,
    updated: Timestamp,
}

/// Runs the commands for the week and the project that have the most sessions.
pub fn run(deja: &Program, corpus: &Corpus, queries: &[Query], runs: usize) -> Result<()> {
    eprintln!("Timing recap, wip and brief");
    let home = BenchHome::new(deja, &corpus.projects)?;
    home.snapshot()?;
    let Listing { sessions } = serde_json::from_reader(std::io::BufReader::new(
        home.run(&["last", "100000", "--json"], "")?.1,
    ))?;
    let count = |is_counted: &dyn Fn(&ListedSession) -> bool| {
        sessions
            .iter()
            .filter(|session| is_counted(session))
            .count()
    };
    let starts = sessions.iter().map(|session| session.updated);
    let start =
        starts.max_by_key(|start| count(&|other| (*start..*start + WEEK).contains(&other.updated)));
    let projects = sessions.iter().map(|session| &session.project);
    let project = projects.max_by_key(|project| count(&|other| other.project == **project));
    let (start, project) = start.zip(project).context("the corpus has no sessions")?;

    let (since, until) = (start.to_string(), (start + WEEK).to_string());
    let commands = [
        vec!["recap", "--since", &since, "--until", &until],
        vec!["wip", "--project", project],
        vec!["brief", "--project", project],
    ];
    let mut searches = Samples::default();
    let mut timings: [Samples; 3] = Default::default();
    let mut search_queries = queries.iter().filter(|query| query.is_search()).cycle();
    for _ in 0..runs * SHORT_RUN_FACTOR {
        for (args, samples) in commands.iter().zip(&mut timings) {
            let query = search_queries.next().context("there is no query")?;
            searches.push(home.search(&query.text)?.0);
            samples.push(home.run(args, "")?.0);
        }
    }
    println!();
    print_header(
        "Command",
        ["Time", "Against a search"].map(String::from).into_iter(),
    );
    for (args, samples) in commands.iter().zip(&timings) {
        let seconds = samples.median_seconds();
        let cells = [
            format_seconds(seconds),
            format_ratio(seconds, searches.median_seconds()),
        ];
        print_row(args[0], cells.into_iter());
    }
    Ok(())
}
