//! Messages in the shapes of the model APIs, which many agents store much as they send them:
//! Anthropic's blocks, the AI SDK's parts and OpenAI's function calls.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::content::Content;
use super::lenient_serde::LenientString;
use super::{chat, tool_calls, tool_result};
use crate::agents::Event;
use crate::model::Role;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ContentBlock {
    #[serde(rename = "type")]
    kind: LenientString,
    pub text: LenientString,
    id: Option<String>,
    #[serde(alias = "toolUseID", alias = "toolCallId")]
    tool_use_id: Option<String>,
    #[serde(alias = "toolName")]
    pub name: LenientString,
    #[serde(alias = "args")]
    pub input: Value,
    #[serde(alias = "run", alias = "result", alias = "output")]
    pub content: Value,
    #[serde(alias = "isError")]
    is_error: Option<bool>,
}

pub enum BlockKind {
    Text,
    ToolCall,
    ToolResult,
    /// Thinking and media.
    Other,
}

impl ContentBlock {
    pub fn block_kind(&self) -> BlockKind {
        match &*self.kind {
            "text" | "input_text" | "output_text" => BlockKind::Text,
            "tool_use" | "tool-call" => BlockKind::ToolCall,
            "tool_result" | "tool-result" => BlockKind::ToolResult,
            _ => BlockKind::Other,
        }
    }

    pub fn call_id(&self) -> Option<&str> {
        self.tool_use_id.as_deref().or(self.id.as_deref())
    }

    pub fn is_error(&self) -> bool {
        self.is_error == Some(true)
    }

    /// Text is taken to be the assistant's.
    pub fn into_event(mut self, time: Option<Timestamp>) -> Option<Event> {
        let input = self.input.take();
        let id = self.call_id();
        match self.block_kind() {
            BlockKind::Text => Event::text_message(Role::Assistant, self.text.0, time),
            BlockKind::ToolCall => Some(chat::tool_call_event(&self.name, id, input, time)),
            BlockKind::ToolResult => Some(tool_result::output_event(
                id,
                &self.content,
                self.is_error(),
                time,
            )),
            BlockKind::Other => None,
        }
    }
}

impl Content<ContentBlock> {
    pub fn into_blocks(self) -> Vec<ContentBlock> {
        match self {
            Self::Blocks(blocks) => blocks,
            Self::Text(text) => vec![ContentBlock {
                kind: LenientString("text".to_owned()),
                text: LenientString(text),
                ..ContentBlock::default()
            }],
        }
    }

    pub fn into_reply_events(self, time: Option<Timestamp>) -> impl Iterator<Item = Event> {
        let blocks = self.into_blocks().into_iter();
        blocks.filter_map(move |block| block.into_event(time))
    }

    /// Reports the results of tools in a message of the user's, and returns its text.
    pub fn emit_tool_results(self, time: Option<Timestamp>, events: &mut Vec<Event>) -> String {
        let mut texts = Vec::new();
        for block in self.into_blocks() {
            match block.block_kind() {
                BlockKind::Text => texts.push(block.text.0),
                _ => events.extend(block.into_event(time)),
            }
        }
        texts.join("\n")
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct FunctionCall {
    pub id: LenientString,
    pub function: Function,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Function {
    name: LenientString,
    pub arguments: LenientString,
}

impl FunctionCall {
    pub fn into_event(self, time: Option<Timestamp>) -> Event {
        let Function { name, arguments } = self.function;
        let (id, arguments) = (
            self.id.non_empty(),
            tool_calls::parse_arguments(arguments.0),
        );
        Event::Message(tool_calls::call_message(
            &name,
            id.as_deref(),
            arguments,
            time,
        ))
    }
}
