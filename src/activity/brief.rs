//! The present state of a project: its recent work, its open work and its notes.

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use super::session_work::outcome_of;
use super::sessions::{SessionRef, Sessions, named_branches};
use super::wip::{TITLE_BYTES, Wip, has_work};
use crate::history::{History, SessionFilter};
use crate::index::SessionRow;
use crate::model::NoteState;
use crate::outline::{Outline, RequestKind, TurnOutline, descriptive_title};

const MAX_RECENT_SESSIONS: usize = 3;

#[derive(Serialize)]
pub struct Brief<'h> {
    /// The branch that is checked out.
    pub branch: Option<String>,
    pub total_sessions: usize,
    /// The latest session of the branch, and the latest of any branch.
    pub recent: Vec<RecentSession<'h>>,
    /// The branch's sessions come first.
    pub wip: Wip<'h>,
    /// The notes that still hold: the pinned ones first, and then the latest.
    pub notes: Vec<CurrentNote<'h>>,
}

#[derive(Serialize)]
pub struct RecentSession<'h> {
    #[serde(flatten)]
    pub session: SessionRef<'h>,
    pub title: String,
    pub updated: Timestamp,
    /// The last result that the agent reported.
    pub outcome: Option<String>,
}

#[derive(Serialize)]
pub struct CurrentNote<'h> {
    pub id: &'h str,
    pub short_id: String,
    pub title: &'h str,
    pub state: NoteState,
    pub pinned: bool,
}

impl<'h> Brief<'h> {
    pub fn read(
        history: &'h History<'h>,
        filter: &SessionFilter,
        branch: Option<String>,
    ) -> Result<Self> {
        let is_on_branch =
            |row: &SessionRow| named_branches(row).any(|name| Some(name) == branch.as_deref());
        let mut sessions = Sessions::new(history)?;
        let mut wip = Wip::read_with(&mut sessions, filter)?;
        wip.sessions
            .sort_by_key(|unfinished| !is_on_branch(unfinished.session.row));

        let mut rows = sessions.select(filter)?;
        let total_sessions = rows.len();
        rows.retain(|row| sessions.outline(row).is_none_or(has_work));
        if let Some(position) = rows.iter().position(|row| is_on_branch(row)) {
            rows[..=position].rotate_right(1);
        }
        rows.truncate(MAX_RECENT_SESSIONS);
        sessions.read(&rows, None)?;
        let describe = |row: &'h SessionRow| {
            Ok(RecentSession {
                session: sessions.reference(row),
                title: descriptive_title(history, row, TITLE_BYTES)?,
                updated: row.updated,
                outcome: sessions.outline(row).and_then(last_outcome),
            })
        };
        Ok(Self {
            recent: rows.into_iter().map(describe).collect::<Result<_>>()?,
            notes: current_notes(history, filter)?,
            branch,
            total_sessions,
            wip,
        })
    }
}

/// Returns the last result, other than the reply to "thanks" or "commit this".
fn last_outcome(outline: &Outline) -> Option<String> {
    let has_news = |turn: &&TurnOutline| {
        let mut request = turn.request.iter();
        !turn.files.is_empty() || request.all(|request| request.kind != RequestKind::Filler)
    };
    outline
        .turns
        .iter()
        .rev()
        .filter(has_news)
        .find_map(outcome_of)
}

fn current_notes<'h>(history: &'h History, filter: &SessionFilter) -> Result<Vec<CurrentNote<'h>>> {
    let mut rows = history.list(&SessionFilter {
        projects: filter.projects.clone(),
        exclude_outdated: true,
        ..SessionFilter::default()
    })?;
    rows.sort_by_key(|row| !row.labels.is_pinned);
    let notes = rows.into_iter().filter_map(|row| {
        Some(CurrentNote {
            state: row.note_state?,
            pinned: row.labels.is_pinned,
            id: &row.key.id,
            short_id: history.short_id(row),
            title: &row.title,
        })
    });
    Ok(notes.collect())
}
