//! Decides whether a value under a suspicious name is a secret, or only code, a reference or a
//! placeholder.

use std::ops::Range;

use super::bytes::{
    LOOKAHEAD, byte_at, contains, has_letter_and_digit, is_alnum, is_any_base64_byte, is_one_of,
    is_word_byte, looks_random, run_end, skip_blanks,
};
use super::name::SecretClass;
use super::{MARKER_PREFIX, SecretMatch};

/// How a value was written, which says how likely it is to be a literal.
#[derive(Clone, Copy, PartialEq)]
pub enum ValueSyntax {
    Quoted,
    /// `NAME=value`, `--name=value` or `?name=value`.
    Shell,
    /// Unquoted and alone on its line with its name, as in YAML.
    Setting,
    /// Unquoted anywhere else: mostly an expression or prose.
    Unquoted,
}

/// Types, keywords and status words that stand where a value would.
const NON_VALUES: &str = "string str text bytes bool boolean number integer int varchar any \
    unknown undefined null none nil true false yes required optional empty unset missing hidden \
    masked invalid incorrect password passwd passphrase pass secret token value await async \
    function new this self include omit same-origin test";

const PLACEHOLDER_WORDS: &str = "your yours example placeholder changeme dummy redacted todo here";

/// The secret within the value at `range`.
pub fn find_secret_in_value(
    text: &[u8],
    range: Range<usize>,
    holds: SecretClass,
    form: ValueSyntax,
) -> Option<SecretMatch> {
    let value = &text[range.start..range.end.min(range.start + LOOKAHEAD)];
    let (is_secret, kind) = match holds {
        SecretClass::Authorization => return find_credentials(&text[..range.end], range.start),
        SecretClass::Cookie => (is_cookie(value), "cookie"),
        SecretClass::Password => (is_password(value, form), "password"),
        SecretClass::IssuedSecret => (is_issued_secret(value, form), "secret"),
        SecretClass::PossibleSecret => (is_unmistakable_secret(value, form), "secret"),
    };
    (is_secret && !is_placeholder(value)).then(|| SecretMatch::from_context(range, kind))
}

/// The credentials in `Bearer abc`, `Basic abc` or a bare `abc`.
pub fn find_credentials(text: &[u8], start: usize) -> Option<SecretMatch> {
    let class = |b| is_any_base64_byte(b) || b"~.:%|".contains(&b);
    let scheme_end = run_end(text, start, 16, |b| b.is_ascii_alphabetic() || b == b'-');
    let scheme = &text[start..scheme_end];
    let has_scheme = byte_at(text, scheme_end) == b' ';
    let start = if has_scheme {
        skip_blanks(text, scheme_end)
    } else {
        start
    };
    let seen = run_end(text, start, LOOKAHEAD, class);
    let value = &text[start..seen];
    let is_secret = if has_scheme && is_one_of(scheme, "basic bearer token") {
        let humps = value.iter().skip(1).filter(|b| b.is_ascii_uppercase());
        let encoded = is_one_of(scheme, "basic") && humps.count() >= 2;
        value.len() >= 8 && (has_letter_and_digit(value) || encoded || is_long_word(value))
    } else {
        is_issued_secret(value, ValueSyntax::Unquoted)
    };
    if !is_secret || is_placeholder(value) || byte_at(text, seen) == b'(' {
        return None;
    }
    let end = run_end(text, seen, usize::MAX, class);
    let end = end - usize::from(text[end - 1] == b'.');
    Some(SecretMatch::from_context(start..end, "authorization"))
}

/// A reference, a template, a mask or an invitation to fill something in.
pub fn is_placeholder(value: &[u8]) -> bool {
    let is_name = |name: &[u8]| {
        name.iter()
            .all(|&b| is_word_byte(b) || b == b':' || b == b'.')
            && !(has_letter_and_digit(name) && name.iter().any(u8::is_ascii_lowercase))
    };
    let referring = match value {
        [] | [b'<', .., b'>'] | [b'[', .., b']'] | [b'{', .., b'}'] | [b'%', .., b'%'] => true,
        [b'$' | b'%' | b'{' | b'<', name @ ..] => is_name(name),
        _ => false,
    };
    let marks = [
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
    referring
        || marks.iter().any(|mark| contains(value, mark))
        || value.iter().all(|&b| b == value[0])
        || value
            .windows(4)
            .any(|four| four == b"xxxx" || four == b"XXXX")
            && !looks_random(value)
        || is_one_of(value, NON_VALUES)
        || value
            .split(|&b| !is_alnum(b))
            .any(|word| is_one_of(word, PLACEHOLDER_WORDS) && !looks_random(value))
}

fn is_password(value: &[u8], form: ValueSyntax) -> bool {
    if value.len() < 4
        || value.iter().filter(|&&b| is_alnum(b)).count() < 3
        || is_path_or_url(value)
    {
        return false;
    }
    let lower = value.to_ascii_lowercase();
    let plain = value
        .iter()
        .all(|&b| !b.is_ascii_digit() && is_word_byte(b));
    // `PASSWORD_FIELD = "user_password"`, `password: userPassword`.
    let names_itself = plain && contains(&lower, "passw") && value.len() > 8;
    match form {
        ValueSyntax::Shell => true,
        ValueSyntax::Quoted if value.contains(&b' ') => {
            let sentence = !value[0].is_ascii_lowercase() && !has_letter_and_digit(value);
            is_alnum(value[0]) && !sentence && !contains(&lower, "pass") && value.len() <= 64
        }
        ValueSyntax::Quoted => !(names_itself && value.contains(&b'_')),
        _ if is_code_expression(value) => false,
        ValueSyntax::Setting if plain => value == lower && !value.contains(&b'_'),
        ValueSyntax::Setting => true,
        ValueSyntax::Unquoted => !plain && value.len() >= 6 && value.iter().any(u8::is_ascii_digit),
    }
}

fn is_issued_secret(value: &[u8], form: ValueSyntax) -> bool {
    if value.len() < 8 || value.contains(&b' ') || !value.is_ascii() || is_path_or_url(value) {
        return false;
    }
    let mixed = has_letter_and_digit(value);
    match form {
        ValueSyntax::Shell => value.iter().any(u8::is_ascii_alphabetic) || value.len() >= 16,
        ValueSyntax::Quoted => mixed || is_long_word(value),
        _ if is_code_expression(value) => false,
        ValueSyntax::Setting => {
            let phrase = value.iter().all(|&b| b.is_ascii_lowercase() || b == b'-');
            mixed || looks_random(value) || (phrase && value.len() >= 12)
        }
        ValueSyntax::Unquoted => looks_random(value) || (mixed && value.len() >= 20),
    }
}

fn is_unmistakable_secret(value: &[u8], form: ValueSyntax) -> bool {
    // Outside an environment file, hex under such a name is a hash.
    let is_hex = |piece: &[u8]| piece.iter().all(u8::is_ascii_hexdigit);
    let unbroken = |piece: &[u8]| piece.len() >= 20 && looks_random(piece) && !is_hex(piece);
    value.iter().all(|&b| is_any_base64_byte(b))
        && has_letter_and_digit(value)
        && !is_path_or_url(value)
        && match form {
            ValueSyntax::Shell => value.len() >= 16 && looks_random(value),
            _ => value.split(|&b| b == b'-' || b == b'_').any(unbroken),
        }
}

fn is_cookie(value: &[u8]) -> bool {
    let name_end = run_end(value, 0, 64, |b| is_word_byte(b) || b == b'.');
    name_end > 0 && byte_at(value, name_end) == b'=' && value.len() >= name_end + 7
}

/// Too long for a word, and without the humps or breaks of an identifier.
fn is_long_word(value: &[u8]) -> bool {
    looks_random(value) || value.len() >= 20 && value.iter().all(u8::is_ascii_lowercase)
}

/// A path or a URL: where a secret is kept, not the secret.
fn is_path_or_url(value: &[u8]) -> bool {
    let rooted = matches!(
        value,
        [b'/', ..] | [b'.' | b'~', b'/', ..] | [b'.', b'.', b'/', ..] | [_, b':', b'\\', ..]
    );
    contains(value, "://") || (rooted && !looks_random(value))
}

/// `config.token`, `&secret`, `Option<String>`, `env::TOKEN`.
fn is_code_expression(value: &[u8]) -> bool {
    let code = |&b: &u8| is_alnum(b) || b"_.:?!&*<>[]".contains(&b);
    let joined = value
        .windows(2)
        .any(|pair| matches!(pair[0], b'.' | b':' | b'<' | b'[') && pair[1].is_ascii_alphabetic());
    let call = value.contains(&b'(') && !looks_random(value);
    let prefixed = b"&*!@[{".contains(&value[0]) && !has_letter_and_digit(value);
    let constant = value.contains(&b'_')
        && value
            .iter()
            .all(|&b| is_word_byte(b) && !b.is_ascii_lowercase());
    call || prefixed || constant || (joined && value.iter().all(code) && !looks_random(value))
}
