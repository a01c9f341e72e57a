//! `deja handoff`, which sums up a session as the first prompt of a new one.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::agents;
use crate::app::App;
use crate::cli::launch::exec_agent;
use crate::cli::output::progress::TerminalProgress;
use crate::cli::ui::Ui;
use crate::history::{History, SessionFilter};
use crate::index::SessionRow;
use crate::recall::{self, recall_log};
use crate::resume::AgentLaunch;
use crate::util::env::Env;

/// Hand off a session's work to a new session in any agent
///
/// Prints a prompt that lists the goal, the decisions, the changed files, the commits, what is still
/// open, and where the work stopped. deja builds it without calling a model.
#[derive(clap::Args, Debug)]
pub struct HandoffArgs {
    /// The session ID, or a unique prefix of it [default: the current project's latest session]
    id: Option<String>,
    /// The agent to hand off to [default: the session's own agent]
    #[arg(long, value_name = "AGENT")]
    to: Option<String>,
    /// Start the agent with the prompt instead of printing it
    #[arg(long)]
    exec: bool,
    /// Extra arguments to pass to the agent
    #[arg(last = true)]
    args: Vec<String>,
}

pub fn run(ui: &mut Ui, env: &Env, args: HandoffArgs) -> Result<()> {
    let app = App::open(env)?;
    let history = app.fresh_history(&TerminalProgress::new())?;
    let row = match &args.id {
        Some(id) => history.find_session(id, None)?,
        None => latest_session_at(&history, &env.cwd)?,
    };
    let agent = agents::find(args.to.as_deref().unwrap_or(&row.key.agent))?;
    let agent_name = agent.name();
    let prompt = recall::handoff_prompt(&history, row)?;
    if !args.exec {
        writeln!(ui, "{}", prompt.text)?;
        ui.note(format!(
            "Add --exec to start {agent_name} with this prompt."
        ));
        return Ok(());
    }

    let mut command = agent.prompt_command(&prompt.text).with_context(|| {
        format!("deja cannot start {agent_name}; leave out --exec and paste the prompt")
    })?;
    command.extend(args.args);
    let session_directory = PathBuf::from(&row.directory);
    let directory = if session_directory.is_dir() {
        session_directory
    } else {
        env.cwd.clone()
    };
    if let Err(error) = recall_log::append(env, "handoff", None, &prompt) {
        ui.note(format!("deja: cannot add to the recall log: {error:#}"));
    }
    exec_agent(ui, env, &AgentLaunch { directory, command })
}

/// Returns the latest session of the project that `directory` is in.
fn latest_session_at<'h>(history: &'h History, directory: &Path) -> Result<&'h SessionRow> {
    let filter = SessionFilter {
        projects: Some(history.project_at(directory).into_iter().collect()),
        ..SessionFilter::default()
    };
    let latest = history.list(&filter)?.first().copied();
    latest.context("no session here to hand off; name one from `deja log --all`")
}
