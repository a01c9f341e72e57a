//! The report of `--scale`: deja alone, on more bytes and on more sessions.

use anyhow::Result;

use super::cases::{self, Figures};
use super::corpus::Corpus;
use super::program::Program;
use super::queries::{self, Query};
use super::report::{bytes, header, ratio, row, share, time};
use super::{copies, generate};

const COPIES: u32 = 10;
const SESSIONS: u32 = 20_000;
const PROJECTS: u32 = 500;

struct Column {
    name: String,
    files: usize,
    bytes: u64,
    figures: Figures,
}

pub fn run(deja: &Program, corpus: &Corpus, queries: &[Query], runs: usize) -> Result<()> {
    let measure = |name: String, corpus: &Corpus, queries: &[Query]| -> Result<Column> {
        Ok(Column {
            name,
            files: corpus.files.len(),
            bytes: corpus.bytes,
            figures: cases::measure(&[deja], corpus, queries, runs)?.remove(0),
        })
    };
    // Measured again, because taking turns with the peer leaves the caches colder.
    let once = measure("Corpus".to_owned(), corpus, queries)?;
    let name = format!("Corpus × {COPIES}");
    let copied = measure(name, &copies::multiply(corpus, COPIES)?, queries)?;
    let many = generate::small_sessions(SESSIONS, PROJECTS)?;
    // The words of another corpus would match little here, and so be cheap to search for.
    let name = format!("Small sessions in {PROJECTS} projects, with their own queries");
    let many = measure(name, &many, &queries::draw(&many)?)?;
    print(&[once, copied, many]);
    Ok(())
}

fn print(columns: &[Column]) {
    let each = |label, cell: &dyn Fn(&Column) -> String| row(label, columns.iter().map(cell));
    let search = |column: &Column| column.figures.search.samples.median();
    println!();
    header("Scale", columns.iter().map(|one| one.name.clone()));
    each("Transcripts", &|one| one.files.to_string());
    each("Source", &|one| bytes(one.bytes));
    each("Archive", &|one| {
        share(one.figures.archive_bytes, one.bytes)
    });
    each("Index", &|one| share(one.figures.index_bytes, one.bytes));
    each("First snapshot", &|one| time(one.figures.first.median()));
    each("First snapshot, per byte", &|one| {
        format!(
            "{:.1} ns",
            one.figures.first.median() * 1e9 / one.bytes as f64
        )
    });
    each("First snapshot, memory", &|one| {
        bytes(one.figures.first.peak_memory())
    });
    each("Snapshot, nothing new", &|one| {
        time(one.figures.unchanged.median())
    });
    each("Search", &|one| time(search(one)));
    each("Search / search of the corpus", &|one| {
        ratio(search(one), search(&columns[0]))
    });
    each("Search, memory", &|one| {
        bytes(one.figures.search.samples.peak_memory())
    });
    each("`hook-prompt`", &|one| {
        time(one.figures.hook.samples.median())
    });
}
