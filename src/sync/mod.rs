//! One history on every machine, through one git remote. `docs/sync.md` has the protocol.

mod branch;
mod cleanse;
mod exchange;
mod git;
mod inspect;
mod join;
mod key;
mod listing;
mod local;
mod plain;
mod quarantine;
mod receive;
mod sealed;
mod send;
mod state;
mod survey;
mod transport;

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use exchange::Exchange;
use git::Git;
pub use inspect::{lasting_failure, status, verify_remote, with_remote_objects};
pub use join::{EncryptionChoice, init};
pub use key::SyncKey;
use state::{SyncFailure, SyncFolder};
use transport::Transport;

use crate::app::App;
use crate::model::SessionKey;
use crate::util::env::Env;
use crate::util::files;
use crate::util::progress::{Progress, SilentProgress};

pub enum SyncMode {
    Normal,
    /// Writes every branch anew, without what is damaged.
    Resend,
    /// The same, under another key.
    Rekey(Box<SyncKey>),
}

#[derive(Default)]
pub struct SyncSummary {
    pub sent: BTreeSet<SessionKey>,
    pub received: BTreeSet<SessionKey>,
    /// The machines that those came from.
    pub source_machines: BTreeSet<String>,
    /// Sessions purged here because another machine said so.
    pub purged_sessions: usize,
    /// Branches that lost their history.
    pub replaced_branches: usize,
    /// The remote is a folder, from which deja has dropped the old objects too.
    pub is_remote_on_disk: bool,
    pub notes: Vec<String>,
    /// What was refused. The rest has been synced.
    pub problems: Vec<String>,
}

pub fn is_set_up(env: &Env) -> Result<bool> {
    Ok(SyncFolder::of(env).load()?.is_some())
}

pub fn load_sync_key(env: &Env) -> Result<SyncKey> {
    let folder = SyncFolder::of(env);
    folder
        .key(&folder.require()?)?
        .context("this remote is not encrypted, so it has no key")
}

/// With `unattended`, git asks nobody for a password.
pub fn sync_now(
    deja: &App,
    mode: &SyncMode,
    unattended: bool,
    progress: &dyn Progress,
) -> Result<SyncSummary> {
    let folder = SyncFolder::of(&deja.env);
    folder.require()?;
    let _lock = folder.lock(progress)?;
    let mut state = folder.require()?;
    ensure!(
        !state.plain || !matches!(mode, SyncMode::Rekey(_)),
        "this remote is not encrypted, so it has no key"
    );
    let transport = Transport {
        git: Git {
            unattended,
            progress,
        },
        url: state.url.clone(),
        path: folder.transport(),
    };
    if matches!(mode, SyncMode::Resend) {
        files::remove_if_exists(&transport.path)?;
    }
    let summary = SyncSummary {
        is_remote_on_disk: transport.on_disk().is_some(),
        ..SyncSummary::default()
    };
    let result = Exchange {
        deja,
        folder: &folder,
        state: &mut state,
        transport: &transport,
        mode,
        summary,
    }
    .run();

    let now = Timestamp::now();
    let message = match &result {
        Ok(summary) => summary.problems.first().cloned(),
        Err(error) => Some(format!("{error:#}")),
    };
    let since = state.failure.take().map_or(now, |failure| failure.since);
    state.failure = message.map(|message| SyncFailure {
        since,
        is_offline: git::is_offline(&message),
        message,
    });
    state.last_attempt = Some(now);
    state.last_success = result.as_ref().map_or(state.last_success, |_| Some(now));
    let saved = folder.save(&state);
    let rules = deja.archive.removal_rules()?;
    if !rules.is_empty() && rules.digest != state.pruned.rules {
        // The remote must wait, but its mirror here need not hold what was forgotten until then.
        files::remove_if_exists(&folder.quarantine())?;
        files::remove_if_exists(&transport.path)?;
    }
    result.and_then(|summary| saved.map(|()| summary))
}

/// For a process that nobody waits for. A sync that comes too soon is put off, not dropped: the
/// last turn before the lid closes is the one that matters.
pub fn sync_automatically(env: &Env) -> Result<()> {
    let (folder, deja) = (SyncFolder::of(env), App::open(env)?);
    let (Some(state), Some(interval)) = (folder.load()?, deja.config.auto_sync_interval) else {
        return Ok(());
    };
    let queue = folder.lock_file("queue")?;
    if queue.try_lock().is_err() {
        return Ok(());
    }
    // One that is under way counts as the last.
    drop(folder.lock(&SilentProgress)?);
    let last = folder
        .load()?
        .and_then(|now| now.last_attempt)
        .or(state.last_attempt);
    let since = last.map_or(interval, |last| {
        Timestamp::now().duration_since(last).unsigned_abs()
    });
    std::thread::sleep(interval.saturating_sub(since));
    drop(queue);
    match env.data_dir().exists() {
        true => sync_now(&App::open(env)?, &SyncMode::Normal, true, &SilentProgress).map(drop),
        false => Ok(()),
    }
}

pub fn is_offline(error: &anyhow::Error) -> bool {
    git::is_offline(&format!("{error:#}"))
}
