//! Groups the archive's repositories that belong to the same project. The grouping is computed on
//! each read, and no git object is moved.

use std::collections::HashMap;

use crate::archive::ProjectMerges;
use crate::model::{Project, ProjectId};

/// Returns, for each project, the index of the project that represents its group.
///
/// Projects are grouped if they share a remote, or if they share a root commit and one has no
/// remote. The user's `merges` override that.
pub fn group_projects(projects: &[Project], merges: &ProjectMerges) -> Vec<usize> {
    let mut leaders: Vec<usize> = (0..projects.len()).collect();
    let mut by_remote = HashMap::new();
    let mut by_root = HashMap::new();
    let mut automatic: Vec<usize> = leaders.clone();
    automatic.retain(|&index| !merges.contains_key(&projects[index].id));
    // Projects with remotes come first, so that those without can join them by root commit.
    automatic.sort_by_key(|&index| (projects[index].remotes.is_empty(), &projects[index].id));
    for index in automatic {
        for remote in &projects[index].remotes {
            join_groups(
                &mut leaders,
                index,
                *by_remote.entry(remote).or_insert(index),
            );
        }
        for root in &projects[index].root_commits {
            let first = *by_root.entry(root).or_insert(index);
            if projects[index].remotes.is_empty() {
                join_groups(&mut leaders, index, first);
            }
        }
    }
    let position = |id: &ProjectId| projects.iter().position(|project| project.id == *id);
    for (from, into) in merges {
        if let (Some(from), Some(into)) = (position(from), into.as_ref().and_then(position)) {
            join_groups(&mut leaders, from, into);
        }
    }
    (0..projects.len())
        .map(|index| find_leader(&leaders, index))
        .collect()
}

/// Makes the group of `from` part of the group of `into`. `leaders` is a union-find forest.
fn join_groups(leaders: &mut [usize], from: usize, into: usize) {
    leaders[find_leader(leaders, from)] = find_leader(leaders, into);
}

/// Returns the index of the project that represents the group of the one at `index`.
fn find_leader(leaders: &[usize], mut index: usize) -> usize {
    while leaders[index] != index {
        index = leaders[index];
    }
    index
}
