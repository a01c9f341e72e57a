//! Records which checkout each deleted worktree belonged to, whichever of the two is seen first.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::path::PathBuf;

use super::read_state::ReadState;
use crate::model::{Project, ProjectId};
use crate::project::WorktreeMatcher;
use crate::util::env::Env;
use crate::util::platform;

/// Compares the projects whose folders are gone with the checkouts on this machine, wherever one
/// of the two has changed since `before`. It returns the archived projects that gained a link.
pub fn link_deleted_worktrees(
    env: &Env,
    state: &mut ReadState,
    before: &BTreeMap<ProjectId, Project>,
) -> Vec<ProjectId> {
    let has_changed = |project: &Project| before.get(&project.id) != Some(project);
    if !state.projects.values().any(has_changed) {
        return Vec::new();
    }
    let checkouts = || {
        state
            .projects
            .values()
            .filter(|project| !project.is_unidentified())
    };
    let all_folders: Vec<_> = checkouts()
        .flat_map(|project| folders(env, project))
        .collect();
    let changed = checkouts().filter(|project| has_changed(project));
    let changed_folders: Vec<_> = changed.flat_map(|project| folders(env, project)).collect();

    // Opening every checkout takes time, so it waits until a project needs it.
    let all = LazyCell::new(|| WorktreeMatcher::new(env, all_folders));
    let has_changed_checkout = !changed_folders.is_empty();
    let changed = LazyCell::new(|| WorktreeMatcher::new(env, changed_folders));
    let mut linked = Vec::new();
    for project in state.projects.values_mut() {
        let is_changed = has_changed(project);
        if !(is_changed || has_changed_checkout) || !is_gone(env, project) {
            continue;
        }
        let matcher = if is_changed { &*all } else { &*changed };
        let count_before = project.worktree_of.len();
        for path in &project.paths {
            project
                .worktree_of
                .extend(matcher.links(path, &project.clues));
        }
        if project.worktree_of.len() > count_before && state.tips.contains_key(&project.id) {
            linked.push(project.id.clone());
        }
    }
    linked
}

/// Returns where the project's folders would be on this machine.
fn folders(env: &Env, project: &Project) -> Vec<PathBuf> {
    let paths = project
        .paths
        .iter()
        .filter(|path| platform::is_rooted(path));
    paths.map(|path| env.absolute_path(path.as_ref())).collect()
}

/// Returns whether the project's checkout was never seen, and one of its folders is gone.
fn is_gone(env: &Env, project: &Project) -> bool {
    let had_checkout = project.is_checkout;
    let is_removed =
        |folder: &PathBuf| !folder.exists() || had_checkout && !folder.join(".git").exists();
    project.root_commits.is_empty() && folders(env, project).iter().any(is_removed)
}
