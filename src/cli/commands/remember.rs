//! `deja remember`, which saves a note.

use std::io::Write;

use anyhow::{Context, Result, ensure};

use super::labels::pin::warn_if_pins_overflow;
use crate::app::App;
use crate::cli::output::progress::TerminalProgress;
use crate::cli::output::sessions::id_prefix;
use crate::cli::ui::Ui;
use crate::labels::{LabelEdit, edit_labels};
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
    /// Give the note to every session that starts in its project
    #[arg(long)]
    pin: bool,
    /// Mark the note with this ID as superseded by the new one, which takes over its pin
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
    let keys = std::slice::from_ref(&key);
    let is_pinned = args.pin || superseded.is_some_and(|row| row.labels.is_pinned);
    if is_pinned {
        edit_labels(&app, keys, LabelEdit::SetPinned(true), &progress)
            .with_context(|| format!("note {id} is saved, but not pinned"))?;
    }
    if let Some(row) = superseded {
        let reason = format!("Superseded by note {id}.");
        let promotion = notes::Promotion {
            state: NoteState::Superseded,
            text: Some(&reason),
            ..notes::Promotion::default()
        };
        notes::promote(&history, row, &promotion, &progress)?;
        if row.labels.is_pinned {
            let old_keys = std::slice::from_ref(&row.key);
            edit_labels(&app, old_keys, LabelEdit::SetPinned(false), &progress)?;
        }
    }
    let project = escape_controls(history.name_of_repository(&project));
    if !is_pinned {
        return Ok(writeln!(ui, "Saved note {id} in {project}.")?);
    }
    writeln!(ui, "Saved note {id} in {project}, and pinned it.")?;
    warn_if_pins_overflow(ui, &app.indexed_history()?, keys)
}
