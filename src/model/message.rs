use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::is_default;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    #[default]
    User,
    Assistant,
    ToolCall,
    ToolOutput,
    Summary,
}

/// What a tool call does, whatever the agent calls the tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ToolClass {
    Command,
    Edit,
    Write,
    Read,
    #[serde(other)]
    Other,
}

/// Text that a tool call put into a file. Without `old`, it is the whole file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileChange {
    pub path: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub old: Option<String>,
    pub new: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub role: Role,
    #[serde(default, skip_serializing_if = "is_default")]
    pub time: Option<Timestamp>,
    /// For a tool call, its main argument: the command, the path or the pattern.
    pub text: String,
    /// On a call and on its output, as are `class` and `call`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tool: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub class: Option<ToolClass>,
    /// The id that pairs a call with its output.
    #[serde(default, skip_serializing_if = "is_default")]
    #[serde(rename = "call")]
    pub call_id: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub args: Option<Value>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub changes: Vec<FileChange>,
    /// A reply that was cut short, or is still being written.
    #[serde(default, skip_serializing_if = "is_default")]
    #[serde(rename = "partial")]
    pub is_partial: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_error: bool,
}

impl Message {
    pub fn new(role: Role, text: impl Into<String>, time: Option<Timestamp>) -> Self {
        Self {
            role,
            time,
            text: text.into(),
            ..Self::default()
        }
    }

    /// The file that a call reads or changes.
    pub fn file_path(&self) -> Option<&str> {
        let on_file = matches!(
            self.class,
            Some(ToolClass::Read | ToolClass::Edit | ToolClass::Write)
        );
        (on_file && self.role == Role::ToolCall && !self.text.is_empty()).then_some(&self.text)
    }
}

/// How a turn stands in one session. Not part of its content, which forks share.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct TurnFlags {
    /// Retracted by an undo or a rewind.
    #[serde(skip_serializing_if = "is_default")]
    #[serde(rename = "undone")]
    pub is_undone: bool,
    /// Copied from the parent by a fork.
    #[serde(skip_serializing_if = "is_default")]
    #[serde(rename = "inherited")]
    pub is_inherited: bool,
    /// No longer in the agent's own file.
    #[serde(skip_serializing_if = "is_default")]
    #[serde(rename = "superseded")]
    pub is_superseded: bool,
}
