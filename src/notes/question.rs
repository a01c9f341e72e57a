//! Tells a question such as "remember when we fixed the deploy" from the text of a note.

/// After "remember", each of these starts a question unless the rest shows otherwise.
const QUESTION_WORDS: &str = "how what where why which who whether did";
/// These pairs of words start advice, although the first is a question word.
const ADVICE_OPENERS: &[[&str; 2]] = &[
    ["where", "possible"],
    ["where", "needed"],
    ["where", "necessary"],
    ["what", "matters"],
];
const RULE_WORDS: &str = "always never must should don't";
/// After one of these, a word such as "skipped" is not in the past tense.
const PRESENT_AUXILIARIES: &str = "is are be get gets it's isn't aren't";
const ARTICLES: &str = "a an the";
const IRREGULAR_PAST: &str = "was were wasn't did didn't had couldn't wouldn't broke went got made \
    ran wrote rewrote took found lost built rebuilt chose kept left sent spent saw came fell blew \
    hung ate began gave thought told said froze threw brought caught stole";
/// These are also in the present tense, so they count only in "when we set up the server".
const UNCHANGED_PAST: &str = "set put hit split cut shut";

fn is_one_of(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// Returns whether the words after "remember" ask about the past. `is_quoted` says that they were
/// one argument, which is how scripts pass a note, so it takes more evidence.
pub fn is_question(text: &str, is_quoted: bool) -> bool {
    let text = text.trim();
    if text.ends_with(['?', '？']) {
        return true;
    }
    let lowercase = text.to_lowercase().replace('’', "'");
    let tokens = Vec::from_iter(lowercase.split_whitespace());
    let words = Vec::from_iter(
        tokens
            .iter()
            .map(|token| token.trim_matches([',', '.', '!'])),
    );
    let has_explanation = |token: &&str| {
        token.ends_with([':', ';']) || ["-", "--", "—", "=", "->", "because"].contains(token)
    };
    let has_second_clause = tokens.iter().any(|token| token.ends_with(','));
    let looks_written = text.starts_with(char::is_uppercase) || text.ends_with('.');
    if tokens.iter().any(has_explanation) || is_quoted && (has_second_clause || looks_written) {
        return false;
    }
    let has_rule = words.iter().any(|word| is_one_of(RULE_WORDS, word));
    let is_about_the_past = has_past_tense(&words);
    match words[..] {
        [first, second, ..] if ADVICE_OPENERS.contains(&[first, second]) => false,
        [first, _, ..] if is_one_of(QUESTION_WORDS, first) => {
            is_about_the_past || !is_quoted && !has_second_clause
        }
        // "When deploying" and "when the build fails" introduce advice.
        ["when", second, ..] if second.ends_with("ing") && !second.ends_with("thing") => false,
        ["when", "we" | "i" | "you", verb, ..] if is_one_of(UNCHANGED_PAST, verb) => {
            !has_rule && !has_second_clause
        }
        ["when", "we" | "i" | "you", ..] => is_about_the_past && !has_rule,
        ["when", ..] => is_about_the_past && !has_rule && !has_second_clause,
        [
            "that" | "the",
            "time" | "day",
            "when" | "we" | "i" | "you",
            ..,
        ] => !has_rule,
        ["that", "time" | "day", ..] | ["the" | "last", "time", ..] => {
            is_about_the_past && !has_rule
        }
        _ => false,
    }
}

fn has_past_tense(words: &[&str]) -> bool {
    words.windows(2).any(|pair| {
        let (before, word) = (pair[0], pair[1]);
        let is_regular = word.len() > 3 && word.ends_with("ed") && !word.ends_with("eed");
        (is_regular || is_one_of(IRREGULAR_PAST, word))
            && !is_one_of(PRESENT_AUXILIARIES, before)
            && !is_one_of(ARTICLES, before)
    })
}

#[cfg(test)]
mod tests {
    use super::is_question;

    #[test]
    fn questions_about_the_past_are_recognised() {
        for text in [
            "when we fixed the deploy",
            "When did the build break",
            "when the cache broke",
            "when we set up the tunnel",
            "how we rotate the keys",
            "what the staging port is",
            "where I put the migration script",
            "why we chose postgres",
            "that time the queue filled up",
            "the time we hit the rate limit",
            "the flaky login test?",
        ] {
            assert!(is_question(text, false), "{text}");
        }
        assert!(is_question("when we fixed the deploy", true));
        assert!(is_question("How did we fix it?", true));
    }

    #[test]
    fn advice_and_statements_are_notes() {
        for text in [
            "when deploying, run migrations first",
            "when deploying run the generated migrations first",
            "when we deploy run migrations first",
            "when tests are skipped pass the flag",
            "when the build failed, clear the cache",
            "where possible use the pool",
            "how to deploy: make release",
            "why we chose postgres - it has transactions",
            "that time zones are stored as UTC",
            "the time limit is 30s",
            "we moved to postgres",
            "",
        ] {
            assert!(!is_question(text, false), "{text}");
        }
        for text in [
            "What we learned is in the wiki",
            "how we deploy is in the wiki",
        ] {
            assert!(!is_question(text, true), "{text}");
        }
    }
}
