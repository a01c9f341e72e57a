//! Finds the error lines in a command's output, and gives each a signature by which the same
//! error is recognised when it happens again.

use std::sync::LazyLock;

use regex::Regex;

use super::short_hash;

const MAX_ERROR_LINES: usize = 6;
/// A longer line is ignored.
const MAX_LINE_BYTES: usize = 400;
/// A single word must be this long to identify an error by itself.
const MIN_LONE_WORD_BYTES: usize = 6;
/// An error code such as `E0308` has this length. It looks like hex, but it identifies the error.
const ERROR_CODE_BYTES: usize = 5;
/// A word with more digits than this is taken for an id.
const MAX_DIGITS_IN_WORD: usize = 5;

/// These words say that something failed, but not what.
const GENERIC_WORDS: &[&str] = &[
    "error", "errors", "err", "fail", "failed", "failure", "failures", "fatal", "exit", "exited",
    "code", "status", "with", "task", "command", "build", "setup", "test", "tests", "passed",
    "npm", "make", "in", "the", "to", "result", "process", "finished",
];

/// Matches the ways in which compilers, test runners and other tools begin an error line.
static ERROR_PREFIX: LazyLock<Regex> = LazyLock::new(|| {
    let starts = r"--- FAIL|FAILED |(?:error|ERROR|Error|fatal|panic|npm (?:ERR!|error))(?:\[\w+\])?:? |E   |[\w.]+(?:Error|Exception): ";
    Regex::new(&format!(r"(?-u)^(?:\[[\w:-]+\] *)?(?:{starts}|[\w./-]+\.\w+[:(]\d+[:,]\d+\)?:? |thread '[ -~]*panicked)")).expect("valid")
});

/// Matches any line that suggests a failure. It is too loose for a command that succeeded.
static FAILURE_HINT: LazyLock<Regex> = LazyLock::new(|| {
    let words = "error|fail|fatal|panic|exception|cannot|can't|could not|not found|no such|denied|refused|undefined|unknown|invalid|timed out";
    Regex::new(&format!(r"(?i-u){words}|^\S+\.\w+:\d+:").replace(r"\S", r"[!-~]")).expect("valid")
});

/// A line of output that reports an error.
pub struct ErrorLine<'a> {
    pub text: &'a str,
    /// A hash that is the same for the same error with other paths, line numbers, times and ids.
    pub signature: u32,
}

/// Returns the first few distinct error lines of an output. If the command `has_failed` and no
/// line has a known error prefix, lines that merely suggest a failure are returned instead.
pub fn error_lines(output: &str, has_failed: bool) -> Vec<ErrorLine<'_>> {
    let lines = output
        .lines()
        // Some agents put a label before the first line.
        .map(|line| line.trim().trim_start_matches("Output: "))
        .filter(|line| line.len() <= MAX_LINE_BYTES);
    let errors = distinct_errors(lines.clone().filter(|line| ERROR_PREFIX.is_match(line)));
    if errors.is_empty() && has_failed {
        return distinct_errors(lines.filter(|line| FAILURE_HINT.is_match(line)));
    }
    errors
}

fn distinct_errors<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<ErrorLine<'a>> {
    let mut errors: Vec<ErrorLine> = Vec::new();
    for text in lines {
        if let Some(signature) = error_signature(text)
            && errors.iter().all(|known| known.signature != signature)
        {
            errors.push(ErrorLine { text, signature });
        }
        if errors.len() == MAX_ERROR_LINES {
            break;
        }
    }
    errors
}

/// Hashes the words of a line that stay the same from one run to the next. Returns `None` if they
/// are too few to identify an error.
fn error_signature(line: &str) -> Option<u32> {
    let words: Vec<_> = strip_task_label(line)
        .split_whitespace()
        .filter(|token| !is_file_location(token) && !is_uuid(token))
        .flat_map(|token| token.split(|c: char| !c.is_alphanumeric() && c != '_'))
        .filter(|word| !word.is_empty() && !is_number_or_id(word))
        .map(str::to_lowercase)
        .filter(|word| !GENERIC_WORDS.contains(&word.as_str()))
        .collect();
    let is_specific = words.len() > 1 || words.iter().any(|word| word.len() >= MIN_LONE_WORD_BYTES);
    is_specific.then(|| short_hash(&words.join(" ")))
}

/// Removes the label that a task runner puts before each line, such as `[lint]`.
fn strip_task_label(line: &str) -> &str {
    line.strip_prefix('[')
        .and_then(|rest| rest.split_once("] "))
        .map_or(line, |(_, rest)| rest)
}

/// Matches a path, or a file name with a line number such as `cart.py:12` or `cart.ts(12,3)`.
fn is_file_location(token: &str) -> bool {
    let has_line_number = token.split_once([':', '(']).is_some_and(|(file, rest)| {
        file.contains('.') && rest.starts_with(|c: char| c.is_ascii_digit())
    });
    has_line_number || token.contains(['/', '\\'])
}

fn is_uuid(token: &str) -> bool {
    token.matches('-').count() >= 4 && token.bytes().any(|b| b.is_ascii_digit())
}

fn is_number_or_id(word: &str) -> bool {
    let digits = word.bytes().filter(u8::is_ascii_digit).count();
    let is_hex_id =
        word.bytes().all(|b| b.is_ascii_hexdigit()) && digits > 0 && word.len() != ERROR_CODE_BYTES;
    word.starts_with(|c: char| c.is_ascii_digit()) || is_hex_id || digits > MAX_DIGITS_IN_WORD
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn signatures(output: &str) -> Vec<u32> {
        error_lines(output, true)
            .iter()
            .map(|error| error.signature)
            .collect()
    }

    #[test]
    fn an_error_is_the_same_with_other_paths_numbers_and_ids() {
        for [one, other] in [
            [
                "cmd/a.go:12:3: undefined: roundTax",
                "[lint] ./b.go:480:17: undefined: roundTax",
            ],
            [
                "--- FAIL: TestCart (0.01s)",
                "    --- FAIL: TestCart (12.50s)\r",
            ],
            ["fatal: bad object 3f9a61c2d4", "fatal: bad object a0000ffe"],
            [
                "Error: lease 661f0781-0132-4bf7-abcd-f3baf378a7e7 expired at 09:00",
                "error: lease 0a0a0a0a-beef-4000-8000-000000000001 expired at 23:59",
            ],
            [
                "ENOENT: no such file or directory, open '/home/a/x.json'",
                "ENOENT: no such file or directory, open 'C:\\b\\y.json'",
            ],
        ] {
            assert!(
                signatures(one).len() == 1 && signatures(one) == signatures(other),
                "{one}"
            );
        }
        assert_ne!(
            signatures("a.go:1:1: undefined: roundTax"),
            signatures("a.go:1:1: undefined: total")
        );
        assert_ne!(
            signatures("error[E0308]: mismatched types"),
            signatures("error[E0309]: mismatched types")
        );
        assert!(
            signatures("Exit code 1\nFAIL\nFAIL\tshop/cart\t0.5s\n[test] ERROR task failed")
                .is_empty()
        );
        assert!(error_lines("// an error is returned if it cannot be read", false).is_empty());
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn any_output_gives_a_few_of_its_own_lines(output in "(error: |[a-z]{1,8} |[\\[\\]:(/折0-9\n ]){0,80}") {
            let found = error_lines(&output, true);
            prop_assert!(found.len() <= MAX_ERROR_LINES && found.iter().all(|error| output.contains(error.text)));
        }
    }
}
