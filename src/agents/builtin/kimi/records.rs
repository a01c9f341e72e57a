//! The fields of `wire.jsonl` that deja uses, for protocols 1.0 to 1.5.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::Value;

use crate::agents::kit::content::{Content, TextBlock};
use crate::model::TokenUsage;

/// The record types that make a conversation.
pub const CONVERSATION_TYPES: &[&str] = &[
    "context.append_message",
    "context.append_loop_event",
    "context.apply_compaction",
    "context.undo",
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WireRecord<'a> {
    #[serde(rename = "type", borrow)]
    pub kind: Cow<'a, str>,
    pub time: Option<f64>,
    pub message: Option<ContextMessage>,
    pub event: Option<LoopEvent>,
    pub summary: Option<String>,
    pub count: Option<usize>,
    pub model: Option<String>,
    pub usage: Option<Usage>,
    pub environment_disclosure: Option<EnvironmentDisclosure>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct EnvironmentDisclosure {
    pub cwd: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContextMessage {
    pub id: Option<String>,
    pub role: String,
    pub content: Content<TextBlock>,
    pub origin: Option<MessageOrigin>,
    pub tool_calls: Option<Vec<ToolCall>>,
    pub tool_call_id: Option<String>,
    pub is_error: Option<bool>,
    pub partial: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MessageOrigin {
    pub kind: String,
    pub name: Option<String>,
    pub variant: Option<String>,
    pub trigger: Option<String>,
    pub skill_name: Option<String>,
    pub skill_args: Option<String>,
    pub in_turn: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ToolCall {
    pub id: Option<String>,
    pub name: String,
    /// JSON in a string.
    pub arguments: Option<String>,
    /// Protocol 1.0 nests the name and arguments.
    pub function: Option<Box<ToolCall>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LoopEvent {
    #[serde(rename = "type")]
    pub kind: String,
    pub part: Option<TextBlock>,
    pub finish_reason: Option<String>,
    pub tool_call_id: Option<String>,
    pub name: String,
    pub args: Value,
    pub result: Option<ToolResult>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ToolResult {
    pub output: Content<TextBlock>,
    pub is_error: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Usage {
    input_other: u64,
    output: u64,
    input_cache_read: u64,
    input_cache_creation: u64,
}

impl From<Usage> for TokenUsage {
    fn from(usage: Usage) -> Self {
        Self {
            input: usage.input_other,
            output: usage.output,
            cache_read: usage.input_cache_read,
            cache_write: usage.input_cache_creation,
        }
    }
}
