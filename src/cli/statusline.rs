//! `deja statusline`.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::Result;
use serde_json::Value;

use super::table;
use super::ui::Ui;
use crate::app::App;
use crate::history::SessionFilter;
use crate::snapshot::unattended;
use crate::util::dates;
use crate::util::env::Env;
use crate::util::text::pluralize;
use crate::view::stats::RecallStats;

/// A status bar may leave standard input open and write nothing to it.
const PATIENCE: Duration = Duration::from_millis(100);

/// Print one line for a status bar: this project's sessions, and today's recalls
///
/// Takes the directory from `cwd` in a JSON object on standard input, if there is one. It reads the
/// index as it is, and never waits or writes.
#[derive(clap::Args, Debug)]
pub struct StatuslineArgs {}

pub fn run(ui: &mut Ui, env: &Env, _: StatuslineArgs) -> Result<()> {
    // A status bar shows no error message, so trouble goes in the line.
    let line = line(env).unwrap_or_else(|_| "not working, see `deja doctor`".to_owned());
    Ok(writeln!(ui, "deja · {line}")?)
}

fn line(env: &Env) -> Result<String> {
    let deja = App::open(env)?;
    if unattended::last_failure(env).is_some() {
        return Ok("the last capture failed, see `deja doctor`".to_owned());
    }
    let Ok(history) = deja.indexed_history() else {
        return Ok("nothing indexed yet".to_owned());
    };
    let directory =
        piped_directory().map_or_else(|| env.cwd.clone(), |path| env.absolute_path(&path));
    let project = history.project_at(&directory);
    let filter = SessionFilter {
        projects: project.map(|project| vec![project]),
        ..SessionFilter::default()
    };
    let sessions = pluralize(history.list(&filter)?.len(), "session");
    let place = if project.is_some() {
        "here"
    } else {
        "elsewhere"
    };
    let today = RecallStats::read_since(env, dates::parse_since("today").ok())?;
    Ok(match today.injections + today.recalls_served {
        0 => format!("{sessions} {place} · no recalls today"),
        recalls => {
            let (recalls, size) = (
                pluralize(recalls, "recall"),
                table::bytes(today.bytes as u64),
            );
            format!("{sessions} {place} · {recalls} today, {size}")
        }
    })
}

fn piped_directory() -> Option<PathBuf> {
    if io::stdin().is_terminal() {
        return None;
    }
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        let input = io::Read::take(io::stdin().lock(), 1 << 20);
        let mut values = serde_json::Deserializer::from_reader(input).into_iter::<Value>();
        sender.send(values.next().and_then(Result::ok))
    });
    let event = receiver.recv_timeout(PATIENCE).ok()??;
    Some(event["cwd"].as_str()?.into())
}
