//! Matches the targets that the user names, such as `claude-auto`, to agents.

use anyhow::{Result, ensure};

use crate::agents;
use crate::agents::wiring::ResolvedWiring;
use crate::util::env::Env;

/// The suffix of a target that also installs the agent's hooks.
const AUTO_SUFFIX: &str = "-auto";

/// Targets that connect no agent to deja, and that `--all` therefore does not install.
const PLUGIN_TARGETS: &[&str] = &[
    #[cfg(feature = "minimax")]
    super::minimax::TARGET,
];

/// An agent that deja can be installed into, with the paths of its config files on this machine.
pub struct InstallableAgent {
    id: &'static str,
    pub name: &'static str,
    pub wiring: ResolvedWiring,
}

impl InstallableAgent {
    /// Returns every agent that has wiring, whether or not it is on this machine.
    pub fn all(env: &Env) -> Vec<Self> {
        let installable = agents::all().iter().filter_map(|agent| {
            Some(Self {
                id: agent.id(),
                name: agent.name(),
                wiring: agent.wiring(env)?,
            })
        });
        installable.collect()
    }

    /// Returns whether one of `targets` names this agent, with or without `-auto`.
    pub fn is_named_in(&self, targets: &[String]) -> bool {
        targets.iter().any(|target| self.matches(target))
    }

    /// Returns whether one of `targets` names this agent with `-auto`.
    pub fn has_auto_target_in(&self, targets: &[String]) -> bool {
        targets
            .iter()
            .any(|target| target.ends_with(AUTO_SUFFIX) && self.matches(target))
    }

    fn matches(&self, target: &str) -> bool {
        let name = target.strip_suffix(AUTO_SUFFIX).unwrap_or(target);
        agents::find(name).is_ok_and(|agent| agent.id() == self.id)
    }
}

/// Fails if a target is unknown, or if there is none and `may_be_empty` is not set.
pub fn validate_targets(
    agents: &[InstallableAgent],
    targets: &[String],
    may_be_empty: bool,
) -> Result<()> {
    let mut known = agent_targets(agents);
    known.extend(PLUGIN_TARGETS);
    let known = known.join(", ");
    ensure!(
        may_be_empty || !targets.is_empty(),
        "name a target: {known}"
    );
    for target in targets {
        let is_known = PLUGIN_TARGETS.contains(&target.as_str())
            || agents.iter().any(|agent| agent.matches(target));
        ensure!(
            is_known,
            "there is no target `{target}`; choose from {known}"
        );
    }
    Ok(())
}

/// Lists each agent's target, followed by its `-auto` target if it has hooks.
pub fn agent_targets(agents: &[InstallableAgent]) -> Vec<&str> {
    let mut targets = Vec::new();
    for InstallableAgent { wiring, .. } in agents {
        targets.push(wiring.target);
        if !wiring.hooks.is_empty() {
            targets.push(&wiring.auto_target);
        }
    }
    targets
}
