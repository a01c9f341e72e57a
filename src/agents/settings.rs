//! Matches the agents' names in the user's settings to the agents that deja knows.

use super::api::Agent;
use super::registry::{all, find};
use crate::config::{Config, ListItem, SettingsWarning, closest_name};

/// Adds the id of each excluded agent to `config`, under whichever name the user wrote it, and a
/// warning for each name that is not an agent's.
pub fn resolve_agent_names(config: &mut Config) {
    for item in &config.excluded_agent_names {
        let name = item.text.trim().to_lowercase();
        // A target of `deja install` that includes the hooks ends in `-auto`.
        let known = find(name.strip_suffix("-auto").unwrap_or(&name)).ok();
        // The guess is applied, since a background snapshot would show no warning.
        let agent = known.or_else(|| guess_agent(&name));
        config
            .exclude_agents
            .extend(agent.map(|agent| agent.id().to_owned()));
        if known.is_none() && !name.is_empty() {
            let effect = agent.map(|agent| format!(", which deja takes for {}", agent.name()));
            let problem = format!("unknown agent {name:?}{}", effect.unwrap_or_default());
            config.warnings.push(unknown_agent_warning(item, problem));
        }
    }
    for item in &config.agent_names_with_homes {
        if find(&item.text).is_err() {
            let problem = format!("[homes] in the settings: unknown agent {:?}", item.text);
            config.warnings.push(unknown_agent_warning(item, problem));
        }
    }
}

fn unknown_agent_warning(name: &ListItem, problem: String) -> SettingsWarning {
    let fix = match guess_agent(&name.text) {
        Some(agent) => format!("write `{}`", agent.id()),
        None => "`deja doctor --all` lists the agents".to_owned(),
    };
    name.origin.warning(problem, fix)
}

/// Returns the agent whose id or name is nearly `written`, or whose id is a word in it.
fn guess_agent(written: &str) -> Option<&'static Agent> {
    let names = all().iter().flat_map(|agent| [agent.id(), agent.name()]);
    let by_spelling = closest_name(written, names);
    let by_spelling = by_spelling.and_then(|name| find(&name.replace(' ', "-")).ok());
    let mut words = written.split(|c: char| !c.is_alphanumeric());
    by_spelling.or_else(|| words.find_map(|word| find(word).ok()))
}
