//! The fast pass over every byte, which finds the few places where a detection rule needs to look.
//!
//! A trigger is a short literal, such as `password` or `ghp_`. The pass runs on text that may still
//! be escaped, so it must let through everything that a rule would accept once the escapes are
//! decoded.

use std::ops::Range;

use super::bytes::{
    LOOKAHEAD, byte_at, is_alnum, is_any_base64_byte, is_one_of, is_quote, is_word_byte,
    looks_random, run_end, run_start,
};
use super::command_table::{COMMANDS, Command};
use super::escape::{self, UNICODE_ESCAPE_LEN};
use super::literal_search::{LiteralSearch, Occurrence};
use super::name::{self, SecretClass, SecretName};
use super::token_shapes::{TOKEN_SHAPES, TokenShape};
use super::value::LONG_SHELL_VALUE_LEN;
use super::vocabulary::{AMBIGUOUS_LABELS, PASSWORD_LABELS, TOKEN_LABELS};
use super::{command, login, statement, token};

/// What a trigger may be the sign of, and so which rule examines it.
#[derive(Clone, Copy)]
pub enum DetectionRule {
    /// The trigger is the prefix of this shape of token.
    Token(&'static TokenShape),
    /// The trigger is the fixed part in the middle of a token.
    TokenInfix,
    Jwt,
    PrivateKey,
    /// The trigger is a word in the name of a variable, a header or a long option.
    SecretName,
    /// The trigger may be followed by a bearer token.
    Bearer,
    /// The trigger starts a URL, which may hold `user:password@`.
    Url,
    Webhook,
    /// The trigger is the name of a program that takes passwords as arguments.
    Command(&'static Command),
    /// The trigger may start SQL's `IDENTIFIED BY`.
    IdentifiedBy,
    GoMysqlAddress,
    OracleAddress,
    /// The trigger may be the port in a line of `.pgpass`.
    PostgresPort,
    /// The trigger announces encoded data, in which any match is a coincidence.
    EncodedBlob,
    /// The trigger is a JSON escape that may hide another trigger.
    Escape,
    /// The trigger may start a terminal colour code, which may hide another trigger.
    ColorCode,
}

/// The triggers that come from no other table. All triggers match in any letter case, and a rule that
/// cares about case checks again.
const TRIGGER_WORDS: &[(&str, DetectionRule)] = &[
    ("eyJ", DetectionRule::Jwt),
    ("-----BEG", DetectionRule::PrivateKey),
    ("auth", DetectionRule::SecretName),
    ("authorization", DetectionRule::SecretName),
    ("cookie", DetectionRule::SecretName),
    ("credential", DetectionRule::SecretName),
    ("credentials", DetectionRule::SecretName),
    ("key", DetectionRule::SecretName),
    ("pass", DetectionRule::SecretName),
    ("passphrase", DetectionRule::SecretName),
    ("passwd", DetectionRule::SecretName),
    ("password", DetectionRule::SecretName),
    ("_pw", DetectionRule::SecretName),
    (" pw", DetectionRule::SecretName),
    ("bindpw", DetectionRule::SecretName),
    ("rootpw", DetectionRule::SecretName),
    ("psk", DetectionRule::SecretName),
    ("pwd", DetectionRule::SecretName),
    ("secret", DetectionRule::SecretName),
    ("token", DetectionRule::SecretName),
    ("bearer", DetectionRule::Bearer),
    ("://", DetectionRule::Url),
    ("slack.com/", DetectionRule::Webhook),
    ("/webhooks", DetectionRule::Webhook),
    ("/IncomingWebhook", DetectionRule::Webhook),
    ("/bot/v2/hook", DetectionRule::Webhook),
    (".atlasv1.", DetectionRule::TokenInfix),
    ("7Q~", DetectionRule::TokenInfix),
    ("8Q~", DetectionRule::TokenInfix),
    (":AA", DetectionRule::TokenInfix),
    ("identified", DetectionRule::IdentifiedBy),
    ("@tcp(", DetectionRule::GoMysqlAddress),
    (":thin:", DetectionRule::OracleAddress),
    (":*:", DetectionRule::PostgresPort),
    (":543", DetectionRule::PostgresPort),
    ("432:", DetectionRule::PostgresPort),
    ("433:", DetectionRule::PostgresPort),
    (":6543:", DetectionRule::PostgresPort),
    (":25060:", DetectionRule::PostgresPort),
    (":26257:", DetectionRule::PostgresPort),
    (";base64", DetectionRule::EncodedBlob),
    ("signature", DetectionRule::EncodedBlob),
    ("encrypted", DetectionRule::EncodedBlob),
    (r"\u0", DetectionRule::Escape),
    (r"\u1", DetectionRule::Escape),
    (r"\u3", DetectionRule::Escape),
    (r"\u4", DetectionRule::Escape),
    (r"\u5", DetectionRule::Escape),
    (r"\u6", DetectionRule::Escape),
    (r"\u7", DetectionRule::Escape),
    (r"\ub", DetectionRule::Escape),
    (r"\uc", DetectionRule::Escape),
    (r"\ud", DetectionRule::Escape),
    (r":\/", DetectionRule::Escape),
    (r":\\/", DetectionRule::Escape),
    (r":\\\/", DetectionRule::Escape),
];

/// The trigger words that are common in code and prose.
const FREQUENT_WORDS: [&[u8]; 8] = [
    b"auth",
    b"authorization",
    b"cookie",
    b"credential",
    b"credentials",
    b"key",
    b"secret",
    b"token",
];

/// The ways in which a colour code starts. The escape character alone is too short for a trigger.
const COLOR_CODE_STARTS: &[&str] = &[
    "\x1b[0", "\x1b[1", "\x1b[2", "\x1b[3", "\x1b[4", "\x1b[7", "\x1b[9", "\x1b[K", "\x1b[m",
    r"\x1b[", "^[[",
];

static TRIGGERS: LiteralSearch<DetectionRule> = {
    let mut table = LiteralSearch::new();
    let mut words = TRIGGER_WORDS;
    while let [(literal, rule), rest @ ..] = words {
        table.add(literal, *rule);
        words = rest;
    }
    let mut shapes = TOKEN_SHAPES;
    while let [shape, rest @ ..] = shapes {
        table.add(shape.prefix, DetectionRule::Token(shape));
        shapes = rest;
    }
    let mut commands = COMMANDS;
    while let [command, rest @ ..] = commands {
        table.add_all(command.programs, DetectionRule::Command(command));
        commands = rest;
    }
    table.add_all(COLOR_CODE_STARTS, DetectionRule::ColorCode);
    table.add_all(PASSWORD_LABELS, DetectionRule::SecretName);
    table.add_all(AMBIGUOUS_LABELS, DetectionRule::SecretName);
    table.add_all(TOKEN_LABELS, DetectionRule::SecretName);
    table
};

/// One occurrence of a trigger, at `start..end` in a text.
pub struct TriggerHit {
    /// Tells the triggers apart.
    pub trigger_id: usize,
    pub rule: DetectionRule,
    pub start: usize,
    pub end: usize,
}

/// Returns the promising occurrences of all triggers in `text`, sorted by their ends.
pub fn find_triggers(text: &[u8]) -> Vec<TriggerHit> {
    let mut found = Vec::new();
    TRIGGERS.for_each_occurrence(text, |mut occurrence| {
        // The space in ` pw` only makes the literal long enough.
        occurrence.range.start += usize::from(occurrence.literal[0] == b' ');
        if is_promising(text, &occurrence) {
            found.push(TriggerHit {
                trigger_id: occurrence.literal_id,
                rule: occurrence.value,
                start: occurrence.range.start,
                end: occurrence.range.end,
            });
        }
    });
    found.sort_by_key(|hit| hit.end);
    found
}

/// Rules out most hits of the frequent triggers cheaply, which saves decoding their surroundings.
fn is_promising(text: &[u8], occurrence: &Occurrence<DetectionRule>) -> bool {
    let Range { start, end } = occurrence.range;
    let is_exact = || text[start..end] == *occurrence.literal;
    let starts_word = || token::is_word_start(text, start) || follows_escape(text, start);
    match occurrence.value {
        DetectionRule::Token(shape) => {
            let body_end = || run_end(text, end, shape.min_body_len, shape.is_body_byte);
            is_exact()
                && starts_word()
                && (body_end() - end == shape.min_body_len || byte_at(text, body_end()) == b'\\')
        }
        DetectionRule::Command(command) => {
            is_exact() && starts_word() && command::may_be_invoked(text, start..end, command)
        }
        DetectionRule::Jwt | DetectionRule::TokenInfix => is_exact(),
        DetectionRule::SecretName => may_have_value(text, start..end),
        DetectionRule::IdentifiedBy => statement::may_be_identified_by(text, start..end),
        DetectionRule::PostgresPort => login::may_be_pgpass_line(text, end),
        DetectionRule::Url => {
            let stop = run_end(text, end, LOOKAHEAD, |b| {
                b > b' ' && !b"/@\"\\".contains(&b)
            });
            matches!(text[stop..], [b'@', ..] | [b'\\', b'u' | b'\\', ..])
                || stop - end == LOOKAHEAD
        }
        DetectionRule::Escape if text[start] == b'\\' => escape::leading_escape(&text[start..])
            .is_some_and(|(c, _)| c.is_alphanumeric() || "-_.:/ \x1b".contains(c)),
        _ => true,
    }
}

/// Returns whether the letters before `start` may be the end of an escape, such as `\n`.
fn follows_escape(text: &[u8], start: usize) -> bool {
    let letters_start = run_start(text, start, UNICODE_ESCAPE_LEN - 1, is_alnum);
    text[..letters_start].ends_with(b"\\")
}

/// Returns whether the trigger `word` is in a name that suggests a secret and that may be given a
/// value.
fn may_have_value(text: &[u8], word: Range<usize>) -> bool {
    // By far the most hits are the start of a longer word, such as `tokens`, `author` or `passed`.
    if byte_at(text, word.end).is_ascii_lowercase() && text[word.end - 1].is_ascii() {
        return false;
    }
    let name = name::name_around(text, word.clone());
    let is_separator_byte = |b| is_quote(b) || b"\\]* \t:=>,".contains(&b);
    let value_start = run_end(text, name.end, LOOKAHEAD, is_separator_byte);
    let separator = &text[name.end..value_start];
    let is_escaped =
        separator.ends_with(b"\\") && matches!(byte_at(text, value_start), b'u' | b't' | b'/');
    let is_assigned =
        text[name.start..].starts_with(b"--") || separator.iter().any(|b| b":=>".contains(b));
    // The words for a password are rare, and its value can look like anything.
    let is_frequent = is_one_of(&text[name.clone()], "pass pwd passwd")
        || FREQUENT_WORDS
            .iter()
            .any(|frequent| text[word.clone()].eq_ignore_ascii_case(frequent));
    let has_other_syntax = !is_frequent || is_escaped || may_have_unassigned_value(text, &name);
    if !is_assigned && !has_other_syntax {
        return false;
    }
    match SecretName::around(text, word).map(|name| name.class) {
        Some(SecretClass::PossibleSecret) => {
            let is_encoded = |b| is_any_base64_byte(b) || b == b'\\';
            let value = &text[value_start..run_end(text, value_start, LOOKAHEAD, is_encoded)];
            let may_be_random =
                value.len() >= LONG_SHELL_VALUE_LEN && value.iter().any(u8::is_ascii_digit);
            is_escaped || (is_frequent && has_other_syntax) || (is_assigned && may_be_random)
        }
        class => class.is_some(),
    }
}

/// Returns whether the name follows a command that sets it or a `name` field, heads a column, or is
/// soon followed by random text.
fn may_have_unassigned_value(text: &[u8], name: &Range<usize>) -> bool {
    const NEARBY_LEN: usize = 96;
    let previous_end = run_start(text, name.start, 16, |b| {
        is_quote(b) || b"\\ :=>".contains(&b)
    });
    let previous = &text[run_start(text, previous_end, 4, is_alnum)..previous_end];
    let is_set = is_one_of(previous, "env tenv set")
        || (name.start - previous_end > 1 && is_one_of(previous, "name key"));
    let next = &text[run_end(text, name.end, 32, |b| is_quote(b) || b" *".contains(&b))..];
    if is_set
        || matches!(next, [b'|', b' ' | b'\\' | b'\n', ..])
        || next.starts_with("│".as_bytes())
    {
        return true;
    }
    let nearby = &text[name.end..text.len().min(name.end + NEARBY_LEN)];
    let is_in_code = matches!(nearby, [b'(' | b')' | b'.' | b'[' | b'/' | b';' | b',', ..]);
    let is_random = |word: &[u8]| {
        word.len() >= LONG_SHELL_VALUE_LEN
            && looks_random(word)
            && word.iter().any(u8::is_ascii_digit)
    };
    !is_in_code
        && nearby
            .split(|&b| !is_word_byte(b) && !b"+/".contains(&b))
            .any(is_random)
}
