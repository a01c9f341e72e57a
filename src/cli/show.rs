//! `deja show`.

use std::io::Write;
use std::ops::{Range, RangeInclusive};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::filters::harness_id;
use super::transcript::Printer;
use super::ui::{BOLD, Bar, DIM, Ui};
use super::{json, log};
use crate::app::App;
use crate::history::{History, Transcript, TranscriptMessage};
use crate::index::SessionRow;
use crate::util::dates;
use crate::util::env::Env;
use crate::util::text::{escape_controls, pluralize};

const JSON_DEFAULT: usize = 50;
const JSON_MAX: usize = 200;

/// Read a session
#[derive(clap::Args, Debug)]
pub struct ShowArgs {
    /// The session's id, or its first characters
    id: String,
    /// Only this turn, or a range such as 3-5 or 3-
    #[arg(long, short, value_name = "N", value_parser = turns, conflicts_with = "offset")]
    turn: Option<RangeInclusive<usize>>,
    /// Show tools' arguments and output in full
    #[arg(long)]
    full: bool,
    /// The agent, if two have a session with this id
    #[arg(long, visible_alias = "agent", value_name = "ID")]
    harness: Option<String>,
    /// Skip this many messages
    #[arg(long, value_name = "N")]
    offset: Option<usize>,
    /// Show at most this many messages; with --json, 50 by default and never more than 200
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn turns(text: &str) -> Result<RangeInclusive<usize>, String> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let last = if last.is_empty() {
        Ok(usize::MAX - 1)
    } else {
        last.parse()
    };
    match (first.parse(), last) {
        (Ok(first), Ok(last)) if (1..=last).contains(&first) => Ok(first..=last),
        _ => Err("give a turn such as 3, or a range such as 3-5; turns count from 1".into()),
    }
}

pub fn run(ui: &mut Ui, env: &Env, args: ShowArgs) -> Result<()> {
    let deja = App::open(env)?;
    let history = deja.fresh_history(&Bar::new())?;
    let row = history.find(&args.id, args.harness.as_deref().map(harness_id).as_deref())?;
    let transcript = Transcript::new(history.open_session(row)?)?;
    let mut window = args.offset.unwrap_or(0)..transcript.message_count();
    if let Some(turns) = &args.turn {
        let has = pluralize(row.turns, "turn");
        ensure!(
            *turns.start() <= row.turns,
            "there is no turn {}; the session has {has}",
            turns.start()
        );
        window = transcript.offset_of_turn(*turns.start())
            ..transcript.offset_of_turn(turns.end().saturating_add(1));
    }
    let limit = match args.json {
        true => args.limit.unwrap_or(JSON_DEFAULT).min(JSON_MAX),
        false => args.limit.unwrap_or(usize::MAX),
    };
    window.end = window.end.min(window.start.saturating_add(limit));
    if args.json {
        return print_json(ui, &history, row, &transcript, window, limit);
    }

    ui.page(env);
    writeln!(ui, "{}", log::heading(&history, row))?;
    writeln!(ui, "{BOLD}{}{BOLD:#}", escape_controls(&row.title))?;
    let (key, directory) = (
        row.key.to_string(),
        env.display_path(row.directory.as_ref()),
    );
    let about = [key, directory, dates::format_date_time(row.started)].join("  ");
    writeln!(ui, "{DIM}{}{DIM:#}", escape_controls(&about))?;
    let mut printer = Printer::new(ui, row, args.full);
    transcript.for_each_message(window, |placed| printer.print(&placed).map(|()| true))
}

fn print_json(
    ui: &mut Ui,
    history: &History,
    row: &SessionRow,
    transcript: &Transcript,
    window: Range<usize>,
    limit: usize,
) -> Result<()> {
    #[derive(serde::Serialize)]
    struct Shown<'a> {
        #[serde(flatten)]
        message: &'a crate::model::Message,
        turn: usize,
        #[serde(flatten)]
        flags: crate::model::TurnFlags,
    }
    let mut messages: Vec<Value> = Vec::new();
    transcript.for_each_message(
        window.clone(),
        |TranscriptMessage {
             turn,
             flags,
             mut message,
             ..
         }| {
            message.time = message.time.or(Some(row.started));
            messages.push(serde_json::to_value(Shown {
                message: &message,
                turn,
                flags,
            })?);
            Ok(true)
        },
    )?;
    let window = json!({
        "offset": window.start, "limit": limit, "total": transcript.message_count(), "returned": messages.len(),
    });
    let mut session = json::session(history, row)?;
    session["messages"] = messages.into();
    ui.json(&json!({"schema_version": json::SCHEMA_VERSION, "session": session, "window": window}))
}
