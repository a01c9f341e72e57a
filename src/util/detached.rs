//! Starts deja again in a process of its own, for work that the caller must not wait for.

use std::process::{Command, Stdio};

use anyhow::Result;

use super::env::Env;
use super::platform;

/// Runs deja with `args` in a detached process, unless `DEJA_CAPTURE` is off.
pub fn spawn_self(env: &Env, args: &[&str]) -> Result<()> {
    if env.bool_var("DEJA_CAPTURE") == Some(false) {
        return Ok(());
    }
    let mut command = Command::new(std::env::current_exe()?);
    // An agent waits for as long as any process holds the hook's pipes.
    command
        .args(args)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    platform::detach(&mut command);
    let mut child = command.spawn()?;
    // A long-running caller, such as the MCP server, would otherwise collect zombie processes.
    std::thread::spawn(move || child.wait());
    Ok(())
}
