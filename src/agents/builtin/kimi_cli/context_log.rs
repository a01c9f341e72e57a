//! Reads `context.jsonl`, the messages that Kimi CLI sent to the model. It is used for sessions
//! from before there was a wire log.

use serde::Deserialize;

use crate::agents::api::{Event, Reader};
use crate::agents::builtin::kimi::dialog_replies;
use crate::agents::kit::content::{Content, TextBlock};
use crate::agents::kit::function_call::FunctionCall;
use crate::agents::kit::lenient_serde::LenientString;
use crate::agents::kit::{chat, markup, speaker, tool_calls};
use crate::model::Role;

/// One line of the log: a message in the shape of OpenAI's chat API.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ContextMessage {
    role: LenientString,
    content: Content<TextBlock>,
    tool_calls: Option<Vec<FunctionCall>>,
    tool_call_id: Option<String>,
}

/// Turns the messages of a context log into events. They have no times.
pub struct ContextReader;

impl Reader for ContextReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let record: ContextMessage = serde_json::from_str(record)?;
        events.extend(record.content.unused_blocks());
        let text = record.content.into_text();
        let without_injected = markup::trim_elements(&text, &["system", "system-reminder"]);
        match &*record.role {
            "user" | "assistant" if text.starts_with("<system>Previous context has been") => {
                events.extend(Event::text_message(Role::Summary, without_injected, None));
            }
            "user" => match speaker::typed_part(without_injected) {
                "" => events.push(speaker::CLIENT_TEXT),
                typed => events.extend(Event::prompt(None, typed, None)),
            },
            "assistant" => {
                events.extend(Event::text_message(Role::Assistant, text, None));
                let calls = record.tool_calls.into_iter().flatten();
                events.extend(calls.map(|call| call.into_event(None)));
            }
            "tool" => {
                let (id, failed) = (record.tool_call_id, text.starts_with("<system>ERROR"));
                let mut text = text.replace("<system>", "").replace("</system>", "");
                let reason = dialog_replies::take_refusal_reason(&mut text);
                let output = tool_calls::output_message(id.as_deref(), text, failed, None);
                events.push(Event::Message(output));
                events.extend(reason.and_then(|text| Event::text_message(Role::User, text, None)));
            }
            "_checkpoint" | "_system_prompt" | "_usage" => {
                events.push(Event::Ignored("the state of the model's context"));
            }
            role => events.push(chat::unused_role(role)),
        }
        Ok(())
    }
}
