//! The metadata of a note, which is archived as a session of the agent `deja`.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::serde_helpers::is_default;

/// The state and tags of a note. A session is a note if it has these.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Note {
    pub state: NoteState,
    #[serde(skip_serializing_if = "is_default")]
    pub tags: Vec<String>,
}

/// How a note stands, and with it the session that it was made from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum NoteState {
    /// It holds, and is recalled first
    #[default]
    Accepted,
    /// It was tried and is wrong, and is recalled as a warning
    Rejected,
    /// Something later replaces it, and it is no longer recalled unasked
    Superseded,
    /// It may no longer hold, and is no longer recalled unasked
    #[serde(other)]
    Stale,
}

impl NoteState {
    /// Returns whether a note in this state is left out of automatic recall.
    pub fn is_outdated(self) -> bool {
        matches!(self, Self::Superseded | Self::Stale)
    }
}

impl fmt::Display for NoteState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}
