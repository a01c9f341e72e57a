//! `cargo xtask e2e`: tests deja inside the real agents, which talk to a scripted model on
//! loopback.

mod agent_spec;
mod agents;
mod cross_agent;
mod dsh_minimax;
mod model;
mod more_agents;
mod package;
mod reply;
mod sandbox;
mod scenario;
mod streams;
mod sync;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use self::agent_spec::AgentSpec;
use self::sandbox::Sandbox;
use crate::support::{Profile, given_or_built_deja};

const USAGE: &str =
    "usage: cargo xtask e2e [AGENT|across|sync|dsh-minimax] [--version V] [--deja PATH]";

/// The parsed command line. If it names neither an agent nor a scenario, everything runs.
#[derive(Default)]
struct Options {
    agent: Option<&'static AgentSpec>,
    /// The name of a scenario that is not about a single agent.
    scenario: Option<String>,
    /// The release of `agent` to test, in place of its default ones.
    version: Option<String>,
    deja: Option<PathBuf>,
}

pub fn run(args: &[String]) -> Result<()> {
    let options = parse_options(args)?;
    ensure!(cfg!(unix), "the end-to-end run needs Linux or macOS");
    let deja = given_or_built_deja(options.deja.clone(), Profile::Debug)?.canonicalize()?;
    let mut runner = Runner {
        deja: &deja,
        failed: Vec::new(),
    };

    if options.scenario.is_none() {
        let chosen = options
            .agent
            .map_or(agents::ALL.to_vec(), |agent| vec![agent]);
        for agent in chosen {
            runner.test_agent(agent, options.version.as_deref())?;
        }
    }
    let is_wanted = |name| {
        options.agent.is_none()
            && options
                .scenario
                .as_ref()
                .is_none_or(|chosen| chosen == name)
    };
    if is_wanted("across") {
        runner.run_in_sandbox("one session across agents".to_owned(), cross_agent::run)?;
    }
    if is_wanted("sync") {
        runner.run_in_sandbox("one session on two machines".to_owned(), sync::run)?;
    }
    if is_wanted(dsh_minimax::NAME) && !dsh_minimax::run(&deja)? {
        runner.failed.push(dsh_minimax::NAME.to_owned());
    }
    ensure!(
        runner.failed.is_empty(),
        "failed with {}",
        runner.failed.join(", ")
    );
    Ok(())
}

/// Runs scenarios one after another, and collects the names of those that fail.
struct Runner<'a> {
    deja: &'a Path,
    failed: Vec<String>,
}

impl Runner<'_> {
    /// Runs the common scenario in one release of an agent, or else in each of its default ones.
    fn test_agent(&mut self, agent: &'static AgentSpec, version: Option<&str>) -> Result<()> {
        for version in version.map_or(agent.versions.to_vec(), |only| vec![only]) {
            let package = package::install(agent, version)?;
            let name = format!("{} {}", agent.name, package.version);
            self.run_in_sandbox(name, |sandbox| {
                sandbox.switch_to_agent(agent, &package)?;
                let outcome = scenario::run(sandbox);
                let stop = |args| sandbox.run(&mut sandbox.agent_command(args));
                let stopped = agent.stop_args.map(stop).transpose();
                outcome.and(stopped.map(drop))
            })?;
        }
        Ok(())
    }

    /// Runs a scenario in a new sandbox, whose files are kept if the scenario fails.
    fn run_in_sandbox(
        &mut self,
        name: String,
        scenario: impl FnOnce(&mut Sandbox) -> Result<()>,
    ) -> Result<()> {
        println!("{name}");
        let mut sandbox = Sandbox::new(self.deja)?;
        if let Err(error) = scenario(&mut sandbox) {
            println!("{error:#}\nThe files are in {}", sandbox.keep().display());
            self.failed.push(name);
        }
        Ok(())
    }
}

fn parse_options(args: &[String]) -> Result<Options> {
    let mut options = Options::default();
    let mut args = args.iter();
    while let Some(arg) = args.next() {
        match arg.as_str() {
            "--version" => options.version = Some(args.next().context(USAGE)?.clone()),
            "--deja" => options.deja = Some(args.next().context(USAGE)?.into()),
            "across" | "sync" | dsh_minimax::NAME => options.scenario = Some(arg.clone()),
            name => match agents::ALL
                .iter()
                .find(|c| [c.name, c.program].contains(&name))
            {
                Some(agent) => options.agent = Some(agent),
                None => bail!("unexpected argument `{name}`\n{USAGE}"),
            },
        }
    }
    ensure!(
        options.version.is_none() || options.agent.is_some(),
        "--version needs a client\n{USAGE}"
    );
    Ok(options)
}
