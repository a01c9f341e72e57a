//! The conditions by which a listing or a search is narrowed.

use std::collections::HashSet;

use jiff::Timestamp;

use crate::index::{ProjectNumber, TextOrigin};
use crate::model::SessionKey;

/// A session passes the filter if it meets every condition that is set.
#[derive(Clone, Debug, Default)]
pub struct SessionFilter {
    /// The session belongs to one of these projects.
    pub projects: Option<Vec<ProjectNumber>>,
    pub agent: Option<String>,
    /// The session's id starts with this, or this is its name.
    pub session: Option<String>,
    /// The session has messages with this role. A search matches only those messages.
    pub role: Option<RoleFilter>,
    /// The session was last active at or after this time.
    pub since: Option<Timestamp>,
    /// The session started before this time.
    pub until: Option<Timestamp>,
    pub branch: Option<String>,
    /// The session read or changed a file whose path ends with this.
    pub file: Option<String>,
    /// The session ran on this machine. The name `local` means the current one.
    pub machine: Option<String>,
    /// The session has every one of these tags.
    pub tags: Vec<String>,
    pub starred: bool,
    /// Subagents are also included if the settings say so, or if `session` is set.
    pub include_subagents: bool,
    /// Leaves out the notes and sessions that the user has marked superseded or stale.
    pub exclude_outdated: bool,
    pub exclude_memory_files: bool,
    /// The ids of sessions to leave out, together with their subagents.
    pub excluded_ids: Vec<String>,
    /// The session is one of these.
    pub keys: Option<HashSet<SessionKey>>,
}

impl SessionFilter {
    /// Returns whether a time is within `since` and `until`.
    pub fn includes_time(&self, time: Timestamp) -> bool {
        self.since.is_none_or(|since| time >= since) && self.until.is_none_or(|until| time < until)
    }
}

/// The values of `--role`. The doc comments on the variants are its help text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum RoleFilter {
    /// Your prompts
    User,
    /// The agent's replies
    Assistant,
    /// Summaries written when a session was compacted
    Summary,
    /// The output of tools
    #[value(alias = "tool-output")]
    Tool,
    /// All tool calls
    ToolCall,
    /// Shell commands
    Command,
    /// Calls that change a file
    Edit,
    /// Calls that read or change a file
    Files,
}

impl RoleFilter {
    /// Returns whether text of this origin has the role.
    pub fn matches(self, origin: TextOrigin) -> bool {
        use TextOrigin::*;
        match self {
            Self::User => origin == User,
            Self::Assistant => origin == Assistant,
            Self::Summary => origin == Summary,
            Self::Tool => matches!(origin, CommandOutput | OtherOutput),
            Self::ToolCall => matches!(origin, Command | Edit | FileRead | OtherCall),
            Self::Command => origin == Command,
            Self::Edit => origin == Edit,
            Self::Files => matches!(origin, Edit | FileRead),
        }
    }
}
