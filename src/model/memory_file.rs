//! The metadata of an agent's memory or plan file, which is archived as a session with a turn for
//! each version.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Says which file a session stands for, in terms that hold on any machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MemoryFile {
    pub kind: MemoryKind,
    pub scope: MemoryScope,
    /// The pattern of the folder in which the agent keeps it, such as `{project}/memory`.
    pub folder: String,
    /// The file's path below that folder, with `/` as the separator.
    pub name: String,
}

/// What an agent keeps a file for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MemoryKind {
    /// The file lays out the steps of one task.
    Plan,
    /// The agent loads the file into later sessions.
    #[default]
    #[serde(other)]
    Memory,
}

impl fmt::Display for MemoryKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Plan => "plan",
            Self::Memory => "memory",
        })
    }
}

/// Which projects a file may say something about.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MemoryScope {
    /// The file is about the project that it is archived in.
    Project,
    /// The file holds the user's own instructions for all projects.
    User,
    /// The file may be about any project, including an excluded one.
    #[default]
    #[serde(other)]
    Unknown,
}

impl MemoryFile {
    /// A larger file is reported and not archived.
    pub const MAX_BYTES: u64 = 1 << 20;

    pub fn has_unknown_project(&self) -> bool {
        self.scope == MemoryScope::Unknown
    }
}
