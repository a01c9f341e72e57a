//! The sessions that have unfinished work, and how to pick each one up.

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use super::sessions::{SessionRef, Sessions, project_names};
use crate::agents;
use crate::history::{History, SessionFilter};
use crate::index::SessionRow;
use crate::outline::{OpenItem, Outline, RequestKind, descriptive_title};

/// Without a `since`, this many of the latest sessions are checked. A number of days would find
/// nothing after a holiday, when the answer is needed most.
const DEFAULT_SESSIONS: usize = 40;
pub(super) const TITLE_BYTES: usize = 140;

#[derive(Serialize)]
pub struct Wip<'h> {
    /// The names of the projects that were asked for, or `None` for all.
    pub scope: Option<Vec<&'h str>>,
    pub checked_sessions: usize,
    /// How many more sessions pass the filter, but were too old to be checked.
    pub unchecked_sessions: usize,
    /// The latest first.
    pub sessions: Vec<UnfinishedSession<'h>>,
}

#[derive(Serialize)]
pub struct UnfinishedSession<'h> {
    #[serde(flatten)]
    pub session: SessionRef<'h>,
    pub title: String,
    pub updated: Timestamp,
    pub open: Vec<OpenItem>,
    /// How many sessions have started on the same topic branch since. They may have done the work.
    pub later_sessions: usize,
    /// The shell command that continues the session.
    pub resume: String,
}

impl<'h> Wip<'h> {
    pub fn read(history: &'h History<'h>, filter: &SessionFilter) -> Result<Self> {
        Self::read_with(&mut Sessions::new(history)?, filter)
    }

    pub(super) fn read_with(sessions: &mut Sessions<'h>, filter: &SessionFilter) -> Result<Self> {
        let history = sessions.history;
        let mut rows = sessions.select(filter)?;
        let total = rows.len();
        if filter.since.is_none() {
            rows.truncate(DEFAULT_SESSIONS);
        }
        sessions.read(&rows, None)?;
        let mut unfinished = Vec::new();
        for (&row, open) in rows.iter().zip(sessions.open_work(&rows)?) {
            if !open.items.is_empty() && sessions.outline(row).is_some_and(has_work) {
                unfinished.push(UnfinishedSession {
                    session: sessions.reference(row),
                    title: descriptive_title(history, row, TITLE_BYTES)?,
                    updated: row.updated,
                    open: open.items,
                    later_sessions: open.later_sessions,
                    resume: resume_command(history, row)?,
                });
            }
        }
        Ok(Self {
            scope: project_names(history, filter),
            checked_sessions: rows.len(),
            unchecked_sessions: total - rows.len(),
            sessions: unfinished,
        })
    }
}

/// Returns whether a session is more than an exchange of greetings.
pub(super) fn has_work(outline: &Outline) -> bool {
    outline.turns.iter().any(|turn| {
        let mut request = turn.request.iter();
        turn.tool_call_count > 0 || request.any(|request| request.kind != RequestKind::Filler)
    })
}

/// Returns `deja resume`, or `deja handoff` for an agent that cannot reopen a session.
fn resume_command(history: &History, row: &SessionRow) -> Result<String> {
    let mut id = history.short_id(row);
    if id.starts_with('-') || history.find_sessions(&id, None).len() > 1 {
        id = row.key.to_string();
    }
    let id = shlex::try_quote(&id)?;
    let agent = agents::find(&row.key.agent).ok();
    Ok(
        match agent.and_then(|agent| agent.resume_command(&row.key.id)) {
            Some(_) => format!("deja resume {id} --exec"),
            None => format!("deja handoff {id}"),
        },
    )
}
