//! Reads a batch of sources on all cores, and makes one commit in each project that changed.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::io::ErrorKind;

use anyhow::{Context, Result, bail};
use rayon::prelude::*;

use super::Report;
use super::capture::{Captured, Capturer, Version};
use super::state::{Read, State, source_id};
use crate::agents::Source;
use crate::app::Deja;
use crate::archive::{Fate, Lock, Oid, Rules, Spool, Stored};
use crate::model::{Kind, ProjectId, SessionKey};
use crate::project::Clues;
use crate::util::progress::Progress;
use crate::util::text::{self, count};

pub const UNREAD: &str = "unread-";

pub struct Batch<'a> {
    pub deja: &'a Deja,
    pub lock: &'a Lock,
    pub rules: &'a Rules,
    pub broken: &'a BTreeMap<ProjectId, String>,
    pub state: &'a mut State,
    pub report: &'a mut Report,
}

/// A session that waits for its commit, and what to remember of its source once it has it.
struct Pending<'s> {
    version: Version<'s>,
    source: u64,
    read: Read,
    is_new: bool,
}

impl Batch<'_> {
    /// Returns whether all that could be read was also written.
    pub fn run(mut self, mut sources: Vec<&Source>, progress: &dyn Progress) -> Result<bool> {
        let Deja {
            env,
            config,
            archive,
            ..
        } = self.deja;
        let (spool, redactor) = (
            archive.spool(self.lock)?,
            config.redactor(&self.rules.scrubs),
        );
        let capturer = Capturer {
            config,
            redactor: &redactor,
            spool: &spool,
            machine: &self.deja.machine(),
            home: &env.home,
            rules: self.rules,
            continued: &self.state.continued.clone(),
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
                Err(_) if source.kept.is_none() && !source.log.try_exists().unwrap_or(true) => {}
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
        captured: Option<Captured<'s>>,
    ) -> Option<Pending<'s>> {
        let excluded = captured.is_none();
        let Captured {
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
            self.state.continued.insert(key.clone(), source.id.clone());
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
        self.report.severed |= severed && archived.is_none();
        let read = Read {
            key,
            stamp: if look_again {
                !source.stamp
            } else {
                source.stamp
            },
            excluded: excluded || severed,
            checkpoint: checkpoint.map(Box::new),
            problems,
            drift: drift.map(|drift| (drift, source.log.display().to_string())),
        };
        let Some(version) = version.filter(|version| Some(version.tree) != archived) else {
            self.state.sources.insert(id, read);
            return None;
        };
        Some(Pending {
            version,
            source: id,
            read,
            is_new: archived.is_none(),
        })
    }

    fn place<'s>(
        &mut self,
        mut pending: Vec<Pending<'s>>,
    ) -> BTreeMap<ProjectId, Vec<Pending<'s>>> {
        let Deja { env, privacy, .. } = self.deja;
        let order = |p: &Pending| {
            let session = &p.version.session;
            let directory = session.directories.first().cloned();
            // A checkout comes before its sub-folders, whose only clue may be that they are below it.
            (
                session.kind == Kind::Subagent,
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
                .started_by()
                .map(|id| SessionKey::new(&session.harness, id));
            let project = known(&next.read.key).or_else(|| known(&starter?));
            let project = project.unwrap_or_else(|| {
                let directory = session.directories.first().cloned().unwrap_or_default();
                let assign = |directory: &String| {
                    let clues = Clues::gather(env, directory, !session.branches.is_empty());
                    (!privacy.excludes(&clues.path)).then(|| clues.assign(&mut self.state.projects))
                };
                by_directory
                    .entry(directory)
                    .or_insert_with_key(assign)
                    .clone()
            });
            let project = project.filter(|id| !self.deja.excludes(&self.state.projects[id]));
            placed.insert(next.read.key.clone(), project.clone());
            match project {
                Some(project) => by_project.entry(project).or_default().push(next),
                None => {
                    (next.read.excluded, next.read.checkpoint) = (true, None);
                    self.state.sources.insert(next.source, next.read);
                    self.report.excluded += 1;
                }
            }
        }
        by_project
    }

    fn commit<'s>(
        &mut self,
        by_project: BTreeMap<ProjectId, Vec<Pending<'s>>>,
        spool: &'s Spool,
    ) -> bool {
        let (state, archive, lock, broken) =
            (&*self.state, &self.deja.archive, self.lock, self.broken);
        let commit = |(id, mut pending): (ProjectId, Vec<Pending<'s>>)| {
            let mut write = || -> Result<Oid> {
                if broken.contains_key(&id) {
                    bail!("{} of {id} must wait", count(pending.len(), "session"));
                }
                let mut objects = spool.objects();
                let mut trees = Vec::new();
                for Pending { version, read, .. } in &mut pending {
                    objects.absorb(std::mem::replace(&mut version.objects, spool.objects()));
                    trees.push((state.slot(&read.key), version.tree));
                }
                archive.commit(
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

    fn remember(&mut self, id: ProjectId, tip: Oid, committed: Vec<Pending>) {
        for Pending {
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
    deja: &Deja,
    state: &State,
    capturer: &Capturer<'_, 's>,
    source: &Source,
) -> Result<Option<Captured<'s>>> {
    let key = source.key();
    if deja.privacy.buries(&key, None) || capturer.rules.forgets(&key) {
        return Ok(None);
    }
    let open = |key: &SessionKey| {
        let place = state.sessions.get(key);
        let stored = place.map(|(id, tree)| Ok((deja.archive.session(id, *tree)?, *tree)));
        stored.transpose() as Result<Option<(Stored, Oid)>>
    };
    let run = || {
        let (read, archived) = (state.sources.get(&source_id(source)), open(&key)?);
        let checkpoint = read.and_then(|read| read.checkpoint.as_deref());
        let captured =
            capturer.capture(source, archived.as_ref().map(|(s, t)| (s, *t)), checkpoint)?;
        let is_unread = captured.version.is_none() && captured.drift.is_some();
        if !is_unread || !deja.config.native || source.kept.is_some() {
            return Ok(captured);
        }
        let archived = open(&unread_key(source))?;
        let mut records = capturer.records(source, archived.as_ref().map(|(s, t)| (s, *t)))?;
        // It could be of a project that the user has excluded.
        let is_placeless = |version: &mut Version| version.session.directories.is_empty();
        if !deja.privacy.projects.is_empty() && records.version.take_if(is_placeless).is_some() {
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
        .is_some_and(|Version { session, .. }| {
            let mut places = session.directories.iter();
            deja.privacy.buries(&session.key(), session.started_by())
                || matches!(capturer.rules.judge(session), Some((Fate::Forgotten, _)))
                || places.any(|d| deja.privacy.excludes(d))
        });
    Ok((!excluded).then_some(captured))
}

/// Records that gave no turns are a copy of their own, since they may not tell their project.
fn unread_key(source: &Source) -> SessionKey {
    SessionKey::new(source.harness.id(), format!("{UNREAD}{}", source.id))
}

/// Going on would fail for every other source too.
fn is_out_of_space(error: &anyhow::Error) -> bool {
    use ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    let cause = error.root_cause().downcast_ref::<std::io::Error>();
    cause.is_some_and(|cause| matches!(cause.kind(), StorageFull | QuotaExceeded | FileTooLarge))
}

/// Names no title: a commit's message would outlive a session that is later forgotten.
fn message(pending: &[Pending]) -> String {
    let sessions = match pending {
        [only] => format!(
            "{} session {}",
            only.read.key.harness,
            text::clip(only.read.key.distinct_id(), 8)
        ),
        _ => count(pending.len(), "session"),
    };
    match pending.iter().map(|p| p.version.new_turns).sum() {
        0 => format!("Update {sessions}"),
        turns => format!("Archive {} of {sessions}", count(turns, "turn")),
    }
}
