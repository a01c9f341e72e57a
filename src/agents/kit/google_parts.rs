//! Message content in the shape of Google's API, which Gemini CLI and Qwen Code both store.

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::content::FromText;
use super::{exit_status, markup, speaker, tool_calls};
use crate::agents::api::Event;
use crate::model::Message;

/// The agent puts this line before the files that the user referred to with `@`.
const REFERENCED_FILES_HEADING: &str = "--- Content from referenced files ---";

/// One part of a message: text, a thought, a tool call or a tool's response.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GooglePart {
    pub text: Option<String>,
    /// For a thought this is `true`, or in some releases the thought itself.
    thought: Value,
    pub function_call: Option<FunctionPart>,
    pub function_response: Option<FunctionPart>,
    inline_data: Option<IgnoredAny>,
    file_data: Option<IgnoredAny>,
    thought_signature: Option<IgnoredAny>,
}

impl GooglePart {
    /// Returns the part's text, unless the part is a thought.
    pub fn visible_text(&self) -> Option<&str> {
        let is_thought = !matches!(self.thought, Value::Null | Value::Bool(false));
        self.text.as_deref().filter(|_| !is_thought)
    }

    /// Returns whether the part is text, a thought, tool activity or media.
    fn is_known(&self) -> bool {
        self.text.is_some()
            || !self.thought.is_null()
            || self.function_call.is_some()
            || self.function_response.is_some()
            || self.inline_data.is_some()
            || self.file_data.is_some()
            || self.thought_signature.is_some()
    }
}

/// Accounts for the parts of a message that are of no known kind.
pub fn unknown_parts(parts: &[GooglePart]) -> impl Iterator<Item = Event> {
    let unknown = parts.iter().filter(|part| !part.is_known());
    unknown.map(|_| Event::unknown("content/part"))
}

/// Content in any form that Google's SDK accepts: a string, a part, or a list of those.
#[derive(Default, Deserialize)]
#[serde(untagged)]
pub enum PartList {
    Text(String),
    List(Vec<PartList>),
    Part(Box<GooglePart>),
    #[default]
    Null,
}

impl PartList {
    pub fn into_parts(self) -> Vec<GooglePart> {
        match self {
            Self::Text(text) => vec![GooglePart::from_text(text)],
            Self::List(items) => items.into_iter().flat_map(Self::into_parts).collect(),
            Self::Part(part) => vec![*part],
            Self::Null => Vec::new(),
        }
    }
}

impl FromText for GooglePart {
    fn from_text(text: String) -> Self {
        Self {
            text: Some(text),
            ..Self::default()
        }
    }
}

/// A tool call, which has `args`, or its result, which has `response`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct FunctionPart {
    pub id: Option<String>,
    pub name: String,
    pub args: Value,
    response: Value,
}

impl FunctionPart {
    /// Builds the message for a tool call.
    pub fn call_message(self, time: Option<Timestamp>) -> Message {
        tool_calls::call_message(&self.name, self.id.as_deref(), self.args, time)
    }

    /// Builds the message for a tool's result. `displayed` is the output as the user saw it, which
    /// is preferred if it was recorded. `is_error` comes from the record around the part.
    pub fn output_message(
        &self,
        displayed: Option<&str>,
        is_error: bool,
        time: Option<Timestamp>,
    ) -> Message {
        let mut fields = ["output", "error", "content"].iter();
        let response_text = fields.find_map(|field| self.response[field].as_str());
        let text = strip_output_markup(displayed.or(response_text).unwrap_or_default());
        let is_error = is_error || !self.response["error"].is_null() || has_nonzero_exit_code(text);
        tool_calls::output_message(self.id.as_deref(), text.to_owned(), is_error, time)
    }
}

/// Removes from a tool's output what hooks added, and unwraps it from `<untrusted_context>`.
fn strip_output_markup(output: &str) -> &str {
    let output = markup::trim_elements(output, &["hook_context"]);
    output
        .strip_prefix("<untrusted_context>\n")
        .and_then(|rest| rest.trim_end().strip_suffix("</untrusted_context>"))
        .unwrap_or(output)
}

fn has_nonzero_exit_code(output: &str) -> bool {
    exit_status::is_nonzero_in_last_lines(output, "Exit Code: ")
}

/// Returns the text of a user's message, without the elements that the agent attached and without
/// the files that `@` pasted in.
pub fn without_attachments(parts: &[GooglePart]) -> String {
    let mut texts = Vec::new();
    for text in parts.iter().filter_map(GooglePart::visible_text) {
        // Early releases join the prompt and the files into one text.
        let before_files = text.split_once(REFERENCED_FILES_HEADING);
        let typed = before_files.map_or(text, |(typed, _)| typed.trim_end());
        texts.push(speaker::without_attached(typed));
        if before_files.is_some() {
            break;
        }
    }
    texts.retain(|text| !text.trim().is_empty());
    texts.join("\n")
}

/// Returns the summary in a message that replaces compacted history, or `None` for other messages.
pub fn compaction_summary(text: &str) -> Option<&str> {
    markup::element_text(text, "state_snapshot").map(str::trim)
}
