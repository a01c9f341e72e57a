//! Works out which project a directory belongs to.

use std::collections::BTreeMap;
use std::path::Path;

use super::checkout::GitCheckout;
use crate::agents;
use crate::model::{Project, ProjectId};
use crate::util::env::Env;

/// People and tools keep git worktrees in these folders inside the main checkout. Agents add their
/// own.
const WORKTREE_FOLDERS: [&str; 3] = ["/.worktrees/", "/.git/", "/.conductor/"];

/// A project id is a slug of at most this many bytes, a hyphen and a hash.
const MAX_SLUG_BYTES: usize = 40;
const ID_HASH_DIGITS: usize = 10;

/// The facts about a directory that identify its project: its path, git remote and root commit.
pub struct ProjectIdentity {
    /// The project's top folder, in the form that [`portable_path`] gives.
    pub path: String,
    checkout: Option<GitCheckout>,
    /// The directory is in a git checkout, or was in one that no longer exists.
    is_versioned: bool,
    /// The directory does not exist on this machine.
    is_missing: bool,
}

impl ProjectIdentity {
    /// Inspects a directory, which need not exist. `had_branch` says that the agent recorded a git
    /// branch there.
    pub fn of_directory(env: &Env, directory: &str, had_branch: bool) -> Self {
        let canonical = Path::new(directory).canonicalize().ok();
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
        Self {
            is_versioned: checkout.is_some() || worktree_start.is_some() || had_branch,
            is_missing: canonical.is_none(),
            checkout,
            path,
        }
    }

    /// Creates the identity of a project for which only a name is known.
    fn from_name(name: &str) -> Self {
        Self {
            path: name.to_owned(),
            checkout: None,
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
        self.checkout.as_ref()?.remote.as_ref()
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
        self.remote()
            .is_some_and(|remote| project.remotes.contains(remote))
    }

    fn has_same_root_commit(&self, project: &Project) -> bool {
        // Finding the root commit walks the whole history, so the cheap test comes first.
        !project.root_commits.is_empty()
            && self
                .root_commit()
                .is_some_and(|root| project.root_commits.contains(root))
    }

    /// Returns whether the project has this path, unless an unrelated checkout has replaced it
    /// there.
    fn has_same_path(&self, project: &Project) -> bool {
        project.paths.contains(&self.path)
            && (project.root_commits.is_empty()
                || self.has_same_root_commit(project)
                || self.root_commit().is_none())
    }

    /// Matches by root commit unless both sides have a remote. Forks and copies of a template share
    /// a root commit, and differ only in their remotes.
    fn is_moved_checkout_of(&self, project: &Project) -> bool {
        (project.remotes.is_empty() || self.remote().is_none())
            && self.has_same_root_commit(project)
    }

    /// For a directory that no longer exists, finds the nearest known checkout above it.
    fn find_enclosing_checkout<'a>(
        &self,
        known: impl Iterator<Item = &'a Project> + Clone,
    ) -> Option<&'a Project> {
        if !self.is_missing || self.checkout.is_some() {
            return None;
        }
        let ancestors = self
            .path
            .rmatch_indices('/')
            .map(|(slash, _)| &self.path[..slash]);
        ancestors.filter(|path| *path != "~").find_map(|path| {
            known
                .clone()
                .find(|project| project.is_checkout && project.paths.contains(path))
        })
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
        project.is_checkout |= self.is_versioned;
        project.remotes.extend(self.remote().cloned());
        if project.root_commits.is_empty() {
            project.root_commits.extend(self.root_commit().cloned());
        }
        let contains_directory = |path: &String| Path::new(&self.path).starts_with(path);
        if self.checkout.is_some() || !project.paths.iter().any(contains_directory) {
            project.paths.insert(self.path.clone());
        }
        id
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

/// Converts a path to a form that is the same on every machine, with `/` between folders and `~`
/// for any user's home directory.
pub fn portable_path(env: &Env, path: &str) -> String {
    let real_home = env.home.canonicalize().ok();
    let homes = [Some(&env.home), real_home.as_ref()].into_iter().flatten();
    let mut homes = homes.filter(|home| home.parent().is_some());
    let path = match homes.find_map(|home| Path::new(path).strip_prefix(home).ok()) {
        Some(rest) => format!("~/{}", rest.display()),
        None => path.to_owned(),
    };
    let parts: Vec<&str> = path
        .trim_end_matches(['/', '\\'])
        .split(['/', '\\'])
        .collect();
    let home_components = match parts[..] {
        ["", "home" | "Users", _, ..] => 3,
        ["", "root", ..] => 2,
        [drive, "Users", _, ..] if drive.ends_with(':') => 3,
        _ => return parts.join("/"),
    };
    [&["~"], &parts[home_components..]].concat().join("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_home_becomes_a_tilde_by_whole_components() {
        let env = Env::for_home("/srv/sam".as_ref());
        for (path, expected) in [
            ("/srv/sam/shop/", "~/shop"),
            ("/srv/samantha/shop", "/srv/samantha/shop"),
            ("/Users/kim/code/shop", "~/code/shop"),
            (r"C:\Users\kim\code\shop", "~/code/shop"),
            ("/home/kim", "~"),
        ] {
            assert_eq!(portable_path(&env, path), expected);
        }
    }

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
}
