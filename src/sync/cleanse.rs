//! Applies tombstones and scrub rules to a branch, before anything is taken from it or added to it.

use std::collections::HashSet;

use anyhow::Result;

use super::branch::Branch;
use super::listing::{self, Item, Listed};
use super::quarantine::{Quarantine, is_damage};
use crate::archive::{ObjectSpool, RemovalRules, RewriteOutcome, rewrite_session};

/// Changes the listing, and marks the branch for replacing if any commit of it breaks a rule.
/// Sessions that this machine does not `want` are opened only for a scrub rule that is new to it.
pub fn apply(
    branch: &mut Branch,
    rules: &RemovalRules,
    quarantine: &Quarantine,
    spool: &ObjectSpool,
    want: impl Fn(&Listed) -> bool,
) -> Result<()> {
    if rules.is_empty() {
        return Ok(());
    }
    let scrub = !rules.scrub_ids().is_subset(&branch.manifest.scrubs);
    let (mut changes, mut doubtful) = (Vec::new(), Vec::new());
    for listed in listing::sessions(&branch.listing) {
        if rules.is_forgotten(&listed.slot.key) {
            changes.push((listed.path.to_owned(), None));
        } else if (scrub || want(&listed)) && !quarantine.is_archived(&listed.project, listed.tree)
        {
            doubtful.push((listed.path.to_owned(), listed.project, listed.tree));
        }
    }
    quarantine.unpack(
        branch,
        &doubtful
            .iter()
            .map(|(path, ..)| path.clone())
            .collect::<Vec<_>>(),
    )?;
    let mut objects = spool.new_staging();
    for (path, project, tree) in doubtful {
        match rewrite_session(quarantine.repo(&project)?, tree, rules, scrub, spool) {
            Ok(RewriteOutcome::Unchanged) => {}
            Ok(RewriteOutcome::Removed) => changes.push((path, None)),
            Ok(RewriteOutcome::Rewritten(tree, more)) => {
                objects.append(more);
                changes.push((path, Some(tree)));
            }
            Err(error) if !is_damage(&error) => return Err(error),
            // What cannot be read cannot be shown to be clean.
            Err(error) if scrub => {
                branch.problems.push(format!("dropped {path}: {error:#}"));
                changes.push((path, None));
            }
            Err(_) => {}
        }
    }
    quarantine.add(objects)?;

    branch.replace |= scrub || !changes.is_empty();
    branch.manifest.scrubs.extend(rules.scrub_ids());
    for (path, tree) in changes {
        match tree {
            Some(tree) => branch.listing.insert(path, Item::Tree(tree)),
            None => branch.listing.remove(&path),
        };
    }
    if branch.replace {
        drop_empty_projects(branch);
    }
    Ok(())
}

/// A forgotten project's name and paths go with its last session.
fn drop_empty_projects(branch: &mut Branch) {
    let projects = branch
        .listing
        .keys()
        .filter_map(|path| listing::in_project(path));
    let used: HashSet<_> = projects
        .filter(|(_, rest)| *rest != "project.json")
        .map(|(id, _)| id)
        .collect();
    branch
        .listing
        .retain(|path, _| listing::in_project(path).is_none_or(|(id, _)| used.contains(&id)));
}
