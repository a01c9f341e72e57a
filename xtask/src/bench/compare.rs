//! The main report: deja on one corpus, beside deja-vu if `--peer` is given.

use anyhow::Result;

use super::cases::{self, Measurements, QueryMeasurements};
use super::corpus::Corpus;
use super::growth::{self, GROWTH_SNAPSHOTS, LARGE_SESSION_BYTES, SMALL_SESSION_BYTES};
use super::program::Program;
use super::queries::Query;
use super::report::{
    format_bytes, format_ratio, format_seconds, format_share, print_header, print_row,
};
use super::samples::Samples;

/// Measures the programs and prints the report. `programs` is deja, optionally followed by deja-vu.
pub fn run(
    programs: &[&Program],
    corpus: &Corpus,
    queries: &[Query],
    runs: usize,
    model: Option<&str>,
) -> Result<()> {
    let mut measurements = cases::measure(programs, corpus, queries, runs, model)?;
    let with_model = model.and_then(|_| measurements.pop());
    let small = growth::time_new_turn(programs, SMALL_SESSION_BYTES, runs)?;
    let large = growth::time_new_turn(programs, LARGE_SESSION_BYTES, runs)?;
    let sizes = growth::compare_archive_sizes(programs[0])?;

    println!("Corpus: {corpus}. Times are medians; memory is the highest peak.\n");
    print_timings(programs, &measurements, &small, &large);
    if let Some(with_model) = &with_model {
        print_timings_with_model(with_model, measurements.get(1));
    }
    println!();
    print_sizes_and_counts(programs, corpus, &measurements);
    let slowdowns = large.iter().zip(&small);
    print_row(
        "One new turn, large session / small",
        slowdowns
            .map(|(large, small)| format_ratio(large.median_seconds(), small.median_seconds())),
    );
    println!(
        "\nAfter `deja gc`, {GROWTH_SNAPSHOTS} snapshots of a growing session take {}, and one of the \
         finished session {}: {}.",
        format_bytes(sizes.turn_by_turn),
        format_bytes(sizes.at_once),
        format_ratio(sizes.turn_by_turn as f64, sizes.at_once as f64)
    );
    Ok(())
}

/// Prints the table of times and memory. `small` and `large` hold each program's snapshots of one
/// new turn, in a small and in a large session.
fn print_timings(
    programs: &[&Program],
    measurements: &[Measurements],
    small: &[Samples],
    large: &[Samples],
) {
    let names = || programs.iter().map(|program| program.name.to_owned());
    let speedup = programs.get(1).map(|peer| format!("{} / deja", peer.name));
    let memory = names().map(|name| format!("Memory, {name}"));
    print_header("Case", names().chain(speedup).chain(memory));
    print_timing_row(
        "First snapshot",
        measurements.iter().map(|measured| &measured.first_snapshot),
    );
    print_timing_row(
        "Snapshot, nothing new",
        measurements
            .iter()
            .map(|measured| &measured.unchanged_snapshot),
    );
    print_timing_row(
        "Search",
        measurements.iter().map(|measured| &measured.search.samples),
    );
    print_timing_row(
        "`hook-prompt`",
        measurements.iter().map(|measured| &measured.hook.samples),
    );
    for (size, samples) in [(SMALL_SESSION_BYTES, small), (LARGE_SESSION_BYTES, large)] {
        print_timing_row(
            &format!("Snapshot, one new turn after {}", format_bytes(size)),
            samples.iter(),
        );
    }
}

/// Adds the rows for search by meaning. Embedding is set against deja-vu's first snapshot.
fn print_timings_with_model(deja: &Measurements, peer: Option<&Measurements>) {
    let print = |case, own: &Samples, peer: Option<&Samples>| {
        print_timing_row(case, std::iter::once(own).chain(peer));
    };
    print(
        "`deja embed`",
        &deja.embedding,
        peer.map(|peer| &peer.first_snapshot),
    );
    print(
        "Search with a model",
        &deja.search.samples,
        peer.map(|peer| &peer.search.samples),
    );
    print(
        "`hook-prompt` with a model",
        &deja.hook.samples,
        peer.map(|peer| &peer.hook.samples),
    );
}

/// Prints the table of disk use, and of how many queries found something.
fn print_sizes_and_counts(programs: &[&Program], corpus: &Corpus, measurements: &[Measurements]) {
    let print_figure = |label, cell: &dyn Fn(&Measurements) -> String| {
        print_row(label, measurements.iter().map(cell))
    };
    let count = |answers: &QueryMeasurements| format!("{} of {}", answers.answered, answers.asked);
    print_header(
        "Figure",
        programs.iter().map(|program| program.name.to_owned()),
    );
    print_figure("Archive, and its share of the source", &|measured| {
        format_share(measured.archive_bytes, corpus.bytes)
    });
    print_figure("Index, and its share of the source", &|measured| {
        format_share(measured.index_bytes, corpus.bytes)
    });
    print_figure("Searches with hits", &|measured| count(&measured.search));
    print_figure("Prompts with a recall", &|measured| count(&measured.hook));
}

/// Prints each program's median time, deja's speedup over deja-vu, and each program's peak memory.
fn print_timing_row<'a>(case: &str, samples: impl Iterator<Item = &'a Samples> + Clone) {
    let medians: Vec<f64> = samples.clone().map(Samples::median_seconds).collect();
    let speedup = medians.get(1).map(|&peer| format_ratio(peer, medians[0]));
    let memory = samples.map(|samples| format_bytes(samples.peak_memory()));
    print_row(
        case,
        medians
            .into_iter()
            .map(format_seconds)
            .chain(speedup)
            .chain(memory),
    );
}
