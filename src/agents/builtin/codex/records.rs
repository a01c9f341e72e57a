//! The fields of a Codex rollout that deja uses.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::agents::kit::content::{Content, FromText};
use crate::agents::kit::time::LenientTime;
use crate::model::TokenUsage;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RolloutRecord<'a> {
    #[serde(rename = "type", borrow)]
    pub kind: Cow<'a, str>,
    pub timestamp: LenientTime,
    pub ordinal: Option<u64>,
    #[serde(borrow)]
    pub payload: Option<&'a RawValue>,
    pub metadata: Value,
}

/// The payloads of all types in one, so that each is parsed once.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Payload {
    #[serde(rename = "type")]
    pub kind: String,
    pub id: Option<String>,
    pub cwd: Option<String>,
    pub git: Value,
    pub source: Value,
    pub forked_from_id: Option<String>,
    pub parent_thread_id: Option<String>,
    pub history_base: Value,
    pub subagent_history_start_ordinal: Option<u64>,
    pub model: Option<String>,
    pub role: String,
    pub content: Content<Block>,
    #[serde(rename = "internal_chat_message_metadata_passthrough")]
    pub labels: Option<BlockLabels>,
    pub name: String,
    pub call_id: Option<String>,
    pub arguments: Value,
    pub input: Value,
    pub action: Value,
    pub output: Content<Block>,
    pub item: Option<DisplayItem>,
    pub message: Value,
    pub usage: Option<Usage>,
    pub info: Option<TokenCountInfo>,
    pub num_turns: usize,
    pub thread_name: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Block {
    pub text: Option<String>,
    pub encrypted_content: Option<String>,
}

impl FromText for Block {
    fn from_text(text: String) -> Self {
        Self {
            text: Some(text),
            encrypted_content: None,
        }
    }
}

impl Content<Block> {
    pub fn joined(self) -> String {
        let blocks = self.into_blocks().into_iter();
        blocks.filter_map(|block| block.text).collect()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct BlockLabels {
    /// What each block of a message is.
    pub content_item_kinds: Vec<String>,
}

/// A step as the user saw it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct DisplayItem {
    #[serde(rename = "type")]
    pub kind: String,
    pub id: Option<String>,
    pub status: Value,
    pub source: Value,
    pub command: Value,
    pub aggregated_output: Option<String>,
    pub changes: Value,
    pub stdout: Option<String>,
    pub arguments: Value,
    pub result: Value,
    pub error: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TokenCountInfo {
    pub total_token_usage: Usage,
    pub last_token_usage: Usage,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Usage {
    input_tokens: u64,
    cached_input_tokens: u64,
    cache_write_input_tokens: u64,
    output_tokens: u64,
    pub total_tokens: u64,
}

impl From<Usage> for TokenUsage {
    fn from(usage: Usage) -> Self {
        let (read, written) = (usage.cached_input_tokens, usage.cache_write_input_tokens);
        Self {
            output: usage.output_tokens,
            ..Self::from_total_input(usage.input_tokens, read, written)
        }
    }
}
