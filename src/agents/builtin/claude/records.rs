//! The fields of a Claude Code transcript that deja uses.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::Value;

use crate::agents::kit::content::{Content, TextBlock};
use crate::model::TokenUsage;

/// The record types that make a conversation.
pub const CONVERSATION_TYPES: &[&str] = &["user", "assistant"];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TranscriptRecord<'a> {
    #[serde(rename = "type", borrow)]
    pub kind: Cow<'a, str>,
    pub uuid: Option<String>,
    pub parent_uuid: Option<String>,
    /// Bridges a compaction, which has no parent.
    pub logical_parent_uuid: Option<String>,
    pub session_id: Option<String>,
    pub request_session_id: Option<String>,
    pub timestamp: Option<String>,
    pub cwd: Option<String>,
    pub git_branch: Option<String>,
    pub message: Option<ApiMessage>,
    pub is_sidechain: Option<bool>,
    pub is_meta: Option<bool>,
    pub is_compact_summary: Option<bool>,
    pub is_api_error_message: Option<bool>,
    pub custom_title: Option<String>,
    pub ai_title: Option<String>,
    pub summary: Option<String>,
    pub leaf_uuid: Option<String>,
    pub operation: Option<String>,
    pub content: Content<TextBlock>,
    pub attachment: Option<Attachment>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Attachment {
    #[serde(rename = "type")]
    pub kind: String,
    pub prompt: Content<TextBlock>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ApiMessage {
    pub id: Option<String>,
    pub model: Option<String>,
    pub content: Content<Block>,
    pub usage: Option<Usage>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Block {
    #[serde(rename = "type")]
    pub kind: String,
    pub text: Option<String>,
    pub id: Option<String>,
    pub name: String,
    pub input: Value,
    pub tool_use_id: Option<String>,
    pub content: Content<TextBlock>,
    pub is_error: Option<bool>,
}

impl ApiMessage {
    pub fn take_blocks(&mut self) -> Vec<Block> {
        match std::mem::take(&mut self.content) {
            Content::Blocks(blocks) => blocks,
            Content::Text(text) => vec![Block {
                text: Some(text),
                ..Block::default()
            }],
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Usage {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
}

impl From<Usage> for TokenUsage {
    fn from(usage: Usage) -> Self {
        Self {
            input: usage.input_tokens.unwrap_or(0),
            output: usage.output_tokens.unwrap_or(0),
            cache_read: usage.cache_read_input_tokens.unwrap_or(0),
            cache_write: usage.cache_creation_input_tokens.unwrap_or(0),
        }
    }
}
