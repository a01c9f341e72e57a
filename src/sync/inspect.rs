//! Looking at the remote without changing anything: `sync status` and `verify --remote`.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::git::Git;
use super::listing;
use super::local::{Gate, Local, session_keys};
use super::quarantine::Quarantine;
use super::state::{SyncFailure, SyncFolder, SyncState};
use super::survey::Survey;
use super::transport::{Transport, shown};
use crate::app::App;
use crate::archive::{Archive, Repo, StoredSession, VerifyReport, verify_session};
use crate::forget;
use crate::model::ProjectId;
use crate::util::env::Env;
use crate::util::progress::{Progress, SilentProgress};
use crate::util::text::{pluralize, to_single_line};

/// A weekend without a network is no fault.
const LONG_OFFLINE: SignedDuration = SignedDuration::from_hours(72);

#[derive(Serialize)]
pub struct SyncStatus {
    pub remote: String,
    pub encrypted: bool,
    pub last_sync: Option<Timestamp>,
    pub machines: Vec<MachineStatus>,
    /// Sessions that the remote lacks, or has an earlier version of.
    pub pending_sessions: usize,
    /// A forget or a scrub has not reached the remote.
    pub pending_purge: bool,
    #[serde(rename = "kept_out")]
    pub excluded_projects: Vec<String>,
    pub failure: Option<SyncFailure>,
}

#[derive(Serialize)]
pub struct MachineStatus {
    pub id: String,
    pub name: String,
    #[serde(rename = "this")]
    pub is_this_machine: bool,
    /// When it last pushed.
    pub last_seen: Timestamp,
    pub sessions: usize,
}

/// As of the last sync. It uses no network.
pub fn status(deja: &App) -> Result<SyncStatus> {
    let folder = SyncFolder::of(&deja.env);
    let state = folder.require()?;
    let git = Git {
        unattended: true,
        progress: &SilentProgress,
    };
    let transport = Transport {
        git,
        url: state.url.clone(),
        path: folder.transport(),
    };
    let refs = transport.mirrored()?;
    let survey = Survey::read(
        &transport.repo()?,
        &refs,
        folder.key(&state)?.as_ref(),
        &state.marks,
    );
    let (gate, rules, local) = (
        Gate::new(deja)?,
        deja.archive.removal_rules()?,
        Local::read(deja)?,
    );
    let machines = survey.branches.iter().map(|(id, branch)| MachineStatus {
        id: id.clone(),
        name: to_single_line(&branch.manifest.name, 60),
        is_this_machine: *id == state.machine,
        last_seen: branch.manifest.time,
        sessions: session_keys(&branch.listing).len(),
    });
    let mut machines: Vec<_> = machines.collect();
    machines.sort_by_key(|machine| {
        (
            !machine.is_this_machine,
            std::cmp::Reverse(machine.last_seen),
        )
    });
    let kept_out = local
        .projects
        .values()
        .filter(|project| !gate.admits_project(project));
    Ok(SyncStatus {
        remote: shown(&state.url),
        encrypted: !state.plain,
        last_sync: state.last_success,
        machines,
        pending_sessions: session_keys(&local.outgoing(
            &gate,
            &rules,
            &state.machine,
            &survey.branches,
        )?)
        .len(),
        pending_purge: !rules.is_empty() && rules.digest != state.pruned.rules
            || forget::is_purge_pending(deja)?,
        excluded_projects: kept_out.map(|project| project.name.clone()).collect(),
        failure: state.failure,
    })
}

pub fn lasting_failure(env: &Env) -> Option<String> {
    let failure = match SyncFolder::of(env).load() {
        Ok(state) => state?.failure?,
        Err(error) => return Some(format!("{error:#}")),
    };
    let lasts =
        !failure.is_offline || Timestamp::now().duration_since(failure.since) > LONG_OFFLINE;
    lasts.then(|| {
        format!(
            "sync has failed since {}: {}",
            failure.since.strftime("%Y-%m-%d %H:%M UTC"),
            failure.message
        )
    })
}

/// Runs `work` with an empty mirror of the remote, as a new machine has.
fn as_new_machine<T>(
    deja: &App,
    progress: &dyn Progress,
    work: impl FnOnce(&SyncFolder, &SyncState, &Transport, &Path) -> Result<T>,
) -> Result<T> {
    let folder = SyncFolder::of(&deja.env);
    let state = folder.require()?;
    // Within the quarantine, so that the next sync removes what a kill leaves.
    let _lock = folder.lock(progress)?;
    crate::util::files::create_private_dir(&folder.quarantine())?;
    let temp = tempfile::tempdir_in(folder.quarantine())?;
    let git = Git {
        unattended: false,
        progress,
    };
    let transport = Transport {
        git,
        url: state.url.clone(),
        path: temp.path().join("transport.git"),
    };
    work(&folder, &state, &transport, temp.path())
}

/// Lends `work` all that the remote has of these projects.
pub fn with_remote_objects<T>(
    deja: &App,
    projects: &[ProjectId],
    progress: &dyn Progress,
    work: impl FnOnce(&[Repo]) -> T,
) -> Result<T> {
    as_new_machine(deja, progress, |folder, state, transport, temp| {
        let (refs, _) = transport.fetch(&transport.ask()?)?;
        let (key, nothing) = (folder.key(state)?, Archive::new(temp.join("empty")));
        let survey = Survey::read(&transport.repo()?, &refs, key.as_ref(), &state.marks);
        let quarantine = Quarantine::new(temp.join("opened"), &nothing, transport, key.as_ref())?;
        for mut branch in survey.branches.into_values() {
            let wanted =
                listing::sessions(&branch.listing).filter(|s| projects.contains(&s.project));
            let paths: Vec<_> = wanted.map(|listed| listed.path.to_owned()).collect();
            quarantine.unpack(&mut branch, &paths)?;
        }
        Ok(work(&[Repo::open(quarantine.path())?, transport.repo()?]))
    })
}

/// Does what a new machine would: fetches all into an empty folder, and reads every object.
pub fn verify_remote(deja: &App, progress: &dyn Progress) -> Result<VerifyReport> {
    as_new_machine(deja, progress, |folder, state, transport, temp| {
        verify(deja, folder, state, transport, temp)
    })
}

fn verify(
    deja: &App,
    folder: &SyncFolder,
    state: &SyncState,
    transport: &Transport,
    temp: &Path,
) -> Result<VerifyReport> {
    let progress = transport.git.progress;
    let (refs, failed) = transport.fetch(&transport.ask()?)?;
    let (key, nothing) = (folder.key(state)?, Archive::new(temp.join("empty")));
    let mut survey = Survey::read(&transport.repo()?, &refs, key.as_ref(), &state.marks);
    survey.refused.extend(failed);
    survey.refused.extend(
        survey
            .newer
            .iter()
            .map(|machine| (machine.clone(), "it has a newer format".to_owned())),
    );

    let mut problems: Vec<_> = survey
        .refused
        .iter()
        .map(|(machine, why)| format!("the branch of machine {machine}: {why}"))
        .collect();
    let (mut projects, mut sessions, mut objects) = (HashSet::new(), HashSet::new(), 0);
    for branch in survey.branches.values_mut() {
        // One for each branch, since each must do without the others.
        let quarantine = Quarantine::new(temp.join("opened"), &nothing, transport, key.as_ref())?;
        let paths: Vec<_> = branch.listing.keys().cloned().collect();
        quarantine.unpack(branch, &paths)?;
        progress.start(
            "Checking",
            listing::sessions(&branch.listing).count() as u64,
        );
        for listed in listing::sessions(&branch.listing) {
            let key = listed.slot.key;
            let stored = StoredSession::open(quarantine.repo(&listed.project)?, listed.tree);
            match stored
                .and_then(|stored| verify_session(&key, &stored))
                .with_context(|| format!("session {key}"))
            {
                Ok(found) => objects += found,
                Err(error) => branch.problems.push(format!("{error:#}")),
            }
            projects.insert(listed.project);
            sessions.insert(key);
            progress.advance(1);
        }
        let name = to_single_line(&branch.manifest.name, 60);
        problems.extend(
            branch
                .problems
                .iter()
                .map(|problem| format!("in the branch of {name}: {problem}")),
        );
    }
    let outgoing = Local::read(deja)?.outgoing(
        &Gate::new(deja)?,
        &deja.archive.removal_rules()?,
        &state.machine,
        &survey.branches,
    )?;
    if let unsent @ 1.. = session_keys(&outgoing).len() {
        problems.push(format!(
            "it lacks {} that this machine has; `deja sync` sends them",
            pluralize(unsent, "session")
        ));
    }
    Ok(VerifyReport {
        projects: projects.len(),
        sessions: sessions.len(),
        objects,
        problems,
        damaged_projects: Vec::new(),
    })
}
