//! The steps of one snapshot: pick the sources that have changed, archive them in batches, and
//! remember what was read.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;

use super::batch::SnapshotBatch;
use super::link_forks::link_new_forks;
use super::memory_files::archive_memory_files;
use super::namesakes::separate_namesakes;
use super::problems::{FORMAT_DRIFT_ADVICE, drift_warnings};
use super::read_state::{ReadState, SourceState, source_id};
use super::reader_upgrade::{is_upgrade_pending, mark_upgraded};
use super::report::SnapshotReport;
use super::reread::{RereadScope, source_from_archive, sources_from_archive};
use super::scan::StoreScan;
use super::stale_copies::take_stale_copies;
use super::stand_ins::is_stand_in_for_reclaimed_log;
use crate::agents::{self, Extent, Source};
use crate::app::App;
use crate::archive::ArchiveLock;
use crate::model::{ProjectId, SessionKey};
use crate::util::allocator;
use crate::util::progress::Progress;

/// Work is committed after this many bytes of sources, so a first snapshot that is killed does not
/// start over. Each later batch is twice as large, up to the maximum, which keeps the packs few.
const FIRST_BATCH_BYTES: u64 = 128 << 20;
const MAX_BATCH_BYTES: u64 = 1 << 30;
/// Each source takes a few kilobytes of memory until its batch is committed.
const MAX_BATCH_SOURCES: usize = 4000;
/// Saving the read state rewrites all of it, so between batches it is saved only once the unsaved
/// sources reach this share. After a kill they are read again, which adds nothing to the archive.
const UNSAVED_PERCENT_BEFORE_SAVE: usize = 25;

/// Archives everything that has changed in the scanned sources. It does not update the index.
///
/// A source that cannot be read, or whose reader panics, is listed in the report's failures and
/// does not stop the others. The scan is left without its sources, to free their memory.
pub fn take_snapshot(
    app: &App,
    lock: &ArchiveLock,
    scan: &mut StoreScan,
    progress: &dyn Progress,
) -> Result<SnapshotReport> {
    // A faulty pattern is reported even if there is nothing new to apply it to.
    app.config.custom_redaction.rules()?;
    let mut state = ReadState::load(&app.env);
    state.set_privacy_hash(scan.privacy_hash);
    let broken_repos = state.catch_up_with_archive(&app.archive, &app.archive.tips()?);
    let mut report = SnapshotReport::default();
    report.failures.extend(scan.problems.iter().cloned());
    report.failures.extend(broken_repos.values().cloned());

    let mut sources = scan.list_sessions(&app.env, &mut report.failures)?;
    scan.sources = Vec::new();
    if scan.reread {
        state.sources.clear();
        state.memory_files.clear();
    }
    if app.archive.reclaim_folder().exists() {
        sources.retain(|source| {
            !state.has_changed(source) || !is_stand_in_for_reclaimed_log(app, source)
        });
    }
    separate_namesakes(app, lock, &state, &mut sources)?;
    let is_upgrading =
        scan.includes_all_sessions() && is_upgrade_pending(&app.env, scan.privacy_hash);
    if scan.reread || is_upgrading {
        let scope = if scan.reread {
            RereadScope::All
        } else {
            RereadScope::Outdated
        };
        let archived = sources_from_archive(app, &state, &sources, scope, &mut report.failures);
        for source in &archived {
            state.sources.remove(&source_id(source));
        }
        sources.extend(archived);
    }
    let queue = queue_changed_sources(&sources, &mut state);
    let queued_ids: Vec<u64> = queue.iter().copied().map(source_id).collect();
    progress.start("Archiving", queue.iter().map(|source| source.size).sum());
    let run = BatchRunner {
        app,
        lock,
        broken_repos: &broken_repos,
        progress,
    };
    let mut is_all_written = run.archive_sources(queue, &mut state, &mut report)?;
    if scan.includes_all_sessions() {
        let files = &scan.memory_files;
        is_all_written &=
            archive_memory_files(app, lock, files, &sources, &mut state, &mut report)?;
    }

    warn_about_drift(&state, &queued_ids, &mut report);
    let project_folders = state.projects.values().flat_map(|project| &project.paths);
    agents::cache_project_folders(&app.env, project_folders)?;
    if !scan.includes_all_sessions() {
        return Ok(report);
    }
    let is_new_scan = !scan.is_archived(&app.env, &app.archive.tips()?);
    if is_all_written && is_new_scan {
        let has_removed_sources = state.remove_sources_not_in(&sources);
        // Without a commit, there may have been no batch to save the state.
        if has_removed_sources || report.projects.is_empty() {
            state.save(&app.env)?;
        }
    }
    // The search for forks holds as much for each session as the state does.
    drop(state);
    allocator::release_freed_memory(sources.len());

    let mut has_forks = false;
    match link_new_forks(app, lock) {
        Ok(forks) => {
            has_forks = !forks.is_empty();
            is_all_written &= run.reread_forks(&forks, &sources, &mut report)?;
        }
        Err(error) => report
            .failures
            .push(format!("cannot link forks to their parents: {error:#}")),
    }
    if is_upgrading && is_all_written {
        mark_upgraded(&app.env, scan.privacy_hash)?;
    }
    if is_all_written && (is_new_scan || has_forks) {
        scan.mark_archived(&app.env, &app.archive.tips()?)?;
    }
    let session_count = sources.len();
    drop(sources);
    allocator::release_freed_memory(session_count);
    Ok(report)
}

/// What the batches of one snapshot have in common.
struct BatchRunner<'a> {
    app: &'a App,
    lock: &'a ArchiveLock,
    broken_repos: &'a BTreeMap<ProjectId, String>,
    progress: &'a dyn Progress,
}

impl BatchRunner<'_> {
    /// Archives the sources in batches. It returns false if a commit to a readable repository
    /// failed.
    fn archive_sources(
        &self,
        mut queue: Vec<&Source>,
        state: &mut ReadState,
        report: &mut SnapshotReport,
    ) -> Result<bool> {
        if queue.is_empty() {
            return Ok(true);
        }
        // The rules are read under the lock, so that no forget can happen before the commit.
        let rules = self.app.archive.removal_rules()?;
        let mut is_all_written = true;
        let (mut batch_bytes, mut unsaved_count) = (FIRST_BATCH_BYTES, 0);
        while !queue.is_empty() {
            let sources = take_batch(&mut queue, batch_bytes);
            unsaved_count += sources.len();
            let batch = SnapshotBatch {
                app: self.app,
                lock: self.lock,
                rules: &rules,
                broken_repos: self.broken_repos,
                state,
                report,
            };
            is_all_written &= batch.run(sources, self.progress)?;
            let is_save_due =
                unsaved_count * 100 >= state.sources.len() * UNSAVED_PERCENT_BEFORE_SAVE;
            if queue.is_empty() || is_save_due {
                state.save(&self.app.env)?;
                unsaved_count = 0;
            }
            batch_bytes = MAX_BATCH_BYTES.min(batch_bytes * 2);
        }
        Ok(is_all_written)
    }

    /// Reads the forks that were just linked again, since only their logs say which tokens are their
    /// own. A log that is gone is read from the archive.
    fn reread_forks(
        &self,
        forks: &[SessionKey],
        sources: &[Source],
        report: &mut SnapshotReport,
    ) -> Result<bool> {
        if forks.is_empty() {
            return Ok(true);
        }
        let (archive, state) = (&self.app.archive, &mut ReadState::load(&self.app.env));
        state.catch_up_with_archive(archive, &archive.tips()?);
        let forks: HashSet<_> = forks.iter().collect();
        let is_fork = |source: &&Source| forks.contains(&source.key());
        let mut fork_sources: Vec<_> = sources.iter().filter(is_fork).cloned().collect();
        let present: HashSet<_> = fork_sources.iter().map(Source::key).collect();
        for key in forks.into_iter().filter(|key| !present.contains(key)) {
            if let Some(copy) = state.sessions.get(key) {
                fork_sources.extend(source_from_archive(
                    self.app,
                    key,
                    &copy.project,
                    copy.tree,
                )?);
            }
        }
        // These sessions and their warnings have been reported already.
        let mut second_report = SnapshotReport::default();
        let queue = queue_changed_sources(&fork_sources, state);
        let is_all_written = self.archive_sources(queue, state, &mut second_report)?;
        report.failures.append(&mut second_report.failures);
        report.projects.append(&mut second_report.projects);
        Ok(is_all_written)
    }
}

/// Returns the sources that are new or have changed, in the order in which to read them. Stale
/// copies of a longer log are marked as read instead.
fn queue_changed_sources<'a>(sources: &'a [Source], state: &mut ReadState) -> Vec<&'a Source> {
    let mut queue: Vec<_> = sources
        .iter()
        .filter(|source| state.has_changed(source))
        .collect();
    for copy in take_stale_copies(&mut queue, sources) {
        state
            .sources
            .insert(source_id(copy), SourceState::skipped(copy));
    }
    let session_of = |source: &'a Source| (source.agent.id(), source.id.as_str());
    let mut copy_counts = HashMap::<_, u32>::new();
    for &source in &queue {
        *copy_counts.entry(session_of(source)).or_default() += 1;
    }
    // Shallower paths come first, so a session is archived before its subagents, which go to the
    // same repository. Of two copies of one session, the longer comes last. The others go by their
    // paths, so that a batch commits to few repositories.
    queue.sort_by_cached_key(|&source| {
        // A session that is embedded in another's log counts as deeper.
        let is_extracted = source.extent == Extent::Extracted;
        let path = (copy_counts[&session_of(source)] == 1).then_some(source.log.as_os_str());
        let depth = source.log.components().count();
        (depth, is_extracted, path, source.size)
    });
    queue
}

/// Takes about `max_bytes` of sources from the queue. A second source of the same session stays for
/// a later batch, in which it is merged with the first.
fn take_batch<'a>(queue: &mut Vec<&'a Source>, max_bytes: u64) -> Vec<&'a Source> {
    let mut keys = HashSet::new();
    let mut bytes = 0;
    let try_add = |source: &mut &Source| {
        let has_room = bytes < max_bytes && keys.len() < MAX_BATCH_SOURCES;
        let is_added = has_room && keys.insert(source.key());
        if is_added {
            bytes += source.size;
        }
        is_added
    };
    queue.extract_if(.., try_add).collect()
}

/// Warns about format drift, but only for agents with a drifted source among those that this
/// snapshot read.
fn warn_about_drift(state: &ReadState, read_source_ids: &[u64], report: &mut SnapshotReport) {
    let drifted_agents: HashSet<&str> = read_source_ids
        .iter()
        .filter_map(|id| state.sources.get(id))
        .filter(|source| source.drift.is_some())
        .map(|source| source.key.agent.as_str())
        .collect();
    if drifted_agents.is_empty() {
        return;
    }
    for (agent, warning) in drift_warnings(state.sources.values()) {
        if drifted_agents.contains(agent) {
            report
                .warnings
                .push(format!("{warning}; {FORMAT_DRIFT_ADVICE}"));
        }
    }
}
