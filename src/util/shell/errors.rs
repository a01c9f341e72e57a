//! The lines of an output that say what went wrong, in a form that is the same the next time.

use std::sync::LazyLock;

use regex::Regex;

const MAX_COMPLAINTS: usize = 6;
const MAX_LINE: usize = 400;

/// Says that something failed, and nothing of what.
const EMPTY_WORDS: &[&str] = &[
    "error", "errors", "err", "fail", "failed", "failure", "failures", "fatal", "exit", "exited",
    "code", "status", "with", "task", "command", "build", "setup", "test", "tests", "passed",
    "npm", "make", "in", "the", "to", "result", "process", "finished",
];

/// How tools begin a line that reports an error. Nothing else counts when the command succeeded.
static REPORT: LazyLock<Regex> = LazyLock::new(|| {
    let starts = r"--- FAIL|FAILED |(?:error|ERROR|Error|fatal|panic|npm (?:ERR!|error))(?:\[\w+\])?:? |E   |[\w.]+(?:Error|Exception): ";
    Regex::new(&format!(r"(?-u)^(?:\[[\w:-]+\] *)?(?:{starts}|[\w./-]+\.\w+[:(]\d+[:,]\d+\)?:? |thread '[ -~]*panicked)")).expect("valid")
});

static WORRY: LazyLock<Regex> = LazyLock::new(|| {
    let words = "error|fail|fatal|panic|exception|cannot|can't|could not|not found|no such|denied|refused|undefined|unknown|invalid|timed out";
    Regex::new(&format!(r"(?i-u){words}|^\S+\.\w+:\d+:").replace(r"\S", r"[!-~]")).expect("valid")
});

pub struct ErrorLine<'a> {
    pub text: &'a str,
    /// The same for the same error with other paths, line numbers, times and ids.
    pub signature: u32,
}

pub fn error_lines(output: &str, failed: bool) -> Vec<ErrorLine<'_>> {
    let lines = output
        .lines()
        // Some agents put a label before the first line.
        .map(|line| line.trim().trim_start_matches("Output: "))
        .filter(|line| line.len() <= MAX_LINE);
    let mut found = Vec::new();
    add(
        &mut found,
        lines.clone().filter(|line| REPORT.is_match(line)),
    );
    if found.is_empty() && failed {
        add(&mut found, lines.filter(|line| WORRY.is_match(line)));
    }
    found
}

fn add<'a>(found: &mut Vec<ErrorLine<'a>>, lines: impl Iterator<Item = &'a str>) {
    for line in lines {
        let signature = gist(line).map(|gist| super::short_hash(&gist));
        if let Some(signature) =
            signature.filter(|new| found.iter().all(|old| old.signature != *new))
        {
            found.push(ErrorLine {
                text: line,
                signature,
            });
        }
        if found.len() == MAX_COMPLAINTS {
            return;
        }
    }
}

/// The words that stay the same from one time to the next. None if they say nothing.
fn gist(line: &str) -> Option<String> {
    // A task runner's label, such as `[lint]`.
    let line = line
        .strip_prefix('[')
        .and_then(|rest| rest.split_once("] "))
        .map_or(line, |(_, rest)| rest);
    let is_place = |token: &&str| {
        let numbered = token.split_once([':', '(']).is_some_and(|(file, at)| {
            file.contains('.') && at.starts_with(|c: char| c.is_ascii_digit())
        });
        numbered || token.contains(['/', '\\'])
    };
    let varies = |word: &&str| {
        let digits = word.bytes().filter(u8::is_ascii_digit).count();
        let is_hex = word.bytes().all(|b| b.is_ascii_hexdigit()) && digits > 0 && word.len() != 5;
        word.is_empty() || word.starts_with(|c: char| c.is_ascii_digit()) || is_hex || digits > 5
    };
    let is_uuid =
        |token: &&str| token.matches('-').count() >= 4 && token.bytes().any(|b| b.is_ascii_digit());
    let tokens = line
        .split_whitespace()
        .filter(|token| !is_place(token) && !is_uuid(token));
    let words = tokens.flat_map(|token| token.split(|c: char| !c.is_alphanumeric() && c != '_'));
    let words: Vec<_> = words
        .filter(|word| !varies(word))
        .map(str::to_lowercase)
        .collect();
    let telling: Vec<_> = words
        .iter()
        .filter(|word| !EMPTY_WORDS.contains(&word.as_str()))
        .map(String::as_str)
        .collect();
    let says_something = telling.len() > 1 || telling.iter().any(|word| word.len() >= 6);
    says_something.then(|| telling.join(" "))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn signatures(output: &str) -> Vec<u32> {
        error_lines(output, true)
            .iter()
            .map(|complaint| complaint.signature)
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
            prop_assert!(found.len() <= MAX_COMPLAINTS && found.iter().all(|c| output.contains(c.text)));
        }
    }
}
