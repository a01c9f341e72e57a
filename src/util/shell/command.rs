//! Classifies shell commands, and strips what agents habitually wrap around them.

/// These commands only display files or state, so their success is not worth reporting.
const INSPECTION_COMMANDS: &[&str] = &[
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

/// Agents pipe output through these to shorten it for the model, which also hides the exit code.
const OUTPUT_FILTERS: &[&str] = &["head", "tail", "grep", "tee", "cat", "less"];

/// `commit` must be among this many words from `git` on, which leaves room for git's own options.
const MAX_WORDS_TO_SUBCOMMAND: usize = 6;
/// Only this many pipes are examined, which bounds the work on a long script.
const MAX_PIPES: usize = 8;
const PIPE: &str = " | ";

/// Returns whether `step` starts with one of `commands`, as whole words.
fn starts_with_any(step: &str, commands: &[&str]) -> bool {
    commands.iter().any(|command| {
        step.strip_prefix(command)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with(' '))
    })
}

/// Returns whether every `&&` step of a command only displays something, as `ls` does.
pub fn is_inspection(command: &str) -> bool {
    command
        .split("&&")
        .all(|step| starts_with_any(step.trim(), INSPECTION_COMMANDS))
}

/// Returns whether a stage of a pipeline only shortens or copies its input, as `tail` does.
pub fn is_output_filter(stage: &str) -> bool {
    starts_with_any(stage, OUTPUT_FILTERS)
}

/// Returns whether any step of a command runs `git commit`.
pub fn is_git_commit(command: &str) -> bool {
    command.split(['&', ';', '\n']).any(|step| {
        step.split_whitespace()
            .skip_while(|word| *word != "git")
            .take(MAX_WORDS_TO_SUBCOMMAND)
            .any(|word| word == "commit")
    })
}

/// Returns the command as a person would type it: without a leading `cd dir &&` or a trailing
/// `2>&1 | tail`.
pub fn bare_command(command: &str) -> &str {
    let command = strip_output_filters(strip_leading_cd(command.trim()));
    command.trim_end().trim_end_matches("2>&1").trim_end()
}

fn strip_leading_cd(mut command: &str) -> &str {
    while let Some((first_step, rest)) = command.split_once("&&")
        && starts_with_any(first_step.trim(), &["cd"])
        && !first_step.contains([';', '\n'])
    {
        command = rest.trim_start();
    }
    command
}

/// Cuts the command at the first unquoted pipe into an output filter, unless more steps follow.
fn strip_output_filters(command: &str) -> &str {
    for (offset, _) in command.match_indices(PIPE).take(MAX_PIPES) {
        let before = &command[..offset];
        let after = &command[offset + PIPE.len()..];
        if has_balanced_quotes(before)
            && starts_with_any(after, OUTPUT_FILTERS)
            && !after.contains(['\n', ';'])
            && !after.contains("&&")
        {
            return before;
        }
    }
    command
}

fn has_balanced_quotes(text: &str) -> bool {
    ['"', '\'']
        .iter()
        .all(|quote| text.matches(*quote).count().is_multiple_of(2))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bare_command_strips_cd_and_output_filters() {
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
