//! `cargo xtask keys`: the time from a key to the end of its frame, in a real pseudo-terminal.

use std::time::Instant;

use anyhow::{Result, ensure};

use super::corpus::Corpus;
use super::home::Home;
use super::program::{Kind, Program};
use super::{generate, queries, report};
use crate::terminal::Terminal;

const FRAME: f64 = 1.0 / 60.0;
const SIZE: (u16, u16) = (160, 48);
/// For each query: how many of its characters are typed, and how often each other key is pressed.
const TYPED: usize = 60;
const PRESSES: usize = 5;

const DOWN: &str = "\x1b[B";
const CLEAR: &str = "\x15";

pub fn run(args: &[String]) -> Result<()> {
    let options = super::parse(args)?;
    ensure!(
        options.peer.is_none() && !options.scale,
        "keys takes only --corpus, --queries and --deja"
    );
    let deja = options.deja.map_or_else(|| crate::build_deja(true), Ok)?;
    let deja = Program::new(Kind::Ours, &deja)?;
    let corpus = options
        .corpus
        .map_or_else(generate::typical, |home| Corpus::open(&home))?;
    let queries = options
        .queries
        .map_or_else(|| queries::draw(&corpus), |path| queries::read(&path))?;
    let home = Home::new(&deja, &corpus.projects)?;
    home.snapshot()?;

    let start = Instant::now();
    let mut terminal = Terminal::spawn(&home.command(), SIZE.0, SIZE.1)?;
    terminal.next_frame()?;
    let first_frame = start.elapsed().as_secs_f64();
    let mut press = |key: &str| -> Result<f64> {
        let start = Instant::now();
        terminal.send(key)?;
        terminal.next_frame()?;
        Ok(start.elapsed().as_secs_f64())
    };
    let [mut typing, mut choosing, mut reading] = [(); 3].map(|()| Vec::new());
    for query in queries.iter().filter(|query| query.is_search()) {
        // In an empty query, `?` would open the list of keys.
        let characters = query
            .text
            .trim_start_matches('?')
            .chars()
            .filter(|c| !c.is_control());
        for character in characters.take(TYPED) {
            typing.push(press(&character.to_string())?);
        }
        for _ in 0..PRESSES {
            choosing.push(press(DOWN)?);
        }
        for key in ["\r"].into_iter().chain([" "; PRESSES]).chain(["q"]) {
            reading.push(press(key)?);
        }
        typing.push(press(CLEAR)?);
    }

    println!("{}\n", report::hardware()?);
    println!(
        "{corpus}, at {}×{}. First frame: {}.\n",
        SIZE.0,
        SIZE.1,
        report::time(first_frame)
    );
    let columns = [
        "Keys",
        "Median",
        "95%",
        "99%",
        "Slowest",
        "Within a frame at 60 Hz",
    ];
    report::header("", columns.into_iter().map(String::from));
    row("Typing a query", typing);
    row("Choosing a session", choosing);
    row("Reading", reading);
    Ok(())
}

fn row(label: &str, mut times: Vec<f64>) {
    times.sort_by(f64::total_cmp);
    let ranks = [50, 95, 99, 100].map(|percent| (times.len() * percent).div_ceil(100) - 1);
    let within = times.partition_point(|time| *time <= FRAME) as f64 / times.len() as f64;
    let cells = [times.len().to_string()].into_iter();
    let cells = cells.chain(ranks.map(|rank| report::time(times[rank])));
    report::row(label, cells.chain([format!("{:.1}%", 100.0 * within)]));
}
