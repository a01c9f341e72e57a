//! Chooses the sentences of a prompt or a reply that are worth quoting on a topic.

use super::topic::Topic;
use crate::util::sentences::sentence_ends;
use crate::util::text::{cut_at_sentence, to_single_line, truncate_bytes};

/// The index holds no more of a message than this.
const MAX_SCANNED_BYTES: usize = 32 << 10;

/// A sentence that starts with one of these announces a step or makes an offer, and reports nothing.
const NARRATION_OPENINGS: &[&str] = &[
    "do you want",
    "first, i'll",
    "first, let",
    "i need to",
    "i will now",
    "i'll ",
    "let me",
    "let's check",
    "let's look",
    "let's see",
    "next, i",
    "now i can see",
    "now i have",
    "now i need",
    "now i'll",
    "now let",
    "shall i",
    "should i",
    "want me to",
    "would you like",
    "让我",
];
/// A short sentence that starts with one of these is only an exclamation.
const EXCLAMATIONS: &[&str] = &[
    "done",
    "excellent",
    "good",
    "got it",
    "great",
    "i see",
    "now i",
    "perfect",
    "you're absolutely",
    "you're right",
];
const MAX_EXCLAMATION_BYTES: usize = 28;

/// Returns the sentences of a reply that report something, on one line and in `max_bytes`.
pub fn excerpt_of_reply(reply: &str, topic: &Topic, max_bytes: usize) -> String {
    let mut sentences = split_sentences(reply);
    if sentences.iter().any(|sentence| !is_narration(sentence)) {
        sentences.retain(|sentence| !is_narration(sentence));
    }
    best_run(&sentences, topic, max_bytes)
}

/// Returns the sentences of a prompt that are nearest to the topic, in the same form.
pub fn excerpt_of_prompt(prompt: &str, topic: &Topic, max_bytes: usize) -> String {
    best_run(&split_sentences(prompt), topic, max_bytes)
}

/// Returns whether a reply does more than announce the agent's next step.
pub fn reports_something(reply: &str) -> bool {
    let sentences = split_sentences(reply);
    sentences.iter().any(|sentence| !is_narration(sentence))
}

fn is_narration(sentence: &str) -> bool {
    let opening = truncate_bytes(sentence, 32)
        .to_lowercase()
        .replace('’', "'");
    let starts_with_any = |list: &[&str]| list.iter().any(|start| opening.starts_with(start));
    starts_with_any(NARRATION_OPENINGS)
        || sentence.len() <= MAX_EXCLAMATION_BYTES && starts_with_any(EXCLAMATIONS)
        || sentence.starts_with("Now ") && sentence.ends_with(':')
}

/// Splits a text into sentences, each on one line and without Markdown's decoration.
fn split_sentences(text: &str) -> Vec<String> {
    let text = truncate_bytes(text, MAX_SCANNED_BYTES);
    let mut start = 0;
    let mut sentences = Vec::new();
    for end in sentence_ends(text).into_iter().chain([text.len()]) {
        let sentence = flatten(&text[start..end]);
        if !sentence.is_empty() {
            sentences.push(sentence);
        }
        start = end;
    }
    sentences
}

fn flatten(markdown: &str) -> String {
    let mut flat = String::new();
    let mut is_code = false;
    for line in markdown.lines().map(str::trim) {
        if line.starts_with("```") && line.matches("```").count() == 1 {
            is_code = !is_code;
        } else if is_code {
            flat.extend([line, " "]);
        } else if is_only_introduction(line) {
            continue;
        } else if line.starts_with("# ") || line.starts_with("##") {
            flat.extend([line.trim_matches(['#', ':', ' ']), ": "]);
        } else if line.contains(char::is_alphanumeric) {
            flat.extend([line, " "]);
        }
    }
    // A glob such as `src/**/*.rs` has the same marks as bold text.
    if !flat.contains("/**") && !flat.contains("**/") && flat.matches("**").count() > 1 {
        flat = flat.replace("**", "");
    }
    to_single_line(&flat, MAX_SCANNED_BYTES)
}

/// Returns whether a line only says that a summary follows.
fn is_only_introduction(line: &str) -> bool {
    let words = line.trim_matches(['#', '*', ':', ' ']);
    let is_lead_in = words.starts_with("Here's ") && line.ends_with(':') && !words.contains(". ");
    is_lead_in || ["Summary", "Changes Made", "Summary of Changes"].contains(&words)
}

/// Joins the consecutive sentences that fit and have the most of the topic. The opening is
/// preferred, because a reply states its result first.
fn best_run(sentences: &[String], topic: &Topic, max_bytes: usize) -> String {
    let run_from = |first: usize| {
        let mut run = String::new();
        for sentence in &sentences[first..] {
            if !run.is_empty() && run.len() + 1 + sentence.len() > max_bytes {
                // A short run would waste the room, so part of the next sentence is added.
                if run.len() < max_bytes / 3 {
                    run.extend([" ", sentence]);
                }
                break;
            }
            run.extend([if run.is_empty() { "" } else { " " }, sentence]);
        }
        cut_at_sentence(&run, max_bytes).into_owned()
    };
    let mut best = run_from(0);
    let mut score_to_beat = topic.score(&best) * 3 / 2;
    for (first, sentence) in sentences.iter().enumerate().skip(1) {
        if topic.score(sentence) > 0 {
            let run = run_from(first);
            let score = topic.score(&run);
            if score > score_to_beat {
                (best, score_to_beat) = (run, score);
            }
        }
    }
    best
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_excerpt_is_the_part_of_a_reply_that_is_on_the_topic() {
        let reply = "Perfect! The footer has the new logo, and the sitemap lists every page.\n\n\
            ## Tax\n**Rounding** now happens once per invoice. Let me know if that suits you.";
        let excerpt = excerpt_of_reply(reply, &Topic::new("tax rounding"), 80);
        assert_eq!(excerpt, "Tax: Rounding now happens once per invoice.");
    }

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn an_excerpt_keeps_to_its_budget(
            text in "(tax|Let me|```|## |\\*\\*|[.。折\n ]){0,60}",
            bytes in 3..90_usize,
        ) {
            let excerpt = excerpt_of_reply(&text, &Topic::new("tax"), bytes);
            prop_assert!(excerpt.len() <= bytes && !excerpt.contains('\n'));
        }
    }
}
