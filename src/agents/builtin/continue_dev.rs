//! Continue, in editors and as `cn`: `sessions/<session>.json`, whose messages have no times.

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use crate::agents::kit::blocks::FunctionCall;
use crate::agents::kit::content::{Content, TextBlock};
use crate::agents::kit::lenient_serde::{Count, Text, path_in, read_json};
use crate::agents::kit::time::Time;
use crate::agents::kit::{tool_calls, tool_result};
use crate::agents::{Event, Format, Found, Framing, Grade, Harness, Reader, Source};
use crate::model::{Role, Tokens};

pub const AGENT: Harness = Harness {
    home: &["$CONTINUE_GLOBAL_DIR", "~/.continue"],
    stores: &["$DEJA_CONTINUE_ROOT/sessions", "<home>/sessions"],
    // It resumes only the last session. Any other goes on as a copy.
    resume: &["cn", "--fork", "{id}"],
    start: &["cn", "{prompt}"],
    ..Harness::new("continue", "Continue", &Continue, Grade::Recorded, "1.5.47")
};

const LIST: &str = "sessions.json";

struct Continue;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Listed {
    session_id: Text,
    /// Milliseconds, in a string.
    date_created: Text,
}

impl Format for Continue {
    fn discover(&self, store: &Path, found: &mut Found) {
        found.add_files(store, 0, &|name| {
            name.strip_suffix(".json").filter(|_| name != LIST)
        });
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::Document(&["history"])
    }

    fn reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(History::default()))
    }

    fn describe(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        events.extend(source.modified().map(Event::Updated));
        let list: Vec<Listed> = read_json(&source.log.with_file_name(LIST))?;
        let listed = list
            .into_iter()
            .find(|listed| *listed.session_id == source.id);
        let created = listed.map(|listed| tool_calls::arguments(listed.date_created.0));
        events.extend(created.and_then(|time| Time::of(&time)).map(Event::Started));
        Ok(())
    }
}

/// The session, or an item of its history.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Record {
    title: Text,
    workspace_directory: Text,
    message: Option<ChatMessage>,
    tool_call_states: Option<Vec<CallState>>,
    tool_call_state: Option<CallState>,
    conversation_summary: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ChatMessage {
    role: Text,
    content: Content<TextBlock>,
    tool_calls: Option<Vec<FunctionCall>>,
    tool_call_id: Text,
    usage: Option<Usage>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Usage {
    model: Text,
    prompt_tokens: Count,
    completion_tokens: Count,
    prompt_tokens_details: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CallState {
    tool_call: FunctionCall,
    status: Text,
    output: Value,
}

#[derive(Default)]
struct History {
    /// The editors store each output a second time, as a message.
    answered: HashSet<String>,
}

impl History {
    fn calls(&mut self, states: Vec<CallState>, events: &mut Vec<Event>) {
        let mut outputs = Vec::new();
        // An output that came early waits for those before it, or the turn would seem rewritten.
        let mut in_order = true;
        for state in states {
            in_order &= matches!(&*state.status, "done" | "errored" | "canceled");
            if in_order && !state.output.is_null() {
                let (id, failed) = (&*state.tool_call.id, &*state.status != "done");
                outputs.push(tool_result::event(Some(id), &state.output, failed, None));
                self.answered.insert(id.to_owned());
            }
            events.push(state.tool_call.event(None));
        }
        events.extend(outputs);
    }
}

impl Reader for History {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let record: Record = serde_json::from_str(record)?;
        let Some(message) = record.message else {
            let is_placeholder = matches!(&*record.title, "New Session" | "Untitled Session");
            events.extend((!is_placeholder).then_some(Event::Title(record.title.0)));
            events.push(Event::Directory(path_in(&record.workspace_directory)));
            return Ok(());
        };
        let (text, summary) = (message.content.into_text(), record.conversation_summary.0);
        match &*message.role {
            "user" => events.extend(Event::prompt(None, &text, None)),
            "assistant" => {
                events.extend(
                    (text != summary)
                        .then(|| Event::said(Role::Assistant, text, None))
                        .flatten(),
                );
                let mut states = record.tool_call_states.unwrap_or_default();
                states.extend(record.tool_call_state);
                let calls = message.tool_calls.filter(|_| states.is_empty());
                events.extend(calls.into_iter().flatten().map(|call| call.event(None)));
                self.calls(states, events);
            }
            "tool" if !self.answered.contains(&*message.tool_call_id) => {
                let output = tool_calls::output(Some(&message.tool_call_id), text, false, None);
                events.push(Event::Message(output));
            }
            _ => {}
        }
        events.extend(Event::said(Role::Summary, summary, None));
        if let Some(usage) = message.usage {
            let cached = usage.prompt_tokens_details["cached_tokens"].as_u64();
            let tokens = Tokens {
                output: usage.completion_tokens.0,
                ..Tokens::with_cached(usage.prompt_tokens.0, cached.unwrap_or(0), 0)
            };
            events.push(Event::Usage(usage.model.0, tokens));
        }
        Ok(())
    }
}
