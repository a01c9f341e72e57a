//! Tells the user's words from the messages that Gemini CLI writes in the user's name.

use crate::agents::kit::google_parts::{self, GooglePart};
use crate::agents::kit::markup;

/// The elements that Gemini CLI adds to a prompt, which the user did not type.
const INJECTED_TAGS: &[&str] = &["hook_context", "session_context", "loaded_context"];
/// How the messages start that Gemini CLI sends by itself.
const GENERATED_PREFIXES: &[&str] = &[
    "System: Please continue.",
    "System: Potential loop detected.",
    "Background execution update:\n<background_output>",
    "This is the Gemini CLI. We are setting up the context",
    "Here is the user's editor context as a JSON object",
    "Here is a summary of changes in the user's editor context",
    // Early releases saved some tool results as a string with this label.
    "[Function Response: ",
];
/// The headings above what the user typed while the agent was working.
const STEERING_HEADINGS: &[&str] = &["User steering update:", "User hints:"];
/// Gemini CLI appends a note that starts like this when it retries after an empty reply.
const RETRY_NOTE: &str = "\n[System: You previously ";

/// Returns what the user typed in a message, which is empty if Gemini CLI wrote all of it.
/// `displayed` is the message as the user saw it, if that differs from what was `sent`.
pub fn typed_text(sent: &[GooglePart], displayed: Option<&[GooglePart]>) -> String {
    let texts = sent.iter().filter_map(GooglePart::visible_text);
    let steering = Vec::from_iter(texts.filter_map(steering_text));
    if !steering.is_empty() {
        return steering.join("\n");
    }
    let sent_text = google_parts::typed_text(sent, INJECTED_TAGS);
    let is_generated = GENERATED_PREFIXES.iter().any(|p| sent_text.starts_with(p));
    if is_generated || answers_tool(sent) {
        return String::new();
    }
    let mut typed = displayed.map_or(sent_text, |parts| {
        google_parts::typed_text(parts, INJECTED_TAGS)
    });
    if let Some(note_start) = typed.find(RETRY_NOTE) {
        typed.truncate(typed[..note_start].trim_end().len());
    }
    shell_command(&typed).unwrap_or(typed)
}

/// Returns whether a message carries a tool's result.
pub fn answers_tool(parts: &[GooglePart]) -> bool {
    parts.iter().any(|part| part.function_response.is_some())
}

/// Returns the user's words, without the instruction that Gemini CLI puts around them.
fn steering_text(text: &str) -> Option<&str> {
    let mut headings = STEERING_HEADINGS.iter();
    let body = headings.find_map(|heading| text.strip_prefix(heading))?;
    markup::element_text(body, "user_input").map(str::trim)
}

/// Returns `!command` for the report that Gemini CLI writes about a command that the user ran.
fn shell_command(text: &str) -> Option<String> {
    let report = text.strip_prefix("I ran the following shell command:\n```sh\n")?;
    Some(format!("!{}", report.split_once("\n```")?.0))
}
