//! Decides whether a value is a password. A person chose it, so it can look like anything, and the
//! evidence that is needed depends on how the value is written.

use super::bytes::{contains, has_letter_and_digit, is_one_of, is_word_byte, split_words};
use super::harmless::{
    is_code_expression, is_location, is_made_of_words, is_path_or_url, is_technical_term,
    is_type_name,
};
use super::literal::ValueSyntax;
use super::vocabulary::is_label_or_message;

const MIN_PASSWORD_CHARS: usize = 4;
/// A password has at least this many letters and digits.
const MIN_PASSWORD_ALNUMS: usize = 3;
/// In prose or code, an unquoted password must be this long to count.
const MIN_CHOSEN_CHARS: usize = 6;
/// A longer quoted value with spaces is taken for prose.
const MAX_PASSPHRASE_CHARS: usize = 64;
/// A longer run of a script without spaces or letter case is taken for prose.
const MAX_CASELESS_CHARS: usize = 12;
/// This many words with hyphens between them count as a passphrase in prose.
const MIN_PASSPHRASE_WORDS: usize = 4;

/// These symbols are common inside passwords and rare inside words and identifiers.
const PASSWORD_SYMBOLS: &[u8] = b"!@#$%^&*+~";

/// A number with one of these words is a measure, as in `12-character` or `90days`.
const UNIT_WORDS: &str = "bit bits byte bytes char chars character characters digit digits letter \
    letters word words day days hour hours minute minutes second seconds ms times factor";

/// Tests the value of a name that suggests a password.
pub fn is_password(value: &[u8], syntax: ValueSyntax) -> bool {
    let text = String::from_utf8_lossy(value);
    let is_significant = |c: &char| c.is_ascii_alphanumeric() || !c.is_ascii();
    if text.chars().count() < MIN_PASSWORD_CHARS
        || text.chars().filter(is_significant).count() < MIN_PASSWORD_ALNUMS
        || !text.contains(char::is_alphanumeric)
        || is_path_or_url(value)
        || is_location(value)
    {
        return false;
    }
    if syntax == ValueSyntax::Shell && value.is_ascii() {
        return true;
    }
    if is_label_or_message(&text) || is_caseless_prose(&text) {
        return false;
    }
    let is_plain_word = text
        .chars()
        .all(|c| c.is_alphabetic() || c == '-' || c == '_');
    match syntax {
        ValueSyntax::Shell => true,
        ValueSyntax::Quoted if value.contains(&b' ') => is_passphrase(&text),
        ValueSyntax::Quoted => !is_name_of_a_password(value),
        ValueSyntax::Prose => looks_chosen(&text) && !is_other_notation(value),
        _ if is_code_expression(value) || is_type_name(value) => false,
        ValueSyntax::Setting if is_plain_word && value.is_ascii() => {
            // A capital makes it a type, an underscore a variable, and this ending a status.
            !value.iter().any(|&b| b.is_ascii_uppercase() || b == b'_') && !value.ends_with(b"ed")
        }
        ValueSyntax::Setting => true,
        ValueSyntax::Unquoted => looks_chosen(&text) && !is_numbered_variable(value),
    }
}

fn is_passphrase(text: &str) -> bool {
    let is_sentence =
        !text.starts_with(char::is_lowercase) && !has_letter_and_digit(text.as_bytes());
    text.starts_with(char::is_alphanumeric)
        && !is_sentence
        && !text.ends_with('.')
        && text.chars().count() <= MAX_PASSPHRASE_CHARS
}

fn is_caseless_prose(text: &str) -> bool {
    let is_caseless = |c: &char| c.is_alphabetic() && !c.is_lowercase() && !c.is_uppercase();
    text.chars().filter(is_caseless).count() > MAX_CASELESS_CHARS
}

/// Returns whether the value only names a password, as `user_password` and `auth/newPassword` do.
fn is_name_of_a_password(value: &[u8]) -> bool {
    let value = value.strip_suffix(b":").unwrap_or(value);
    let is_separated = value.iter().any(|b| b"_-./:".contains(b));
    is_one_of(value, "password")
        || (is_separated
            && !value.iter().any(u8::is_ascii_digit)
            && value
                .iter()
                .all(|&b| is_word_byte(b) || b"./:@".contains(&b))
            && contains(&value.to_ascii_lowercase(), "passw"))
}

/// Returns whether the value is a variable such as `password2` or `newPass1`.
fn is_numbered_variable(value: &[u8]) -> bool {
    let [stem @ .., b'0'..=b'9'] = value else {
        return false;
    };
    let is_password_word = |word: &&[u8]| is_one_of(word, "password passwd pass pwd");
    stem.iter().all(|&b| b.is_ascii_alphabetic() || b == b'_')
        && stem.first().is_some_and(u8::is_ascii_lowercase)
        && split_words(stem).last().is_some_and(is_password_word)
}

/// Returns whether the text is unlike any word: it has a digit, a symbol or, outside ASCII, a
/// capital in the middle.
fn looks_chosen(text: &str) -> bool {
    let value = text.as_bytes();
    if text.chars().count() < MIN_CHOSEN_CHARS || text.contains(' ') {
        return false;
    }
    let has_letter = text.contains(char::is_alphabetic);
    let has_inner_symbol = value[1..value.len() - 1]
        .iter()
        .any(|b| PASSWORD_SYMBOLS.contains(b));
    let has_inner_capital = || {
        let mut pairs = text.chars().zip(text.chars().skip(1));
        pairs.any(|(a, b)| a.is_lowercase() && b.is_uppercase())
    };
    let is_hyphenated_phrase = || {
        let is_word = |word: &str| word.len() > 2 && word.chars().all(char::is_lowercase);
        text.split('-').count() >= MIN_PASSPHRASE_WORDS && text.split('-').all(is_word)
    };
    value.iter().all(u8::is_ascii_digit)
        || (has_letter && (has_inner_symbol || value.iter().any(u8::is_ascii_digit)))
        || (!text.is_ascii() && has_inner_capital())
        || is_hyphenated_phrase()
}

/// Returns whether a word in prose is code, a term, a measure, a version or an address.
fn is_other_notation(value: &[u8]) -> bool {
    let words = split_words(value);
    let is_measure = value[0].is_ascii_digit()
        && words
            .first()
            .is_some_and(|word| is_one_of(word, UNIT_WORDS));
    let is_version_or_ticket = match words[..] {
        [word] if is_one_of(word, "v") => true,
        [word] => word.iter().all(u8::is_ascii_uppercase) && value.get(word.len()) == Some(&b'-'),
        _ => false,
    };
    let is_test_name = words.len() > 1
        && (value.starts_with(b"test_") || (words[0] == b"Test" && value[4].is_ascii_uppercase()));
    let is_email = value.contains(&b'@') && {
        let top_level_domain = value.rsplit(|&b| b == b'.').next().unwrap_or_default();
        top_level_domain.iter().all(u8::is_ascii_lowercase)
    };
    let is_path = value.contains(&b'/') && is_made_of_words(value);
    is_measure
        || is_version_or_ticket
        || is_test_name
        || is_email
        || is_path
        || (value.contains(&b'<') && value.contains(&b'>'))
        || contains(value, "&quot")
        || value.starts_with(b"\\")
        || value.starts_with(b"--")
        || value.starts_with(b"0x")
        || is_code_expression(value)
        || is_technical_term(value)
        || is_type_name(value)
        || is_numbered_variable(value)
}
