//! A whole message in the shape of a model API, which many agents store unchanged.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::blocks::{BlockKind, ContentBlock};
use super::content::Content;
use super::{markup, tool_calls};
use crate::agents::Event;
use crate::model::{Message, Role};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ChatMessage {
    pub role: String,
    #[serde(alias = "blocks")]
    pub content: Content<ContentBlock>,
    tool_calls: Option<Vec<ToolCall>>,
    tool_call_id: Option<String>,
    /// For a tool's own message. No API has a field for it.
    #[serde(skip)]
    pub is_error: bool,
}

/// With its name and arguments under `function`, as OpenAI has them, or beside its id.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ToolCall {
    #[serde(alias = "call_id", alias = "callId")]
    id: Option<String>,
    name: String,
    #[serde(alias = "args")]
    arguments: Value,
    function: Option<Box<ToolCall>>,
}

impl ToolCall {
    pub fn into_event(mut self, time: Option<Timestamp>) -> Event {
        let id = self.id.take();
        let Self {
            name, arguments, ..
        } = self.function.take().map_or(self, |function| *function);
        tool_call_event(&name, id.as_deref(), arguments, time)
    }
}

/// The arguments may come as JSON in a string.
pub fn tool_call_event(
    tool: &str,
    id: Option<&str>,
    args: Value,
    time: Option<Timestamp>,
) -> Event {
    let args = match args {
        Value::String(json) => tool_calls::parse_arguments(json),
        args => args,
    };
    Event::Message(tool_calls::call_message(tool, id, args, time))
}

/// What a person typed, for agents that inject nothing but reminders.
pub fn without_reminders(text: &str) -> &str {
    markup::trim_elements(text, &["system-reminder"])
}

impl ChatMessage {
    pub fn text(&self) -> String {
        match &self.content {
            Content::Text(text) => text.clone(),
            Content::Blocks(blocks) => {
                join_non_blank(blocks.iter().filter(|b| is_text(b)).map(|b| &*b.text))
            }
        }
    }

    /// `typed` leaves of a user's text what a person wrote. Other roles than the three are dropped.
    pub fn emit_events(
        self,
        key: Option<String>,
        time: Option<Timestamp>,
        typed: fn(&str) -> &str,
        events: &mut Vec<Event>,
    ) {
        let blocks = self.content.into_blocks().into_iter();
        let (speech, traffic): (Vec<_>, Vec<_>) = blocks.partition(is_text);
        let speech = speech.iter().map(|block| &*block.text);
        let traffic = traffic
            .into_iter()
            .filter_map(|block| block.into_event(time));
        let traffic: Vec<Event> = traffic.collect();
        match self.role.as_str() {
            "user" => {
                let text = join_non_blank(speech.map(typed));
                // Words that come with a tool's result are feedback within the turn.
                let opens_turn = traffic.is_empty() && !text.is_empty();
                events.extend(opens_turn.then_some(Event::TurnStarted(key)));
                events.extend(traffic);
                events.extend(Event::text_message(Role::User, text, time));
            }
            "assistant" => {
                events.extend(Event::text_message(
                    Role::Assistant,
                    join_non_blank(speech),
                    time,
                ));
                events.extend(traffic);
                events.extend(
                    self.tool_calls
                        .into_iter()
                        .flatten()
                        .map(|c| c.into_event(time)),
                );
            }
            "tool" if traffic.is_empty() => {
                let id = self.tool_call_id.as_deref();
                let output =
                    tool_calls::output_message(id, join_non_blank(speech), self.is_error, time);
                events.push(Event::Message(output));
            }
            "tool" => events.extend(traffic),
            _ => {}
        }
    }
}

fn is_text(block: &ContentBlock) -> bool {
    matches!(block.block_kind(), BlockKind::Text)
}

fn join_non_blank<'a>(texts: impl Iterator<Item = &'a str>) -> String {
    Vec::from_iter(texts.filter(|text| !text.trim().is_empty())).join("\n")
}

/// Flags the outputs whose own words tell of a failure, for agents that set no flag.
pub fn flag_failures(events: &mut [Event], failed: impl Fn(&str) -> bool) {
    for event in events {
        if let Event::Message(
            output @ Message {
                role: Role::ToolOutput,
                ..
            },
        ) = event
        {
            output.is_error |= failed(&output.text);
        }
    }
}

/// Whether one of the last lines is `label` and a status other than zero.
pub fn has_failed_exit_status(output: &str, label: &str) -> bool {
    let status = |line: &str| line.strip_prefix(label)?.trim().parse::<i64>().ok();
    let last = output.lines().rev().take(4).find_map(status);
    last.is_some_and(|status| status != 0)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(messages: Value) -> Vec<Event> {
        let mut events = Vec::new();
        for chat in Vec::<ChatMessage>::deserialize(messages).unwrap() {
            chat.emit_events(None, None, without_reminders, &mut events);
        }
        events
    }

    #[test]
    fn the_three_apis_give_the_same_turn() {
        let prompt = json!({"role": "user", "content": "<system-reminder>x</system-reminder>go"});
        let (text, args) = (
            json!({"type": "text", "text": "On it."}),
            json!({"command": "ls"}),
        );
        let anthropic = read(json!([
            prompt,
            {"role": "assistant", "content": [
                {"type": "thinking", "thinking": "hm"}, text,
                {"type": "tool_use", "id": "1", "name": "bash", "input": args},
            ]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "a"}]},
        ]));
        let openai = read(json!([
            prompt,
            {"role": "assistant", "content": "On it.", "tool_calls": [
                {"id": "1", "function": {"name": "bash", "arguments": args.to_string()}},
            ]},
            {"role": "tool", "tool_call_id": "1", "content": "a"},
        ]));
        let vercel = read(json!([
            prompt,
            {"role": "assistant", "content": [
                {"type": "reasoning", "text": "hm"}, text,
                {"type": "tool-call", "toolCallId": "1", "toolName": "bash", "input": args},
            ]},
            {"role": "tool", "content": [
                {"type": "tool-result", "toolCallId": "1", "output": {"type": "text", "value": "a"}},
            ]},
        ]));
        assert_eq!(anthropic.len(), 5);
        assert_eq!(
            anthropic[1],
            Event::text_message(Role::User, "go", None).unwrap()
        );
        assert_eq!(anthropic, openai);
        assert_eq!(anthropic, vercel);
    }
}
