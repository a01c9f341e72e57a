//! Starts deja again in a process of its own, for work that the caller must not wait for.

use anyhow::Result;

use super::env::Env;
use super::platform;

/// Runs deja with `args` in a detached process, unless `DEJA_CAPTURE` is off.
pub fn spawn_self(env: &Env, args: &[&str]) -> Result<()> {
    if env.bool_var("DEJA_CAPTURE") == Some(false) {
        return Ok(());
    }
    Ok(platform::spawn_detached(&std::env::current_exe()?, args)?)
}
