//! Repairs damaged repositories from the sync remote and from the agents' own files.

use std::collections::HashSet;

use anyhow::Result;

use crate::app::Deja;
use crate::archive::{Mended, Repo};
use crate::model::ProjectId;
use crate::util::files;
use crate::util::progress::Progress;
use crate::{snapshot, sync};

pub fn repair(deja: &Deja, projects: &[ProjectId], progress: &dyn Progress) -> Result<Mended> {
    let with = |others: &[Repo]| mend(deja, projects, others, progress);
    if sync::is_set_up(&deja.env)? {
        match sync::with_remote_objects(deja, projects, progress, with) {
            Ok(mended) => return mended,
            Err(error) => progress.warn(&format!("repairing without the remote: {error:#}")),
        }
    }
    with(&[])
}

fn mend(
    deja: &Deja,
    projects: &[ProjectId],
    others: &[Repo],
    progress: &dyn Progress,
) -> Result<Mended> {
    let (lock, mut all) = (deja.lock(progress)?, Mended::default());
    files::create_private_dir(&deja.env.cache_dir())?;
    for id in projects {
        let scratch = deja.archive.scratch(&lock)?;
        let remains = deja.archive.remains(&lock, id, others);
        let Ok(mut remains) = remains.inspect_err(|error| progress.warn(&format!("{error:#}")))
        else {
            continue;
        };
        let incomplete = HashSet::from_iter(remains.incomplete());
        let afresh = snapshot::afresh(deja, &lock, &incomplete, &scratch)?;
        remains.donors.0.push(Repo::open(scratch.path())?);
        let Mended { repaired, lost } = deja.archive.mend(&lock, remains, &afresh)?;
        all.repaired.extend(repaired);
        all.lost.extend(lost);
    }
    deja.archive.empty_trash(&lock)?;
    // It lacks what could not be read when it was built.
    deja.update_index(&lock, true, progress)?;
    Ok(all)
}
