//! Measures how much scrub rules slow the first snapshot down.

use anyhow::Result;

use super::corpus::Corpus;
use super::home::BenchHome;
use super::program::Program;
use super::report::{format_ratio, format_seconds};
use super::samples::Samples;

const RULE_COUNT: usize = 50;
/// These starts are frequent in transcripts, which makes a string more expensive to rule out.
const COMMON_STARTS: [&str; 5] = ["", "https://", "password", "function ", "/home/user/"];

/// Times first snapshots with and without the rules, in turn, and prints the ratio.
pub fn run(deja: &Program, corpus: &Corpus, runs: usize) -> Result<()> {
    eprintln!("Timing snapshots with {RULE_COUNT} scrub rules");
    let strings = strings_to_scrub().join("\n");
    let (mut without_rules, mut with_rules) = (Samples::default(), Samples::default());
    for _ in 0..runs {
        without_rules.push(BenchHome::new(deja, &corpus.projects)?.snapshot()?);
        let home = BenchHome::new(deja, &corpus.projects)?;
        home.run(&["scrub", "--lines"], &strings)?;
        with_rules.push(home.snapshot()?);
    }
    let (with_rules, without_rules) = (with_rules.median_seconds(), without_rules.median_seconds());
    println!(
        "\nWith {RULE_COUNT} scrub rules, the first snapshot takes {}, and without them {}: {}.",
        format_seconds(with_rules),
        format_seconds(without_rules),
        format_ratio(with_rules, without_rules)
    );
    Ok(())
}

/// Returns strings of different lengths, from that of a password to that of a private key.
fn strings_to_scrub() -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(1);
    let make_string = |number: usize| {
        let length = 8 + number + number.pow(3) / 64;
        let rest: String = (0..length).map(|_| random.alphanumeric()).collect();
        format!("{}{rest}", COMMON_STARTS[number % COMMON_STARTS.len()])
    };
    (0..RULE_COUNT).map(make_string).collect()
}
