//! Repairs damaged repositories from the sync remote and from the agents' own files.

use std::collections::HashSet;

use anyhow::Result;

use crate::app::App;
use crate::archive::{RepairReport, Repo};
use crate::forget::{self, PurgeDepth};
use crate::model::ProjectId;
use crate::util::files;
use crate::util::progress::Progress;
use crate::{snapshot, sync};

/// Repairs the repositories of these projects. The sync remote is used too if there is one and it
/// can be reached.
pub fn repair_projects(
    app: &App,
    projects: &[ProjectId],
    progress: &dyn Progress,
) -> Result<RepairReport> {
    let repair = |remote_repos: &[Repo]| repair_with_donors(app, projects, remote_repos, progress);
    if sync::is_set_up(&app.env)? {
        match sync::with_remote_objects(app, projects, progress, repair) {
            Ok(result) => return result,
            Err(error) => progress.warn(&format!("repairing without the remote: {error:#}")),
        }
    }
    repair(&[])
}

/// Rebuilds each project from its own intact objects, the objects in `remote_repos`, and a fresh
/// read of its incomplete sessions from the agents' stores.
fn repair_with_donors(
    app: &App,
    projects: &[ProjectId],
    remote_repos: &[Repo],
    progress: &dyn Progress,
) -> Result<RepairReport> {
    let lock = app.lock(progress)?;
    let mut report = RepairReport::default();
    files::create_private_dir(&app.env.cache_dir())?;
    for id in projects {
        let scratch = app.archive.new_scratch_repo(&lock)?;
        let mut damaged = match app.archive.open_damaged_repo(&lock, id, remote_repos) {
            Ok(damaged) => damaged,
            Err(error) => {
                progress.warn(&format!("{error:#}"));
                continue;
            }
        };
        let incomplete = HashSet::from_iter(damaged.incomplete_sessions());
        let recaptured = snapshot::recapture_sessions(app, &lock, &incomplete, &scratch)?;
        damaged.donors.0.push(Repo::open(scratch.path())?);
        let RepairReport { repaired, lost } =
            app.archive.repair_repo(&lock, damaged, &recaptured)?;
        report.repaired.extend(repaired);
        report.lost.extend(lost);
    }
    app.archive.empty_trash(&lock)?;
    // A damaged project may have missed a forget or a scrub.
    let purge_report = forget::purge(app, &lock, PurgeDepth::Pending, progress)?;
    for message in purge_report.unpurged_projects.values() {
        progress.warn(message);
    }
    // The index is rebuilt, because it lacks whatever was unreadable when it was built.
    app.update_index(&lock, true, progress)?;
    Ok(report)
}
