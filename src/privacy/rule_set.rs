//! A list of exclusion rules, and the directories and projects that it matches.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;

use super::canonical::PathResolver;
use super::deleted_worktrees::ExcludedCheckouts;
use super::rule::{Rule, RuleId};
use crate::config::SettingOrigin;
use crate::model::{GitClues, Project};
use crate::util::env::Env;

/// Rules that select projects and folders. Without rules, it never looks at the disk.
#[derive(Default)]
pub struct RuleSet {
    rules: Vec<Rule>,
    resolver: Option<PathResolver>,
    checkouts: Option<ExcludedCheckouts>,
    /// The rules that match each name or path that has been asked about.
    known_matches: Mutex<HashMap<String, Arc<[RuleId]>>>,
}

impl RuleSet {
    /// Parses each entry as a rule. Blank entries and comments are dropped.
    pub fn parse(
        env: &Env,
        entries: impl IntoIterator<Item = (String, SettingOrigin)>,
    ) -> Result<Self> {
        let mut set = Self::default();
        for (text, origin) in entries {
            let text = text.trim();
            if !text.is_empty() && !text.starts_with('#') {
                let resolver = set.resolver.get_or_insert_with(|| PathResolver::new(env));
                set.rules.push(Rule::parse(text, origin, resolver)?);
            }
        }
        set.checkouts = (!set.is_empty()).then(|| ExcludedCheckouts::new(env));
        Ok(set)
    }

    pub fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    /// Returns whether a rule matches a directory or the name of a project.
    pub fn matches(&self, name_or_path: &str) -> bool {
        !self.is_empty() && !self.rules_matching_one(name_or_path).is_empty()
    }

    /// Returns whether the project's name, any of its paths or its checkout matches.
    pub fn matches_project(&self, project: &Project) -> bool {
        !self.rules_matching_project(project).is_empty()
    }

    /// Returns the rules for which [`Self::matches_project`] holds.
    pub fn rules_matching_project(&self, project: &Project) -> Vec<RuleId> {
        let Some(checkouts) = &self.checkouts else {
            return Vec::new();
        };
        let rule_folders = || {
            self.rules
                .iter()
                .flat_map(|rule| self.existing_folders(rule))
                .collect()
        };
        let tops = checkouts.with_remote_of(project, rule_folders);
        let tops = Vec::from_iter(tops.iter().map(|top| top.to_string_lossy().into_owned()));
        self.rules_matching(names_of_project(project).chain(&tops))
    }

    /// Returns whether a directory may be a deleted worktree of a checkout that a rule matches.
    pub fn matches_former_checkout(&self, directory: &str, clues: &GitClues) -> bool {
        let folders_by_rule = || {
            self.rules
                .iter()
                .map(|rule| self.existing_folders(rule))
                .collect()
        };
        let is_excluded = |top: &Path| self.matches(&top.to_string_lossy());
        let checkouts = self.checkouts.as_ref();
        checkouts.is_some_and(|checkouts| {
            checkouts.had_worktree(directory, clues, folders_by_rule, is_excluded)
        })
    }

    /// Returns the rules that match any of these directories or names.
    pub fn rules_matching<'a>(&self, names: impl IntoIterator<Item = &'a String>) -> Vec<RuleId> {
        let mut ids = Vec::new();
        for name in names {
            ids.extend_from_slice(&self.rules_matching_one(name));
        }
        ids.sort_unstable();
        ids.dedup();
        ids
    }

    /// Returns the folders on this machine that one of the rules names by their path.
    pub fn existing_folders(&self, rule: &Rule) -> Vec<PathBuf> {
        let resolver = self.resolver.as_ref();
        resolver.map_or(Vec::new(), |resolver| rule.existing_folders(resolver))
    }

    fn rules_matching_one(&self, name_or_path: &str) -> Arc<[RuleId]> {
        let Some(resolver) = &self.resolver else {
            return Arc::default();
        };
        let mut known = self
            .known_matches
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if let Some(ids) = known.get(name_or_path) {
            return ids.clone();
        }
        let spellings = resolver.directory_spellings(name_or_path);
        let matching = self.rules.iter().filter(|rule| rule.matches(&spellings));
        let ids: Arc<[RuleId]> = matching.map(Rule::id).collect();
        known.insert(name_or_path.to_owned(), ids.clone());
        ids
    }
}

impl Hash for RuleSet {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.rules.hash(state);
    }
}

/// Returns what a rule can match in a project: its paths, its name, and the checkouts that it was
/// a worktree of.
fn names_of_project(project: &Project) -> impl Iterator<Item = &String> {
    let links = project
        .worktree_of
        .iter()
        .filter(|_| project.root_commits.is_empty());
    let checkouts = links.map(|link| &link.checkout);
    project.paths.iter().chain([&project.name]).chain(checkouts)
}
