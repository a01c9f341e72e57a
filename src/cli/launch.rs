//! Starting an agent, or printing the command that would.

use std::process::Command;

use anyhow::{Context, Result};

use super::ui::Ui;
use crate::resume::AgentLaunch;

/// As it can be pasted into a shell.
pub fn spelt(launch: &AgentLaunch) -> Result<String> {
    let directory = launch.directory.to_string_lossy();
    let command = shlex::try_join(launch.command.iter().map(String::as_str))?;
    Ok(format!("cd {} && {command}", shlex::try_quote(&directory)?))
}

/// Hands the terminal over to the agent, whose exit code becomes ours.
pub fn exec(ui: &mut Ui, launch: &AgentLaunch) -> Result<()> {
    ui.finish()?;
    let (program, args) = launch.command.split_first().context("no command")?;
    let mut command = Command::new(program);
    command
        .args(args)
        .current_dir(&launch.directory)
        .env("PWD", &launch.directory);
    let error = crate::util::platform::hand_over(&mut command);
    Err(error).with_context(|| format!("cannot run {program}; is it installed and on PATH?"))
}
