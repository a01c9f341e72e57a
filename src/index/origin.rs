//! Classifies indexed text by the kind of message that it came from.

use crate::config::IndexSettings;
use crate::model::{Message, Role, ToolClass};

/// Where a passage's text came from. It decides the passage's weight, and `--role` selects by it.
///
/// The index stores the discriminants, so the order of the variants must not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextOrigin {
    /// The session's title and branch names.
    Title,
    User,
    Assistant,
    /// The summary that an agent writes when it compacts its context.
    Summary,
    /// A tool call that runs a shell command.
    Command,
    /// A tool call that edits or writes a file.
    Edit,
    /// A tool call that reads a file.
    FileRead,
    OtherCall,
    /// The output of a shell command, or of any tool that failed.
    CommandOutput,
    OtherOutput,
}

impl TextOrigin {
    /// Every variant, in the order of the discriminants.
    pub const ALL: [Self; 10] = [
        Self::Title,
        Self::User,
        Self::Assistant,
        Self::Summary,
        Self::Command,
        Self::Edit,
        Self::FileRead,
        Self::OtherCall,
        Self::CommandOutput,
        Self::OtherOutput,
    ];

    pub fn of(message: &Message) -> Self {
        match (message.role, message.class) {
            (Role::User, _) => Self::User,
            (Role::Assistant, _) => Self::Assistant,
            (Role::Summary, _) => Self::Summary,
            (Role::ToolCall, Some(ToolClass::Command)) => Self::Command,
            (Role::ToolCall, Some(ToolClass::Edit | ToolClass::Write)) => Self::Edit,
            (Role::ToolCall, Some(ToolClass::Read)) => Self::FileRead,
            (Role::ToolCall, _) => Self::OtherCall,
            (Role::ToolOutput, Some(ToolClass::Command)) => Self::CommandOutput,
            (Role::ToolOutput, _) if message.is_error => Self::CommandOutput,
            (Role::ToolOutput, _) => Self::OtherOutput,
        }
    }

    /// Returns true for conversation text, and false for tool activity (calls and outputs).
    pub fn is_conversation(self) -> bool {
        matches!(
            self,
            Self::Title | Self::User | Self::Assistant | Self::Summary
        )
    }

    /// Returns whether the user's settings allow this kind of text into the index.
    pub(super) fn is_indexed(self, settings: IndexSettings) -> bool {
        match self {
            Self::Command => settings.commands,
            Self::Edit => settings.edits,
            Self::FileRead => settings.paths,
            Self::CommandOutput | Self::OtherOutput => settings.tool_output,
            _ => true,
        }
    }
}
