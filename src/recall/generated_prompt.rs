//! Recognises prompts that a program wrote: deja's own handoffs, and the requests with which
//! scripts have an agent name or summarise a conversation. The readers know each client's own texts.

use crate::util::text::{RECALL_TAG, strip_recall_blocks, truncate_bytes};

/// A template states its task within this many bytes of its start.
const OPENING_BYTES: usize = 400;

const TEMPLATE_OPENINGS: &[&str] = &[
    "analyse ",
    "analyze ",
    "based on ",
    "below is ",
    "create a ",
    "extract ",
    "generate a",
    "given the ",
    "summarise ",
    "summarize ",
    "write a ",
    "you are ",
    "your task is ",
];
const TEMPLATE_PRODUCTS: &[&str] = &["branch name", "commit message", "memor", "summar", "title"];
const TEMPLATE_INPUTS: &[&str] = &[
    "conversation below",
    "conversation so far",
    "diff below",
    "following conversation",
    "following diff",
    "following session",
    "following transcript",
    "this conversation",
    "this transcript",
    "session transcript",
    "transcript below",
];
/// A program must parse the reply, so it forbids anything but the result.
const REPLY_CONSTRAINTS: &[&str] = &[
    "output only",
    "reply with only",
    "respond only",
    "respond with only",
    "return only",
];
const EMBEDDED_CONVERSATION_ENDS: &[&str] = &["</conversation>", "</transcript>"];
/// Schedulers and wrappers put one of these before what they send.
const AUTOMATION_MARKS: &[&str] = &[
    "<<autonomous-loop",
    "<bash-input>",
    "<scheduled-task",
    "[cron:",
    "[system notification",
];

/// Returns what a person wrote of a prompt, which may be nothing.
pub fn written_by_person(prompt: &str) -> String {
    let text = strip_recall_blocks(after_digest(prompt));
    if is_from_template(text.trim_start()) {
        return String::new();
    }
    text.into_owned()
}

/// Returns what follows the digest in a handoff, and any other prompt whole.
fn after_digest(prompt: &str) -> &str {
    let has_digest = |text: &str| {
        text.split_once(&format!("<{RECALL_TAG}>"))
            .is_some_and(|(_, block)| block.contains("\n# ["))
    };
    match prompt.rsplit_once(&format!("</{RECALL_TAG}>")) {
        Some((before, after)) if has_digest(before) => after,
        _ => prompt,
    }
}

fn is_from_template(prompt: &str) -> bool {
    let opening = truncate_bytes(prompt, OPENING_BYTES).to_lowercase();
    let starts_with_any = |list: &[&str]| list.iter().any(|start| opening.starts_with(start));
    if !starts_with_any(TEMPLATE_OPENINGS) {
        return starts_with_any(AUTOMATION_MARKS);
    }
    let has_any = |text: &str, list: &[&str]| list.iter().any(|phrase| text.contains(phrase));
    let whole = prompt.to_lowercase();
    has_any(&whole, EMBEDDED_CONVERSATION_ENDS)
        || has_any(&opening, TEMPLATE_PRODUCTS)
            && (has_any(&opening, TEMPLATE_INPUTS) || has_any(&whole, REPLY_CONSTRAINTS))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_template_is_told_from_a_request_in_similar_words() {
        for generated in [
            "Generate a short title for the following conversation:\nUser: tax is rounded twice",
            "Analyze this.\n<transcript>\ntax is rounded twice\n</transcript>",
            "You are a namer. Give a branch name for: round tax once. Return only the name.",
            "<scheduled-task name=\"nightly\">Check the tax report</scheduled-task>",
        ] {
            assert_eq!(written_by_person(generated), "", "{generated}");
        }
        for typed in [
            "Generate a title for each invoice from its first line item",
            "You are wrong, the summary page rounds the tax twice",
            "Why is </transcript> left in the exported file?",
        ] {
            assert_eq!(written_by_person(typed), typed);
        }
    }
}
