//! Finds the subject of a prompt, if it has one of its own.
//!
//! A *routine* prompt only steers the workflow ("commit and push") or points at the present
//! conversation ("yes, the second one"). Earlier sessions are full of the same words, and none of
//! them helps. A prompt is judged clause by clause, so that "Fix the tax rounding, then open a PR"
//! is about tax rounding alone.

use super::routine_words::{WordClass, classify, count_unspaced_subjects, is_unspaced};
use crate::util::text::truncate_bytes;

/// A search reads no more of a prompt than this.
const MAX_PROMPT_BYTES: usize = 16 << 10;

// Each word adds one of these to the evidence that a prompt has a subject. A workflow word counts
// only beside a subject word, as in "rebase drops the signature trailer".
const IDENTIFIER_WEIGHT: usize = 6;
const SUBJECT_WEIGHT: usize = 2;
const AMBIGUOUS_WEIGHT: usize = 1;
const WORKFLOW_WEIGHT: usize = 1;
const MIN_WEIGHT: usize = 3;
/// A prompt that answers the agent or orders a chore needs more, as it is part of work under way.
const MIN_WEIGHT_IN_FOLLOW_UP: usize = 6;

/// A chore may have this many subject words, which then only say which commit or whose review.
const MAX_SUBJECTS_IN_CHORE: usize = 2;

const REPLY_OPENERS: &str = "agreed alright cool fine great lgtm nah nice no nope ok okay perfect \
    sure thanks yea yeah yep yes yup";
/// These may come before the verb of a request.
const LEAD_INS: &str = "ahead also and can could first go i just let lets ll need next now please \
    pls s should so then to we will would you";
/// These verbs order a chore whatever their object is.
const CHORE_VERBS: &str = "amend commit rebase stash";
/// These verbs order a chore if their object is one of [`CHORE_OBJECTS`].
const GENERAL_CHORE_VERBS: &str = "address answer approve bring check checkout close create draft \
    fetch fix look make mark merge open pull push raise reply rerun resolve respond review run \
    squash submit switch sync update write";
const CHORE_OBJECTS: &str = "conflicts feedback mr pr prs";
/// A clause that names one of these, and hardly anything else, reports on a chore.
const CHORE_TOOLS: &str = "ci lint linter main master origin upstream";
/// These verbs hand the work on. After one of them, a branch or a commit is a chore's object too.
const DELIVERY_VERBS: &str = "checkout merge pull push review run squash switch sync";
const DELIVERY_OBJECTS: &str = "branch changes commits diff main master origin tests upstream";

/// The arguments of these slash commands are settings or schedules, and not a request.
const CLIENT_COMMANDS: &str = "add-dir clear compact config export loop model rename resume \
    schedule";

/// Returns the clauses of a prompt that say what it is about, or `None` if the prompt is routine.
pub fn prompt_subject(prompt: &str) -> Option<String> {
    let request = without_slash_command(truncate_bytes(prompt.trim(), MAX_PROMPT_BYTES))?;
    if asks_about_the_past(request) {
        return Some(request.to_owned());
    }
    let mut subject = String::new();
    let mut weight = 0;
    let mut is_follow_up = false;
    for (position, text) in split_clauses(request).into_iter().enumerate() {
        let clause = Clause::parse(text);
        let is_chore = clause.is_chore();
        is_follow_up |= is_chore || position == 0 && clause.is_reply();
        if !is_chore && clause.weight() >= SUBJECT_WEIGHT {
            subject += text;
            weight += clause.weight();
        }
    }
    let min_weight = match is_follow_up {
        true => MIN_WEIGHT_IN_FOLLOW_UP,
        false => MIN_WEIGHT,
    };
    (weight >= min_weight).then(|| subject.trim().to_owned())
}

/// "How did we fix the rebase?" wants earlier sessions, although it has only a chore's words.
fn asks_about_the_past(request: &str) -> bool {
    let start = truncate_bytes(request, 40).to_lowercase();
    let words = Vec::from_iter(start.split_whitespace().take(3));
    matches!(
        words[..],
        ["how" | "what" | "when" | "where" | "why", "did", "we"]
    )
}

/// Returns the arguments of a slash command, and any other prompt whole. Returns `None` for a
/// command that asks nothing of the model.
fn without_slash_command(prompt: &str) -> Option<&str> {
    let (first, arguments) = prompt
        .split_once(char::is_whitespace)
        .unwrap_or((prompt, ""));
    match first.strip_prefix('/') {
        Some(name) if is_in(CLIENT_COMMANDS, name) => None,
        Some(name) if !name.contains(['/', '.']) => Some(arguments),
        _ => Some(prompt),
    }
}

/// Splits a text after its punctuation, and before a chore that "and" or "then" joins to it.
fn split_clauses(text: &str) -> Vec<&str> {
    let mut clauses = Vec::new();
    let (mut start, mut end) = (0, 0);
    let is_wide_stop = |c| matches!(c, '。' | '，' | '；' | '？' | '！');
    let mut tokens = text
        .split_inclusive(|c: char| c.is_whitespace() || is_wide_stop(c))
        .peekable();
    while let Some(token) = tokens.next() {
        let next = tokens.peek().map_or("", |next| next.trim());
        let joins_chore = matches!(token.trim(), "and" | "then")
            && (next == "then" || is_in(CHORE_VERBS, next) || is_in(GENERAL_CHORE_VERBS, next));
        if joins_chore && start < end {
            clauses.push(&text[start..end]);
            start = end;
        }
        end += token.len();
        let ends_clause = token.ends_with('\n')
            || token.ends_with(is_wide_stop)
            || token.trim_end().ends_with(['.', ',', ';', '?', '!']);
        if ends_clause || end == text.len() {
            clauses.push(&text[start..end]);
            start = end;
        }
    }
    clauses
}

/// The words of one clause, counted by what they contribute.
#[derive(Default)]
struct Clause {
    /// The plain words, in lower case.
    words: Vec<String>,
    /// Names from code, such as `parse_date`, `TaxTable` or `cart.py`.
    identifiers: usize,
    subjects: usize,
    ambiguous_words: usize,
    workflow_words: usize,
}

impl Clause {
    fn parse(text: &str) -> Self {
        let mut clause = Self::default();
        for run in text.split(|c| !is_unspaced(c)) {
            clause.subjects += count_unspaced_subjects(run);
        }
        for token in text.split(|c: char| c.is_whitespace() || is_unspaced(c)) {
            clause.add_token(token);
        }
        clause
    }

    fn add_token(&mut self, token: &str) {
        let is_slash_command = token.starts_with('/') && !token[1..].contains(['/', '.']);
        let token = token.trim_matches(|c: char| !c.is_alphanumeric());
        if is_slash_command || is_reference(token) {
            return;
        }
        if token.contains("://") {
            let is_review_link = ["/pull/", "/merge_requests/", "/actions/"]
                .iter()
                .any(|part| token.contains(part));
            match is_review_link {
                true => self.words.push("pr".to_owned()),
                false => self.identifiers += 1,
            }
            return;
        }
        let lowercase = token.to_lowercase();
        let name = lowercase.strip_suffix(".md").unwrap_or(&lowercase);
        if is_identifier(token) && classify(name) == WordClass::Subject {
            self.identifiers += 1;
            return;
        }
        let mut subjects = 0;
        for word in name.split(|c: char| !c.is_alphanumeric()) {
            match classify(word) {
                WordClass::Ambiguous => self.ambiguous_words += 1,
                WordClass::Workflow => self.workflow_words += 1,
                WordClass::Subject if word.len() > 1 && !is_reference(word) => subjects += 1,
                _ => {}
            }
            self.words.push(word.to_owned());
        }
        // A branch such as `sam/round-tax-once` is one name, however many words it has.
        self.subjects += match token.contains('/') {
            true => subjects.min(1),
            false => subjects,
        };
    }

    fn weight(&self) -> usize {
        IDENTIFIER_WEIGHT * self.identifiers
            + SUBJECT_WEIGHT * self.subjects
            + AMBIGUOUS_WEIGHT * self.ambiguous_words
            + WORKFLOW_WEIGHT * self.workflow_words.min(2 * self.subjects)
    }

    fn is_reply(&self) -> bool {
        self.words
            .first()
            .is_some_and(|word| is_in(REPLY_OPENERS, word))
    }

    /// Returns whether the clause is about a step that any change goes through.
    fn is_chore(&self) -> bool {
        if self.identifiers > 0 || self.subjects > MAX_SUBJECTS_IN_CHORE {
            return false;
        }
        let has_any = |list| self.words.iter().any(|word| is_in(list, word));
        let mut request = self
            .words
            .iter()
            .skip_while(|word| is_in(LEAD_INS, word) || is_in(REPLY_OPENERS, word));
        let verb = request.next().map_or("", String::as_str);
        // In "commit hooks hang" and "rebase drops it", the first word is a noun.
        let is_verb = request.next().is_none_or(|word| {
            classify(word) != WordClass::Subject && (word == "this" || !word.ends_with('s'))
        });
        let is_order = is_in(CHORE_VERBS, verb) && is_verb
            || is_in(GENERAL_CHORE_VERBS, verb) && has_any(CHORE_OBJECTS)
            || is_in(DELIVERY_VERBS, verb) && has_any(DELIVERY_OBJECTS);
        is_order || self.subjects <= 1 && (has_any(CHORE_OBJECTS) || has_any(CHORE_TOOLS))
    }
}

fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// Returns whether a token only points at something, as `12`, `2nd`, `P1` or a commit's hash do.
fn is_reference(token: &str) -> bool {
    let letters = token.chars().filter(|c| c.is_alphabetic()).count();
    let has_digit = token.contains(|c: char| c.is_ascii_digit());
    let is_hash = token.len() >= 7 && token.chars().all(|c| c.is_ascii_hexdigit());
    let is_label = token.len() <= 3 && classify(&token.to_lowercase()) == WordClass::Subject;
    letters == 0 || has_digit && (is_hash || is_label)
}

/// Returns whether a token is written as code is, or is the key of a ticket such as `PAY-12`.
fn is_identifier(token: &str) -> bool {
    let has_inner_capital = token
        .as_bytes()
        .windows(2)
        .any(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase());
    let is_dotted = token.split_once('.').is_some_and(|(name, rest)| {
        name.len() > 1 && rest.starts_with(|c: char| c.is_ascii_alphabetic())
    });
    let is_ticket = token.split_once('-').is_some_and(|(project, number)| {
        project.chars().all(|c| c.is_ascii_uppercase()) && number.parse::<u32>().is_ok()
    });
    has_inner_capital || is_dotted || is_ticket || token.contains('_') || token.contains("::")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn steering_and_chores_have_no_subject() {
        for prompt in [
            "fix the PR comments",
            "Commit the voucher rounding",
            "rebase on main and resolve conflicts",
            "merge from the parent branch sam/pay-12-round-tax-once, there's a conflict",
            "could you look at https://example.com/shop/pull/12 and answer Priya's feedback?",
            "yes do option 2",
            "ok, the accordion layout then",
            "why did CI fail?",
            "GitHub still shows it as failing, try again",
            "update README.md, then squash the last 3 commits into 4be91c07",
            "/security-review",
            "/compact keep the webhook signature details",
            "Bitte committe das und pushe den Branch",
            "corrige los comentarios del PR",
            "закоммить и запушь изменения",
            "帮我解决一下合并冲突，然后提交并推送",
            "テストを実行してコミットしてください",
        ] {
            assert_eq!(prompt_subject(prompt), None, "{prompt}");
        }
    }

    #[test]
    fn a_problem_is_a_subject_even_in_the_words_of_the_workflow() {
        for prompt in [
            "fix the flaky login test",
            "fix the memory leak on main",
            "TestRefundRounding is failing",
            "commit hooks hang on Windows",
            "How did we fix the merge from main?",
            "rebase drops the signature trailer",
            "merge the two currency parsers",
            "CI runs out of memory while linking the arm64 image",
            "/etc/hosts is ignored by the resolver",
            "退款金额的四舍五入不对",
        ] {
            assert_eq!(prompt_subject(prompt).as_deref(), Some(prompt));
        }
    }

    #[test]
    fn routine_clauses_are_left_out_of_the_subject() {
        for prompt in [
            "Thanks! Round the tax once per invoice and then open a PR",
            "/plan Round the tax once per invoice",
            "Pull main first.\nRound the tax once per invoice\nRun the tests, commit and push.",
        ] {
            let subject = prompt_subject(prompt);
            assert_eq!(subject.as_deref(), Some("Round the tax once per invoice"));
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn clauses_cover_any_text(text in "(and |then |commit |[/.,。折éİ\n a_-]|ies|ing){0,30}") {
            prop_assert_eq!(split_clauses(&text).concat(), text.as_str());
            prop_assert!(prompt_subject(&text).is_none_or(|subject| subject.len() <= text.len()));
        }
    }
}
