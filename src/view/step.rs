//! A transcript as people read it: a tool call and its output are one step.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

use crate::archive::TurnPart;
use crate::history::Transcript;
use crate::model::{Message, Role, ToolClass, TurnFlags};

/// A message's place in its session. Both numbers count from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct MessagePosition {
    pub turn: usize,
    pub message: usize,
}

impl From<crate::index::MessagePosition> for MessagePosition {
    fn from(
        crate::index::MessagePosition { turn, message }: crate::index::MessagePosition,
    ) -> Self {
        Self { turn, message }
    }
}

pub struct TranscriptStep {
    pub position: MessagePosition,
    pub message: Message,
    /// The answer to a call, and its position in the turn.
    pub output: Option<(usize, Message)>,
}

impl TranscriptStep {
    pub fn contains(&self, place: MessagePosition) -> bool {
        let output = self.output.as_ref().map(|(message, _)| *message);
        self.position == place || self.position.turn == place.turn && output == Some(place.message)
    }

    pub fn is_conversation_text(&self) -> bool {
        !matches!(self.message.role, Role::ToolCall | Role::ToolOutput)
    }

    /// What the tool printed. An output whose call is elsewhere is a step of its own.
    pub fn output_message(&self) -> Option<&Message> {
        let alone = (self.message.role == Role::ToolOutput).then_some(&self.message);
        self.output.as_ref().map(|(_, output)| output).or(alone)
    }

    pub fn has_failed(&self) -> bool {
        self.output_message().is_some_and(|output| output.is_error)
    }

    /// The output, unless it is empty or only confirms an edit.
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

    /// What a call is about: its command, its pattern, or its file within `directory`.
    pub fn subject(&self, directory: &str) -> Cow<'_, str> {
        let call = &self.message;
        let args = call.args.as_ref().and_then(|args| args.as_object());
        match (call.role, call.file_path(), args) {
            (Role::ToolOutput, ..) => "output of an earlier call".into(),
            (_, Some(path), _) => {
                let inside = path.strip_prefix(directory);
                let inside = inside.and_then(|path| path.strip_prefix(['/', '\\']));
                inside.unwrap_or(path).into()
            }
            (_, _, Some(args)) if call.text.is_empty() => {
                let pairs = args.iter().map(|(name, value)| format!("{name}: {value}"));
                pairs.collect::<Vec<_>>().join(", ").into()
            }
            _ => call.text.as_str().into(),
        }
    }

    /// A call's arguments as JSON, if they say more than its subject and its changes do.
    pub fn extra_arguments(&self) -> Option<String> {
        let call = &self.message;
        let mut args = call.args.as_ref()?.as_object()?.clone();
        args.retain(|_, value| value.as_str() != Some(&call.text));
        let says_more = call.changes.is_empty() && call.class != Some(ToolClass::Command);
        (says_more && !args.is_empty()).then(|| format!("{:#}", serde_json::Value::from(args)))
    }
}

/// One of the archive's objects: a turn, or part of a long one. Sessions are read by the sheet.
#[derive(Clone, Copy)]
pub struct TranscriptPart<'t> {
    pub start: MessagePosition,
    pub flags: TurnFlags,
    part: &'t TurnPart,
}

impl<'t> TranscriptPart<'t> {
    pub fn all(transcript: &'t Transcript) -> impl Iterator<Item = Self> {
        let turns = transcript.turns.iter().enumerate();
        turns.flat_map(|(number, turn)| {
            turn.parts.iter().scan(0, move |next, part| {
                let message = std::mem::replace(next, *next + part.message_count as usize);
                Some(Self {
                    start: MessagePosition {
                        turn: number,
                        message,
                    },
                    flags: turn.flags,
                    part,
                })
            })
        })
    }

    /// The position of the sheet that holds a place, or else of the last before it.
    pub fn index_containing(transcript: &Transcript, place: MessagePosition) -> usize {
        let begun = TranscriptPart::all(transcript).take_while(|sheet| sheet.start <= place);
        begun.count().saturating_sub(1)
    }

    pub fn message_count(&self) -> usize {
        self.part.message_count as usize
    }

    pub fn read_steps(&self, transcript: &Transcript) -> Result<Vec<TranscriptStep>> {
        let (mut steps, mut open) = (Vec::<TranscriptStep>::new(), HashMap::new());
        for (position, message) in
            (self.start.message..).zip(transcript.stored.part_messages(self.part)?)
        {
            match message.role {
                Role::ToolCall => drop(open.insert(message.call_id.clone(), steps.len())),
                Role::ToolOutput => {
                    if let Some(call) = open.remove(&message.call_id) {
                        steps[call].output = Some((position, message));
                        continue;
                    }
                }
                _ => {}
            }
            let place = MessagePosition {
                message: position,
                ..self.start
            };
            steps.push(TranscriptStep {
                position: place,
                message,
                output: None,
            });
        }
        Ok(steps)
    }
}

pub fn turn_flag_labels(flags: TurnFlags) -> impl Iterator<Item = &'static str> {
    let names = [
        (flags.is_undone, "undone"),
        (flags.is_inherited, "inherited"),
        (flags.is_superseded, "dropped by the agent"),
    ];
    names.into_iter().filter(|(set, _)| *set).map(|(_, n)| n)
}

/// A tool's own colours mean nothing here, so they are dropped; any other escape stays to be seen.
pub fn strip_ansi_colours(text: &str) -> Cow<'_, str> {
    static COLOUR: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("\x1b\\[[0-9;]*m").expect("valid"));
    match text.contains('\x1b') {
        true => COLOUR.replace_all(text, ""),
        false => text.into(),
    }
}
