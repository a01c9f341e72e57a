//! Reconstructs turns from Grok Build's `chat_history.jsonl`, the messages that it sends to the
//! model. They have no times and no token counts. A record names its kind in `type`, or in the
//! older format in `role`.

use serde::Deserialize;
use serde_json::Value;

use super::prompts;
use crate::agents::api::{Event, IgnoreRule, Reader};
use crate::agents::kit::content::{Content, TextBlock};
use crate::agents::kit::function_call::ToolCall;
use crate::agents::kit::lenient_serde::LenientString;
use crate::agents::kit::{exit_status, tool_calls};
use crate::model::Role;

const IGNORED_RECORDS: &[IgnoreRule] = &[
    IgnoreRule::new("system prompt", &["system"]),
    IgnoreRule::new("thinking", &["reasoning"]),
];

/// Starts the summary that a compaction leaves.
const SUMMARY_OPENING: &str = "This session is being continued from a previous conversation";

/// One line of the file.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ChatRecord {
    #[serde(rename = "type")]
    kind: LenientString,
    role: LenientString,
    content: Content<TextBlock>,
    /// Says why Grok Build added a message in the user's role.
    synthetic_reason: LenientString,
    tool_calls: Option<Vec<ToolCall>>,
    tool_call_id: Option<String>,
    /// The call of a tool that the model provider runs, such as a web search.
    #[serde(rename = "kind")]
    backend_call: Value,
}

/// Turns the lines of the file into events.
pub struct ChatHistoryReader;

impl Reader for ChatHistoryReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let record: ChatRecord = serde_json::from_str(record)?;
        events.extend(record.content.unused_blocks());
        let text = record.content.into_text();
        match &*record.kind.non_empty().unwrap_or(record.role.0) {
            "user" => read_user_message(&text, &record.synthetic_reason, events),
            "assistant" => {
                events.extend(Event::text_message(Role::Assistant, text, None));
                let calls = record.tool_calls.into_iter().flatten();
                events.extend(calls.map(|call| call.into_event(None)));
            }
            "tool_result" | "tool" => {
                let first_line = text.lines().next().unwrap_or_default();
                let status = first_line.split(" [").next().unwrap_or_default();
                let is_error = exit_status::is_nonzero_after(status, "exit: ");
                let call_id = record.tool_call_id.as_deref();
                let output = tool_calls::output_message(call_id, text, is_error, None);
                events.push(Event::Message(output));
            }
            "backend_tool_call" => {
                let call = record.backend_call;
                let tool = call["tool_type"].as_str().unwrap_or_default();
                let args = call.get("action").unwrap_or(&call).clone();
                events.push(tool_calls::call_event(
                    tool,
                    call["id"].as_str(),
                    args,
                    None,
                ));
            }
            kind => events.push(Event::unused(kind, IGNORED_RECORDS)),
        }
        Ok(())
    }
}

fn read_user_message(text: &str, synthetic_reason: &str, events: &mut Vec<Event>) {
    let typed = prompts::typed_part(text);
    if text.starts_with(SUMMARY_OPENING) {
        let summary = text.split_once("\n\n").map_or(text, |(_, summary)| summary);
        events.extend(Event::text_message(Role::Summary, summary, None));
    } else if synthetic_reason == "interjection" || prompts::is_interjection(text) {
        events.extend(Event::text_message(Role::User, typed, None));
    } else if synthetic_reason.is_empty() && !typed.is_empty() {
        events.extend(Event::prompt(None, typed, None));
    } else {
        events.push(Event::Ignored("text written by the client"));
    }
}
