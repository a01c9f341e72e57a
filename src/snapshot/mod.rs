//! `deja snapshot`: from the agents' stores into the archive.

mod batch;
mod capture;
mod checkpoint;
mod copies;
mod document;
mod drift;
mod facts;
mod feed;
mod input;
mod listing;
mod log;
mod merge;
mod native;
mod reread;
mod resumed;
mod scan;
mod state;
mod turns;
pub mod unattended;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::Result;
use serde::Serialize;

use capture::Capturer;
pub use feed::{ImportedSession, SessionImporter};
pub use scan::StoreScan;
use state::{ReadState, SourceState, source_id};

use crate::agents::{self, Extent, Source};
use crate::app::App;
use crate::archive::{ArchiveLock, ObjectSpool, Oid, RemovalRules, Repo};
use crate::model::{ProjectId, SessionKey};
use crate::util::env::Env;
use crate::util::progress::Progress;

/// Work is committed after this much, so a first snapshot that is killed does not start over.
/// Each batch is twice as large as the last, up to a limit, which keeps packs few.
const FIRST_BATCH_BYTES: u64 = 128 << 20;
const MAX_BATCH_BYTES: u64 = 1 << 30;
const MAX_BATCH_SOURCES: usize = 25_000;

pub const FORMAT_DRIFT_ADVICE: &str =
    "their records are archived, so upgrade deja and run `deja snapshot --reread`";

#[derive(Default, Serialize)]
pub struct SnapshotReport {
    pub new_sessions: usize,
    pub updated_sessions: usize,
    pub new_turns: usize,
    pub projects: BTreeSet<ProjectId>,
    /// Sessions kept out by an exclusion or a tombstone.
    pub excluded: usize,
    /// Parts of sources that were skipped. Reading them again would not help.
    pub warnings: Vec<String>,
    /// Sources and repositories that could not be used at all. The next snapshot tries again.
    pub failures: Vec<String>,
    /// It met a new fork of a forgotten session, which needs a tombstone of its own.
    #[serde(skip)]
    pub has_new_detached_fork: bool,
}

pub fn take_snapshot(
    deja: &App,
    lock: &ArchiveLock,
    scan: &StoreScan,
    progress: &dyn Progress,
) -> Result<SnapshotReport> {
    let mut state = ReadState::load(&deja.env);
    state.set_privacy_hash(scan.privacy_hash);
    let tips = deja.archive.tips()?;
    let broken = state.catch_up_with_archive(&deja.archive, &tips);
    let mut report = SnapshotReport::default();
    report
        .failures
        .extend(scan.problems.iter().chain(broken.values()).cloned());

    let mut sources = scan.list_sessions(&deja.env, &mut report.failures)?;
    if scan.reread {
        state.sources.clear();
        sources.extend(reread::sources_from_archive(
            deja,
            &state,
            &sources,
            &mut report.failures,
        ));
    }
    let is_new = |s: &&Source| {
        state
            .sources
            .get(&source_id(s))
            .is_none_or(|r| r.stamp != s.stamp)
    };
    let mut waiting: Vec<&Source> = sources.iter().filter(is_new).collect();
    for copy in copies::take_stale_copies(&mut waiting, &sources) {
        state
            .sources
            .insert(source_id(copy), SourceState::skipped(copy));
    }
    progress.start("Archiving", waiting.iter().map(|source| source.size).sum());
    // Sessions before their sub-agents, which are kept in the same repository; and of two copies
    // of one session, the longer last.
    waiting.sort_by_cached_key(|source| (source.log.components().count(), source.size));
    // Read under the lock, so that a forget cannot come between.
    let rules = if waiting.is_empty() {
        RemovalRules::default()
    } else {
        deja.archive.removal_rules()?
    };
    let read_now: Vec<u64> = waiting.iter().copied().map(source_id).collect();
    let (mut all_written, mut limit) = (true, FIRST_BATCH_BYTES);
    while !waiting.is_empty() {
        let sources = take_batch(&mut waiting, limit);
        limit = MAX_BATCH_BYTES.min(limit * 2);
        let batch = batch::SnapshotBatch {
            deja,
            lock,
            rules: &rules,
            broken: &broken,
            state: &mut state,
            report: &mut report,
        };
        all_written &= batch.run(sources, progress)?;
        state.save(&deja.env)?;
    }
    let read_now = read_now.iter().filter_map(|id| state.sources.get(id));
    let drifted = read_now.filter(|read| read.drift.is_some());
    let drifted: HashSet<_> = drifted.map(|read| read.key.agent.as_str()).collect();
    if !drifted.is_empty() {
        let warnings = drift::drift_warnings(state.sources.values()).into_iter();
        let news = warnings.filter(|(agent, _)| drifted.contains(agent));
        report
            .warnings
            .extend(news.map(|(_, warning)| format!("{warning}; {FORMAT_DRIFT_ADVICE}")));
    }
    let folders = state.projects.values().flat_map(|project| &project.paths);
    agents::cache_project_folders(&deja.env, folders)?;
    let tips = deja.archive.tips()?;
    if all_written && scan.includes_all_sessions() && !scan.is_archived(&deja.env, &tips) {
        let present: HashSet<u64> = sources.iter().map(source_id).collect();
        let known = state.sources.len();
        state.sources.retain(|id, _| present.contains(id));
        if state.sources.len() < known || report.projects.is_empty() {
            state.save(&deja.env)?;
        }
        scan.mark_archived(&deja.env, &tips)?;
    }
    Ok(report)
}

/// A second source of one session waits for the next batch, to be merged with the first.
fn take_batch<'a>(waiting: &mut Vec<&'a Source>, limit: u64) -> Vec<&'a Source> {
    let (mut keys, mut bytes) = (HashSet::new(), 0);
    let fits = |source: &mut &Source| {
        let fits = bytes < limit && keys.len() < MAX_BATCH_SOURCES && keys.insert(source.key());
        bytes += if fits { source.size } else { 0 };
        fits
    };
    waiting.extract_if(.., fits).collect()
}

/// How many messages a log gives under each turn's key. Nothing is archived.
pub fn count_messages_by_turn(
    deja: &App,
    lock: &ArchiveLock,
    file: Source,
    id: &str,
) -> Result<BTreeMap<String, usize>> {
    let members = if file.extent == Extent::Unlisted {
        file.harness.format.list_sessions(&file)?
    } else {
        Vec::new()
    };
    let source = &members
        .iter()
        .find(|member| member.id == id)
        .map_or(file.clone(), |member| file.for_listed_session(member));
    let spool = deja.archive.new_spool(lock)?;
    with_standalone_capturer(deja, &spool, |capturer| Ok(capturer.outline(source)?.all))
}

/// Reads the sources of these sessions as if for the first time, into a repository of their own.
pub fn recapture_sessions(
    deja: &App,
    lock: &ArchiveLock,
    keys: &HashSet<SessionKey>,
    into: &Repo,
) -> Result<HashMap<SessionKey, Oid>> {
    let mut sources = StoreScan::new(deja).list_sessions(&deja.env, &mut Vec::new())?;
    sources.retain(|source| keys.contains(&source.key()));
    sources.sort_by_key(|source| source.size);
    let spool = deja.archive.new_spool(lock)?;
    let (mut trees, mut objects) = (HashMap::new(), spool.new_staging());
    with_standalone_capturer(deja, &spool, |capturer| {
        // One that cannot be read just has nothing to give.
        let read = sources
            .iter()
            .filter_map(|source| capturer.capture(source, None, None).ok());
        for version in read.filter_map(|captured| captured.version) {
            trees.insert(version.session.key(), version.tree);
            objects.append(version.objects);
        }
        Ok(())
    })?;
    objects.write_missing_as_pack(into)?;
    Ok(trees)
}

/// Reading outside a snapshot.
fn with_standalone_capturer<'s, T>(
    deja: &App,
    spool: &'s ObjectSpool,
    read: impl FnOnce(&Capturer<'_, 's>) -> Result<T>,
) -> Result<T> {
    let rules = deja.archive.removal_rules()?;
    read(&Capturer {
        config: &deja.config,
        redactor: &deja.config.redactor(&rules.scrubs),
        spool,
        machine: &deja.machine_name(),
        home: &deja.env.home,
        rules: &rules,
        continued: &Default::default(),
    })
}

/// Takes the titles and prompts of purged sessions out of the read state.
pub fn purge_read_state(deja: &App, _: &ArchiveLock, scrubbed: bool) -> Result<()> {
    let mut state = ReadState::load(&deja.env);
    state.catch_up_with_archive(&deja.archive, &deja.archive.tips()?);
    for read in state.sources.values_mut().filter(|_| scrubbed) {
        read.checkpoint = None;
    }
    state.save(&deja.env)
}

/// What was wrong with the sources when each was last read, and which stores have drifted.
pub fn known_problems(env: &Env) -> (Vec<String>, Vec<String>) {
    let reads = ReadState::load(env).sources;
    let drifted = drift::drift_warnings(reads.values())
        .into_values()
        .collect();
    let mut problems: Vec<_> = reads.into_values().flat_map(|read| read.problems).collect();
    problems.sort();
    (problems, drifted)
}
