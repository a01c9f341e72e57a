//! Small operations on people's text. All of them cut at character boundaries.

use std::borrow::Cow;

/// The tag around text that deja gives to an agent.
pub const RECALL_TAG: &str = "deja-recall";

/// `1 turn`, `2 turns`.
pub fn pluralize(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// At most the first `bytes` bytes.
pub fn truncate_bytes(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// At most `bytes` bytes, ending in `…` after a whole word if anything was cut.
pub fn ellipsize(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes {
        return text.into();
    }
    let kept = truncate_bytes(text, bytes.saturating_sub('…'.len_utf8()));
    let word_end = kept.rfind([' ', '\n']).filter(|at| at + 20 > kept.len());
    format!("{}…", kept[..word_end.unwrap_or(kept.len())].trim_end()).into()
}

/// The words of a text on one line of at most `bytes` bytes.
pub fn to_single_line(text: &str, bytes: usize) -> String {
    let mut line = String::new();
    for word in text.split_whitespace() {
        if line.len() > bytes {
            break;
        }
        line.extend([if line.is_empty() { "" } else { " " }, word]);
    }
    ellipsize(&line, bytes).into_owned()
}

/// What a prompt is about. One that hands over a document goes by that document's heading.
pub fn prompt_headline(prompt: &str, bytes: usize) -> String {
    let mut lines = prompt
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty());
    let heading = match (lines.next(), lines.next()) {
        (Some(first), _) if first.starts_with("# ") => Some(first),
        (Some(first), second) if first.ends_with(':') => second.filter(|l| l.starts_with("# ")),
        _ => None,
    };
    to_single_line(heading.map_or(prompt, |heading| &heading[2..]), bytes)
}

/// Shows control characters as their pictures, so that a transcript cannot drive a terminal.
pub fn escape_controls(text: &str) -> Cow<'_, str> {
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let harmful = |c: char| c.is_control() && c != '\n' && c != '\t' || reorders(c);
    if !text.contains(harmful) {
        return text.into();
    }
    let picture = |c: char| match c {
        _ if !harmful(c) => c,
        '\0'..='\x1f' => char::from_u32(0x2400 + c as u32).unwrap_or('\u{fffd}'),
        _ => '\u{fffd}',
    };
    text.replace("\r\n", "\n").chars().map(picture).collect()
}

/// Takes out the blocks that deja gave to an agent and that came back in its transcript.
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

fn strip_blocks(mut text: &str, open: &str, close: &str) -> String {
    let mut kept = String::new();
    while let Some((before, block)) = text.split_once(open) {
        kept += before;
        let Some((_, after)) = block.split_once(close) else {
            let own_line = kept.is_empty() || kept.ends_with('\n') || block.starts_with('\n');
            return match block.trim_end().rsplit_once("\n\n") {
                // Someone is talking about the tag.
                _ if !own_line => kept + open + block,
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn every_form_of_the_recall_block_goes_and_the_words_stay() {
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
    fn a_plan_goes_by_its_heading() {
        let plan = "Implement the following plan:\n\n# Round once\n\nSteps";
        assert_eq!(prompt_headline(plan, 80), "Round once");
        assert_eq!(prompt_headline("Fix this:\n  a  b", 80), "Fix this: a b");
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn budgets_hold_for_any_text(text in "[a é折😀\n\u{1b}\u{9b}]{0,60}", bytes in 3..80_usize) {
            prop_assert!(ellipsize(&text, bytes).len() <= bytes);
            prop_assert!(to_single_line(&text, bytes).len() <= bytes);
            let escapes = ['\u{1b}', '\u{9b}'];
            prop_assert!(!escape_controls(&text).contains(escapes));
        }
    }
}
