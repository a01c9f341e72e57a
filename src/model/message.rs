//! Messages, the tool calls among them, and the flags of the turns that group them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::serde_helpers::is_default;

/// The author or purpose of a message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    #[default]
    User,
    Assistant,
    ToolCall,
    ToolOutput,
    /// The agent's own summary of earlier turns, such as the result of compacting its context.
    Summary,
}

/// What a tool call does, regardless of the name that the agent gives the tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ToolClass {
    /// The call runs a shell command.
    Command,
    /// The call changes part of a file.
    Edit,
    /// The call writes a whole file.
    Write,
    /// The call reads a file.
    Read,
    /// Any other call. A class that this version does not know is also read as this one.
    #[serde(other)]
    Other,
}

/// One edit that a tool call made to a file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(expecting = "struct Change")]
pub struct FileChange {
    pub path: String,
    /// The text that was replaced. If it is absent, `new` is the whole file.
    #[serde(default, skip_serializing_if = "is_default")]
    pub old: Option<String>,
    pub new: String,
}

/// One prompt, reply, tool call, tool output or summary.
///
/// The order of the fields is part of the archive's format, because objects are named by the hash
/// of their JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub role: Role,
    #[serde(default, skip_serializing_if = "is_default")]
    pub time: Option<Timestamp>,
    /// The message's text. For a tool call, this is its main argument: the command, the path or the
    /// pattern.
    pub text: String,
    /// The tool's name. Both a call and its output have it, as they have `class` and `call_id`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tool: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub class: Option<ToolClass>,
    /// The id that pairs a call with its output.
    #[serde(default, skip_serializing_if = "is_default")]
    #[serde(rename = "call")]
    pub call_id: Option<String>,
    /// A tool call's arguments, as the agent recorded them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub args: Option<Value>,
    /// The edits that a tool call made.
    #[serde(default, skip_serializing_if = "is_default")]
    pub changes: Vec<FileChange>,
    /// The message is a reply that was cut short or is still being written.
    #[serde(default, skip_serializing_if = "is_default")]
    #[serde(rename = "partial")]
    pub is_partial: bool,
    /// The message is a failed tool's output, or an error in place of the assistant's reply.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_error: bool,
}

impl Message {
    /// Returns the directory that a tool call's arguments set for its command.
    pub fn working_directory(&self) -> Option<&str> {
        let args = self.args.as_ref()?;
        let names = [
            "workdir",
            "cwd",
            "directory",
            "dir_path",
            "working_dir",
            "working_directory",
            "cd",
        ];
        names
            .iter()
            .find_map(|name| args.get(name)?.as_str().filter(|path| !path.is_empty()))
    }

    pub fn new(role: Role, text: impl Into<String>, time: Option<Timestamp>) -> Self {
        Self {
            role,
            time,
            text: text.into(),
            ..Self::default()
        }
    }

    /// Returns the file that this tool call reads or changes, if it is such a call.
    pub fn file_path(&self) -> Option<&str> {
        let is_file_tool = matches!(
            self.class,
            Some(ToolClass::Read | ToolClass::Edit | ToolClass::Write)
        );
        (is_file_tool && self.role == Role::ToolCall && !self.text.is_empty()).then_some(&self.text)
    }
}

/// The status of a turn within one session. It is stored apart from the turn's messages, which
/// forks share.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct TurnFlags {
    /// The user retracted the turn with an undo or a rewind.
    #[serde(skip_serializing_if = "is_default")]
    #[serde(rename = "undone")]
    pub is_undone: bool,
    /// A fork copied the turn from its parent session.
    #[serde(skip_serializing_if = "is_default")]
    #[serde(rename = "inherited")]
    pub is_inherited: bool,
    /// The agent's own file no longer has the turn.
    #[serde(skip_serializing_if = "is_default")]
    #[serde(rename = "superseded")]
    pub is_superseded: bool,
}
