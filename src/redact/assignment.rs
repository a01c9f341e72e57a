//! Finds secrets that are assigned to a telling name, as in `DB_PASSWORD=…`, `"token": "…"`,
//! `--api-key …` or an HTTP header.

use std::ops::Range;

use super::bytes::{
    LOOKAHEAD, byte_at, is_alnum, is_quote, is_word_byte, run_end, run_start, skip_blanks,
};
use super::escape::leading_escape;
use super::literal::{quoted_value, unquoted_value_end};
use super::matches::SecretMatch;
use super::name::{SecretClass, classify_name};
use super::value::{ValueSyntax, find_credentials, find_secret_in_value};

/// How far a name may extend before and after the trigger word in it.
const MAX_NAME_PREFIX: usize = 48;
const MAX_NAME_SUFFIX: usize = 32;
/// The longest type that is recognised in `name: Type = "value"`.
const MAX_TYPE_LEN: usize = 48;
/// The longest run of indentation, diff marks and comment signs before a name.
const MAX_INDENT: usize = 64;

/// The syntax that joins a name to its value.
#[derive(Clone, Copy, PartialEq)]
enum AssignmentOperator {
    /// `name=value`
    TightEquals,
    /// `name = value`, `name := value` or `name => value`
    SpacedEquals,
    /// `name: value`
    Colon,
    /// `--name value`
    OptionArgument,
    /// `<name>value</name>`
    XmlElement,
}

/// A name that suggests a secret, and the way in which a value is given to it.
struct Assignment {
    name: Range<usize>,
    class: SecretClass,
    operator: AssignmentOperator,
}

/// Returns the range of the whole name that contains `word`, without the `n` of a `\n` before it.
pub fn name_around(text: &[u8], word: Range<usize>) -> Range<usize> {
    let mut start = run_start(text, word.start, MAX_NAME_PREFIX, is_word_byte);
    if let Some(backslash) = start.checked_sub(1)
        && let Some((_, escape_len)) = leading_escape(&text[backslash..])
        && backslash + escape_len <= word.start
    {
        start = backslash + escape_len;
    }
    start..run_end(text, word.end, MAX_NAME_SUFFIX, is_word_byte)
}

/// Finds the secret that is assigned to the name containing the trigger `word`, if there is one.
pub fn find_assigned_secret(text: &[u8], word: Range<usize>) -> Option<SecretMatch> {
    let name = name_around(text, word);
    let (operator, value_start) = parse_operator(text, name.clone())?;
    let class = classify_name(&text[name.clone()])?;
    let is_quoted = is_quote(byte_at(text, value_start));
    let content_start = value_start + usize::from(is_quoted);
    match class {
        SecretClass::Authorization => return find_credentials(text, content_start),
        SecretClass::Cookie if !is_quoted => return find_cookie_header(text, value_start),
        _ => {}
    }

    let assignment = Assignment {
        name,
        class,
        operator,
    };
    if is_quoted && let Some(range) = quoted_value(text, value_start) {
        let is_one_word = !text[range.clone()].contains(&b' ');
        let syntax = if is_one_word && assignment.is_shell_style(text) {
            ValueSyntax::Shell
        } else {
            ValueSyntax::Quoted
        };
        return find_secret_in_value(text, range, class, syntax);
    }
    // A value whose quote is never closed is read as if it had none.
    assignment.find_in_unquoted_value(text, content_start)
}

/// Finds the value of a `Cookie` header, which runs to the end of the line or of its string.
fn find_cookie_header(text: &[u8], start: usize) -> Option<SecretMatch> {
    let is_header_byte = |b: u8| b >= b' ' && !is_quote(b) && b != b'\\';
    let sample_end = run_end(text, start, LOOKAHEAD, is_header_byte);
    let mut secret = find_secret_in_value(
        text,
        start..sample_end,
        SecretClass::Cookie,
        ValueSyntax::Unquoted,
    )?;
    secret.range.end = run_end(text, sample_end, usize::MAX, is_header_byte);
    Some(secret)
}

impl Assignment {
    /// Returns whether this is `NAME=`, `--name=` or a URL's `?name=`, where the value is almost
    /// always a literal and not code.
    fn is_shell_style(&self, text: &[u8]) -> bool {
        let name = &text[self.name.clone()];
        let is_upper_case = !name.iter().any(u8::is_ascii_lowercase);
        let is_in_query = matches!(
            byte_at(text, self.name.start.wrapping_sub(1)),
            b'?' | b'&' | b';'
        );
        self.operator == AssignmentOperator::TightEquals
            && (is_upper_case
                || name.starts_with(b"--")
                || (is_in_query && self.class != SecretClass::PossibleSecret))
    }

    /// Works out where the unquoted value at `start` ends, and returns it if it is a secret.
    fn find_in_unquoted_value(&self, text: &[u8], start: usize) -> Option<SecretMatch> {
        use AssignmentOperator::{Colon, OptionArgument, TightEquals, XmlElement};

        // Punctuation belongs to a value that has the line to itself, and ends any other value.
        let word_end = unquoted_value_end(text, start, LOOKAHEAD, b"");
        let has_own_line = is_first_on_line(text, self.name.start)
            && is_last_on_line(text, word_end)
            && !b",;{(".contains(&text[word_end - 1]);
        let terminators: &[u8] = match self.operator {
            XmlElement => b"<",
            _ if has_own_line => b"",
            _ => b",;&)}<>|",
        };
        let sample_end = unquoted_value_end(text, start, LOOKAHEAD, terminators);
        let is_function_call = text[start..sample_end].contains(&b'(')
            && (!has_own_line || text[sample_end - 1] == b')');
        let syntax = match self.operator {
            _ if self.is_shell_style(text) && !is_function_call => ValueSyntax::Shell,
            XmlElement if text[sample_end..].starts_with(b"</") => ValueSyntax::Quoted,
            XmlElement => return None,
            Colon | TightEquals if has_own_line => ValueSyntax::Setting,
            OptionArgument
                if self.class == SecretClass::Password
                    && is_followed_by_command(text, sample_end) =>
            {
                ValueSyntax::Setting
            }
            _ => ValueSyntax::Unquoted,
        };
        let mut secret = find_secret_in_value(text, start..sample_end, self.class, syntax)?;
        secret.range.end = unquoted_value_end(text, sample_end, usize::MAX, terminators);
        Some(secret)
    }
}

/// Returns whether only a line number, a comment sign or a dotted path comes before the name at
/// `start`. A string in quoted JSON counts as a line.
fn is_first_on_line(text: &[u8], start: usize) -> bool {
    match text[..run_start(text, start, MAX_INDENT, |b| b" \t-+#".contains(&b))] {
        [] | [.., b':', b'"'] => true,
        [.., b'.'] => text[start - 1] == b'.',
        [.., last] => !last.is_ascii_punctuation() && !last.is_ascii_alphabetic(),
    }
}

/// Returns whether the value that ends at `end` is followed only by the end of the line, a comment
/// or the end of a string in quoted JSON.
fn is_last_on_line(text: &[u8], end: usize) -> bool {
    let rest = &text[skip_blanks(text, end)..];
    matches!(
        rest,
        [] | [b'\n' | b'\r' | b'#', ..] | [b'"', b',' | b'}', ..]
    )
}

/// Returns whether the option's value that ends at `end` is part of a command, rather than of prose
/// such as "the --password option".
fn is_followed_by_command(text: &[u8], end: usize) -> bool {
    !byte_at(text, skip_blanks(text, end)).is_ascii_alphabetic()
        && !text[..end].ends_with(b".")
        && !text[..end].ends_with(b"flag")
        && !text[..end].ends_with(b"option")
}

/// Parses what follows the name. Returns the operator and the position where the value starts.
fn parse_operator(text: &[u8], name: Range<usize>) -> Option<(AssignmentOperator, usize)> {
    use AssignmentOperator::{OptionArgument, SpacedEquals, TightEquals, XmlElement};

    let is_option = text[name.start..].starts_with(b"--");
    // The name may be wrapped, as in `"name"`, `**name**` or `conf['name']`.
    let mut wrapper_end = run_end(text, name.end, 2, |b| is_quote(b) || b == b'*');
    let is_wrapped = wrapper_end > name.end;
    if is_wrapped && byte_at(text, wrapper_end) == b']' {
        wrapper_end += 1;
    }
    let start = skip_blanks(text, wrapper_end);
    let (operator, len) = match text[start..] {
        [b':', b':', ..] | [b'=', b'=', ..] => return None,
        [b':', b'=', ..] | [b'=', b'>', ..] => (SpacedEquals, 2),
        // `NAME=` followed by a space has an empty value.
        [b'=', next, ..] if start == name.end && next != b' ' => (TightEquals, 1),
        [b'=', ..] if start > name.end => (SpacedEquals, 1),
        [b':', ..] => return parse_after_colon(text, start + 1),
        [b'>', ..] if text[..name.start].ends_with(b"<") => (XmlElement, 1),
        // This is an argument list, as in `"--name", "value"`.
        [b',', ..] if is_option && is_wrapped => (OptionArgument, 1),
        [next, ..] if is_option && !is_wrapped && start > wrapper_end && next != b'-' => {
            (OptionArgument, 0)
        }
        _ => return None,
    };
    Some((operator, skip_literal_prefix(text, start + len)))
}

/// Tells `name: value` from a type annotation, as in `name: &str = "value"`. After an annotation,
/// only a quoted value counts.
fn parse_after_colon(text: &[u8], position: usize) -> Option<(AssignmentOperator, usize)> {
    const EQUALS: &[u8] = b" = ";
    let start = skip_blanks(text, position);
    let type_end = run_end(text, start, MAX_TYPE_LEN, |b| is_alnum(b) || b == b'&');
    if type_end > start && text[type_end..].starts_with(EQUALS) {
        let start = skip_literal_prefix(text, type_end + EQUALS.len());
        is_quote(byte_at(text, start)).then_some((AssignmentOperator::SpacedEquals, start))
    } else {
        Some((AssignmentOperator::Colon, start))
    }
}

/// Skips blanks, and then the letter that starts a string such as `b"…"` or `r"…"`.
fn skip_literal_prefix(text: &[u8], position: usize) -> usize {
    let start = skip_blanks(text, position);
    start + usize::from(matches!(text[start..], [b'b' | b'r', b'"' | b'\'', ..]))
}
