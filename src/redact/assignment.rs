//! Finds secrets that are assigned to a telling name, as in `DB_PASSWORD=…`, `"token": "…"`,
//! `--api-key …` or an HTTP header.

use std::ops::Range;

use super::bytes::{
    LOOKAHEAD, byte_at, contains_word, is_alnum, is_quote, run_end, run_start, skip_blanks,
};
use super::literal::{
    ValueSyntax, is_first_on_line, is_last_on_line, quoted_value, unquoted_value_end,
};
use super::matches::SecretMatch;
use super::name::{SecretClass, SecretName};
use super::value::find_credentials;

/// One of these words before an option shows that the line is a sentence and not a command.
const PROSE_WORDS: &str = "the a an use using pass passing with without via or and if when is \
    of to add omit supply provide specify";

/// Chinese and Japanese use these signs, and French puts a no-break space before a colon.
const WIDE_SEPARATORS: [&str; 4] = ["：", "＝", "\u{a0}:", "\u{202f}:"];

/// The longest type that is recognised in `name: Type = "value"`.
const MAX_TYPE_LEN: usize = 48;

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
struct Assignment<'a> {
    name: &'a SecretName,
    operator: AssignmentOperator,
}

/// Finds the secret that is assigned to `name`, if there is one.
pub fn find_assigned_secret(text: &[u8], name: &SecretName) -> Option<SecretMatch> {
    let (operator, value_start) = parse_operator(text, name.range.clone())?;
    let is_quoted = is_quote(byte_at(text, value_start));
    let content_start = value_start + usize::from(is_quoted);
    match name.class {
        SecretClass::Authorization => return find_credentials(text, content_start),
        SecretClass::Cookie if !is_quoted => return find_cookie_header(text, name, value_start),
        _ => {}
    }

    let assignment = Assignment { name, operator };
    if is_quoted && let Some(range) = quoted_value(text, value_start) {
        let is_one_word = !text[range.clone()].contains(&b' ');
        let syntax = if is_one_word && assignment.is_shell_style(text) {
            ValueSyntax::Shell
        } else {
            ValueSyntax::Quoted
        };
        return name.find_in(text, range, syntax);
    }
    // A value whose quote is never closed is read as if it had none.
    assignment.find_in_unquoted_value(text, content_start)
}

/// Finds the value of a `Cookie` header, which runs to the end of the line or of its string.
fn find_cookie_header(text: &[u8], name: &SecretName, start: usize) -> Option<SecretMatch> {
    let is_header_byte = |b: u8| b >= b' ' && !is_quote(b) && b != b'\\';
    let sample_end = run_end(text, start, LOOKAHEAD, is_header_byte);
    let mut secret = name.find_in(text, start..sample_end, ValueSyntax::Unquoted)?;
    secret.range.end = run_end(text, sample_end, usize::MAX, is_header_byte);
    Some(secret)
}

impl Assignment<'_> {
    /// Returns whether this is `NAME=`, `--name=`, a URL's `?name=` or npm's `//host/:name=`, where
    /// the value is almost always a literal and not code.
    fn is_shell_style(&self, text: &[u8]) -> bool {
        let name = &text[self.name.range.clone()];
        let is_upper_case = !name.iter().any(u8::is_ascii_lowercase);
        let is_in_query = matches!(
            byte_at(text, self.name.range.start.wrapping_sub(1)),
            b'?' | b'&' | b';'
        );
        self.operator == AssignmentOperator::TightEquals
            && (is_upper_case
                || name.starts_with(b"--")
                || text[..self.name.range.start].ends_with(b"/:")
                || (is_in_query && self.name.class != SecretClass::PossibleSecret))
    }

    /// Works out where the unquoted value at `start` ends, and returns it if it is a secret.
    fn find_in_unquoted_value(&self, text: &[u8], start: usize) -> Option<SecretMatch> {
        use AssignmentOperator::{Colon, OptionArgument, TightEquals, XmlElement};

        // Punctuation belongs to a value that has the line to itself, and ends any other value.
        let word_end = unquoted_value_end(text, start, LOOKAHEAD, b"");
        let has_own_line = is_first_on_line(text, self.name.range.start)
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
                if self.name.class == SecretClass::Password
                    && is_in_command(text, self.name.range.start, sample_end) =>
            {
                ValueSyntax::Setting
            }
            OptionArgument if self.name.class == SecretClass::Password => ValueSyntax::Prose,
            _ => ValueSyntax::Unquoted,
        };
        let mut secret = self.name.find_in(text, start..sample_end, syntax)?;
        secret.range.end = unquoted_value_end(text, start, usize::MAX, terminators);
        Some(secret)
    }
}

/// Returns whether the option at `start`, whose value ends at `end`, is part of a command rather
/// than of prose such as "the --password option".
fn is_in_command(text: &[u8], start: usize, end: usize) -> bool {
    let before = &text[run_start(text, start, LOOKAHEAD, |b| b != b'\n')..start];
    let next = byte_at(text, skip_blanks(text, end));
    !next.is_ascii_alphabetic()
        && !b",(".contains(&next)
        && !b".,:?".contains(&text[end - 1])
        && !contains_word(before, PROSE_WORDS)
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
    let mut separators = WIDE_SEPARATORS.iter();
    if let Some(sign) = separators.find(|sign| text[start..].starts_with(sign.as_bytes())) {
        let rest = &text[start + sign.len()..];
        let rest = rest.strip_prefix("\u{3000}".as_bytes()).unwrap_or(rest);
        return Some((
            AssignmentOperator::Colon,
            skip_blanks(text, text.len() - rest.len()),
        ));
    }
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
    start
        + usize::from(matches!(
            text[start..],
            [b'b' | b'r' | b'N', b'"' | b'\'', ..]
        ))
}
