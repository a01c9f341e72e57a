//! Reads a stretch of a session as exchanges: something that the user said, and what the agent did
//! until the user spoke again. A turn has several if the user broke in.

use anyhow::Result;

use crate::history::{Transcript, TranscriptMessage};
use crate::model::{Message, Role, ToolClass};
use crate::util::shell;
use crate::util::text::{strip_recall_blocks, truncate_bytes};

/// Reading stops after this many messages, so that a huge turn cannot hold up a hook.
const MAX_MESSAGES: usize = 1200;
/// A refusal, or the subject of a reverted commit, is within this much of an output.
const OUTPUT_OPENING_BYTES: usize = 300;

/// The output of a call that the user refused has one of these, in the words of some agent.
const REFUSAL_PHRASES: &[&str] = &[
    "canceled by the user",
    "canceled by user",
    "cancelled by the user",
    "cancelled by user",
    "denied by the user",
    "denied by user",
    "permission for this tool use was denied",
    "rejected by the user",
    "rejected by user",
    "user declined",
    "user denied",
    "user doesn't want",
    "user rejected",
];

/// One prompt, and the agent's steps after it.
#[derive(Default)]
pub struct Exchange {
    /// The turn's number as users see it, from 1.
    pub turn: usize,
    /// The offset of the first message in the session.
    pub offset: usize,
    /// It is empty if reading began after the prompt, or if the turn has none.
    pub prompt: String,
    pub is_undone: bool,
    /// Reading stopped before the exchange's end.
    pub is_cut_off: bool,
    pub steps: Vec<Step>,
}

/// A reply, or a tool call with its result.
pub struct Step {
    pub offset: usize,
    /// The reply or the call, without its arguments and file contents.
    pub message: Message,
    pub result: Option<CallResult>,
}

pub struct CallResult {
    pub offset: usize,
    pub has_failed: bool,
    pub opening: String,
}

impl Step {
    pub fn is_reply(&self) -> bool {
        self.message.role == Role::Assistant
    }

    /// Returns whether the message at this offset is the step or its result.
    pub fn has_offset(&self, offset: usize) -> bool {
        self.offset == offset
            || self
                .result
                .as_ref()
                .is_some_and(|result| result.offset == offset)
    }

    pub fn is_edit(&self) -> bool {
        matches!(self.message.class, Some(ToolClass::Edit | ToolClass::Write))
    }

    pub fn may_change_something(&self) -> bool {
        let is_command = self.message.class == Some(ToolClass::Command);
        self.has_succeeded()
            && (self.is_edit() || is_command && !shell::is_inspection(&self.message.text))
    }

    pub fn has_succeeded(&self) -> bool {
        self.result
            .as_ref()
            .is_some_and(|result| !result.has_failed)
    }

    pub fn is_refused(&self) -> bool {
        self.result.as_ref().is_some_and(|result| {
            let first_line = result
                .opening
                .lines()
                .next()
                .unwrap_or_default()
                .to_lowercase();
            result.has_failed
                && REFUSAL_PHRASES
                    .iter()
                    .any(|phrase| first_line.contains(phrase))
        })
    }
}

impl Exchange {
    /// Returns the reply with which the agent finished, unless it was interrupted.
    pub fn closing_reply(&self) -> Option<&Step> {
        let is_closing =
            |step: &&Step| step.is_reply() && !step.message.is_partial && !step.message.is_error;
        self.steps
            .last()
            .filter(is_closing)
            .filter(|_| !self.is_cut_off)
    }

    pub fn successful_edits(&self) -> impl Iterator<Item = &Step> {
        self.steps
            .iter()
            .filter(|step| step.is_edit() && step.has_succeeded())
    }

    fn add(&mut self, offset: usize, mut message: Message) {
        match message.role {
            Role::User | Role::Summary => {}
            Role::ToolOutput => {
                let is_its_call = |step: &&mut Step| {
                    !step.is_reply()
                        && step.result.is_none()
                        && step.message.call_id == message.call_id
                };
                if let Some(call) = self.steps.iter_mut().rfind(is_its_call) {
                    call.result = Some(CallResult {
                        offset,
                        has_failed: message.is_error,
                        opening: truncate_bytes(&message.text, OUTPUT_OPENING_BYTES).to_owned(),
                    });
                }
            }
            Role::Assistant | Role::ToolCall => {
                message.text = strip_recall_blocks(&message.text).into_owned();
                message.args = None;
                message.changes = Vec::new();
                self.steps.push(Step {
                    offset,
                    message,
                    result: None,
                });
            }
        }
    }
}

/// Reads the exchanges from the message at `start` to the end of `last_turn`.
pub fn read_exchanges(
    transcript: &Transcript,
    start: usize,
    last_turn: usize,
) -> Result<Vec<Exchange>> {
    let wanted_end = transcript.offset_of_turn(last_turn + 1);
    let end = wanted_end.min(start + MAX_MESSAGES);
    let mut exchanges: Vec<Exchange> = Vec::new();
    transcript.for_each_message(start..end, |entry| {
        let TranscriptMessage {
            turn,
            flags,
            offset,
            message,
            ..
        } = entry;
        let is_prompt = message.role == Role::User;
        if is_prompt || exchanges.last().is_none_or(|last| last.turn != turn) {
            let prompt = if is_prompt { message.text.as_str() } else { "" };
            exchanges.push(Exchange {
                turn,
                offset,
                prompt: strip_recall_blocks(prompt).trim().to_owned(),
                is_undone: flags.is_undone,
                ..Exchange::default()
            });
        }
        if let Some(exchange) = exchanges.last_mut() {
            exchange.add(offset, message);
        }
        Ok(true)
    })?;
    if let Some(last) = exchanges.last_mut() {
        last.is_cut_off = end < wanted_end;
    }
    Ok(exchanges)
}

/// Returns the prompt that opens a turn, which counts from 1, without reading the rest of the turn.
/// It is empty if the turn was undone or has none.
pub fn opening_prompt(transcript: &Transcript, turn: usize) -> Result<String> {
    let first_part = transcript
        .turns
        .get(turn.wrapping_sub(1))
        .filter(|turn| !turn.flags.is_undone)
        .and_then(|turn| turn.parts.first());
    let Some(part) = first_part.filter(|part| part.message_count > 0) else {
        return Ok(String::new());
    };
    let message = transcript.stored.first_message_in_part(part)?;
    Ok(match message.role {
        Role::User => strip_recall_blocks(&message.text).trim().to_owned(),
        _ => String::new(),
    })
}
