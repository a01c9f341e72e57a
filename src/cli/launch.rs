//! Starts an agent for `deja resume` and `deja handoff`, or formats the command that would.

use std::process::Command;

use anyhow::{Context, Result};

use super::ui::Ui;
use crate::resume::AgentLaunch;
use crate::util::platform;

/// Formats the launch as a line that can be pasted into a shell.
pub fn to_shell_command(launch: &AgentLaunch) -> Result<String> {
    let directory = launch.directory.to_string_lossy();
    let command = shlex::try_join(launch.command.iter().map(String::as_str))?;
    Ok(format!("cd {} && {command}", shlex::try_quote(&directory)?))
}

/// Hands the terminal over to the agent, whose exit code becomes deja's. It returns only if the
/// agent cannot be started.
pub fn exec_agent(ui: &mut Ui, launch: &AgentLaunch) -> Result<()> {
    ui.finish()?;
    let (program, args) = launch.command.split_first().context("no command")?;
    let mut command = Command::new(program);
    command
        .args(args)
        .current_dir(&launch.directory)
        .env("PWD", &launch.directory);
    let error = platform::exec_command(&mut command);
    Err(error).with_context(|| format!("cannot run {program}; is it installed and on PATH?"))
}
