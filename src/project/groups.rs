//! Repositories that turn out to be one project are grouped when read. No object moves.

use std::collections::HashMap;

use crate::archive::ProjectMerges;
use crate::model::{Project, ProjectId};

/// For each project, the position of the one that stands for its group.
pub fn group_projects(projects: &[Project], merges: &ProjectMerges) -> Vec<usize> {
    let mut leaders: Vec<usize> = (0..projects.len()).collect();
    let mut by_remote = HashMap::new();
    let mut by_root = HashMap::new();
    let mut order: Vec<usize> = leaders.clone();
    order.retain(|&at| !merges.contains_key(&projects[at].id));
    order.sort_by_key(|&at| (projects[at].remotes.is_empty(), &projects[at].id));
    for at in order {
        for remote in &projects[at].remotes {
            join_groups(&mut leaders, at, *by_remote.entry(remote).or_insert(at));
        }
        for root in &projects[at].root_commits {
            let first = *by_root.entry(root).or_insert(at);
            if projects[at].remotes.is_empty() {
                join_groups(&mut leaders, at, first);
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
        .map(|at| find_leader(&leaders, at))
        .collect()
}

fn join_groups(leaders: &mut [usize], from: usize, into: usize) {
    leaders[find_leader(leaders, from)] = find_leader(leaders, into);
}

fn find_leader(leaders: &[usize], mut at: usize) -> usize {
    while leaders[at] != at {
        at = leaders[at];
    }
    at
}
