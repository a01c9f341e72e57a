//! Telling which project a directory belongs to, and which repositories are one project.

mod checkout;
mod groups;

use std::collections::BTreeMap;
use std::path::Path;

pub use checkout::GitCheckout;
pub use groups::group_projects;

use crate::agents;
use crate::model::{Project, ProjectId};
use crate::util::env::Env;

/// Folders in which people and tools keep worktrees inside the main checkout. Agents add their own.
const WORKTREE_FOLDERS: [&str; 3] = ["/.worktrees/", "/.git/", "/.conductor/"];

/// What a directory says about its project.
pub struct ProjectIdentity {
    /// The top of the project, portable.
    pub path: String,
    checkout: Option<GitCheckout>,
    /// It is or was a git checkout, though it may be gone.
    is_versioned: bool,
    is_missing: bool,
}

impl ProjectIdentity {
    /// `had_branch` says that the agent saw a git branch there.
    pub fn of_directory(env: &Env, directory: &str, had_branch: bool) -> Self {
        let real = Path::new(directory).canonicalize().ok();
        let start = real.as_deref().unwrap_or(Path::new(directory));
        let checkout = GitCheckout::containing(start, &env.home);
        let top = checkout
            .as_ref()
            .map_or(start, |found| &found.main_worktree);
        let mut path = portable_path(env, &top.to_string_lossy());
        let folders = WORKTREE_FOLDERS
            .into_iter()
            .chain(agents::worktree_folders());
        let worktree = folders.filter_map(|folder| path.find(folder)).min();
        let worktree = worktree.filter(|_| checkout.is_none());
        path.truncate(worktree.unwrap_or(path.len()));
        Self {
            is_versioned: checkout.is_some() || worktree.is_some() || had_branch,
            is_missing: real.is_none(),
            checkout,
            path,
        }
    }

    /// For a project that is known by a name alone.
    fn from_name(name: &str) -> Self {
        Self {
            path: name.to_owned(),
            checkout: None,
            is_versioned: false,
            is_missing: false,
        }
    }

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

    /// The known project that this directory is part of, by the strongest evidence there is.
    pub fn find_project<'a>(
        &self,
        known: impl Iterator<Item = &'a Project> + Clone,
    ) -> Option<&'a Project> {
        let first = |test: &dyn Fn(&Project) -> bool| known.clone().find(|project| test(project));
        let same_remote = |p: &Project| self.remote().is_some_and(|r| p.remotes.contains(r));
        let same_root = |p: &Project| {
            let root = || self.root_commit();
            !p.root_commits.is_empty() && root().is_some_and(|r| p.root_commits.contains(r))
        };
        // Another checkout may have taken the place of the one that was there.
        let same_place = |p: &Project| {
            p.paths.contains(&self.path)
                && (p.root_commits.is_empty() || same_root(p) || self.root_commit().is_none())
        };
        // Forks and copies of a template share a root commit, and differ in their remotes.
        let moved = |p: &Project| (p.remotes.is_empty() || self.remote().is_none()) && same_root(p);
        let above = || {
            let parents = self
                .path
                .rmatch_indices('/')
                .map(|(at, _)| &self.path[..at]);
            let mut parents = parents.filter(|path| *path != "~");
            parents.find_map(|path| first(&|p| p.is_checkout && p.paths.contains(path)))
        };
        // It must learn of a remote added since, which is what groups it with other clones.
        let gained_remote = |p: &Project| p.remotes.is_empty() && same_place(p);
        first(&gained_remote)
            .or_else(|| first(&same_remote))
            .or_else(|| first(&same_place))
            .or_else(|| first(&moved))
            .or_else(|| (self.is_missing && self.checkout.is_none()).then(above)?)
    }

    /// Finds or starts this directory's project, and teaches it the directory's aliases.
    pub fn find_or_create_project(&self, known: &mut BTreeMap<ProjectId, Project>) -> ProjectId {
        let found = self
            .find_project(known.values())
            .map(|project| project.id.clone());
        let id = found.unwrap_or_else(|| self.new_project_id());
        let project = known.entry(id.clone()).or_insert_with(|| Project {
            id: id.clone(),
            name: self.name().to_owned(),
            is_checkout: false,
            remotes: Default::default(),
            root_commits: Default::default(),
            paths: Default::default(),
            unknown: Default::default(),
        });
        project.is_checkout |= self.is_versioned;
        project.remotes.extend(self.remote().cloned());
        if project.root_commits.is_empty() {
            project.root_commits.extend(self.root_commit().cloned());
        }
        let covered = |path: &String| Path::new(&self.path).starts_with(path);
        if self.checkout.is_some() || !project.paths.iter().any(covered) {
            project.paths.insert(self.path.clone());
        }
        id
    }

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
        slug.truncate(40);
        let slug = if slug.is_empty() { "project" } else { &slug };
        ProjectId(format!("{slug}-{}", &hash[..10]))
    }
}

/// The project with this name or a path that ends in it, or else a new one.
pub fn find_or_create_by_name(known: &mut BTreeMap<ProjectId, Project>, name: &str) -> ProjectId {
    let name = name.trim().trim_matches('/');
    let ending = format!("/{name}").to_lowercase();
    let ends = |path: &String| format!("/{path}").to_lowercase().ends_with(&ending);
    let fits = |p: &&Project| p.name.eq_ignore_ascii_case(name) || p.paths.iter().any(ends);
    match known.values().find(fits) {
        Some(project) => project.id.clone(),
        None => ProjectIdentity::from_name(name).find_or_create_project(known),
    }
}

/// A path that means the same on any machine: `/` between folders, `~` for anybody's home.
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
    let below_home = match parts[..] {
        ["", "home" | "Users", _, ..] => 3,
        ["", "root", ..] => 2,
        [drive, "Users", _, ..] if drive.ends_with(':') => 3,
        _ => return parts.join("/"),
    };
    [&["~"], &parts[below_home..]].concat().join("/")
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
