//! Repairs damaged repositories from the sync remote and from the agents' own files.

use std::collections::HashSet;

use anyhow::Result;

use crate::app::App;
use crate::archive::{RepairReport, Repo};
use crate::model::ProjectId;
use crate::util::files;
use crate::util::progress::Progress;
use crate::{snapshot, sync};

pub fn repair_projects(
    deja: &App,
    projects: &[ProjectId],
    progress: &dyn Progress,
) -> Result<RepairReport> {
    let with = |others: &[Repo]| repair_with_donors(deja, projects, others, progress);
    if sync::is_set_up(&deja.env)? {
        match sync::with_remote_objects(deja, projects, progress, with) {
            Ok(mended) => return mended,
            Err(error) => progress.warn(&format!("repairing without the remote: {error:#}")),
        }
    }
    with(&[])
}

fn repair_with_donors(
    deja: &App,
    projects: &[ProjectId],
    others: &[Repo],
    progress: &dyn Progress,
) -> Result<RepairReport> {
    let (lock, mut all) = (deja.lock(progress)?, RepairReport::default());
    files::create_private_dir(&deja.env.cache_dir())?;
    for id in projects {
        let scratch = deja.archive.new_scratch_repo(&lock)?;
        let remains = deja.archive.open_damaged_repo(&lock, id, others);
        let Ok(mut remains) = remains.inspect_err(|error| progress.warn(&format!("{error:#}")))
        else {
            continue;
        };
        let incomplete = HashSet::from_iter(remains.incomplete_sessions());
        let afresh = snapshot::recapture_sessions(deja, &lock, &incomplete, &scratch)?;
        remains.donors.0.push(Repo::open(scratch.path())?);
        let RepairReport { repaired, lost } = deja.archive.repair_repo(&lock, remains, &afresh)?;
        all.repaired.extend(repaired);
        all.lost.extend(lost);
    }
    deja.archive.empty_trash(&lock)?;
    // It lacks what could not be read when it was built.
    deja.update_index(&lock, true, progress)?;
    Ok(all)
}
