//! Secrets that only their surroundings give away: assignments, headers, options and URLs.

use std::ops::Range;

use super::bytes::{
    LOOKAHEAD, byte_at, contains, is_alnum, is_quote, is_word_byte, run_end, run_start, skip_blanks,
};
use super::name::{self, SecretClass};
use super::value::{self, ValueSyntax};
use super::{SecretMatch, escape};

/// How far before its option a `curl` is looked for; there may be continuation lines between.
pub const CURL_LOOKBEHIND: usize = 512;

/// The whole name of which `word` is a part, without the `n` of a `\n` before it.
pub fn name_around(text: &[u8], word: Range<usize>) -> Range<usize> {
    let start = run_start(text, word.start, 48, is_word_byte);
    let past_escape = start
        .checked_sub(1)
        .and_then(|slash| Some(slash + escape::leading_escape(&text[slash..])?.1));
    past_escape
        .filter(|&past| past <= word.start)
        .unwrap_or(start)..run_end(text, word.end, 32, is_word_byte)
}

/// The value given to the name that contains the trigger at `word`.
pub fn find_assigned_secret(text: &[u8], word: Range<usize>) -> Option<SecretMatch> {
    let Range { start, end } = name_around(text, word);
    let name = &text[start..end];
    let (operator, value_start) = parse_operator(text, start..end)?;
    let holds = name::classify_name(name)?;

    let quoted = is_quote(byte_at(text, value_start));
    match holds {
        SecretClass::Authorization => {
            return value::find_credentials(text, value_start + usize::from(quoted));
        }
        SecretClass::Cookie if !quoted => {
            let in_header = |b: u8| b >= b' ' && !is_quote(b) && b != b'\\';
            let seen = run_end(text, value_start, LOOKAHEAD, in_header);
            let mut finding =
                value::find_secret_in_value(text, value_start..seen, holds, ValueSyntax::Unquoted)?;
            finding.range.end = run_end(text, seen, usize::MAX, in_header);
            return Some(finding);
        }
        _ => {}
    }

    let before = byte_at(text, start.wrapping_sub(1));
    let in_query = matches!(before, b'?' | b'&' | b';');
    let shouted = !name.iter().any(u8::is_ascii_lowercase);
    let shell = match operator {
        AssignmentOperator::TightEquals => {
            shouted || name.starts_with(b"--") || (in_query && holds != SecretClass::PossibleSecret)
        }
        _ => false,
    };
    if quoted && let Some(range) = quoted_value(text, value_start) {
        let one_word = !text[range.clone()].contains(&b' ');
        let form = if shell && one_word {
            ValueSyntax::Shell
        } else {
            ValueSyntax::Quoted
        };
        return value::find_secret_in_value(text, range, holds, form);
    }

    let value_start = value_start + usize::from(quoted);
    // Punctuation belongs to a value that has the line to itself, and ends any other.
    let whole = unquoted_value_end(text, value_start, LOOKAHEAD, b"");
    let own_line = is_first_on_line(text, start)
        && is_last_on_line(text, whole)
        && !b",;{(".contains(&text[whole - 1]);
    let stops: &[u8] = match operator {
        AssignmentOperator::XmlElement => b"<",
        _ if own_line => b"",
        _ => b",;&)}<>|",
    };
    let seen = unquoted_value_end(text, value_start, LOOKAHEAD, stops);
    let is_call = text[value_start..seen].contains(&b'(') && (!own_line || text[seen - 1] == b')');
    let form = match operator {
        _ if shell && !is_call => ValueSyntax::Shell,
        AssignmentOperator::XmlElement if text[seen..].starts_with(b"</") => ValueSyntax::Quoted,
        AssignmentOperator::XmlElement => return None,
        AssignmentOperator::Colon | AssignmentOperator::TightEquals if own_line => {
            ValueSyntax::Setting
        }
        AssignmentOperator::OptionArgument
            if holds == SecretClass::Password && is_followed_by_command(text, seen) =>
        {
            ValueSyntax::Setting
        }
        _ => ValueSyntax::Unquoted,
    };
    let mut finding = value::find_secret_in_value(text, value_start..seen, holds, form)?;
    finding.range.end = unquoted_value_end(text, seen, usize::MAX, stops);
    Some(finding)
}

/// Whether only a line number, a comment sign or a dotted path comes before the name at `start`.
/// A string in quoted JSON counts as a line.
fn is_first_on_line(text: &[u8], start: usize) -> bool {
    match text[..run_start(text, start, 64, |b| b" \t-+#".contains(&b))] {
        [] | [.., b':', b'"'] => true,
        [.., b'.'] => text[start - 1] == b'.',
        [.., last] => !last.is_ascii_punctuation() && !last.is_ascii_alphabetic(),
    }
}

fn is_last_on_line(text: &[u8], end: usize) -> bool {
    let rest = &text[skip_blanks(text, end)..];
    matches!(
        rest,
        [] | [b'\n' | b'\r' | b'#', ..] | [b'"', b',' | b'}', ..]
    )
}

/// Whether the option's value that ends at `end` is followed by more command, not by prose as in
/// "the --password option".
fn is_followed_by_command(text: &[u8], end: usize) -> bool {
    !byte_at(text, skip_blanks(text, end)).is_ascii_alphabetic()
        && !text[..end].ends_with(b".")
        && !text[..end].ends_with(b"flag")
        && !text[..end].ends_with(b"option")
}

#[derive(Clone, Copy, PartialEq)]
enum AssignmentOperator {
    /// `name=value`
    TightEquals,
    /// `name = value`, `name := value`, `name => value`
    SpacedEquals,
    Colon,
    /// `--name value`
    OptionArgument,
    /// `<name>value</name>`
    XmlElement,
}

/// What joins the name to a value, and where that value starts.
fn parse_operator(text: &[u8], name: Range<usize>) -> Option<(AssignmentOperator, usize)> {
    let is_option = text[name.start..].starts_with(b"--");
    let mut closed = run_end(text, name.end, 2, |b| is_quote(b) || b == b'*');
    if closed > name.end && byte_at(text, closed) == b']' {
        closed += 1;
    }
    let sign = skip_blanks(text, closed);
    let (operator, len) = match text[sign..] {
        [b':', b':', ..] | [b'=', b'=', ..] => return None,
        [b':', b'=', ..] | [b'=', b'>', ..] => (AssignmentOperator::SpacedEquals, 2),
        // `NAME=` followed by a blank is empty.
        [b'=', next, ..] if sign == name.end && next != b' ' => {
            (AssignmentOperator::TightEquals, 1)
        }
        [b'=', ..] if sign > name.end => (AssignmentOperator::SpacedEquals, 1),
        [b':', ..] => return parse_after_colon(text, sign + 1),
        [b'>', ..] if text[..name.start].ends_with(b"<") => (AssignmentOperator::XmlElement, 1),
        // An argument list: `"--name", "value"`.
        [b',', ..] if is_option && closed > name.end => (AssignmentOperator::OptionArgument, 1),
        [next, ..] if is_option && closed == name.end && sign > closed && next != b'-' => {
            (AssignmentOperator::OptionArgument, 0)
        }
        _ => return None,
    };
    Some((operator, skip_literal_prefix(text, sign + len)))
}

fn parse_after_colon(text: &[u8], position: usize) -> Option<(AssignmentOperator, usize)> {
    let start = skip_blanks(text, position);
    // A type annotation: `name: &str = "value"`.
    let type_end = run_end(text, start, 48, |b| is_alnum(b) || b == b'&');
    if type_end > start && text[type_end..].starts_with(b" = ") {
        let start = skip_literal_prefix(text, type_end + 3);
        is_quote(byte_at(text, start)).then_some((AssignmentOperator::SpacedEquals, start))
    } else {
        Some((AssignmentOperator::Colon, start))
    }
}

/// Skips blanks and the letter in `b"…"` or `r"…"`.
fn skip_literal_prefix(text: &[u8], position: usize) -> usize {
    let start = skip_blanks(text, position);
    start + usize::from(matches!(text[start..], [b'b' | b'r', b'"' | b'\'', ..]))
}

/// What lies between the quote at `open` and its partner on the same line.
fn quoted_value(text: &[u8], open: usize) -> Option<Range<usize>> {
    // In `"password: " + name`, the quote closes a string.
    if b" ,:;)]}".contains(&byte_at(text, open + 1)) {
        return None;
    }
    let mut position = open + 1;
    loop {
        match *text.get(position)? {
            b'\n' => return None,
            b if b == text[open] => return Some(open + 1..position),
            b'\\' => position += 2,
            _ => position += 1,
        }
    }
}

/// The end of an unquoted value. An escape ends it too: the next level of decoding reads on.
fn unquoted_value_end(text: &[u8], start: usize, limit: usize, stops: &[u8]) -> usize {
    let ends = |position: usize| match text[position] {
        b'\\' => escape::leading_escape(&text[position..]).is_some(),
        // From here on UTF-8 holds punctuation and the scripts that use no spaces.
        0xe2.. => true,
        b => b <= b' ' || is_quote(b) || stops.contains(&b),
    };
    let last = text.len().min(start.saturating_add(limit));
    (start..last)
        .find(|&position| ends(position))
        .unwrap_or(last)
}

/// The password in `://user:password@host`; `start` is just after the slashes.
pub fn find_url_password(text: &[u8], start: usize) -> Option<SecretMatch> {
    let in_authority = |b: u8| b > b' ' && !b"/\"`<>\\".contains(&b);
    let authority = &text[start..run_end(text, start, usize::MAX, in_authority)];
    let colon = authority.iter().position(|&b| b == b':')?;
    let sign = authority.iter().rposition(|&b| b == b'@')?;
    let password = authority.get(colon + 1..sign)?;
    // `host:8080?mail=a@b` has a port and a query, and `[::1]` is a host.
    let port = run_end(password, 0, 5, |b| b.is_ascii_digit());
    let has_port = port > 0 && b"?,'".contains(&byte_at(password, port));
    let has_user = !authority[..colon].iter().any(|b| b"?[".contains(b));
    (has_user && !has_port && !value::is_placeholder(password))
        .then(|| SecretMatch::from_context(start + colon + 1..start + sign, "password"))
}

/// The password in `curl -u user:password`; `end` is just after the option.
pub fn find_curl_password(text: &[u8], end: usize) -> Option<SecretMatch> {
    let start = skip_blanks(text, end + usize::from(byte_at(text, end) == b'='));
    let argument = shell_argument(text, start)?;
    let colon = text[argument.clone()].iter().position(|&b| b == b':')?;
    let range = argument.start + colon + 1..argument.end;
    let is_uid = text[argument]
        .iter()
        .all(|b| b.is_ascii_digit() || *b == b':');
    let is_curl = contains(&text[end.saturating_sub(CURL_LOOKBEHIND)..end], "curl");
    let password = &text[range.clone()];
    (is_curl && !is_uid && !password.starts_with(b"//") && !value::is_placeholder(password))
        .then(|| SecretMatch::from_context(range, "password"))
}

/// The value of `-p` for the few commands where it is a password, not a port or a flag.
pub fn find_short_option_password(text: &[u8], end: usize) -> Option<SecretMatch> {
    let command = &text[run_start(text, end, LOOKAHEAD, |b| !b"\n|;&\\".contains(&b))..end];
    let start = skip_blanks(text, end);
    let takes_password = if start == end {
        contains(command, "mysql ") || contains(command, "mysqldump ")
    } else {
        command.ends_with(b"sshpass -p") || contains(command, "docker login ")
    };
    let range = shell_argument(text, start).filter(|_| takes_password && text[end - 1] == b'p')?;
    value::find_secret_in_value(text, range, SecretClass::Password, ValueSyntax::Shell)
}

/// One shell word, without its quotes.
fn shell_argument(text: &[u8], start: usize) -> Option<Range<usize>> {
    if is_quote(byte_at(text, start)) {
        return quoted_value(text, start);
    }
    let end = unquoted_value_end(text, start, LOOKAHEAD, b";|)");
    (end - start < LOOKAHEAD).then_some(start..end)
}
