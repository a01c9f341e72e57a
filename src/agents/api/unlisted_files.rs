//! Walks an agent's history folders to find the files that its definition does not list.

use std::path::{Path, PathBuf};

use anyhow::Result;
use globset::{Glob, GlobBuilder, GlobSet};
use walkdir::WalkDir;

use super::accounting::IgnoreRule;
use super::types::Agent;

/// These files hold no history, whichever agent's folder they are in.
const IGNORED_EVERYWHERE: &[IgnoreRule] = &[
    IgnoreRule::new("read with their database", &["**/*-{wal,shm,journal}"]),
    IgnoreRule::new(
        "locks and temporary files",
        &["**/*.{lock,tmp,swp,pid}", "**/*.lock/**", "**/*.tmp.*"],
    ),
    IgnoreRule::new(
        "written by file managers and version control",
        &[
            "**/{.DS_Store,._*,Thumbs.db,desktop.ini,.directory,.gitignore,.gitkeep}",
            "**/{.git,.stfolder}/**",
        ],
    ),
];

impl Agent {
    /// Returns the files in a store that are neither companion files nor ignored by a rule. They
    /// include the logs and their side files. Discovery reports the folders that cannot be read.
    pub fn unlisted_files(&self, store: &Path) -> Result<Vec<PathBuf>> {
        if !store.is_dir() {
            return Ok(Vec::new());
        }
        let rules = IGNORED_EVERYWHERE.iter().chain(self.ignored_files);
        let ignored = rules.flat_map(|rule| rule.patterns);
        let patterns: Vec<&str> = ignored.chain(self.companion_files).copied().collect();
        let listed_files = glob_set(patterns.iter().copied())?;
        let listed_folders = glob_set(patterns.iter().filter_map(|p| p.strip_suffix("/**")))?;
        let is_unlisted = |entry: &walkdir::DirEntry| {
            let path = entry.path().strip_prefix(store).unwrap_or(entry.path());
            match entry.file_type().is_dir() {
                true => !listed_folders.is_match(path),
                false => !listed_files.is_match(path),
            }
        };

        let mut files = Vec::new();
        for pattern in self.history_folders {
            for folder in matching_folders(store, pattern)? {
                let entries = WalkDir::new(folder).into_iter().filter_entry(is_unlisted);
                let entries = entries.flatten().filter(|e| e.file_type().is_file());
                files.extend(entries.map(|entry| entry.path().to_owned()));
            }
        }
        Ok(files)
    }
}

/// Returns the folders of a store that match a glob. The empty glob gives the store itself.
fn matching_folders(store: &Path, pattern: &str) -> Result<Vec<PathBuf>> {
    let mut folders = vec![store.to_owned()];
    for component in pattern.split('/').filter(|name| !name.is_empty()) {
        let matcher = glob(component)?.compile_matcher();
        let entries = folders.iter().flat_map(|folder| folder.read_dir());
        let matches = entries.flatten().flatten();
        let matches = matches.filter(|entry| matcher.is_match(entry.file_name()));
        folders = matches.map(|entry| entry.path()).collect();
    }
    Ok(folders)
}

fn glob(pattern: &str) -> Result<Glob> {
    Ok(GlobBuilder::new(pattern).literal_separator(true).build()?)
}

fn glob_set<'a>(patterns: impl Iterator<Item = &'a str>) -> Result<GlobSet> {
    let mut set = GlobSet::builder();
    for pattern in patterns {
        set.add(glob(pattern)?);
    }
    Ok(set.build()?)
}
