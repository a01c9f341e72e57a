//! Separates what the user typed from the text that Codex adds to messages with the user's role.

use super::records::CodexBlock;

/// A block that starts with one of these was written by Codex. They are needed only for releases
/// that do not label their blocks.
const INJECTED_PREFIXES: &[&str] = &[
    "# AGENTS.md instructions",
    "<user_instructions>",
    "<environment_context>",
    "<turn_aborted>",
    "<subagent_notification>",
    "<user_shell_command>",
    "<user_action>",
    "<skill>",
    "<image",
    "</image>",
];

/// Returns what the user typed in a message. `labels` says what each block is, and may be empty.
pub fn typed_text(blocks: &[CodexBlock], labels: &[String]) -> String {
    let typed = blocks.iter().enumerate().filter_map(|(position, block)| {
        let text = block.text.as_deref()?;
        let is_typed = match labels.get(position).filter(|label| *label != "unknown") {
            Some(label) => label == "user.text",
            None => !is_injected(text),
        };
        is_typed.then(|| without_editor_context(text))
    });
    Vec::from_iter(typed).join("\n")
}

fn is_injected(text: &str) -> bool {
    let text = text.trim_start();
    INJECTED_PREFIXES
        .iter()
        .any(|prefix| text.starts_with(prefix))
}

/// Removes the list of open files that the editor extension puts before a prompt.
fn without_editor_context(text: &str) -> &str {
    let split = text.split_once("## My request for Codex:\n");
    split.map_or(text, |(_context, request)| request)
}

/// Returns the task in a message from another agent, or `None` if the message is not a new task.
pub fn delegated_task(blocks: &[CodexBlock]) -> Option<&str> {
    let first_text = blocks.first()?.text.as_deref()?;
    let (header, payload) = first_text.split_once("Payload:\n")?;
    if !header.starts_with("Message Type: NEW_TASK") {
        return None;
    }
    // The task may be in `encrypted_content` as plain text. The hosted API really encrypts it, and
    // then the header is all there is to read.
    let is_plain_text = |text: &&str| text.contains(' ') || !text.is_ascii();
    let mut encrypted = blocks
        .iter()
        .filter_map(|block| block.encrypted_content.as_deref());
    let task = encrypted.find(is_plain_text).unwrap_or(payload);
    Some(if task.is_empty() { header.trim() } else { task })
}

/// Returns a compaction's summary without the line that introduces it.
pub fn summary_text(message: &str) -> &str {
    match message.split_once('\n') {
        Some((first_line, summary)) if first_line.starts_with("Another language model") => summary,
        _ => message,
    }
}
