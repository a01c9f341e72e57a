//! Finds this machine's counterpart of the directory that a session worked in.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::Own;
use crate::history::History;
use crate::index::Row;
use crate::project::{Checkout, portable};

pub fn find(history: &History, row: &Row, owns: &[Own]) -> Result<PathBuf> {
    let (env, project) = (&history.deja.env, history.project_of(row));
    if let Some(own) = owns.iter().find(|own| own.directory.is_dir()) {
        return Ok(own.directory.clone());
    }
    let (short, was) = (history.short_id(row), &row.directory);
    if !owns.is_empty() && row.machine == history.deja.machine() {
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
    let here =
        Checkout::around(&env.cwd, &env.home).map_or(env.cwd.clone(), |checkout| checkout.main);
    let known = tops
        .iter()
        .filter(|top| top.starts_with(['~', '/']))
        .map(|top| env.absolute(top.as_ref()));
    let is_checkout = |top: &PathBuf| top.is_dir() && history.project_at(top) == Some(project);
    let Some(top) = [here].into_iter().chain(known).find(is_checkout) else {
        let (name, machine) = (history.project_name(row), &row.machine);
        bail!(
            "{short} ran in {was:?} on {machine}, and deja knows no checkout of {name} here; name one with `deja resume {short} --dir DIR`"
        );
    };
    let was = portable(env, was);
    let below = tops
        .iter()
        .filter_map(|top| below(&was, top))
        .map(|rest| top.join(rest));
    Ok(below.filter(|folder| folder.is_dir()).max().unwrap_or(top))
}

/// The part of `directory` below a project's top. It goes by whole names, whatever `~` stood for.
fn below<'a>(directory: &'a str, top: &str) -> Option<&'a str> {
    let (_, rest) = directory.split_once(&format!("{}/", top.trim_start_matches('~')))?;
    super::write::is_inside(rest)
        .then_some(rest)
        .filter(|_| top != "~")
}

#[cfg(test)]
mod tests {
    use super::below;

    #[test]
    fn only_whole_names_are_replaced() {
        assert_eq!(below("/srv/sam/shop/src/cart", "~/shop"), Some("src/cart"));
        assert_eq!(below("~/shopping/src", "~/shop"), None);
        assert_eq!(below("~/myshop/src", "~/shop"), None);
        assert_eq!(below("~/shop/../secrets", "~/shop"), None);
    }
}
