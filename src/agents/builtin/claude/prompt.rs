//! Separates what a person said from what Claude Code wrote in the user's name.

use crate::agents::kit::markup;

const INJECTED: &[&str] = &[
    "system-reminder",
    "ide_opened_file",
    "ide_selection",
    "ide_diagnostics",
    "user-prompt-submit-hook",
    "session-start-hook",
];

/// `<command-name>` leads a command that Claude Code runs itself, such as `/compact`.
const GENERATED: &[&str] = &[
    "<command-name>",
    "<local-command-",
    "<task-notification>",
    "<bash-notification>",
    "[Request interrupted by user",
];

/// The typed part of one block of a user message.
pub fn typed(text: &str) -> Option<String> {
    let text = markup::trim(text, INJECTED);
    let start = text.trim_start();
    if start.is_empty() || GENERATED.iter().any(|lead| start.starts_with(lead)) {
        return None;
    }
    if start.starts_with("<command-message>") {
        let name = markup::inner(text, "command-name")?;
        return Some(markup::slash(name, markup::inner(text, "command-args")));
    }
    Some(text.to_owned())
}

/// A compaction's summary without the instructions around it.
pub fn summary(text: &str) -> &str {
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
    markup::trim(&text[..end.unwrap_or(text.len())], INJECTED).trim()
}

/// A tool's output without the reminders and framing meant for the model.
pub fn output(text: String) -> String {
    let mut kept = markup::trim(&text, &["system-reminder", "tools-used-before-summary"]);
    if kept.starts_with("[Subagent hand-back]") {
        kept = kept.split_once('\n').map_or(kept, |(_, report)| report);
    } else if kept.starts_with("<tool_use_error>") {
        kept = markup::inner(kept, "tool_use_error").unwrap_or(kept);
    }
    match kept.len() == text.len() {
        true => text,
        false => kept.to_owned(),
    }
}
