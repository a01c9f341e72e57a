//! Finds secrets whose name is itself a value: `name` and `value` fields as in Kubernetes and ECS,
//! XML attributes, and the arguments of a call such as `setProperty("password", "…")`.

use std::ops::Range;

use super::bytes::{
    LOOKAHEAD, byte_at, is_one_of, is_quote, is_word_byte, run_end, run_start, skip_blanks,
    split_words, word_at,
};
use super::literal::{ValueSyntax, is_last_on_line, quoted_value, unquoted_value_end};
use super::matches::SecretMatch;
use super::name::{SecretClass, SecretName};

/// The last word of a field that holds a name, as in `name` or `ParameterKey`.
const NAME_FIELDS: &str = "name key variable";
/// The most bytes between a name and the field that holds its value.
const MAX_FIELD_DISTANCE: usize = 160;
/// The longest path before a name, as in `/prod/db/password`.
const MAX_PATH_LEN: usize = 96;

/// Finds the secret that is paired with `name`.
pub fn find_paired_secret(text: &[u8], name: &SecretName) -> Option<SecretMatch> {
    let path_start = run_start(text, name.range.start, MAX_PATH_LEN, |b| {
        is_word_byte(b) || b"./:".contains(&b)
    });
    if let Some(value) = argument_after(text, name, path_start) {
        return name.find_in(text, value, ValueSyntax::Prose);
    }
    let field_start = name_field_before(text, path_start)?;
    if let Some(value) = element_text_after(text, name.range.end) {
        return name.find_in(text, value, ValueSyntax::Prose);
    }
    let start = value_field_after(text, name.range.end)
        .or_else(|| value_field_before(text, field_start))?;
    if is_quote(byte_at(text, start)) {
        return name.find_in(text, quoted_value(text, start)?, ValueSyntax::Quoted);
    }
    if text[..start].ends_with(b">") {
        let end = unquoted_value_end(text, start, LOOKAHEAD, b"<");
        return name.find_in(text, start..end, ValueSyntax::Quoted);
    }
    let end = unquoted_value_end(text, start, LOOKAHEAD, b",}");
    let syntax = if is_last_on_line(text, end) {
        ValueSyntax::Setting
    } else {
        ValueSyntax::Unquoted
    };
    name.find_in(text, start..end, syntax)
}

/// Returns the string in `setPassword("…")`, or the second one in `set("password", "…")`.
fn argument_after(text: &[u8], name: &SecretName, path_start: usize) -> Option<Range<usize>> {
    let is_first_argument = matches!(
        text[..path_start],
        [.., b'(', b'"' | b'\''] | [.., b'(', b' ', b'"' | b'\'']
    );
    let start = match text[name.range.end..] {
        [b'(', ..] if name.class == SecretClass::Password => name.range.end + 1,
        [b'"' | b'\'', b',', ..] if is_first_argument => skip_blanks(text, name.range.end + 2),
        _ => return None,
    };
    is_quote(byte_at(text, start)).then(|| quoted_value(text, start))?
}

/// Returns the start of the `name:`, `key="`, `<name>` or `--name` that ends at `end`.
fn name_field_before(text: &[u8], end: usize) -> Option<usize> {
    let field_end = run_start(text, end, 16, |b| is_quote(b) || b" \t:=>".contains(&b));
    let field_start = run_start(text, field_end, 32, is_word_byte);
    let field = &text[field_start..field_end];
    let has_operator = text[field_end..end].iter().any(|b| b":=>".contains(b));
    let holds_name = || {
        split_words(field)
            .last()
            .is_some_and(|w| is_one_of(w, NAME_FIELDS))
    };
    ((has_operator || field.starts_with(b"--")) && holds_name()).then_some(field_start)
}

/// Returns the text in `<entry key="password">…</entry>`.
fn element_text_after(text: &[u8], name_end: usize) -> Option<Range<usize>> {
    let start = name_end + 2;
    if !matches!(text[name_end..], [b'"' | b'\'', b'>', ..]) {
        return None;
    }
    let end = unquoted_value_end(text, start, LOOKAHEAD, b"<");
    text[end..].starts_with(b"</").then_some(start..end)
}

/// If the word at `start` is a field that holds a value, returns where that value starts.
fn value_start(text: &[u8], start: usize) -> Option<usize> {
    let field = word_at(text, start);
    let is_tag = text[..start].ends_with(b"<");
    let is_value_field = split_words(field)
        .last()
        .is_some_and(|w| is_one_of(w, "value"))
        || (is_tag && field == b"string");
    if !is_value_field {
        return None;
    }
    let operator = skip_blanks(text, run_end(text, start + field.len(), 1, is_quote));
    match text[operator..] {
        [b'=', b'>', ..] => Some(skip_blanks(text, operator + 2)),
        [b':' | b'=', ..] => Some(skip_blanks(text, operator + 1)),
        [b'>', ..] if is_tag => Some(operator + 1),
        _ => field.starts_with(b"--").then_some(operator),
    }
}

fn is_word_start(text: &[u8], position: usize) -> bool {
    is_word_byte(text[position]) && !is_word_byte(byte_at(text, position.wrapping_sub(1)))
}

/// Returns the start of the value that follows a name in the same item.
fn value_field_after(text: &[u8], name_end: usize) -> Option<usize> {
    let ends_item = |position: usize| {
        let is_next_name = is_word_start(text, position)
            && !text[..position].ends_with(b"</")
            && is_one_of(word_at(text, position), "name key valueFrom ParameterKey");
        is_next_name
            || matches!(
                text[position..],
                [b'}' | b'{', ..] | [b'/', b'>', ..] | [b'-', b' ', ..] | [b'\n', b'\n', ..]
            )
    };
    (name_end..text.len().min(name_end + MAX_FIELD_DISTANCE))
        .take_while(|&position| !ends_item(position))
        .filter(|&position| is_word_start(text, position))
        .find_map(|position| value_start(text, position))
}

/// Returns the start of the value in an item that has its value first and its name second.
fn value_field_before(text: &[u8], name_field: usize) -> Option<usize> {
    let item_start = (name_field.saturating_sub(MAX_FIELD_DISTANCE)..name_field)
        .rfind(|&position| matches!(text[position..], [b'{' | b'<', ..] | [b'-', b' ', ..]))?;
    let mut words = (item_start..name_field).filter(|&position| is_word_start(text, position));
    // A value that comes after another name belongs to that name.
    if words
        .clone()
        .any(|position| is_one_of(word_at(text, position), "name key"))
    {
        return None;
    }
    words.find_map(|position| value_start(text, position))
}
