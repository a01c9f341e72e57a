//! Describes each agent's stores on this machine, for `deja sources` and `deja doctor`.

use serde::Serialize;

use crate::agents::{self, Agent, Evidence};
use crate::history::History;
use crate::util::env::Env;

/// Where one agent keeps its sessions and how many there are. The fields are also JSON keys.
#[derive(Serialize)]
pub struct StoreStatus {
    /// The agent's id.
    pub id: &'static str,
    /// The agent's name for people.
    pub name: &'static str,
    /// How deja's knowledge of this agent's format was established.
    #[serde(flatten)]
    pub evidence: Evidence,
    /// The first of `paths`, or else the place where the agent would keep its store.
    pub path: String,
    /// The agent's stores that exist.
    pub paths: Vec<String>,
    /// At least one store exists.
    pub found: bool,
    /// The user has excluded this agent.
    pub excluded: bool,
    /// The number of the agent's sessions in the archive, including subagents.
    pub sessions: usize,
    /// The number of sources in the stores now.
    pub files: usize,
    /// The total size of those sources.
    pub bytes: u64,
    /// The errors met while listing the stores.
    #[serde(skip)]
    pub problems: Vec<String>,
}

/// Describes the stores of every known agent. Without a `history`, the user's settings are not
/// applied and no archived sessions are counted.
pub fn store_statuses(env: &Env, history: Option<&History>) -> Vec<StoreStatus> {
    agents::all()
        .iter()
        .map(|agent| store_status(agent, env, history))
        .collect()
}

fn store_status(agent: &'static Agent, env: &Env, history: Option<&History>) -> StoreStatus {
    let app = history.map(|history| history.app);
    let config = app.map(|app| &app.config);
    let mut paths = agent.stores(env, config);
    let discovered = agent.discover(env, config);
    let default_path = paths.first().cloned().unwrap_or_default();
    paths.retain(|path| path.exists());
    let archived_sessions = history
        .into_iter()
        .flat_map(History::rows)
        .filter(|(_, row)| row.key.agent == agent.id() && !row.is_memory_file());
    StoreStatus {
        id: agent.id(),
        name: agent.name(),
        evidence: agent.evidence,
        found: !paths.is_empty(),
        path: paths.first().unwrap_or(&default_path).display().to_string(),
        paths: paths
            .iter()
            .map(|path| path.display().to_string())
            .collect(),
        excluded: app.is_some_and(|app| app.exclusions.is_agent_excluded(agent.id())),
        sessions: archived_sessions.count(),
        files: discovered.sources.len(),
        bytes: discovered.sources.iter().map(|source| source.size).sum(),
        problems: discovered.problems,
    }
}
