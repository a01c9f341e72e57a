//! What a machine's branch holds, by path. It is the same whether or not the branch is encrypted.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::archive::{CopyLocation, Oid, escape_name, is_safe_name};
use crate::model::ProjectId;

pub const CATALOG: &str = "catalog/";

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Item {
    /// A JSON record.
    Text(String),
    /// One copy of a session.
    Tree(#[serde(with = "hex")] Oid),
}

impl Item {
    pub fn tree(&self) -> Option<Oid> {
        match self {
            Self::Tree(tree) => Some(*tree),
            Self::Text(_) => None,
        }
    }
}

pub type Listing = BTreeMap<String, Item>;

/// A repository that was cloned by hand can have any name.
fn project_name(id: &ProjectId) -> String {
    if is_safe_name(&id.0) {
        id.0.clone()
    } else {
        escape_name(&id.0)
    }
}

pub fn project_path(id: &ProjectId) -> String {
    format!("projects/{}/project.json", project_name(id))
}

pub fn session_path(id: &ProjectId, slot: &CopyLocation) -> String {
    format!("projects/{}/{}", project_name(id), slot.path())
}

/// The project that a path lies in, and the rest of it. The id becomes a folder's name here.
pub fn in_project(path: &str) -> Option<(ProjectId, &str)> {
    let (id, rest) = path.strip_prefix("projects/")?.split_once('/')?;
    (is_safe_name(id) && id.len() <= 200).then(|| (ProjectId(id.to_owned()), rest))
}

pub struct Listed<'a> {
    pub path: &'a str,
    pub project: ProjectId,
    pub slot: CopyLocation,
    pub tree: Oid,
}

pub fn sessions(listing: &Listing) -> impl Iterator<Item = Listed<'_>> {
    listing.iter().filter_map(|(path, item)| {
        let (project, rest) = in_project(path)?;
        Some(Listed {
            path,
            project,
            slot: CopyLocation::from_path(rest)?,
            tree: item.tree()?,
        })
    })
}

mod hex {
    use serde::de::Error as _;
    use serde::{Deserialize, Deserializer, Serializer};

    use crate::archive::Oid;

    pub fn serialize<S: Serializer>(oid: &Oid, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(oid)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<Oid, D::Error> {
        Oid::from_hex(String::deserialize(from)?.as_bytes()).map_err(D::Error::custom)
    }
}
