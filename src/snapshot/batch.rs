//! Reads a batch of sources on all cores, and makes one commit in each project that changed.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::io::ErrorKind;

use anyhow::{Context, Result, bail};
use rayon::prelude::*;

use super::SnapshotReport;
use super::capture::{CaptureResult, Capturer, SessionVersion};
use super::state::{ReadState, SourceState, source_id};
use crate::agents::Source;
use crate::app::App;
use crate::archive::{ArchiveLock, ObjectSpool, Oid, RemovalRules, StoredSession, TombstoneState};
use crate::model::{ProjectId, SessionKey, SessionKind};
use crate::project::ProjectIdentity;
use crate::util::progress::Progress;
use crate::util::text::{self, pluralize};

pub const UNREAD_PREFIX: &str = "unread-";

pub struct SnapshotBatch<'a> {
    pub deja: &'a App,
    pub lock: &'a ArchiveLock,
    pub rules: &'a RemovalRules,
    pub broken: &'a BTreeMap<ProjectId, String>,
    pub state: &'a mut ReadState,
    pub report: &'a mut SnapshotReport,
}

/// A session that waits for its commit, and what to remember of its source once it has it.
struct PendingSession<'s> {
    version: SessionVersion<'s>,
    source: u64,
    read: SourceState,
    is_new: bool,
}

impl SnapshotBatch<'_> {
    /// Returns whether all that could be read was also written.
    pub fn run(mut self, mut sources: Vec<&Source>, progress: &dyn Progress) -> Result<bool> {
        let App {
            env,
            config,
            archive,
            ..
        } = self.deja;
        let (spool, redactor) = (
            archive.new_spool(self.lock)?,
            config.redactor(&self.rules.scrubs),
        );
        let capturer = Capturer {
            config,
            redactor: &redactor,
            spool: &spool,
            machine: &self.deja.machine_name(),
            home: &env.home,
            rules: self.rules,
            continued: &self.state.original_ids.clone(),
        };
        // The largest first, so that no core is left alone with one at the end.
        sources.sort_by_key(|source| Reverse(source.size));
        let (state, deja) = (&*self.state, self.deja);
        let capture = |source| {
            let captured = capture(deja, state, &capturer, source);
            progress.advance(source.size);
            (source, captured)
        };
        let captured: Vec<_> = sources.into_iter().par_bridge().map(capture).collect();

        let mut pending = Vec::new();
        for (source, captured) in captured {
            match captured {
                Ok(captured) => pending.extend(self.sort_out(source, captured)),
                Err(error) if is_out_of_space(&error) => return Err(error),
                // The agent deleted it a moment ago.
                Err(_)
                    if source.archived_records.is_none()
                        && !source.log.try_exists().unwrap_or(true) => {}
                Err(error) => self.report.failures.push(format!("{error:#}")),
            }
        }
        let by_project = self.place(pending);
        Ok(self.commit(by_project, &spool))
    }

    /// Notes a source that needs no commit, and returns one that does.
    fn sort_out<'s>(
        &mut self,
        source: &Source,
        captured: Option<CaptureResult<'s>>,
    ) -> Option<PendingSession<'s>> {
        let excluded = captured.is_none();
        let CaptureResult {
            version,
            checkpoint,
            problems,
            severed,
            drift,
            look_again,
            ..
        } = captured.unwrap_or_default();
        let (id, mut key) = (source_id(source), source.key());
        if version.as_ref().is_some_and(|version| version.is_unread) {
            key = unread_key(source);
            self.state
                .original_ids
                .insert(key.clone(), source.id.clone());
        }
        let known = self
            .state
            .sources
            .get(&id)
            .map_or(&[][..], |read| &read.problems);
        self.report
            .warnings
            .extend(problems.iter().filter(|p| !known.contains(p)).cloned());
        self.report.excluded += usize::from(excluded);

        let archived = self.state.sessions.get(&key).map(|(_, tree)| *tree);
        self.report.has_new_detached_fork |= severed && archived.is_none();
        let read = SourceState {
            key,
            stamp: if look_again {
                !source.stamp
            } else {
                source.stamp
            },
            is_excluded: excluded || severed,
            checkpoint: checkpoint.map(Box::new),
            problems,
            drift: drift.map(|drift| (drift, source.log.display().to_string())),
        };
        let Some(version) = version.filter(|version| Some(version.tree) != archived) else {
            self.state.sources.insert(id, read);
            return None;
        };
        Some(PendingSession {
            version,
            source: id,
            read,
            is_new: archived.is_none(),
        })
    }

    fn place<'s>(
        &mut self,
        mut pending: Vec<PendingSession<'s>>,
    ) -> BTreeMap<ProjectId, Vec<PendingSession<'s>>> {
        let App {
            env,
            exclusions: privacy,
            ..
        } = self.deja;
        let order = |p: &PendingSession| {
            let session = &p.version.session;
            let directory = session.directories.first().cloned();
            // A checkout comes before its sub-folders, whose only clue may be that they are below it.
            (
                session.kind == SessionKind::Subagent,
                directory,
                session.branches.is_empty(),
                p.read.key.clone(),
            )
        };
        pending.sort_by_cached_key(order);
        let mut by_directory = HashMap::new();
        let mut placed: HashMap<SessionKey, Option<ProjectId>> = HashMap::new();
        let mut by_project: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for mut next in pending {
            let session = &next.version.session;
            let known = |key: &SessionKey| {
                let archived = self.state.sessions.get(key).map(|(id, _)| Some(id.clone()));
                archived.or_else(|| placed.get(key).cloned())
            };
            let starter = session
                .subagent_parent_id()
                .map(|id| SessionKey::new(&session.agent, id));
            let project = known(&next.read.key).or_else(|| known(&starter?));
            let project = project.unwrap_or_else(|| {
                let directory = session.directories.first().cloned().unwrap_or_default();
                let assign = |directory: &String| {
                    let clues =
                        ProjectIdentity::of_directory(env, directory, !session.branches.is_empty());
                    (!privacy.is_name_or_path_excluded(&clues.path))
                        .then(|| clues.find_or_create_project(&mut self.state.projects))
                };
                by_directory
                    .entry(directory)
                    .or_insert_with_key(assign)
                    .clone()
            });
            let project =
                project.filter(|id| !self.deja.is_project_excluded(&self.state.projects[id]));
            placed.insert(next.read.key.clone(), project.clone());
            match project {
                Some(project) => by_project.entry(project).or_default().push(next),
                None => {
                    (next.read.is_excluded, next.read.checkpoint) = (true, None);
                    self.state.sources.insert(next.source, next.read);
                    self.report.excluded += 1;
                }
            }
        }
        by_project
    }

    fn commit<'s>(
        &mut self,
        by_project: BTreeMap<ProjectId, Vec<PendingSession<'s>>>,
        spool: &'s ObjectSpool,
    ) -> bool {
        let (state, archive, lock, broken) =
            (&*self.state, &self.deja.archive, self.lock, self.broken);
        let commit = |(id, mut pending): (ProjectId, Vec<PendingSession<'s>>)| {
            let mut write = || -> Result<Oid> {
                if broken.contains_key(&id) {
                    bail!("{} of {id} must wait", pluralize(pending.len(), "session"));
                }
                let mut objects = spool.new_staging();
                let mut trees = Vec::new();
                for PendingSession { version, read, .. } in &mut pending {
                    objects.append(std::mem::replace(&mut version.objects, spool.new_staging()));
                    trees.push((state.location_of(&read.key), version.tree));
                }
                archive.commit_sessions(
                    lock,
                    &state.projects[&id],
                    &trees,
                    objects,
                    &message(&pending),
                )
            };
            let tip = write();
            (id, pending, tip)
        };
        let committed: Vec<_> = by_project.into_par_iter().map(commit).collect();

        let mut all_written = true;
        for (id, pending, tip) in committed {
            match tip {
                Ok(tip) => self.remember(id, tip, pending),
                Err(error) => {
                    all_written &= broken.contains_key(&id);
                    self.report.failures.push(format!("{error:#}"));
                }
            }
        }
        all_written
    }

    fn remember(&mut self, id: ProjectId, tip: Oid, committed: Vec<PendingSession>) {
        for PendingSession {
            version,
            source,
            read,
            is_new,
        } in committed
        {
            self.report.new_turns += version.new_turns;
            self.report.new_sessions += usize::from(is_new && !version.is_unread);
            self.report.updated_sessions += usize::from(!is_new && !version.is_unread);
            self.state
                .sessions
                .insert(read.key.clone(), (id.clone(), version.tree));
            self.state.sources.insert(source, read);
        }
        self.state.tips.insert(id.clone(), tip);
        self.report.projects.insert(id);
    }
}

/// None if the user has asked to keep this session out.
fn capture<'s>(
    deja: &App,
    state: &ReadState,
    capturer: &Capturer<'_, 's>,
    source: &Source,
) -> Result<Option<CaptureResult<'s>>> {
    let key = source.key();
    if deja.exclusions.is_forgotten_by_deja_vu(&key, None) || capturer.rules.is_forgotten(&key) {
        return Ok(None);
    }
    let open = |key: &SessionKey| {
        let place = state.sessions.get(key);
        let stored = place.map(|(id, tree)| Ok((deja.archive.open_session(id, *tree)?, *tree)));
        stored.transpose() as Result<Option<(StoredSession, Oid)>>
    };
    let run = || {
        let (read, archived) = (state.sources.get(&source_id(source)), open(&key)?);
        let checkpoint = read.and_then(|read| read.checkpoint.as_deref());
        let captured =
            capturer.capture(source, archived.as_ref().map(|(s, t)| (s, *t)), checkpoint)?;
        let is_unread = captured.version.is_none() && captured.drift.is_some();
        if !is_unread || !deja.config.archive_native_records || source.archived_records.is_some() {
            return Ok(captured);
        }
        let archived = open(&unread_key(source))?;
        let mut records = capturer.records(source, archived.as_ref().map(|(s, t)| (s, *t)))?;
        // It could be of a project that the user has excluded.
        let is_placeless = |version: &mut SessionVersion| version.session.directories.is_empty();
        if !deja.exclusions.projects.is_empty() && records.version.take_if(is_placeless).is_some() {
            records.problems.push(format!(
                "{}: not archived, since it gives no turns and may be of an excluded project",
                source.log.display()
            ));
        }
        anyhow::Ok(records)
    };
    let captured = run().with_context(|| format!("cannot archive {}", source.log.display()))?;
    let excluded = captured
        .version
        .as_ref()
        .is_some_and(|SessionVersion { session, .. }| {
            let mut places = session.directories.iter();
            deja.exclusions
                .is_forgotten_by_deja_vu(&session.key(), session.subagent_parent_id())
                || matches!(
                    capturer.rules.tombstone_for(session),
                    Some((TombstoneState::Forgotten, _))
                )
                || places.any(|d| deja.exclusions.is_name_or_path_excluded(d))
        });
    Ok((!excluded).then_some(captured))
}

/// Records that gave no turns are a copy of their own, since they may not tell their project.
fn unread_key(source: &Source) -> SessionKey {
    SessionKey::new(source.harness.id(), format!("{UNREAD_PREFIX}{}", source.id))
}

/// Going on would fail for every other source too.
fn is_out_of_space(error: &anyhow::Error) -> bool {
    use ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    let cause = error.root_cause().downcast_ref::<std::io::Error>();
    cause.is_some_and(|cause| matches!(cause.kind(), StorageFull | QuotaExceeded | FileTooLarge))
}

/// Names no title: a commit's message would outlive a session that is later forgotten.
fn message(pending: &[PendingSession]) -> String {
    let sessions = match pending {
        [only] => format!(
            "{} session {}",
            only.read.key.agent,
            text::truncate_bytes(only.read.key.id_without_prefix(), 8)
        ),
        _ => pluralize(pending.len(), "session"),
    };
    match pending.iter().map(|p| p.version.new_turns).sum() {
        0 => format!("Update {sessions}"),
        turns => format!("Archive {} of {sessions}", pluralize(turns, "turn")),
    }
}
