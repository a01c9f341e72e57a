//! A transcript as people read it: a tool call and its output are one step.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

use crate::archive::Part;
use crate::history::Transcript;
use crate::index::Passage;
use crate::model::{Class, Message, Role, TurnFlags};

/// A message's place in its session. Both numbers count from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub turn: usize,
    pub message: usize,
}

impl From<Passage> for Place {
    fn from(Passage { turn, message }: Passage) -> Self {
        Self { turn, message }
    }
}

pub struct Step {
    pub place: Place,
    pub message: Message,
    /// The answer to a call, and its position in the turn.
    pub output: Option<(usize, Message)>,
}

impl Step {
    pub fn holds(&self, place: Place) -> bool {
        let output = self.output.as_ref().map(|(message, _)| *message);
        self.place == place || self.place.turn == place.turn && output == Some(place.message)
    }

    pub fn is_speech(&self) -> bool {
        !matches!(self.message.role, Role::ToolCall | Role::ToolOutput)
    }

    /// What the tool printed. An output whose call is elsewhere is a step of its own.
    pub fn result(&self) -> Option<&Message> {
        let alone = (self.message.role == Role::ToolOutput).then_some(&self.message);
        self.output.as_ref().map(|(_, output)| output).or(alone)
    }

    pub fn failed(&self) -> bool {
        self.result().is_some_and(|output| output.is_error)
    }

    /// The output, unless it is empty or only confirms an edit.
    pub fn news(&self) -> Option<&str> {
        let is_edit = matches!(self.message.class, Some(Class::Edit | Class::Write));
        let text = self.result()?.text.trim_start_matches('\n').trim_end();
        (!text.is_empty() && (!is_edit || self.failed())).then_some(text)
    }

    pub fn tool(&self) -> &str {
        self.message.tool.as_deref().unwrap_or("tool")
    }

    /// What a call is about: its command, its pattern, or its file within `directory`.
    pub fn subject(&self, directory: &str) -> Cow<'_, str> {
        let call = &self.message;
        let args = call.args.as_ref().and_then(|args| args.as_object());
        match (call.role, call.file(), args) {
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
    pub fn arguments(&self) -> Option<String> {
        let call = &self.message;
        let mut args = call.args.as_ref()?.as_object()?.clone();
        args.retain(|_, value| value.as_str() != Some(&call.text));
        let says_more = call.changes.is_empty() && call.class != Some(Class::Command);
        (says_more && !args.is_empty()).then(|| format!("{:#}", serde_json::Value::from(args)))
    }
}

/// One of the archive's objects: a turn, or part of a long one. Sessions are read by the sheet.
#[derive(Clone, Copy)]
pub struct Sheet<'t> {
    pub start: Place,
    pub flags: TurnFlags,
    part: &'t Part,
}

impl<'t> Sheet<'t> {
    pub fn all(transcript: &'t Transcript) -> impl Iterator<Item = Self> {
        let turns = transcript.turns.iter().enumerate();
        turns.flat_map(|(number, turn)| {
            turn.parts.iter().scan(0, move |next, part| {
                let message = std::mem::replace(next, *next + part.messages as usize);
                Some(Self {
                    start: Place {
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
    pub fn position(transcript: &Transcript, place: Place) -> usize {
        let begun = Sheet::all(transcript).take_while(|sheet| sheet.start <= place);
        begun.count().saturating_sub(1)
    }

    pub fn messages(&self) -> usize {
        self.part.messages as usize
    }

    pub fn steps(&self, transcript: &Transcript) -> Result<Vec<Step>> {
        let (mut steps, mut open) = (Vec::<Step>::new(), HashMap::new());
        for (position, message) in
            (self.start.message..).zip(transcript.stored.messages(self.part)?)
        {
            match message.role {
                Role::ToolCall => drop(open.insert(message.call.clone(), steps.len())),
                Role::ToolOutput => {
                    if let Some(call) = open.remove(&message.call) {
                        steps[call].output = Some((position, message));
                        continue;
                    }
                }
                _ => {}
            }
            let place = Place {
                message: position,
                ..self.start
            };
            steps.push(Step {
                place,
                message,
                output: None,
            });
        }
        Ok(steps)
    }
}

pub fn flag_names(flags: TurnFlags) -> impl Iterator<Item = &'static str> {
    let names = [
        (flags.undone, "undone"),
        (flags.inherited, "inherited"),
        (flags.superseded, "dropped by the agent"),
    ];
    names.into_iter().filter(|(set, _)| *set).map(|(_, n)| n)
}

/// A tool's own colours mean nothing here, so they are dropped; any other escape stays to be seen.
pub fn plain_output(text: &str) -> Cow<'_, str> {
    static COLOUR: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("\x1b\\[[0-9;]*m").expect("valid"));
    match text.contains('\x1b') {
        true => COLOUR.replace_all(text, ""),
        false => text.into(),
    }
}
