//! Reads Continue, both in editors and as the command `cn`. Each session is one JSON document,
//! `sessions/<session>.json`, whose messages have no times.

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use crate::agents::api::{
    Agent, Discovery, Event, EvidenceGrade, Format, Framing, IgnoreRule, Reader, Source,
};
use crate::agents::kit::content::{Content, TextBlock};
use crate::agents::kit::function_call::FunctionCall;
use crate::agents::kit::lenient_serde::{LenientCount, LenientString};
use crate::agents::kit::metadata_file::read_json;
use crate::agents::kit::paths::path_from_uri;
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::{speaker, tool_calls, tool_result};
use crate::model::{Role, TokenUsage};

pub const AGENT: Agent = Agent {
    home: &["$CONTINUE_GLOBAL_DIR", "~/.continue"],
    stores: &["$DEJA_CONTINUE_ROOT/sessions", "<home>/sessions"],
    companion_files: &[SESSION_LIST_FILE],
    // `cn` can resume only its last session, so a session is continued as a fork.
    resume_template: &["cn", "--fork", "{id}"],
    prompt_template: &["cn", "{prompt}"],
    ..Agent::new(
        "continue",
        "Continue",
        &ContinueFormat,
        EvidenceGrade::Recorded,
        "1.5.47",
    )
};

/// The file that lists all sessions. It lies among them.
const SESSION_LIST_FILE: &str = "sessions.json";

const IGNORED_ROLES: &[IgnoreRule] = &[
    IgnoreRule::new("thinking", &["thinking"]),
    IgnoreRule::new("instructions for the model", &["system"]),
    IgnoreRule::new("repeated in another record", &["tool"]),
];

/// The layout of Continue's store.
struct ContinueFormat;

/// One item of `sessions.json`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SessionListEntry {
    session_id: LenientString,
    /// The milliseconds since 1970, in a string.
    date_created: LenientString,
}

impl Format for ContinueFormat {
    fn version(&self) -> u32 {
        2
    }

    fn discover(&self, store: &Path, discovery: &mut Discovery) {
        discovery.add_logs_in(store, 0, &|name| {
            name.strip_suffix(".json")
                .filter(|_| name != SESSION_LIST_FILE)
        });
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::JsonDocument(&["history"])
    }

    fn new_reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(ContinueReader::default()))
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        events.extend(source.modified().map(Event::Updated));
        let list: Vec<SessionListEntry> = read_json(&source.log.with_file_name(SESSION_LIST_FILE))?;
        if let Some(entry) = list
            .into_iter()
            .find(|entry| *entry.session_id == source.id)
        {
            let text = entry.date_created.0;
            let created = serde_json::from_str(&text).unwrap_or(Value::String(text));
            events.extend(LenientTime::parse_value(&created).map(Event::Started));
        }
        Ok(())
    }
}

/// An item of the history if it has a message, and otherwise the session's own fields.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SessionOrHistoryItem {
    title: LenientString,
    workspace_directory: LenientString,
    message: Option<ContinueMessage>,
    tool_call_states: Option<Vec<ToolCallState>>,
    tool_call_state: Option<ToolCallState>,
    conversation_summary: LenientString,
}

/// A prompt, a reply or a tool's output.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContinueMessage {
    role: LenientString,
    content: Content<TextBlock>,
    tool_calls: Option<Vec<FunctionCall>>,
    tool_call_id: LenientString,
    usage: Option<ContinueUsage>,
}

/// A reply's token counts. Continue records the reply's model among them.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ContinueUsage {
    model: LenientString,
    prompt_tokens: LenientCount,
    completion_tokens: LenientCount,
    prompt_tokens_details: Value,
}

impl ContinueUsage {
    fn tokens(&self) -> TokenUsage {
        let cached = self.prompt_tokens_details["cached_tokens"]
            .as_u64()
            .unwrap_or(0);
        TokenUsage {
            output: self.completion_tokens.0,
            ..TokenUsage::from_total_input(self.prompt_tokens.0, cached, 0)
        }
    }
}

/// One of a reply's tool calls, with its progress and its output.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ToolCallState {
    tool_call: FunctionCall,
    status: LenientString,
    output: Value,
}

/// Turns a session and the items of its history into events.
#[derive(Default)]
struct ContinueReader {
    /// The ids of the calls whose output has been emitted. The editors store each output a second
    /// time, as a message.
    answered_calls: HashSet<String>,
}

impl Reader for ContinueReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let record: SessionOrHistoryItem = serde_json::from_str(record)?;
        let Some(message) = record.message else {
            let is_placeholder = matches!(&*record.title, "New Session" | "Untitled Session");
            events.extend((!is_placeholder).then_some(Event::Title(record.title.0)));
            events.push(Event::Directory(path_from_uri(&record.workspace_directory)));
            return Ok(());
        };
        if &*message.role != "thinking" {
            events.extend(message.content.unused_blocks());
        }
        let (text, summary) = (message.content.into_text(), record.conversation_summary.0);
        match &*message.role {
            "user" => events.extend(Event::prompt(None, speaker::typed_part(&text), None)),
            "assistant" => {
                if text != summary {
                    events.extend(Event::text_message(Role::Assistant, text, None));
                }
                let mut states = record.tool_call_states.unwrap_or_default();
                states.extend(record.tool_call_state);
                if states.is_empty() {
                    let calls = message.tool_calls.into_iter().flatten();
                    events.extend(calls.map(|call| call.into_event(None)));
                } else {
                    self.read_call_states(states, events);
                }
            }
            "tool" if !self.answered_calls.contains(&*message.tool_call_id) => {
                let output =
                    tool_calls::output_message(Some(&message.tool_call_id), text, false, None);
                events.push(Event::Message(output));
            }
            role => events.push(Event::unused(role, IGNORED_ROLES)),
        }
        events.extend(Event::text_message(Role::Summary, summary, None));
        if let Some(usage) = message.usage {
            let tokens = usage.tokens();
            events.push(Event::Usage(usage.model.0, tokens));
        }
        Ok(())
    }
}

impl ContinueReader {
    /// Emits all calls, and then the outputs up to the first call that is still running.
    ///
    /// An output that arrived early has to wait for those before it. Otherwise the next snapshot
    /// would insert messages in the middle of the turn, which would look like a rewrite.
    fn read_call_states(&mut self, states: Vec<ToolCallState>, events: &mut Vec<Event>) {
        let mut outputs = Vec::new();
        let mut is_finished_so_far = true;
        for state in states {
            is_finished_so_far &= matches!(&*state.status, "done" | "errored" | "canceled");
            if is_finished_so_far && !state.output.is_null() {
                let (id, is_error) = (&*state.tool_call.id, &*state.status != "done");
                outputs.push(tool_result::output_event(
                    Some(id),
                    &state.output,
                    is_error,
                    None,
                ));
                self.answered_calls.insert(id.to_owned());
            }
            events.push(state.tool_call.into_event(None));
        }
        events.extend(outputs);
    }
}
