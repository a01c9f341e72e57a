//! Reports the problems that were recorded when the sources were last read.

use std::collections::BTreeMap;

use super::drift::{DriftedFile, FormatDrift};
use super::read_state::{ReadState, SourceState};
use crate::agents;
use crate::util::env::Env;
use crate::util::text::pluralize;

/// This advice follows a warning that an agent's format has changed.
pub const FORMAT_DRIFT_ADVICE: &str =
    "their records are archived, so upgrade deja, which will then read them again";

/// Returns the problems of individual sources, and then a warning for each agent whose format has
/// drifted. It reads only the cache.
pub fn known_problems(env: &Env) -> (Vec<String>, Vec<String>) {
    let ReadState {
        sources,
        memory_files,
        ..
    } = ReadState::load(env);
    let drift_warnings = drift_warnings(sources.values()).into_values().collect();
    let mut problems: Vec<_> = sources
        .into_values()
        .chain(memory_files.into_values())
        .flat_map(|source| source.problems)
        .collect();
    problems.sort();
    (problems, drift_warnings)
}

/// Returns a warning for each agent whose format seems to have changed, by the agent's id.
pub fn drift_warnings<'a>(
    sources: impl Iterator<Item = &'a SourceState>,
) -> BTreeMap<&'a str, String> {
    let mut by_agent: BTreeMap<&str, AgentDrift> = BTreeMap::new();
    for source in sources {
        let drift = by_agent.entry(&source.key.agent).or_default();
        drift.source_count += 1;
        drift.drifted.extend(&source.drift);
    }
    by_agent
        .into_iter()
        .filter_map(|(agent_id, drift)| Some((agent_id, drift.warning(agent_id)?)))
        .collect()
}

/// The signs of format drift among all of one agent's sources.
#[derive(Default)]
struct AgentDrift<'a> {
    source_count: usize,
    drifted: Vec<&'a DriftedFile>,
}

impl AgentDrift<'_> {
    /// Returns a warning if drift is likely in any source, or at least possible in most of them.
    fn warning(&self, agent_id: &str) -> Option<String> {
        let is_majority = self.drifted.len() * 2 > self.source_count;
        let paths: Vec<_> = self
            .drifted
            .iter()
            .filter(|file| is_majority || file.drift == FormatDrift::Likely)
            .map(|file| &file.path)
            .collect();
        let example = paths.iter().min()?;
        let name = agents::find(agent_id).ok()?.name();
        Some(format!(
            "{name} may have changed its format: {} of {} gave no turns or mostly unknown records, such as {example}",
            paths.len(),
            pluralize(self.source_count, "file")
        ))
    }
}
