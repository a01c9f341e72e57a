//! The fast pass over every byte, which finds the few places where a detection rule needs to look.
//!
//! A trigger is a short literal, such as `password` or `ghp_`. The pass runs on text that may still
//! be escaped, so it must let through everything that a rule would accept once the escapes are
//! decoded.

use super::assignment::name_around;
use super::bytes::{
    LOOKAHEAD, byte_at, contains, is_alnum, is_any_base64_byte, is_quote, is_word_byte, run_end,
    run_start,
};
use super::escape::{self, UNICODE_ESCAPE_LEN};
use super::login::CURL_LOOKBEHIND;
use super::name::{self, SecretClass};
use super::token::{self, TOKEN_SHAPES, TokenShape};
use super::value::LONG_SHELL_VALUE_LEN;

/// What a trigger may be the sign of, and so which rule examines it.
#[derive(Clone, Copy)]
pub enum DetectionRule {
    /// The trigger is the prefix of this shape of token.
    Token(&'static TokenShape),
    Jwt,
    PrivateKey,
    /// The trigger is a word in the name of a variable, a header or a long option.
    SecretName,
    /// The trigger may be followed by a bearer token.
    Bearer,
    /// The trigger starts a URL, which may hold `user:password@`.
    Url,
    Webhook,
    /// The trigger may be curl's `-u` or `--user`.
    UserOption,
    /// The trigger may be a `-p` that takes a password.
    PasswordOption,
    /// The trigger announces encoded data, in which any match is a coincidence.
    EncodedBlob,
    /// The trigger is a JSON escape that may hide another trigger.
    Escape,
}

/// The triggers other than the prefixes of tokens. They match in any letter case, and a rule that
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
    ("pwd", DetectionRule::SecretName),
    ("secret", DetectionRule::SecretName),
    ("token", DetectionRule::SecretName),
    ("bearer", DetectionRule::Bearer),
    ("://", DetectionRule::Url),
    ("slack.com/", DetectionRule::Webhook),
    ("/webhooks", DetectionRule::Webhook),
    (" -u", DetectionRule::UserOption),
    ("-user", DetectionRule::UserOption),
    (" -p", DetectionRule::PasswordOption),
    (";base64", DetectionRule::EncodedBlob),
    ("signature", DetectionRule::EncodedBlob),
    ("encrypted", DetectionRule::EncodedBlob),
    (r"\u00", DetectionRule::Escape),
    (r":\/", DetectionRule::Escape),
    (r":\\/", DetectionRule::Escape),
    (r":\\\/", DetectionRule::Escape),
];

/// The number of triggers. Their ids count through [`TRIGGER_WORDS`] and then [`TOKEN_SHAPES`].
pub const TRIGGER_COUNT: usize = TRIGGER_WORDS.len() + TOKEN_SHAPES.len();

/// Returns a trigger's literal and its rule.
const fn trigger_by_id(id: usize) -> (&'static [u8], DetectionRule) {
    if id < TRIGGER_WORDS.len() {
        (TRIGGER_WORDS[id].0.as_bytes(), TRIGGER_WORDS[id].1)
    } else {
        let shape = &TOKEN_SHAPES[id - TRIGGER_WORDS.len()];
        (shape.prefix.as_bytes(), DetectionRule::Token(shape))
    }
}

/// Returns the offset of a trigger's anchor, which is the three bytes of its literal that are least
/// likely to occur by chance.
const fn anchor_offset(literal: &[u8]) -> usize {
    const fn rarity(byte: u8) -> usize {
        let commonest_first = b"etsnoiar lcdu-pm_h/.gfkbwyv";
        let mut rank = 0;
        while rank < commonest_first.len() && commonest_first[rank] != byte.to_ascii_lowercase() {
            rank += 1;
        }
        rank
    }
    let mut best_offset = 0;
    let mut best_score = 0;
    let mut i = 0;
    while i + 3 <= literal.len() {
        let score = rarity(literal[i]) + rarity(literal[i + 1]) + rarity(literal[i + 2]);
        if score > best_score {
            (best_offset, best_score) = (i, score);
        }
        i += 1;
    }
    best_offset
}

const HASH_BITS: u32 = 16;
/// Keeps the first three bytes of a little-endian word, without the bit for lower case.
const CASE_FOLDING_MASK: u32 = 0x00df_dfdf;
/// This odd constant, taken from MurmurHash3, spreads the input over the top bits.
const HASH_MULTIPLIER: u32 = 0x85eb_ca6b;

/// Hashes the first three of four bytes, ignoring letter case.
const fn hash_anchor(bytes: [u8; 4]) -> usize {
    let folded = u32::from_le_bytes(bytes) & CASE_FOLDING_MASK;
    (folded.wrapping_mul(HASH_MULTIPLIER) >> (32 - HASH_BITS)) as usize
}

/// A hash table from anchors to triggers, with chains for collisions. A link is a trigger's id plus
/// one, and 0 ends a chain.
///
/// It is built at compile time, so it adds nothing to a hook's start-up. Unlike a packed SIMD
/// search, it does not slow down as short, case-insensitive literals are added.
struct TriggerTable {
    /// The start of the chain for each hash.
    first_link: [u8; 1 << HASH_BITS],
    /// The link that follows each trigger in its chain.
    next_link: [u8; TRIGGER_COUNT],
    /// The offset of each trigger's anchor within its literal.
    anchor_offsets: [usize; TRIGGER_COUNT],
}

static TRIGGER_TABLE: TriggerTable = {
    assert!(TRIGGER_COUNT < u8::MAX as usize);
    let mut table = TriggerTable {
        first_link: [0; 1 << HASH_BITS],
        next_link: [0; TRIGGER_COUNT],
        anchor_offsets: [0; TRIGGER_COUNT],
    };
    let mut id = 0;
    while id < TRIGGER_COUNT {
        let literal = trigger_by_id(id).0;
        let anchor = anchor_offset(literal);
        let slot = hash_anchor([literal[anchor], literal[anchor + 1], literal[anchor + 2], 0]);
        table.anchor_offsets[id] = anchor;
        table.next_link[id] = table.first_link[slot];
        table.first_link[slot] = id as u8 + 1;
        id += 1;
    }
    table
};

/// One occurrence of a trigger, at `start..end` in a text.
pub struct TriggerHit {
    /// The trigger's id, which is below [`TRIGGER_COUNT`].
    pub trigger_id: usize,
    pub rule: DetectionRule,
    pub start: usize,
    pub end: usize,
}

/// Returns the promising occurrences of all triggers in `text`, sorted by their ends.
pub fn find_triggers(text: &[u8]) -> Vec<TriggerHit> {
    const BLOCK_LEN: usize = 16;
    let mut found = Vec::new();
    let mut offset = 0;
    while let Some(block) = text[offset..].first_chunk::<{ BLOCK_LEN + 3 }>() {
        // A fixed block unrolls into one load, multiply and look-up per byte.
        for (i, bytes) in block.array_windows().enumerate() {
            if TRIGGER_TABLE.first_link[hash_anchor(*bytes)] != 0 {
                add_hits_at(text, offset + i, &mut found);
            }
        }
        offset += BLOCK_LEN;
    }
    for offset in offset..text.len().saturating_sub(2) {
        add_hits_at(text, offset, &mut found);
    }
    found.sort_by_key(|hit| hit.end);
    found
}

/// Adds a hit for each trigger whose anchor is at `offset` and whose whole literal matches.
#[cold]
fn add_hits_at(text: &[u8], offset: usize, found: &mut Vec<TriggerHit>) {
    let bytes = [text[offset], text[offset + 1], text[offset + 2], 0];
    let mut link = TRIGGER_TABLE.first_link[hash_anchor(bytes)];
    while let Some(id) = usize::from(link).checked_sub(1) {
        let (literal, rule) = trigger_by_id(id);
        if let Some(start) = offset.checked_sub(TRIGGER_TABLE.anchor_offsets[id])
            && let end = start + literal.len()
            && let Some(matched) = text.get(start..end)
            && matched.eq_ignore_ascii_case(literal)
            && is_promising(text, start, end, rule)
        {
            found.push(TriggerHit {
                trigger_id: id,
                rule,
                start,
                end,
            });
        }
        link = TRIGGER_TABLE.next_link[id];
    }
}

/// Rules out most hits of the frequent triggers cheaply, which saves decoding their surroundings.
fn is_promising(text: &[u8], start: usize, end: usize, rule: DetectionRule) -> bool {
    // The text may be escaped, which makes each character up to six bytes long.
    let before = |len: usize| &text[start.saturating_sub(len * UNICODE_ESCAPE_LEN)..start];
    match rule {
        DetectionRule::Token(shape) => {
            let body_end = run_end(text, end, shape.min_body_len, shape.is_body_byte);
            text[start..end] == *shape.prefix.as_bytes()
                && (body_end - end == shape.min_body_len || byte_at(text, body_end) == b'\\')
                && (token::is_word_start(text, start) || follows_escape(text, start))
        }
        DetectionRule::Jwt => text[start..end] == *b"eyJ",
        DetectionRule::SecretName => may_be_assigned(text, start, end),
        DetectionRule::UserOption => {
            let next_byte = byte_at(text, end);
            !(text[start] == b'-' && is_word_byte(next_byte))
                && contains(before(CURL_LOOKBEHIND), "curl")
        }
        DetectionRule::PasswordOption => ["mysql", "sshpass", "login"]
            .iter()
            .any(|command| contains(before(LOOKAHEAD), command)),
        DetectionRule::Url => {
            let stop = run_end(text, end, LOOKAHEAD, |b| {
                b > b' ' && !b"/@\"\\".contains(&b)
            });
            matches!(text[stop..], [b'@', ..] | [b'\\', b'u' | b'\\', ..])
                || stop - end == LOOKAHEAD
        }
        DetectionRule::Escape if text[start] == b'\\' => escape::leading_escape(&text[start..])
            .is_some_and(|(c, _)| c.is_ascii_alphanumeric() || "-_.:/ ".contains(c)),
        _ => true,
    }
}

/// Returns whether the letters before `start` may be the end of an escape, such as `\n`.
fn follows_escape(text: &[u8], start: usize) -> bool {
    let letters_start = run_start(text, start, UNICODE_ESCAPE_LEN - 1, is_alnum);
    text[..letters_start].ends_with(b"\\")
}

/// Returns whether the trigger word at `start..end` is in a name that suggests a secret and that
/// seems to be given a value.
fn may_be_assigned(text: &[u8], start: usize, end: usize) -> bool {
    // By far the most hits are the start of a longer word, such as `tokens`, `author` or `passed`.
    if byte_at(text, end).is_ascii_lowercase() {
        return false;
    }
    let name = name_around(text, start..end);
    let is_separator_byte = |b| is_quote(b) || b"\\]* \t:=>,".contains(&b);
    let value_start = run_end(text, name.end, LOOKAHEAD, is_separator_byte);
    let separator = &text[name.end..value_start];
    let is_escaped =
        separator.ends_with(b"\\") && matches!(byte_at(text, value_start), b'u' | b't' | b'/');
    let name = &text[name];
    if !(is_escaped || name.starts_with(b"--") || separator.iter().any(|b| b":=>".contains(b))) {
        return false;
    }
    match name::classify_name(name) {
        Some(SecretClass::PossibleSecret) => {
            let is_encoded = |b| is_any_base64_byte(b) || b == b'\\';
            let value_end = run_end(text, value_start, LONG_SHELL_VALUE_LEN, is_encoded);
            is_escaped || value_end - value_start == LONG_SHELL_VALUE_LEN
        }
        class => class.is_some(),
    }
}
