use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{UnknownFields, is_default};

/// Names a repository of the archive: its folder is `<id>.git`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ProjectId(pub String);

impl fmt::Display for ProjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A project and everything by which it has been recognised.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Project {
    pub id: ProjectId,
    pub name: String,
    /// Whether it is a git checkout, and so owns the folders below its paths.
    #[serde(default, skip_serializing_if = "is_default")]
    #[serde(rename = "checkout")]
    pub is_checkout: bool,
    /// As `host/owner/name`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub remotes: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub root_commits: BTreeSet<String>,
    /// With `~` for any user's home directory.
    #[serde(default, skip_serializing_if = "is_default")]
    pub paths: BTreeSet<String>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}
