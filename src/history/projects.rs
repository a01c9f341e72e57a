//! Lists the projects that have history, and finds one by name or directory.
//!
//! Several repositories can form one project. The numbers returned here are always those of the
//! repository that represents the project, which is called its leader.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;

use anyhow::{Result, bail};

use super::sessions::History;
use crate::index::{ProjectNumber, SessionRow};
use crate::model::Project;
use crate::project::ProjectIdentity;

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
        self.project_leaders[row.project]
    }

    pub fn project_name(&self, row: &SessionRow) -> &str {
        &self.index.table.project(self.project_of(row)).name
    }

    /// Returns the repositories of each project, with the leader first.
    pub fn projects(&self) -> HashMap<ProjectNumber, Vec<&Project>> {
        let mut projects: HashMap<ProjectNumber, Vec<&Project>> = HashMap::new();
        for (number, repository) in self.visible_repositories() {
            let leader = self.project_leaders[number];
            let members = projects.entry(leader).or_default();
            if number == leader {
                members.insert(0, repository);
            } else {
                members.push(repository);
            }
        }
        projects
    }

    /// Returns the repositories that are still in the archive and are not hidden.
    fn visible_repositories(&self) -> impl Iterator<Item = (ProjectNumber, &Project)> {
        let table = &self.index.table;
        table.all_projects().filter(|(_, project)| {
            table.indexed_tips().contains_key(&project.id)
                && (self.includes_hidden || !self.app.is_project_excluded(project))
        })
    }

    /// Returns the project that a directory is part of, if that project has any history.
    pub fn project_at(&self, directory: &Path) -> Option<ProjectNumber> {
        let identity =
            ProjectIdentity::of_directory(&self.app.env, &directory.to_string_lossy(), false);
        let known: Vec<_> = self.visible_repositories().collect();
        let found = identity.find_project(known.iter().map(|(_, project)| *project))?;
        let (number, _) = known.iter().find(|(_, project)| project.id == found.id)?;
        Some(self.project_leaders[*number])
    }

    /// Returns the projects that `name` refers to. It is tried in turn as an id, a directory, a
    /// whole name, the end of a path or remote, and lastly as part of a name or the start of an id.
    pub fn projects_named(&self, name: &str) -> Vec<ProjectNumber> {
        let wanted = name.trim_end_matches('/').to_lowercase();
        let by_directory = || {
            if !name.starts_with(['.', '/', '~']) {
                return None;
            }
            let directory = self.app.env.absolute_path(name.as_ref());
            Some(vec![self.project_at(&directory)?])
        };
        let has_path_or_remote = |project: &Project| {
            let mut aliases = project.paths.iter().chain(&project.remotes);
            aliases.any(|alias| alias.to_lowercase().ends_with(&format!("/{wanted}")))
        };
        let matches_partly = |project: &Project| {
            project.name.to_lowercase().contains(&wanted) || project.id.0.starts_with(&wanted)
        };
        self.projects_where(|project| project.id.0 == wanted)
            .or_else(by_directory)
            .or_else(|| self.projects_where(|project| project.name.to_lowercase() == wanted))
            .or_else(|| self.projects_where(has_path_or_remote))
            .or_else(|| self.projects_where(matches_partly))
            .unwrap_or_default()
    }

    /// Returns the one project that has exactly this id, directory or name. Commands that delete
    /// must use this, since a part of a name can fit a different project each time.
    pub fn find_project_exactly(&self, name: &str) -> Result<ProjectNumber, InexactProject> {
        let wanted = name.trim().trim_end_matches('/').to_lowercase();
        let by_directory = || {
            let is_path = name.starts_with(['.', '/', '~']);
            let directory = is_path.then(|| self.app.env.absolute_path(name.as_ref()))?;
            Some(vec![self.project_at(&directory)?])
        };
        let exact = self
            .projects_where(|project| project.id.0 == wanted)
            .or_else(by_directory)
            .or_else(|| self.projects_where(|project| project.name.to_lowercase() == wanted));
        let is_ambiguous = exact.is_some();
        let candidates = match exact {
            Some(projects) if projects.len() == 1 => return Ok(projects[0]),
            Some(projects) => projects,
            None if wanted.is_empty() => Vec::new(),
            None => self.projects_named(name),
        };
        let describe = |number: &ProjectNumber| {
            let project = self.index.table.project(*number);
            format!("{} ({})", project.name, project.id)
        };
        Err(InexactProject {
            name: name.to_owned(),
            is_ambiguous,
            candidates: candidates.iter().map(describe).collect(),
        })
    }

    /// Returns the projects that have a matching repository, or `None` if there are none.
    fn projects_where(&self, matches: impl Fn(&Project) -> bool) -> Option<Vec<ProjectNumber>> {
        let mut found: Vec<_> = self
            .visible_repositories()
            .filter(|(_, project)| matches(project))
            .map(|(number, _)| self.project_leaders[number])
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
            ref many => {
                let ids: Vec<_> = many
                    .iter()
                    .map(|number| &*self.index.table.project(*number).id.0)
                    .collect();
                bail!(
                    "{name:?} fits several projects; use one of {}",
                    ids.join(", ")
                )
            }
        }
    }
}
