//! Archives the agents' memory and plan files. Each is a session with a turn for each version, so
//! it is synced, searched, scrubbed and forgotten like any other.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use anyhow::{Context, Result};

use super::choose_projects::choose_projects;
use super::left_out::are_excluded;
use super::memory_owner::{Attribution, OwnerFinder};
use super::memory_version::{
    MemoryFileContent, add_version, key_of, modified_time, new_session, read_memory_file,
};
use super::read_state::{ArchivedCopy, ReadState, SourceState};
use super::report::SnapshotReport;
use crate::agents::{FoundMemoryFile, Source, hash_id};
use crate::app::App;
use crate::archive::{
    ArchiveLock, CopyLocation, ObjectSpool, Oid, RemovalRules, StagedObjects, TombstoneState,
};
use crate::model::{ProjectId, Session, SessionKey};
use crate::privacy::Purpose;
use crate::project::find_or_create_by_name;
use crate::redact::Redactor;
use crate::util::platform;
use crate::util::text::pluralize;

/// The name of the project that holds the files which belong to none.
const NO_PROJECT: &str = "no-project";

/// What became of a file that is new or has been touched.
enum Outcome<'s> {
    Unchanged,
    /// An exclusion or a tombstone keeps the file out.
    LeftOut,
    /// The file cannot be archived, for this reason.
    Unsupported(String),
    NewVersion(ProjectId, Oid, StagedObjects<'s>),
}

/// The new versions that go to one project.
struct PendingCommit<'s> {
    trees: Vec<(CopyLocation, Oid)>,
    objects: StagedObjects<'s>,
    /// These go into the read state only after the commit, so that a failed one is retried.
    file_states: Vec<(u64, SourceState)>,
}

/// Identifies a file in the read state.
pub fn memory_file_id(file: &FoundMemoryFile) -> u64 {
    hash_id(&file.path.to_string_lossy())
}

/// Archives the files that have changed. It must run after `sources` are archived, since sessions
/// tell which project a file belongs to. It returns false if a commit failed.
pub fn archive_memory_files(
    app: &App,
    lock: &ArchiveLock,
    files: &[FoundMemoryFile],
    sources: &[Source],
    state: &mut ReadState,
    report: &mut SnapshotReport,
) -> Result<bool> {
    let mut present = HashSet::new();
    let mut changed = Vec::new();
    for file in files {
        let id = memory_file_id(file);
        let known_stamp = state.memory_files.get(&id).map(|known| known.stamp);
        if present.insert(id) && known_stamp != Some(file.stamp) {
            changed.push(file);
        }
    }
    let known_count = state.memory_files.len();
    state.memory_files.retain(|id, _| present.contains(id));
    if changed.is_empty() {
        if state.memory_files.len() < known_count {
            state.save(&app.env)?;
        }
        return Ok(true);
    }

    let rules = app.archive.removal_rules()?;
    let spool = app.archive.new_spool(lock)?;
    let oldest_file = changed.iter().copied().filter_map(modified_time).min();
    let mut archiver = MemoryArchiver {
        app,
        redactor: app.config.redactor(&rules.scrubs)?,
        rules,
        spool: &spool,
        owners: OwnerFinder::new(app, sources, oldest_file.unwrap_or_default()),
        pending: BTreeMap::new(),
        state,
        report,
    };
    for file in changed {
        archiver.stage(file);
    }
    let is_all_written = archiver.commit(lock);
    state.save(&app.env)?;
    Ok(is_all_written)
}

/// Stages the new versions of one snapshot's files, and commits them.
struct MemoryArchiver<'a> {
    app: &'a App,
    rules: RemovalRules,
    redactor: Redactor,
    spool: &'a ObjectSpool,
    owners: OwnerFinder<'a>,
    pending: BTreeMap<ProjectId, PendingCommit<'a>>,
    state: &'a mut ReadState,
    report: &'a mut SnapshotReport,
}

impl<'a> MemoryArchiver<'a> {
    /// Stages a file's new version, or records why it has none.
    fn stage(&mut self, file: &FoundMemoryFile) {
        let (id, path) = (memory_file_id(file), file.path.display());
        let mut file_state = SourceState::unread(key_of(self.app, file), file.stamp);
        match self.capture(file, &file_state.key) {
            Ok(Outcome::Unchanged) => {}
            Ok(Outcome::LeftOut) => {
                file_state.is_excluded = true;
                self.report.excluded_memory_files += 1;
            }
            Ok(Outcome::Unsupported(reason)) => {
                let problem = format!("{path}: not archived, since {reason}");
                let known = self.state.memory_files.get(&id);
                if known.is_none_or(|known| !known.problems.contains(&problem)) {
                    self.report.warnings.push(problem.clone());
                }
                file_state.problems.push(problem);
            }
            Ok(Outcome::NewVersion(project, tree, objects)) => {
                let spool = self.spool;
                let commit = self
                    .pending
                    .entry(project)
                    .or_insert_with(|| PendingCommit {
                        trees: Vec::new(),
                        objects: spool.new_staging(),
                        file_states: Vec::new(),
                    });
                let location = CopyLocation::local(file_state.key.clone());
                commit.trees.push((location, tree));
                commit.objects.append(objects);
                commit.file_states.push((id, file_state));
                return;
            }
            Err(error) => {
                // The agent may have deleted the file since the scan.
                if file.path.try_exists().unwrap_or(true) {
                    let failure = format!("cannot archive {path}: {error:#}");
                    self.report.failures.push(failure);
                }
                return;
            }
        }
        self.state.memory_files.insert(id, file_state);
    }

    fn capture(&mut self, file: &FoundMemoryFile, key: &SessionKey) -> Result<Outcome<'a>> {
        let content = read_memory_file(&file.path)?;
        let text = match &content {
            MemoryFileContent::Text(text) => text.as_str(),
            MemoryFileContent::Unsupported(_) => "",
        };
        let mut previous = None;
        let (session, owner) = match self.state.sessions.get(key) {
            Some(copy) => {
                let stored = self.app.archive.open_session(&copy.project, copy.tree)?;
                let owner = Attribution {
                    project: Some(copy.project.clone()),
                    ..Attribution::default()
                };
                (previous.insert(stored).session()?, owner)
            }
            None => {
                let owner = self.owners.attribute(self.state, file, key, text)?;
                (new_session(self.app, file, &owner), owner)
            }
        };
        if self.is_left_out(&session, &owner) || self.links_to_excluded_folder(&file.path) {
            return Ok(Outcome::LeftOut);
        }
        let Some(project) = self.choose_project(&session, owner)? else {
            return Ok(Outcome::LeftOut);
        };
        if let MemoryFileContent::Unsupported(reason) = &content {
            return Ok(Outcome::Unsupported(reason.clone()));
        }
        let previous = previous.as_ref();
        let version = add_version(session, previous, file, text, &self.redactor, self.spool)?;
        Ok(match version {
            Some((tree, objects)) => Outcome::NewVersion(project, tree, objects),
            None => Outcome::Unchanged,
        })
    }

    /// Returns whether the file, or a session that wrote it, is excluded or forgotten.
    fn is_left_out(&self, session: &Session, owner: &Attribution) -> bool {
        let is_writer_left_out = |id: &String| {
            let key = SessionKey::new(&session.agent, id);
            self.state.left_out.contains_key(&key) || self.rules.is_forgotten(&key)
        };
        let tombstone = self.rules.tombstone_for(session);
        matches!(tombstone, Some((TombstoneState::Forgotten, _)))
            || owner.session_ids.iter().any(is_writer_left_out)
            || are_excluded(self.app, self.state, &[session]) == [true]
    }

    /// Returns whether a symbolic link on the way to the file leads into an excluded folder.
    fn links_to_excluded_folder(&self, path: &Path) -> bool {
        let target = platform::real_path(path)
            .ok()
            .filter(|target| target != path);
        let folder = target.as_deref().and_then(Path::parent);
        folder.is_some_and(|folder| {
            let exclusions = &self.app.exclusions;
            exclusions.excludes_directory(Purpose::Local, &folder.to_string_lossy())
        })
    }

    /// Returns the file's project, or `None` if that is excluded.
    fn choose_project(
        &mut self,
        session: &Session,
        owner: Attribution,
    ) -> Result<Option<ProjectId>> {
        let id = match owner.project {
            Some(id) => id,
            None if session.directories.is_empty() => {
                find_or_create_by_name(&mut self.state.projects, NO_PROJECT)
            }
            None => {
                let mut chosen =
                    choose_projects(self.app, self.state, &[(&session.key(), session)]);
                return Ok(chosen.pop().flatten());
            }
        };
        let project = self.state.projects.get(&id);
        let project = project.with_context(|| format!("the project {id} cannot be read"))?;
        Ok((!self.app.is_project_excluded(project)).then_some(id))
    }

    /// Makes one commit in each project that has new versions. It returns false if one failed.
    fn commit(self, lock: &ArchiveLock) -> bool {
        let mut is_all_written = true;
        for (id, commit) in self.pending {
            let message = format!("Archive {}", pluralize(commit.trees.len(), "memory file"));
            let (archive, project) = (&self.app.archive, &self.state.projects[&id]);
            match archive.commit_sessions(lock, project, &commit.trees, commit.objects, &message) {
                Ok(tip) => self.state.tips.insert(id.clone(), tip),
                Err(error) => {
                    self.report.failures.push(format!("{error:#}"));
                    is_all_written = false;
                    continue;
                }
            };
            self.report.memory_files += commit.trees.len();
            for (location, tree) in commit.trees {
                let project = id.clone();
                let copy = ArchivedCopy { project, tree };
                self.state.sessions.insert(location.key, copy);
            }
            self.state.memory_files.extend(commit.file_states);
            self.report.projects.insert(id);
        }
        is_all_written
    }
}
