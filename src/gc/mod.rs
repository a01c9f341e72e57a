//! `deja gc`, which makes the archive as small as it can be without changing what it holds.
//!
//! It first commits a compacted version of each finished session, then points the caches at those
//! versions, and only then deletes the old ones. It can be killed at any point.

use std::collections::HashMap;
use std::num::NonZero;

use anyhow::{Context, Result};
use rayon::prelude::*;

use crate::app::App;
use crate::archive::{ArchiveLock, CompactedCopy, RepackMode};
use crate::model::ProjectId;
use crate::util::allocator;
use crate::util::progress::{Progress, SilentProgress};
use crate::{snapshot, vectors};

/// Each thread that compresses takes about 40 MB.
const MAX_THREADS: usize = 4;
/// Updating the index takes a few kilobytes for each compacted session, so it is done once this many
/// are waiting.
const MAX_SESSIONS_PER_CACHE_UPDATE: usize = 25_000;
const CACHE_UPDATE_FAILED: &str =
    "nothing is lost, but the space is freed only when `deja gc` finishes";

/// What a run of gc did.
#[derive(Default)]
pub struct GcReport {
    pub compacted: Vec<CompactedCopy>,
    /// The reason for each project that could not be finished.
    pub failures: Vec<anyhow::Error>,
}

/// Compacts and repacks the projects. One that fails does not hold up the others.
pub fn collect_garbage(
    app: &App,
    projects: &[ProjectId],
    progress: &dyn Progress,
) -> Result<GcReport> {
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(cores.min(MAX_THREADS));
    let pool = pool.build()?;
    let mut report = GcReport::default();
    let mut compacted_projects = Vec::new();
    let mut count_in_caches = 0;
    let sizes = Vec::from_iter(projects.iter().map(|id| app.archive.project_size(id)));
    progress.start("Shrinking", sizes.iter().sum());
    for (id, size) in projects.iter().zip(sizes) {
        let mut share = ProgressShare {
            progress,
            remaining: size,
        };
        match pool.install(|| compact_project(app, id, &mut report.compacted, &mut share)) {
            Ok(History::Droppable) => compacted_projects.push(id),
            Ok(History::Kept) => {}
            Err(error) => report.add_failure(app, id, error),
        }
        share.advance_by_one_of(1);
        let waiting = &report.compacted[count_in_caches..];
        if waiting.len() >= MAX_SESSIONS_PER_CACHE_UPDATE {
            let lock = app.lock(progress)?;
            update_caches(app, &lock, waiting, &SilentProgress).context(CACHE_UPDATE_FAILED)?;
            count_in_caches += waiting.len();
        }
    }

    let lock = app.lock(progress)?;
    update_caches(app, &lock, &report.compacted[count_in_caches..], progress)
        .context(CACHE_UPDATE_FAILED)?;
    progress.start("Repacking", compacted_projects.len() as u64);
    let repack = |id| {
        let error = app.archive.drop_history(&lock, id).err();
        progress.advance(1);
        Some((id, error?))
    };
    let repack_all = || compacted_projects.into_par_iter().filter_map(repack);
    for (id, error) in pool.install(|| repack_all().collect::<Vec<_>>()) {
        report.add_failure(app, id, error);
    }
    Ok(report)
}

impl GcReport {
    fn add_failure(&mut self, app: &App, id: &ProjectId, error: anyhow::Error) {
        let context = format!("cannot repack {}", app.archive.repo_path(id).display());
        self.failures.push(error.context(context));
    }
}

/// One project's part of the progress bar.
struct ProgressShare<'a> {
    progress: &'a dyn Progress,
    remaining: u64,
}

impl ProgressShare<'_> {
    fn advance_by_one_of(&mut self, remaining_steps: usize) {
        let amount = self.remaining / remaining_steps as u64;
        self.remaining -= amount;
        self.progress.advance(amount);
    }
}

/// What becomes of a repository's older commits.
enum History {
    Droppable,
    Kept,
}

/// Compacts a project's finished sessions, and adds them to `compacted`. The lock is free while they
/// are compressed, so that snapshots and syncs go on.
fn compact_project(
    app: &App,
    id: &ProjectId,
    compacted: &mut Vec<CompactedCopy>,
    share: &mut ProgressShare,
) -> Result<History> {
    let progress = share.progress;
    let (archive, lock) = (&app.archive, app.lock(progress)?);
    // Another process may have forgotten the whole project by now.
    if !archive.repo_path(id).exists() {
        return Ok(History::Kept);
    }
    if let Some(name) = archive.open_repo(id)?.find_other_ref()? {
        let path = archive.repo_path(id);
        progress.warn(&format!(
            "{} is not compacted, because {name} needs its older commits; delete that ref to save more space",
            path.display()
        ));
        archive.repack(&lock, id, RepackMode::All)?;
        return Ok(History::Kept);
    }
    let (plan, spool) = (
        archive.plan_compaction(&lock, id)?,
        archive.new_spool(&lock)?,
    );
    drop(lock);
    let batches = Vec::from_iter(plan.batches());
    for (number, copies) in batches.iter().enumerate() {
        let batch = archive.compact_copies(&plan, copies, &spool)?;
        if !batch.is_empty() {
            compacted.extend(archive.commit_compacted(&app.lock(progress)?, batch, &spool)?);
        }
        share.advance_by_one_of(batches.len() - number);
    }
    Ok(History::Droppable)
}

/// Makes the caches name the latest version of every session, so that nothing is read, indexed or
/// embedded again, and no search looks for a version that is about to be deleted.
fn update_caches(
    app: &App,
    lock: &ArchiveLock,
    compacted: &[CompactedCopy],
    progress: &dyn Progress,
) -> Result<()> {
    if !compacted.is_empty() {
        let trees = compacted.iter().map(|copy| (copy.old_tree, copy.new_tree));
        let new_trees = HashMap::from_iter(trees);
        // These two only save work, which is otherwise done when it is next needed.
        let _ = snapshot::follow_compaction(app, lock, &new_trees);
        let _ = vectors::follow_compaction(app, &new_trees);
    }
    allocator::release_freed_memory(compacted.len());
    if app.index_dir().exists() {
        app.update_index(lock, false, progress)?;
    }
    allocator::release_freed_memory(compacted.len());
    Ok(())
}
