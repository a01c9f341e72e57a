//! Secrets that only their surroundings give away: assignments, headers, options and URLs.

use std::ops::Range;

use super::bytes::{WINDOW, at, contains, is_alnum, is_quote, is_word, run, run_back, skip_blanks};
use super::name::{self, Holds};
use super::value::{self, Form};
use super::{Finding, escape};

/// How far before its option a `curl` is looked for; there may be continuation lines between.
pub const CURL_REACH: usize = 512;

/// The whole name of which `word` is a part, without the `n` of a `\n` before it.
pub fn name_around(text: &[u8], word: Range<usize>) -> Range<usize> {
    let start = run_back(text, word.start, 48, is_word);
    let past_escape = start
        .checked_sub(1)
        .and_then(|slash| Some(slash + escape::leading(&text[slash..])?.1));
    past_escape
        .filter(|&past| past <= word.start)
        .unwrap_or(start)..run(text, word.end, 32, is_word)
}

/// The value given to the name that contains the trigger at `word`.
pub fn assignment(text: &[u8], word: Range<usize>) -> Option<Finding> {
    let Range { start, end } = name_around(text, word);
    let name = &text[start..end];
    let (operator, value_start) = operator(text, start..end)?;
    let holds = name::classify(name)?;

    let quoted = is_quote(at(text, value_start));
    match holds {
        Holds::Authorization => return value::credentials(text, value_start + usize::from(quoted)),
        Holds::Cookie if !quoted => {
            let in_header = |b: u8| b >= b' ' && !is_quote(b) && b != b'\\';
            let seen = run(text, value_start, WINDOW, in_header);
            let mut finding = value::secret(text, value_start..seen, holds, Form::Loose)?;
            finding.range.end = run(text, seen, usize::MAX, in_header);
            return Some(finding);
        }
        _ => {}
    }

    let before = at(text, start.wrapping_sub(1));
    let in_query = matches!(before, b'?' | b'&' | b';');
    let shouted = !name.iter().any(u8::is_ascii_lowercase);
    let shell = match operator {
        Operator::Tight => {
            shouted || name.starts_with(b"--") || (in_query && holds != Holds::Perhaps)
        }
        _ => false,
    };
    if quoted && let Some(range) = quoted_value(text, value_start) {
        let one_word = !text[range.clone()].contains(&b' ');
        let form = if shell && one_word {
            Form::Shell
        } else {
            Form::Quoted
        };
        return value::secret(text, range, holds, form);
    }

    let value_start = value_start + usize::from(quoted);
    // Punctuation belongs to a value that has the line to itself, and ends any other.
    let whole = bare_end(text, value_start, WINDOW, b"");
    let own_line =
        opens_line(text, start) && ends_line(text, whole) && !b",;{(".contains(&text[whole - 1]);
    let stops: &[u8] = match operator {
        Operator::Element => b"<",
        _ if own_line => b"",
        _ => b",;&)}<>|",
    };
    let seen = bare_end(text, value_start, WINDOW, stops);
    let is_call = text[value_start..seen].contains(&b'(') && (!own_line || text[seen - 1] == b')');
    let form = match operator {
        _ if shell && !is_call => Form::Shell,
        Operator::Element if text[seen..].starts_with(b"</") => Form::Quoted,
        Operator::Element => return None,
        Operator::Colon | Operator::Tight if own_line => Form::Setting,
        Operator::Space if holds == Holds::Password && is_commanded(text, seen) => Form::Setting,
        _ => Form::Loose,
    };
    let mut finding = value::secret(text, value_start..seen, holds, form)?;
    finding.range.end = bare_end(text, seen, usize::MAX, stops);
    Some(finding)
}

/// Whether only a line number, a comment sign or a dotted path comes before the name at `start`.
/// A string in quoted JSON counts as a line.
fn opens_line(text: &[u8], start: usize) -> bool {
    match text[..run_back(text, start, 64, |b| b" \t-+#".contains(&b))] {
        [] | [.., b':', b'"'] => true,
        [.., b'.'] => text[start - 1] == b'.',
        [.., last] => !last.is_ascii_punctuation() && !last.is_ascii_alphabetic(),
    }
}

fn ends_line(text: &[u8], end: usize) -> bool {
    let rest = &text[skip_blanks(text, end)..];
    matches!(
        rest,
        [] | [b'\n' | b'\r' | b'#', ..] | [b'"', b',' | b'}', ..]
    )
}

/// Whether the option's value that ends at `end` is followed by more command, not by prose as in
/// "the --password option".
fn is_commanded(text: &[u8], end: usize) -> bool {
    !at(text, skip_blanks(text, end)).is_ascii_alphabetic()
        && !text[..end].ends_with(b".")
        && !text[..end].ends_with(b"flag")
        && !text[..end].ends_with(b"option")
}

#[derive(Clone, Copy, PartialEq)]
enum Operator {
    /// `name=value`
    Tight,
    /// `name = value`, `name := value`, `name => value`
    Spaced,
    Colon,
    /// `--name value`
    Space,
    /// `<name>value</name>`
    Element,
}

/// What joins the name to a value, and where that value starts.
fn operator(text: &[u8], name: Range<usize>) -> Option<(Operator, usize)> {
    let is_option = text[name.start..].starts_with(b"--");
    let mut closed = run(text, name.end, 2, |b| is_quote(b) || b == b'*');
    if closed > name.end && at(text, closed) == b']' {
        closed += 1;
    }
    let sign = skip_blanks(text, closed);
    let (operator, len) = match text[sign..] {
        [b':', b':', ..] | [b'=', b'=', ..] => return None,
        [b':', b'=', ..] | [b'=', b'>', ..] => (Operator::Spaced, 2),
        // `NAME=` followed by a blank is empty.
        [b'=', next, ..] if sign == name.end && next != b' ' => (Operator::Tight, 1),
        [b'=', ..] if sign > name.end => (Operator::Spaced, 1),
        [b':', ..] => return after_colon(text, sign + 1),
        [b'>', ..] if text[..name.start].ends_with(b"<") => (Operator::Element, 1),
        // An argument list: `"--name", "value"`.
        [b',', ..] if is_option && closed > name.end => (Operator::Space, 1),
        [next, ..] if is_option && closed == name.end && sign > closed && next != b'-' => {
            (Operator::Space, 0)
        }
        _ => return None,
    };
    Some((operator, past_literal_prefix(text, sign + len)))
}

fn after_colon(text: &[u8], position: usize) -> Option<(Operator, usize)> {
    let start = skip_blanks(text, position);
    // A type annotation: `name: &str = "value"`.
    let type_end = run(text, start, 48, |b| is_alnum(b) || b == b'&');
    if type_end > start && text[type_end..].starts_with(b" = ") {
        let start = past_literal_prefix(text, type_end + 3);
        is_quote(at(text, start)).then_some((Operator::Spaced, start))
    } else {
        Some((Operator::Colon, start))
    }
}

/// Skips blanks and the letter in `b"…"` or `r"…"`.
fn past_literal_prefix(text: &[u8], position: usize) -> usize {
    let start = skip_blanks(text, position);
    start + usize::from(matches!(text[start..], [b'b' | b'r', b'"' | b'\'', ..]))
}

/// What lies between the quote at `open` and its partner on the same line.
fn quoted_value(text: &[u8], open: usize) -> Option<Range<usize>> {
    // In `"password: " + name`, the quote closes a string.
    if b" ,:;)]}".contains(&at(text, open + 1)) {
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
fn bare_end(text: &[u8], start: usize, limit: usize, stops: &[u8]) -> usize {
    let ends = |position: usize| match text[position] {
        b'\\' => escape::leading(&text[position..]).is_some(),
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
pub fn url_password(text: &[u8], start: usize) -> Option<Finding> {
    let in_authority = |b: u8| b > b' ' && !b"/\"`<>\\".contains(&b);
    let authority = &text[start..run(text, start, usize::MAX, in_authority)];
    let colon = authority.iter().position(|&b| b == b':')?;
    let sign = authority.iter().rposition(|&b| b == b'@')?;
    let password = authority.get(colon + 1..sign)?;
    // `host:8080?mail=a@b` has a port and a query, and `[::1]` is a host.
    let port = run(password, 0, 5, |b| b.is_ascii_digit());
    let has_port = port > 0 && b"?,'".contains(&at(password, port));
    let has_user = !authority[..colon].iter().any(|b| b"?[".contains(b));
    (has_user && !has_port && !value::is_stand_in(password))
        .then(|| Finding::by_context(start + colon + 1..start + sign, "password"))
}

/// The password in `curl -u user:password`; `end` is just after the option.
pub fn curl_password(text: &[u8], end: usize) -> Option<Finding> {
    let start = skip_blanks(text, end + usize::from(at(text, end) == b'='));
    let argument = argument(text, start)?;
    let colon = text[argument.clone()].iter().position(|&b| b == b':')?;
    let range = argument.start + colon + 1..argument.end;
    let is_uid = text[argument]
        .iter()
        .all(|b| b.is_ascii_digit() || *b == b':');
    let is_curl = contains(&text[end.saturating_sub(CURL_REACH)..end], "curl");
    let password = &text[range.clone()];
    (is_curl && !is_uid && !password.starts_with(b"//") && !value::is_stand_in(password))
        .then(|| Finding::by_context(range, "password"))
}

/// The value of `-p` for the few commands where it is a password, not a port or a flag.
pub fn short_option_password(text: &[u8], end: usize) -> Option<Finding> {
    let command = &text[run_back(text, end, WINDOW, |b| !b"\n|;&\\".contains(&b))..end];
    let start = skip_blanks(text, end);
    let takes_password = if start == end {
        contains(command, "mysql ") || contains(command, "mysqldump ")
    } else {
        command.ends_with(b"sshpass -p") || contains(command, "docker login ")
    };
    let range = argument(text, start).filter(|_| takes_password && text[end - 1] == b'p')?;
    value::secret(text, range, Holds::Password, Form::Shell)
}

/// One shell word, without its quotes.
fn argument(text: &[u8], start: usize) -> Option<Range<usize>> {
    if is_quote(at(text, start)) {
        return quoted_value(text, start);
    }
    let end = bare_end(text, start, WINDOW, b";|)");
    (end - start < WINDOW).then_some(start..end)
}
