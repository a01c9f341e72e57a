//! The environment variables that deja needs when another program starts it, such as a timer or an
//! agent that filters the environment of its MCP servers.

use crate::util::env::Env;
use crate::{agents, config};

/// Lists the variables that hold a path: deja's own, and those of the agents that are set.
pub fn path_variables(env: &Env) -> Vec<&'static str> {
    let mut names = config::PATH_VARIABLES.to_vec();
    for name in agents::all().iter().flat_map(|agent| agent.variables()) {
        if env.path_var(name).is_some() && !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

/// Lists the variables that a process needs to read and to leave out the same history as this one.
pub fn settings_variables(env: &Env) -> Vec<&str> {
    let mut names = config::value_variables(env);
    names.extend(path_variables(env));
    names
}
