//! Finds secrets in statements that put only a space between a name and its value: SQL, `.netrc`,
//! a Dockerfile's `ENV`, `setenv` and `config set`.

use std::ops::Range;

use super::bytes::{
    LOOKAHEAD, byte_at, contains, contains_word, is_one_of, is_quote, run_end, skip_blanks,
    word_at, word_before,
};
use super::literal::{ValueSyntax, is_first_on_line, quoted_value, unquoted_value_end};
use super::matches::SecretMatch;
use super::name::SecretName;

/// These commands take a name and then its value.
const SETTER_COMMANDS: &str = "setenv setx env:set config:set #define";
/// `set` does so after one of these words. By itself, it is more often prose.
const WORDS_BEFORE_SET: &str = "config configure conf secret secrets user-secrets env variables \
    npm pnpm yarn";
/// These settings of Redis and OpenLDAP start a line and take a password.
const PASSWORD_DIRECTIVES: &str = "requirepass masterauth bindpw rootpw";

const MAX_OPTIONS_BEFORE_NAME: usize = 3;
const MAX_NETRC_FIELDS: usize = 4;

/// Finds the secret in the statement that `name` is part of.
pub fn find_secret_in_statement(text: &[u8], name: &SecretName) -> Option<SecretMatch> {
    find_sql_password(text, name).or_else(|| find_spaced_value(text, name))
}

/// Finds the value in `ENV NAME value` and its like.
fn find_spaced_value(text: &[u8], name: &SecretName) -> Option<SecretMatch> {
    // The whole word may be longer than the name, as in `"Database:Password"`.
    let word = word_before(text, name.range.end);
    let is_quoted = is_quote(text[word.start]) && byte_at(text, word.end) == text[word.start];
    let word_end = word.end + usize::from(is_quoted);
    let mut start = skip_blanks(text, word_end);
    if start == word_end {
        return None;
    }
    if let option @ (b"--body" | b"-b" | b"--value") = word_at(text, start) {
        start = skip_blanks(text, start + option.len());
    }
    let value = argument_at(text, start)?;
    let name_text = &text[name.range.clone()];
    let next = skip_blanks(text, run_end(text, value.end, 1, is_quote));
    let ends_statement = !byte_at(text, next).is_ascii_alphabetic();
    let is_directive =
        is_one_of(name_text, PASSWORD_DIRECTIVES) && is_first_on_line(text, name.range.start);
    let syntax = if matches!(text[start], b'-' | b'=') {
        return None;
    } else if name_text == b"password" && is_in_netrc_entry(text, word.start) {
        ValueSyntax::Shell
    } else if !is_directive && !follows_setter(text, word.start) {
        return None;
    } else if ends_statement && !text[..value.end].ends_with(b".") {
        ValueSyntax::Shell
    } else {
        ValueSyntax::Prose
    };
    name.find_in(text, value, syntax)
}

/// Returns the quoted or unquoted word at `start`.
fn argument_at(text: &[u8], start: usize) -> Option<Range<usize>> {
    if is_quote(byte_at(text, start)) {
        return quoted_value(text, start);
    }
    let end = unquoted_value_end(text, start, LOOKAHEAD, b";");
    (end > start).then_some(start..end)
}

/// Returns whether the word at `start` is the first argument of a command that sets a value.
fn follows_setter(text: &[u8], start: usize) -> bool {
    let mut command = word_before(text, start);
    let mut has_options = false;
    for _ in 0..MAX_OPTIONS_BEFORE_NAME {
        if text[command.clone()].starts_with(b"-") {
            command = word_before(text, command.start);
            has_options = true;
        }
    }
    let previous = last_part(&text[word_before(text, command.start)]);
    let command_name = last_part(&text[command.clone()]);
    match &command_name.to_ascii_lowercase()[..] {
        b"env" | b"arg" => is_first_on_line(text, command.end - command_name.len()),
        b"set" => has_options || is_one_of(previous, WORDS_BEFORE_SET),
        b"config" => has_options || is_one_of(previous, "git composer poetry bundle"),
        other => is_one_of(other, SETTER_COMMANDS),
    }
}

/// Returns a word without the quote, diff mark or line number that is attached to its start.
fn last_part(word: &[u8]) -> &[u8] {
    let is_lead = |b: &u8| is_quote(*b) || !b.is_ascii() || b"+(".contains(b);
    word.rsplit(is_lead).next().unwrap_or(word)
}

/// Returns whether the words before `start` are those of an entry in a `.netrc` file.
fn is_in_netrc_entry(text: &[u8], start: usize) -> bool {
    let before = &text[start.saturating_sub(LOOKAHEAD)..start];
    // Line numbers are left out.
    let mut words = before
        .rsplit(u8::is_ascii_whitespace)
        .map(last_part)
        .filter(|word| {
            word.iter()
                .any(|b| !b.is_ascii_digit() && !b":-|".contains(b))
        });
    let mut has_login = false;
    for _ in 0..MAX_NETRC_FIELDS {
        match (words.next(), words.next()) {
            (Some(b"default"), _) => return has_login,
            (Some(host), Some(b"machine")) => return has_login || host.contains(&b'.'),
            (Some(_), Some(b"login" | b"account")) => has_login = true,
            _ => break,
        }
    }
    false
}

/// Returns whether `position` is in an SQL statement about a user.
fn is_in_user_statement(text: &[u8], position: usize) -> bool {
    let before = &text[position.saturating_sub(LOOKAHEAD)..position];
    let statement = before.rsplit(|&b| b == b';').next().unwrap_or(before);
    let statement = statement.to_ascii_lowercase();
    let words: Vec<_> = statement
        .split(|b| !b.is_ascii_alphabetic())
        .filter(|word| !word.is_empty())
        .collect();
    words.windows(2).any(|pair| {
        (is_one_of(pair[0], "create alter replace") && is_one_of(pair[1], "user role login"))
            || (pair[0] == b"set" && pair[1] == b"password")
    }) || (contains_word(&statement, "grant") && contains_word(&statement, "to"))
}

/// Finds the literal in `PASSWORD '…'` or `PASSWORD('…')`.
fn find_sql_password(text: &[u8], name: &SecretName) -> Option<SecretMatch> {
    let keyword = &text[name.range.clone()];
    let start = run_end(text, name.range.end, 8, |b| b" \t\r\n(".contains(&b));
    if !is_one_of(keyword, "password") || start == name.range.end {
        return None;
    }
    let value = sql_literal(text, start)?;
    (keyword == b"PASSWORD" || is_in_user_statement(text, name.range.end))
        .then(|| name.find_in(text, value, ValueSyntax::Shell))?
}

/// Returns whether the word `IDENTIFIED` at `keyword` may be SQL. The text may still be escaped.
pub fn may_be_identified_by(text: &[u8], keyword: Range<usize>) -> bool {
    let before = text[keyword.start.saturating_sub(LOOKAHEAD)..keyword.start].to_ascii_lowercase();
    text[keyword].iter().all(u8::is_ascii_uppercase)
        || ["user ", "role ", "grant "]
            .iter()
            .any(|word| contains(&before, word))
}

/// Finds the password in `IDENTIFIED BY …` or `IDENTIFIED WITH plugin BY …`. `keyword` is the range
/// of the first word.
pub fn find_identified_by(text: &[u8], keyword: Range<usize>) -> Option<SecretMatch> {
    let next_word = |end: usize| {
        let start = run_end(text, end, 64, |b| b.is_ascii_whitespace());
        start..run_end(text, start, 64, |b| b > b' ')
    };
    let mut link = next_word(keyword.end);
    if is_one_of(&text[link.clone()], "with via") {
        link = next_word(next_word(link.end).end);
    }
    let is_upper_case = text[keyword.clone()].iter().all(u8::is_ascii_uppercase);
    if !is_one_of(&text[link.clone()], "by")
        || !(is_upper_case || is_in_user_statement(text, keyword.start))
    {
        return None;
    }
    let start = next_word(link.end).start;
    let password = SecretName::UNNAMED_PASSWORD;
    if let Some(value) = sql_literal(text, start) {
        return password.find_in(text, value, ValueSyntax::Shell);
    }
    // Oracle takes a password without quotes.
    let value = start..unquoted_value_end(text, start, LOOKAHEAD, b";,");
    let syntax = if byte_at(text, value.end) == b';' {
        ValueSyntax::Shell
    } else {
        ValueSyntax::Prose
    };
    password.find_in(text, value, syntax)
}

/// Returns the content of the string at `start`. Inside another string, its quotes are doubled or
/// escaped.
fn sql_literal(text: &[u8], start: usize) -> Option<Range<usize>> {
    let start = start + usize::from(matches!(text[start..], [b'N' | b'E', b'\'', ..]));
    let quote = [r"'\''", r"\'", "''", "$$"]
        .into_iter()
        .find(|quote| text[start..].starts_with(quote.as_bytes()));
    let Some(quote) = quote else {
        let is_string = matches!(byte_at(text, start), b'\'' | b'"');
        return quoted_value(text, start).filter(|_| is_string);
    };
    let start = start + quote.len();
    let word = &text[start..run_end(text, start, LOOKAHEAD, |b| b > b' ')];
    Some(start..start + memchr::memmem::find(word, quote.as_bytes())?)
}
