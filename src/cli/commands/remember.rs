//! `deja remember`, which saves a note.

use std::io::Write;

use anyhow::{Result, ensure};

use crate::app::App;
use crate::cli::output::progress::TerminalProgress;
use crate::cli::output::sessions::id_prefix;
use crate::cli::ui::Ui;
use crate::model::NoteState;
use crate::notes;
use crate::util::env::Env;
use crate::util::text::escape_controls;

/// Save a note for future sessions
///
/// Notes are synced and searched like sessions. When deja recalls earlier work for an agent, notes
/// come before sessions.
#[derive(clap::Args, Debug)]
pub struct RememberArgs {
    // The name `query` makes `preprocess` accept words that start with a dash.
    /// The text of the note
    #[arg(required = true, value_name = "TEXT")]
    query: Vec<String>,
    /// The project to save the note in, as a name or a directory [default: the current project]
    #[arg(long, value_name = "NAME")]
    project: Option<String>,
    /// Add a searchable tag to the note; can be repeated
    #[arg(long)]
    tag: Vec<String>,
    /// Mark the note with this ID as superseded by the new one
    #[arg(long, value_name = "ID")]
    supersedes: Option<String>,
}

pub fn run(ui: &mut Ui, env: &Env, args: RememberArgs) -> Result<()> {
    let app = App::open(env)?;
    let progress = TerminalProgress::new();
    let history = app.fresh_history(&progress)?;
    let superseded = args
        .supersedes
        .map(|id| history.find_session(&id, None))
        .transpose()?;
    ensure!(
        superseded.is_none_or(|row| row.note_state.is_some()),
        "that is a session; mark it with `deja promote ID --state superseded`"
    );
    let text = args.query.join(" ");
    let (key, project) = notes::remember(
        &history,
        &text,
        args.project.as_deref(),
        &args.tag,
        &progress,
    )?;
    let id = id_prefix(&key);
    if let Some(row) = superseded {
        let reason = format!("Superseded by note {id}.");
        let promotion = notes::Promotion {
            state: NoteState::Superseded,
            text: Some(&reason),
            ..notes::Promotion::default()
        };
        notes::promote(&history, row, &promotion, &progress)?;
    }
    let project = escape_controls(history.name_of_repository(&project));
    Ok(writeln!(ui, "Saved note {id} in {project}.")?)
}
