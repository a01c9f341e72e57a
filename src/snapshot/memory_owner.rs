//! Works out which project and session a memory or plan file belongs to.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use rayon::prelude::*;
use regex::bytes::Regex;

use super::read_state::{ArchivedCopy, ReadState};
use crate::agents::{Extent, FoundMemoryFile, MemoryOwner, ProjectFolders, Source};
use crate::app::App;
use crate::model::{MemoryScope, ProjectId, Session, SessionKey};

/// A log is searched for a file's name unless it ended this long before the file was written.
const MAX_LOG_AGE: SignedDuration = SignedDuration::from_hours(48);
/// At most this many of the sessions in a project's folder are asked for their directory.
const MAX_SESSIONS_ASKED: usize = 32;

/// What a file belongs to. The default says that nothing is known.
#[derive(Clone, Default)]
pub struct Attribution {
    pub scope: MemoryScope,
    /// The directories that the file may be about, the likeliest first.
    pub directories: Vec<String>,
    /// The sessions that wrote the file. The first becomes its parent.
    pub session_ids: Vec<String>,
    /// The project, if it is known without inspecting a directory.
    pub project: Option<ProjectId>,
}

impl Attribution {
    fn add_directory(&mut self, directory: &str) {
        self.scope = MemoryScope::Project;
        if !self.directories.iter().any(|known| known == directory) {
            self.directories.push(directory.to_owned());
        }
    }

    fn add_session(&mut self, archived: &ArchivedSession) {
        if let Some(directory) = archived.session.directories.first() {
            self.add_directory(directory);
            self.project.get_or_insert_with(|| archived.project.clone());
        }
    }
}

struct ArchivedSession {
    project: ProjectId,
    session: Session,
}

/// The ids of the sessions whose logs have each name.
type SessionsByName = HashMap<String, Vec<String>>;

/// Attributes the new files of one snapshot, and caches what several of them need.
pub struct OwnerFinder<'a> {
    app: &'a App,
    sources: &'a [Source],
    /// No file that will be asked about is older than this.
    oldest_file: Timestamp,
    by_project_folder: HashMap<PathBuf, Attribution>,
    /// This is filled for each agent when its logs are first searched.
    sessions_by_name: HashMap<&'static str, SessionsByName>,
    /// The copies that came from other machines. They are listed on first use.
    received_copies: Option<HashMap<SessionKey, ArchivedCopy>>,
}

impl<'a> OwnerFinder<'a> {
    pub fn new(app: &'a App, sources: &'a [Source], oldest_file: Timestamp) -> Self {
        Self {
            app,
            sources,
            oldest_file,
            by_project_folder: HashMap::new(),
            sessions_by_name: HashMap::new(),
            received_copies: None,
        }
    }

    /// Attributes a file that this machine has not archived yet. `key` is the file's own.
    pub fn attribute(
        &mut self,
        state: &ReadState,
        file: &FoundMemoryFile,
        key: &SessionKey,
        text: &str,
    ) -> Result<Attribution> {
        let mut found = Attribution::default();
        match file.location.owner {
            MemoryOwner::User => found.scope = MemoryScope::User,
            MemoryOwner::Unknown => {}
            MemoryOwner::InPath(_) => found.session_ids.extend(file.session_id.clone()),
            MemoryOwner::SessionInText(pattern) => {
                let id = first_group(&Regex::new(pattern)?, text.as_bytes());
                found.session_ids.extend(id);
            }
            MemoryOwner::NamedInLog(pattern) => {
                found.session_ids = self.sessions_naming(file, pattern)?;
            }
        }
        for id in found.session_ids.clone() {
            if let Some(owner) = self.find_archived(state, &SessionKey::new(&key.agent, id)) {
                found.add_session(&owner);
            }
        }
        if found.scope != MemoryScope::Unknown {
            return Ok(found);
        }
        if let MemoryOwner::InPath(folders) = file.location.owner
            && let Some(folder) = &file.project_folder
        {
            found = Attribution {
                session_ids: found.session_ids,
                ..self.attribute_folder(state, folder, folders)
            };
        }
        // A file that was restored from another machine belongs where the original does.
        if found.scope == MemoryScope::Unknown
            && let Some(original) = self.find_archived(state, key)
        {
            found.add_session(&original);
            found.session_ids.extend(original.session.parent);
        }
        Ok(found)
    }

    /// Attributes an agent's folder for a project by the sessions in it, by what the disk tells, and
    /// failing those by the archived projects.
    fn attribute_folder(
        &mut self,
        state: &ReadState,
        folder: &Path,
        folders: ProjectFolders,
    ) -> Attribution {
        if let Some(known) = self.by_project_folder.get(folder) {
            return known.clone();
        }
        let is_named_after = |directory: &Path| {
            let name = (folders.name_for)(folder.parent().unwrap_or(folder), directory);
            name.is_some_and(|name| folder.ends_with(name))
        };
        let sources = self.sources.iter();
        let mut sessions: Vec<_> = sources
            .filter(|source| source.log.starts_with(folder))
            .filter_map(|source| self.open(state.sessions.get(&source.key())?))
            .take(MAX_SESSIONS_ASKED)
            .collect();
        sessions.sort_by_key(|archived| archived.session.started);
        // A session that was moved here, or a subagent, may have started somewhere else.
        let (started_here, others): (Vec<_>, Vec<_>) = sessions.iter().partition(|archived| {
            let start = archived.session.directories.first();
            start.is_some_and(|start| is_named_after(Path::new(start)))
        });

        let mut found = Attribution::default();
        for archived in started_here {
            found.add_session(archived);
        }
        for directory in (folders.directories_of)(folder) {
            found.add_directory(&directory.to_string_lossy());
        }
        if found.directories.is_empty() {
            for archived in others {
                found.add_session(archived);
            }
        }
        if found.directories.is_empty() {
            for project in state.projects.values() {
                let paths = project.paths.iter();
                let paths = paths.map(|path| self.app.env.absolute_path(path.as_ref()));
                for path in paths.filter(|path| is_named_after(path)) {
                    found.add_directory(&path.to_string_lossy());
                    found.project.get_or_insert_with(|| project.id.clone());
                }
            }
        }
        self.by_project_folder
            .insert(folder.to_owned(), found.clone());
        found
    }

    /// Returns the ids of the sessions whose logs have the file's name, or its longest start that
    /// ends before a hyphen.
    fn sessions_naming(&mut self, file: &FoundMemoryFile, pattern: &str) -> Result<Vec<String>> {
        let agent = file.agent.id();
        if !self.sessions_by_name.contains_key(agent) {
            let by_name = self.search_logs(agent, &Regex::new(pattern)?);
            self.sessions_by_name.insert(agent, by_name);
        }
        let stem = file.path.file_stem().unwrap_or_default().to_string_lossy();
        let starts = stem.rmatch_indices('-').map(|(end, _)| &stem[..end]);
        let mut names = std::iter::once(&*stem).chain(starts);
        let ids = names.find_map(|name| self.sessions_by_name[agent].get(name));
        Ok(ids.cloned().unwrap_or_default())
    }

    /// Collects the names in an agent's recent logs. Sessions come before subagents, and then the
    /// oldest first.
    fn search_logs(&self, agent: &str, pattern: &Regex) -> SessionsByName {
        let is_recent = |time: Timestamp| self.oldest_file.duration_since(time) <= MAX_LOG_AGE;
        let sources = self.sources.iter();
        let mut logs: Vec<_> = sources
            .filter(|source| source.agent.id() == agent && source.extent == Extent::Whole)
            .filter(|source| source.modified().is_some_and(is_recent))
            .collect();
        logs.sort_by_cached_key(|source| (source.log.components().count(), source.modified()));
        let names_in = |source: &&Source| {
            let mut names = Vec::new();
            // The snapshot has already reported a log that cannot be read.
            let _ = source.for_each_line(|line| {
                let name = first_group(pattern, line).filter(|name| !names.contains(name));
                names.extend(name);
                Ok(())
            });
            names
        };
        let names_by_log: Vec<_> = logs.par_iter().map(names_in).collect();
        let mut by_name = SessionsByName::new();
        for (source, names) in logs.iter().zip(names_by_log) {
            for name in names {
                by_name.entry(name).or_default().push(source.key().id);
            }
        }
        by_name
    }

    /// Opens this machine's copy of a session, or else another machine's.
    fn find_archived(&mut self, state: &ReadState, key: &SessionKey) -> Option<ArchivedSession> {
        if let Some(copy) = state.sessions.get(key) {
            return self.open(copy);
        }
        let app = self.app;
        let received = self
            .received_copies
            .get_or_insert_with(|| list_received_copies(app, state));
        let copy = received.get(key)?.clone();
        self.open(&copy)
    }

    fn open(&self, copy: &ArchivedCopy) -> Option<ArchivedSession> {
        let stored = self.app.archive.open_session(&copy.project, copy.tree);
        Some(ArchivedSession {
            project: copy.project.clone(),
            session: stored.ok()?.session().ok()?,
        })
    }
}

fn list_received_copies(app: &App, state: &ReadState) -> HashMap<SessionKey, ArchivedCopy> {
    let mut copies = HashMap::new();
    for (id, tip) in &state.tips {
        let contents = app.archive.project_contents(id, *tip).into_iter();
        for (location, tree) in contents.flat_map(|contents| contents.sessions) {
            if location.machine.is_some() {
                let project = id.clone();
                copies.insert(location.key, ArchivedCopy { project, tree });
            }
        }
    }
    copies
}

fn first_group(pattern: &Regex, text: &[u8]) -> Option<String> {
    let group = pattern.captures(text)?.get(1)?;
    Some(String::from_utf8_lossy(group.as_bytes()).into_owned())
}
