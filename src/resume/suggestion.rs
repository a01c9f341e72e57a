//! Chooses the deja command with which to go on with a session, without preparing anything.

use super::agent_store::discover_sources;
use super::restore::is_nested_session;
use super::{other_installed_agents, own_agent};
use crate::agents::{self, Agent};
use crate::history::History;
use crate::index::SessionRow;

/// This bounds the walk up from a subagent, in case imported sessions form a cycle.
const MAX_NESTING: usize = 16;

/// A way to go on with a session.
pub enum Continuation {
    Resume,
    /// The session ran inside another one, which the command continues.
    Parent,
    ResumeIn(&'static Agent),
    Handoff,
    /// The session is a memory or plan file, which the command puts back.
    RestoreFile,
}

/// A command line, and what it does.
pub struct SuggestedCommand {
    pub continuation: Continuation,
    pub words: Vec<String>,
}

/// Returns the command that comes closest to resuming the session. A note has none.
pub fn suggest_command(history: &History, row: &SessionRow) -> Option<SuggestedCommand> {
    if row.note_state.is_some() {
        return None;
    }
    if row.is_memory_file() {
        let id = history.short_id(row);
        return Some(command(
            Continuation::RestoreFile,
            &["memory", "restore", &id],
        ));
    }
    let lineage = std::iter::successors(Some(row), |row| history.row_of(&row.parent_key()?));
    let outer = lineage
        .take(MAX_NESTING)
        .find(|row| !is_nested_session(row));
    Some(match outer.filter(|outer| outer.key != row.key) {
        Some(outer) => SuggestedCommand {
            continuation: Continuation::Parent,
            ..command_for(history, outer)
        },
        None => command_for(history, row),
    })
}

fn command_for(history: &History, row: &SessionRow) -> SuggestedCommand {
    let (env, id) = (&history.app.env, history.short_id(row));
    let own = own_agent(history, row).ok();
    let own = own.filter(|agent| can_provide_session(history, row, agent));
    let other = other_installed_agents(env, row).into_iter().next();
    match (own, other) {
        (Some(own), _) if own.is_installed(env) || other.is_none() => {
            command(Continuation::Resume, &["resume", &id, "--exec"])
        }
        (_, Some(other)) => {
            let words = ["resume", &id, "--in", other.id(), "--exec"];
            command(Continuation::ResumeIn(other), &words)
        }
        (_, None) => {
            // A handoff goes to the session's own agent, unless deja does not know that one.
            let mut known = agents::all().iter().filter(|agent| agent.resumer.is_some());
            match known
                .next()
                .filter(|_| agents::find(&row.key.agent).is_err())
            {
                Some(agent) => {
                    command(Continuation::Handoff, &["handoff", &id, "--to", agent.id()])
                }
                None => command(Continuation::Handoff, &["handoff", &id]),
            }
        }
    }
}

/// Returns whether the agent has the session, or deja can give it to the agent.
fn can_provide_session(history: &History, row: &SessionRow, agent: &'static Agent) -> bool {
    let has_own_files = || {
        let names = history
            .open_session(row)
            .and_then(|stored| stored.native_file_names());
        history.app.is_this_machine(&row.machine, row.started)
            && names.is_ok_and(|names| !names.is_empty())
    };
    let is_in_store = || {
        let (id, sources) = (row.archived_key().id, discover_sources(history.app, agent));
        sources.iter().any(|source| source.contains_session(&id))
    };
    agent.resumer.is_some() || agent.accepts_restored_files && has_own_files() || is_in_store()
}

fn command(continuation: Continuation, arguments: &[&str]) -> SuggestedCommand {
    let words = ["deja"].iter().chain(arguments);
    SuggestedCommand {
        continuation,
        words: words.map(|word| (*word).to_owned()).collect(),
    }
}
