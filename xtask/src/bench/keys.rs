//! `cargo xtask keys`: measures the time from a keystroke to the end of the frame that it causes,
//! in a real pseudo-terminal.

use std::time::Instant;

use anyhow::{Result, ensure};

use super::corpus::Corpus;
use super::home::BenchHome;
use super::options::Options;
use super::program::Program;
use super::queries::{self, Query};
use super::{generate, report};
use crate::terminal::Terminal;

const FRAME_SECONDS: f64 = 1.0 / 60.0;
const COLUMNS: u16 = 160;
const ROWS: u16 = 48;
/// How much of each query is typed.
const MAX_TYPED_CHARACTERS: usize = 60;
/// How often the keys that move down the list and page through a session are pressed.
const REPEATED_PRESSES: usize = 5;

const DOWN_KEY: &str = "\x1b[B";
const CLEAR_QUERY_KEY: &str = "\x15";

pub fn run(args: &[String]) -> Result<()> {
    let options = Options::parse(args)?;
    ensure!(
        options.peer.is_none() && !options.scale,
        "keys takes only --corpus, --queries and --deja"
    );
    let deja = Program::deja(options.deja)?;
    let corpus = options
        .corpus
        .map_or_else(generate::typical_corpus, |home| Corpus::open(&home))?;
    let queries = options.queries.map_or_else(
        || queries::sample_from(&corpus),
        |path| queries::read(&path),
    )?;
    let home = BenchHome::new(&deja, &corpus.projects)?;
    home.snapshot()?;

    let start = Instant::now();
    let mut terminal = Terminal::spawn(&home.command(), COLUMNS, ROWS)?;
    terminal.next_frame()?;
    let first_frame = start.elapsed().as_secs_f64();
    let latencies = time_keystrokes(&mut terminal, &queries)?;

    println!("{}\n", report::describe_hardware()?);
    let first_frame = report::format_seconds(first_frame);
    println!("{corpus}, at {COLUMNS}×{ROWS}. First frame: {first_frame}.\n");
    print_table(latencies);
    Ok(())
}

/// The seconds that each keystroke took, grouped by what the user was doing.
#[derive(Default)]
struct Latencies {
    typing: Vec<f64>,
    choosing: Vec<f64>,
    reading: Vec<f64>,
}

/// For each query: types it, moves down the results, pages through one, and clears the query.
fn time_keystrokes(terminal: &mut Terminal, queries: &[Query]) -> Result<Latencies> {
    let mut press = |key: &str| -> Result<f64> {
        let start = Instant::now();
        terminal.send(key)?;
        terminal.next_frame()?;
        Ok(start.elapsed().as_secs_f64())
    };
    let mut latencies = Latencies::default();
    for query in queries.iter().filter(|query| query.is_search()) {
        // In an empty query, `?` would open the list of keys.
        let characters = query
            .text
            .trim_start_matches('?')
            .chars()
            .filter(|c| !c.is_control());
        for character in characters.take(MAX_TYPED_CHARACTERS) {
            latencies.typing.push(press(&character.to_string())?);
        }
        for _ in 0..REPEATED_PRESSES {
            latencies.choosing.push(press(DOWN_KEY)?);
        }
        for key in ["\r"]
            .into_iter()
            .chain([" "; REPEATED_PRESSES])
            .chain(["q"])
        {
            latencies.reading.push(press(key)?);
        }
        latencies.typing.push(press(CLEAR_QUERY_KEY)?);
    }

    Ok(latencies)
}

fn print_table(latencies: Latencies) {
    let columns = [
        "Keys",
        "Median",
        "95%",
        "99%",
        "Slowest",
        "Within a frame at 60 Hz",
    ];
    report::print_header("", columns.into_iter().map(String::from));
    print_latency_row("Typing a query", latencies.typing);
    print_latency_row("Choosing a session", latencies.choosing);
    print_latency_row("Reading", latencies.reading);
}

/// Prints the number of keystrokes, their percentiles, and the share that took at most one frame.
fn print_latency_row(label: &str, mut times: Vec<f64>) {
    times.sort_by(f64::total_cmp);
    let ranks = [50, 95, 99, 100].map(|percent| (times.len() * percent).div_ceil(100) - 1);
    let share_within_frame =
        times.partition_point(|time| *time <= FRAME_SECONDS) as f64 / times.len() as f64;
    let cells = [times.len().to_string()].into_iter();
    let cells = cells.chain(ranks.map(|rank| report::format_seconds(times[rank])));
    report::print_row(
        label,
        cells.chain([format!("{:.1}%", 100.0 * share_within_frame)]),
    );
}
