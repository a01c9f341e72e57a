//! Separates what a person said from what Codex wrote in the user's name.

use super::records::Block;

/// How injected blocks start in releases that do not label them.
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

pub fn typed_text(blocks: &[Block], labels: &[String]) -> String {
    let typed = blocks.iter().enumerate().filter_map(|(position, block)| {
        let text = block.text.as_deref()?;
        let is_typed = match labels.get(position).filter(|label| *label != "unknown") {
            Some(label) => label == "user.text",
            None => !INJECTED_PREFIXES
                .iter()
                .any(|s| text.trim_start().starts_with(s)),
        };
        // The editor extension puts the open files first.
        let request = text.split_once("## My request for Codex:\n");
        is_typed.then(|| request.map_or(text, |(_, request)| request))
    });
    Vec::from_iter(typed).join("\n")
}

/// The task in a message from another agent, if that is what it brings.
pub fn delegated_task(blocks: &[Block]) -> Option<&str> {
    let header = blocks.first()?.text.as_deref()?;
    let (header, payload) = header.split_once("Payload:\n")?;
    // The hosted API really encrypts it, and then the header is all there is to read.
    let is_plain = |text: &&str| text.contains(' ') || !text.is_ascii();
    let mut sealed = blocks.iter().filter_map(|b| b.encrypted_content.as_deref());
    let text = sealed.find(is_plain).unwrap_or(payload);
    let is_task = header.starts_with("Message Type: NEW_TASK");
    is_task.then_some(if text.is_empty() { header.trim() } else { text })
}

/// A compaction's summary without the line that introduces it.
pub fn summary_text(message: &str) -> &str {
    match message.split_once('\n') {
        Some((lead, summary)) if lead.starts_with("Another language model") => summary,
        _ => message,
    }
}
