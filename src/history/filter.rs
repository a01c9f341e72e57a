//! Narrowing the history, in the same way for listing and for search.

use std::collections::HashSet;

use anyhow::{Result, bail};
use jiff::Timestamp;

use super::{History, ids};
use crate::index::{PerSession, ProjectNumber, SessionNumber, SessionRow, TextOrigin};
use crate::model::{NoteState, SessionKind};

#[derive(Clone, Debug, Default)]
pub struct SessionFilter {
    pub projects: Option<Vec<ProjectNumber>>,
    pub agent: Option<String>,
    pub session: Option<String>,
    pub role: Option<RoleFilter>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub branch: Option<String>,
    pub file: Option<String>,
    pub machine: Option<String>,
    pub include_subagents: bool,
    /// Leaves out what the user has marked superseded or stale.
    pub exclude_outdated: bool,
    /// Ids of sessions to leave out, together with their sub-agents.
    pub excluded_ids: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum RoleFilter {
    User,
    Assistant,
    Summary,
    /// What tools printed
    #[value(alias = "tool-output")]
    Tool,
    /// Any call of a tool
    ToolCall,
    Command,
    Edit,
    /// Calls that read or change a file
    Files,
}

impl RoleFilter {
    pub fn matches(self, origin: TextOrigin) -> bool {
        use TextOrigin::*;
        match self {
            Self::User => origin == User,
            Self::Assistant => origin == Assistant,
            Self::Summary => origin == Summary,
            Self::Tool => matches!(origin, CommandOutput | OtherOutput),
            Self::ToolCall => matches!(origin, Command | Edit | FileRead | OtherCall),
            Self::Command => origin == Command,
            Self::Edit => origin == Edit,
            Self::Files => matches!(origin, Edit | FileRead),
        }
    }
}

impl History<'_> {
    /// Whether each row passes, by its number.
    pub fn passing(&self, filter: &SessionFilter) -> Result<PerSession<bool>> {
        let with_file = match &filter.file {
            Some(path) => Some(HashSet::<SessionNumber>::from_iter(
                self.index
                    .reader
                    .find_calls_on_file(path)?
                    .iter()
                    .map(|posting| posting.info.session()),
            )),
            None => None,
        };
        let machine = filter.machine.as_deref().map(|name| match name {
            "local" => self.app.machine_name(),
            _ => name.to_owned(),
        });
        if let Some((since, until)) = filter.since.zip(filter.until)
            && since > until
        {
            bail!("--since is later than --until, so nothing can match");
        }
        let subagents = filter.include_subagents
            || self.app.config.include_subagents
            || filter.session.is_some();
        let has_role = |role: RoleFilter, row: &SessionRow| {
            let present = |origin: &TextOrigin| row.totals.origins & 1 << *origin as u16 != 0;
            TextOrigin::ALL
                .into_iter()
                .filter(present)
                .any(|origin| role.matches(origin))
        };
        let without: Vec<_> = filter
            .excluded_ids
            .iter()
            .map(|id| self.archived_id(id))
            .collect();
        let mut passing = self.index.table.per_session(false);
        for (number, row) in self.rows() {
            passing[number] = (subagents || row.kind != SessionKind::Subagent)
                && !(filter.exclude_outdated
                    && self.note_state(row).is_some_and(NoteState::is_outdated))
                && !without.iter().any(|id| is_part_of(row, id))
                && filter
                    .projects
                    .as_ref()
                    .is_none_or(|ps| ps.contains(&self.project_of(row)))
                && filter.agent.as_ref().is_none_or(|id| row.key.agent == *id)
                && filter
                    .session
                    .as_ref()
                    .is_none_or(|id| ids::matches(row, id))
                && filter.role.is_none_or(|role| has_role(role, row))
                && filter.since.is_none_or(|since| row.updated >= since)
                && filter.until.is_none_or(|until| row.started < until)
                && filter
                    .branch
                    .as_ref()
                    .is_none_or(|branch| row.branches.contains(branch))
                && machine
                    .as_ref()
                    .is_none_or(|name| row.machine.eq_ignore_ascii_case(name))
                && with_file
                    .as_ref()
                    .is_none_or(|sessions| sessions.contains(&number));
        }
        Ok(passing)
    }
}

fn is_part_of(row: &SessionRow, id: &str) -> bool {
    let is_side = row.kind == SessionKind::Subagent
        || row.key.id.contains(':')
        || row.diverged_copy.is_some();
    row.key.id == id || is_side && row.parent.as_deref() == Some(id)
}
