//! Groups a transcript's messages into steps for display. A tool call and its output form one step.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};

use crate::index::MessagePosition;
use crate::model::{Message, Role, ToolClass};

/// One message of a transcript, together with its output if it is a tool call.
pub struct TranscriptStep {
    pub position: MessagePosition,
    pub message: Message,
    /// The output of a tool call, if one was recorded.
    pub output: Option<CallOutput>,
}

/// The output message that was paired with a tool call.
pub struct CallOutput {
    pub(super) position: MessagePosition,
    pub message: Message,
}

impl TranscriptStep {
    /// Returns whether the message at `position` is this step's message or its output.
    pub fn contains(&self, position: MessagePosition) -> bool {
        let output_position = self.output.as_ref().map(|output| output.position);
        self.position == position || output_position == Some(position)
    }

    /// Returns whether this is a prompt, a reply or a summary, as opposed to tool activity.
    pub fn is_conversation_text(&self) -> bool {
        !matches!(self.message.role, Role::ToolCall | Role::ToolOutput)
    }

    /// Returns the tool's output. An output whose call was not found is a step of its own.
    pub fn output_message(&self) -> Option<&Message> {
        let unpaired = (self.message.role == Role::ToolOutput).then_some(&self.message);
        let paired = self.output.as_ref().map(|output| &output.message);
        paired.or(unpaired)
    }

    pub fn has_failed(&self) -> bool {
        self.output_message().is_some_and(|output| output.is_error)
    }

    /// Returns the text of the tool's output, unless it is empty or only confirms an edit.
    pub fn informative_output(&self) -> Option<&str> {
        let is_edit = matches!(self.message.class, Some(ToolClass::Edit | ToolClass::Write));
        let text = self
            .output_message()?
            .text
            .trim_start_matches('\n')
            .trim_end();
        (!text.is_empty() && (!is_edit || self.has_failed())).then_some(text)
    }

    pub fn tool_name(&self) -> &str {
        self.message.tool.as_deref().unwrap_or("tool")
    }

    /// Describes a tool call by its main argument: a command, a pattern, or a path relative to
    /// `directory`. A call that has none is described by all of its arguments.
    pub fn subject(&self, directory: &str) -> Cow<'_, str> {
        let call = &self.message;
        let args = call.args.as_ref().and_then(|args| args.as_object());
        match (call.role, call.file_path(), args) {
            // A shell command that the user typed as a prompt has an output, and no call.
            (Role::ToolOutput, ..) if call.call_id.is_none() && self.position.message == 1 => {
                "output of the command above".into()
            }
            (Role::ToolOutput, ..) => "output of an earlier call".into(),
            (_, Some(path), _) => {
                let relative = path.strip_prefix(directory);
                let relative = relative.and_then(|path| path.strip_prefix(['/', '\\']));
                relative.unwrap_or(path).into()
            }
            (_, _, Some(args)) if call.text.is_empty() => {
                let pairs = args.iter().map(|(name, value)| format!("{name}: {value}"));
                pairs.collect::<Vec<_>>().join(", ").into()
            }
            _ => call.text.as_str().into(),
        }
    }

    /// Returns the arguments of a call that say more than its subject and its diff do. A search can
    /// match any of them.
    pub fn extra_arguments(&self) -> Map<String, Value> {
        let call = &self.message;
        let mut args = match call.args.clone().filter(|_| call.changes.is_empty()) {
            None | Some(Value::Null) => Map::new(),
            Some(Value::Object(args)) => args,
            Some(unnamed) => Map::from_iter([("input".to_owned(), unnamed)]),
        };
        args.retain(|_, value| value.as_str() != Some(&call.text));
        args
    }
}

/// Removes the colour codes from a tool's output. Other escape sequences stay, and are later shown
/// as visible symbols.
pub fn strip_ansi_colours(text: &str) -> Cow<'_, str> {
    static COLOUR: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("\x1b\\[[0-9;]*m").expect("valid"));
    match text.contains('\x1b') {
        true => COLOUR.replace_all(text, ""),
        false => text.into(),
    }
}
