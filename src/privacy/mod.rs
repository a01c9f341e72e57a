//! What the user keeps out of deja: excluded projects and agents, and the sessions that deja-vu,
//! deja's predecessor, has forgotten. deja's own tombstones are in the archive's catalog.

pub mod visibility;

use std::collections::BTreeSet;
use std::hash::{Hash, Hasher};
use std::path::Path;

use anyhow::Result;
use globset::{Glob, GlobSet, GlobSetBuilder};

use crate::archive::{Archive, Oid, TombstoneState};
use crate::config::Config;
use crate::model::{Project, SessionKey};
use crate::project::portable_path;
use crate::util::env::Env;
use crate::util::files;

/// The projects, agents and sessions that are neither archived nor shown.
pub struct Exclusions {
    /// The excluded projects, from the `exclude` file and the settings.
    pub projects: ProjectPatterns,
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
        let mut patterns = read_list_file(&env.config_dir().join("exclude"))?;
        patterns.extend(config.exclude_projects.iter().cloned());
        let deja_vu_tombstones = load_deja_vu_tombstones(env, archive)?;
        Ok(Self {
            projects: ProjectPatterns::new(env, &patterns)?,
            catalog_tip: archive.catalog_tip()?,
            agents: normalize_entries(config.exclude_agents.iter().map(String::as_str)),
            deja_vu_tombstones,
        })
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
            &self.projects.patterns,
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

/// Patterns that select projects, ignoring letter case. Each can match as a substring of the
/// project's `<parent>/<folder>` name, as a glob, or as a path that covers everything below it.
pub struct ProjectPatterns {
    /// The patterns as text, in lower case.
    patterns: Vec<String>,
    /// The patterns that are valid globs, compiled.
    globs: GlobSet,
    env: Env,
}

impl ProjectPatterns {
    pub fn new(env: &Env, patterns: &[String]) -> Result<Self> {
        let patterns = normalize_entries(patterns.iter().map(String::as_str));
        let mut globs = GlobSetBuilder::new();
        // A pattern that is not a valid glob can still match as a substring or a path.
        for glob in patterns.iter().flat_map(|pattern| Glob::new(pattern)) {
            globs.add(glob);
        }
        Ok(Self {
            patterns,
            globs: globs.build()?,
            env: env.clone(),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    /// Returns whether the project's name or any of its paths matches.
    pub fn matches_project(&self, project: &Project) -> bool {
        project
            .paths
            .iter()
            .chain([&project.name])
            .any(|name| self.matches(name))
    }

    fn matches(&self, name_or_path: &str) -> bool {
        if self.patterns.is_empty() {
            return false;
        }
        let path = name_or_path.replace('\\', "/").to_lowercase();
        let path = path.trim_end_matches('/');
        // deja-vu calls a project `<folder>` or `<parent>/<folder>`, depending on the agent.
        let folder = last_components(path, 1);
        let parent_and_folder = last_components(path, 2);
        let portable = portable_path(&self.env, name_or_path).to_lowercase();
        let matches_literally = |pattern: &String| {
            let is_path_pattern = pattern.starts_with(['/', '~']);
            let covers = |path: &str| Path::new(path).starts_with(pattern);
            parent_and_folder.contains(pattern.as_str())
                || (is_path_pattern && (covers(path) || covers(&portable)))
        };
        let spellings = [folder, parent_and_folder, path, &portable];
        self.patterns.iter().any(matches_literally)
            || spellings
                .iter()
                .any(|spelling| self.globs.is_match(spelling))
    }
}

impl Hash for Exclusions {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.hashable_settings(), self.catalog_tip).hash(state);
    }
}

/// Returns the last `count` components of a path with `/` separators, or all if it has no more.
fn last_components(path: &str, count: usize) -> &str {
    match path.rmatch_indices('/').nth(count - 1) {
        Some((slash, _)) => &path[slash + 1..],
        None => path,
    }
}

/// Reads deja-vu's tombstones, without those of sessions that the user has since unforgotten.
fn load_deja_vu_tombstones(env: &Env, archive: &Archive) -> Result<BTreeSet<String>> {
    let mut keys = BTreeSet::new();
    for folder in [env.config_dir(), env.deja_vu_index_dir()] {
        if folder.is_dir() {
            keys.extend(read_list_file(&folder.join("tombstones"))?);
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

/// Reads a file with one entry on each line. A missing file has no entries.
fn read_list_file(path: &Path) -> Result<Vec<String>> {
    Ok(normalize_entries(
        files::read_text_or_empty(path)?.split(['\n', '\r']),
    ))
}

/// Trims the entries and puts them in lower case. Blank entries and `#` comments are dropped.
fn normalize_entries<'a>(entries: impl Iterator<Item = &'a str>) -> Vec<String> {
    let entries = entries.map(|entry| entry.trim().to_lowercase());
    let is_entry = |entry: &String| !entry.is_empty() && !entry.starts_with('#');
    entries.filter(is_entry).collect()
}
