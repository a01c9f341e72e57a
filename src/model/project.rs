//! Projects, by which the archive groups sessions.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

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
            unknown: UnknownFields::new(),
        }
    }
}
