//! What the user has chosen to keep out: excluded projects and agents, and tombstones.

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

pub struct Exclusions {
    pub projects: ProjectPatterns,
    agents: Vec<String>,
    /// Session keys, in lower case.
    deja_vu_tombstones: BTreeSet<String>,
    /// Stands for the tombstones and scrub rules in the catalog.
    catalog_tip: Option<Oid>,
}

impl Exclusions {
    /// Fails on a list that cannot be read, since ignoring it would archive what it protects.
    pub fn load(env: &Env, config: &Config, archive: &Archive) -> Result<Self> {
        let mut patterns = read_list_file(&env.config_dir().join("exclude"))?;
        patterns.extend(config.exclude_projects.iter().cloned());
        let mut tombstones = BTreeSet::new();
        for folder in [env.config_dir(), env.deja_vu_index_dir()] {
            if folder.is_dir() {
                tombstones.extend(read_list_file(&folder.join("tombstones"))?);
            }
        }
        // deja-vu's tombstones count as zero, so any unforget is above them.
        if !tombstones.is_empty() {
            for (key, _) in archive
                .removal_rules()?
                .tombstones
                .iter()
                .filter(|(_, s)| s.state == TombstoneState::Lifted)
            {
                tombstones.remove(&key.to_string().to_lowercase());
            }
        }
        Ok(Self {
            projects: ProjectPatterns::new(env, &patterns)?,
            catalog_tip: archive.catalog_tip()?,
            agents: normalize_entries(config.exclude_agents.iter().map(String::as_str)),
            deja_vu_tombstones: tombstones,
        })
    }

    pub fn is_agent_excluded(&self, harness: &str) -> bool {
        self.agents.iter().any(|excluded| excluded == harness)
    }

    /// A sub-agent goes with the session that started it.
    pub fn is_forgotten_by_deja_vu(&self, key: &SessionKey, started_by: Option<&str>) -> bool {
        let listed = |id: &str| {
            let line = format!("{}:{id}", key.agent);
            self.deja_vu_tombstones.contains(&line.to_lowercase())
        };
        // An id of the form `<session>:<agent>` is part of that session.
        let owner = key.id.split_once(':').map(|(session, _)| session);
        !self.deja_vu_tombstones.is_empty()
            && (listed(&key.id) || started_by.is_some_and(listed) || owner.is_some_and(listed))
    }

    pub fn hashable_settings(&self) -> impl Hash {
        (
            &self.projects.patterns,
            &self.agents,
            &self.deja_vu_tombstones,
        )
    }

    pub fn deja_vu_tombstones(&self) -> impl Iterator<Item = &str> {
        self.deja_vu_tombstones.iter().map(String::as_str)
    }

    /// Takes a project's name or one of its directories.
    pub fn is_name_or_path_excluded(&self, place: &str) -> bool {
        self.projects.matches(place)
    }
}

/// Picks out projects by name, glob or path.
pub struct ProjectPatterns {
    /// In lower case.
    patterns: Vec<String>,
    globs: GlobSet,
    env: Env,
}

impl ProjectPatterns {
    pub fn new(env: &Env, patterns: &[String]) -> Result<Self> {
        let patterns = normalize_entries(patterns.iter().map(String::as_str));
        let mut globs = GlobSetBuilder::new();
        // One that is no valid glob still counts as a substring.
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

    pub fn matches_project(&self, project: &Project) -> bool {
        project
            .paths
            .iter()
            .chain([&project.name])
            .any(|name| self.matches(name))
    }

    fn matches(&self, place: &str) -> bool {
        if self.patterns.is_empty() {
            return false;
        }
        let path = place.replace('\\', "/").to_lowercase();
        let path = path.trim_end_matches('/');
        // deja-vu calls a project `<folder>` or `<parent>/<folder>`, depending on the agent.
        let mut starts = path.rmatch_indices('/').map(|(at, _)| at + 1).chain([0, 0]);
        let names = [(); 2].map(|()| &path[starts.next().unwrap_or(0)..]);
        let short = portable_path(&self.env, place).to_lowercase();
        let matches = |pattern: &String| {
            let is_path = pattern.starts_with(['/', '~']);
            let below = |path: &str| Path::new(path).starts_with(pattern);
            names[1].contains(pattern.as_str()) || is_path && (below(path) || below(&short))
        };
        let mut globbed = names.into_iter().chain([path, &short]);
        self.patterns.iter().any(matches) || globbed.any(|name| self.globs.is_match(name))
    }
}

impl Hash for Exclusions {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.hashable_settings(), self.catalog_tip).hash(state);
    }
}

fn read_list_file(path: &Path) -> Result<Vec<String>> {
    Ok(normalize_entries(
        files::read_text_or_empty(path)?.split(['\n', '\r']),
    ))
}

fn normalize_entries<'a>(entries: impl Iterator<Item = &'a str>) -> Vec<String> {
    let entries = entries.map(|entry| entry.trim().to_lowercase());
    let wanted = |entry: &String| !entry.is_empty() && !entry.starts_with('#');
    entries.filter(wanted).collect()
}
