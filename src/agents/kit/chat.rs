//! A whole message in the shape of a model API, which many agents store unchanged.

use jiff::Timestamp;
use serde::Deserialize;

use super::blocks::{BlockKind, ContentBlock};
use super::content::Content;
use super::function_call::ToolCall;
use super::{speaker, tool_calls};
use crate::agents::api::{Event, IgnoreRule};
use crate::model::Role;

const IGNORED_ROLES: &[IgnoreRule] = &[IgnoreRule::new(
    "instructions for the model",
    &["role/developer", "role/system"],
)];

/// Accounts for a message with this role, which the reader has no use for.
pub fn unused_role(role: &str) -> Event {
    Event::unused(&format!("role/{role}"), IGNORED_ROLES)
}

/// A message of Anthropic's API, of OpenAI's API or of Vercel's AI SDK.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ChatMessage {
    pub role: String,
    #[serde(alias = "blocks")]
    pub content: Content<ContentBlock>,
    /// OpenAI's API has the assistant's calls here, and not among the blocks.
    tool_calls: Option<Vec<ToolCall>>,
    /// The call that a message with the role `tool` answers.
    tool_call_id: Option<String>,
    /// A message with the role `tool` reports a failure. No API has a field for this, so the
    /// agent's reader sets it.
    #[serde(skip)]
    pub is_error: bool,
}

impl ChatMessage {
    /// Returns the message's text, without its tool calls and results.
    pub fn text(&self) -> String {
        match &self.content {
            Content::Text(text) => text.clone(),
            Content::Blocks(blocks) => {
                let text_blocks = blocks.iter().filter(|block| is_text(block));
                join_non_blank(text_blocks.map(|block| &*block.text))
            }
        }
    }

    /// Emits the message's events. Roles other than `user`, `assistant` and `tool` are only
    /// accounted for, as are blocks that hold no message.
    ///
    /// `turn_key` is used if the message starts a turn. `strip_injected` removes from a user's text
    /// what the agent added to it.
    pub fn emit_events(
        self,
        turn_key: Option<String>,
        time: Option<Timestamp>,
        strip_injected: fn(&str) -> &str,
        events: &mut Vec<Event>,
    ) {
        let blocks = self.content.into_blocks().into_iter();
        let (text_blocks, other_blocks): (Vec<_>, Vec<_>) = blocks.partition(is_text);
        let texts = text_blocks.iter().map(|block| &*block.text);
        let is_empty = text_blocks.is_empty() && other_blocks.is_empty();
        let (unused_blocks, tool_activity): (Vec<_>, Vec<_>) = other_blocks
            .into_iter()
            .filter_map(|block| block.into_event(time))
            .partition(Event::is_accounting);
        match self.role.as_str() {
            "user" => {
                let text = join_non_blank(texts.map(strip_injected));
                if text.is_empty() && !text_blocks.is_empty() {
                    events.push(speaker::CLIENT_TEXT);
                }
                // Text that comes with a tool's result is feedback within the current turn.
                if tool_activity.is_empty() && !text.is_empty() {
                    events.push(Event::TurnStarted(turn_key));
                }
                events.extend(tool_activity);
                events.extend(Event::text_message(Role::User, text, time));
            }
            "assistant" => {
                let text = join_non_blank(texts);
                events.extend(Event::text_message(Role::Assistant, text, time));
                events.extend(tool_activity);
                let calls = self.tool_calls.into_iter().flatten();
                events.extend(calls.map(|call| call.into_event(time)));
            }
            "tool" if tool_activity.is_empty() => {
                let call_id = self.tool_call_id.as_deref();
                let text = join_non_blank(texts);
                let output = tool_calls::output_message(call_id, text, self.is_error, time);
                events.push(Event::Message(output));
            }
            "tool" => events.extend(tool_activity),
            // A reader may parse a record that is no message, such as a header, as one.
            "" if is_empty => {}
            role => return events.push(unused_role(role)),
        }
        events.extend(unused_blocks);
    }
}

fn is_text(block: &ContentBlock) -> bool {
    matches!(block.block_kind(), BlockKind::Text)
}

fn join_non_blank<'a>(texts: impl Iterator<Item = &'a str>) -> String {
    Vec::from_iter(texts.filter(|text| !text.trim().is_empty())).join("\n")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(messages: Value) -> Vec<Event> {
        let mut events = Vec::new();
        for chat in Vec::<ChatMessage>::deserialize(messages).unwrap() {
            chat.emit_events(None, None, speaker::typed_part, &mut events);
        }
        events
    }

    #[test]
    fn unknown_roles_and_blocks_are_accounted_for() {
        let events = read(json!([
            {"role": "system", "content": "Be brief."},
            {"role": "critic", "content": "Too long."},
            {"role": "assistant", "content": {"parts": ["Done."]}},
            {"role": "user", "content": [{"type": "sketch"}, {"type": "text", "text": "go"}]},
        ]));
        let expected = [
            Event::Ignored("instructions for the model"),
            Event::unknown("role/critic"),
            Event::unknown("content/"),
            Event::TurnStarted(None),
            Event::text_message(Role::User, "go", None).unwrap(),
            Event::unknown("content/sketch"),
        ];
        assert_eq!(events, expected);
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
        let [anthropic, vercel] = [anthropic, vercel].map(|mut events| {
            events.retain(|event| !matches!(event, Event::Ignored(_)));
            events
        });
        assert_eq!(anthropic.len(), 5);
        assert_eq!(
            anthropic[1],
            Event::text_message(Role::User, "go", None).unwrap()
        );
        assert_eq!(anthropic, openai);
        assert_eq!(anthropic, vercel);
    }
}
