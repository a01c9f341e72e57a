//! Shortens, flattens and sanitises text for display. Every cut is at a character boundary.

use std::borrow::Cow;

use super::sentences::sentence_ends;

/// The name of the XML-style tag that surrounds the text that deja gives to an agent.
pub const RECALL_TAG: &str = "deja-recall";

/// [`ellipsize`] gives up fewer than this many bytes in order to end on a whole word.
const MAX_WORD_BACKTRACK: usize = 20;

/// [`cut_at_sentence`] reads this far past its limit, to see the end of inline code that spans it.
const SENTENCE_LOOKAHEAD_BYTES: usize = 256;

/// Sentences that are shorter than this in all say too little to stand for a long text.
const MIN_SENTENCE_CUT_BYTES: usize = 24;

/// Unicode shows control character `n` as the symbol at this code point plus `n`.
const CONTROL_PICTURES_START: u32 = 0x2400;

/// Formats a count with its noun, such as `1 turn` or `2 turns`.
pub fn pluralize(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Returns the longest prefix of `text` that fits in `max_bytes`.
pub fn truncate_bytes(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}

/// Shortens `text` to `max_bytes`. Text that was cut ends in `…`, after a whole word if possible.
pub fn ellipsize(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        return text.into();
    }
    let kept = truncate_bytes(text, max_bytes.saturating_sub('…'.len_utf8()));
    let word_end = kept
        .rfind([' ', '\n'])
        .filter(|at| at + MAX_WORD_BACKTRACK > kept.len());
    format!("{}…", kept[..word_end.unwrap_or(kept.len())].trim_end()).into()
}

/// Shortens `text` to the whole sentences that fit in `max_bytes`. If those are next to nothing, as
/// when a long sentence follows "Done.", it cuts after a word and adds `…` instead.
pub fn cut_at_sentence(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        return text.into();
    }
    let scanned = truncate_bytes(text, max_bytes.saturating_add(SENTENCE_LOOKAHEAD_BYTES));
    let mut ends = sentence_ends(scanned).into_iter();
    match ends.rfind(|&end| end <= max_bytes) {
        Some(end) if end >= MIN_SENTENCE_CUT_BYTES.min(max_bytes / 4) => text[..end].into(),
        _ => ellipsize(text, max_bytes),
    }
}

/// Collapses all whitespace to single spaces, and shortens the result to `max_bytes`.
pub fn to_single_line(text: &str, max_bytes: usize) -> String {
    let mut line = String::new();
    for word in text.split_whitespace() {
        if line.len() > max_bytes {
            break;
        }
        line.extend([if line.is_empty() { "" } else { " " }, word]);
    }
    ellipsize(&line, max_bytes).into_owned()
}

/// Summarises a prompt in one line. If the prompt is a Markdown document, or one line that
/// introduces one, the document's heading is used.
pub fn prompt_headline(prompt: &str, max_bytes: usize) -> String {
    let mut lines = prompt
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty());
    let heading = match (lines.next(), lines.next()) {
        (Some(first), _) if first.starts_with("# ") => Some(first),
        (Some(first), second) if first.ends_with(':') => {
            second.filter(|line| line.starts_with("# "))
        }
        _ => None,
    };
    to_single_line(heading.map_or(prompt, |heading| &heading[2..]), max_bytes)
}

/// Replaces control characters with visible symbols, so that a transcript cannot send escape
/// sequences to a terminal or reorder the text. Newlines and tabs are kept.
pub fn escape_controls(text: &str) -> Cow<'_, str> {
    let is_bidi_control = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let needs_escape = |c: char| c.is_control() && c != '\n' && c != '\t' || is_bidi_control(c);
    if !text.contains(needs_escape) {
        return text.into();
    }
    let escape = |c: char| match c {
        _ if !needs_escape(c) => c,
        '\0'..='\x1f' => char::from_u32(CONTROL_PICTURES_START + c as u32).unwrap_or('\u{fffd}'),
        _ => '\u{fffd}',
    };
    text.replace("\r\n", "\n").chars().map(escape).collect()
}

/// Removes the blocks that deja gave to an agent and that came back in the agent's transcript.
pub fn strip_recall_blocks(text: &str) -> Cow<'_, str> {
    let mut text = Cow::Borrowed(text);
    if text.contains(RECALL_TAG) {
        for (lt, gt) in [("<", ">"), ("&lt;", "&gt;")] {
            let (open, close) = (
                format!("{lt}{RECALL_TAG}{gt}"),
                format!("{lt}/{RECALL_TAG}{gt}"),
            );
            text = strip_blocks(&text, &open, &close).into();
        }
    }
    text
}

/// Replaces each block from `open` to `close` with a space, and removes a block that was cut short.
fn strip_blocks(mut text: &str, open: &str, close: &str) -> String {
    let mut kept = String::new();
    while let Some((before, block)) = text.split_once(open) {
        kept += before;
        let Some((_, after)) = block.split_once(close) else {
            let looks_like_block =
                kept.is_empty() || kept.ends_with('\n') || block.starts_with('\n');
            return match block.trim_end().rsplit_once("\n\n") {
                // An unclosed tag within a line is only a mention of the tag, so it stays.
                _ if !looks_like_block => kept + open + block,
                // A block that was cut short precedes the user's words, after an empty line.
                Some((_, words)) if kept.trim().is_empty() => words.to_owned(),
                _ => kept,
            };
        };
        kept.push(' ');
        text = after;
    }
    kept + text
}

/// Writes bytes as lower-case hexadecimal digits.
pub fn to_hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn recall_blocks_are_stripped_and_the_users_words_stay() {
        for text in [
            "<deja-recall>\nold\n</deja-recall>\nmy words",
            "&lt;deja-recall&gt;old&lt;/deja-recall&gt; my words",
            "<deja-recall>\nold\n\nolder\n\nmy words",
            "my words\n<deja-recall>\nold\n\nolder",
        ] {
            assert_eq!(strip_recall_blocks(text).trim(), "my words", "{text}");
        }
        let mention = "what does <deja-recall> mean?";
        assert_eq!(strip_recall_blocks(mention), mention);
    }

    #[test]
    fn the_headline_of_a_plan_is_its_heading() {
        let plan = "Implement the following plan:\n\n# Round once\n\nSteps";
        assert_eq!(prompt_headline(plan, 80), "Round once");
        assert_eq!(prompt_headline("Fix this:\n  a  b", 80), "Fix this: a b");
    }

    #[test]
    fn text_is_cut_after_the_last_sentence_that_fits() {
        for (kept, dropped) in [
            ("It works. We ship it.", " Then we rest for a while."),
            (
                "it works well for now.",
                " use v1.2 of it, e.g. Redis in src/a.rs today",
            ),
            ("Run the tests.", " Try `a. B? c` or git add . and go on"),
            ("He said \"stop it.\"", " Nobody did so"),
            ("测试通过了。", "然后我们发布新的版本"),
            ("Two steps:\n1. Build it", "\n2. Ship it to them"),
            ("That is all.", "\n\n## Next\nRun this:\n```\na. B\nc\n```"),
        ] {
            let text = format!("{kept}{dropped}");
            assert_eq!(cut_at_sentence(&text, text.len() - 1), kept);
            assert_eq!(cut_at_sentence(&text, text.len()), text);
        }
        let long = "Done. The proxy rewrote the body of every request";
        let list = "The plan is saved. Two options: 1. Run it now in this same session.";
        assert_eq!(cut_at_sentence(list, 40), "The plan is saved.");
        assert_eq!(cut_at_sentence(long, 32), "Done. The proxy rewrote the…");
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn budgets_hold_for_any_text(text in "[a é折😀.。`\n\u{1b}\u{9b}]{0,60}", bytes in 3..80_usize) {
            prop_assert!(ellipsize(&text, bytes).len() <= bytes);
            prop_assert!(cut_at_sentence(&text, bytes).len() <= bytes);
            prop_assert!(to_single_line(&text, bytes).len() <= bytes);
            let escapes = ['\u{1b}', '\u{9b}'];
            prop_assert!(!escape_controls(&text).contains(escapes));
        }
    }
}
