//! Reads `wire.jsonl`, the log of what Kimi CLI showed its user. Compaction never shortens it.

use std::collections::HashSet;
use std::io::{BufRead, BufReader};
use std::path::Path;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::agents::api::{Event, IgnoreRule, Reader};
use crate::agents::builtin::kimi::dialog_replies;
use crate::agents::kit::content::unused_block;
use crate::agents::kit::function_call::FunctionCall;
use crate::agents::kit::lenient_serde::{LenientCount, LenientString};
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::{speaker, tool_result};
use crate::model::{Role, SessionKind, TokenUsage};

/// The types of record that hold nothing to read.
const IGNORED_RECORDS: &[IgnoreRule] = &[
    IgnoreRule::new(
        "copies of what other records hold",
        &[
            "ApprovalRequest*",
            "ApprovalResponse",
            "PlanDisplay",
            "QuestionRequest",
            "SubagentEvent",
            "ToolCallRequest",
        ],
    ),
    IgnoreRule::new(
        "status notices",
        &[
            "Compaction*",
            "Hook*",
            "MCPLoading*",
            "Notification",
            "metadata",
        ],
    ),
];

/// One line of the log.
#[derive(Deserialize)]
struct WireRecord<'a> {
    /// Only the header has a type here, and it has no message.
    #[serde(rename = "type", default)]
    kind: LenientString,
    #[serde(default)]
    timestamp: LenientTime,
    #[serde(borrow)]
    message: Option<WireMessage<'a>>,
}

/// A record's type, and its payload, which is parsed only for the types that are read.
#[derive(Deserialize)]
struct WireMessage<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(borrow)]
    payload: &'a RawValue,
}

/// The payload of a message of any type. Each type fills only some of the fields.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Payload {
    /// The type of a part of a reply.
    #[serde(rename = "type")]
    kind: LenientString,
    user_input: Value,
    /// A side question, which the user asks with `/btw`, and the answer to it.
    question: LenientString,
    response: LenientString,
    text: LenientString,
    arguments_part: LenientString,
    tool_call_id: LenientString,
    return_value: Value,
    token_usage: Option<KimiCliUsage>,
}

/// The token counts of one response.
#[derive(Default, Deserialize)]
#[serde(default)]
struct KimiCliUsage {
    input_other: LenientCount,
    output: LenientCount,
    input_cache_read: LenientCount,
    input_cache_creation: LenientCount,
}

impl KimiCliUsage {
    fn tokens(&self) -> TokenUsage {
        TokenUsage {
            input: self.input_other.0,
            output: self.output.0,
            cache_read: self.input_cache_read.0,
            cache_write: self.input_cache_creation.0,
        }
    }
}

/// The session that a fork was copied from.
pub struct ForkParent {
    pub id: String,
    /// The keys of the parent's turns. A turn of the fork that has one of them is inherited.
    pub turn_keys: HashSet<String>,
}

/// Makes a turn's key from the time of its prompt, which a fork's copy keeps.
fn turn_key(time: Option<Timestamp>) -> Option<String> {
    time.map(|time| format!("t{}", time.as_millisecond()))
}

/// Returns the key of each turn in a log, or nothing if the log cannot be read.
pub fn turn_keys(log: &Path) -> impl Iterator<Item = String> + use<> {
    let file = crate::util::files::open(log)
        .map(BufReader::new)
        .into_iter();
    let lines = file.flat_map(|file| file.split(b'\n').map_while(Result::ok));
    lines.filter_map(|line| {
        let record: WireRecord = serde_json::from_slice(&line).ok()?;
        let is_prompt = matches!(record.message?.kind, "TurnBegin" | "SteerInput");
        turn_key(record.timestamp.0).filter(|_| is_prompt)
    })
}

/// Turns the records of a wire log into events, joining the replies and calls that come in pieces.
#[derive(Default)]
pub struct WireReader {
    fork_parent: Option<ForkParent>,
    /// Whether the current turn was copied from the fork's parent.
    is_inherited: bool,
    pending_reply: String,
    pending_call: Option<FunctionCall>,
    /// When the pending reply or call began.
    pending_since: Option<Timestamp>,
}

impl WireReader {
    pub fn new(fork_parent: Option<ForkParent>) -> Self {
        Self {
            fork_parent,
            ..Self::default()
        }
    }

    /// Emits the pending reply and call. `is_partial` marks a reply that was interrupted.
    fn flush(&mut self, is_partial: bool, events: &mut Vec<Event>) {
        let (reply, time) = (
            std::mem::take(&mut self.pending_reply),
            self.pending_since.take(),
        );
        events.extend(Event::reply(reply, is_partial, time));
        events.extend(self.pending_call.take().map(|call| call.into_event(time)));
    }

    fn read_prompt(&mut self, input: &Value, time: Option<Timestamp>, events: &mut Vec<Event>) {
        self.flush(false, events);
        let key = turn_key(time);
        let parent_and_key = self.fork_parent.as_ref().zip(key.as_ref());
        self.is_inherited =
            parent_and_key.is_some_and(|(parent, key)| parent.turn_keys.contains(key));
        match speaker::typed_part(&tool_result::result_text(input)) {
            "" => events.push(speaker::CLIENT_TEXT),
            typed => events.extend(Event::prompt(key, typed, time)),
        }
    }
}

impl Reader for WireReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let record: WireRecord = serde_json::from_str(record)?;
        let (time, Some(message)) = (record.timestamp.0, record.message) else {
            events.push(Event::unused(&record.kind, IGNORED_RECORDS));
            return Ok(());
        };
        let payload = || serde_json::from_str::<Payload>(message.payload.get());
        match message.kind {
            "TurnBegin" | "SteerInput" => self.read_prompt(&payload()?.user_input, time, events),
            "ContentPart" => {
                let Payload { kind, text, .. } = payload()?;
                if text.is_empty() && &*kind != "text" {
                    events.push(unused_block(&kind));
                }
                if self.pending_call.is_some() && !text.is_empty() {
                    self.flush(false, events);
                }
                self.pending_reply += &text;
                self.pending_since = self.pending_since.or(time);
            }
            "ToolCall" => {
                let call = serde_json::from_str(message.payload.get())?;
                self.flush(false, events);
                (self.pending_call, self.pending_since) = (Some(call), time);
            }
            "ToolCallPart" => {
                if let Some(call) = &mut self.pending_call {
                    call.function.arguments.0 += &payload()?.arguments_part;
                }
            }
            "ToolResult" => {
                let payload = payload()?;
                let (id, result) = (&*payload.tool_call_id, &payload.return_value);
                // The first of several calls can end while the last is still being written.
                if self
                    .pending_call
                    .as_ref()
                    .is_none_or(|call| &*call.id == id)
                {
                    self.flush(false, events);
                }
                emit_result(id, result, time, events);
            }
            "BtwBegin" => {
                let command = format!("/btw {}", &*payload()?.question);
                events.extend(Event::text_message(Role::User, command, time));
            }
            "BtwEnd" => events.extend(Event::reply(payload()?.response.0, false, time)),
            "StatusUpdate" => {
                let tokens = payload()?.token_usage.unwrap_or_default().tokens();
                events.push(Event::Usage(String::new(), tokens));
            }
            "StepInterrupted" | "StepRetry" => self.flush(true, events),
            "StepBegin" | "TurnEnd" => self.flush(false, events),
            kind => events.push(Event::unused(kind, IGNORED_RECORDS)),
        }
        events.extend(self.is_inherited.then_some(Event::TurnsInherited));
        Ok(())
    }

    fn finish(&mut self, events: &mut Vec<Event>) {
        self.flush(false, events);
        let fork_parent = self.fork_parent.take();
        events.extend(fork_parent.map(|parent| Event::Parent(SessionKind::Fork, parent.id)));
    }
}

/// Emits a tool's output, and then what the user typed into the dialog that the call opened.
fn emit_result(id: &str, result: &Value, time: Option<Timestamp>, events: &mut Vec<Event>) {
    let failed = result["is_error"] == true;
    let mut event = tool_result::output_event(Some(id), result, failed, time);
    let words = match &mut event {
        Event::Message(output) if result["message"] == "User has answered." => {
            dialog_replies::answers(&output.text)
        }
        Event::Message(output) => dialog_replies::take_refusal_reason(&mut output.text),
        _ => None,
    };
    events.push(event);
    events.extend(words.and_then(|words| Event::text_message(Role::User, words, time)));
}
