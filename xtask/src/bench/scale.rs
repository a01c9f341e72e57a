//! The report of `--scale`: deja alone, on more bytes and on more sessions.

use anyhow::Result;

use super::cases::{self, Measurements};
use super::corpus::Corpus;
use super::program::Program;
use super::queries::{self, Query};
use super::report::{
    format_bytes, format_ratio, format_seconds, format_share, print_header, print_row,
};
use super::{generate, multiply};

const COPIES: u32 = 10;
const SESSIONS: u32 = 20_000;
const PROJECTS: u32 = 500;

/// The measurements on one corpus, which fill one column of the table.
struct CorpusResult {
    name: String,
    files: usize,
    bytes: u64,
    measurements: Measurements,
}

pub fn run(deja: &Program, corpus: &Corpus, queries: &[Query], runs: usize) -> Result<()> {
    let measure = |name: String, corpus: &Corpus, queries: &[Query]| -> Result<CorpusResult> {
        Ok(CorpusResult {
            name,
            files: corpus.files.len(),
            bytes: corpus.bytes,
            measurements: cases::measure(&[deja], corpus, queries, runs, None)?.remove(0),
        })
    };
    // The corpus is measured again, because alternating with deja-vu leaves the caches colder.
    let original = measure("Corpus".to_owned(), corpus, queries)?;
    let name = format!("Corpus × {COPIES}");
    let multiplied = measure(name, &multiply::multiply_corpus(corpus, COPIES)?, queries)?;
    let many = generate::small_sessions(SESSIONS, PROJECTS)?;
    // This corpus gets its own queries. The other's words would match little, and so be too cheap.
    let name = format!("Small sessions in {PROJECTS} projects, with their own queries");
    let many = measure(name, &many, &queries::sample_from(&many)?)?;
    print_table(&[original, multiplied, many]);
    Ok(())
}

fn print_table(columns: &[CorpusResult]) {
    let print_figure =
        |label, cell: &dyn Fn(&CorpusResult) -> String| print_row(label, columns.iter().map(cell));
    let search_seconds =
        |column: &CorpusResult| column.measurements.search.samples.median_seconds();
    println!();
    print_header("Scale", columns.iter().map(|column| column.name.clone()));
    print_figure("Transcripts", &|column| column.files.to_string());
    print_figure("Source", &|column| format_bytes(column.bytes));
    print_figure("Archive", &|column| {
        format_share(column.measurements.archive_bytes, column.bytes)
    });
    print_figure("Index", &|column| {
        format_share(column.measurements.index_bytes, column.bytes)
    });
    print_figure("First snapshot", &|column| {
        format_seconds(column.measurements.first_snapshot.median_seconds())
    });
    print_figure("First snapshot, per byte", &|column| {
        format!(
            "{:.1} ns",
            column.measurements.first_snapshot.median_seconds() * 1e9 / column.bytes as f64
        )
    });
    print_figure("First snapshot, memory", &|column| {
        format_bytes(column.measurements.first_snapshot.peak_memory())
    });
    print_figure("Snapshot, nothing new", &|column| {
        format_seconds(column.measurements.unchanged_snapshot.median_seconds())
    });
    print_figure("Search", &|column| format_seconds(search_seconds(column)));
    print_figure("Search / search of the corpus", &|column| {
        format_ratio(search_seconds(column), search_seconds(&columns[0]))
    });
    print_figure("Search, memory", &|column| {
        format_bytes(column.measurements.search.samples.peak_memory())
    });
    print_figure("`hook-prompt`", &|column| {
        format_seconds(column.measurements.hook.samples.median_seconds())
    });
}
