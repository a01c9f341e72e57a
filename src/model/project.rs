//! Projects, by which the archive groups sessions.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::git_clues::GitClues;
use super::serde_helpers::{UnknownFields, is_default};

/// The id of a project. The project's repository in the archive is the folder `<id>.git`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ProjectId(pub String);

impl fmt::Display for ProjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A project, with every remote, commit and path by which it has been recognised. It is stored as
/// `project.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Project {
    pub id: ProjectId,
    /// The name of the project's top folder.
    pub name: String,
    /// The project is a git checkout, so the folders below its paths belong to it.
    #[serde(default, skip_serializing_if = "is_default")]
    #[serde(rename = "checkout")]
    pub is_checkout: bool,
    /// The checkout's git remotes, each as `host/owner/name`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub remotes: BTreeSet<String>,
    /// The first commit of the checkout's history.
    #[serde(default, skip_serializing_if = "is_default")]
    pub root_commits: BTreeSet<String>,
    /// The project's top folders, with `~` for any user's home directory.
    #[serde(default, skip_serializing_if = "is_default")]
    pub paths: BTreeSet<String>,
    /// What sessions have shown of the repository. It is kept only while no checkout is known.
    #[serde(default, skip_serializing_if = "is_default")]
    pub clues: GitClues,
    /// The checkouts that the project's folder, which is gone, was probably a worktree of.
    #[serde(default, skip_serializing_if = "is_default")]
    pub worktree_of: BTreeSet<WorktreeLink>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

impl Project {
    /// Creates a project that has no remotes, root commits or paths yet.
    pub fn new(id: ProjectId, name: String) -> Self {
        Self {
            id,
            name,
            is_checkout: false,
            remotes: BTreeSet::new(),
            root_commits: BTreeSet::new(),
            paths: BTreeSet::new(),
            clues: GitClues::default(),
            worktree_of: BTreeSet::new(),
            unknown: UnknownFields::new(),
        }
    }

    /// Returns the remotes. For a project whose checkout was never seen, that can be the one that
    /// its sessions agree on.
    pub fn known_remotes(&self) -> impl Iterator<Item = &String> {
        let from_clues = self.clues.sole_remote().filter(|_| self.is_unidentified());
        self.remotes.iter().chain(from_clues)
    }

    /// Returns whether the project has neither a remote nor a root commit to identify it.
    pub fn is_unidentified(&self) -> bool {
        self.remotes.is_empty() && self.root_commits.is_empty()
    }
}

/// Says that a deleted folder was a worktree of a checkout, and how that is known.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct WorktreeLink {
    /// The checkout's top folder, in the form of [`Project::paths`].
    pub checkout: String,
    /// This tells the checkout from another that takes its place.
    #[serde(default, skip_serializing_if = "is_default")]
    pub root_commit: Option<String>,
    pub evidence: WorktreeEvidence,
}

/// The reasons to take a deleted folder for a worktree of a checkout, from weakest to strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum WorktreeEvidence {
    /// Only the folder's place suggests it. That is enough to exclude it, but not to group it.
    Possible,
    /// The folder was in a place for worktrees, under the checkout's name.
    Name,
    /// The folder's name fits, and the checkout has a branch that was worked on there.
    Branch,
    /// The checkout has a commit that a session started from or made.
    Commit,
    /// The checkout has such a commit, and the folder's name fits too.
    CommitAndName,
    /// A session showed the checkout's remote.
    Remote,
    /// Git still lists the folder as a worktree. A reason that this version does not know is also
    /// read as this one.
    #[serde(other)]
    Listed,
}
