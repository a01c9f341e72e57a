//! Messages in the shapes of the model APIs, which many agents store much as they send them:
//! Anthropic's blocks, the AI SDK's parts and OpenAI's function calls.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::content::Content;
use super::lenient_serde::Text;
use super::{chat, tool_calls, tool_result};
use crate::agents::Event;
use crate::model::Role;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Block {
    #[serde(rename = "type")]
    kind: Text,
    pub text: Text,
    id: Option<String>,
    #[serde(alias = "toolUseID", alias = "toolCallId")]
    tool_use_id: Option<String>,
    #[serde(alias = "toolName")]
    pub name: Text,
    #[serde(alias = "args")]
    pub input: Value,
    #[serde(alias = "run", alias = "result", alias = "output")]
    pub content: Value,
    #[serde(alias = "isError")]
    is_error: Option<bool>,
}

pub enum Sort {
    Text,
    Call,
    Result,
    /// Thinking and media.
    Other,
}

impl Block {
    pub fn sort(&self) -> Sort {
        match &*self.kind {
            "text" | "input_text" | "output_text" => Sort::Text,
            "tool_use" | "tool-call" => Sort::Call,
            "tool_result" | "tool-result" => Sort::Result,
            _ => Sort::Other,
        }
    }

    pub fn call_id(&self) -> Option<&str> {
        self.tool_use_id.as_deref().or(self.id.as_deref())
    }

    pub fn is_error(&self) -> bool {
        self.is_error == Some(true)
    }

    /// Text is taken to be the assistant's.
    pub fn event(mut self, time: Option<Timestamp>) -> Option<Event> {
        let input = self.input.take();
        let id = self.call_id();
        match self.sort() {
            Sort::Text => Event::said(Role::Assistant, self.text.0, time),
            Sort::Call => Some(chat::call(&self.name, id, input, time)),
            Sort::Result => Some(tool_result::event(id, &self.content, self.is_error(), time)),
            Sort::Other => None,
        }
    }
}

impl Content<Block> {
    pub fn into_blocks(self) -> Vec<Block> {
        match self {
            Self::Blocks(blocks) => blocks,
            Self::Text(text) => vec![Block {
                kind: Text("text".to_owned()),
                text: Text(text),
                ..Block::default()
            }],
        }
    }

    pub fn reply(self, time: Option<Timestamp>) -> impl Iterator<Item = Event> {
        let blocks = self.into_blocks().into_iter();
        blocks.filter_map(move |block| block.event(time))
    }

    /// Reports the results of tools in a message of the user's, and returns its text.
    pub fn results(self, time: Option<Timestamp>, events: &mut Vec<Event>) -> String {
        let mut texts = Vec::new();
        for block in self.into_blocks() {
            match block.sort() {
                Sort::Text => texts.push(block.text.0),
                _ => events.extend(block.event(time)),
            }
        }
        texts.join("\n")
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct FunctionCall {
    pub id: Text,
    pub function: Function,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Function {
    name: Text,
    pub arguments: Text,
}

impl FunctionCall {
    pub fn event(self, time: Option<Timestamp>) -> Event {
        let Function { name, arguments } = self.function;
        let (id, arguments) = (self.id.some(), tool_calls::arguments(arguments.0));
        Event::Message(tool_calls::call(&name, id.as_deref(), arguments, time))
    }
}
