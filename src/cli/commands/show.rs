//! `deja show`, which prints a session's transcript.

use std::io::Write;
use std::ops::{Range, RangeInclusive};

use anyhow::{Result, ensure};
use serde::Serialize;
use serde_json::{Value, json};

use crate::activity::TurnList;
use crate::app::App;
use crate::cli::args::SessionArgs;
use crate::cli::output::json::{SCHEMA_VERSION, session_to_json, versioned};
use crate::cli::output::outline::print_outline;
use crate::cli::output::progress::TerminalProgress;
use crate::cli::output::sessions::session_heading;
use crate::cli::output::styles::{BOLD, DIM};
use crate::cli::output::transcript::TranscriptPrinter;
use crate::cli::ui::Ui;
use crate::history::{History, Transcript, TranscriptMessage};
use crate::index::SessionRow;
use crate::model::{Message, TurnFlags};
use crate::util::dates;
use crate::util::env::Env;
use crate::util::text::{escape_controls, pluralize};
use crate::view::Thinking;

const DEFAULT_JSON_LIMIT: usize = 50;
const MAX_JSON_LIMIT: usize = 200;

/// Show a session's transcript
#[derive(clap::Args, Debug)]
pub struct ShowArgs {
    #[command(flatten)]
    session: SessionArgs,
    /// Show only this turn, or a range of turns such as 3-5 or 3-
    #[arg(long, short, value_name = "N", value_parser = parse_turn_range, conflicts_with = "offset")]
    turn: Option<RangeInclusive<usize>>,
    /// Show a line or two for each turn: what was asked, and what came of it
    #[arg(long, conflicts_with_all = ["full", "thinking", "offset", "limit"])]
    outline: bool,
    /// Show tool arguments and tool output without truncating them
    #[arg(long)]
    full: bool,
    /// Also show the model's thinking, from the agent's own records in the archive
    #[arg(long)]
    thinking: bool,
    /// Skip the first N messages
    #[arg(long, value_name = "N")]
    offset: Option<usize>,
    /// Maximum number of messages to show; with --json, the default is 50 and the maximum is 200
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Print the session and its messages as JSON
    #[arg(long)]
    json: bool,
}

/// Parses `3`, `3-5` or `3-`.
fn parse_turn_range(text: &str) -> Result<RangeInclusive<usize>, String> {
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
    let app = App::open(env)?;
    let history = app.fresh_history(&TerminalProgress::new())?;
    let row = args.session.find(&history)?;
    let transcript = Transcript::new(history.open_session(row)?)?;

    let mut offsets = match &args.turn {
        Some(turns) => offsets_of_turns(&transcript, row, turns)?,
        None => args.offset.unwrap_or(0)..transcript.message_count(),
    };
    if args.outline {
        let outline = TurnList::read(&history, row, args.turn.unwrap_or(1..=usize::MAX))?;
        if args.json {
            let mut object = versioned(&outline)?;
            object["session"] = session_to_json(&history, row)?;
            return ui.print_json(&object);
        }
        ui.start_pager(env);
        print_header(ui, env, &history, row)?;
        return print_outline(ui, &outline);
    }
    let limit = if args.json {
        args.limit.unwrap_or(DEFAULT_JSON_LIMIT).min(MAX_JSON_LIMIT)
    } else {
        args.limit.unwrap_or(usize::MAX)
    };
    offsets.end = offsets.end.min(offsets.start.saturating_add(limit));
    let mut thinking = Thinking::default();
    if args.thinking {
        thinking = Thinking::read(&history, row, &transcript, transcript.turns_at(&offsets));
        if thinking.is_empty() && thinking.notes.is_empty() {
            ui.note("No thinking was recorded in these turns.");
        }
    }
    if args.json {
        thinking
            .notes
            .iter()
            .for_each(|note| ui.note(escape_controls(note)));
        return print_json(ui, &history, row, &transcript, &thinking, offsets, limit);
    }

    ui.start_pager(env);
    print_header(ui, env, &history, row)?;
    for note in &thinking.notes {
        writeln!(ui, "{DIM}{}{DIM:#}", escape_controls(note))?;
    }
    let mut printer = TranscriptPrinter::new(ui, row, args.full);
    transcript.for_each_message(offsets, |entry| {
        let around = ThinkingAround::find(&thinking, &transcript, &entry);
        if let Some(text) = around.before {
            printer.print_thinking(&entry, text)?;
        }
        printer.print(&entry)?;
        if let Some(text) = around.after {
            printer.print_thinking(&entry, text)?;
        }
        Ok(true)
    })
}

/// The thinking that is shown with one message.
#[derive(Serialize)]
struct ThinkingAround<'a> {
    #[serde(rename = "thinking", skip_serializing_if = "Option::is_none")]
    before: Option<&'a str>,
    /// Only the last message of a turn has this, if the turn ended while the model was thinking.
    #[serde(rename = "thinking_after", skip_serializing_if = "Option::is_none")]
    after: Option<&'a str>,
}

impl<'a> ThinkingAround<'a> {
    fn find(thinking: &'a Thinking, transcript: &Transcript, entry: &TranscriptMessage) -> Self {
        let (own, next) = (entry.position, entry.position.next_in_turn());
        let is_last = || next.message == transcript.turns[own.turn].message_count();
        let after = thinking.before(next..next.next_in_turn()).next();
        Self {
            before: thinking.before(own..next).next(),
            after: after.filter(|_| is_last()),
        }
    }
}

/// Returns the offsets of the messages in `turns`. It fails if the first of them does not exist.
fn offsets_of_turns(
    transcript: &Transcript,
    row: &SessionRow,
    turns: &RangeInclusive<usize>,
) -> Result<Range<usize>> {
    let (first, last) = (*turns.start(), *turns.end());
    ensure!(
        first <= row.turn_count,
        "there is no turn {first}; the session has {}",
        pluralize(row.turn_count, "turn")
    );
    Ok(transcript.offset_of_turn(first)..transcript.offset_of_turn(last.saturating_add(1)))
}

/// Prints the session's heading, its title, and a line with its key, directory and start time.
fn print_header(ui: &mut Ui, env: &Env, history: &History, row: &SessionRow) -> Result<()> {
    writeln!(ui, "{}", session_heading(history, row))?;
    writeln!(
        ui,
        "{BOLD}{}{BOLD:#}",
        escape_controls(&row.labelled_title())
    )?;
    let directory = env.display_path(row.directory.as_ref());
    let started = dates::format_date_time(row.started);
    let details = format!("{}  {directory}  {started}", row.key);
    Ok(writeln!(ui, "{DIM}{}{DIM:#}", escape_controls(&details))?)
}

/// A message in the `--json` output, with the number and the flags of its turn.
#[derive(Serialize)]
struct JsonMessage<'a> {
    #[serde(flatten)]
    message: &'a Message,
    turn: usize,
    #[serde(flatten)]
    flags: TurnFlags,
    #[serde(flatten)]
    thinking: ThinkingAround<'a>,
}

/// Prints the session with the messages at `offsets`, and a `window` object for paging.
fn print_json(
    ui: &mut Ui,
    history: &History,
    row: &SessionRow,
    transcript: &Transcript,
    thinking: &Thinking,
    offsets: Range<usize>,
    limit: usize,
) -> Result<()> {
    let mut messages: Vec<Value> = Vec::new();
    transcript.for_each_message(offsets.clone(), |mut entry| {
        entry.message.time.get_or_insert(row.started);
        messages.push(serde_json::to_value(JsonMessage {
            message: &entry.message,
            turn: entry.turn,
            flags: entry.flags,
            thinking: ThinkingAround::find(thinking, transcript, &entry),
        })?);
        Ok(true)
    })?;
    let window = json!({
        "offset": offsets.start,
        "limit": limit,
        "total": transcript.message_count(),
        "returned": messages.len(),
    });
    let mut session = session_to_json(history, row)?;
    session["messages"] = messages.into();
    ui.print_json(&json!({"schema_version": SCHEMA_VERSION, "session": session, "window": window}))
}
