//! The fast pass over every byte: finds the few places where a rule needs to look.
//!
//! It runs on text that may still be escaped, so it must let through all that a rule would
//! accept once the escapes are undone.

use super::bytes::{
    LOOKAHEAD, byte_at, contains, is_alnum, is_any_base64_byte, is_quote, is_word_byte, run_end,
    run_start,
};
use super::context::{self, CURL_LOOKBEHIND};
use super::escape;
use super::name::{self, SecretClass};
use super::token::{self, TOKEN_SHAPES, TokenShape};

#[derive(Clone, Copy)]
pub enum DetectionRule {
    Token(&'static TokenShape),
    Jwt,
    PrivateKey,
    /// A word in the name of an assignment, header or long option.
    SecretName,
    Bearer,
    Url,
    Webhook,
    UserOption,
    PasswordOption,
    /// Announces encoded data, in which any match is chance.
    EncodedBlob,
    /// An escape that may hide another trigger.
    Escape,
}

/// Matched in any letter case; a rule that cares checks again.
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

pub const TRIGGER_COUNT: usize = TRIGGER_WORDS.len() + TOKEN_SHAPES.len();

const fn trigger_by_id(id: usize) -> (&'static [u8], DetectionRule) {
    if id < TRIGGER_WORDS.len() {
        (TRIGGER_WORDS[id].0.as_bytes(), TRIGGER_WORDS[id].1)
    } else {
        let shape = &TOKEN_SHAPES[id - TRIGGER_WORDS.len()];
        (shape.prefix.as_bytes(), DetectionRule::Token(shape))
    }
}

/// The offset of the three bytes of `literal` that are least likely to turn up by chance.
const fn anchor_offset(literal: &[u8]) -> usize {
    const fn rarity(byte: u8) -> usize {
        let commonest_first = b"etsnoiar lcdu-pm_h/.gfkbwyv";
        let mut rank = 0;
        while rank < commonest_first.len() && commonest_first[rank] != byte.to_ascii_lowercase() {
            rank += 1;
        }
        rank
    }
    let (mut best, mut best_score, mut i) = (0, 0, 0);
    while i + 3 <= literal.len() {
        let score = rarity(literal[i]) + rarity(literal[i + 1]) + rarity(literal[i + 2]);
        if score > best_score {
            (best, best_score) = (i, score);
        }
        i += 1;
    }
    best
}

const HASH_BITS: u32 = 16;

/// Hashes the first three of four bytes, ignoring letter case.
const fn hash_anchor(bytes: [u8; 4]) -> usize {
    let folded = u32::from_le_bytes(bytes) & 0x00df_dfdf;
    (folded.wrapping_mul(0x85eb_ca6b) >> (32 - HASH_BITS)) as usize
}

/// The triggers, chained by the hash of their anchors. A link is an id plus one.
///
/// It is built at compile time, so a hook pays nothing to start, and unlike a packed SIMD search
/// it does not slow down as short, case-blind literals are added.
struct TriggerTable {
    first: [u8; 1 << HASH_BITS],
    next: [u8; TRIGGER_COUNT],
    anchor_offsets: [usize; TRIGGER_COUNT],
}

static TRIGGER_TABLE: TriggerTable = {
    assert!(TRIGGER_COUNT < u8::MAX as usize);
    let mut table = TriggerTable {
        first: [0; 1 << HASH_BITS],
        next: [0; TRIGGER_COUNT],
        anchor_offsets: [0; TRIGGER_COUNT],
    };
    let mut id = 0;
    while id < TRIGGER_COUNT {
        let literal = trigger_by_id(id).0;
        let i = anchor_offset(literal);
        let slot = hash_anchor([literal[i], literal[i + 1], literal[i + 2], 0]);
        table.anchor_offsets[id] = i;
        table.next[id] = table.first[slot];
        table.first[slot] = id as u8 + 1;
        id += 1;
    }
    table
};

pub struct TriggerHit {
    /// Which trigger matched, below [`COUNT`].
    pub trigger_id: usize,
    pub rule: DetectionRule,
    pub start: usize,
    pub end: usize,
}

/// In the order of their ends.
pub fn find_triggers(text: &[u8]) -> Vec<TriggerHit> {
    const STEP: usize = 16;
    let mut found = Vec::new();
    let mut offset = 0;
    while let Some(block) = text[offset..].first_chunk::<{ STEP + 3 }>() {
        // A fixed block unrolls into one load, multiply and look-up per byte.
        for (i, bytes) in block.array_windows().enumerate() {
            if TRIGGER_TABLE.first[hash_anchor(*bytes)] != 0 {
                add_hits_at(text, offset + i, &mut found);
            }
        }
        offset += STEP;
    }
    for offset in offset..text.len().saturating_sub(2) {
        add_hits_at(text, offset, &mut found);
    }
    found.sort_by_key(|candidate| candidate.end);
    found
}

/// Adds the triggers whose anchors are at `offset`.
#[cold]
fn add_hits_at(text: &[u8], offset: usize, found: &mut Vec<TriggerHit>) {
    let bytes = [text[offset], text[offset + 1], text[offset + 2], 0];
    let mut link = TRIGGER_TABLE.first[hash_anchor(bytes)];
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
        link = TRIGGER_TABLE.next[id];
    }
}

/// Spares the frequent triggers the cost of decoding their surroundings.
fn is_promising(text: &[u8], start: usize, end: usize, rule: DetectionRule) -> bool {
    // An escape is up to six times as long as what it stands for.
    let before = |len: usize| &text[start.saturating_sub(len * 6)..start];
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
            let next = byte_at(text, end);
            !(text[start] == b'-' && is_word_byte(next))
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

fn follows_escape(text: &[u8], start: usize) -> bool {
    let letters = run_start(text, start, 5, is_alnum);
    text[..letters].ends_with(b"\\")
}

fn may_be_assigned(text: &[u8], start: usize, end: usize) -> bool {
    // The usual case by far: `tokens`, `author`, `passed`.
    if byte_at(text, end).is_ascii_lowercase() {
        return false;
    }
    let name = context::name_around(text, start..end);
    let is_joint = |b| is_quote(b) || b"\\]* \t:=>,".contains(&b);
    let value_start = run_end(text, name.end, LOOKAHEAD, is_joint);
    let joint = &text[name.end..value_start];
    let escaped =
        joint.ends_with(b"\\") && matches!(byte_at(text, value_start), b'u' | b't' | b'/');
    let name = &text[name];
    if !(escaped || name.starts_with(b"--") || joint.iter().any(|b| b":=>".contains(b))) {
        return false;
    }
    match name::classify_name(name) {
        Some(SecretClass::PossibleSecret) => {
            let encoded = |b| is_any_base64_byte(b) || b == b'\\';
            escaped || run_end(text, value_start, 16, encoded) == value_start + 16
        }
        holds => holds.is_some(),
    }
}
