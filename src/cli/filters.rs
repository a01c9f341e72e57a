//! The flags that narrow `search`, `log`, `last` and `ctx`.

use anyhow::Result;
use jiff::Timestamp;

use crate::agents;
use crate::history::{History, RoleFilter, SessionFilter};
use crate::util::dates;

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Filters")]
pub struct FilterArgs {
    /// Only this project: its name, part of its name, or a directory such as `.`
    #[arg(long, value_name = "NAME")]
    pub project: Option<String>,
    /// Only this agent, such as kimi or claude
    #[arg(long, visible_alias = "agent", value_name = "ID")]
    harness: Option<String>,
    /// Only this session
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Only messages of this kind
    #[arg(long, ignore_case = true)]
    role: Option<RoleFilter>,
    /// Only sessions active since then: a duration such as 30d, or a date
    #[arg(long, value_name = "WHEN", value_parser = dates::parse_since)]
    since: Option<Timestamp>,
    /// Only sessions begun by then
    #[arg(long, value_name = "WHEN", value_parser = dates::parse_until)]
    until: Option<Timestamp>,
    /// Only sessions that worked on this git branch
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// Only sessions that read or changed a file whose path ends like this
    #[arg(long, value_name = "PATH")]
    file: Option<String>,
    /// Only sessions from this machine; `local` is the one you are on
    #[arg(long, visible_alias = "from", value_name = "NAME")]
    machine: Option<String>,
    /// Include sub-agents' sessions
    #[arg(long)]
    subagents: bool,
}

impl FilterArgs {
    pub fn resolve(&self, history: &History) -> Result<SessionFilter> {
        Ok(SessionFilter {
            projects: self
                .project
                .as_ref()
                .map(|name| history.projects_named(name)),
            agent: self.harness.as_deref().map(harness_id),
            session: self.session.clone(),
            role: self.role,
            since: self.since,
            until: self.until,
            branch: self.branch.clone(),
            file: self.file.clone(),
            machine: self.machine.clone(),
            include_subagents: self.subagents,
            ..SessionFilter::default()
        })
    }

    /// Why there is nothing to show, if the query is not to blame, and what to try.
    pub fn explain_empty(&self, history: &History) -> Result<Option<String>> {
        let filter = self.resolve(history)?;
        let unknown_agent = self
            .harness
            .as_deref()
            .and_then(|id| agents::find(id).err());
        Ok(Some(match &self.project {
            _ if history.rows().next().is_none() => {
                "Nothing is archived yet. `deja sources` shows where deja looks for history.".into()
            }
            Some(name) if filter.projects == Some(Vec::new()) => {
                format!("No project is called {name:?}. `deja project list` shows them.")
            }
            _ if history.list(&filter)?.is_empty() => match unknown_agent {
                Some(error) => format!("No session matches: {error}."),
                None => "No session passes these filters. Try with fewer.".into(),
            },
            _ => return Ok(None),
        }))
    }
}

/// An archive can hold sessions of an agent that only a later deja knows.
pub fn harness_id(name: &str) -> String {
    agents::find(name).map_or_else(|_| name.to_lowercase(), |harness| harness.id().to_owned())
}
