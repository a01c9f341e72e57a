//! The fields of a Codex rollout that deja uses.

use std::borrow::Cow;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::agents::kit::content::{Content, FromText};
use crate::agents::kit::time::LenientTime;
use crate::model::TokenUsage;

/// One line of a rollout. Its payload is parsed only if its type is one that deja uses.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RolloutRecord<'a> {
    #[serde(rename = "type", borrow)]
    pub kind: Cow<'a, str>,
    pub timestamp: LenientTime,
    /// The record's position in the session's history, in releases that number them.
    pub ordinal: Option<u64>,
    #[serde(borrow)]
    pub payload: Option<&'a RawValue>,
    pub metadata: Value,
    /// The header of the Node client's document.
    pub session: Value,
    /// The first Rust releases give this field, and no type, to the records of their state.
    pub record_type: Option<String>,
}

/// The type of a payload whose other fields do not fit [`Payload`].
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PayloadType {
    #[serde(rename = "type")]
    pub kind: String,
}

/// The payload of a record. It has the fields of every type of payload, so that each is parsed once.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Payload {
    #[serde(rename = "type")]
    pub kind: String,
    pub id: Option<String>,
    pub cwd: Option<String>,
    pub cli_version: Value,
    pub git: Value,
    /// In the header, what started the session. For a subagent it names the parent.
    pub source: Value,
    /// In the header, who the session works for, such as `user` or `subagent`.
    pub thread_source: Value,
    /// In a subagent's header, the id of the session at the top of its family.
    pub session_id: Value,
    pub forked_from_id: Option<String>,
    pub parent_thread_id: Option<String>,
    /// In the header, a reference to the parent's history, which the fork then does not copy.
    pub history_base: Value,
    /// In the header, the ordinal of a subagent's first own record.
    pub subagent_history_start_ordinal: Option<u64>,
    pub model: Option<String>,
    pub role: String,
    pub content: Content<CodexBlock>,
    #[serde(rename = "internal_chat_message_metadata_passthrough")]
    pub labels: Option<BlockLabels>,
    /// Codex never puts a call inside a message, as the Chat Completions API does.
    #[serde(alias = "tool_calls")]
    pub function_call: Option<IgnoredAny>,
    pub name: String,
    pub call_id: Option<String>,
    /// The arguments of a `function_call`, usually as JSON in a string.
    pub arguments: Value,
    /// The argument of a `custom_tool_call`.
    pub input: Value,
    /// The arguments of a `local_shell_call` or a `web_search_call`.
    pub action: Value,
    pub output: Content<CodexBlock>,
    pub item: Option<DisplayItem>,
    /// The summary in a `compacted` record.
    pub message: Value,
    pub usage: Option<CodexUsage>,
    pub info: Option<TokenCountInfo>,
    /// How many turns a `thread_rolled_back` event undoes.
    pub num_turns: usize,
    /// The session's title.
    pub thread_name: Option<String>,
}

/// A block of a message or of a tool's output.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct CodexBlock {
    #[serde(rename = "type")]
    pub kind: Option<String>,
    #[serde(alias = "refusal")]
    pub text: Option<String>,
    /// The body of a message from another agent, which is not always encrypted.
    pub encrypted_content: Option<String>,
}

impl FromText for CodexBlock {
    fn from_text(text: String) -> Self {
        Self {
            text: Some(text),
            ..Self::default()
        }
    }
}

impl Content<CodexBlock> {
    /// Returns the text of all the blocks, with nothing between them.
    pub fn into_text(self) -> String {
        let blocks = self.into_blocks().into_iter();
        blocks.filter_map(|block| block.text).collect()
    }
}

/// The labels with which Codex tells typed text from injected text.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct BlockLabels {
    /// One label for each block of the message, such as `user.text`.
    pub content_item_kinds: Vec<String>,
}

/// A step as Codex showed it to the user, such as a command that it ran or an edit that it made.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct DisplayItem {
    #[serde(rename = "type")]
    pub kind: String,
    pub id: Option<String>,
    pub status: Value,
    pub source: Value,
    pub command: Value,
    /// A command's standard output and standard error together.
    pub aggregated_output: Option<String>,
    /// The changes of an edit, by path.
    pub changes: Value,
    pub stdout: Option<String>,
    pub arguments: Value,
    pub result: Value,
    pub error: Value,
}

/// The counts in a `token_count` event: the session's total and those of the latest request.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TokenCountInfo {
    pub total_token_usage: CodexUsage,
    pub last_token_usage: Option<CodexUsage>,
}

/// Token counts, in which the input includes the cached tokens.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CodexUsage {
    input_tokens: u64,
    cached_input_tokens: u64,
    cache_write_input_tokens: u64,
    output_tokens: u64,
    total_tokens: u64,
}

impl CodexUsage {
    /// Returns what a running total has gained. One that has fallen was started again from zero,
    /// as happens when an older release resumes a session.
    pub fn tokens_since(&self, earlier: &Self) -> TokenUsage {
        if self.input_tokens < earlier.input_tokens || self.output_tokens < earlier.output_tokens {
            return self.tokens();
        }
        self.tokens().combine(earlier.tokens(), u64::saturating_sub)
    }

    pub fn tokens(&self) -> TokenUsage {
        let (cache_read, cache_write) = (self.cached_input_tokens, self.cache_write_input_tokens);
        TokenUsage {
            output: self.output_tokens,
            ..TokenUsage::from_total_input(self.input_tokens, cache_read, cache_write)
        }
    }
}
