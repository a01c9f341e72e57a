//! Tells the user's words from the text that Hermes writes in the user's name, and finds the words
//! that it puts into a tool's output.

use crate::agents::kit::{markup, speaker};

/// A message that starts with one of these was written entirely by Hermes.
const GENERATED_OPENINGS: &[&str] = &[
    "[ASYNC DELEGATION ",
    "[Continuing toward this kanban task",
    "[Continuing toward your standing goal]",
    "[IMPORTANT: Background process ",
    "[IMPORTANT: MCP servers have been reloaded.",
    "[SYSTEM: Background process ",
    "[SYSTEM: MCP servers have been reloaded.",
    "[Your active task list was preserved across context compression]",
    "You just executed tool calls but returned an empty response.",
    "You've reached the maximum number of tool-calling iterations allowed.",
];

/// The starts of the notes in square brackets that Hermes sends alone or before a prompt.
const NOTE_OPENINGS: &[&str] = &[
    "[IMPORTANT: You are running as a scheduled cron job.",
    "[Note: model was just switched from ",
    "[System note: ",
    "[System: ",
    "[The user attached an image",
    "[The user sent an image",
];

/// A skill that the user invoked is expanded to one of these, its name in quotes, and its text.
const SKILL_OPENINGS: &[&str] = &[
    "[IMPORTANT: The user has invoked the \"",
    "[SYSTEM: The user has invoked the \"",
];
const SKILL_ARGUMENTS_LABEL: &str =
    "The user has provided the following instruction alongside the skill invocation: ";
const BUNDLE_ARGUMENTS_LABEL: &str = "\nUser instruction: ";
/// What can follow the arguments of a skill or of a bundle of skills.
const AFTER_ARGUMENTS: &[&str] = &["\n\n[Runtime note:", "\n\n[Loaded as part of the "];

const STEERING_START: &str = "\n\n[OUT-OF-BAND USER MESSAGE — a direct message from the user, \
    delivered mid-turn; not tool output]\n";
const STEERING_END: &str = "\n[/OUT-OF-BAND USER MESSAGE]";

/// Returns what the user typed, which is empty if Hermes wrote all of the text.
pub fn typed_text(text: &str) -> String {
    let text = without_notes(text);
    if speaker::starts_with_any(text, GENERATED_OPENINGS) {
        return String::new();
    }
    skill_command(text).unwrap_or_else(|| speaker::typed_text(text))
}

fn without_notes(mut text: &str) -> &str {
    while speaker::starts_with_any(text, NOTE_OPENINGS) {
        match text.split_once("]\n\n") {
            Some((_, rest)) => text = rest,
            None if text.trim_end().ends_with(']') => return "",
            None => break,
        }
    }
    text
}

/// Returns the slash command that the user typed, if the text is the expansion of a skill.
fn skill_command(text: &str) -> Option<String> {
    let mut openings = SKILL_OPENINGS.iter();
    let rest = openings.find_map(|opening| text.strip_prefix(opening))?;
    let (name, expansion) = rest.split_once('"')?;
    let labelled = if expansion.starts_with(" skill bundle,") {
        expansion.split_once(BUNDLE_ARGUMENTS_LABEL)
    } else {
        expansion.rsplit_once(SKILL_ARGUMENTS_LABEL)
    };
    let arguments = labelled.map(|(_, rest)| {
        let ends = AFTER_ARGUMENTS.iter().filter_map(|next| rest.find(next));
        rest[..ends.min().unwrap_or(rest.len())].trim()
    });
    Some(markup::slash_command(name, arguments))
}

/// Splits a tool's output from the messages that the user sent while it ran, which Hermes appends.
pub fn split_steering(mut output: &str) -> (&str, Vec<&str>) {
    let mut messages = Vec::new();
    while let Some((before, typed)) = output
        .strip_suffix(STEERING_END)
        .and_then(|text| text.rsplit_once(STEERING_START))
    {
        messages.push(typed);
        output = before;
    }
    messages.reverse();
    (output, messages)
}
