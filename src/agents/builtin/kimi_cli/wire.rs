//! What Kimi CLI showed its user, which no compaction shortens.

use std::collections::HashSet;
use std::io::{BufRead, BufReader};
use std::path::Path;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::agents::kit::blocks::FunctionCall;
use crate::agents::kit::lenient_serde::{LenientCount, LenientString};
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::tool_result;
use crate::agents::{Event, Reader};
use crate::model::{SessionKind, TokenUsage};

#[derive(Deserialize)]
struct Record<'a> {
    #[serde(default)]
    timestamp: LenientTime,
    #[serde(borrow)]
    message: Option<Envelope<'a>>,
}

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(borrow)]
    payload: &'a RawValue,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Payload {
    user_input: Value,
    text: LenientString,
    arguments_part: LenientString,
    tool_call_id: LenientString,
    return_value: Value,
    token_usage: Option<Usage>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Usage {
    input_other: LenientCount,
    output: LenientCount,
    input_cache_read: LenientCount,
    input_cache_creation: LenientCount,
}

fn key(time: Option<Timestamp>) -> Option<String> {
    time.map(|time| format!("t{}", time.as_millisecond()))
}

/// The key of each turn in a file.
pub fn keys(log: &Path) -> impl Iterator<Item = String> + use<> {
    let file = crate::util::files::open(log)
        .map(BufReader::new)
        .into_iter();
    let lines = file.flat_map(|file| file.split(b'\n').map_while(Result::ok));
    lines.filter_map(|line| {
        let record: Record = serde_json::from_slice(&line).ok()?;
        let is_prompt = matches!(record.message?.kind, "TurnBegin" | "SteerInput");
        key(record.timestamp.0).filter(|_| is_prompt)
    })
}

#[derive(Default)]
pub struct Wire {
    origin: Option<(String, HashSet<String>)>,
    is_inherited: bool,
    reply: String,
    call: Option<FunctionCall>,
    /// When the reply or the call that is held back began.
    since: Option<Timestamp>,
}

impl Wire {
    pub fn new(origin: Option<(String, HashSet<String>)>) -> Self {
        Self {
            origin,
            ..Self::default()
        }
    }

    fn flush(&mut self, is_cut: bool, events: &mut Vec<Event>) {
        let (reply, time) = (std::mem::take(&mut self.reply), self.since.take());
        events.extend(Event::reply(reply, is_cut, time));
        events.extend(self.call.take().map(|call| call.into_event(time)));
    }

    fn prompt(&mut self, input: &Value, time: Option<Timestamp>, events: &mut Vec<Event>) {
        self.flush(false, events);
        let key = key(time);
        let copied = self.origin.as_ref().zip(key.as_ref());
        self.is_inherited = copied.is_some_and(|((_, keys), key)| keys.contains(key));
        events.extend(Event::prompt(key, &tool_result::result_text(input), time));
    }
}

impl Reader for Wire {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let record: Record = serde_json::from_str(record)?;
        let (time, Some(message)) = (record.timestamp.0, record.message) else {
            return Ok(());
        };
        let payload = || serde_json::from_str::<Payload>(message.payload.get());
        match message.kind {
            "TurnBegin" | "SteerInput" => self.prompt(&payload()?.user_input, time, events),
            "ContentPart" => {
                let text = payload()?.text;
                if self.call.is_some() && !text.is_empty() {
                    self.flush(false, events);
                }
                self.reply += &text;
                self.since = self.since.or(time);
            }
            "ToolCall" => {
                let call = serde_json::from_str(message.payload.get())?;
                self.flush(false, events);
                (self.call, self.since) = (Some(call), time);
            }
            "ToolCallPart" => {
                if let Some(call) = &mut self.call {
                    call.function.arguments.0 += &payload()?.arguments_part;
                }
            }
            "ToolResult" => {
                let payload = payload()?;
                let (id, result) = (&*payload.tool_call_id, &payload.return_value);
                // The first of several calls can end while the last is still being written.
                if self.call.as_ref().is_none_or(|call| &*call.id == id) {
                    self.flush(false, events);
                }
                let failed = result["is_error"] == true;
                events.push(tool_result::output_event(Some(id), result, failed, time));
            }
            "StatusUpdate" => {
                let usage = payload()?.token_usage.unwrap_or_default();
                let tokens = TokenUsage {
                    input: usage.input_other.0,
                    output: usage.output.0,
                    cache_read: usage.input_cache_read.0,
                    cache_write: usage.input_cache_creation.0,
                };
                events.push(Event::Usage(String::new(), tokens));
            }
            "StepInterrupted" | "StepRetry" => self.flush(true, events),
            "StepBegin" | "TurnEnd" => self.flush(false, events),
            _ => {}
        }
        events.extend(self.is_inherited.then_some(Event::TurnsInherited));
        Ok(())
    }

    fn finish(&mut self, events: &mut Vec<Event>) {
        self.flush(false, events);
        let origin = self.origin.take();
        events.extend(origin.map(|(id, _)| Event::Parent(SessionKind::Fork, id)));
    }
}
