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
pub use feed::{Fed, Feeder};
pub use scan::Scan;
use state::{Read, State, source_id};

use crate::agents::{self, Extent, Source};
use crate::app::Deja;
use crate::archive::{Lock, Oid, Repo, Rules, Spool};
use crate::model::{ProjectId, SessionKey};
use crate::util::env::Env;
use crate::util::progress::Progress;

/// Work is committed after this much, so a first snapshot that is killed does not start over.
/// Each batch is twice as large as the last, up to a limit, which keeps packs few.
const FIRST_BATCH: u64 = 128 << 20;
const LARGEST_BATCH: u64 = 1 << 30;
const BATCH_SOURCES: usize = 25_000;

pub const AFTER_DRIFT: &str =
    "their records are archived, so upgrade deja and run `deja snapshot --reread`";

#[derive(Default, Serialize)]
pub struct Report {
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
    pub severed: bool,
}

pub fn run(deja: &Deja, lock: &Lock, scan: &Scan, progress: &dyn Progress) -> Result<Report> {
    let mut state = State::load(&deja.env);
    state.set_privacy(scan.privacy);
    let tips = deja.archive.tips()?;
    let broken = state.follow(&deja.archive, &tips);
    let mut report = Report::default();
    report
        .failures
        .extend(scan.problems.iter().chain(broken.values()).cloned());

    let mut sources = scan.sessions(&deja.env, &mut report.failures)?;
    if scan.reread {
        state.sources.clear();
        sources.extend(reread::kept_sources(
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
    for copy in copies::take_stale(&mut waiting, &sources) {
        state.sources.insert(source_id(copy), Read::skipped(copy));
    }
    progress.start("Archiving", waiting.iter().map(|source| source.size).sum());
    // Sessions before their sub-agents, which are kept in the same repository; and of two copies
    // of one session, the longer last.
    waiting.sort_by_cached_key(|source| (source.log.components().count(), source.size));
    // Read under the lock, so that a forget cannot come between.
    let rules = if waiting.is_empty() {
        Rules::default()
    } else {
        deja.archive.rules()?
    };
    let read_now: Vec<u64> = waiting.iter().copied().map(source_id).collect();
    let (mut all_written, mut limit) = (true, FIRST_BATCH);
    while !waiting.is_empty() {
        let sources = take_batch(&mut waiting, limit);
        limit = LARGEST_BATCH.min(limit * 2);
        let batch = batch::Batch {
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
    let drifted: HashSet<_> = drifted.map(|read| read.key.harness.as_str()).collect();
    if !drifted.is_empty() {
        let warnings = drift::warnings(state.sources.values()).into_iter();
        let news = warnings.filter(|(agent, _)| drifted.contains(agent));
        report
            .warnings
            .extend(news.map(|(_, warning)| format!("{warning}; {AFTER_DRIFT}")));
    }
    let folders = state.projects.values().flat_map(|project| &project.paths);
    agents::remember_folders(&deja.env, folders)?;
    let tips = deja.archive.tips()?;
    if all_written && scan.is_whole() && !scan.is_done(&deja.env, &tips) {
        let present: HashSet<u64> = sources.iter().map(source_id).collect();
        let known = state.sources.len();
        state.sources.retain(|id, _| present.contains(id));
        if state.sources.len() < known || report.projects.is_empty() {
            state.save(&deja.env)?;
        }
        scan.mark_done(&deja.env, &tips)?;
    }
    Ok(report)
}

/// A second source of one session waits for the next batch, to be merged with the first.
fn take_batch<'a>(waiting: &mut Vec<&'a Source>, limit: u64) -> Vec<&'a Source> {
    let (mut keys, mut bytes) = (HashSet::new(), 0);
    let fits = |source: &mut &Source| {
        let fits = bytes < limit && keys.len() < BATCH_SOURCES && keys.insert(source.key());
        bytes += if fits { source.size } else { 0 };
        fits
    };
    waiting.extract_if(.., fits).collect()
}

/// How many messages a log gives under each turn's key. Nothing is archived.
pub fn outline(
    deja: &Deja,
    lock: &Lock,
    file: Source,
    id: &str,
) -> Result<BTreeMap<String, usize>> {
    let members = if file.extent == Extent::Unlisted {
        file.harness.format.list(&file)?
    } else {
        Vec::new()
    };
    let source = &members
        .iter()
        .find(|member| member.id == id)
        .map_or(file.clone(), |member| file.member(member));
    let spool = deja.archive.spool(lock)?;
    alone(deja, &spool, |capturer| Ok(capturer.outline(source)?.all))
}

/// Reads the sources of these sessions as if for the first time, into a repository of their own.
pub fn afresh(
    deja: &Deja,
    lock: &Lock,
    keys: &HashSet<SessionKey>,
    into: &Repo,
) -> Result<HashMap<SessionKey, Oid>> {
    let mut sources = Scan::new(deja).sessions(&deja.env, &mut Vec::new())?;
    sources.retain(|source| keys.contains(&source.key()));
    sources.sort_by_key(|source| source.size);
    let spool = deja.archive.spool(lock)?;
    let (mut trees, mut objects) = (HashMap::new(), spool.objects());
    alone(deja, &spool, |capturer| {
        // One that cannot be read just has nothing to give.
        let read = sources
            .iter()
            .filter_map(|source| capturer.capture(source, None, None).ok());
        for version in read.filter_map(|captured| captured.version) {
            trees.insert(version.session.key(), version.tree);
            objects.absorb(version.objects);
        }
        Ok(())
    })?;
    objects.write_pack(into)?;
    Ok(trees)
}

/// Reading outside a snapshot.
fn alone<'s, T>(
    deja: &Deja,
    spool: &'s Spool,
    read: impl FnOnce(&Capturer<'_, 's>) -> Result<T>,
) -> Result<T> {
    let rules = deja.archive.rules()?;
    read(&Capturer {
        config: &deja.config,
        redactor: &deja.config.redactor(&rules.scrubs),
        spool,
        machine: &deja.machine(),
        home: &deja.env.home,
        rules: &rules,
        continued: &Default::default(),
    })
}

/// Takes the titles and prompts of purged sessions out of the read state.
pub fn after_purge(deja: &Deja, _: &Lock, scrubbed: bool) -> Result<()> {
    let mut state = State::load(&deja.env);
    state.follow(&deja.archive, &deja.archive.tips()?);
    for read in state.sources.values_mut().filter(|_| scrubbed) {
        read.checkpoint = None;
    }
    state.save(&deja.env)
}

/// What was wrong with the sources when each was last read, and which stores have drifted.
pub fn known_problems(env: &Env) -> (Vec<String>, Vec<String>) {
    let reads = State::load(env).sources;
    let drifted = drift::warnings(reads.values()).into_values().collect();
    let mut problems: Vec<_> = reads.into_values().flat_map(|read| read.problems).collect();
    problems.sort();
    (problems, drifted)
}
