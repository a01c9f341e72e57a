//! The fields of a Claude Code transcript that deja uses.

use std::borrow::Cow;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::agents::api::hash_id;
use crate::agents::kit::content::{Content, FromText, TextBlock};
use crate::agents::kit::lenient_serde::LenientString;
use crate::agents::kit::usage::AnthropicUsage;

/// The record types that hold the conversation. It is an error if one of these cannot be parsed.
pub const CONVERSATION_TYPES: &[&str] = &["user", "assistant"];

/// One line of a transcript. It has the fields of every type of record, so that a line is parsed once.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TranscriptRecord<'a> {
    #[serde(rename = "type", borrow)]
    pub kind: Cow<'a, str>,
    pub uuid: Option<String>,
    pub parent_uuid: Option<String>,
    /// The record before a compaction, whose own record has no `parent_uuid`.
    pub logical_parent_uuid: Option<String>,
    pub session_id: Option<String>,
    /// The session that requested a reply. In a fork, the copied replies name the parent.
    pub request_session_id: Option<String>,
    pub timestamp: Option<String>,
    pub cwd: Option<String>,
    pub git_branch: Option<String>,
    /// The version of Claude Code that wrote the record.
    pub version: LenientString,
    pub message: Option<ApiMessage>,
    /// A subagent wrote the record.
    pub is_sidechain: Option<bool>,
    /// The message has the user's role, but Claude Code wrote it.
    pub is_meta: Option<bool>,
    /// What caused a message with the user's role. Older releases do not say.
    pub origin: Value,
    /// The message is a plan that the user approved.
    pub plan_content: Option<IgnoredAny>,
    pub subtype: Option<String>,
    pub is_compact_summary: Option<bool>,
    pub is_api_error_message: Option<bool>,
    /// The title that the user chose.
    pub custom_title: Option<String>,
    pub ai_title: Option<String>,
    /// A generated title for the conversation that ends at `leaf_uuid`.
    pub summary: Option<String>,
    pub leaf_uuid: Option<String>,
    /// What a `queue-operation` record does to the prompts typed while the agent was busy.
    pub operation: Option<String>,
    /// The prompt that a `queue-operation` record is about, or the text of a `system` record.
    pub content: Content<TextBlock>,
    pub attachment: Option<Attachment>,
}

impl TranscriptRecord<'_> {
    pub fn time(&self) -> Option<Timestamp> {
        self.timestamp.as_deref()?.parse().ok()
    }

    /// Returns the hashed id of the record that precedes this one, also across a compaction.
    pub fn parent(&self) -> Option<u64> {
        let parent = self.parent_uuid.as_deref();
        parent.or(self.logical_parent_uuid.as_deref()).map(hash_id)
    }

    /// Returns a hash that is the same when the record is written again. It covers the content too,
    /// because some agents keep the uuid of a reply while it grows.
    pub fn fingerprint(&self) -> Option<u64> {
        let add = |hash, text: &str| xxh3_64_with_seed(text.as_bytes(), hash);
        let hash = hash_id(self.uuid.as_deref()?);
        Some(
            match self.message.as_ref().map(|message| &message.content) {
                Some(Content::Text(text)) => add(hash, text),
                Some(Content::Blocks(blocks)) => blocks
                    .iter()
                    .flat_map(|block| [&block.text, &block.id, &block.tool_use_id])
                    .flatten()
                    .fold(hash, |hash, text| add(hash, text)),
                None => hash,
            },
        )
    }
}

/// Returns whether an `origin` names something other than the user, such as a background task.
pub fn is_automatic(origin: &Value) -> bool {
    origin["kind"].as_str().is_some_and(|kind| kind != "human")
}

/// Context that Claude Code attaches to a request. deja uses only the type `queued_command`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Attachment {
    #[serde(rename = "type")]
    pub kind: String,
    pub prompt: Content<TextBlock>,
    pub command_mode: Option<String>,
    pub is_meta: Option<bool>,
    pub origin: Value,
}

impl Attachment {
    /// Returns whether a `queued_command` is a prompt that the user typed while the agent was busy.
    pub fn is_typed_prompt(&self) -> bool {
        self.command_mode
            .as_deref()
            .is_none_or(|mode| mode == "prompt")
            && self.is_meta != Some(true)
            && !is_automatic(&self.origin)
    }
}

/// A message as Anthropic's API has it. One reply can span several records with the same `id`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ApiMessage {
    pub id: Option<String>,
    pub model: Option<String>,
    pub content: Content<ClaudeBlock>,
    pub usage: Option<AnthropicUsage<Option<u64>>>,
}

/// A block of text, a tool call or a tool's result. Unlike the shared `ContentBlock`, it keeps only
/// the text of a result, so the images in it are never copied.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ClaudeBlock {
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

impl FromText for ClaudeBlock {
    fn from_text(text: String) -> Self {
        Self {
            text: Some(text),
            ..Self::default()
        }
    }
}
