//! Builds the overview of a project that an agent is given when a session starts.

use anyhow::Result;

use super::builder::{OVERVIEW_BUDGET, RecallBuilder, RecallText};
use super::citation::{citation_with_title, quote_note};
use crate::archive::StoredSession;
use crate::history::{History, SessionFilter};
use crate::index::{SessionRow, path_within};
use crate::model::NoteState;
use crate::util::text::{ellipsize, pluralize};

const MAX_NOTES: usize = 4;
const MAX_SESSIONS: usize = 5;
/// Only this many of the latest sessions are listed with the files that they changed.
const MAX_SESSIONS_WITH_FILES: usize = 2;
const NOTE_BYTES: usize = 220;
const TITLE_BYTES: usize = 110;
const FILE_LIST_BYTES: usize = 160;
// Changed files are read from only this much of a session's end, so a long session costs no more.
const RECENT_TURNS: usize = 6;
const RECENT_PARTS: usize = 6;

/// Lists the current notes and the latest sessions that pass the filter. Returns `None` if there
/// are neither.
pub fn project_overview(history: &History, filter: &SessionFilter) -> Result<Option<RecallText>> {
    let (mut notes, sessions): (Vec<_>, Vec<_>) = history
        .list(filter)?
        .into_iter()
        .partition(|row| row.note_state.is_some());
    notes.retain(|note| !note.note_state.is_some_and(NoteState::is_outdated));

    let mut builder = RecallBuilder::new(
        OVERVIEW_BUDGET,
        "Search them with the deja tool or `deja search <words>` before solving something anew.",
    );
    for note in notes.into_iter().take(MAX_NOTES) {
        builder.add_cited(note, &quote_note(history, note, NOTE_BYTES)?);
    }
    if !sessions.is_empty() {
        builder.add_line(&format!(
            "This project has {}. The latest:",
            pluralize(sessions.len(), "earlier session")
        ));
    }
    for (position, row) in sessions.iter().take(MAX_SESSIONS).enumerate() {
        let mut text = citation_with_title(history, row, TITLE_BYTES);
        if position < MAX_SESSIONS_WITH_FILES {
            let files = recently_changed_files(&history.open_session(row)?, row)?;
            if !files.is_empty() {
                text += &format!(
                    "\n  changed: {}",
                    ellipsize(&files.join(", "), FILE_LIST_BYTES)
                );
            }
        }
        builder.add_cited(row, &text);
    }
    Ok(builder.finish())
}

/// Returns the files that were changed near a session's end, latest first.
fn recently_changed_files(stored: &StoredSession, row: &SessionRow) -> Result<Vec<String>> {
    let turns = stored.turns_from(row.turn_count.saturating_sub(RECENT_TURNS))?;
    let parts = turns
        .iter()
        .filter(|turn| !turn.flags.is_undone)
        .flat_map(|turn| &turn.parts);
    let mut files = Vec::new();
    for part in parts.rev().take(RECENT_PARTS) {
        let messages = stored.part_messages(part)?;
        for change in messages.iter().rev().flat_map(|message| &message.changes) {
            let file = path_within(&change.path, &row.directory).unwrap_or(&change.path);
            if !files.iter().any(|known| known == file) {
                files.push(file.to_owned());
            }
        }
    }
    Ok(files)
}
