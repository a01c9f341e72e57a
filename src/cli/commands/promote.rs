//! `deja promote`, which turns a session into a note or changes the state of a note.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::app::App;
use crate::cli::args::find_session;
use crate::cli::output::progress::TerminalProgress;
use crate::cli::output::sessions::id_prefix;
use crate::cli::ui::Ui;
use crate::export::export_redactor;
use crate::index::SessionRow;
use crate::model::NoteState;
use crate::notes::{self, PromotedNote, Promotion};
use crate::recall::TurnChoice;
use crate::redact::Redactor;
use crate::util::dates;
use crate::util::env::Env;
use crate::util::text::escape_controls;

/// Save a session's conclusion as a note, or change a note's state
///
/// The note has one request and the reply that concluded it. Without --turn or --about, that is
/// the request that the session is named after.
///
/// Use --state to mark a session or a note as rejected or out of date, which changes how deja
/// recalls it.
#[derive(clap::Args, Debug)]
pub struct PromoteArgs {
    /// The ID of a session or a note, or a unique prefix of it
    id: String,
    /// The state to give the note
    #[arg(long, default_value = "accepted", ignore_case = true)]
    state: NoteState,
    /// Save this turn, numbered as in `deja show`
    #[arg(long, value_name = "N")]
    turn: Option<usize>,
    /// Save the turn that best matches these words
    #[arg(long, value_name = "WORDS", conflicts_with = "turn")]
    about: Option<String>,
    /// Use this text for the note; with a chosen turn or a rejection, add it as your comment
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
    /// Add a searchable tag to the note; can be repeated
    #[arg(long)]
    tag: Vec<String>,
    /// Also append the note to this Markdown file
    #[arg(long, value_name = "PATH")]
    to: Option<PathBuf>,
    /// The session's agent, if several agents have a session with this ID
    #[arg(long = "harness", visible_alias = "agent", value_name = "ID")]
    agent: Option<String>,
}

pub fn run(ui: &mut Ui, env: &Env, args: PromoteArgs) -> Result<()> {
    let app = App::open(env)?;
    let progress = TerminalProgress::new();
    let history = app.fresh_history(&progress)?;
    let row = find_session(&history, &args.id, args.agent.as_deref())?;
    let state = args.state;
    let about = args.about.as_deref().map(TurnChoice::Words);
    let promotion = Promotion {
        state,
        text: args.note.as_deref(),
        turn: args.turn.map(TurnChoice::Number).or(about),
        tags: &args.tag,
    };
    let note = notes::promote(&history, row, &promotion, &progress)?;
    let id = id_prefix(&note.key);
    writeln!(ui, "Note {id} is {state}:\n{}", escape_controls(&note.text))?;
    if let Some(turn) = note.guessed_turn {
        ui.note(format!(
            "This is turn {turn} of {}. To save another in its place, add --turn N or --about WORDS.",
            row.turn_count
        ));
    }
    if let Some(path) = args.to {
        let redactor = export_redactor(&app)?;
        append_markdown_section(&env.absolute_path(&path), row, state, &note, &redactor)
            .with_context(|| {
                format!(
                    "the note is saved, but cannot be added to {}",
                    path.display()
                )
            })?;
    }
    Ok(())
}

/// Appends the note to a Markdown file, redacted, and names the session that it is from.
fn append_markdown_section(
    path: &Path,
    session: &SessionRow,
    state: NoteState,
    note: &PromotedNote,
    redactor: &Redactor,
) -> io::Result<()> {
    let (PromotedNote { title, text, .. }, key) = (note, &session.key);
    // Agents read such files as instructions.
    let warning = match state {
        NoteState::Rejected => "Do not do this. It was tried and rejected.\n\n",
        _ => "",
    };
    let date = dates::format_date(session.updated);
    let section = format!("\n## {title} ({state})\n\n{warning}{text}\n\nFrom {key}, {date}.\n");
    let mut file = File::options().append(true).create(true).open(path)?;
    file.write_all(redactor.redact_str(&section).as_bytes())
}
