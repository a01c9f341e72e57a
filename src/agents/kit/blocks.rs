//! The content blocks of Anthropic's API and the parts of Vercel's AI SDK, which many agents store
//! much as they send them.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::content::{Content, FromText, unused_block};
use super::lenient_serde::LenientString;
use super::{tool_calls, tool_result};
use crate::agents::api::Event;
use crate::model::Role;

/// One block of a message: text, a tool call or a tool's result.
///
/// The aliases are other agents' names for the same field. Add one with care: serde rejects a
/// record that has two names of one field.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ContentBlock {
    #[serde(rename = "type")]
    kind: LenientString,
    pub text: LenientString,
    /// The id of a tool call.
    id: Option<String>,
    /// The id of the call that a result belongs to. The AI SDK also uses it on the call itself.
    #[serde(alias = "toolUseID", alias = "toolCallId")]
    tool_use_id: Option<String>,
    /// The name of the tool.
    #[serde(alias = "toolName")]
    pub name: LenientString,
    /// The arguments of a tool call.
    #[serde(alias = "args")]
    pub input: Value,
    /// The result of a tool.
    #[serde(alias = "run", alias = "result", alias = "output")]
    pub content: Value,
    #[serde(alias = "isError")]
    is_error: Option<bool>,
}

/// What a block is, whichever way its API spells the `type`.
pub enum BlockKind {
    Text,
    ToolCall,
    ToolResult,
    /// The block is thinking, media or of an unknown type.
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

    /// Returns the id that pairs a tool call with its result.
    pub fn call_id(&self) -> Option<&str> {
        self.tool_use_id.as_deref().or(self.id.as_deref())
    }

    pub fn is_error(&self) -> bool {
        self.is_error == Some(true)
    }

    /// Converts the block to a message, or accounts for it if it holds none. Text is taken to be
    /// the assistant's.
    pub fn into_event(mut self, time: Option<Timestamp>) -> Option<Event> {
        let input = self.input.take();
        let id = self.call_id();
        match self.block_kind() {
            BlockKind::Text => Event::text_message(Role::Assistant, self.text.0, time),
            BlockKind::ToolCall => Some(tool_calls::call_event(&self.name, id, input, time)),
            BlockKind::ToolResult => Some(tool_result::output_event(
                id,
                &self.content,
                self.is_error(),
                time,
            )),
            BlockKind::Other => Some(unused_block(&self.kind)),
        }
    }
}

impl FromText for ContentBlock {
    fn from_text(text: String) -> Self {
        Self {
            kind: LenientString("text".to_owned()),
            text: LenientString(text),
            ..Self::default()
        }
    }
}

impl Content<ContentBlock> {
    /// Converts the content of an assistant's message to events, one for each block that is not blank.
    pub fn into_reply_events(self, time: Option<Timestamp>) -> impl Iterator<Item = Event> {
        let blocks = self.into_blocks().into_iter();
        blocks.filter_map(move |block| block.into_event(time))
    }

    /// Emits the tool results in a user's message, and returns the message's text.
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
