//! Automatic capture: a snapshot in a process of its own, which the agent does not wait for.

use std::fs::File;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::app::App;
use crate::snapshot::unattended;
use crate::util::env::Env;
use crate::util::files;
use crate::util::progress::SilentProgress;

pub const COMMAND: &str = "hook-refresh";
pub const CHECK_INDEX: &str = "--check-index";

/// The reply is not on disk yet when the end-of-turn hook fires. The second look is for an agent
/// that is slow to write it.
const DELAYS: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(3)];

pub fn start(env: &Env, check_index: bool) -> Result<()> {
    if env.bool_var("DEJA_CAPTURE") == Some(false) {
        return Ok(());
    }
    let mut child = Command::new(std::env::current_exe()?);
    child.arg(COMMAND).args(check_index.then_some(CHECK_INDEX));
    // An agent waits for as long as anything holds the hook's pipes.
    child
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    crate::util::platform::detach(&mut child);
    child.spawn()?;
    Ok(())
}

pub fn in_background(env: &Env, check_index: bool) -> Result<()> {
    for delay in DELAYS {
        std::thread::sleep(delay);
        // A scratch home that has been removed must not come back.
        if !env.home.exists() {
            return Ok(());
        }
        files::create_private_dir(&env.cache_dir())?;
        match snapshot(env, check_index && delay == DELAYS[0]) {
            Ok(()) => unattended::clear_failure(env),
            Err(error) => {
                return unattended::record_failure(env, &error);
            }
        }
    }
    super::told::prune(env);
    crate::sync::sync_automatically(env)
}

fn snapshot(env: &Env, check_index: bool) -> Result<()> {
    let deja = App::open(env)?;
    // One capture may wait behind a long write. It will see all that later ones would have.
    let queue = File::create(env.cache_dir().join("capture-queue"))?;
    if queue.try_lock().is_err() {
        return Ok(());
    }
    let lock = deja.lock(&SilentProgress)?;
    drop(queue);
    if check_index {
        deja.remove_index_if_damaged(&lock)?;
    }
    let report = deja.snapshot(&lock, false, &SilentProgress)?;
    ensure!(report.failures.is_empty(), report.failures.join("; "));
    Ok(())
}
