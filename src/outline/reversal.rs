//! Recognises the words with which a user or an agent takes something back.

use super::prose::{self, Phrases, Words};

/// A reversal is announced within this many sentences of a prompt's start.
const OPENING_SENTENCES: usize = 2;
/// Something that is turned down is known by at most this many words.
const MAX_SUBJECT_WORDS: usize = 2;
const MAX_BARE_UNDO_WORDS: usize = 8;

pub const LEAD_INS: Phrases = Phrases(
    "ok|okay|hmm|hm|oh|ah|wait|sorry|actually|yes|yeah|yep|and|but|so|also|then|now|please|just|\
    can|could|you|we|lets",
);

const OBJECTION_OPENINGS: Phrases = Phrases("no|nope|nah|wrong|not quite|not that|不对|不是|不行");
const AGREEMENT_OPENINGS: Phrases =
    Phrases("no problem|no worries|no need|no thanks|no thats fine");
const OBJECTIONS: Phrases = Phrases(
    "thats wrong|that is wrong|thats not|that is not|not what i|didnt work|did not work|\
    doesnt work|does not work|didnt help|didnt fix|did not fix|still fails|still failing|\
    still broken|still happens|still getting|still seeing|same error|made it worse|还是不行|还是报错",
);
const UNDO_OPENINGS: Phrases =
    Phrases("revert|undo|roll back|rollback|go back|never mind|nevermind|撤销|回滚|算了");
const UNDO_OF_LAST_STEP: Phrases = Phrases(
    "revert that|revert this|revert it|undo that|undo this|undo it|roll that back|roll it back|\
    change it back|put it back|scratch that|i changed my mind|on second thought|on second thoughts",
);
const ABANDON_OPENINGS: Phrases = Phrases("forget|scrap|abandon|start over|别管");
const NEW_GOALS: Phrases = Phrases(
    "change of plan|change of plans|new plan|new goal|new task|different task|next task|\
    switch gears|switching gears|the goal is now|the real goal|换个任务|新任务",
);
const NEGATIONS: Phrases = Phrases("dont|do not|never revert|never undo|不要");

/// The agent takes back what it said before with one of these.
const RETRACTIONS: Phrases = Phrases(
    "i was wrong|i was mistaken|my mistake|i misread|i misunderstood|that didnt work|\
    that did not work|that wont work|i reverted|ive reverted|reverting|scratch that|我错了",
);

/// The words after one of these name something that is turned down.
const REJECTION_MARKERS: Phrases = Phrases(
    "instead of|rather than|dont use|do not use|never use|stop using|not use|no longer use|\
    switch from|switched from|away from|get rid of|revert|reverted|undo|roll back|rolled back|\
    drop|dropped|scrap|forget|abandon|abandoned|remove",
);
const ARTICLES: Phrases = Phrases("the|a|an|our|your|my|about|using|use|of|all");
/// These words name nothing, or start the next part of a sentence.
const SUBJECT_ENDS: Phrases = Phrases(
    "that|this|it|them|these|those|and|or|but|to|for|in|on|from|with|because|since|so|as|is|we|i|\
    you|please|now|here|use|change|changes|idea|approach|stuff|thing|after|again|anymore|instead",
);

/// How a prompt turns against the work before it. Each variant goes further than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reversal {
    /// The user says that the last answer was wrong.
    Objection,
    /// The user wants the last step taken back.
    Undo,
    /// The user gives up the task.
    Abandonment,
}

fn opening_sentences(prompt: &str) -> Vec<Words> {
    let sentences = prose::sentences(prompt);
    let opening = sentences.iter().take(OPENING_SENTENCES);
    opening.map(|sentence| Words::new(sentence)).collect()
}

pub fn reversal_in(prompt: &str) -> Option<Reversal> {
    let of_sentence = |words: &Words| {
        let words = words.without_leading(LEAD_INS);
        let command = words.without_leading(OBJECTION_OPENINGS);
        let command = command.without_leading(LEAD_INS);
        let asks_to_undo = words.contains(UNDO_OF_LAST_STEP) && !words.contains(NEGATIONS);
        // In a longer sentence, "that" is whatever the sentence names, and not the whole turn.
        let is_short = words.iter().count() <= MAX_BARE_UNDO_WORDS;
        let is_short = is_short || command.starts_with(UNDO_OF_LAST_STEP);
        // "Go back and add a test" asks for more work.
        let opens_with_undo =
            command.starts_with(UNDO_OPENINGS) && !command.starts_with(Phrases("go back and"));
        if command.starts_with(ABANDON_OPENINGS) {
            Some(Reversal::Abandonment)
        } else if opens_with_undo || asks_to_undo && is_short {
            Some(Reversal::Undo)
        } else {
            let says_no =
                words.starts_with(OBJECTION_OPENINGS) && !words.starts_with(AGREEMENT_OPENINGS);
            (says_no || asks_to_undo || words.contains(OBJECTIONS)).then_some(Reversal::Objection)
        }
    };
    opening_sentences(prompt)
        .iter()
        .filter_map(of_sentence)
        .max()
}

pub fn announces_new_goal(prompt: &str) -> bool {
    let announces = |words: &Words| words.without_leading(LEAD_INS).starts_with(NEW_GOALS);
    opening_sentences(prompt).iter().any(announces)
}

pub fn is_retraction(sentence: &str) -> bool {
    Words::new(sentence).contains(RETRACTIONS)
}

/// Returns the words for each thing that a sentence turns down, such as `redis` in "use a file
/// instead of Redis".
pub fn rejected_subjects(sentence: &str) -> Vec<Vec<String>> {
    let mut subjects = Vec::new();
    for clause in sentence.split([',', ';', '(', ')', '—']) {
        let words = Words::new(clause);
        // "Don't remove the cache" keeps the cache.
        let mut after_negations = words.after_each(NEGATIONS);
        if after_negations.any(|rest| Words::new(rest).starts_with(REJECTION_MARKERS)) {
            continue;
        }
        for rest in words.after_each(REJECTION_MARKERS) {
            let subject = rest
                .split_whitespace()
                .skip_while(|word| ARTICLES.includes(word))
                .take_while(|word| !SUBJECT_ENDS.includes(word));
            let subject = Vec::from_iter(subject.take(MAX_SUBJECT_WORDS).map(str::to_owned));
            subjects.extend((!subject.is_empty()).then_some(subject));
        }
    }
    subjects
}
