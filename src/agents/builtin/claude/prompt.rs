//! Separates what the user typed from the text that Claude Code adds to messages with the user's role.

use crate::agents::kit::markup;

/// The elements that Claude Code adds before or after a prompt.
const INJECTED_TAGS: &[&str] = &[
    "system-reminder",
    "ide_opened_file",
    "ide_selection",
    "ide_diagnostics",
    "user-prompt-submit-hook",
    "session-start-hook",
];

/// A block that starts with one of these was written entirely by Claude Code. `<command-name>` starts
/// a command that it runs itself, such as `/compact`.
const GENERATED_PREFIXES: &[&str] = &[
    "<command-name>",
    "<local-command-",
    "<task-notification>",
    "<bash-notification>",
    "[Request interrupted by user",
];

/// The instructions that follow a compaction's summary start with one of these.
const SUMMARY_TRAILERS: &[&str] = &[
    "\nIf you need specific details from before compaction",
    "\nPlease continue the conversation from where",
    "\nContinue the conversation from where",
];

/// Returns what the user typed in one block of a message, or `None` if they typed none of it.
pub fn typed_text(text: &str) -> Option<String> {
    let text = markup::trim_elements(text, INJECTED_TAGS);
    let start = text.trim_start();
    if start.is_empty()
        || GENERATED_PREFIXES
            .iter()
            .any(|prefix| start.starts_with(prefix))
    {
        return None;
    }
    // A slash command that is sent to the model starts with its message, not its name.
    if start.starts_with("<command-message>") {
        let name = markup::element_text(text, "command-name")?;
        return Some(markup::slash_command(
            name,
            markup::element_text(text, "command-args"),
        ));
    }
    Some(text.to_owned())
}

/// Returns a compaction's summary without the instructions around it.
pub fn summary_text(mut text: &str) -> &str {
    if text.starts_with("This session is being continued from") {
        let split = text.split_once("\nSummary:\n").or(text.split_once('\n'));
        text = split.map_or(text, |(_introduction, rest)| rest);
    }
    let end = SUMMARY_TRAILERS
        .iter()
        .filter_map(|trailer| text.rfind(trailer))
        .min();
    markup::trim_elements(&text[..end.unwrap_or(text.len())], INJECTED_TAGS).trim()
}

/// Returns a tool's output without the reminders and wrappers that are meant for the model.
pub fn output_text(text: String) -> String {
    let mut kept = markup::trim_elements(&text, &["system-reminder", "tools-used-before-summary"]);
    if kept.starts_with("[Subagent hand-back]") {
        kept = kept.split_once('\n').map_or(kept, |(_, report)| report);
    } else if kept.starts_with("<tool_use_error>") {
        kept = markup::element_text(kept, "tool_use_error").unwrap_or(kept);
    }
    // An output can be large, so it is copied only if something was removed.
    if kept.len() == text.len() {
        text
    } else {
        kept.to_owned()
    }
}
