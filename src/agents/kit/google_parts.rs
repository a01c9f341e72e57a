//! Content in the shape of Google's API, which Gemini CLI and Qwen Code both store.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::content::Content;
use super::{markup, tool_calls};
use crate::model::Message;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GooglePart {
    pub text: Option<String>,
    /// True, or in some releases the thought itself.
    thought: Value,
    pub function_call: Option<FunctionPart>,
    pub function_response: Option<FunctionPart>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct FunctionPart {
    pub id: Option<String>,
    pub name: String,
    pub args: Value,
    response: Value,
}

impl GooglePart {
    pub fn visible_text(&self) -> Option<&str> {
        let is_speech = matches!(self.thought, Value::Null | Value::Bool(false));
        self.text.as_deref().filter(|_| is_speech)
    }
}

impl Content<GooglePart> {
    pub fn into_parts(self) -> Vec<GooglePart> {
        match self {
            Self::Blocks(parts) => parts,
            Self::Text(text) => vec![GooglePart {
                text: Some(text),
                ..GooglePart::default()
            }],
        }
    }
}

/// What a person typed, without the `injected` elements and the files that `@` pasted in.
pub fn typed_text(parts: &[GooglePart], injected: &[&str]) -> String {
    let texts = parts.iter().filter_map(GooglePart::visible_text);
    let texts = texts.take_while(|text| !text.contains("--- Content from referenced files ---"));
    let texts = texts.map(|text| markup::trim_elements(text, injected));
    Vec::from_iter(texts.filter(|text| !text.trim().is_empty())).join("\n")
}

impl FunctionPart {
    /// `shown` is the output as the user saw it, if that was recorded.
    pub fn output_message(
        &self,
        shown: Option<&str>,
        failed: bool,
        time: Option<Timestamp>,
    ) -> Message {
        let mut fields = ["output", "error", "content"].iter();
        let text = fields.find_map(|field| self.response[field].as_str());
        let text = markup::trim_elements(shown.or(text).unwrap_or_default(), &["hook_context"]);
        let wrapped = text.strip_prefix("<untrusted_context>\n");
        let wrapped = wrapped.and_then(|text| text.trim_end().strip_suffix("</untrusted_context>"));
        let text = wrapped.unwrap_or(text);
        let mut last_lines = text.lines().rev().take(4);
        let exit =
            last_lines.find_map(|line| line.strip_prefix("Exit Code: ")?.parse::<i32>().ok());
        let failed = failed || !self.response["error"].is_null() || exit.is_some_and(|c| c != 0);
        tool_calls::output_message(self.id.as_deref(), text.to_owned(), failed, time)
    }
}

/// The summary in the message that stands for compacted history.
pub fn compaction_summary(text: &str) -> Option<&str> {
    markup::element_text(text, "state_snapshot").map(str::trim)
}
