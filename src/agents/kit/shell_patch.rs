//! Finds the patches that a shell command gives to `apply_patch`, `git apply` or `patch`. Models edit
//! files this way in any agent that offers them a shell.

use std::collections::HashMap;

use super::diff_command::DiffCommand;
use super::patch;
use crate::model::FileChange;

/// The names under which the program is run.
const PROGRAM_NAMES: [&str; 2] = ["apply_patch", "applypatch"];
const PATCH_START: &str = "*** Begin Patch";
/// Every unified diff contains this.
const DIFF_HEADER: &str = "\n+++ ";
const PATCH_END: &str = "\n*** End Patch";

/// Returns the changes of a command that is given as words, such as `["apply_patch", patch]`.
/// `directory` is where it ran, and is empty for the session's own directory.
pub fn changes_in_words(words: &[&str], directory: &str) -> Vec<FileChange> {
    match words {
        [program, patch_text] if PROGRAM_NAMES.contains(program) => {
            changes_in_patch(patch_text, directory)
        }
        _ => Vec::new(),
    }
}

/// Returns the changes of every patch that a script applies. A patch that the script only prints
/// or writes to a file is left out.
pub fn changes_in_script(script: &str, directory: &str) -> Vec<FileChange> {
    if !script.contains(PATCH_START) && !script.contains(DIFF_HEADER) {
        return Vec::new();
    }
    let mut reader = ScriptReader {
        rest: script,
        directory: directory.to_owned(),
        ..ScriptReader::default()
    };
    while !reader.rest.is_empty() {
        reader.read_line();
    }
    reader.changes
}

/// Follows a script for a POSIX shell or for PowerShell, line by line.
#[derive(Default)]
struct ScriptReader<'a> {
    /// The lines that have not been read yet.
    rest: &'a str,
    directory: String,
    /// The heredoc or here-string of the current line, until a command takes it.
    input: Option<String>,
    /// The texts that the script has put in a file or a variable, by its name.
    saved_texts: HashMap<String, String>,
    changes: Vec<FileChange>,
}

impl ScriptReader<'_> {
    fn read_line(&mut self) {
        let from_line_start = self.rest;
        let line = take_line(&mut self.rest);
        if let Some((before, terminator)) = here_string_start(line) {
            let (body, after) = self.rest.split_once(terminator).unwrap_or((self.rest, ""));
            (self.input, self.rest) = (Some(body.to_owned()), after);
            let line = format!("{before} {}", take_line(&mut self.rest));
            self.read_commands(&line, &line);
        } else {
            self.input = heredoc_delimiter(line).map(|end| take_heredoc(&mut self.rest, end));
            self.read_commands(line, from_line_start);
        }
    }

    /// Reads the commands of a line. `from_line_start` goes on past it, as a quoted argument may.
    fn read_commands(&mut self, line: &str, from_line_start: &str) {
        let mut command_end = 0;
        for command in line.split_inclusive(['&', ';', '|']) {
            command_end += command.len();
            let command = command.trim_start_matches([' ', '\t', '(', '{']);
            let (program, arguments) =
                command.split_at(command.find([' ', '<', '\r']).unwrap_or(command.len()));
            let words = shlex::Shlex::new(command.trim_end_matches(['&', ';', '|', ')', '\r']));
            let words = Vec::from_iter(words);
            let words = Vec::from_iter(words.iter().map(String::as_str));
            if program == "cd" || program.eq_ignore_ascii_case("Set-Location") {
                self.directory = directory_after_cd(&self.directory, arguments);
            } else if PROGRAM_NAMES.contains(&program) {
                let from_arguments = &from_line_start[command_end - arguments.len()..];
                let input = self.input.take().or_else(|| self.saved_text(&words));
                let text = input.unwrap_or_else(|| take_argument(from_arguments, &mut self.rest));
                let changes = changes_in_patch(&text, &self.directory);
                return self.changes.extend(changes);
            } else if let Some(command) = DiffCommand::parse(&words) {
                self.apply_diff(&command);
            } else if let Some(name) = saved_name(&words)
                && let Some(text) = self.input.take()
            {
                self.saved_texts.insert(name.to_owned(), text);
            } else if command.ends_with('|') && self.input.is_none() {
                self.input = self.saved_text(&words);
            }
        }
    }

    /// Returns the text of the first file or variable that one of the words names.
    fn saved_text(&self, words: &[&str]) -> Option<String> {
        let mut names = words.iter().map(|word| word.trim_start_matches('<'));
        names.find_map(|name| self.saved_texts.get(name).cloned())
    }

    fn apply_diff(&mut self, command: &DiffCommand) {
        let diff = match &command.diff_file {
            Some(name) => self.saved_texts.remove(name),
            None => self.input.take(),
        };
        let directory = join_path(&self.directory, &command.directory);
        let changes = command.changes(&diff.unwrap_or_default());
        self.changes.extend(resolve_paths(changes, &directory));
    }
}

/// Returns the file or the PowerShell variable in which a command saves its input.
fn saved_name<'a>(words: &[&'a str]) -> Option<&'a str> {
    match *words {
        [name, "=", ..] if name.starts_with('$') => Some(name),
        [assignment] if assignment.starts_with('$') => assignment.strip_suffix('='),
        ["cat", ..] => {
            let position = words.iter().position(|word| word.starts_with('>'))?;
            let mut names = words[position..].iter().map(|w| w.trim_start_matches('>'));
            names.find(|name| !name.is_empty())
        }
        _ => None,
    }
}

/// If a line opens a PowerShell here-string, returns what precedes it and what will end it.
fn here_string_start(line: &str) -> Option<(&str, &'static str)> {
    let line = line.trim_end();
    let literal = line.strip_suffix("@'").map(|before| (before, "\n'@"));
    let (before, terminator) = literal.or_else(|| Some((line.strip_suffix("@\"")?, "\n\"@")))?;
    (before.is_empty() || before.ends_with([' ', '=', '('])).then_some((before, terminator))
}

/// Parses a patch, and resolves its paths against `directory`.
fn changes_in_patch(text: &str, directory: &str) -> Vec<FileChange> {
    let Some((_, body)) = text.split_once(PATCH_START) else {
        return Vec::new();
    };
    let body = body.split_once(PATCH_END).map_or(body, |(body, _)| body);
    resolve_paths(patch::parse_apply_patch(body), directory)
}

fn resolve_paths(mut changes: Vec<FileChange>, directory: &str) -> Vec<FileChange> {
    for change in &mut changes {
        change.path = join_path(directory, &change.path);
    }
    changes
}

/// Removes the first line from `text`, and returns it without its newline.
fn take_line<'a>(text: &mut &'a str) -> &'a str {
    let (line, rest) = text.split_once('\n').unwrap_or((*text, ""));
    *text = rest;
    line
}

/// Returns the word that ends the heredoc which this line opens.
fn heredoc_delimiter(line: &str) -> Option<&str> {
    let (_, rest) = line.split_once("<<")?;
    let rest = rest.trim_start_matches(['-', ' ', '\'', '"', '\\']);
    let is_word_character = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
    let word = rest.split(|c| !is_word_character(c)).next()?;
    (!word.is_empty()).then_some(word)
}

/// Removes a heredoc and its last line from `text`, and returns its body.
fn take_heredoc(text: &mut &str, delimiter: &str) -> String {
    let mut body = String::new();
    while !text.is_empty() {
        // No line of a patch starts with a tab, so any there are the indentation that `<<-` allows.
        let line = take_line(text).trim_start_matches('\t');
        if line.trim_end() == delimiter {
            break;
        }
        body.extend([line, "\n"]);
    }
    body
}

/// Returns the first word of `arguments`, and removes from `next_lines` the lines that it spans.
fn take_argument(arguments: &str, next_lines: &mut &str) -> String {
    let arguments = arguments.trim_start_matches([' ', '<']);
    let word = shlex::Shlex::new(arguments).next().unwrap_or_default();
    for _ in word.matches('\n') {
        take_line(next_lines);
    }
    word
}

/// Returns the directory after a `cd`. A target that only the shell could expand is ignored.
fn directory_after_cd(directory: &str, arguments: &str) -> String {
    let arguments = arguments.trim_end_matches(['&', ';', '|', '\r']);
    match shlex::Shlex::new(arguments).find(|word| !word.starts_with('-')) {
        Some(target) if !target.starts_with('~') && !target.contains(['$', '`']) => {
            join_path(directory, &target)
        }
        _ => directory.to_owned(),
    }
}

/// Joins two paths as text, since they may come from another operating system.
fn join_path(directory: &str, path: &str) -> String {
    let is_absolute = path.starts_with(['/', '\\']) || path.get(1..2) == Some(":");
    if is_absolute {
        return path.to_owned();
    }
    let mut parts = Vec::from_iter(directory.split_terminator('/').filter(|part| *part != "."));
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| !matches!(*last, "" | "..")) => {
                parts.pop();
            }
            _ => parts.push(part),
        }
    }
    parts.join("/")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn a_new_files_text_survives_either_way_of_quoting(lines in prop::collection::vec("[a折 '\"<&;|$]{0,6}", 1..5)) {
            let added = String::from_iter(lines.iter().map(|line| format!("+{line}\n")));
            let new = String::from_iter(lines.iter().map(|line| format!("{line}\n")));
            let patch = format!("*** Begin Patch\n*** Add File: f\n{added}*** End Patch");
            let quoted = shlex::try_quote(&patch).unwrap();
            for script in [format!("cd d && apply_patch <<'EOF'\n{patch}\nEOF"), format!("cd d; apply_patch {quoted}")] {
                let change = FileChange { path: "d/f".into(), old: None, new: new.clone() };
                prop_assert_eq!(changes_in_script(&script, ""), [change]);
            }
        }
    }
}
