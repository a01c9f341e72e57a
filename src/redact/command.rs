//! Finds passwords among the arguments of the commands in `command_table`.

use std::ops::Range;

use super::bytes::{
    LOOKAHEAD, byte_at, contains, is_one_of, is_quote, is_word_byte, run_end, run_start,
    skip_blanks, word_before,
};
use super::command_table::{Command, PasswordArgument};
use super::escape::{decode_escapes, leading_escape};
use super::literal::{ValueSyntax, is_wide_punctuation};
use super::matches::SecretMatch;
use super::name::SecretName;
use super::value::is_placeholder;

/// How much of a command is read after the program's name.
const MAX_COMMAND_LEN: usize = 2048;
const MAX_ARGUMENTS: usize = 48;

/// The arguments of these programs are files, packages and services, and never another command.
const NAME_TAKING_PROGRAMS: &str = "ls cd cp mv rm mkdir chown chgrp chmod du tar rsync scp grep \
    rg ps pgrep lsof journalctl systemctl service apt apt-get brew yum dnf cargo git useradd";
/// A command can follow these options, whereas any other option takes the next word as its value.
const OPTIONS_BEFORE_COMMAND: &str = "- -- --rm -it -ti -i -t -c -lc -e -s -exec --entrypoint";
/// These tests and actions of `find` look like `-p` with a password.
const FIND_PRIMARIES: &str = "-print -print0 -printf -path -perm -prune";
/// One of these words shows that the command has ended and a sentence goes on.
const PROSE_WORDS: &str = "the an and or to is are was with for that which then will it its your \
    but if when because flag option";

/// The words after a program's name.
#[derive(Default)]
struct Arguments {
    /// Each word, without the quotes around it.
    words: Vec<Range<usize>>,
    /// The command is part of a sentence, so its last words may be prose.
    is_in_prose: bool,
}

/// Returns whether the program's name at `name` is a word of its own, and is followed by what
/// `command` needs. The text may still be escaped.
pub fn may_be_invoked(text: &[u8], name: Range<usize>, command: &Command) -> bool {
    let name_end = end_of_name(text, &name);
    let rest = &text[name_end..text.len().min(name_end + LOOKAHEAD / 2)];
    let is_piped = matches!(command.arguments, [PasswordArgument::Piped(_)]);
    let has_arguments = matches!(rest, [b' ' | b'\t' | b'\\' | b'"' | b'\'', ..]);
    let has_subcommand = if command.subcommands.starts_with('-') {
        contains(rest, " -")
    } else {
        command
            .subcommands
            .split(' ')
            .any(|word| contains(rest, word))
    };
    let is_file_extension = text[..name.start].ends_with(b".");
    (has_arguments || is_piped) && has_subcommand && !is_file_extension
}

fn end_of_name(text: &[u8], name: &Range<usize>) -> usize {
    match text[name.end - 1..] {
        [b' ', ..] => name.end - 1,
        [_, b'.', b'e', b'x', b'e', ..] => name.end + ".exe".len(),
        _ => name.end,
    }
}

/// Returns the passwords in the command whose program is named at `name`.
pub fn find_password_arguments(
    text: &[u8],
    name: Range<usize>,
    command: &Command,
) -> Vec<SecretMatch> {
    let name_end = end_of_name(text, &name);
    if !is_program(text, name.start) || is_word_byte(byte_at(text, name_end)) {
        return Vec::new();
    }
    let arguments = Arguments::parse(text, name_end);
    let mut words = &arguments.words[..];
    if &text[name.clone()] == b"sshpass" {
        // The other options belong to the command that sshpass runs.
        let is_own =
            |word: &&Range<usize>| !is_one_of(&text[(*word).clone()], "ssh scp sftp rsync");
        words = &words[..words.iter().take(4).take_while(is_own).count()];
    }
    let Some(words) = after_subcommand(text, words, command.subcommands) else {
        return Vec::new();
    };
    let syntax = if arguments.is_in_prose {
        ValueSyntax::Prose
    } else {
        ValueSyntax::Shell
    };
    let mut found = Vec::new();
    for argument in command.arguments {
        for value in password_ranges(text, name.start, words, argument) {
            found.extend(judge_password(text, value, argument, syntax));
        }
    }
    found
}

fn judge_password(
    text: &[u8],
    value: Range<usize>,
    argument: &PasswordArgument,
    syntax: ValueSyntax,
) -> Option<SecretMatch> {
    let value = without_quotes(text, value);
    let content = &text[value.clone()];
    let is_port_mapping = content.contains(&b':')
        && content
            .iter()
            .all(|b| b.is_ascii_digit() || b":.-/tcpud".contains(b));
    // A value with an escape in it is left to the scan of the decoded text.
    let is_escaped = content.starts_with(b"\\") && decode_escapes(content).is_some();
    if is_port_mapping || is_escaped {
        return None;
    }
    if let PasswordArgument::AfterUser(..) = argument {
        // Here the syntax leaves no doubt, so any value counts.
        let is_password = !content.starts_with(b"//") && !is_placeholder(content);
        return is_password.then(|| SecretMatch::from_context(value, "password"));
    }
    SecretName::UNNAMED_PASSWORD.find_in(text, value, syntax)
}

/// Returns whether the word at `start` is run, and is not a folder or another command's argument.
fn is_program(text: &[u8], start: usize) -> bool {
    let word_start = run_start(text, start, LOOKAHEAD, |b| {
        is_word_byte(b) || b"./\\~".contains(&b)
    });
    let folder = &text[word_start..start];
    let is_in_program_folder = match folder {
        [] | [.., b'\\'] | [b'.', b'/'] | [b'-' | b'+'] => true,
        _ => folder.ends_with(b"bin/"),
    };
    let previous = &text[word_before(text, word_start)];
    let is_option_value = previous.starts_with(b"-")
        && !previous
            .iter()
            .any(|b| b.is_ascii_digit() || b"=\"'".contains(b))
        && !is_one_of(previous, OPTIONS_BEFORE_COMMAND)
        && !previous.starts_with(b"-p");
    let pipeline_start = run_start(text, word_start, LOOKAHEAD, |b| !b"\n|;&(\"'`".contains(&b));
    let mut earlier_words = text[pipeline_start..word_start]
        .split(|&b| b == b' ')
        .filter(|word| !word.is_empty() && !is_one_of(word, "sudo $ #"));
    let is_operand = earlier_words
        .next()
        .is_some_and(|program| is_one_of(program, NAME_TAKING_PROGRAMS));
    is_in_program_folder
        && !is_option_value
        && !is_operand
        && !is_one_of(previous, "ssh find logs patch")
}

/// Returns the words that follow one of `subcommands`. A subcommand that is a group of flags, such
/// as `-nb`, matches those flags in any order and place.
fn after_subcommand<'a>(
    text: &[u8],
    words: &'a [Range<usize>],
    subcommands: &str,
) -> Option<&'a [Range<usize>]> {
    let has_flag = |flag: &u8| {
        let mut options = words.iter().map(|word| &text[word.clone()]);
        options.any(|word| matches!(word, [b'-', flags @ ..] if flags.contains(flag)))
    };
    match subcommands.as_bytes() {
        [] => Some(words),
        [b'-', flags @ ..] if flags[0] != b'-' => flags.iter().all(has_flag).then_some(words),
        _ => {
            let is_subcommand = |word: &Range<usize>| is_listed(&text[word.clone()], subcommands);
            Some(&words[words.iter().position(is_subcommand)? + 1..])
        }
    }
}

/// Returns whether `word` is in the space-separated `list`. Letter case matters for options.
fn is_listed(word: &[u8], list: &str) -> bool {
    list.as_bytes()
        .split(|&b| b == b' ')
        .any(|entry| entry == word)
}

/// Returns the places in a command where `argument` says that a password is.
fn password_ranges(
    text: &[u8],
    program_start: usize,
    words: &[Range<usize>],
    argument: &PasswordArgument,
) -> Vec<Range<usize>> {
    let option_values = |options| {
        let mut values = separate_values(text, words, options);
        values.extend(joined_values(text, words, options));
        values
    };
    match *argument {
        PasswordArgument::Joined(options) => joined_values(text, words, options),
        PasswordArgument::Separate(options) => separate_values(text, words, options),
        PasswordArgument::Getopt(options) => option_values(options),
        PasswordArgument::AfterUser(options, separator) => {
            let logins = match options {
                "" => words
                    .iter()
                    .filter_map(|word| database_login(text, word))
                    .take(1)
                    .collect(),
                _ => option_values(options),
            };
            let password = |login| after_byte(text, without_quotes(text, login), separator);
            logins.into_iter().filter_map(password).collect()
        }
        PasswordArgument::Positional(index) => {
            // A short number is the value of an option, such as the cost in `htpasswd -C 10`.
            let is_operand = |word: &&Range<usize>| {
                let word = &text[(*word).clone()];
                let is_short_number = matches!(word, [b'0'..=b'9'] | [b'0'..=b'9', b'0'..=b'9']);
                !word.starts_with(b"-") && !is_short_number
            };
            Vec::from_iter(words.iter().filter(is_operand).nth(index).cloned())
        }
        PasswordArgument::Piped(options) => {
            let reads_input = options.is_empty()
                || words
                    .iter()
                    .any(|word| is_listed(&text[word.clone()], options));
            Vec::from_iter(echoed_word(text, program_start).filter(|_| reads_input))
        }
    }
}

fn joined_values(text: &[u8], words: &[Range<usize>], options: &str) -> Vec<Range<usize>> {
    let joined_value = |word: &Range<usize>| {
        let content = &text[word.clone()];
        let option = options
            .split(' ')
            .find(|option| !option.starts_with("--") && content.starts_with(option.as_bytes()))?;
        let start = word.start + option.len();
        let is_value =
            start < word.end && text[start] != b'=' && !is_listed(content, FIND_PRIMARIES);
        is_value.then_some(start..word.end)
    };
    words.iter().filter_map(joined_value).collect()
}

fn separate_values(text: &[u8], words: &[Range<usize>], options: &str) -> Vec<Range<usize>> {
    // These options are commonly the last of a group, as in `curl -su` and `zip -rP`.
    let ends_group = |word: &[u8]| match word {
        [b'-', flags @ .., last @ (b'u' | b'P')] => {
            flags.len() <= 4
                && flags.iter().all(|flag| b"sSfLkvirqeo9".contains(flag))
                && is_listed(&[b'-', *last], options)
        }
        _ => false,
    };
    let separate_value = |(index, word): (usize, &Range<usize>)| {
        let content = &text[word.clone()];
        if let Some(value) = after_byte(text, word.clone(), b'=') {
            return is_listed(&text[word.start..value.start - 1], options).then_some(value);
        }
        let next = words.get(index + 1)?;
        let is_value = !text[next.clone()].starts_with(b"-");
        (is_value && (is_listed(content, options) || ends_group(content))).then(|| next.clone())
    };
    words
        .iter()
        .enumerate()
        .filter_map(separate_value)
        .collect()
}

/// Returns the `user/password` of a word that may go on with `@database`.
fn database_login(text: &[u8], word: &Range<usize>) -> Option<Range<usize>> {
    let content = &text[word.clone()];
    let login_len = memchr::memrchr(b'@', content).unwrap_or(content.len());
    let login = &content[..login_len];
    let user = login.strip_prefix(b"userid=").unwrap_or(login);
    let user_len = run_end(user, 0, usize::MAX, is_word_byte);
    (user_len > 0 && byte_at(user, user_len) == b'/').then_some(word.start..word.start + login_len)
}

/// Returns the argument of an `echo` that is piped into the program at `program_start`. Of
/// `user:password`, it returns the password.
fn echoed_word(text: &[u8], program_start: usize) -> Option<Range<usize>> {
    let line_start = run_start(text, program_start, LOOKAHEAD, |b| b != b'\n');
    let pipe = line_start + memchr::memrchr(b'|', &text[line_start..program_start])?;
    let is_next_in_pipe = matches!(text[pipe + 1..program_start].trim_ascii(), b"" | b"sudo");
    let echo_end = ["echo ", "printf "].iter().find_map(|echo| {
        Some(
            line_start
                + memchr::memmem::rfind(&text[line_start..pipe], echo.as_bytes())?
                + echo.len(),
        )
    })?;
    let word = Arguments::parse(text, echo_end - 1).words.pop()?;
    if !is_next_in_pipe || skip_blanks(text, run_end(text, word.end, 1, is_quote)) != pipe {
        return None;
    }
    if text[program_start..].starts_with(b"chpasswd") {
        return after_byte(text, word, b':');
    }
    Some(word)
}

/// Returns the part of `range` after the first `byte` in it.
fn after_byte(text: &[u8], range: Range<usize>, byte: u8) -> Option<Range<usize>> {
    Some(range.start + memchr::memchr(byte, &text[range.clone()])? + 1..range.end)
}

fn without_quotes(text: &[u8], range: Range<usize>) -> Range<usize> {
    match text[range.clone()] {
        [first, .., last] if is_quote(first) && first == last => range.start + 1..range.end - 1,
        _ => range,
    }
}

impl Arguments {
    /// Splits the command that goes on at `start`. It may be written for a shell, or as a list of
    /// strings such as `["mysql", "-u", "root"]`.
    fn parse(text: &[u8], start: usize) -> Self {
        let limit = text.len().min(start + MAX_COMMAND_LEN);
        let is_list = matches!(text[start..], [b'"' | b'\'', b',', ..]);
        // A program's path may be in quotes.
        let mut position = run_end(text, start, 1, is_quote);
        let mut arguments = Self::default();
        while arguments.words.len() < MAX_ARGUMENTS {
            let word_start = if is_list {
                run_end(text, position, 64, |b| b == b',' || b.is_ascii_whitespace())
            } else {
                skip_separators(text, position)
            };
            let is_word =
                word_start > position && (!is_list || is_quote(byte_at(text, word_start)));
            let Some(word_end) = word_end(text, word_start, limit, is_list).filter(|_| is_word)
            else {
                return arguments;
            };
            if is_listed(&text[word_start..word_end], PROSE_WORDS) {
                arguments.is_in_prose = true;
                return arguments;
            }
            arguments
                .words
                .push(without_quotes(text, word_start..word_end));
            position = word_end;
        }
        arguments
    }
}

/// Skips blanks and escaped line breaks.
fn skip_separators(text: &[u8], mut position: usize) -> usize {
    position = skip_blanks(text, position);
    for line_break in ["\\\n", "\\\r\n", "`\n", "`\r\n", "^\r\n"] {
        if text[position..].starts_with(line_break.as_bytes()) {
            return skip_blanks(text, position + line_break.len());
        }
    }
    position
}

/// Returns the end of the shell word at `start`, or `None` if the command has no more words before
/// `limit`.
fn word_end(text: &[u8], start: usize, limit: usize, is_list: bool) -> Option<usize> {
    let mut position = start;
    while position < limit {
        position += match text[position..] {
            [b'#', ..] if position == start => break,
            [b'"' | b'\'', ..] => match closing_quote(&text[..limit], position) {
                Some(close) if is_list => return Some(close + 1),
                Some(close) => close + 1 - position,
                None => break,
            },
            // An escape belongs to the string around the command, and the decoded text is searched
            // as well.
            [b'\\', b'\n' | b'\r' | b'n' | b'"', ..] => break,
            [b'\\', b'u', ..] if leading_escape(&text[position..]).is_some() => break,
            [b'\\', b'\\' | b' ', ..] => 2,
            [b'&', b'&' | b' ' | b'\n', ..] | [..=b' ' | b';' | b'|' | b')' | b'`' | b'>', ..] => {
                break;
            }
            _ if is_wide_punctuation(&text[position..]) => break,
            _ => 1,
        };
    }
    let is_cut_off = position >= limit && limit < text.len();
    (position > start && !is_cut_off).then_some(position)
}

/// Returns the position of the quote that closes the one at `open`, or `None` if that one ends the
/// string that the whole command is in.
fn closing_quote(text: &[u8], open: usize) -> Option<usize> {
    let starts_word = matches!(text[open - 1], b' ' | b',' | b'\t' | b'\n');
    if !starts_word && b" \n,;)]}".contains(&byte_at(text, open + 1)) {
        return None;
    }
    let mut position = open + 1;
    while *text.get(position)? != text[open] {
        position += if text[position] == b'\\' { 2 } else { 1 };
    }
    let is_one_line = !text[open..position].contains(&b'\n');
    (is_one_line || starts_word).then_some(position)
}
