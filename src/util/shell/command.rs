//! Commands, without what agents wrap around them.

/// Commands that only look around. That they worked tells nobody anything.
const LOOKING: &[&str] = &[
    "ls",
    "cat",
    "head",
    "tail",
    "grep",
    "rg",
    "find",
    "pwd",
    "echo",
    "wc",
    "which",
    "cd",
    "sed -n",
    "tree",
    "stat",
    "git status",
    "git diff",
    "git log",
    "git show",
    "git branch",
    "git grep",
    "git blame",
];

/// They shorten the output for the model, and hide the exit code on the way.
const TRIMMING: &[&str] = &["head", "tail", "grep", "tee", "cat", "less"];

fn starts_with_any(step: &str, words: &[&str]) -> bool {
    let starts = |word: &&str| {
        step.strip_prefix(word)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with(' '))
    };
    words.iter().any(starts)
}

pub fn is_inspection(command: &str) -> bool {
    command
        .split("&&")
        .all(|step| starts_with_any(step.trim(), LOOKING))
}

pub fn is_git_commit(command: &str) -> bool {
    let commits = |step: &str| {
        step.split_whitespace()
            .skip_while(|word| *word != "git")
            .take(6)
            .any(|word| word == "commit")
    };
    command.split(['&', ';', '\n']).any(commits)
}

/// What a person would type again: without a leading `cd` and a trailing `2>&1 | tail`.
pub fn bare_command(command: &str) -> &str {
    let mut command = command.trim();
    while let Some((first, rest)) = command
        .split_once("&&")
        .filter(|(first, _)| starts_with_any(first.trim(), &["cd"]))
    {
        if first.contains([';', '\n']) {
            break;
        }
        command = rest.trim_start();
    }
    let is_whole = |start: &str| {
        ['"', '\'']
            .iter()
            .all(|quote| start.matches(*quote).count().is_multiple_of(2))
    };
    let mut pipes = command
        .match_indices(" | ")
        .map(|(at, _)| command.split_at(at));
    let trims = |(start, rest): &(&str, &str)| {
        is_whole(start)
            && starts_with_any(&rest[3..], TRIMMING)
            && !rest.contains(['\n', ';'])
            && !rest.contains("&&")
    };
    let command = pipes
        .by_ref()
        .take(8)
        .find(trims)
        .map_or(command, |(start, _)| start);
    command.trim_end().trim_end_matches("2>&1").trim_end()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrapping_goes_and_the_command_stays() {
        for (recorded, typed) in [
            ("cd /a/b && cargo test 2>&1 | tail -20", "cargo test"),
            (
                "go test ./... 2>&1 | grep -E \"ok | FAIL\" | head",
                "go test ./...",
            ),
            ("echo 'a | head' | sort", "echo 'a | head' | sort"),
            (
                "make | tee log && make install",
                "make | tee log && make install",
            ),
        ] {
            assert_eq!(bare_command(recorded), typed);
        }
        assert!(
            is_git_commit("git add -A && git -C x commit -m y")
                && !is_git_commit("git log | grep a b c d commit")
        );
    }
}
