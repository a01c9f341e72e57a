//! Decides whether a value under a suspicious name is a secret, or only code, a reference or a
//! placeholder.

use std::ops::Range;

use super::bytes::{
    LOOKAHEAD, byte_at, contains, has_letter_and_digit, is_alnum, is_any_base64_byte, is_one_of,
    is_word_byte, looks_random, run_end, skip_blanks, split_words,
};
use super::harmless::{
    contains_name, is_code_expression, is_location, is_made_of_words, is_path_or_url,
    is_respelling, is_type_name,
};
use super::literal::ValueSyntax;
use super::matches::{MARKER_PREFIX, SecretMatch};
use super::name::{SecretClass, SecretName};
use super::password::is_password;

/// These types, keywords and status words often stand where a value would.
const NON_VALUES: &str = "string str text bytes bool boolean number integer int varchar any \
    unknown undefined null none nil true false yes required optional empty unset missing hidden \
    masked invalid incorrect password passwd passphrase pass secret token value await async \
    function new this self include omit same-origin test enabled disabled default auto always \
    never prompt ask random plain plaintext cleartext bcrypt scrypt argon2 argon2id pbkdf2 sha256 blank unchanged nullable \
    argument parameter option flag switch instead field";

/// These words mark a value that the reader is meant to replace, as in `your-api-key`.
const PLACEHOLDER_WORDS: &str = "your yours example placeholder changeme dummy redacted todo here";

/// A value that contains one of these is a template, is abbreviated, is already redacted, or sets
/// a colour in a script.
const PLACEHOLDER_MARKS: [&str; 11] = [
    MARKER_PREFIX,
    "${",
    "$(",
    "{{",
    "#{",
    "%s",
    "...",
    "…",
    "***",
    r"\033[",
    r"\e[",
];

/// The longest scheme in an `Authorization` header, such as `Bearer`.
const MAX_SCHEME_LEN: usize = 16;

/// A value made of words that has one of these is a sample from a test or a manual.
const SAMPLE_WORDS: &str = "test fake mock sample invalid";
/// A value made of words that ends with one of these is the name of an object in a store.
const OBJECT_WORDS: &str = "credentials creds tls cert certs config secrets password";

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

impl SecretName {
    /// Tests the value at `range` in the text that has this name, and returns the secret in it.
    pub fn find_in(
        &self,
        text: &[u8],
        range: Range<usize>,
        syntax: ValueSyntax,
    ) -> Option<SecretMatch> {
        find_secret_in_value(text, range, &text[self.range.clone()], self.class, syntax)
    }
}

/// Tests the value at `range`, whose `name` suggests `class`, and returns the secret in it, if any.
pub fn find_secret_in_value(
    text: &[u8],
    range: Range<usize>,
    name: &[u8],
    class: SecretClass,
    syntax: ValueSyntax,
) -> Option<SecretMatch> {
    let value = &text[range.start..range.end.min(range.start + LOOKAHEAD)];
    let (is_secret, kind) = match class {
        SecretClass::Authorization => return find_credentials(&text[..range.end], range.start),
        SecretClass::Cookie => (is_cookie(value), "cookie"),
        SecretClass::Password => (is_password(value, syntax), "password"),
        SecretClass::PossiblePassword => (is_password(value, ValueSyntax::Prose), "password"),
        SecretClass::IssuedSecret | SecretClass::SecretOrName => (
            is_issued_secret(value, syntax) && !is_name_or_setting(value, class, syntax),
            "secret",
        ),
        SecretClass::PossibleSecret => (is_unmistakable_secret(value, syntax), "secret"),
    };
    let spells_name = || {
        !name.is_empty()
            && (is_respelling(name, value)
                || (syntax != ValueSyntax::Shell && contains_name(name, value)))
    };
    (is_secret && !is_placeholder(value) && !spells_name())
        .then(|| SecretMatch::from_context(range, kind))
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

/// Returns whether a value under the name of a token or a secret is words that name something.
fn is_name_or_setting(value: &[u8], class: SecretClass, syntax: ValueSyntax) -> bool {
    let is_color = matches!(value, [b'#', digits @ ..] if digits.len() <= 8);
    let is_user_and_password = syntax == ValueSyntax::Shell && value.contains(&b':');
    // A design token may be wrapped, as in `var(--gray-500)`.
    let inner = value.strip_prefix(b"var(").unwrap_or(value);
    let inner = inner.strip_suffix(b")").unwrap_or(inner);
    let inner = &inner[run_end(inner, 0, 2, |b| b"$@-".contains(&b))..];
    if is_color || is_location(value) {
        return true;
    }
    let words = split_words(inner);
    is_made_of_words(inner)
        && !is_user_and_password
        && (class == SecretClass::SecretOrName
            || value.contains(&b'/')
            || words.iter().any(|word| is_one_of(word, SAMPLE_WORDS))
            || words
                .last()
                .is_some_and(|word| is_one_of(word, OBJECT_WORDS)))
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
        ValueSyntax::Quoted => is_mixed || is_random_or_long_word(value) || is_padded_base64(value),
        _ if is_code_expression(value) || is_type_name(value) => false,
        ValueSyntax::Prose => {
            value.len() >= LONG_SHELL_VALUE_LEN
                && is_mixed
                && value
                    .iter()
                    .all(|&b| is_any_base64_byte(b) || b".~".contains(&b))
                && looks_random(value)
                && !is_made_of_words(value)
        }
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

fn is_padded_base64(value: &[u8]) -> bool {
    value.ends_with(b"=")
        && value.len().is_multiple_of(4)
        && value.iter().all(|&b| is_any_base64_byte(b))
}
