//! Groups a transcript's messages into steps for display. A tool call and its output form one step.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

use crate::archive::TurnPart;
use crate::history::Transcript;
use crate::index::MessagePosition;
use crate::model::{Message, Role, ToolClass, TurnFlags};

/// One message of a transcript, together with its output if it is a tool call.
pub struct TranscriptStep {
    pub position: MessagePosition,
    pub message: Message,
    /// The output of a tool call, if it is in the same part of the transcript.
    pub output: Option<CallOutput>,
}

/// The output message that was paired with a tool call.
pub struct CallOutput {
    /// The message's index within its turn.
    index_in_turn: usize,
    pub message: Message,
}

impl TranscriptStep {
    /// Returns whether the message at `position` is this step's message or its output.
    pub fn contains(&self, position: MessagePosition) -> bool {
        let output_index = self.output.as_ref().map(|output| output.index_in_turn);
        let is_output =
            self.position.turn == position.turn && output_index == Some(position.message);
        self.position == position || is_output
    }

    /// Returns whether this is a prompt, a reply or a summary, as opposed to tool activity.
    pub fn is_conversation_text(&self) -> bool {
        !matches!(self.message.role, Role::ToolCall | Role::ToolOutput)
    }

    /// Returns the tool's output. An output whose call is in another part is a step of its own.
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

    /// Formats a call's arguments as JSON, if they say more than its subject and its diff do.
    pub fn extra_arguments(&self) -> Option<String> {
        let call = &self.message;
        let mut args = call.args.as_ref()?.as_object()?.clone();
        args.retain(|_, value| value.as_str() != Some(&call.text));
        let is_informative = call.changes.is_empty() && call.class != Some(ToolClass::Command);
        (is_informative && !args.is_empty()).then(|| format!("{:#}", serde_json::Value::from(args)))
    }
}

/// One stored object of a transcript: a whole turn, or part of a long one. Views read a session one
/// part at a time, so they unpack only what they show.
#[derive(Clone, Copy)]
pub struct TranscriptPart<'t> {
    /// The position of the part's first message.
    pub start: MessagePosition,
    /// The flags of the turn that the part belongs to.
    pub flags: TurnFlags,
    part: &'t TurnPart,
}

impl<'t> TranscriptPart<'t> {
    /// Lists every part of the transcript in order, without reading any of them.
    pub fn all(transcript: &'t Transcript) -> impl Iterator<Item = Self> {
        let turns = transcript.turns.iter().enumerate();
        turns.flat_map(|(turn_index, turn)| {
            let mut next_message = 0;
            turn.parts.iter().map(move |part| {
                let start = MessagePosition {
                    turn: turn_index,
                    message: next_message,
                };
                next_message += part.message_count as usize;
                Self {
                    start,
                    flags: turn.flags,
                    part,
                }
            })
        })
    }

    /// Returns the index in [`Self::all`] of the part that holds `position`, or else of the last
    /// part before it.
    pub fn index_containing(transcript: &Transcript, position: MessagePosition) -> usize {
        let started = TranscriptPart::all(transcript).take_while(|part| part.start <= position);
        started.count().saturating_sub(1)
    }

    pub fn message_count(&self) -> usize {
        self.part.message_count as usize
    }

    /// Reads this part from the archive, and pairs each tool call with its output.
    pub fn read_steps(&self, transcript: &Transcript) -> Result<Vec<TranscriptStep>> {
        let mut steps: Vec<TranscriptStep> = Vec::new();
        // This maps the id of each call that has no output yet to its index in `steps`.
        let mut pending_calls = HashMap::new();
        let messages = transcript.stored.part_messages(self.part)?;
        for (index_in_turn, message) in (self.start.message..).zip(messages) {
            if message.role == Role::ToolCall {
                pending_calls.insert(message.call_id.clone(), steps.len());
            } else if message.role == Role::ToolOutput
                && let Some(call_index) = pending_calls.remove(&message.call_id)
            {
                steps[call_index].output = Some(CallOutput {
                    index_in_turn,
                    message,
                });
                continue;
            }
            let position = MessagePosition {
                turn: self.start.turn,
                message: index_in_turn,
            };
            steps.push(TranscriptStep {
                position,
                message,
                output: None,
            });
        }
        Ok(steps)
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
