//! Separates what a person said from what Claude Code wrote in the user's name.

use crate::agents::kit::markup;

const INJECTED_TAGS: &[&str] = &[
    "system-reminder",
    "ide_opened_file",
    "ide_selection",
    "ide_diagnostics",
    "user-prompt-submit-hook",
    "session-start-hook",
];

/// `<command-name>` leads a command that Claude Code runs itself, such as `/compact`.
const GENERATED_PREFIXES: &[&str] = &[
    "<command-name>",
    "<local-command-",
    "<task-notification>",
    "<bash-notification>",
    "[Request interrupted by user",
];

/// The typed part of one block of a user message.
pub fn typed_text(text: &str) -> Option<String> {
    let text = markup::trim_elements(text, INJECTED_TAGS);
    let start = text.trim_start();
    if start.is_empty()
        || GENERATED_PREFIXES
            .iter()
            .any(|lead| start.starts_with(lead))
    {
        return None;
    }
    if start.starts_with("<command-message>") {
        let name = markup::element_text(text, "command-name")?;
        return Some(markup::slash_command(
            name,
            markup::element_text(text, "command-args"),
        ));
    }
    Some(text.to_owned())
}

/// A compaction's summary without the instructions around it.
pub fn summary_text(text: &str) -> &str {
    const TAILS: &[&str] = &[
        "\nIf you need specific details from before compaction",
        "\nPlease continue the conversation from where",
        "\nContinue the conversation from where",
    ];
    let mut text = text;
    if text.starts_with("This session is being continued from") {
        let lead = text.split_once("\nSummary:\n").or(text.split_once('\n'));
        text = lead.map_or(text, |(_, rest)| rest);
    }
    let end = TAILS.iter().filter_map(|tail| text.rfind(tail)).min();
    markup::trim_elements(&text[..end.unwrap_or(text.len())], INJECTED_TAGS).trim()
}

/// A tool's output without the reminders and framing meant for the model.
pub fn output_text(text: String) -> String {
    let mut kept = markup::trim_elements(&text, &["system-reminder", "tools-used-before-summary"]);
    if kept.starts_with("[Subagent hand-back]") {
        kept = kept.split_once('\n').map_or(kept, |(_, report)| report);
    } else if kept.starts_with("<tool_use_error>") {
        kept = markup::element_text(kept, "tool_use_error").unwrap_or(kept);
    }
    match kept.len() == text.len() {
        true => text,
        false => kept.to_owned(),
    }
}
