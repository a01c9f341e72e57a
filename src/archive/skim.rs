//! Reads messages without the contents of files, which are most of a session's bytes.

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::layout::TurnPart;
use super::stored_session::StoredSession;
use crate::model::{FileChange, Message, Role, ToolClass};

/// A stored [`Message`] whose text is not decoded yet.
#[derive(Deserialize)]
struct SkimmedMessage<'a> {
    role: Role,
    time: Option<Timestamp>,
    #[serde(borrow)]
    text: &'a RawValue,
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

impl StoredSession {
    /// Reads a part's messages. The output of a file tool that succeeded has no text, and a change
    /// has only its path.
    pub fn skim_messages(&self, part: &TurnPart) -> Result<Vec<Message>> {
        let plain = self.read_content(part.content)?;
        let lines = simdutf8::basic::from_utf8(&plain)?.lines();
        let messages: serde_json::Result<_> = lines.map(skim_message).collect();
        messages.with_context(|| format!("object {} holds an invalid message", part.content.hash))
    }
}

fn skim_message(line: &str) -> serde_json::Result<Message> {
    let skimmed: SkimmedMessage = serde_json::from_str(line)?;
    let is_file_tool = matches!(
        skimmed.class,
        Some(ToolClass::Read | ToolClass::Edit | ToolClass::Write)
    );
    let text = if is_file_tool && skimmed.role == Role::ToolOutput && !skimmed.is_error {
        String::new()
    } else {
        serde_json::from_str(skimmed.text.get())?
    };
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
        ..Message::new(skimmed.role, text, skimmed.time)
    })
}
