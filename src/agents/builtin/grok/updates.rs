//! The updates of the Agent Client Protocol, as Grok Build logs them.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::agents::kit::lenient_serde::{LenientCount, LenientString};
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::{tool_calls, tool_result};
use crate::agents::{Event, Reader};
use crate::model::TokenUsage;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Record {
    timestamp: LenientTime,
    params: Params,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Params {
    update: Update,
    #[serde(rename = "_meta")]
    meta: Option<Meta>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Meta {
    /// Starts with the id of the session in which it happened.
    event_id: Option<String>,
    /// Unlike the record's time, this is kept by a fork's copy.
    agent_timestamp_ms: LenientTime,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Update {
    session_update: LenientString,
    content: Value,
    #[serde(rename = "_meta")]
    meta: Value,
    tool_call_id: Option<String>,
    title: LenientString,
    status: LenientString,
    raw_input: Value,
    raw_output: Value,
    #[serde(rename = "target_prompt_index")]
    rewind_to: LenientCount,
    usage: Option<TurnUsage>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TurnUsage {
    model_usage: HashMap<String, Usage>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Usage {
    input_tokens: LenientCount,
    output_tokens: LenientCount,
    cached_read_tokens: LenientCount,
    cache_creation_tokens: LenientCount,
}

/// Chunks that may go on in the next record.
struct Speech {
    text: String,
    time: Option<Timestamp>,
    /// The prompt's number, unless this is a reply.
    prompt: Option<u64>,
    key: Option<String>,
}

#[derive(Default)]
pub struct Updates {
    /// The session's own id, if it is a fork.
    fork: Option<String>,
    speech: Option<Speech>,
    /// The number of each turn's prompt, which a rewind uses again.
    turns: Vec<u64>,
}

impl Updates {
    pub fn new(fork: Option<String>) -> Self {
        Self {
            fork,
            ..Self::default()
        }
    }

    fn flush(&mut self, partial: bool, events: &mut Vec<Event>) {
        let Some(speech) = self.speech.take().filter(|s| !s.text.trim().is_empty()) else {
            return;
        };
        self.turns.extend(speech.prompt);
        match speech.prompt {
            Some(_) => events.extend(Event::prompt(speech.key, &speech.text, speech.time)),
            None => events.extend(Event::reply(speech.text, partial, speech.time)),
        }
    }

    fn chunk(&mut self, chunk: Speech, events: &mut Vec<Event>) {
        match &mut self.speech {
            Some(speech) if speech.prompt == chunk.prompt => speech.text += &chunk.text,
            _ => {
                self.flush(false, events);
                self.speech = Some(chunk);
            }
        }
    }

    fn other(&mut self, update: Update, time: Option<Timestamp>, events: &mut Vec<Event>) {
        let id = update.tool_call_id.as_deref();
        match (&*update.session_update, &*update.status) {
            ("tool_call", _) => {
                let name = update.meta["x.ai/tool"]["name"].as_str();
                let call = tool_calls::call_message(
                    name.unwrap_or(&update.title),
                    id,
                    update.raw_input,
                    time,
                );
                self.flush(false, events);
                events.push(Event::Message(call));
            }
            ("tool_call_update", status @ ("completed" | "failed")) => {
                let exit = update.raw_output["exit_code"].as_i64().unwrap_or(0);
                let failed = status == "failed" || exit != 0;
                self.flush(false, events);
                events.push(Event::Message(tool_calls::output_message(
                    id,
                    output(&update),
                    failed,
                    time,
                )));
            }
            ("rewind_marker", _) => {
                self.flush(false, events);
                let turns = self.turns.iter().enumerate();
                let undone = turns.filter(|&(_, &prompt)| prompt >= update.rewind_to.0);
                events.extend(undone.map(|(turn, _)| Event::TurnUndone(turn, true)));
            }
            ("turn_completed", _) => {
                self.flush(false, events);
                for (model, usage) in update.usage.unwrap_or_default().model_usage {
                    let (read, written) =
                        (usage.cached_read_tokens.0, usage.cache_creation_tokens.0);
                    let tokens = TokenUsage {
                        output: usage.output_tokens.0,
                        ..TokenUsage::from_total_input(usage.input_tokens.0, read, written)
                    };
                    events.push(Event::Usage(model, tokens));
                }
            }
            _ => {}
        }
    }
}

/// What was shown; else, as for an edit, what the model was told.
fn output(update: &Update) -> String {
    let parts = update.content.as_array().into_iter().flatten();
    let shown = Vec::from_iter(parts.filter_map(|part| part["content"]["text"].as_str()));
    let mut details = update
        .raw_output
        .as_object()
        .into_iter()
        .flat_map(|raw| raw.values());
    match details.find_map(|detail| detail["tool_output_for_prompt"].as_str()) {
        _ if !shown.is_empty() => shown.join("\n"),
        Some(told) => told.to_owned(),
        None => tool_result::result_text(&update.raw_output),
    }
}

/// A skill's or a command's text is logged with what the user typed for it.
fn typed(content: &Value) -> String {
    let meta = &content["_meta"];
    match (meta["bash_command"].as_str(), meta["displayText"].as_str()) {
        (Some(command), _) => format!("!{command}"),
        (_, Some(shown)) => shown.to_owned(),
        _ => content["text"].as_str().unwrap_or_default().to_owned(),
    }
}

impl Reader for Updates {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let Record { timestamp, params } = serde_json::from_str(record)?;
        let (update, meta) = (params.update, params.meta.unwrap_or_default());
        let (time, key) = (meta.agent_timestamp_ms.0.or(timestamp.0), meta.event_id);
        let own = self.fork.as_ref().zip(key.as_ref());
        if own.is_some_and(|(id, key)| key.starts_with(id)) {
            self.flush(false, events);
            events.push(Event::TurnsInherited);
            self.fork = None;
        }
        let (text, prompt) = match &*update.session_update {
            "user_message_chunk" if update.meta["hideFromScrollback"] == true => return Ok(()),
            "user_message_chunk" => {
                let number = update.meta["promptIndex"].as_u64();
                let number = number.unwrap_or(self.turns.len() as u64);
                (typed(&update.content), Some(number))
            }
            "agent_message_chunk" => (tool_result::result_text(&update.content), None),
            _ => {
                self.other(update, time, events);
                return Ok(());
            }
        };
        let chunk = Speech {
            text,
            time,
            prompt,
            key,
        };
        self.chunk(chunk, events);
        Ok(())
    }

    fn finish(&mut self, events: &mut Vec<Event>) {
        self.flush(true, events);
        events.extend(self.fork.take().map(|_| Event::TurnsInherited));
    }
}
