//! `deja handoff`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::launch;
use super::ui::{Bar, Ui};
use crate::agents;
use crate::app::App;
use crate::history::SessionFilter;
use crate::recall::{self, journal};
use crate::resume::AgentLaunch;
use crate::util::env::Env;

/// Hand a session's work to a new session, in the same agent or another
///
/// Prints a prompt with the goal, decisions, files changed, commands that worked, what failed and
/// the open end. No model is called to write it.
#[derive(clap::Args, Debug)]
pub struct HandoffArgs {
    /// The session; by default this project's latest
    id: Option<String>,
    /// The agent that takes over; by default the session's own
    #[arg(long, value_name = "AGENT")]
    to: Option<String>,
    /// Start the agent with that prompt
    #[arg(long)]
    exec: bool,
    /// More arguments for the agent
    #[arg(last = true)]
    args: Vec<String>,
}

pub fn run(ui: &mut Ui, env: &Env, args: HandoffArgs) -> Result<()> {
    let deja = App::open(env)?;
    let history = deja.fresh_history(&Bar::new())?;
    let here = history.project_at(&env.cwd);
    let row = match &args.id {
        Some(id) => history.find(id, None)?,
        None => {
            let filter = SessionFilter {
                projects: Some(here.into_iter().collect()),
                ..SessionFilter::default()
            };
            let latest = history.list(&filter)?.first().copied();
            latest.context("no session here to hand off; name one from `deja log --all`")?
        }
    };
    let agent = agents::find(args.to.as_deref().unwrap_or(&row.key.agent))?;
    let prompt = recall::handoff_prompt(&history, row)?;
    if !args.exec {
        writeln!(ui, "{}", prompt.text)?;
        ui.note(format!(
            "Add --exec to start {} with this prompt.",
            agent.name()
        ));
        return Ok(());
    }
    let own = Some(PathBuf::from(&row.directory)).filter(|directory| directory.is_dir());
    let command = agent.prompt_command(&prompt.text);
    let mut command = command.with_context(|| {
        format!(
            "deja cannot start {}; leave out --exec and paste the prompt",
            agent.name()
        )
    })?;
    command.extend(args.args);
    journal::append(env, "handoff", None, &prompt)?;
    launch::exec(
        ui,
        &AgentLaunch {
            directory: own.unwrap_or_else(|| env.cwd.clone()),
            command,
        },
    )
}
