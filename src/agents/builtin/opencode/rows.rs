//! The rows of opencode's tables `session`, `message` and `part`. The other layouts are converted
//! to these.

use serde::Deserialize;
use serde_json::Value;

use crate::agents::kit::lenient_serde::LenientString;
use crate::agents::kit::time::LenientTime;
use crate::model::TokenUsage;

/// The columns that are read from a row of the table `session`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct SessionColumns {
    pub id: String,
    pub parent_id: Option<String>,
    /// The session that this one was forked from. Only opencode 2 records it.
    pub fork_session_id: Option<String>,
    pub directory: Option<String>,
    /// The version of opencode that created the session.
    pub version: LenientString,
    pub title: Value,
    /// If the user has undone messages, an object that names the first of them.
    pub revert: Value,
    pub time_created: LenientTime,
}

/// A row of the table `message` or `part`, whose content is JSON in the column `data`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct DataRow<T> {
    pub id: String,
    pub time_created: LenientTime,
    pub data: T,
}

/// The `data` of a message. The message's text and tool calls are in its parts.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct MessageData {
    pub role: String,
    /// This is `true` on a compaction's reply. Prompts have an unrelated object here.
    pub summary: Value,
    pub time: Value,
    #[serde(rename = "modelID")]
    pub model: String,
    pub tokens: Value,
    pub error: Value,
    /// The directories that a reply was written in.
    pub path: Value,
    /// The earliest releases kept the parts within the message.
    pub parts: Vec<PartData>,
    /// opencode 0.1 kept all but the role and the parts in this object.
    pub metadata: Value,
}

impl MessageData {
    /// Converts a message of opencode 0.1 to the later shape. Any other message stays as it is.
    pub fn upgrade(&mut self) {
        if !self.time.is_null() || !self.metadata["time"].is_object() {
            return;
        }
        let metadata = self.metadata.take();
        let reply = &metadata["assistant"];
        self.time = metadata["time"].clone();
        self.error = metadata["error"].clone();
        self.summary = reply["summary"].clone();
        self.tokens = reply["tokens"].clone();
        self.path = reply["path"].clone();
        self.model = reply["modelID"].as_str().unwrap_or_default().to_owned();
        for part in &mut self.parts {
            if let Some(call) = part.invocation.take() {
                *part = call.into_part(&metadata["tool"]);
            }
        }
    }

    pub fn is_completed(&self) -> bool {
        !self.time["completed"].is_null()
    }

    /// Returns the message's token counts, with reasoning counted as output.
    pub fn token_usage(&self) -> TokenUsage {
        let count = |path| {
            self.tokens
                .pointer(path)
                .and_then(Value::as_u64)
                .unwrap_or(0)
        };
        TokenUsage {
            input: count("/input"),
            output: count("/output").saturating_add(count("/reasoning")),
            cache_read: count("/cache/read"),
            cache_write: count("/cache/write"),
        }
    }
}

/// The `data` of a part of a message: a text, or a tool call with its result.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PartData {
    #[serde(rename = "type")]
    pub kind: String,
    pub text: String,
    /// Whether opencode added the text itself.
    pub synthetic: bool,
    pub ignored: bool,
    pub time: Value,
    pub tool: String,
    #[serde(rename = "callID")]
    pub call_id: Option<String>,
    pub state: ToolState,
    /// The part's own id. It is also the call's id where there is no `callID`.
    pub id: Option<String>,
    /// The task in a part of the type `subtask`, which a command gives to a subagent.
    pub prompt: LenientString,
    #[serde(rename = "toolInvocation")]
    pub invocation: Option<ToolInvocation>,
}

/// A tool call's arguments, progress and result.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ToolState {
    pub status: String,
    pub input: Value,
    pub output: Option<String>,
    pub error: Option<String>,
    pub metadata: Option<ToolMetadata>,
}

/// The details of a tool's result, of which only a command's exit code is read.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ToolMetadata {
    pub exit: Value,
}

/// A tool call as opencode 0.1 stored it, in a part of the type `tool-invocation`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ToolInvocation {
    state: String,
    tool_call_id: String,
    tool_name: String,
    args: Value,
    result: Option<LenientString>,
}

impl ToolInvocation {
    /// Converts the call to a part of the type `tool`. `details` maps each call's id to the details
    /// of its result.
    fn into_part(self, details: &Value) -> PartData {
        let details = &details[&self.tool_call_id];
        let status = match &*self.state {
            "partial-call" => "pending",
            _ if details["error"] == true => "error",
            _ => "completed",
        };
        let exit = details["exit"].clone();
        PartData {
            kind: "tool".to_owned(),
            tool: self.tool_name,
            call_id: Some(self.tool_call_id),
            state: ToolState {
                status: status.to_owned(),
                input: self.args,
                output: self.result.map(|result| result.0),
                error: None,
                metadata: Some(ToolMetadata { exit }),
            },
            ..PartData::default()
        }
    }
}
