//! Works out which checkout a deleted worktree belonged to, from where it was and what its
//! sessions show.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::checkout::GitCheckout;
use super::paths::portable_path;
use super::remote::RemoteAliases;
use crate::model::{GitClues, WorktreeEvidence, WorktreeLink, branch_hash};
use crate::util::env::Env;
use crate::util::platform;

/// Unrelated repositories all have branches with these names, so sharing one shows nothing.
const COMMON_BRANCHES: [&str; 12] = [
    "HEAD",
    "main",
    "master",
    "trunk",
    "dev",
    "develop",
    "development",
    "next",
    "staging",
    "production",
    "release",
    "gh-pages",
];

/// These join a checkout's name to the rest of its worktree's name, as in `shop-coupons`.
const NAME_SEPARATORS: [char; 5] = ['-', '_', '.', '@', '+'];

/// Only this many commits of each kind are looked up in each checkout.
const MAX_COMMIT_LOOKUPS: usize = 4;

/// Returns whether a session's directory is worth matching: its checkout can no longer be asked.
pub fn may_be_deleted_worktree(env: &Env, directory: &str, clues: &GitClues) -> bool {
    let directory = Path::new(directory);
    let is_in_checkout = GitCheckout::containing(directory, &env.home).is_some();
    if directory.exists() {
        // Removing a worktree can leave its folder behind.
        !is_in_checkout && *clues != GitClues::default()
    } else {
        // A checkout above the folder need not be the one whose remote was recorded.
        !is_in_checkout || !clues.remotes.is_empty()
    }
}

/// Matches folders that are gone against the checkouts on this machine.
pub struct WorktreeMatcher {
    env: Env,
    aliases: RemoteAliases,
    /// The checkouts by their main worktree.
    checkouts: BTreeMap<PathBuf, Arc<Candidate>>,
}

/// A checkout, with the facts that every comparison needs.
struct Candidate {
    checkout: GitCheckout,
    /// The portable path of the main worktree.
    path: String,
    remotes: Vec<String>,
    /// The portable paths of the worktrees that git still lists.
    worktrees: Vec<String>,
}

/// How a folder's path relates to a checkout's.
#[derive(Clone, Copy, PartialEq)]
enum Placement {
    Unrelated,
    /// The folder is beside the checkout and its name starts with the checkout's.
    Beside,
    /// The folder is in a place for worktrees, under the checkout's name.
    InWorktreeFolder,
}

impl WorktreeMatcher {
    /// Opens the checkouts at `folders`. A folder that is not a checkout is ignored.
    pub fn new(env: &Env, folders: impl IntoIterator<Item = PathBuf>) -> Self {
        let mut matcher = Self {
            env: env.clone(),
            aliases: RemoteAliases::load(env),
            checkouts: BTreeMap::new(),
        };
        for folder in folders {
            if let Some(candidate) = matcher.open(&folder) {
                let top = candidate.checkout.main_worktree.clone();
                matcher.checkouts.insert(top, candidate);
            }
        }
        matcher
    }

    /// Returns the top folder of every checkout that a session's directory may have been a
    /// worktree of. It accepts weak evidence too, so it suits exclusions and not grouping.
    pub fn possible_checkouts(&self, directory: &str, clues: &GitClues) -> Vec<PathBuf> {
        let exists = Path::new(directory).exists();
        let path = portable_path(&self.env, directory);
        let mut matches = self.matches(&path, clues);
        // The name of a folder that is still there does not suggest a removed worktree.
        matches.retain(|(_, evidence)| !exists || *evidence > WorktreeEvidence::Name);
        let candidates = matches.into_iter().map(|(candidate, _)| candidate);
        candidates
            .map(|candidate| candidate.checkout.main_worktree.clone())
            .collect()
    }

    /// Returns a link to each checkout that the folder at a portable path evidently belonged to.
    pub fn links(&self, path: &str, clues: &GitClues) -> Vec<WorktreeLink> {
        let mut matches = self.matches(path, clues);
        matches.retain(|(_, evidence)| *evidence > WorktreeEvidence::Possible);
        let link = |(candidate, evidence): (Arc<Candidate>, _)| WorktreeLink {
            checkout: candidate.path.clone(),
            root_commit: candidate.checkout.root_commit().cloned(),
            evidence,
        };
        matches.into_iter().map(link).collect()
    }

    fn open(&self, folder: &Path) -> Option<Arc<Candidate>> {
        let folder = platform::real_path(folder).ok()?;
        if let Some(known) = self.checkouts.get(&folder) {
            return Some(known.clone());
        }
        let checkout = GitCheckout::at(&folder)?;
        let portable = |path: &PathBuf| portable_path(&self.env, &path.to_string_lossy());
        let candidate = Candidate {
            path: portable(&checkout.main_worktree),
            remotes: checkout.remotes(&self.aliases),
            worktrees: checkout.linked_worktrees().iter().map(portable).collect(),
            checkout,
        };
        // A repository of dotfiles in the home directory is no project's checkout.
        (candidate.path != "~").then(|| Arc::new(candidate))
    }

    /// Compares a folder with the known checkouts, and with those that its own name points to.
    fn matches(&self, path: &str, clues: &GitClues) -> Vec<(Arc<Candidate>, WorktreeEvidence)> {
        let neighbours =
            neighbour_paths(path).flat_map(|path| [path.to_owned(), format!("{path}.git")]);
        let neighbours = neighbours
            .filter_map(|path| self.open(&self.env.absolute_path(path.as_ref())))
            .filter(|found| !self.checkouts.contains_key(&found.checkout.main_worktree));
        let remote = clues.sole_remote();
        let remotes = remote.map_or(Vec::new(), |remote| self.aliases.forms_of_remote(remote));
        let candidates = self.checkouts.values().cloned().chain(neighbours);
        let with_evidence = |candidate: Arc<Candidate>| {
            let evidence = candidate.evidence_for(path, clues, &remotes)?;
            Some((candidate, evidence))
        };
        candidates.filter_map(with_evidence).collect()
    }
}

impl Candidate {
    /// Returns the best evidence that the folder at `path` was a worktree of this checkout.
    /// `remotes` holds the forms of the remote in `clues`.
    fn evidence_for(
        &self,
        path: &str,
        clues: &GitClues,
        remotes: &[String],
    ) -> Option<WorktreeEvidence> {
        if self
            .worktrees
            .iter()
            .any(|top| Path::new(path).starts_with(top))
        {
            return Some(WorktreeEvidence::Listed);
        }
        if remotes.iter().any(|remote| self.remotes.contains(remote)) {
            return Some(WorktreeEvidence::Remote);
        }
        let placement = self.placement_of(path);
        let has_commit = || {
            let kinds = [&clues.start_commits, &clues.made_commits].into_iter();
            let mut commits = kinds.flat_map(|commits| commits.iter().take(MAX_COMMIT_LOOKUPS));
            commits.any(|commit| self.checkout.has_commit(commit))
        };
        if !remotes.is_empty() {
            // Another remote means a fork or a copy of a template, unless it has been renamed.
            let may_be_renamed = placement != Placement::Unrelated && has_commit();
            return may_be_renamed.then_some(WorktreeEvidence::Possible);
        }
        if has_commit() {
            return Some(match placement {
                Placement::Unrelated => WorktreeEvidence::Commit,
                _ => WorktreeEvidence::CommitAndName,
            });
        }
        // A worktree shares its checkout's commits, so this was another repository.
        if !clues.start_commits.is_empty() {
            return None;
        }
        self.evidence_from_branches(path, clues, placement)
    }

    fn evidence_from_branches(
        &self,
        path: &str,
        clues: &GitClues,
        placement: Placement,
    ) -> Option<WorktreeEvidence> {
        let mut topics = clues.branch_hashes.clone();
        for branch in COMMON_BRANCHES {
            topics.remove(&branch_hash(branch));
        }
        if topics.is_empty() {
            let is_detached = clues.branch_hashes.contains(&branch_hash("HEAD"));
            return match placement {
                Placement::InWorktreeFolder => Some(WorktreeEvidence::Name),
                Placement::Beside if is_detached => Some(WorktreeEvidence::Possible),
                _ => None,
            };
        }
        // Listing branches runs git, so a folder elsewhere must at least be named after its branch.
        let folder = path.rsplit('/').next().unwrap_or(path);
        let is_topic = |name: &str| topics.contains(&branch_hash(name));
        if placement == Placement::Unrelated
            && !is_topic(folder)
            && !is_topic(&format!("/{folder}"))
        {
            return None;
        }
        let branches = self.checkout.branches().iter();
        let mut shared = branches.filter(|branch| is_topic(&branch.name));
        let has_branch = shared.any(|branch| match placement {
            Placement::InWorktreeFolder => true,
            Placement::Beside => {
                branch.is_from_other_worktree || is_named_after(folder, &branch.name)
            }
            Placement::Unrelated => branch.is_from_other_worktree,
        });
        match placement {
            _ if has_branch => Some(WorktreeEvidence::Branch),
            Placement::Unrelated => None,
            // The branch may have been deleted with the worktree.
            _ => Some(WorktreeEvidence::Possible),
        }
    }

    fn placement_of(&self, path: &str) -> Placement {
        let top = self.path.trim_end_matches(".git");
        let name = top.rsplit('/').next().unwrap_or(top);
        let suffix = path
            .strip_prefix(top)
            .and_then(|rest| rest.strip_prefix(NAME_SEPARATORS));
        let suffix = suffix.and_then(|rest| rest.split('/').next());
        if suffix.is_some_and(is_worktree_folder)
            || folders_in_worktree_store(path).any(|folder| folder == name)
        {
            Placement::InWorktreeFolder
        } else if suffix.is_some() {
            Placement::Beside
        } else {
            Placement::Unrelated
        }
    }
}

fn is_worktree_folder(name: &str) -> bool {
    name.ends_with("worktrees") || name.ends_with("worktree")
}

/// For a path in a folder where a tool keeps the worktrees of many checkouts, returns the next two
/// folders. One is named after the checkout, as in `worktrees/7c1d/shop` or `worktrees/shop/tax`.
fn folders_in_worktree_store(path: &str) -> impl Iterator<Item = &str> {
    let folders: Vec<&str> = path.split('/').collect();
    let is_store =
        |pair: &[&str]| pair == ["conductor", "workspaces"] || is_worktree_folder(pair[1]);
    let start = folders
        .windows(2)
        .position(is_store)
        .map_or(folders.len(), |index| index + 2);
    folders.into_iter().skip(start).take(2)
}

/// Lists the paths at which the checkout of a worktree beside it would be: `~/a/shop-tax/src`
/// gives `~/a/shop`.
fn neighbour_paths(path: &str) -> impl Iterator<Item = &str> {
    let prefixes = path
        .match_indices(NAME_SEPARATORS)
        .map(|(index, _)| &path[..index]);
    prefixes.filter(|prefix| platform::is_rooted(prefix) && !prefix.ends_with('/'))
}

/// Returns whether a folder's name ends as the branch's does, as `shop-tax` and `fix/tax` do.
fn is_named_after(folder: &str, branch: &str) -> bool {
    let topic = branch.rsplit('/').next().unwrap_or(branch);
    let start = folder.strip_suffix(topic);
    start.is_some_and(|start| start.ends_with(NAME_SEPARATORS))
}
