//! Reconstructs turns from the `messages.jsonl` that Mistral Vibe wrote before 3.0. Its messages
//! have no times.

use serde::Deserialize;

use crate::agents::api::{Event, Reader};
use crate::agents::kit::chat::ChatMessage;
use crate::agents::kit::exit_status;
use crate::model::Role;

/// One line of the log: a chat message with the fields that Vibe adds to it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct VibeMessage {
    message_id: Option<String>,
    /// Vibe wrote the message itself, so it is skipped.
    injected: bool,
    /// This is set on the summary that a compaction leaves.
    context_boundary: Option<String>,
    #[serde(flatten)]
    chat: ChatMessage,
}

/// Turns the lines of a log into events.
pub struct VibeLegacyReader;

impl Reader for VibeLegacyReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let message: VibeMessage = serde_json::from_str(record)?;
        let chat = message.chat;
        if message.context_boundary.is_some() {
            events.extend(Event::text_message(Role::Summary, chat.text(), None));
        } else if !message.injected {
            chat.emit_events(message.message_id, None, without_subagent_header, events);
            exit_status::flag_failures(events, |output| output.starts_with("<tool_error>"));
        }
        Ok(())
    }
}

/// Removes the paragraph before a subagent's task, which tells the subagent where it may write.
fn without_subagent_header(prompt: &str) -> &str {
    match prompt.split_once("\n\n") {
        Some((header, task)) if header.starts_with("Scratchpad directory: ") => task,
        _ => prompt,
    }
}
