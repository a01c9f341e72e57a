//! The fields of a recorded chat that deja uses.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::agents::kit::google_parts::PartList;
use crate::agents::kit::time::LenientTime;
use crate::model::TokenUsage;

/// A message, or a change to the session. `$patch` records are ignored, because compaction and
/// resuming use them to remove messages that were really part of the conversation.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GeminiRecord {
    pub id: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub timestamp: LenientTime,
    pub content: PartList,
    /// The prompt as the user saw it, if that differs from what the model was sent.
    pub display_content: Option<PartList>,
    pub model: Option<String>,
    pub tokens: Option<GeminiUsage>,
    pub tool_calls: Option<Vec<GeminiToolCall>>,
    pub summary: Option<String>,
    #[serde(rename = "$set")]
    pub set: Option<MetadataUpdate>,
    #[serde(rename = "$patch")]
    pub patch: Option<IgnoredAny>,
    /// The id of the prompt that the user rewound to.
    #[serde(rename = "$rewindTo")]
    pub rewind_to: Option<String>,
    /// Only the header has this field and the next.
    pub session_id: Option<String>,
    #[serde(rename = "kind")]
    pub session_kind: Option<String>,
}

/// A `$set` record, which changes the session's metadata.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct MetadataUpdate {
    /// A checkpoint: the whole list of messages, most of which earlier records have too.
    pub messages: Option<Vec<GeminiRecord>>,
    pub summary: Option<String>,
}

/// A tool call, with its result once the tool has run.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct GeminiToolCall {
    pub id: String,
    pub name: String,
    pub args: Value,
    pub status: String,
    pub result: PartList,
}

/// The token counts of one response. `input` includes `cached`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct GeminiUsage {
    pub input: u64,
    pub output: u64,
    pub cached: u64,
    pub thoughts: u64,
}

impl GeminiUsage {
    pub fn tokens(&self) -> TokenUsage {
        TokenUsage {
            output: self.output.saturating_add(self.thoughts),
            ..TokenUsage::from_total_input(self.input, self.cached, 0)
        }
    }
}
