//! `deja forget` and `deja scrub`, the only ways in which anything leaves the archive.
//!
//! Each records its rule in the catalog first, and then purges. The purge can be killed at any
//! point: the next command that writes finishes it.

mod affected;
mod finish_purge;
mod project_names;
mod propagate;
mod remember_turns;
mod report;
mod session_names;

use std::collections::HashSet;

use anyhow::Result;
use jiff::Timestamp;

pub use affected::{ForgetEffect, affected_sessions};
pub use finish_purge::{PurgeDepth, finish_purge, is_purge_pending, purge};
pub use project_names::{projects_to_forget, remember_project_name};
pub use report::PurgeReport;
pub use session_names::{UnforgetTarget, session_to_unforget, sessions_to_forget};

use crate::app::App;
use crate::archive::{ArchiveLock, CatalogRecords, TombstoneState};
use crate::model::SessionKey;
use crate::util::progress::Progress;
use crate::util::text::pluralize;

/// Gives each session a tombstone, so that it is never archived again, and purges it.
pub fn forget(
    app: &App,
    lock: &ArchiveLock,
    keys: &[SessionKey],
    progress: &dyn Progress,
) -> Result<PurgeReport> {
    let message = format!("Forget {}", pluralize(keys.len(), "session"));
    record_tombstones(app, lock, keys, TombstoneState::Forgotten, &message)?;
    purge(app, lock, PurgeDepth::Pending, progress)
}

/// Lifts a session's tombstone, so that it is archived again if a source still has it.
pub fn unforget(app: &App, lock: &ArchiveLock, key: &SessionKey) -> Result<()> {
    let keys = std::slice::from_ref(key);
    record_tombstones(
        app,
        lock,
        keys,
        TombstoneState::Lifted,
        "Unforget a session",
    )
}

/// Commits a tombstone with this state for each session.
fn record_tombstones(
    app: &App,
    lock: &ArchiveLock,
    keys: &[SessionKey],
    state: TombstoneState,
    commit_message: &str,
) -> Result<()> {
    let mut rules = app.archive.removal_rules()?;
    let mut records = CatalogRecords::new();
    let now = Timestamp::now();
    for key in keys {
        rules.add_tombstone(key.clone(), (state, None), now, &mut records)?;
    }
    app.archive
        .commit_catalog_records(lock, &records, commit_message)
}

/// A session that the user chose to forget.
pub struct ForgottenSession {
    pub key: SessionKey,
    /// When it was forgotten. deja-vu's tombstones do not record that.
    pub time: Option<Timestamp>,
}

/// Lists the sessions that the user chose to forget, in deja and then in deja-vu. Those that only
/// went with a forgotten parent are left out.
pub fn forgotten_sessions(app: &App) -> Result<Vec<ForgottenSession>> {
    let mut sessions = Vec::new();
    for (key, tombstone) in app.archive.removal_rules()?.tombstones {
        if tombstone.state == TombstoneState::Forgotten && tombstone.cause.is_none() {
            let time = Some(tombstone.time);
            sessions.push(ForgottenSession { key, time });
        }
    }
    let listed_keys: HashSet<_> = sessions
        .iter()
        .map(|session| session.key.to_string().to_lowercase())
        .collect();
    for line in app.exclusions.deja_vu_tombstones() {
        if !listed_keys.contains(line)
            && let Some((agent, id)) = line.split_once(':')
        {
            let key = SessionKey::new(agent, id);
            sessions.push(ForgottenSession { key, time: None });
        }
    }
    Ok(sessions)
}
