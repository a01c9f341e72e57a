//! Works out where an archived memory or plan file belongs on this machine.

use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::files::ArchivedFile;
use crate::agents::{self, MemoryOwner};
use crate::history::History;
use crate::index::SessionRow;
use crate::project::{GitCheckout, portable_path};
use crate::util::platform;

/// A path in an agent's folder.
pub struct Destination {
    /// The agent's folder, outside of which nothing may be written.
    root: PathBuf,
    pub path: PathBuf,
}

impl Destination {
    /// Returns where the agent looks for the file. `directory` is the project's checkout, if deja
    /// is not to find one.
    pub fn of(history: &History, archived: ArchivedFile, directory: Option<&Path>) -> Result<Self> {
        let (app, ArchivedFile { row, file }) = (history.app, archived);
        let agent = agents::find(&row.key.agent)?;
        let name = agent.name();
        let location = agent
            .memory_location(file)
            .with_context(|| format!("deja knows no place where {name} keeps such a file"))?;
        let session = history.open_session(row)?.with_divergence(None).session()?;
        let original = Path::new(&session.path);
        let is_local = app.is_this_machine(&row.machine, row.started);
        let roots = agent.memory_roots(location, &app.env, &app.config);
        let original_root = roots
            .iter()
            .find(|root| is_local && original.starts_with(root));
        let root = original_root.or(roots.first()).with_context(|| {
            format!("a variable points deja away from the folder of {name}; unset it")
        })?;

        let mut project_folder = original_root
            .filter(|_| directory.is_none())
            .and_then(|root| location.project_folder_name(root, original));
        if project_folder.is_none() && matches!(location.owner, MemoryOwner::InPath(_)) {
            let directory = match directory {
                Some(directory) => directory.to_owned(),
                None => find_directory(history, row).with_context(|| {
                    let project = history.project_name(row);
                    format!("deja knows no checkout of {project} here; name one with --dir")
                })?,
            };
            // Agents name the folder after the path without symbolic links.
            let directory = platform::as_working_directory(&directory).unwrap_or(directory);
            let folder = location.project_folder_for(root, &directory);
            project_folder = Some(folder.with_context(|| {
                format!("deja finds no folder of {name} for {}", directory.display())
            })?);
        }
        let session_id = session.parent.as_deref();
        let path = location
            .path_of(root, project_folder.as_deref(), session_id, &file.name)
            .with_context(|| format!("its archived path is not one that {name} uses"))?;
        Ok(Self {
            root: root.clone(),
            path,
        })
    }

    /// Fails if writing the file would replace a symbolic link, or follow one out of the agent's
    /// folder.
    pub fn check_links(&self) -> Result<()> {
        ensure!(
            !self.path.is_symlink(),
            "it is a symbolic link, which deja does not replace"
        );
        let mut folders = self.path.ancestors().skip(1);
        let existing = folders.find(|folder| folder.symlink_metadata().is_ok());
        if let Some(folder) = existing.filter(|folder| folder.starts_with(&self.root)) {
            let root = self.root.canonicalize()?;
            ensure!(
                folder
                    .canonicalize()
                    .is_ok_and(|real| real.starts_with(root)),
                "a symbolic link leads {} out of the agent's folder",
                folder.display()
            );
        }
        Ok(())
    }
}

/// Finds this machine's counterpart of a file's directory: the same place in the checkout that the
/// user is in, or else in any checkout of the project that deja knows.
fn find_directory(history: &History, row: &SessionRow) -> Option<PathBuf> {
    let (env, project) = (&history.app.env, history.project_of(row));
    let projects = history.projects();
    let repositories = projects.get(&project)?.iter();
    let roots: Vec<&String> = repositories
        .flat_map(|repository| &repository.paths)
        .filter(|root| platform::is_rooted(root))
        .collect();
    let current = GitCheckout::containing(&env.cwd, &env.home)
        .map_or(env.cwd.clone(), |checkout| checkout.main_worktree);
    let known = roots.iter().map(|root| env.absolute_path(Path::new(root)));
    let checkout = std::iter::once(current)
        .chain(known)
        .find(|folder| folder.is_dir() && history.project_at(folder) == Some(project))?;

    let original = PathBuf::from(portable_path(env, &row.directory));
    let is_plain = |path: &&Path| {
        let mut parts = path.components();
        parts.all(|part| matches!(part, Component::Normal(_)))
    };
    let subfolder = roots
        .iter()
        .filter_map(|root| original.strip_prefix(root).ok())
        .filter(is_plain)
        .map(|below| checkout.join(below))
        .find(|folder| folder.is_dir());
    Some(subfolder.unwrap_or(checkout))
}
