//! The listing of what a machine's branch holds, and the paths in it.
//!
//! A listing is the same whether or not the branch is encrypted. It has three kinds of path:
//! `catalog/<path>`, `projects/<id>/project.json` and `projects/<id>/sessions/…`.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::archive::{CopyLocation, Oid, escape_name, is_safe_name};
use crate::model::{ProjectId, SessionKey};

/// The prefix of the paths that hold records of the catalog.
pub const CATALOG_PREFIX: &str = "catalog/";
/// The file in a project's folder that describes the project.
pub const PROJECT_FILE: &str = "project.json";

/// A longer project id is refused, since it becomes the name of a folder on this machine.
const MAX_PROJECT_ID_BYTES: usize = 200;

/// Everything that a branch holds, by path.
pub type Listing = BTreeMap<String, ListingEntry>;

/// What a branch holds at one path.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ListingEntry {
    /// The JSON text of a catalog record or of a `project.json`.
    Text(String),
    /// The git tree of one copy of a session.
    Tree(#[serde(with = "oid_as_hex")] Oid),
}

impl ListingEntry {
    pub fn tree(&self) -> Option<Oid> {
        match self {
            Self::Tree(tree) => Some(*tree),
            Self::Text(_) => None,
        }
    }
}

/// Returns the name of a project's folder. The id may need escaping, because a repository that was
/// cloned into the archive by hand can have any name.
fn project_folder_name(id: &ProjectId) -> String {
    if is_safe_name(&id.0) {
        id.0.clone()
    } else {
        escape_name(&id.0)
    }
}

/// Returns the path of a project's `project.json`.
pub fn project_file_path(id: &ProjectId) -> String {
    format!("projects/{}/{PROJECT_FILE}", project_folder_name(id))
}

/// Returns the path of one copy of a session.
pub fn session_path(id: &ProjectId, location: &CopyLocation) -> String {
    format!("projects/{}/{}", project_folder_name(id), location.path())
}

/// Splits `projects/<id>/<rest>` into the id and the rest. Returns `None` for any other path, and
/// for an id that is not safe as a folder's name.
pub fn split_project_path(path: &str) -> Option<(ProjectId, &str)> {
    let (id, rest) = path.strip_prefix("projects/")?.split_once('/')?;
    let is_usable = is_safe_name(id) && id.len() <= MAX_PROJECT_ID_BYTES;
    is_usable.then(|| (ProjectId(id.to_owned()), rest))
}

/// One copy of a session in a listing, with its path parsed.
pub struct ListedSession<'a> {
    pub path: &'a str,
    pub project: ProjectId,
    /// Where the copy lies within its project, as seen from the branch's machine.
    pub location: CopyLocation,
    pub tree: Oid,
}

/// Iterates over the copies of sessions in a listing, skipping all other entries.
pub fn listed_sessions(listing: &Listing) -> impl Iterator<Item = ListedSession<'_>> {
    listing.iter().filter_map(|(path, entry)| {
        let (project, rest) = split_project_path(path)?;
        Some(ListedSession {
            path,
            project,
            location: CopyLocation::from_path(rest)?,
            tree: entry.tree()?,
        })
    })
}

/// Returns the keys of the sessions that have a copy in the listing.
pub fn session_keys(listing: &Listing) -> BTreeSet<SessionKey> {
    listed_sessions(listing)
        .map(|session| session.location.key)
        .collect()
}

/// Counts the keys that are not those of label changes.
pub fn count_sessions<'k>(keys: impl IntoIterator<Item = &'k SessionKey>) -> usize {
    let keys = keys.into_iter();
    keys.filter(|key| !key.is_label_change()).count()
}

/// Serializes a git object id as a hex string.
mod oid_as_hex {
    use serde::de::Error as _;
    use serde::{Deserialize, Deserializer, Serializer};

    use crate::archive::Oid;

    pub fn serialize<S: Serializer>(oid: &Oid, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(oid)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(deserializer: D) -> Result<Oid, D::Error> {
        Oid::from_hex(String::deserialize(deserializer)?.as_bytes()).map_err(D::Error::custom)
    }
}
