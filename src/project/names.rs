//! Gives each project a name that no other has, such as `acme/api` where several are called `api`.

use std::collections::HashMap;

use crate::model::Project;

/// Returns a name for each group of repositories. The first repository of a group is its leader.
pub fn distinct_names(groups: &[Vec<&Project>]) -> Vec<String> {
    let mut name_counts: HashMap<String, usize> = HashMap::new();
    for group in groups {
        *name_counts.entry(group[0].name.to_lowercase()).or_default() += 1;
    }
    let is_shared = |group: &[&Project]| name_counts[&group[0].name.to_lowercase()] > 1;
    if !groups.iter().any(|group| is_shared(group)) {
        return groups.iter().map(|group| group[0].name.clone()).collect();
    }

    // These count the groups that have each ending, in lower case.
    let mut remote_endings: HashMap<String, usize> = HashMap::new();
    let mut all_endings: HashMap<String, usize> = HashMap::new();
    for group in groups {
        let remotes = || group.iter().flat_map(|project| project.known_remotes());
        let paths = group.iter().flat_map(|project| &project.paths);
        count_endings(&mut remote_endings, remotes());
        count_endings(&mut all_endings, remotes().chain(paths));
    }
    let name_of = |group: &Vec<&Project>| {
        let leader = group[0];
        if !is_shared(group) {
            return leader.name.clone();
        }
        // A remote comes first, because it gives the same name on every machine.
        let mut remotes = group.iter().flat_map(|project| project.known_remotes());
        let remote = remotes.find(|remote| !remote.starts_with('/'));
        let mut paths = leader.paths.iter();
        let path = paths
            .find(|path| has_ending(path, &leader.name))
            .or(leader.paths.first());
        remote
            .and_then(|remote| shortest_unique_ending(remote, &remote_endings))
            .or_else(|| shortest_unique_ending(path?, &all_endings))
            .map_or_else(|| leader.id.to_string(), str::to_owned)
    };
    groups.iter().map(name_of).collect()
}

/// Returns whether a path or a remote ends with these whole components, ignoring letter case.
pub fn has_ending(path_or_remote: &str, ending: &str) -> bool {
    let path = format!("/{path_or_remote}").to_lowercase();
    path.ends_with(&format!("/{ending}").to_lowercase())
}

/// Lists the endings of a path or a remote that have at least two components, shortest first.
fn endings(address: &str) -> impl Iterator<Item = &str> {
    let starts = address.rmatch_indices('/').map(|(slash, _)| slash + 1);
    starts
        .chain([0])
        .skip(1)
        .map(move |start| &address[start..])
}

fn count_endings<'a>(
    counts: &mut HashMap<String, usize>,
    addresses: impl Iterator<Item = &'a String>,
) {
    let all = addresses.flat_map(|address| endings(address));
    let distinct: foldhash::HashSet<String> = all.map(str::to_lowercase).collect();
    for ending in distinct {
        *counts.entry(ending).or_default() += 1;
    }
}

fn shortest_unique_ending<'a>(
    address: &'a str,
    counts: &HashMap<String, usize>,
) -> Option<&'a str> {
    endings(address).find(|ending| counts.get(&ending.to_lowercase()) == Some(&1))
}
