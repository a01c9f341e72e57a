//! Finds this machine's counterpart of the directory that a session worked in.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::agent_store::is_safe_relative_path;
use super::local_copy::LocalCopy;
use crate::history::History;
use crate::index::SessionRow;
use crate::project::{GitCheckout, portable_path};
use crate::util::env::Env;
use crate::util::platform;

/// Chooses the directory to resume in: that of a local copy if it still exists, or else the same
/// place within a checkout of the session's project on this machine.
pub fn find_working_directory(
    history: &History,
    row: &SessionRow,
    local_copies: &[LocalCopy],
) -> Result<PathBuf> {
    if let Some(copy) = local_copies.iter().find(|copy| copy.directory.is_dir()) {
        return Ok(resolve_links(&copy.directory));
    }
    let (short_id, original) = (history.short_id(row), &row.directory);
    let project_roots = project_roots(history, row);
    let Some(checkout) = find_checkout(history, row, &project_roots) else {
        if !local_copies.is_empty() && history.app.is_this_machine(&row.machine, row.started) {
            bail!(
                "the session's directory {original:?} is gone; read it with `deja show {short_id}`, or say where to go on with `deja resume {short_id} --dir DIR`"
            );
        }
        let (name, machine) = (history.project_name(row), &row.machine);
        bail!(
            "{short_id} ran in {original:?} on {machine}, and deja knows no checkout of {name} here; name one with `deja resume {short_id} --dir DIR`"
        );
    };
    let original = portable_path(&history.app.env, original);
    let same_subfolder = project_roots
        .iter()
        .filter_map(|root| path_below_root(&original, root))
        .map(|relative| checkout.join(relative))
        .filter(|folder| folder.is_dir())
        .max();
    Ok(resolve_links(&same_subfolder.unwrap_or(checkout)))
}

/// Lists the top folders that the session's project has had on any machine, as portable paths.
pub fn project_roots(history: &History, row: &SessionRow) -> Vec<String> {
    let projects = history.projects();
    let repositories = projects.get(&history.project_of(row)).into_iter().flatten();
    let roots = repositories.flat_map(|repository| &repository.paths);
    roots.cloned().collect()
}

/// Returns the top of the checkout that `directory` is in, or else `directory` itself.
pub fn checkout_top<'a>(env: &Env, directory: &'a Path) -> &'a Path {
    // It may be a linked worktree, whose top folder is not the main one.
    let top = GitCheckout::containing(directory, &env.home).and_then(|_| {
        directory
            .ancestors()
            .find(|top| GitCheckout::at(top).is_some())
    });
    top.unwrap_or(directory)
}

/// Returns the path that an agent which starts in `directory` gets as its working directory. An
/// agent may refuse a session that names the same place by a link or with `..`.
pub fn resolve_links(directory: &Path) -> PathBuf {
    platform::as_working_directory(directory).unwrap_or_else(|_| directory.to_owned())
}

/// Finds a checkout of the session's project: the one that the user is in, or else the first of
/// `project_roots`, the project's top folders on any machine, that is one here.
fn find_checkout(history: &History, row: &SessionRow, project_roots: &[String]) -> Option<PathBuf> {
    let (env, project) = (&history.app.env, history.project_of(row));
    let current = checkout_top(env, &env.cwd).to_owned();
    let is_bare =
        |folder: &Path| GitCheckout::at(folder).is_some() && !folder.join(".git").exists();
    let known = project_roots
        .iter()
        .filter(|root| platform::is_rooted(root))
        .map(|root| env.absolute_path(root.as_ref()));
    std::iter::once(current).chain(known).find(|folder| {
        folder.is_dir() && !is_bare(folder) && history.project_at(folder) == Some(project)
    })
}

/// Returns the part of `directory` below a project's top folder `root`. It matches whole folder
/// names, and a `~` in `root` may stand for any home directory.
fn path_below_root<'a>(directory: &'a str, root: &str) -> Option<&'a str> {
    let folders = format!("{}/", root.trim_start_matches('~'));
    let find_in_any_case = || {
        let found = directory
            .to_ascii_lowercase()
            .find(&folders.to_ascii_lowercase());
        found.filter(|_| platform::ignores_case(root))
    };
    let start = directory.find(&folders).or_else(find_in_any_case)?;
    let relative = &directory[start + folders.len()..];
    (root != "~" && is_safe_relative_path(relative)).then_some(relative)
}

#[cfg(test)]
mod tests {
    use super::path_below_root;

    #[test]
    fn a_root_matches_only_whole_folder_names() {
        assert_eq!(
            path_below_root("/srv/sam/shop/src/cart", "~/shop"),
            Some("src/cart")
        );
        assert_eq!(path_below_root("d:/Shop/Src", "D:/shop"), Some("Src"));
        assert_eq!(path_below_root("~/shopping/src", "~/shop"), None);
        assert_eq!(path_below_root("~/myshop/src", "~/shop"), None);
        assert_eq!(path_below_root("~/shop/../secrets", "~/shop"), None);
    }
}
