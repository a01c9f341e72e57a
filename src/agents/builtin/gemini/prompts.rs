//! Tells the user's words from the messages that Gemini CLI writes in the user's name.

use crate::agents::kit::google_parts::{self, GooglePart};
use crate::agents::kit::{markup, speaker};

/// The name of the rule by which such messages are ignored.
pub const GENERATED: &str = "written by the client in the user's name";
/// Gemini CLI sends this when it judges that the model has more to say. Nothing tells it from the
/// same words when a person types them.
pub const NUDGE: &str = "Please continue.";
/// The fixed replies that Gemini CLI writes in the model's name, at the start and after a compaction.
pub const ACKNOWLEDGEMENTS: &[&str] = &[
    "Got it. Thanks for the context!",
    "Got it. Thanks for the additional context!",
];
/// How the messages start that the client sends by itself, besides those that [`speaker`] knows.
const GENERATED_PREFIXES: &[&str] = &[
    "System: Please continue.",
    "This is the Qwen Code. We are setting up the context",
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
    let sent_text = google_parts::without_attachments(sent);
    let is_generated = speaker::starts_with_any(&sent_text, GENERATED_PREFIXES)
        || (!sent_text.is_empty() && speaker::typed_part(&sent_text).is_empty());
    if is_generated || answers_tool(sent) {
        return String::new();
    }
    let mut typed = displayed.map_or(sent_text, google_parts::without_attachments);
    if let Some(note_start) = typed.find(RETRY_NOTE) {
        typed.truncate(typed[..note_start].trim_end().len());
    }
    shell_command(&typed).unwrap_or(typed)
}

/// Returns the summary, if a user's message is the one that replaces compacted history.
pub fn summary(text: &str) -> Option<&str> {
    let is_summary = text.starts_with("<state_snapshot>") || text.starts_with("<scratchpad>");
    google_parts::compaction_summary(text).filter(|_| is_summary)
}

/// Returns the directory that the first message of a chat names, in which the client gives the context.
pub fn working_directory(text: &str) -> Option<&str> {
    let (first_line, rest) = text.split_once('\n')?;
    if !first_line.contains("setting up the context for our chat") {
        return None;
    }
    let mut lines = rest.lines().map(str::trim);
    lines.find_map(|line| line.strip_prefix("I'm currently working in the directory: "))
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
