//! The arguments that name one session.

use anyhow::Result;

use crate::agents;
use crate::history::History;
use crate::index::SessionRow;

/// A session's ID, and its agent in case the ID is ambiguous.
#[derive(clap::Args, Debug)]
pub struct SessionArgs {
    /// The session's ID, a unique prefix of it, or its name
    id: String,
    /// The session's agent, if several agents have a session with this ID
    #[arg(long = "harness", visible_alias = "agent", value_name = "ID")]
    agent: Option<String>,
}

impl SessionArgs {
    /// Returns the session that the arguments name.
    pub fn find<'h>(&self, history: &'h History) -> Result<&'h SessionRow> {
        find_session(history, &self.id, self.agent.as_deref())
    }
}

/// Returns the one session whose id starts with `id`. `agent` is a name as the user typed it.
pub fn find_session<'h>(
    history: &'h History,
    id: &str,
    agent: Option<&str>,
) -> Result<&'h SessionRow> {
    history.find_session(id, agent.map(canonical_agent_id).as_deref())
}

/// Turns any name of an agent into its id. An unknown name is only lowercased, because the
/// archive can hold sessions of an agent that only a later version of deja knows.
pub fn canonical_agent_id(name: &str) -> String {
    agents::find(name).map_or_else(|_| name.to_lowercase(), |agent| agent.id().to_owned())
}
