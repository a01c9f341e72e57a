//! Interprets the options of `git apply` and `patch`, the commands that apply a unified diff.

use super::patch;
use crate::model::FileChange;

/// With one of these options, a command changes no file in the working tree.
const READ_ONLY_OPTIONS: &[&str] = &[
    "--cached",
    "--check",
    "--dry-run",
    "--numstat",
    "--stat",
    "--summary",
];

/// A call of `git apply` or `patch` that changes files.
#[derive(Default)]
pub struct DiffCommand {
    /// The directory that an option makes the paths relative to, or an empty string.
    pub directory: String,
    /// The file that holds the diff, unless that comes through a pipe or a heredoc.
    pub diff_file: Option<String>,
    /// The file that `patch` was told to change, whatever the diff names.
    target_file: Option<String>,
    /// How many folders are removed from the start of each path. `None` removes them all.
    stripped_folders: Option<usize>,
    is_reversed: bool,
}

impl DiffCommand {
    /// Returns `None` for any other command, and for one that only checks the diff.
    pub fn parse(words: &[&str]) -> Option<Self> {
        let (is_git, directory, arguments) = match words {
            ["git", "apply", arguments @ ..] => (true, "", arguments),
            ["git", "-C", directory, "apply", arguments @ ..] => (true, *directory, arguments),
            ["patch", arguments @ ..] => (false, "", arguments),
            _ => return None,
        };
        let is_read_only = arguments
            .iter()
            .any(|word| READ_ONLY_OPTIONS.contains(word));
        if is_read_only && !arguments.contains(&"--apply") {
            return None;
        }
        let mut command = Self {
            directory: directory.to_owned(),
            stripped_folders: is_git.then_some(1),
            ..Self::default()
        };
        command.read_arguments(arguments, is_git);
        Some(command)
    }

    fn read_arguments(&mut self, arguments: &[&str], is_git: bool) {
        let mut words = arguments.iter().copied();
        while let Some(word) = words.next() {
            let (option, attached) = split_option(word);
            let mut value = || attached.or_else(|| words.next()).unwrap_or_default();
            match option {
                "-p" | "--strip" => self.stripped_folders = value().parse().ok(),
                "-d" | "--directory" => value().clone_into(&mut self.directory),
                "-i" | "--input" | "<" => self.diff_file = Some(value().to_owned()),
                "-R" | "--reverse" => self.is_reversed = true,
                // The values of these are not files to read or to change.
                "<<" | ">" | ">>" | "2>" | "-F" | "-r" | "--fuzz" | "--whitespace" => {
                    value();
                }
                _ if word.starts_with('-') => {}
                _ if is_git || self.target_file.is_some() => self.diff_file = Some(word.to_owned()),
                _ => self.target_file = Some(word.to_owned()),
            }
        }
    }

    /// Returns the changes that the command makes with this diff, relative to [`Self::directory`].
    pub fn changes(&self, diff: &str) -> Vec<FileChange> {
        let mut changes = patch::parse_multi_file_diff(diff);
        for change in &mut changes {
            change.path = self.changed_path(&change.path).to_owned();
            if self.is_reversed {
                let old = change.old.take().unwrap_or_default();
                change.old = Some(std::mem::replace(&mut change.new, old));
            }
        }
        changes
    }

    fn changed_path<'a>(&'a self, path: &'a str) -> &'a str {
        let stripped = match self.stripped_folders {
            Some(count) => path.splitn(count.saturating_add(1), '/').last(),
            None => path.rsplit('/').next(),
        };
        self.target_file.as_deref().or(stripped).unwrap_or(path)
    }
}

/// Splits a word such as `-p1`, `-Np1`, `--strip=1` or `<fix.diff` into the option and its value.
fn split_option(word: &str) -> (&str, Option<&str>) {
    let with_value = |(option, value)| (option, Some(value).filter(|v: &&str| !v.is_empty()));
    if word.starts_with("--") {
        return word.split_once('=').map_or((word, None), with_value);
    }
    let strip_count = word.strip_prefix('-').and_then(|flags| {
        let flags = flags.trim_start_matches(['N', 'f', 'l', 's', 't', 'u']);
        Some(("-p", flags.strip_prefix('p')?))
    });
    let mut options = ["<<", "<", ">>", ">", "2>", "-d", "-i", "-F"].into_iter();
    let other = || options.find_map(|option| Some((option, word.strip_prefix(option)?)));
    strip_count.or_else(other).map_or((word, None), with_value)
}
