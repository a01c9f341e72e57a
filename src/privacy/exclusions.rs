//! What the user keeps out of deja: excluded folders and agents, and the sessions that deja-vu,
//! deja's predecessor, has forgotten.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};
use std::hash::{Hash, Hasher};

use anyhow::Result;

use super::exclude_file::exclude_file_path;
use super::list_file::ListFile;
use super::rule::without_comment;
use super::rule_set::RuleSet;
use crate::archive::{Archive, Oid, TombstoneState};
use crate::config::{Config, ListItem, SettingOrigin, SettingsWarning};
use crate::model::{GitClues, MemoryFile, Project, Session, SessionKey, SessionKind};
use crate::util::env::Env;

/// What a project or a session is wanted for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// It is to be archived, shown or recalled on this machine.
    Local,
    /// It is to be sent or received, so `[sync] exclude` applies too.
    Sync,
}

/// The facts about a session that decide whether it is excluded.
#[derive(Clone)]
pub struct SessionOutline<'a> {
    pub key: Cow<'a, SessionKey>,
    /// The session that this subagent, fork or note came from.
    pub parent: Option<SessionKey>,
    pub is_subagent: bool,
    /// Every directory that the session visited.
    pub directories: Cow<'a, [String]>,
    /// What the session shows of its repository. It is absent where the disk is not worth asking.
    pub git_clues: Option<GitClues>,
    /// The caller knows already that the session belongs to an excluded project or folder.
    pub is_in_excluded_project: bool,
    /// It is a memory or plan file that may be about any project, so every rule applies to it.
    pub has_unknown_project: bool,
}

impl SessionOutline<'_> {
    pub fn of(session: &Session) -> Self {
        // A label change is excluded with the session that it labels, as a subagent is.
        let labelled = session.labels.as_ref().map(|change| change.session.clone());
        Self {
            key: Cow::Owned(session.key()),
            is_subagent: session.kind == SessionKind::Subagent || labelled.is_some(),
            parent: session.parent_key().or(labelled),
            directories: Cow::Owned(session.directories.clone()),
            git_clues: Some(session.git_clues()),
            is_in_excluded_project: false,
            has_unknown_project: session
                .memory_file
                .as_ref()
                .is_some_and(MemoryFile::has_unknown_project),
        }
    }

    /// Describes a session of which nothing is known except that a rule has kept it out.
    pub fn left_out(key: SessionKey) -> Self {
        Self {
            key: Cow::Owned(key),
            parent: None,
            is_subagent: false,
            directories: Cow::Borrowed(&[]),
            git_clues: None,
            is_in_excluded_project: true,
            has_unknown_project: false,
        }
    }
}

/// The projects, agents and sessions that are not archived, shown or synced.
pub struct Exclusions {
    /// The excluded projects and folders, from the `exclude` file and the settings.
    pub projects: RuleSet,
    /// The projects and folders that are archived but not synced (`sync.exclude`).
    pub unsynced: RuleSet,
    /// What deja does not understand in the rules and the tombstones.
    pub warnings: Vec<SettingsWarning>,
    /// The ids of the excluded agents, in lower case.
    agents: Vec<String>,
    /// The keys of the sessions in deja-vu's `tombstones` files, in lower case.
    deja_vu_tombstones: BTreeSet<String>,
    /// The catalog's tip is part of this type's hash, so that the hash also changes with deja's own
    /// tombstones and scrub rules.
    catalog_tip: Option<Oid>,
}

impl Exclusions {
    /// Loads the exclusions. A list that cannot be read is an error, since ignoring it would
    /// archive what it protects.
    pub fn load(env: &Env, config: &Config, archive: &Archive) -> Result<Self> {
        let file = ListFile::read(&exclude_file_path(env))?;
        let from_settings = with_origins(&config.exclude_projects);
        let projects = RuleSet::parse(env, file.entries().chain(from_settings))?;
        let unsynced = RuleSet::parse(env, with_origins(&config.sync_exclude))?;

        let rules = projects.rules().iter().chain(unsynced.rules());
        let mut warnings: Vec<_> = rules.flat_map(|rule| rule.warnings.clone()).collect();
        let deja_vu_tombstones = load_deja_vu_tombstones(env, archive, &mut warnings)?;
        // Some editors add this extension without showing it.
        let misnamed = file.path.with_extension("txt");
        if misnamed.exists() {
            let origin = SettingOrigin::line(&misnamed, 1);
            warnings.push(origin.warning("deja does not read this file", "rename it to `exclude`"));
        }
        let agents = config.exclude_agents.iter();
        Ok(Self {
            projects,
            unsynced,
            warnings,
            agents: agents.map(|agent| agent.trim().to_lowercase()).collect(),
            deja_vu_tombstones,
            catalog_tip: archive.catalog_tip()?,
        })
    }

    /// Returns whether nothing is excluded for this purpose, so that a caller need not read
    /// sessions in order to ask.
    pub fn is_empty(&self, purpose: Purpose) -> bool {
        self.rule_sets(purpose).all(RuleSet::is_empty)
            && self.agents.is_empty()
            && self.deja_vu_tombstones.is_empty()
    }

    /// Returns whether a session is excluded by its agent, a tombstone of deja-vu, or a directory
    /// that it or one of its ancestors visited. `find_session` looks up an ancestor.
    ///
    /// Ancestors count because a subagent, a fork or a note holds text from its parent.
    pub fn excludes_session<'a>(
        &self,
        purpose: Purpose,
        session: SessionOutline<'a>,
        find_session: impl Fn(&SessionKey) -> Option<SessionOutline<'a>>,
    ) -> bool {
        let mut current = session;
        // An agent or a tombstone excludes a session's subagents, but not its forks.
        let mut is_part_of_current = true;
        let mut seen = HashSet::new();
        loop {
            let subagent_parent = current.parent.as_ref().filter(|_| current.is_subagent);
            let is_key_excluded = self.excludes_key(&current.key)
                || subagent_parent.is_some_and(|parent| self.excludes_key(parent));
            let mut directories = current.directories.iter();
            if (is_part_of_current && is_key_excluded)
                || current.is_in_excluded_project
                || (current.has_unknown_project && !self.rule_sets(purpose).all(RuleSet::is_empty))
                || directories.any(|directory| self.excludes_directory(purpose, directory))
                || self.excludes_former_checkout(purpose, &current)
            {
                return true;
            }
            is_part_of_current &= current.is_subagent;
            let parent = current.parent.filter(|parent| seen.insert(parent.clone()));
            match parent.and_then(|parent| find_session(&parent)) {
                Some(parent) => current = parent,
                None => return false,
            }
        }
    }

    /// Returns whether the session may have started in a deleted worktree of an excluded checkout.
    fn excludes_former_checkout(&self, purpose: Purpose, session: &SessionOutline) -> bool {
        let (Some(directory), Some(clues)) = (session.directories.first(), &session.git_clues)
        else {
            return false;
        };
        self.rule_sets(purpose)
            .any(|rules| rules.matches_former_checkout(directory, clues))
    }

    /// Returns whether the key alone shows that a session is excluded.
    pub fn excludes_key(&self, key: &SessionKey) -> bool {
        self.is_agent_excluded(&key.agent) || self.is_forgotten_by_deja_vu(key, None)
    }

    pub fn excludes_directory(&self, purpose: Purpose, directory: &str) -> bool {
        self.rule_sets(purpose)
            .any(|rules| rules.matches(directory))
    }

    pub fn excludes_project(&self, purpose: Purpose, project: &Project) -> bool {
        self.rule_sets(purpose)
            .any(|rules| rules.matches_project(project))
    }

    /// Returns the lists of rules that apply for this purpose.
    pub fn rule_sets(&self, purpose: Purpose) -> impl Iterator<Item = &RuleSet> {
        let unsynced = (purpose == Purpose::Sync).then_some(&self.unsynced);
        std::iter::once(&self.projects).chain(unsynced)
    }

    pub fn is_agent_excluded(&self, agent_id: &str) -> bool {
        self.agents.iter().any(|excluded| excluded == agent_id)
    }

    /// Returns whether deja-vu has a tombstone for the session, or for the session that it ran in.
    pub fn is_forgotten_by_deja_vu(
        &self,
        key: &SessionKey,
        subagent_parent_id: Option<&str>,
    ) -> bool {
        let is_listed = |id: &str| {
            let line = format!("{}:{id}", key.agent);
            self.deja_vu_tombstones.contains(&line.to_lowercase())
        };
        // An id of the form `<session>:<agent>` is part of that session.
        let owner = key.id.split_once(':').map(|(session, _)| session);
        !self.deja_vu_tombstones.is_empty()
            && (is_listed(&key.id)
                || subagent_parent_id.is_some_and(is_listed)
                || owner.is_some_and(is_listed))
    }

    /// Returns everything here except the catalog's tip, for detecting a change of the settings.
    pub fn hashable_settings(&self) -> impl Hash {
        (
            &self.projects,
            &self.unsynced,
            &self.agents,
            &self.deja_vu_tombstones,
        )
    }

    /// Iterates over the keys that deja-vu has forgotten, as `<agent>:<id>` in lower case.
    pub fn deja_vu_tombstones(&self) -> impl Iterator<Item = &str> {
        self.deja_vu_tombstones.iter().map(String::as_str)
    }

    /// Returns whether a project's name, or one of its directories, matches an exclusion.
    pub fn is_name_or_path_excluded(&self, name_or_path: &str) -> bool {
        self.projects.matches(name_or_path)
    }
}

impl Hash for Exclusions {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.hashable_settings(), self.catalog_tip).hash(state);
    }
}

fn with_origins(items: &[ListItem]) -> impl Iterator<Item = (String, SettingOrigin)> {
    items
        .iter()
        .map(|item| (item.text.clone(), item.origin.clone()))
}

/// Reads deja-vu's tombstones, without those of sessions that the user has since unforgotten.
fn load_deja_vu_tombstones(
    env: &Env,
    archive: &Archive,
    warnings: &mut Vec<SettingsWarning>,
) -> Result<BTreeSet<String>> {
    let mut keys = BTreeSet::new();
    let folders = [env.config_dir(), env.deja_vu_index_dir()];
    for folder in folders.iter().filter(|folder| folder.is_dir()) {
        for (line, origin) in ListFile::read(&folder.join("tombstones"))?.entries() {
            let key = without_comment(&line);
            if !key.contains(':') {
                let problem = format!("`{key}` names no session");
                warnings.push(origin.warning(problem, "write it as `<agent>:<id>`"));
            }
            keys.insert(key.to_lowercase());
        }
    }
    // deja-vu's tombstones have no counter and count as zero, so any unforget outranks them.
    if !keys.is_empty() {
        for (key, tombstone) in &archive.removal_rules()?.tombstones {
            if tombstone.state == TombstoneState::Lifted {
                keys.remove(&key.to_string().to_lowercase());
            }
        }
    }
    Ok(keys)
}
