//! Decides whether a value under a suspicious name is a secret, or only code, a reference or a
//! placeholder.

use std::ops::Range;

use super::bytes::{
    LOOKAHEAD, byte_at, contains, has_letter_and_digit, is_alnum, is_any_base64_byte, is_one_of,
    is_word_byte, looks_random, run_end, skip_blanks,
};
use super::matches::{MARKER_PREFIX, SecretMatch};
use super::name::SecretClass;

/// How a value is written, which says how likely it is to be a literal rather than code or prose.
#[derive(Clone, Copy, PartialEq)]
pub enum ValueSyntax {
    /// The value is in quotes, or is the text of an XML element.
    Quoted,
    /// The value is written as `NAME=value`, `--name=value` or `?name=value`.
    Shell,
    /// The value is unquoted and has a line to itself with its name, as in YAML.
    Setting,
    /// The value is unquoted anywhere else, where it is mostly an expression or prose.
    Unquoted,
}

/// These types, keywords and status words often stand where a value would.
const NON_VALUES: &str = "string str text bytes bool boolean number integer int varchar any \
    unknown undefined null none nil true false yes required optional empty unset missing hidden \
    masked invalid incorrect password passwd passphrase pass secret token value await async \
    function new this self include omit same-origin test";

/// These words mark a value that the reader is meant to replace, as in `your-api-key`.
const PLACEHOLDER_WORDS: &str = "your yours example placeholder changeme dummy redacted todo here";

/// A value that contains one of these is a template, is abbreviated, or is already redacted.
const PLACEHOLDER_MARKS: [&str; 9] = [
    MARKER_PREFIX,
    "${",
    "$(",
    "{{",
    "#{",
    "%s",
    "...",
    "…",
    "***",
];

/// The longest scheme in an `Authorization` header, such as `Bearer`.
const MAX_SCHEME_LEN: usize = 16;

const MIN_PASSWORD_LEN: usize = 4;
/// A password has at least this many letters and digits.
const MIN_PASSWORD_ALNUMS: usize = 3;
/// In prose or code, an unquoted password must be this long to count.
const MIN_UNQUOTED_PASSWORD_LEN: usize = 6;
/// A longer quoted value with spaces is taken for prose.
const MAX_PASSPHRASE_LEN: usize = 64;

/// A shorter value is never taken for a token or a key.
const MIN_TOKEN_LEN: usize = 8;
/// Lower-case words and hyphens, such as `keep-this-quiet`, count as a secret from this length.
const MIN_PHRASE_LEN: usize = 12;
/// In shell syntax, a value counts on weaker evidence from this length.
pub const LONG_SHELL_VALUE_LEN: usize = 16;
/// From this length, an unbroken run is unlikely to be a word or an identifier.
const LONG_RUN_LEN: usize = 20;

const MAX_COOKIE_NAME_LEN: usize = 64;
const MIN_COOKIE_VALUE_LEN: usize = 6;

/// Tests the value at `range`, whose name suggests `class`, and returns the secret in it, if any.
pub fn find_secret_in_value(
    text: &[u8],
    range: Range<usize>,
    class: SecretClass,
    syntax: ValueSyntax,
) -> Option<SecretMatch> {
    let value = &text[range.start..range.end.min(range.start + LOOKAHEAD)];
    let (is_secret, kind) = match class {
        SecretClass::Authorization => return find_credentials(&text[..range.end], range.start),
        SecretClass::Cookie => (is_cookie(value), "cookie"),
        SecretClass::Password => (is_password(value, syntax), "password"),
        SecretClass::IssuedSecret => (is_issued_secret(value, syntax), "secret"),
        SecretClass::PossibleSecret => (is_unmistakable_secret(value, syntax), "secret"),
    };
    (is_secret && !is_placeholder(value)).then(|| SecretMatch::from_context(range, kind))
}

/// Finds the credentials in an `Authorization` value: `Bearer abc`, `Basic abc` or a bare `abc`.
pub fn find_credentials(text: &[u8], start: usize) -> Option<SecretMatch> {
    let is_credential_byte = |b| is_any_base64_byte(b) || b"~.:%|".contains(&b);
    let scheme_end = run_end(text, start, MAX_SCHEME_LEN, |b| {
        b.is_ascii_alphabetic() || b == b'-'
    });
    let scheme = &text[start..scheme_end];
    let has_scheme = byte_at(text, scheme_end) == b' ';
    let start = if has_scheme {
        skip_blanks(text, scheme_end)
    } else {
        start
    };
    let sample_end = run_end(text, start, LOOKAHEAD, is_credential_byte);
    let value = &text[start..sample_end];
    let is_secret = if has_scheme && is_one_of(scheme, "basic bearer token") {
        let inner_capitals = value.iter().skip(1).filter(|b| b.is_ascii_uppercase());
        let is_basic_base64 = is_one_of(scheme, "basic") && inner_capitals.count() >= 2;
        value.len() >= MIN_TOKEN_LEN
            && (has_letter_and_digit(value) || is_basic_base64 || is_random_or_long_word(value))
    } else {
        is_issued_secret(value, ValueSyntax::Unquoted)
    };
    if !is_secret || is_placeholder(value) || byte_at(text, sample_end) == b'(' {
        return None;
    }
    let end = run_end(text, sample_end, usize::MAX, is_credential_byte);
    // A final full stop ends the sentence, and is not part of the secret.
    let end = end - usize::from(text[end - 1] == b'.');
    Some(SecretMatch::from_context(start..end, "authorization"))
}

/// Returns whether the value only stands for a secret, as a variable, a template or a mask does.
pub fn is_placeholder(value: &[u8]) -> bool {
    is_reference(value)
        || PLACEHOLDER_MARKS.iter().any(|mark| contains(value, mark))
        || is_mask(value)
        || is_one_of(value, NON_VALUES)
        || value
            .split(|&b| !is_alnum(b))
            .any(|word| is_one_of(word, PLACEHOLDER_WORDS) && !looks_random(value))
}

/// Returns whether the value is empty, is bracketed like `<token>`, or is a variable like `$TOKEN`.
fn is_reference(value: &[u8]) -> bool {
    let is_variable_name = |name: &[u8]| {
        name.iter()
            .all(|&b| is_word_byte(b) || b == b':' || b == b'.')
            && !(has_letter_and_digit(name) && name.iter().any(u8::is_ascii_lowercase))
    };
    match value {
        [] | [b'<', .., b'>'] | [b'[', .., b']'] | [b'{', .., b'}'] | [b'%', .., b'%'] => true,
        [b'$' | b'%' | b'{' | b'<', name @ ..] => is_variable_name(name),
        _ => false,
    }
}

/// Returns whether the value is one byte repeated, or has a run of `x` where a secret was.
fn is_mask(value: &[u8]) -> bool {
    let has_run_of_x = || {
        value
            .windows(4)
            .any(|four| four == b"xxxx" || four == b"XXXX")
    };
    value.iter().all(|&b| b == value[0]) || (has_run_of_x() && !looks_random(value))
}

/// Tests the value of a name that suggests a password.
fn is_password(value: &[u8], syntax: ValueSyntax) -> bool {
    if value.len() < MIN_PASSWORD_LEN
        || value.iter().filter(|&&b| is_alnum(b)).count() < MIN_PASSWORD_ALNUMS
        || is_path_or_url(value)
    {
        return false;
    }
    let lower = value.to_ascii_lowercase();
    let is_plain_word = value
        .iter()
        .all(|&b| !b.is_ascii_digit() && is_word_byte(b));
    // In `PASSWORD_FIELD = "user_password"`, the value is only the name of a password.
    let names_itself = is_plain_word && contains(&lower, "passw") && value.len() > "password".len();
    match syntax {
        ValueSyntax::Shell => true,
        ValueSyntax::Quoted if value.contains(&b' ') => {
            let is_sentence = !value[0].is_ascii_lowercase() && !has_letter_and_digit(value);
            is_alnum(value[0])
                && !is_sentence
                && !contains(&lower, "pass")
                && value.len() <= MAX_PASSPHRASE_LEN
        }
        ValueSyntax::Quoted => !(names_itself && value.contains(&b'_')),
        _ if is_code_expression(value) => false,
        ValueSyntax::Setting if is_plain_word => value == lower && !value.contains(&b'_'),
        ValueSyntax::Setting => true,
        ValueSyntax::Unquoted => {
            !is_plain_word
                && value.len() >= MIN_UNQUOTED_PASSWORD_LEN
                && value.iter().any(u8::is_ascii_digit)
        }
    }
}

/// Tests the value of a name that suggests a token or an API key.
fn is_issued_secret(value: &[u8], syntax: ValueSyntax) -> bool {
    if value.len() < MIN_TOKEN_LEN
        || value.contains(&b' ')
        || !value.is_ascii()
        || is_path_or_url(value)
    {
        return false;
    }
    let is_mixed = has_letter_and_digit(value);
    match syntax {
        ValueSyntax::Shell => {
            value.iter().any(u8::is_ascii_alphabetic) || value.len() >= LONG_SHELL_VALUE_LEN
        }
        ValueSyntax::Quoted => is_mixed || is_random_or_long_word(value),
        _ if is_code_expression(value) => false,
        ValueSyntax::Setting => {
            let is_phrase = value.iter().all(|&b| b.is_ascii_lowercase() || b == b'-');
            is_mixed || looks_random(value) || (is_phrase && value.len() >= MIN_PHRASE_LEN)
        }
        ValueSyntax::Unquoted => looks_random(value) || (is_mixed && value.len() >= LONG_RUN_LEN),
    }
}

/// Tests the value of a name that is often harmless, so that only random-looking text passes.
fn is_unmistakable_secret(value: &[u8], syntax: ValueSyntax) -> bool {
    // Outside an environment file, hex under such a name is a hash.
    let is_hex = |piece: &[u8]| piece.iter().all(u8::is_ascii_hexdigit);
    let is_long_random =
        |piece: &[u8]| piece.len() >= LONG_RUN_LEN && looks_random(piece) && !is_hex(piece);
    value.iter().all(|&b| is_any_base64_byte(b))
        && has_letter_and_digit(value)
        && !is_path_or_url(value)
        && match syntax {
            ValueSyntax::Shell => value.len() >= LONG_SHELL_VALUE_LEN && looks_random(value),
            _ => value.split(|&b| b == b'-' || b == b'_').any(is_long_random),
        }
}

/// Returns whether the value starts with `name=` and has enough after that to be a secret.
fn is_cookie(value: &[u8]) -> bool {
    let name_end = run_end(value, 0, MAX_COOKIE_NAME_LEN, |b| {
        is_word_byte(b) || b == b'.'
    });
    name_end > 0
        && byte_at(value, name_end) == b'='
        && value.len() > name_end + MIN_COOKIE_VALUE_LEN
}

/// Returns whether the value looks random, or is a run of lower-case letters too long for a word.
fn is_random_or_long_word(value: &[u8]) -> bool {
    looks_random(value) || (value.len() >= LONG_RUN_LEN && value.iter().all(u8::is_ascii_lowercase))
}

/// Returns whether the value is a path or a URL, which says only where a secret is kept.
fn is_path_or_url(value: &[u8]) -> bool {
    let starts_like_path = matches!(
        value,
        [b'/', ..] | [b'.' | b'~', b'/', ..] | [b'.', b'.', b'/', ..] | [_, b':', b'\\', ..]
    );
    contains(value, "://") || (starts_like_path && !looks_random(value))
}

/// Returns whether the value is code, such as `config.token`, `&secret`, `Option<String>`,
/// `getToken()` or `DEFAULT_TOKEN`.
fn is_code_expression(value: &[u8]) -> bool {
    let is_code_byte = |&b: &u8| is_alnum(b) || b"_.:?!&*<>[]".contains(&b);
    let has_member_access = value
        .windows(2)
        .any(|pair| matches!(pair[0], b'.' | b':' | b'<' | b'[') && pair[1].is_ascii_alphabetic());
    let is_call = value.contains(&b'(') && !looks_random(value);
    let starts_with_operator = b"&*!@[{".contains(&value[0]) && !has_letter_and_digit(value);
    let is_constant = value.contains(&b'_')
        && value
            .iter()
            .all(|&b| is_word_byte(b) && !b.is_ascii_lowercase());
    is_call
        || starts_with_operator
        || is_constant
        || (has_member_access && value.iter().all(is_code_byte) && !looks_random(value))
}
