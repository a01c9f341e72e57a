//! Automatic capture: a snapshot and a sync in a detached process, so the agent does not wait.

use std::time::Duration;

use anyhow::Result;

use super::recall_history;
use crate::app::App;
use crate::snapshot::{SnapshotReport, unattended};
use crate::util::env::Env;
use crate::util::panic::catch_panic;
use crate::util::progress::SilentProgress;
use crate::util::{detached, files};
use crate::{doctor, sync, vectors};

/// The command that the detached process is started with.
pub const COMMAND: &str = "hook-refresh";
pub const CHECK_INDEX_FLAG: &str = "--check-index";

/// The pauses before each snapshot of one capture. The agent's reply is not on disk yet when the
/// end-of-turn hook fires, and the second snapshot is for an agent that is slow to write it.
const SNAPSHOT_DELAYS: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(3)];

/// Starts a detached process that calls [`run`], unless `DEJA_CAPTURE` is off.
pub fn spawn(env: &Env, check_index: bool) -> Result<()> {
    let mut args = vec![COMMAND];
    args.extend(check_index.then_some(CHECK_INDEX_FLAG));
    detached::spawn_self(env, &args)
}

/// Takes the snapshots and then syncs. Failures are recorded for the next command and for `deja
/// doctor`. With `check_index`, the first snapshot rebuilds the index if that is damaged.
pub fn run(env: &Env, check_index: bool) -> Result<()> {
    for (round, delay) in SNAPSHOT_DELAYS.into_iter().enumerate() {
        std::thread::sleep(delay);
        // A temporary home directory that has been removed meanwhile must not be created again.
        if !env.home.exists() {
            return Ok(());
        }
        // A source that cannot be read is only in the report, and holds up nothing else. An error
        // means unclear privacy settings, lost rules or a full disk, and then nothing is sent.
        let report = catch_panic(|| snapshot_unless_queued(env, check_index && round == 0))
            .inspect_err(|error| unattended::record_failure(env, error))?;
        if let Some(report) = report {
            unattended::record_report(env, &report);
        }
    }
    vectors::start_background_update(env);
    recall_history::remove_expired(env);
    let synced = sync::sync_automatically(env);
    doctor::record_automatic_sync(env);
    synced
}

/// Takes a snapshot, unless another capture is already waiting for the archive's lock. That one
/// will see everything that this one would, so captures cannot pile up behind a long write.
fn snapshot_unless_queued(env: &Env, check_index: bool) -> Result<Option<SnapshotReport>> {
    let app = App::open(env)?;
    // A faulty pattern must stop the sync even if the snapshot is left to the other capture.
    app.config.custom_redaction.rules()?;
    files::create_private_dir(&env.cache_dir())?;
    let queue_slot = files::open_lock_file(&env.cache_dir().join("capture-queue"))?;
    if queue_slot.try_lock().is_err() {
        return Ok(None);
    }
    let lock = app.lock(&SilentProgress)?;
    drop(queue_slot);
    if check_index {
        app.remove_index_if_damaged(&lock)?;
    }
    app.snapshot(&lock, false, &SilentProgress).map(Some)
}
