//! Finds the parts of a reply that matter later: its outcome, its conclusions and its question.

use super::prose::{self, Phrases, Words};
use crate::util::text::truncate_bytes;

const MIN_CONCLUSION_BYTES: usize = 24;
/// The question that a reply ends with is among this many of its last lines.
const MAX_CLOSING_LINES: usize = 8;
/// The gist of a reply is looked for in this much of it.
const GIST_SCANNED_BYTES: usize = 2000;
const QUESTION_BYTES: usize = 300;
/// A question shorter than this, such as "Thoughts?", needs the sentence before it.
const MIN_CLEAR_QUESTION_BYTES: usize = 45;

const INTERJECTIONS: Phrases =
    Phrases("ok|okay|good|great|perfect|excellent|now|next|first|then|so|but|and|also|actually");
/// A sentence with one of these announces a step, and reports nothing.
const NARRATION: Phrases = Phrases("let me|让我|我来|我先");
const NARRATION_OPENINGS: Phrases = Phrases(
    "lets|i need to|i want to|im going to|ill start|ill check|ill look|ill read|ill run|ill now|\
    ill first|i will now|i will start|looking at|checking|i see|i can see|i understand|i have a",
);
const PLEASANTRIES: Phrases = Phrases(
    "youre right|youre absolutely right|good catch|good question|great question|good point|\
    good call|heres a summary|heres what|here is a summary|let me know|anything else|can i help|\
    would you like to work on",
);
const INTRODUCTIONS: Phrases = Phrases("heres|here is|here are");
/// A sentence of only these words says that the work is over, but not what it was.
const STATUS_WORDS: Phrases = Phrases(
    "all|and|are|changes|checks|clean|complete|done|everything|fixed|green|is|lint|linter|linting|\
    made|now|pass|passes|passing|summary|tasks|tests|the",
);
const OFFER_OPENINGS: Phrases = Phrases("want me|should i|shall i|would you|do you want|ready");
const PRONOUNS: Phrases = Phrases("it|this|that|these|those|them");
/// A sentence with one of these states a choice that the agent made.
const CHOICES: Phrases = Phrases(
    "i chose|we chose|ive chosen|i decided|we decided|ive decided|decided to|decided against|\
    i went with|we went with|ill go with|going with|opted for|opted to|settled on|i switched|\
    ive switched|switched from|i kept|i deliberately|i intentionally|决定|改为|改用",
);
const CHOICE_OPENINGS: Phrases = Phrases("chose|went with|switched to");
/// A sentence with one of these states a cause or a fix.
const FINDINGS: Phrases = Phrases(
    "root cause|caused by|the cause is|the cause was|the fix is|the fix was|the problem was|\
    the issue was|the bug was|the problem is that|the issue is that|the bug is that|turned out|\
    turns out|failed because|fails because|failing because|happens because|happened because|原因",
);
/// A sentence with one of these weighs something that may never have been done.
const HEDGES: Phrases = Phrases(
    "might|maybe|perhaps|probably|likely|possibly|could|would|if|whether|alternatively|suspect|\
    unless|可能|也许",
);

pub fn is_narration(sentence: &str) -> bool {
    let words = Words::new(sentence).without_leading(INTERJECTIONS);
    !words.contains(PLEASANTRIES)
        && (words.contains(NARRATION) || words.starts_with(NARRATION_OPENINGS))
}

/// Returns whether a reply stops at the announcement of a step that never came.
pub fn ends_with_announcement(reply: &str) -> bool {
    let last_line = reply.trim_end().lines().next_back().unwrap_or_default();
    let last_sentence = prose::sentences(last_line).pop().unwrap_or_default();
    let words = Words::new(&last_sentence);
    words.contains(NARRATION) && is_narration(&last_sentence) && !prose::is_question(&last_sentence)
}

/// Returns what a reply reports, on one line of `max_bytes`.
pub fn outcome(reply: &str, max_bytes: usize) -> String {
    let sentences = prose::sentences(reply).into_iter();
    prose::join_sentences(sentences.filter(|text| is_report(text)), max_bytes)
}

/// Returns the same as [`outcome`], but spends no room on "All done" or "Here is a summary:" if the
/// reply says anything else.
pub fn gist(reply: &str, max_bytes: usize) -> String {
    let says_something = |sentence: &String| {
        let words = Words::new(sentence);
        let is_introduction = sentence.ends_with(':') && words.starts_with(INTRODUCTIONS);
        let is_only_a_name = sentence.starts_with('`') && !sentence.contains(' ');
        let is_status = words.iter().all(|word| STATUS_WORDS.includes(word));
        !(is_introduction || is_only_a_name || is_status || words.starts_with(PLEASANTRIES))
            && is_report(sentence)
    };
    let sentences = prose::sentences(truncate_bytes(reply, GIST_SCANNED_BYTES)).into_iter();
    let gist = prose::join_sentences(sentences.filter(says_something), max_bytes);
    match gist.strip_suffix(':') {
        // What the colon introduces is a table or a code block.
        Some(start) => format!("{start}…"),
        None if gist.is_empty() => outcome(reply, max_bytes),
        None => gist,
    }
}

fn is_report(sentence: &str) -> bool {
    let words = Words::new(sentence).without_leading(INTERJECTIONS);
    words.iter().next().is_some()
        && !words.starts_with(PLEASANTRIES)
        && !is_narration(sentence)
        && !prose::is_question(sentence)
}

/// Returns whether a sentence states a choice. In a turn's final reply a cause counts too, whereas
/// earlier in the turn it is often a guess.
pub fn is_conclusion(sentence: &str, is_final_reply: bool) -> bool {
    let words = Words::new(sentence);
    let is_choice = sentence.starts_with("Decision: ")
        || words.starts_with(CHOICE_OPENINGS)
        || words.contains(CHOICES);
    sentence.len() >= MIN_CONCLUSION_BYTES
        && (is_choice || is_final_reply && words.contains(FINDINGS))
        && !sentence.ends_with([':', '：'])
        && !prose::is_question(sentence)
        && !words.contains(HEDGES)
        && !is_narration(sentence)
}

/// Returns the question that a reply ends with, together with the options that it lists.
pub fn closing_question(reply: &str) -> Option<String> {
    let lines = reply.lines().rev().filter(|line| !line.trim().is_empty());
    let lines = lines.take_while(|line| !line.trim_start().starts_with(['|', '>']));
    let lines = lines.take_while(|line| !line.trim_start().starts_with("```"));
    let mut lines = Vec::from_iter(lines.take(MAX_CLOSING_LINES));
    lines.reverse();
    let last_prose = lines
        .iter()
        .rposition(|line| prose::list_item_text(line).is_none())?;
    let options = &lines[last_prose + 1..];
    let sentences = prose::sentences(lines[last_prose]);
    let introduces_questions = options.iter().any(|line| prose::is_question(line));
    let first = match sentences.iter().position(|text| prose::is_question(text)) {
        Some(position) => position,
        None if introduces_questions => sentences.len().checked_sub(1)?,
        None => return None,
    };
    if Words::new(&sentences[first]).contains(PLEASANTRIES) {
        return None;
    }
    let is_clear = !options.is_empty() || sentences[first].len() >= MIN_CLEAR_QUESTION_BYTES;
    let is_offer = Words::new(&sentences[first]).starts_with(OFFER_OPENINGS);
    let is_vague = !is_clear && (!is_offer || Words::new(&sentences[first]).contains(PRONOUNS));
    let context = match first {
        _ if !is_vague => String::new(),
        0 if !is_offer => lines[last_prose.saturating_sub(2)..last_prose].join(" "),
        0 => String::new(),
        _ => sentences[first - 1].clone(),
    };
    let context = prose::one_line(&prose::without_bold(&context), QUESTION_BYTES * 2 / 3);
    let question = format!("{context} {}", sentences[first..].join(" "));
    let options = prose::without_bold(&options.join(" "));
    Some(prose::one_line(
        &format!("{question} {options}"),
        QUESTION_BYTES,
    ))
}

/// Returns the option of a reply that an answer such as "2" or "I like option B" picks, if only one
/// line of the reply has that label.
pub fn chosen_option(reply: &str, answer: &str) -> Option<String> {
    let answer = Words::new(answer);
    let words = Vec::from_iter(answer.iter());
    let label = match words[..] {
        [label] | [.., "option", label] | ["option", label, _] if label.len() == 1 => label,
        _ => return None,
    };
    let has_label = |line: &&str| {
        let words = Words::new(line);
        let start = Vec::from_iter(words.iter().take(2));
        let marker = line.trim_start_matches(['#', '*', '-', ' ', '(']);
        start == ["option", label]
            || start.first() == Some(&label) && marker.get(1..2).is_some_and(|c| ".)".contains(c))
    };
    let [line] = Vec::from_iter(reply.lines().filter(has_label))[..] else {
        return None;
    };
    let line = prose::without_bold(line.trim_start_matches(['#', '-', ' ']));
    let option = prose::list_item_text(&line).unwrap_or(&line);
    Some(option.trim_end_matches(" because:").to_owned())
}
