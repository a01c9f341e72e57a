//! `deja statusline`, which prints one line for an agent's or a terminal's status bar.

use std::io::{self, IsTerminal, Read, Write};
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::Result;
use serde_json::Value;

use crate::app::App;
use crate::cli::output::table::format_bytes;
use crate::cli::ui::Ui;
use crate::history::SessionFilter;
use crate::snapshot::unattended;
use crate::util::dates;
use crate::util::env::Env;
use crate::util::text::pluralize;
use crate::view::stats::RecallStats;

/// How long to wait for input. A status bar may leave standard input open and never write to it.
const INPUT_TIMEOUT: Duration = Duration::from_millis(100);
const MAX_INPUT_BYTES: u64 = 1 << 20;

/// Print a one-line summary for a status bar
///
/// The line shows the number of sessions in the current project and the number of recalls today.
/// If standard input is a JSON object with a `cwd` field, that directory selects the project. The
/// command uses the existing index: it never waits for a snapshot and writes nothing.
#[derive(clap::Args, Debug)]
pub struct StatuslineArgs {}

pub fn run(ui: &mut Ui, env: &Env, _: StatuslineArgs) -> Result<()> {
    // A status bar does not show standard error, so a failure is reported in the line itself.
    let status = format_status(env).unwrap_or_else(|_| "not working, see `deja doctor`".to_owned());
    Ok(writeln!(ui, "deja · {status}")?)
}

fn format_status(env: &Env) -> Result<String> {
    let app = App::open(env)?;
    if unattended::last_failure(env).is_some() {
        return Ok("the last capture failed, see `deja doctor`".to_owned());
    }
    let Ok(history) = app.indexed_history() else {
        return Ok("nothing indexed yet".to_owned());
    };
    let directory = match read_directory_from_stdin() {
        Some(path) => env.absolute_path(&path),
        None => env.cwd.clone(),
    };
    let project = history.project_at(&directory);
    let filter = SessionFilter {
        projects: project.map(|project| vec![project]),
        ..SessionFilter::default()
    };
    let sessions = pluralize(history.list(&filter)?.len(), "session");
    let location = if project.is_some() {
        "here"
    } else {
        "elsewhere"
    };

    let today = RecallStats::read_since(env, dates::parse_since("today").ok())?;
    let recall_count = today.injections + today.recalls_served;
    if recall_count == 0 {
        return Ok(format!("{sessions} {location} · no recalls today"));
    }
    let recalls = pluralize(recall_count, "recall");
    let size = format_bytes(today.bytes as u64);
    Ok(format!("{sessions} {location} · {recalls} today, {size}"))
}

/// Returns the `cwd` field of the JSON object on standard input, if one arrives in time.
fn read_directory_from_stdin() -> Option<PathBuf> {
    if io::stdin().is_terminal() {
        return None;
    }
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        let input = io::stdin().lock().take(MAX_INPUT_BYTES);
        let mut values = serde_json::Deserializer::from_reader(input).into_iter::<Value>();
        sender.send(values.next().and_then(Result::ok))
    });
    let object = receiver.recv_timeout(INPUT_TIMEOUT).ok()??;
    Some(object["cwd"].as_str()?.into())
}
