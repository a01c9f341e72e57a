//! Reports how sync is doing, for `deja sync status` and `deja doctor`. Nothing here uses the
//! network.

use std::cmp::Reverse;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::branch::Branches;
use super::filter::SyncFilter;
use super::git::GitRunner;
use super::listing::{count_sessions, session_keys};
use super::local::LocalInventory;
use super::state::{SyncFailure, SyncFolder};
use super::survey::BranchSurvey;
use super::transport::{Transport, redact_url};
use crate::app::App;
use crate::forget;
use crate::util::env::Env;
use crate::util::progress::SilentProgress;

/// Being offline counts as a failure only after this long, so that a weekend away does not.
const OFFLINE_GRACE_PERIOD: SignedDuration = SignedDuration::from_hours(72);

/// What `deja sync status` shows. The fields are also the keys of its JSON.
#[derive(Serialize)]
pub struct SyncStatus {
    /// The remote's URL, without any password.
    pub remote: String,
    pub encrypted: bool,
    /// When a sync last succeeded.
    pub last_sync: Option<Timestamp>,
    /// This machine comes first, then the others from the most recently seen.
    pub machines: Vec<MachineStatus>,
    /// The number of sessions that the remote lacks, or has an earlier version of.
    pub pending_sessions: usize,
    /// The number of changes to names, stars, pins and tags that the remote lacks.
    pub pending_labels: usize,
    /// A forget or a scrub has not reached the remote.
    pub pending_purge: bool,
    /// The names of the archived projects that are not synced.
    #[serde(rename = "kept_out")]
    pub excluded_projects: Vec<String>,
    pub failure: Option<SyncFailure>,
}

/// One machine that has a branch on the remote.
#[derive(Serialize)]
pub struct MachineStatus {
    pub id: String,
    pub name: String,
    #[serde(rename = "this")]
    pub is_this_machine: bool,
    /// When the machine last pushed.
    pub last_seen: Timestamp,
    /// The number of sessions in its branch.
    pub sessions: usize,
}

/// Compares the archive with the remote as it was at the last sync.
pub fn status(app: &App) -> Result<SyncStatus> {
    let folder = SyncFolder::new(&app.env);
    let state = folder.require_state()?;
    let git = GitRunner {
        is_unattended: true,
        deadline: None,
        progress: &SilentProgress,
    };
    let transport = Transport::new(git, &state.url, folder.mirror_path());
    let tips = transport.mirrored_tips()?;
    let mirror = transport.open_mirror()?;
    let key = folder.load_key(&state)?;
    let branches = BranchSurvey::read(&mirror, &tips, key.as_ref(), &state).branches;

    let filter = SyncFilter::new(app);
    let rules = app.archive.removal_rules()?;
    let local = LocalInventory::read(app)?;
    let outgoing = local.outgoing(&filter, &rules, &state.machine_id, &branches)?;
    let excluded_projects = local
        .projects
        .values()
        .filter(|project| !filter.allows_project(project))
        .map(|project| project.name.clone())
        .collect();
    let pending = session_keys(&outgoing);
    Ok(SyncStatus {
        remote: redact_url(&state.url),
        encrypted: !state.is_plain,
        last_sync: state.last_success,
        machines: machine_statuses(&branches, &state.machine_id),
        pending_sessions: count_sessions(&pending),
        pending_labels: pending.len() - count_sessions(&pending),
        pending_purge: state.is_purge_pending(&rules) || forget::is_purge_pending(app)?,
        excluded_projects,
        failure: state.failure,
    })
}

fn machine_statuses(branches: &Branches, own_id: &str) -> Vec<MachineStatus> {
    let mut machines: Vec<_> = branches
        .iter()
        .map(|(id, branch)| MachineStatus {
            id: id.clone(),
            name: branch.display_name(),
            is_this_machine: id == own_id,
            last_seen: branch.manifest.pushed_at,
            sessions: count_sessions(&session_keys(&branch.listing)),
        })
        .collect();
    machines.sort_by_key(|machine| (!machine.is_this_machine, Reverse(machine.last_seen)));
    machines
}

/// Describes the current sync failure, unless the machine has only been offline for a short while.
pub fn lasting_failure(env: &Env) -> Option<String> {
    let failure = match SyncFolder::new(env).load_state() {
        Ok(state) => state?.failure?,
        Err(error) => return Some(format!("{error:#}")),
    };
    let failing_for = Timestamp::now().duration_since(failure.since);
    if failure.is_offline && failing_for <= OFFLINE_GRACE_PERIOD {
        return None;
    }
    Some(format!(
        "sync has failed since {}: {}",
        failure.since.strftime("%Y-%m-%d %H:%M UTC"),
        failure.message
    ))
}
