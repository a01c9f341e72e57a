//! Continue, in editors and as `cn`: `sessions/<session>.json`, whose messages have no times.

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use crate::agents::kit::blocks::FunctionCall;
use crate::agents::kit::content::{Content, TextBlock};
use crate::agents::kit::lenient_serde::{LenientCount, LenientString, path_from_uri, read_json};
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::{tool_calls, tool_result};
use crate::agents::{Agent, Discovery, Event, EvidenceGrade, Format, Framing, Reader, Source};
use crate::model::{Role, TokenUsage};

pub const AGENT: Agent = Agent {
    home: &["$CONTINUE_GLOBAL_DIR", "~/.continue"],
    stores: &["$DEJA_CONTINUE_ROOT/sessions", "<home>/sessions"],
    // It resumes only the last session. Any other goes on as a copy.
    resume_template: &["cn", "--fork", "{id}"],
    prompt_template: &["cn", "{prompt}"],
    ..Agent::new(
        "continue",
        "Continue",
        &Continue,
        EvidenceGrade::Recorded,
        "1.5.47",
    )
};

const LIST: &str = "sessions.json";

struct Continue;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Listed {
    session_id: LenientString,
    /// Milliseconds, in a string.
    date_created: LenientString,
}

impl Format for Continue {
    fn discover(&self, store: &Path, found: &mut Discovery) {
        found.add_logs_in(store, 0, &|name| {
            name.strip_suffix(".json").filter(|_| name != LIST)
        });
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::JsonDocument(&["history"])
    }

    fn new_reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(History::default()))
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        events.extend(source.modified().map(Event::Updated));
        let list: Vec<Listed> = read_json(&source.log.with_file_name(LIST))?;
        let listed = list
            .into_iter()
            .find(|listed| *listed.session_id == source.id);
        let created = listed.map(|listed| tool_calls::parse_arguments(listed.date_created.0));
        events.extend(
            created
                .and_then(|time| LenientTime::parse_value(&time))
                .map(Event::Started),
        );
        Ok(())
    }
}

/// The session, or an item of its history.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Record {
    title: LenientString,
    workspace_directory: LenientString,
    message: Option<ChatMessage>,
    tool_call_states: Option<Vec<CallState>>,
    tool_call_state: Option<CallState>,
    conversation_summary: LenientString,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ChatMessage {
    role: LenientString,
    content: Content<TextBlock>,
    tool_calls: Option<Vec<FunctionCall>>,
    tool_call_id: LenientString,
    usage: Option<Usage>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Usage {
    model: LenientString,
    prompt_tokens: LenientCount,
    completion_tokens: LenientCount,
    prompt_tokens_details: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CallState {
    tool_call: FunctionCall,
    status: LenientString,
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
                outputs.push(tool_result::output_event(
                    Some(id),
                    &state.output,
                    failed,
                    None,
                ));
                self.answered.insert(id.to_owned());
            }
            events.push(state.tool_call.into_event(None));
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
            events.push(Event::Directory(path_from_uri(&record.workspace_directory)));
            return Ok(());
        };
        let (text, summary) = (message.content.into_text(), record.conversation_summary.0);
        match &*message.role {
            "user" => events.extend(Event::prompt(None, &text, None)),
            "assistant" => {
                events.extend(
                    (text != summary)
                        .then(|| Event::text_message(Role::Assistant, text, None))
                        .flatten(),
                );
                let mut states = record.tool_call_states.unwrap_or_default();
                states.extend(record.tool_call_state);
                let calls = message.tool_calls.filter(|_| states.is_empty());
                events.extend(
                    calls
                        .into_iter()
                        .flatten()
                        .map(|call| call.into_event(None)),
                );
                self.calls(states, events);
            }
            "tool" if !self.answered.contains(&*message.tool_call_id) => {
                let output =
                    tool_calls::output_message(Some(&message.tool_call_id), text, false, None);
                events.push(Event::Message(output));
            }
            _ => {}
        }
        events.extend(Event::text_message(Role::Summary, summary, None));
        if let Some(usage) = message.usage {
            let cached = usage.prompt_tokens_details["cached_tokens"].as_u64();
            let tokens = TokenUsage {
                output: usage.completion_tokens.0,
                ..TokenUsage::from_total_input(usage.prompt_tokens.0, cached.unwrap_or(0), 0)
            };
            events.push(Event::Usage(usage.model.0, tokens));
        }
        Ok(())
    }
}
