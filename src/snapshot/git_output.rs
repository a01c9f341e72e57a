//! Finds a repository's remote and commits in the output of the git commands that an agent ran.
//!
//! Agents often look into other repositories, so only a command that certainly ran in the
//! session's first directory counts.

use serde::{Deserialize, Serialize};

use crate::agents::hash_id;
use crate::model::{GitClues, Message, Role, ToolClass};
use crate::project::normalise_remote_url;

/// Only this many lines of an output are read, and this many calls wait for their outputs.
const MAX_OUTPUT_LINES: usize = 200;
const MAX_OPEN_CALLS: usize = 16;

/// Pairs git commands with their outputs. It is part of a checkpoint.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct GitOutputReader {
    /// The agent's shell may be outside the session's first directory.
    pub is_elsewhere: bool,
    open_calls: Vec<GitCall>,
}

/// A shell command that runs git, and what its output can show.
#[derive(Clone, Default, Serialize, Deserialize)]
struct GitCall {
    id_hash: u64,
    prints_origin: bool,
    /// The command also talks to another remote, so a printed address may not be that of `origin`.
    prints_other_remote: bool,
    prints_log: bool,
    makes_commit: bool,
}

impl GitOutputReader {
    /// Returns the clues in a message. `directory` is the session's first directory.
    pub fn read(&mut self, message: &Message, directory: &str) -> Option<GitClues> {
        let id_hash = hash_id(message.call_id.as_deref()?);
        if message.role == Role::ToolOutput {
            let index = self
                .open_calls
                .iter()
                .position(|call| call.id_hash == id_hash)?;
            let call = self.open_calls.remove(index);
            return (!self.is_elsewhere).then(|| call.read_output(&message.text));
        }
        if message.class == Some(ToolClass::Command) && !self.is_elsewhere {
            let call = self.read_command(&message.text, directory)?;
            let target = message.working_directory();
            if target.is_none_or(|target| is_same_directory(target, directory)) {
                self.open_calls.truncate(MAX_OPEN_CALLS);
                self.open_calls.insert(0, GitCall { id_hash, ..call });
            }
        }
        None
    }

    /// Returns what a command's output can show, or `None` if that is nothing of this repository.
    fn read_command(&mut self, command: &str, directory: &str) -> Option<GitCall> {
        if !["git ", "cd", "pushd "]
            .iter()
            .any(|word| command.contains(word))
        {
            return None;
        }
        let mut call = GitCall::default();
        let mut uses_other_repository = command.contains("GIT_DIR");
        for step in command.split(['&', ';', '|', '\n', '(', ')']) {
            let step = step
                .trim()
                .trim_start_matches("do ")
                .trim_start_matches("then ");
            match step.split_once(' ').unwrap_or((step, "")) {
                ("cd" | "pushd", target) if !is_same_directory(target, directory) => {
                    self.is_elsewhere = true;
                    return None;
                }
                ("git", arguments) => uses_other_repository |= !call.add_step(arguments, directory),
                _ => {}
            }
        }
        let shows_something = call.prints_origin || call.prints_log || call.makes_commit;
        (shows_something && !uses_other_repository).then_some(call)
    }
}

impl GitCall {
    /// Notes what one git command prints. It returns false if that concerns another repository.
    fn add_step(&mut self, arguments: &str, directory: &str) -> bool {
        let words: Vec<&str> = arguments.split_whitespace().collect();
        let mut words = &words[..];
        loop {
            words = match words {
                ["-C", target, rest @ ..] if is_same_directory(target, directory) => rest,
                ["-c", _, rest @ ..] | ["--no-pager", rest @ ..] => rest,
                _ => break,
            };
        }
        match words {
            ["push" | "fetch" | "pull", rest @ ..] => {
                let mut names = rest
                    .iter()
                    .filter(|word| !word.starts_with('-') && !word.contains('>'));
                let is_origin =
                    names.next().is_none_or(|name| *name == "origin") && !rest.contains(&"--all");
                self.prints_origin |= is_origin;
                self.prints_other_remote |= !is_origin;
            }
            ["remote", "-v" | "--verbose", ..]
            | ["remote", "get-url", "origin", ..]
            | ["config", "--get", "remote.origin.url", ..] => self.prints_origin = true,
            ["remote", "get-url", ..] => self.prints_other_remote = true,
            ["log" | "show", ..] => self.prints_log = true,
            ["commit", ..] => self.makes_commit = true,
            ["clone" | "submodule" | "subtree", ..] => return false,
            [option, ..] if option.starts_with('-') => return false,
            _ => {}
        }
        true
    }

    fn read_output(&self, output: &str) -> GitClues {
        let mut clues = GitClues::default();
        let lines = output.lines().take(MAX_OUTPUT_LINES);
        for line in lines.take_while(|line| !line.starts_with("Fetching submodule")) {
            if self.prints_origin && !self.prints_other_remote {
                clues.printed_remotes.extend(printed_remote(line));
            }
            if self.prints_log {
                let rest = line
                    .trim_start_matches(['*', ' ', '|'])
                    .trim_start_matches("commit ");
                clues
                    .printed_commits
                    .extend(rest.split(' ').next().and_then(short_commit_id));
            }
            if self.makes_commit {
                clues.made_commits.extend(made_commit(line));
            }
        }
        clues
    }
}

fn is_same_directory(target: &str, directory: &str) -> bool {
    let target = target
        .trim()
        .trim_matches(['"', '\''])
        .trim_end_matches('/');
    target == "." || target == directory.trim_end_matches('/')
}

/// Reads the address in a line of `git push`, `git fetch` or `git remote`.
fn printed_remote(line: &str) -> Option<String> {
    let url = match line.split_whitespace().take(4).collect::<Vec<_>>()[..] {
        ["To" | "From", url] | ["origin", url, "(fetch)"] => url,
        [url] if url.starts_with("git@") || url.ends_with(".git") => url,
        _ => return None,
    };
    url.contains(':').then(|| normalise_remote_url(url))?
}

/// Reads the id in the line `[main 1a2b3c4] Subject`.
fn made_commit(line: &str) -> Option<String> {
    let (summary, _) = line.strip_prefix('[')?.split_once("] ")?;
    short_commit_id(summary.rsplit_once(' ')?.1)
}

fn short_commit_id(word: &str) -> Option<String> {
    // A word of only digits is more often a date or a count.
    let is_id =
        word.bytes().all(|byte| byte.is_ascii_hexdigit()) && word.contains(char::is_alphabetic);
    Some(
        word.get(..GitClues::SHORT_ID_DIGITS)
            .filter(|_| is_id)?
            .to_owned(),
    )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn clues_of(command: &str, output: &str) -> Option<GitClues> {
        let message = |role, text| Message {
            class: Some(ToolClass::Command),
            call_id: Some("1".to_owned()),
            ..Message::new(role, text, None)
        };
        let mut reader = GitOutputReader::default();
        reader.read(&message(Role::ToolCall, command), "/shop");
        reader.read(&message(Role::ToolOutput, output), "/shop")
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn only_a_command_in_the_sessions_directory_gives_clues(
            noise in "([\\[\\]a-f0-9é:/@ ]{0,20}\n){0,5}",
        ) {
            let output = format!("{noise}To https://sam:pw@git.example/acme/shop.git\n");
            let clues = clues_of("git commit -m x; git log; git -C /shop push", &output).unwrap();
            prop_assert!(clues.printed_remotes.contains("git.example/acme/shop"));
            prop_assert_eq!(clues_of("(cd ../blog && git push)", &output), None);
        }
    }
}
