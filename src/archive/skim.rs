//! Reads messages without the contents of files, which are most of a session's bytes.

use std::ops::Range;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::layout::TurnPart;
use super::stored_session::StoredSession;
use crate::model::{FileChange, Message, Role, ToolClass};

/// A stored [`Message`] without the contents of its changes.
#[derive(Deserialize)]
struct SkimmedMessage {
    role: Role,
    time: Option<Timestamp>,
    text: String,
    tool: Option<String>,
    class: Option<ToolClass>,
    call: Option<String>,
    args: Option<Value>,
    #[serde(default)]
    changes: Vec<ChangedPath>,
    #[serde(default)]
    partial: bool,
    #[serde(default)]
    is_error: bool,
}

#[derive(Deserialize)]
struct ChangedPath {
    path: String,
}

/// A message that was skimmed. A tool's output has no text until it is asked for.
pub struct Skimmed<'a> {
    pub message: Message,
    /// The output's text, as a JSON string.
    encoded_output: Option<&'a str>,
}

impl Skimmed<'_> {
    pub fn with_output_text(mut self) -> Result<Message> {
        if let Some(encoded) = self.encoded_output {
            self.message.text = serde_json::from_str(encoded)?;
        }
        Ok(self.message)
    }
}

impl StoredSession {
    /// Visits a part's messages. A change has only its path.
    pub fn skim_messages(
        &self,
        part: &TurnPart,
        mut visit: impl FnMut(Skimmed) -> Result<()>,
    ) -> Result<()> {
        let plain = self.read_content(part.content)?;
        let mut lines = simdutf8::basic::from_utf8(&plain)?.lines();
        lines
            .try_for_each(|line| visit(skim_line(line)?))
            .with_context(|| format!("object {} holds an invalid message", part.content.hash))
    }
}

fn skim_line(line: &str) -> serde_json::Result<Skimmed<'_>> {
    if let Some(text) = output_text_range(line) {
        let rest = [&line[..text.start], "\"\"", &line[text.end..]].concat();
        return Ok(Skimmed {
            message: skim_message(&rest)?,
            encoded_output: Some(&line[text]),
        });
    }
    Ok(Skimmed {
        message: skim_message(line)?,
        encoded_output: None,
    })
}

/// Finds the text of a tool's output without scanning it. The order of the fields is part of the
/// archive's format, and a string cannot contain these keys, because its quotes are escaped.
fn output_text_range(line: &str) -> Option<Range<usize>> {
    const TEXT_KEY: &str = r#","text":"#;
    if !line.starts_with(r#"{"role":"tool-output","#) {
        return None;
    }
    let start = line.find(TEXT_KEY)? + TEXT_KEY.len();
    let end = line.rfind(r#"","tool":""#)? + 1;
    // With a second closing brace, the key would belong to a nested object.
    (start < end && line[end..].matches('}').count() == 1).then_some(start..end)
}

fn skim_message(line: &str) -> serde_json::Result<Message> {
    let skimmed: SkimmedMessage = serde_json::from_str(line)?;
    let to_change = |ChangedPath { path }| FileChange {
        path,
        old: None,
        new: String::new(),
    };
    Ok(Message {
        tool: skimmed.tool,
        class: skimmed.class,
        call_id: skimmed.call,
        args: skimmed.args,
        changes: skimmed.changes.into_iter().map(to_change).collect(),
        is_partial: skimmed.partial,
        is_error: skimmed.is_error,
        ..Message::new(skimmed.role, skimmed.text, skimmed.time)
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn a_skimmed_output_equals_the_stored_one(
            text in r#"(","tool":"|,"text":|"|\\|\}|a|é){0,8}"#,
            tool in prop::option::of("[a}]{1,3}"),
            is_error: bool,
        ) {
            let message = Message { tool, is_error, ..Message::new(Role::ToolOutput, text, None) };
            let line = serde_json::to_string(&message).unwrap();
            prop_assert_eq!(skim_line(&line).unwrap().with_output_text().unwrap(), message);
        }
    }
}
