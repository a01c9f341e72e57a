//! Lists the projects that have history, and finds one by name or directory.
//!
//! Several repositories can form one project. The numbers returned here are always those of the
//! repository that represents the project, which is called its leader.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;

use anyhow::{Result, bail};

use super::sessions::History;
use crate::archive::ProjectMerges;
use crate::index::{ProjectNumber, SessionRow};
use crate::model::Project;
use crate::project::{ProjectIdentity, group_projects, has_ending, portable_path};
use crate::util::platform;

/// The error for a name that is not the exact name of one project.
#[derive(Debug)]
pub struct InexactProject {
    pub name: String,
    /// Several projects have exactly this name. Otherwise none has.
    pub is_ambiguous: bool,
    /// The projects that the user may have meant, each as `name (id)`.
    pub candidates: Vec<String>,
}

impl fmt::Display for InexactProject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, candidates) = (&self.name, self.candidates.join(", "));
        if self.is_ambiguous {
            write!(f, "{name:?} fits several projects; use one of {candidates}")
        } else if candidates.is_empty() {
            write!(
                f,
                "no project is called {name:?}; `deja project list` shows them"
            )
        } else {
            write!(
                f,
                "no project is called exactly {name:?}; did you mean {candidates}?"
            )
        }
    }
}

impl std::error::Error for InexactProject {}

impl History<'_> {
    /// Returns the project that a session belongs to.
    pub fn project_of(&self, row: &SessionRow) -> ProjectNumber {
        self.index.table.project_leader(row.project)
    }

    pub fn project_name(&self, row: &SessionRow) -> &str {
        self.name_of_project(self.project_of(row))
    }

    /// Returns a name that no other project has: that of the project's folder, or else the end of
    /// its remote or path.
    pub fn name_of_project(&self, leader: ProjectNumber) -> &str {
        self.index.table.distinct_project_name(leader)
    }

    /// Returns the name of the project that a repository is part of, or the repository's own name
    /// if it is not indexed yet.
    pub fn name_of_repository<'p>(&'p self, repository: &'p Project) -> &'p str {
        let mut indexed = self.index.table.archived_projects();
        match indexed.find(|(_, project)| project.id == repository.id) {
            Some((number, _)) => self.name_of_project(self.index.table.project_leader(number)),
            None => &repository.name,
        }
    }

    /// Returns the repositories of each project, with the leader first.
    pub fn projects(&self) -> HashMap<ProjectNumber, Vec<&Project>> {
        self.index.table.by_leader(self.visible_repositories())
    }

    /// Returns the repositories that are still in the archive and are not hidden.
    fn visible_repositories(&self) -> impl Iterator<Item = (ProjectNumber, &Project)> {
        let projects = self.index.table.archived_projects();
        projects
            .filter(|(_, project)| self.includes_hidden || !self.app.is_project_excluded(project))
    }

    /// Returns the project that a directory is part of, if that project has any history.
    pub fn project_at(&self, directory: &Path) -> Option<ProjectNumber> {
        let identity =
            ProjectIdentity::of_directory(&self.app.env, &directory.to_string_lossy(), false);
        let (numbers, known): (Vec<_>, Vec<_>) = self.visible_repositories().unzip();
        let position = match identity.find_project(known.iter().copied()) {
            Some(found) => known.iter().position(|project| project.id == found.id),
            None if identity.has_checkout() => self.find_relative(&identity, &known),
            None => None,
        };
        Some(self.index.table.project_leader(numbers[position?]))
    }

    /// For a checkout without sessions, returns the position of a repository in `known` that it
    /// would be grouped with.
    fn find_relative(&self, identity: &ProjectIdentity, known: &[&Project]) -> Option<usize> {
        let newcomer = identity.to_project(known);
        let all = [known, &[&newcomer]].concat();
        let leaders = group_projects(&self.app.env, &all, &ProjectMerges::new());
        let (own_leader, others) = leaders.split_last()?;
        others.iter().position(|leader| leader == own_leader)
    }

    /// Returns the projects that `name` refers to. It is tried in turn as an id, a directory, a
    /// whole name, the end of a path or remote, and lastly as part of a name or the start of an id.
    pub fn projects_named(&self, name: &str) -> Vec<ProjectNumber> {
        let wanted = name.trim_end_matches('/').to_lowercase();
        let by_directory = || {
            if !platform::is_written_as_path(name) {
                return None;
            }
            let directory = self.app.env.absolute_path(name.as_ref());
            Some(vec![self.project_at(&directory)?])
        };
        let matches_partly = |project: &Project| {
            project.name.to_lowercase().contains(&wanted) || project.id.0.starts_with(&wanted)
        };
        self.projects_where(|project| project.id.0 == wanted)
            .or_else(by_directory)
            .or_else(|| self.projects_where(|project| project.name.to_lowercase() == wanted))
            .or_else(|| Some(vec![self.project_shown_as(&wanted)?]))
            .or_else(|| self.projects_where(|project| has_address(project, &wanted)))
            .or_else(|| self.projects_where(matches_partly))
            .unwrap_or_default()
    }

    /// Returns the one project that has exactly this id, directory or name. Commands that delete
    /// must use this, since a part of a name can fit a different project each time.
    pub fn find_project_exactly(&self, name: &str) -> Result<ProjectNumber, InexactProject> {
        let wanted = name.trim().trim_end_matches('/').to_lowercase();
        // A longer name must fit no other project either. That one could otherwise take over the
        // name once this one is deleted.
        let by_longer_name = || {
            let projects = self.projects_where(|project| has_address(project, &wanted));
            projects.filter(|_| wanted.contains('/') && !platform::is_rooted(name))
        };
        let exact = self
            .projects_where(|project| project.id.0 == wanted)
            .or_else(|| self.projects_at_exact_path(name))
            .or_else(|| self.projects_where(|project| project.name.to_lowercase() == wanted))
            .or_else(by_longer_name);
        let is_ambiguous = exact.as_ref().is_some_and(|projects| projects.len() > 1);
        let candidates = match exact {
            Some(projects) if !is_ambiguous && self.names_whole_project(name, projects[0]) => {
                return Ok(projects[0]);
            }
            Some(projects) => projects,
            None if wanted.is_empty() => Vec::new(),
            None => self.projects_named(name),
        };
        Err(InexactProject {
            name: name.to_owned(),
            is_ambiguous,
            candidates: self.describe_projects(&candidates),
        })
    }

    /// Returns false for a name that only a part of the project has, such as a deleted worktree.
    /// Someone who deletes by that name does not expect the rest to go too.
    fn names_whole_project(&self, name: &str, leader: ProjectNumber) -> bool {
        let name = name.trim().trim_end_matches('/');
        let project = self.index.table.project(leader);
        let is_path = platform::is_written_as_path(name);
        name.eq_ignore_ascii_case(&project.id.0)
            || has_ending(name, &project.name)
            || has_ending(name, self.name_of_project(leader))
            || project
                .known_remotes()
                .any(|remote| has_ending(remote, name))
            || is_path && self.app.env.absolute_path(name.as_ref()).is_dir()
    }

    /// Returns the project of a folder that exists, or those that had exactly this folder. A
    /// mistyped path must not stand for the checkout around it.
    fn projects_at_exact_path(&self, name: &str) -> Option<Vec<ProjectNumber>> {
        let is_path = platform::is_written_as_path(name);
        let directory = is_path.then(|| self.app.env.absolute_path(name.as_ref()))?;
        if directory.is_dir() {
            return Some(vec![self.project_at(&directory)?]);
        }
        let path = portable_path(&self.app.env, &directory.to_string_lossy());
        self.projects_where(|project| project.paths.contains(&path))
    }

    /// Returns the project that is listed under this name, which is in lower case.
    fn project_shown_as(&self, name: &str) -> Option<ProjectNumber> {
        let mut leaders = self
            .visible_repositories()
            .map(|(number, _)| self.index.table.project_leader(number));
        leaders.find(|leader| self.name_of_project(*leader).to_lowercase() == name)
    }

    /// Returns the projects that have a matching repository, or `None` if there are none.
    fn projects_where(&self, matches: impl Fn(&Project) -> bool) -> Option<Vec<ProjectNumber>> {
        let mut found: Vec<_> = self
            .visible_repositories()
            .filter(|(_, project)| matches(project))
            .map(|(number, _)| self.index.table.project_leader(number))
            .collect();
        found.sort_unstable();
        found.dedup();
        (!found.is_empty()).then_some(found)
    }

    /// Returns the one project that `name` refers to, and fails if there are none or several.
    pub fn find_project(&self, name: &str) -> Result<ProjectNumber> {
        match self.projects_named(name)[..] {
            [only] => Ok(only),
            [] => bail!("no project is called {name:?}; `deja project list` shows them"),
            ref many => bail!(InexactProject {
                name: name.to_owned(),
                is_ambiguous: true,
                candidates: self.describe_projects(many),
            }),
        }
    }

    /// Describes each project as `name (id)`.
    fn describe_projects(&self, leaders: &[ProjectNumber]) -> Vec<String> {
        let describe = |leader: &ProjectNumber| {
            let id = &self.index.table.project(*leader).id;
            format!("{} ({id})", self.name_of_project(*leader))
        };
        let mut descriptions: Vec<_> = leaders.iter().map(describe).collect();
        descriptions.sort();
        descriptions
    }
}

/// Returns whether one of the project's paths or remotes ends with these whole components.
fn has_address(project: &Project, ending: &str) -> bool {
    let mut addresses = project.paths.iter().chain(project.known_remotes());
    addresses.any(|address| has_ending(address, ending))
}
