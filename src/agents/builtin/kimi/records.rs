//! The fields of `wire.jsonl` that deja uses, for protocols 1.0 to 1.5.

use std::borrow::Cow;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::agents::kit::content::{Content, TextBlock};
use crate::model::TokenUsage;

/// The record types that hold the conversation. It is an error if one of these cannot be parsed.
pub const CONVERSATION_TYPES: &[&str] = &[
    "context.append_message",
    "context.append_loop_event",
    "context.apply_compaction",
    "context.undo",
];

/// One line of `wire.jsonl`. It has the fields of every type of record, so that a line is parsed once.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WireRecord<'a> {
    #[serde(rename = "type", borrow)]
    pub kind: Cow<'a, str>,
    /// The time in milliseconds since 1970.
    pub time: Option<f64>,
    pub message: Option<ContextMessage>,
    pub event: Option<LoopEvent>,
    pub summary: Option<String>,
    /// How many prompts a `context.undo` record undoes.
    pub count: Option<usize>,
    pub model: Option<String>,
    pub usage: Option<KimiUsage>,
    /// The working directory, in a `config.update` record of some releases.
    pub cwd: Option<String>,
    pub environment_disclosure: Option<EnvironmentDisclosure>,
}

impl WireRecord<'_> {
    pub fn timestamp(&self) -> Option<Timestamp> {
        Timestamp::from_millisecond(self.time? as i64).ok()
    }
}

/// A `turn.prompt` record, which announces a prompt that a message of the context then repeats.
#[derive(Deserialize)]
pub struct AnnouncedPrompt {
    pub input: Content<TextBlock>,
    pub origin: MessageOrigin,
}

/// What Kimi Code told the model about its environment.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct EnvironmentDisclosure {
    pub cwd: Option<String>,
}

/// A complete message that was added to the model's context.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContextMessage {
    pub id: Option<String>,
    pub role: String,
    pub content: Content<TextBlock>,
    pub origin: Option<MessageOrigin>,
    pub tool_calls: Option<Vec<StoredToolCall>>,
    pub tool_call_id: Option<String>,
    pub is_error: Option<bool>,
    /// The reply was cut short.
    pub partial: Option<bool>,
}

impl ContextMessage {
    /// Removes the bodies of the skills that Kimi Code put before the user's prompt.
    pub fn remove_skill_bodies(&mut self) {
        if let Some(origin) = self.origin.as_ref().filter(|origin| origin.kind == "user")
            && let Some(skills) = &origin.skill_activations
            && let Content::Blocks(blocks) = &mut self.content
        {
            blocks.drain(..skills.len().min(blocks.len()));
        }
    }
}

/// Where a message came from, which is what tells a typed prompt from injected text.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MessageOrigin {
    pub kind: String,
    /// The purpose of a message whose kind is `system_trigger`.
    pub name: Option<String>,
    /// The purpose of a message whose kind is `injection`.
    pub variant: Option<String>,
    /// What activated a skill or a plugin. It is `user-slash` for a slash command.
    pub trigger: Option<String>,
    pub skill_name: Option<String>,
    pub skill_args: Option<String>,
    pub plugin_id: Option<String>,
    pub command_name: Option<String>,
    pub command_args: Option<String>,
    /// The skills that a prompt names. The body of each is a block before the user's own.
    pub skill_activations: Option<Vec<IgnoredAny>>,
    /// The user sent the message while a turn was running.
    pub in_turn: bool,
}

impl MessageOrigin {
    /// Returns the name under which a message that is not a prompt is accounted for.
    pub fn accounting_kind(&self) -> String {
        format!("origin/{}", self.kind)
    }

    /// Returns whether the message gives a subagent its task.
    pub fn is_subagent_task(&self) -> bool {
        self.purpose() == Some("subagent")
    }

    /// Returns whether the message begins a side question, which the user asks with `/btw`.
    pub fn is_side_question(&self) -> bool {
        self.purpose() == Some("btw")
    }

    /// Returns why Kimi Code added the message, if it did.
    fn purpose(&self) -> Option<&str> {
        match self.kind.as_str() {
            "injection" => self.variant.as_deref(),
            "system_trigger" => self.name.as_deref(),
            _ => None,
        }
    }
}

/// A call within a [`ContextMessage`], which is how imported and rebuilt sessions have them. Unlike
/// the shared types in `function_call`, it takes missing arguments as an empty object.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct StoredToolCall {
    pub id: Option<String>,
    pub name: String,
    /// The arguments are JSON in a string.
    pub arguments: Option<String>,
    /// Protocol 1.0 has the name and the arguments nested here.
    pub function: Option<Box<StoredToolCall>>,
}

/// An event of the agent's loop as it streams: a step's start or end, a piece of the reply, a tool
/// call or its result.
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

/// The result in a `tool.result` event.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ToolResult {
    pub output: Content<TextBlock>,
    pub is_error: Option<bool>,
}

/// The token counts of one request.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct KimiUsage {
    /// The input that was neither read from nor written to the cache.
    input_other: u64,
    output: u64,
    input_cache_read: u64,
    input_cache_creation: u64,
}

impl KimiUsage {
    pub fn tokens(&self) -> TokenUsage {
        TokenUsage {
            input: self.input_other,
            output: self.output,
            cache_read: self.input_cache_read,
            cache_write: self.input_cache_creation,
        }
    }
}
