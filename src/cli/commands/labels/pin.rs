//! `deja pin` and `deja unpin`, which choose the notes that every session start includes.

use anyhow::Result;

use super::LabelFlags;
use crate::app::App;
use crate::cli::output::progress::TerminalProgress;
use crate::cli::ui::Ui;
use crate::history::{History, SessionFilter};
use crate::labels::LabelEdit;
use crate::model::SessionKey;
use crate::recall;
use crate::util::env::Env;

/// Give a note to every session that starts in its project
///
/// Pinned notes come first in what an agent is told at the start of a session, and are quoted whole.
#[derive(clap::Args, Debug)]
pub struct PinArgs {
    /// The IDs, ID prefixes or names of the notes
    #[arg(value_name = "NOTE", required_unless_present = "list")]
    ids: Vec<String>,
    /// List the pinned notes of all projects
    #[arg(long, conflicts_with = "ids")]
    list: bool,
    #[command(flatten)]
    flags: LabelFlags,
}

/// Make a pinned note an ordinary one
#[derive(clap::Args, Debug)]
pub struct UnpinArgs {
    /// The IDs, ID prefixes or names of the notes
    #[arg(value_name = "NOTE", required = true)]
    ids: Vec<String>,
    #[command(flatten)]
    flags: LabelFlags,
}

pub fn pin(ui: &mut Ui, env: &Env, args: PinArgs) -> Result<()> {
    let app = App::open(env)?;
    if args.list {
        let history = app.fresh_history(&TerminalProgress::new())?;
        let rows = args.flags.select(&history, |labels| labels.is_pinned)?;
        let advice = "No note is pinned. `deja remember --pin TEXT` saves and pins one.";
        args.flags.print_list(ui, &history, &rows, advice)?;
        let keys: Vec<_> = rows.iter().map(|row| row.key.clone()).collect();
        return warn_if_pins_overflow(ui, &history, &keys);
    }
    let edit = LabelEdit::SetPinned(true);
    let keys = args
        .flags
        .edit(ui, &app, &args.ids, edit, |_| "is pinned".to_owned())?;
    warn_if_pins_overflow(ui, &app.indexed_history()?, &keys)
}

pub fn unpin(ui: &mut Ui, env: &Env, args: UnpinArgs) -> Result<()> {
    let app = App::open(env)?;
    let edit = LabelEdit::SetPinned(false);
    args.flags
        .edit(ui, &app, &args.ids, edit, |_| "is not pinned".to_owned())
        .map(drop)
}

/// Names the pinned notes that a session start has no room for, in the projects of these notes.
pub fn warn_if_pins_overflow(ui: &mut Ui, history: &History, notes: &[SessionKey]) -> Result<()> {
    let rows = notes.iter().filter_map(|key| history.row_of(key));
    let mut projects: Vec<_> = rows.map(|row| history.project_of(row)).collect();
    projects.sort();
    projects.dedup();
    for project in projects {
        let filter = SessionFilter {
            projects: Some(vec![project]),
            ..SessionFilter::default()
        };
        let left_out = recall::pinned_notes_without_room(history, &filter)?;
        let ids: Vec<_> = left_out.iter().map(|row| history.short_id(row)).collect();
        if !ids.is_empty() {
            ui.note(format!(
                "A session start in {} has no room for the whole of {}. Unpin a note, or replace one with a shorter one.",
                history.name_of_project(project),
                ids.join(", ")
            ));
        }
    }
    Ok(())
}
