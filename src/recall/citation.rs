//! Formats references to sessions and notes.

use jiff::tz::TimeZone;

use crate::history::History;
use crate::index::SessionRow;
use crate::model::NoteState;
use crate::util::text::{ellipsize, to_single_line};

const PROJECT_NAME_BYTES: usize = 30;
/// A session's title is cut to this length, unless there is reason to show more.
pub const TITLE_BYTES: usize = 100;

/// Returns a reference such as `[661f0781 note 2026-03-10 shop]`, whose id `deja show` accepts.
/// For a session that is not a note, the second word is its agent.
pub fn citation(history: &History, row: &SessionRow) -> String {
    let id = history.short_id(row);
    let kind = if row.labels.is_pinned {
        "pinned note"
    } else if row.note_state.is_some() {
        "note"
    } else {
        &row.key.agent
    };
    let date = row.updated.to_zoned_datetime(TimeZone::system()).date();
    let project = ellipsize(history.project_name(row), PROJECT_NAME_BYTES);
    let meaning = |state| match state {
        NoteState::Accepted => None,
        NoteState::Rejected if row.note_state.is_some() => Some("do not do this"),
        NoteState::Rejected => Some("do not repeat its approach"),
        NoteState::Superseded => Some("it no longer holds"),
        NoteState::Stale => Some("it may no longer hold"),
    };
    let state = history
        .note_state(row)
        .and_then(|state| Some(format!(", marked {state} by the user: {}", meaning(state)?)))
        .unwrap_or_default();
    let name = (row.labels.name.as_ref())
        .map(|name| format!(", named \"{name}\""))
        .unwrap_or_default();
    format!("[{id} {kind} {date} {project}{name}{state}]")
}

pub fn citation_with_title(history: &History, row: &SessionRow, title_bytes: usize) -> String {
    format!(
        "{} {}",
        citation(history, row),
        to_single_line(&row.title, title_bytes)
    )
}
