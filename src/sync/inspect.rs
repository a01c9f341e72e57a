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
use super::state::{Failure, Folder, State};
use super::survey::Survey;
use super::transport::{Transport, shown};
use crate::app::Deja;
use crate::archive::{Archive, Repo, Stored, Verified, verify_session};
use crate::forget;
use crate::model::ProjectId;
use crate::util::env::Env;
use crate::util::progress::{Progress, Silent};
use crate::util::text::{count, one_line};

/// A weekend without a network is no fault.
const LONG_OFFLINE: SignedDuration = SignedDuration::from_hours(72);

#[derive(Serialize)]
pub struct Status {
    pub remote: String,
    pub encrypted: bool,
    pub last_sync: Option<Timestamp>,
    pub machines: Vec<Machine>,
    /// Sessions that the remote lacks, or has an earlier version of.
    pub pending_sessions: usize,
    /// A forget or a scrub has not reached the remote.
    pub pending_purge: bool,
    pub kept_out: Vec<String>,
    pub failure: Option<Failure>,
}

#[derive(Serialize)]
pub struct Machine {
    pub id: String,
    pub name: String,
    pub this: bool,
    /// When it last pushed.
    pub last_seen: Timestamp,
    pub sessions: usize,
}

/// As of the last sync. It uses no network.
pub fn status(deja: &Deja) -> Result<Status> {
    let folder = Folder::of(&deja.env);
    let state = folder.require()?;
    let git = Git {
        unattended: true,
        progress: &Silent,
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
    let (gate, rules, local) = (Gate::new(deja)?, deja.archive.rules()?, Local::read(deja)?);
    let machines = survey.branches.iter().map(|(id, branch)| Machine {
        id: id.clone(),
        name: one_line(&branch.manifest.name, 60),
        this: *id == state.machine,
        last_seen: branch.manifest.time,
        sessions: session_keys(&branch.listing).len(),
    });
    let mut machines: Vec<_> = machines.collect();
    machines.sort_by_key(|machine| (!machine.this, std::cmp::Reverse(machine.last_seen)));
    let kept_out = local
        .projects
        .values()
        .filter(|project| !gate.admits_project(project));
    Ok(Status {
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
            || forget::is_pending(deja)?,
        kept_out: kept_out.map(|project| project.name.clone()).collect(),
        failure: state.failure,
    })
}

pub fn lasting_failure(env: &Env) -> Option<String> {
    let failure = match Folder::of(env).load() {
        Ok(state) => state?.failure?,
        Err(error) => return Some(format!("{error:#}")),
    };
    let lasts = !failure.offline || Timestamp::now().duration_since(failure.since) > LONG_OFFLINE;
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
    deja: &Deja,
    progress: &dyn Progress,
    work: impl FnOnce(&Folder, &State, &Transport, &Path) -> Result<T>,
) -> Result<T> {
    let folder = Folder::of(&deja.env);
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
    deja: &Deja,
    projects: &[ProjectId],
    progress: &dyn Progress,
    work: impl FnOnce(&[Repo]) -> T,
) -> Result<T> {
    as_new_machine(deja, progress, |folder, state, transport, temp| {
        let (refs, _) = transport.fetch(&transport.ask()?)?;
        let (key, nothing) = (folder.key(state)?, Archive::at(temp.join("empty")));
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
pub fn verify_remote(deja: &Deja, progress: &dyn Progress) -> Result<Verified> {
    as_new_machine(deja, progress, |folder, state, transport, temp| {
        verify(deja, folder, state, transport, temp)
    })
}

fn verify(
    deja: &Deja,
    folder: &Folder,
    state: &State,
    transport: &Transport,
    temp: &Path,
) -> Result<Verified> {
    let progress = transport.git.progress;
    let (refs, failed) = transport.fetch(&transport.ask()?)?;
    let (key, nothing) = (folder.key(state)?, Archive::at(temp.join("empty")));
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
            let stored = Stored::open(quarantine.repo(&listed.project)?, listed.tree);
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
        let name = one_line(&branch.manifest.name, 60);
        problems.extend(
            branch
                .problems
                .iter()
                .map(|problem| format!("in the branch of {name}: {problem}")),
        );
    }
    let outgoing = Local::read(deja)?.outgoing(
        &Gate::new(deja)?,
        &deja.archive.rules()?,
        &state.machine,
        &survey.branches,
    )?;
    if let unsent @ 1.. = session_keys(&outgoing).len() {
        problems.push(format!(
            "it lacks {} that this machine has; `deja sync` sends them",
            count(unsent, "session")
        ));
    }
    Ok(Verified {
        projects: projects.len(),
        sessions: sessions.len(),
        objects,
        problems,
        damaged: Vec::new(),
    })
}
