//! Finds this machine's counterpart of the directory that a session worked in.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::LocalCopy;
use crate::history::History;
use crate::index::SessionRow;
use crate::project::{GitCheckout, portable_path};

pub fn find_working_directory(
    history: &History,
    row: &SessionRow,
    owns: &[LocalCopy],
) -> Result<PathBuf> {
    let (env, project) = (&history.app.env, history.project_of(row));
    if let Some(own) = owns.iter().find(|own| own.directory.is_dir()) {
        return Ok(own.directory.clone());
    }
    let (short, was) = (history.short_id(row), &row.directory);
    if !owns.is_empty() && row.machine == history.app.machine_name() {
        bail!(
            "the session's directory {was:?} is gone; read it with `deja show {short}`, or say where to go on with `deja resume {short} --dir DIR`"
        );
    }

    let projects = history.projects();
    let members = projects.get(&project).into_iter().flatten();
    let tops: Vec<&str> = members
        .flat_map(|member| &member.paths)
        .map(String::as_str)
        .collect();
    let here = GitCheckout::containing(&env.cwd, &env.home)
        .map_or(env.cwd.clone(), |checkout| checkout.main_worktree);
    let known = tops
        .iter()
        .filter(|top| top.starts_with(['~', '/']))
        .map(|top| env.absolute_path(top.as_ref()));
    let is_checkout = |top: &PathBuf| top.is_dir() && history.project_at(top) == Some(project);
    let Some(top) = [here].into_iter().chain(known).find(is_checkout) else {
        let (name, machine) = (history.project_name(row), &row.machine);
        bail!(
            "{short} ran in {was:?} on {machine}, and deja knows no checkout of {name} here; name one with `deja resume {short} --dir DIR`"
        );
    };
    let was = portable_path(env, was);
    let below = tops
        .iter()
        .filter_map(|top| path_below_top(&was, top))
        .map(|rest| top.join(rest));
    Ok(below.filter(|folder| folder.is_dir()).max().unwrap_or(top))
}

/// The part of `directory` below a project's top. It goes by whole names, whatever `~` stood for.
fn path_below_top<'a>(directory: &'a str, top: &str) -> Option<&'a str> {
    let (_, rest) = directory.split_once(&format!("{}/", top.trim_start_matches('~')))?;
    super::write::is_safe_relative_path(rest)
        .then_some(rest)
        .filter(|_| top != "~")
}

#[cfg(test)]
mod tests {
    use super::path_below_top;

    #[test]
    fn only_whole_names_are_replaced() {
        assert_eq!(
            path_below_top("/srv/sam/shop/src/cart", "~/shop"),
            Some("src/cart")
        );
        assert_eq!(path_below_top("~/shopping/src", "~/shop"), None);
        assert_eq!(path_below_top("~/myshop/src", "~/shop"), None);
        assert_eq!(path_below_top("~/shop/../secrets", "~/shop"), None);
    }
}
