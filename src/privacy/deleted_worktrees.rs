//! Finds the excluded checkouts that a session's deleted folder may have been a worktree of.
//!
//! The archive knows nothing of an excluded checkout, so this looks for it on the disk.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use walkdir::WalkDir;

use crate::model::{GitClues, Project};
use crate::project::{WorktreeMatcher, may_be_deleted_worktree};
use crate::util::env::Env;
use crate::util::platform;

/// Checkouts are looked for this many levels below a folder, and among this many entries.
const MAX_DEPTH: usize = 4;
const MAX_ENTRIES: usize = 50_000;
/// Searches and hooks must stay quick, so they look among fewer entries.
const MAX_QUICK_ENTRIES: usize = 500;

/// These folders are large and hold no checkouts of the user's own.
const SKIPPED_FOLDERS: [&str; 3] = ["node_modules", "Library", "AppData"];

/// The checkouts that a list of rules matches. They are found on first use.
pub struct ExcludedCheckouts {
    env: Env,
    matcher: OnceLock<WorktreeMatcher>,
    /// This knows only the checkouts at or near the folders that the rules name.
    quick_matcher: OnceLock<WorktreeMatcher>,
}

impl ExcludedCheckouts {
    pub fn new(env: &Env) -> Self {
        Self {
            env: env.clone(),
            matcher: OnceLock::new(),
            quick_matcher: OnceLock::new(),
        }
    }

    /// Returns whether `directory` may have been a worktree of a checkout that `is_excluded`.
    /// `folders_by_rule` lists the folders that each rule names by their path.
    pub fn had_worktree(
        &self,
        directory: &str,
        clues: &GitClues,
        folders_by_rule: impl FnOnce() -> Vec<Vec<PathBuf>>,
        is_excluded: impl Fn(&Path) -> bool,
    ) -> bool {
        if !may_be_deleted_worktree(&self.env, directory, clues) {
            return false;
        }
        let matcher = self.matcher.get_or_init(|| {
            let mut folders = folders_by_rule();
            // A name or a glob can match anywhere.
            if folders.iter().any(Vec::is_empty) {
                folders.push(vec![self.env.home.clone()]);
            }
            let checkouts = folders
                .iter()
                .flatten()
                .flat_map(|folder| checkouts_below(folder, &self.env.home, MAX_ENTRIES));
            WorktreeMatcher::new(&self.env, checkouts.filter(|top| is_excluded(top)))
        });
        let checkouts = matcher.possible_checkouts(directory, clues);
        checkouts.iter().any(|top| is_excluded(top))
    }

    /// For a project that consists of deleted worktrees, returns the checkouts in `rule_folders`
    /// that have its remote. It never runs git, so searches and hooks can afford it.
    pub fn with_remote_of(
        &self,
        project: &Project,
        rule_folders: impl FnOnce() -> Vec<PathBuf>,
    ) -> Vec<PathBuf> {
        if !project.root_commits.is_empty() {
            return Vec::new();
        }
        let Some(remote) = project.known_remotes().next() else {
            return Vec::new();
        };
        let clues = GitClues {
            remotes: [remote.clone()].into(),
            ..GitClues::default()
        };
        let matcher = self.quick_matcher.get_or_init(|| {
            let checkouts = rule_folders()
                .into_iter()
                .flat_map(|folder| checkouts_below(&folder, &self.env.home, MAX_QUICK_ENTRIES));
            WorktreeMatcher::new(&self.env, checkouts)
        });
        let paths = project
            .paths
            .iter()
            .filter(|path| platform::is_rooted(path));
        paths
            .map(|path| {
                self.env
                    .absolute_path(path.as_ref())
                    .to_string_lossy()
                    .into_owned()
            })
            .filter(|directory| may_be_deleted_worktree(&self.env, directory, &clues))
            .flat_map(|directory| matcher.possible_checkouts(&directory, &clues))
            .collect()
    }
}

/// Lists the checkouts and bare repositories at or below `folder`, without looking inside them.
fn checkouts_below(folder: &Path, home: &Path, max_entries: usize) -> Vec<PathBuf> {
    let mut checkouts = Vec::new();
    let mut walk = WalkDir::new(folder).max_depth(MAX_DEPTH).into_iter();
    for _ in 0..max_entries {
        let entry = match walk.next() {
            Some(Ok(entry)) if entry.depth() == 0 || entry.file_type().is_dir() => entry,
            Some(_) => continue,
            None => break,
        };
        let name = entry.file_name().to_string_lossy();
        let is_skipped = name.starts_with('.') || SKIPPED_FOLDERS.contains(&&*name);
        if is_skipped && entry.depth() > 0 {
            walk.skip_current_dir();
        } else if entry.path() != home
            && (name.ends_with(".git") || entry.path().join(".git").exists())
        {
            checkouts.push(entry.into_path());
            walk.skip_current_dir();
        }
    }
    checkouts
}
