//! The main report: deja on one corpus, beside the peer if there is one.

use anyhow::Result;

use super::cases::{self, Answers, Figures};
use super::corpus::Corpus;
use super::growth::{self, LARGE, SMALL, SNAPSHOTS};
use super::program::Program;
use super::queries::Query;
use super::report::{bytes, header, ratio, row, share, time};
use super::samples::Samples;

/// `programs` is deja, then perhaps the peer.
pub fn run(programs: &[&Program], corpus: &Corpus, queries: &[Query], runs: usize) -> Result<()> {
    let figures = cases::measure(programs, corpus, queries, runs)?;
    let small = growth::new_turn(programs, SMALL, runs)?;
    let large = growth::new_turn(programs, LARGE, runs)?;
    let space = growth::space(programs[0])?;

    println!("Corpus: {corpus}. Times are medians; memory is the highest peak.\n");
    let names = || programs.iter().map(|program| program.name.to_owned());
    let speedup = programs.get(1).map(|peer| format!("{} / deja", peer.name));
    let memory = names().map(|name| format!("Memory, {name}"));
    header("Case", names().chain(speedup).chain(memory));
    timed("First snapshot", figures.iter().map(|one| &one.first));
    timed(
        "Snapshot, nothing new",
        figures.iter().map(|one| &one.unchanged),
    );
    timed("Search", figures.iter().map(|one| &one.search.samples));
    timed("`hook-prompt`", figures.iter().map(|one| &one.hook.samples));
    for (size, samples) in [(SMALL, &small), (LARGE, &large)] {
        timed(
            &format!("Snapshot, one new turn after {}", bytes(size)),
            samples.iter(),
        );
    }
    println!();

    let each = |label, cell: &dyn Fn(&Figures) -> String| row(label, figures.iter().map(cell));
    let count = |answers: &Answers| format!("{} of {}", answers.answered, answers.asked);
    header("Figure", names());
    each("Archive, and its share of the source", &|one| {
        share(one.archive_bytes, corpus.bytes)
    });
    each("Index, and its share of the source", &|one| {
        share(one.index_bytes, corpus.bytes)
    });
    each("Searches with hits", &|one| count(&one.search));
    each("Prompts with a recall", &|one| count(&one.hook));
    let slowdowns = large.iter().zip(&small);
    row(
        "One new turn, large session / small",
        slowdowns.map(|(large, small)| ratio(large.median(), small.median())),
    );
    println!(
        "\nAfter `deja gc`, {SNAPSHOTS} snapshots of a growing session take {}, and one of the \
         finished session {}: {}.",
        bytes(space.turn_by_turn),
        bytes(space.at_once),
        ratio(space.turn_by_turn as f64, space.at_once as f64)
    );
    Ok(())
}

fn timed<'a>(case: &str, samples: impl Iterator<Item = &'a Samples> + Clone) {
    let medians: Vec<f64> = samples.clone().map(Samples::median).collect();
    let speedup = medians.get(1).map(|&peer| ratio(peer, medians[0]));
    let memory = samples.map(|samples| bytes(samples.peak_memory()));
    row(
        case,
        medians.into_iter().map(time).chain(speedup).chain(memory),
    );
}
