//! Starts an agent for `deja resume` and `deja handoff`, or formats the command that would.

use anyhow::{Context, Result};

use super::ui::Ui;
use crate::resume::AgentLaunch;
use crate::util::env::Env;
use crate::util::platform::{self, UserShell};

/// Formats the launch as a line that can be pasted into the user's shell.
pub fn to_shell_command(env: &Env, launch: &AgentLaunch) -> Result<String> {
    let directory = launch.directory.to_string_lossy();
    UserShell::of_user(env).command_in(&directory, &launch.command)
}

/// Hands the terminal over to the agent, whose exit code becomes deja's. It returns only if the
/// agent cannot be started.
pub fn exec_agent(ui: &mut Ui, env: &Env, launch: &AgentLaunch) -> Result<()> {
    ui.finish()?;
    let (program, args) = launch.command.split_first().context("no command")?;
    let mut command = platform::command_for(env, program, args)?;
    command
        .current_dir(&launch.directory)
        .env("PWD", &launch.directory);
    let error = platform::exec_command(&mut command);
    Err(error).with_context(|| format!("cannot run {program}; is it installed and on PATH?"))
}
