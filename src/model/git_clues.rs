//! What sessions show of the git repository that they ran in. It identifies a folder that can no
//! longer be inspected.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::serde_helpers::{UnknownFields, is_default};

/// The remotes, commits and branches that one session, or the sessions of one folder, have shown.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GitClues {
    /// The remotes that the agent itself recorded, each as `host/owner/name`.
    #[serde(skip_serializing_if = "is_default")]
    pub remotes: BTreeSet<String>,
    /// The remotes that git printed for `origin`, in the same form.
    #[serde(skip_serializing_if = "is_default")]
    pub printed_remotes: BTreeSet<String>,
    /// The full ids of the commits at which the agent recorded that it started.
    #[serde(skip_serializing_if = "is_default")]
    pub start_commits: BTreeSet<String>,
    /// The short ids of the commits that `git commit` made.
    #[serde(skip_serializing_if = "is_default")]
    pub made_commits: BTreeSet<String>,
    /// The short ids of the commits that `git log` printed.
    #[serde(skip_serializing_if = "is_default")]
    pub printed_commits: BTreeSet<String>,
    /// The [`branch_hash`] of each branch. A project outlives its forgotten sessions, so it does
    /// not keep the names. A session leaves this empty, since it lists its branches.
    #[serde(skip_serializing_if = "is_default")]
    pub branch_hashes: BTreeSet<String>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

impl GitClues {
    /// A short commit id has this many digits, which is the fewest that git prints by default.
    pub const SHORT_ID_DIGITS: usize = 7;
    /// A session keeps at most this many clues of each kind.
    pub const SESSION_LIMIT: usize = 64;
    /// A project keeps at most this many clues of each kind.
    pub const PROJECT_LIMIT: usize = 512;

    /// Adds the clues of `other`. Beyond `limit`, the lowest values of each kind are kept, so the
    /// result does not depend on the order in which clues arrive.
    pub fn merge(&mut self, other: Self, limit: usize) {
        for (ours, theirs) in [
            (&mut self.remotes, other.remotes),
            (&mut self.printed_remotes, other.printed_remotes),
            (&mut self.start_commits, other.start_commits),
            (&mut self.made_commits, other.made_commits),
            (&mut self.printed_commits, other.printed_commits),
            (&mut self.branch_hashes, other.branch_hashes),
        ] {
            ours.extend(theirs);
            while ours.len() > limit {
                ours.pop_last();
            }
        }
        for (name, value) in other.unknown {
            self.unknown.entry(name).or_insert(value);
        }
    }

    /// Returns the short id of every commit, of whatever kind.
    pub fn short_commit_ids(&self) -> impl Iterator<Item = &str> {
        let kinds = [
            &self.start_commits,
            &self.made_commits,
            &self.printed_commits,
        ];
        let ids = kinds.into_iter().flatten();
        ids.filter_map(|id| id.get(..Self::SHORT_ID_DIGITS))
    }

    /// Returns the recorded remote, or else the printed one. Clues that disagree give `None`,
    /// because one path can hold different repositories over time.
    pub fn sole_remote(&self) -> Option<&String> {
        let remotes = match self.remotes.is_empty() {
            true => &self.printed_remotes,
            false => &self.remotes,
        };
        remotes.first().filter(|_| remotes.len() == 1)
    }
}

/// Returns the short hash by which a project remembers a branch.
pub fn branch_hash(branch: &str) -> String {
    blake3::hash(branch.as_bytes()).to_hex()[..12].to_owned()
}
