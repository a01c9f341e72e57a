//! Reconstructs turns from Cursor's messages as the model saw them. Both the transcripts and the
//! command line's database hold them in this form.

use serde::Deserialize;

use super::prompts::PromptReader;
use crate::agents::api::{Event, IgnoreRule, Reader};
use crate::agents::kit::blocks::{BlockKind, ContentBlock};
use crate::agents::kit::content::Content;
use crate::agents::kit::exit_status;
use crate::agents::kit::lenient_serde::LenientString;
use crate::model::Role;

const IGNORED_RECORDS: &[IgnoreRule] = &[
    IgnoreRule::new("instructions for the model", &["system"]),
    IgnoreRule::new("progress and notices", &["turn_ended", "error", "metadata"]),
];

/// A prompt, a reply or a set of tool results.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct CursorMessage {
    role: LenientString,
    /// A transcript's records that are not messages have this in place of a role.
    #[serde(rename = "type")]
    kind: LenientString,
    content: Content<ContentBlock>,
    /// A transcript nests the content under this field.
    message: Option<Box<CursorMessage>>,
}

/// Turns a chat's messages into events.
#[derive(Default)]
pub struct CursorMessageReader {
    prompts: PromptReader,
}

impl Reader for CursorMessageReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        self.read_message(serde_json::from_str(record)?, events);
        Ok(())
    }
}

impl CursorMessageReader {
    pub fn read_message(&mut self, message: CursorMessage, events: &mut Vec<Event>) {
        let content = message
            .message
            .map_or(message.content, |nested| nested.content);
        match &*message.role {
            "user" => {
                let text = content.emit_tool_results(self.prompts.time, events);
                if !text.is_empty() {
                    self.prompts.read(&text, events);
                }
            }
            "assistant" | "tool" => {
                for block in content.into_blocks() {
                    events.extend(self.block_event(block));
                }
            }
            "" => events.push(Event::unused(&message.kind, IGNORED_RECORDS)),
            role => events.push(Event::unused(role, IGNORED_RECORDS)),
        }
    }

    /// Converts one block of a reply or of a tool's message.
    fn block_event(&self, block: ContentBlock) -> Option<Event> {
        if matches!(block.block_kind(), BlockKind::Text) {
            let text = without_redaction_marker(&block.text);
            return Event::text_message(Role::Assistant, text, self.prompts.time);
        }
        let mut event = block.into_event(self.prompts.time)?;
        exit_status::flag_failures(std::slice::from_mut(&mut event), |output| {
            let code = output.strip_prefix("Exit code: ");
            code.is_some_and(|code| !code.starts_with('0'))
        });
        Some(event)
    }
}

/// Removes the marker that Cursor writes after a reply in place of the model's thinking.
pub fn without_redaction_marker(reply: &str) -> &str {
    reply.trim_end().trim_end_matches("[REDACTED]").trim_end()
}
