//! Finds secrets that are stated in prose or Markdown, as in "the password for staging is …" or
//! "**Password:** …".

use std::ops::Range;

use super::bytes::{
    LOOKAHEAD, byte_at, contains_word, is_alnum, is_one_of, is_quote, run_end, run_start,
    skip_blanks, skip_to_next_line, word_at, word_before,
};
use super::literal::{
    ValueSyntax, is_first_on_line, is_last_on_line, quoted_value, unquoted_value_end,
};
use super::matches::SecretMatch;
use super::name::{SecretClass, SecretName};

/// These signs and particles join a label to its value.
#[rustfmt::skip]
const LINK_SIGNS: &[&str] = &[
    ":", "：", "=", "＝", "→", "—", "–", "- ", "是", "为", "為", "成", "は", "を", "는", "은",
    "คือ", "هي ", "это ", "é ", "è ", "là ",
];
/// These verbs do the same.
const LINK_WORDS: &str = "is was be are remains becomes ist lautet es est sera adalah jest je";
/// These words may come between the link and the value.
const FILLER_WORDS: &str = "now just still currently simply always probably actually set reset \
    changed to";
/// These words start a phrase between a label and its link, as in "password for staging is".
const QUALIFIER_WORDS: &str = "for of to on in at from i we you they that has will should would \
    changed set reset updated here there";
/// After one of these verbs, "to" is a link.
const CHANGE_VERBS: &str = "set sets setting reset change changed changing update updated rotate \
    rotated";
/// After one of these words, a label needs no link, as in "sign in with password …".
const WORDS_BEFORE_BARE_LABEL: &str = "with use using and the my our new try enter default admin \
    root temporary";

const OPENING_QUOTES: [&str; 6] = ["“", "‘", "«", "„", "「", "『"];

/// The most bytes between a label and its link.
const MAX_QUALIFIER_LEN: usize = 80;
const MAX_FILLERS: usize = 4;
const MAX_TAG_LEN: usize = 16;

/// Finds the secret that the sentence around `name` states.
pub fn find_stated_secret(text: &[u8], name: &SecretName) -> Option<SecretMatch> {
    let label_end = run_end(text, name.range.end, 4, |b| is_quote(b) || b == b'*');
    let next = skip_blanks(text, label_end);
    if let Some(secret) = find_after_html_label(text, name) {
        return Some(secret);
    }
    let is_plain_assignment = matches!(text[next..], [b':' | b'=', ..])
        && !text[name.range.end..].starts_with(b"*")
        && !matches!(text[next + 1..], [b'*' | b'_', ..]);
    if is_plain_assignment {
        // The rule for assignments has judged what follows directly, and knows code from data.
        return find_on_next_line(text, name, next + 1)
            .or_else(|| find_after_user_name(text, name, next + 1));
    }
    find_after_link(text, name, next)
        .or_else(|| find_after_qualifier(text, name, next))
        .or_else(|| find_after_bare_label(text, name, label_end))
        .or_else(|| find_before_label(text, name))
}

/// Finds the value in `<b>Password:</b> …` or `<td>Password</td><td>…</td>`.
fn find_after_html_label(text: &[u8], name: &SecretName) -> Option<SecretMatch> {
    let mut start = run_end(text, name.range.end, 1, |b| b == b':');
    if !text[start..].starts_with(b"</") {
        return None;
    }
    for _ in 0..MAX_FILLERS {
        if byte_at(text, start) == b'<' {
            start = run_end(text, start, MAX_TAG_LEN, |b| b != b'>');
            start = run_end(text, start, MAX_TAG_LEN, |b| b">: ".contains(&b));
        }
    }
    let end = unquoted_value_end(text, start, LOOKAHEAD, b"<");
    name.find_in(text, start..end, ValueSyntax::Prose)
}

/// Returns the end of the link at `position`, if there is one.
fn link_end(text: &[u8], name: &SecretName, position: usize) -> Option<usize> {
    let rest = &text[position..];
    if let Some(sign) = LINK_SIGNS.iter().find(|s| rest.starts_with(s.as_bytes())) {
        return Some(position + sign.len());
    }
    if !text[..position].ends_with(b" ") {
        return None;
    }
    let word = word_at(text, position);
    let clause = &text[name.range.start.saturating_sub(MAX_QUALIFIER_LEN)..position];
    let is_link =
        is_one_of(word, LINK_WORDS) || (word == b"to" && contains_word(clause, CHANGE_VERBS));
    is_link.then_some(position + word.len())
}

/// Finds the value after the link at `position`.
fn find_after_link(text: &[u8], name: &SecretName, position: usize) -> Option<SecretMatch> {
    let mut start = link_end(text, name, position)?;
    for _ in 0..MAX_FILLERS {
        start = run_end(text, start, 8, |b| b" \t*_:".contains(&b));
        let word = word_at(text, start);
        if text[start..].starts_with("：".as_bytes()) {
            start += "：".len();
        } else if is_one_of(word, FILLER_WORDS) && byte_at(text, start + word.len()) == b' ' {
            start += word.len();
        } else {
            break;
        }
    }
    // A bold label with one word after it is a setting, so even a plain word counts.
    let is_bold_label =
        position <= name.range.end + 2 && text[name.range.end..start].contains(&b'*');
    let value = value_at(text, start)?;
    let is_setting = is_bold_label && is_last_on_line(text, value.end);
    let syntax = if is_setting && text[value.clone()].iter().all(u8::is_ascii_lowercase) {
        ValueSyntax::Setting
    } else {
        syntax_in_prose(text, &value)
    };
    name.find_in(text, value, syntax)
        .or_else(|| find_on_next_line(text, name, start))
        .or_else(|| find_after_user_name(text, name, start))
}

/// Finds the value in "password for the staging database is …".
fn find_after_qualifier(text: &[u8], name: &SecretName, start: usize) -> Option<SecretMatch> {
    let has_qualifier = name.is_translated(text)
        || text[start - 1..].starts_with(b" (")
        || is_one_of(word_at(text, start), QUALIFIER_WORDS);
    if !has_qualifier {
        return None;
    }
    let ends_clause = |position: usize| {
        let rest = &text[position..];
        matches!(
            rest,
            [b'\n' | b';' | b'|', ..] | [b'.' | b',' | b'?', b' ', ..]
        ) || ["。", "，", "；"]
            .iter()
            .any(|s| rest.starts_with(s.as_bytes()))
    };
    // A colon inside a word, as in `localhost:5432`, is no link.
    let is_inside_word = |position: usize| {
        text[position].is_ascii_punctuation()
            && is_alnum(text[position - 1])
            && !matches!(byte_at(text, position + 1), b' ' | b'*' | b'\n')
    };
    (start..text.len().min(start + MAX_QUALIFIER_LEN))
        .take_while(|&position| !ends_clause(position))
        .filter(|&position| !is_inside_word(position))
        .find_map(|position| find_after_link(text, name, position))
}

/// Finds the value in "with password …", or on a line of settings that has no separator.
fn find_after_bare_label(text: &[u8], name: &SecretName, label_end: usize) -> Option<SecretMatch> {
    let value = value_at(text, skip_blanks(text, label_end))?;
    let is_spaced = matches!(byte_at(text, label_end), b' ' | b'\t');
    let is_setting = is_first_on_line(text, name.range.start)
        && is_last_on_line(
            text,
            run_end(text, value.end, 2, |b| is_quote(b) || b == b';'),
        );
    let previous_word = &text[word_before(text, name.range.start)];
    let is_introduced = is_setting || is_one_of(previous_word, WORDS_BEFORE_BARE_LABEL);
    let is_label = if name.is_translated(text) {
        is_spaced || !text[label_end - 1].is_ascii()
    } else {
        is_spaced && is_introduced
    };
    let is_certain = matches!(
        name.class,
        SecretClass::Password | SecretClass::IssuedSecret
    );
    (is_label && is_certain).then(|| name.find_in(text, value, ValueSyntax::Prose))?
}

/// Finds the value in "use … as the password".
fn find_before_label(text: &[u8], name: &SecretName) -> Option<SecretMatch> {
    let mut link = word_before(text, name.range.start);
    if is_one_of(&text[link.clone()], "the my your our its") {
        link = word_before(text, link.start);
    }
    if name.class != SecretClass::Password || !is_one_of(&text[link.clone()], "as is") {
        return None;
    }
    let value = value_at(text, word_before(text, link.start).start)?;
    name.find_in(text, value, ValueSyntax::Prose)
}

/// Finds a value that has the next line to itself, perhaps in a block of code or of YAML.
fn find_on_next_line(text: &[u8], name: &SecretName, label_end: usize) -> Option<SecretMatch> {
    let line_end = run_end(text, label_end, 6, |b| b" |>-".contains(&b));
    let mut start = skip_to_next_line(text, line_end)?;
    start = skip_to_next_line(text, start).unwrap_or(start);
    if text[start..].starts_with(b"```") {
        start = skip_to_next_line(text, start + 3 + word_at(text, start + 3).len())?;
    }
    let value = value_at(text, start)?;
    let is_alone = is_last_on_line(text, run_end(text, value.end, 1, is_quote));
    // In Python, `if password:` is followed by code.
    let is_condition = is_one_of(
        &text[word_before(text, name.range.start)],
        "if not and or in",
    );
    let is_assignment = text[value.clone()].contains(&b'=') && !text[value.clone()].ends_with(b"=");
    (is_alone && !is_condition && !is_assignment)
        .then(|| name.find_in(text, value, ValueSyntax::Prose))?
}

/// Finds the password in "credentials: admin / …".
fn find_after_user_name(text: &[u8], name: &SecretName, start: usize) -> Option<SecretMatch> {
    let user_end = run_end(text, skip_blanks(text, start), LOOKAHEAD, |b| b > b' ');
    let is_login =
        name.class == SecretClass::Password || is_one_of(&text[name.range.clone()], "credentials");
    if !is_login || !text[user_end..].starts_with(b" / ") {
        return None;
    }
    let value = value_at(text, user_end + " / ".len())?;
    SecretName::UNNAMED_PASSWORD.find_in(text, value, ValueSyntax::Prose)
}

/// Returns the word or the quotation at `start`, without the punctuation around it.
pub fn value_at(text: &[u8], start: usize) -> Option<Range<usize>> {
    if is_quote(byte_at(text, start)) {
        return quoted_value(text, start);
    }
    let rest = text.get(start..)?;
    let quote = OPENING_QUOTES
        .iter()
        .find(|q| rest.starts_with(q.as_bytes()));
    let start = run_end(text, start + quote.map_or(0, |q| q.len()), 2, |b| b == b'*');
    let end = unquoted_value_end(text, start, LOOKAHEAD, b"");
    if end - start == LOOKAHEAD {
        return Some(start..end);
    }
    Some(start..run_start(text, end, end - start, |b| b".,;:)*?".contains(&b)))
}

/// Returns how much evidence a value in prose needs. Quotes show that plain words are meant
/// literally, but they also surround identifiers.
pub fn syntax_in_prose(text: &[u8], value: &Range<usize>) -> ValueSyntax {
    let content = &text[value.start..value.end.min(value.start + LOOKAHEAD)];
    let is_quoted = is_quote(byte_at(text, value.start.wrapping_sub(1)));
    let is_plain = |b: &u8| b.is_ascii_lowercase() || *b == b' ' || !b.is_ascii();
    if is_quoted && content.iter().all(is_plain) && !content.ends_with(b"ed") {
        ValueSyntax::Quoted
    } else {
        ValueSyntax::Prose
    }
}
