//! Works out which project a directory belongs to.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::checkout::GitCheckout;
use super::paths::{folders_above, is_same_in_any_case, portable_path};
use super::remote::RemoteAliases;
use crate::agents;
use crate::model::{GitClues, Project, ProjectId, Session};
use crate::util::env::Env;
use crate::util::platform;

/// People and tools keep git worktrees in these folders inside the main checkout. Agents add their
/// own.
const WORKTREE_FOLDERS: [&str; 3] = ["/.worktrees/", "/.git/", "/.conductor/"];

/// A project id is a slug of at most this many bytes, a hyphen and a hash.
const MAX_SLUG_BYTES: usize = 40;
const ID_HASH_DIGITS: usize = 10;

/// The facts about a directory that identify its project: its path, git remote and root commit.
#[derive(Clone)]
pub struct ProjectIdentity {
    /// The project's top folder, in the form that [`portable_path`] gives.
    pub path: String,
    checkout: Option<Arc<GitCheckout>>,
    /// The forms of the checkout's remote, or of the one that the agent recorded. The first is the
    /// resolved one.
    remotes: Vec<String>,
    /// What a session shows of a checkout that cannot be inspected.
    clues: GitClues,
    /// The directory is in a git checkout, or was in one that no longer exists.
    is_versioned: bool,
    /// The directory does not exist on this machine.
    is_missing: bool,
}

impl ProjectIdentity {
    /// Inspects a directory, which need not exist. `had_branch` says that the agent recorded a git
    /// branch there.
    pub fn of_directory(env: &Env, directory: &str, had_branch: bool) -> Self {
        let canonical = platform::real_path(directory.as_ref()).ok();
        let start = canonical.as_deref().unwrap_or(Path::new(directory));
        let checkout = GitCheckout::containing(start, &env.home);
        let top = checkout
            .as_ref()
            .map_or(start, |checkout| &checkout.main_worktree);
        let mut path = portable_path(env, &top.to_string_lossy());
        // Without a checkout to ask, the path still shows where a worktree's main checkout was.
        let worktree_folders = WORKTREE_FOLDERS
            .into_iter()
            .chain(agents::worktree_folders());
        let worktree_starts = worktree_folders.filter_map(|folder| path.find(folder));
        let worktree_start = worktree_starts.min().filter(|_| checkout.is_none());
        path.truncate(worktree_start.unwrap_or(path.len()));
        let with_remote = checkout.iter().filter(|checkout| checkout.has_remote());
        let remotes = with_remote.flat_map(|checkout| checkout.remotes(&RemoteAliases::load(env)));
        Self {
            remotes: remotes.collect(),
            clues: GitClues::default(),
            is_versioned: checkout.is_some() || worktree_start.is_some() || had_branch,
            is_missing: canonical.is_none(),
            checkout: checkout.map(Arc::new),
            path,
        }
    }

    /// Adds what a session that started in this directory shows of its repository. That counts
    /// only if the checkout is gone.
    pub fn with_session(mut self, env: &Env, aliases: &RemoteAliases, session: &Session) -> Self {
        let recorded = session.git.remotes.first();
        let recorded = recorded.map_or(Vec::new(), |remote| aliases.forms_of_remote(remote));
        if self.is_other_checkout_than(&recorded, &session.git) {
            self.path = portable_path(env, session.directories.first().map_or("", String::as_str));
            (self.checkout, self.is_missing) = (None, true);
        }
        if self.checkout.is_some() {
            return self;
        }
        // An agent may record the branch `HEAD` outside a checkout too.
        let had_branch = session.branches.iter().any(|branch| branch != "HEAD");
        self.is_versioned |=
            had_branch || !recorded.is_empty() || !session.git.start_commits.is_empty();
        // A folder that is still there may have been emptied by the removal of its worktree.
        if !matches!(&*self.path, "~" | "") && (self.is_missing || self.is_versioned) {
            self.remotes = recorded;
            self.clues = session.git_clues();
        }
        self
    }

    /// Returns whether the checkout here has neither the remote nor the commit that a session
    /// recorded. It has then replaced the session's checkout, or only surrounds its folder.
    fn is_other_checkout_than(&self, recorded_remotes: &[String], clues: &GitClues) -> bool {
        let Some(checkout) = &self.checkout else {
            return false;
        };
        !recorded_remotes.is_empty()
            && !clues.start_commits.is_empty()
            && !recorded_remotes
                .iter()
                .any(|remote| self.remotes.contains(remote))
            && !clues
                .start_commits
                .iter()
                .any(|commit| checkout.has_commit(commit))
    }

    /// Returns whether the directory is in a checkout on this machine.
    pub fn has_checkout(&self) -> bool {
        self.checkout.is_some()
    }

    /// Creates the identity of a project for which only a name is known.
    fn from_name(name: &str) -> Self {
        Self {
            path: name.to_owned(),
            checkout: None,
            remotes: Vec::new(),
            clues: GitClues::default(),
            is_versioned: false,
            is_missing: false,
        }
    }

    /// Returns a name for the project, taken from its top folder.
    pub fn name(&self) -> &str {
        match self.path.rsplit('/').next() {
            Some("~") => "home",
            Some("") | None => "unknown",
            Some(name) => name.strip_suffix(".git").unwrap_or(name),
        }
    }

    fn remote(&self) -> Option<&String> {
        self.remotes.first()
    }

    fn root_commit(&self) -> Option<&String> {
        self.checkout.as_ref()?.root_commit()
    }

    /// Finds this directory's project among the `known` ones, trying the strongest evidence first.
    pub fn find_project<'a>(
        &self,
        known: impl Iterator<Item = &'a Project> + Clone,
    ) -> Option<&'a Project> {
        let find = |test: &dyn Fn(&Project) -> bool| known.clone().find(|project| test(project));
        // A project without a remote comes first, so that it learns of a remote that was added
        // later. The remote is what groups it with other clones.
        find(&|project| project.remotes.is_empty() && self.has_same_path(project))
            .or_else(|| find(&|project| self.has_same_remote(project)))
            .or_else(|| find(&|project| self.has_same_path(project)))
            .or_else(|| find(&|project| self.is_moved_checkout_of(project)))
            .or_else(|| self.find_enclosing_checkout(known.clone()))
    }

    fn has_same_remote(&self, project: &Project) -> bool {
        self.remotes
            .iter()
            .any(|remote| project.remotes.contains(remote))
    }

    fn has_same_root_commit(&self, project: &Project) -> bool {
        // Finding the root commit walks the whole history, so the cheap test comes first.
        !project.root_commits.is_empty()
            && self
                .root_commit()
                .is_some_and(|root| project.root_commits.contains(root))
    }

    /// Returns whether the directory and the project both have a remote, and not the same one.
    fn has_other_remote(&self, project: &Project) -> bool {
        let ours = || self.remotes.iter().chain(self.clues.sole_remote());
        let theirs = || project.known_remotes();
        ours().next().is_some()
            && theirs().next().is_some()
            && !ours().any(|remote| theirs().any(|other| other == remote))
    }

    /// Returns whether the project has this path, unless an unrelated checkout has replaced it
    /// there.
    fn has_same_path(&self, project: &Project) -> bool {
        // The disk gives an existing folder its one spelling. A deleted one has what was typed.
        let is_respelled = |path: &String| is_same_in_any_case(&self.path, path);
        let has_path = project.paths.contains(&self.path)
            || self.is_missing && project.paths.iter().any(is_respelled);
        if !has_path {
            return false;
        }
        if !project.root_commits.is_empty() && self.root_commit().is_some() {
            return self.has_same_root_commit(project);
        }
        // A printed remote can be another address of the same repository, so it decides nothing.
        self.remotes.is_empty() || project.remotes.is_empty() || self.has_same_remote(project)
    }

    /// Matches by root commit if neither side has a remote. Forks and copies of a template share a
    /// root commit, so the other cases are decided on each read, when all of them are known.
    fn is_moved_checkout_of(&self, project: &Project) -> bool {
        project.remotes.is_empty() && self.remotes.is_empty() && self.has_same_root_commit(project)
    }

    /// For a directory that no longer exists, finds the nearest known checkout above it.
    fn find_enclosing_checkout<'a>(
        &self,
        known: impl Iterator<Item = &'a Project> + Clone,
    ) -> Option<&'a Project> {
        if !self.is_missing || self.checkout.is_some() || !self.remotes.is_empty() {
            return None;
        }
        let enclosing = folders_above(&self.path).find_map(|path| {
            known
                .clone()
                .find(|project| project.is_checkout && project.paths.contains(path))
        });
        enclosing.filter(|project| !self.has_other_remote(project))
    }

    /// Finds or creates this directory's project in `known`, and adds the directory's remote, root
    /// commit and path to it.
    pub fn find_or_create_project(&self, known: &mut BTreeMap<ProjectId, Project>) -> ProjectId {
        let found = self
            .find_project(known.values())
            .map(|project| project.id.clone());
        let id = found.unwrap_or_else(|| self.new_project_id());
        let project = known
            .entry(id.clone())
            .or_insert_with(|| Project::new(id.clone(), self.name().to_owned()));
        // A project that began with a deleted worktree takes the name of its checkout.
        let began_without_checkout =
            project.root_commits.is_empty() && !project.clues.remotes.is_empty();
        if self.checkout.is_some() && began_without_checkout && !project.paths.contains(&self.path)
        {
            self.name().clone_into(&mut project.name);
        }
        project.is_checkout |= self.is_versioned;
        project.remotes.extend(self.remotes.iter().cloned());
        if project.root_commits.is_empty() {
            project.root_commits.extend(self.root_commit().cloned());
        }
        let contains_directory = |path: &String| Path::new(&self.path).starts_with(path);
        if self.checkout.is_some() || !project.paths.iter().any(contains_directory) {
            project.paths.insert(self.path.clone());
        }
        self.add_clues_to(project);
        id
    }

    /// Adds the session's clues to the project that holds it, if that project needs them.
    pub fn add_clues_to(&self, project: &mut Project) {
        let contains_directory = |path: &String| Path::new(&self.path).starts_with(path);
        if project.root_commits.is_empty() && project.paths.iter().any(contains_directory) {
            project
                .clues
                .merge(self.clues.clone(), GitClues::PROJECT_LIMIT);
        }
    }

    /// Describes this directory as a project of its own, for comparing it with the `known` ones.
    pub fn to_project(&self, known: &[&Project]) -> Project {
        let mut project = Project::new(ProjectId(String::new()), self.name().to_owned());
        project.is_checkout = self.is_versioned;
        project.remotes.extend(self.remotes.iter().cloned());
        project.paths.insert(self.path.clone());
        // Finding the root commit walks the whole history, so it is done only if it can matter.
        let needs_root = |other: &&Project| {
            other
                .worktree_of
                .iter()
                .any(|link| link.checkout == self.path)
                || !other.root_commits.is_empty()
                    && (other.remotes.is_empty() || self.remotes.is_empty())
        };
        if known.iter().any(needs_root) {
            project.root_commits.extend(self.root_commit().cloned());
        }
        project
    }

    /// Builds an id from a readable slug and a hash of the remote, the root commit or the path.
    fn new_project_id(&self) -> ProjectId {
        let identity = self.remote().or_else(|| self.root_commit());
        let hash = blake3::hash(identity.unwrap_or(&self.path).as_bytes()).to_hex();
        let name = self.remote().and_then(|remote| remote.rsplit('/').next());
        let name = name.unwrap_or(self.name()).to_ascii_lowercase();
        let words = name.split(|c: char| !c.is_ascii_alphanumeric());
        let mut slug = words
            .filter(|w| !w.is_empty())
            .collect::<Vec<_>>()
            .join("-");
        slug.truncate(MAX_SLUG_BYTES);
        let slug = if slug.is_empty() { "project" } else { &slug };
        ProjectId(format!("{slug}-{}", &hash[..ID_HASH_DIGITS]))
    }
}

/// Finds the project that has this name or a path that ends in it, or else creates one.
pub fn find_or_create_by_name(known: &mut BTreeMap<ProjectId, Project>, name: &str) -> ProjectId {
    let name = name.trim().trim_matches('/');
    let ending = format!("/{name}").to_lowercase();
    let ends_with_name = |path: &String| format!("/{path}").to_lowercase().ends_with(&ending);
    let matches_name =
        |p: &&Project| p.name.eq_ignore_ascii_case(name) || p.paths.iter().any(ends_with_name);
    match known.values().find(matches_name) {
        Some(project) => project.id.clone(),
        None => ProjectIdentity::from_name(name).find_or_create_project(known),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gone_worktrees_and_subfolders_join_a_checkout_but_not_a_plain_folder() {
        let env = Env::for_home("/nowhere/sam".as_ref());
        let mut known = BTreeMap::new();
        let mut assign = |dir, branch| {
            ProjectIdentity::of_directory(&env, dir, branch).find_or_create_project(&mut known)
        };
        let code = assign("/nowhere/code", false);
        let shop = assign("/nowhere/code/shop/.worktrees/tax", false);
        assert_ne!(code, shop);
        assert_eq!(assign("/nowhere/code/shop", true), shop);
        assert_eq!(assign("/nowhere/code/shop/src/cart", false), shop);
        assert_ne!(assign("/nowhere/code/shopping", true), shop);
    }

    #[test]
    fn a_deleted_folder_on_a_windows_drive_is_one_project_however_it_is_spelled() {
        let env = Env::for_home("/nowhere/sam".as_ref());
        let mut known = BTreeMap::new();
        for directory in [r"Q:\Gone\Shop", r"q:\gone\shop", r"\\?\Q:\Gone\Shop"] {
            ProjectIdentity::of_directory(&env, directory, false)
                .find_or_create_project(&mut known);
        }
        assert_eq!(known.len(), 1);
    }
}
