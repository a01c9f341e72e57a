//! Reconstructs turns from the chat messages that Mistral Vibe wrote before 3.0. They have no times.

use serde::Deserialize;

use crate::agents::api::{Event, Reader};
use crate::agents::kit::chat::ChatMessage;
use crate::agents::kit::{exit_status, markup, speaker};
use crate::model::Role;

/// Starts Vibe's request for a summary, which stays in the log if the compaction fails.
const SUMMARY_REQUEST: &str =
    "Create a comprehensive summary of our entire conversation that will serve";
/// The first heading that this request asks for.
const SUMMARY_HEADING: &str = "1. User's Primary Goals and Intent";
/// Vibe 1 appends this and the last prompt to a summary.
const SUMMARY_TRAILER: &str = "\n\nLast request from user was: ";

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
        let text = chat.text();
        let is_user = chat.role == "user";
        if message.context_boundary.is_some() || (is_user && is_unmarked_summary(&text)) {
            events.extend(Event::text_message(Role::Summary, text, None));
        } else if message.injected || (is_user && typed_part(&text).is_empty()) {
            events.push(Event::Ignored("text written by the client"));
        } else if chat.role == "system" {
            events.push(Event::Ignored("system prompt"));
        } else if is_user || chat.role == "assistant" || chat.role == "tool" {
            chat.emit_events(message.message_id, None, typed_part, events);
            exit_status::flag_failures(events, |output| output.starts_with("<tool_error>"));
        } else {
            events.push(Event::unknown(format!("role/{}", chat.role)));
        }
        Ok(())
    }
}

/// Returns whether a text is the summary with which a session starts after a compaction. Older
/// releases store it as a prompt, with no flag.
fn is_unmarked_summary(text: &str) -> bool {
    let is_heading = |line: &str| line.starts_with('#') && line.ends_with(SUMMARY_HEADING);
    !text.starts_with(SUMMARY_REQUEST)
        && (text.contains(SUMMARY_TRAILER) || text.lines().any(is_heading))
}

fn typed_part(text: &str) -> &str {
    if text.starts_with(SUMMARY_REQUEST) {
        return "";
    }
    let text = markup::trim_elements(text, &["vibe_warning"]);
    speaker::typed_part(without_subagent_header(text))
}

/// Removes the paragraph before a subagent's task, which tells the subagent where it may write.
fn without_subagent_header(prompt: &str) -> &str {
    match prompt.split_once("\n\n") {
        Some((header, task)) if header.starts_with("Scratchpad directory: ") => task,
        _ => prompt,
    }
}
