//! The fast pass over every byte: finds the few places where a rule needs to look.
//!
//! It runs on text that may still be escaped, so it must let through all that a rule would
//! accept once the escapes are undone.

use super::bytes::{WINDOW, at, contains, is_alnum, is_encoded, is_quote, is_word, run, run_back};
use super::context::{self, CURL_REACH};
use super::escape;
use super::name::{self, Holds};
use super::token::{self, SHAPES, Shape};

#[derive(Clone, Copy)]
pub enum Rule {
    Token(&'static Shape),
    Jwt,
    PrivateKey,
    /// A word in the name of an assignment, header or long option.
    Name,
    Bearer,
    Url,
    Webhook,
    UserOption,
    PasswordOption,
    /// Announces encoded data, in which any match is chance.
    Blob,
    /// An escape that may hide another trigger.
    Escape,
}

/// Matched in any letter case; a rule that cares checks again.
const WORDS: &[(&str, Rule)] = &[
    ("eyJ", Rule::Jwt),
    ("-----BEG", Rule::PrivateKey),
    ("auth", Rule::Name),
    ("authorization", Rule::Name),
    ("cookie", Rule::Name),
    ("credential", Rule::Name),
    ("credentials", Rule::Name),
    ("key", Rule::Name),
    ("pass", Rule::Name),
    ("passphrase", Rule::Name),
    ("passwd", Rule::Name),
    ("password", Rule::Name),
    ("pwd", Rule::Name),
    ("secret", Rule::Name),
    ("token", Rule::Name),
    ("bearer", Rule::Bearer),
    ("://", Rule::Url),
    ("slack.com/", Rule::Webhook),
    ("/webhooks", Rule::Webhook),
    (" -u", Rule::UserOption),
    ("-user", Rule::UserOption),
    (" -p", Rule::PasswordOption),
    (";base64", Rule::Blob),
    ("signature", Rule::Blob),
    ("encrypted", Rule::Blob),
    (r"\u00", Rule::Escape),
    (r":\/", Rule::Escape),
    (r":\\/", Rule::Escape),
    (r":\\\/", Rule::Escape),
];

pub const COUNT: usize = WORDS.len() + SHAPES.len();

const fn trigger(id: usize) -> (&'static [u8], Rule) {
    if id < WORDS.len() {
        (WORDS[id].0.as_bytes(), WORDS[id].1)
    } else {
        let shape = &SHAPES[id - WORDS.len()];
        (shape.prefix.as_bytes(), Rule::Token(shape))
    }
}

/// The offset of the three bytes of `literal` that are least likely to turn up by chance.
const fn anchor(literal: &[u8]) -> usize {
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
const fn hash(bytes: [u8; 4]) -> usize {
    let folded = u32::from_le_bytes(bytes) & 0x00df_dfdf;
    (folded.wrapping_mul(0x85eb_ca6b) >> (32 - HASH_BITS)) as usize
}

/// The triggers, chained by the hash of their anchors. A link is an id plus one.
///
/// It is built at compile time, so a hook pays nothing to start, and unlike a packed SIMD search
/// it does not slow down as short, case-blind literals are added.
struct Table {
    first: [u8; 1 << HASH_BITS],
    next: [u8; COUNT],
    anchor: [usize; COUNT],
}

static TABLE: Table = {
    assert!(COUNT < u8::MAX as usize);
    let mut table = Table {
        first: [0; 1 << HASH_BITS],
        next: [0; COUNT],
        anchor: [0; COUNT],
    };
    let mut id = 0;
    while id < COUNT {
        let literal = trigger(id).0;
        let i = anchor(literal);
        let slot = hash([literal[i], literal[i + 1], literal[i + 2], 0]);
        table.anchor[id] = i;
        table.next[id] = table.first[slot];
        table.first[slot] = id as u8 + 1;
        id += 1;
    }
    table
};

pub struct Candidate {
    /// Which trigger matched, below [`COUNT`].
    pub id: usize,
    pub rule: Rule,
    pub start: usize,
    pub end: usize,
}

/// In the order of their ends.
pub fn candidates(text: &[u8]) -> Vec<Candidate> {
    const STEP: usize = 16;
    let mut found = Vec::new();
    let mut offset = 0;
    while let Some(block) = text[offset..].first_chunk::<{ STEP + 3 }>() {
        // A fixed block unrolls into one load, multiply and look-up per byte.
        for (i, bytes) in block.array_windows().enumerate() {
            if TABLE.first[hash(*bytes)] != 0 {
                check(text, offset + i, &mut found);
            }
        }
        offset += STEP;
    }
    for offset in offset..text.len().saturating_sub(2) {
        check(text, offset, &mut found);
    }
    found.sort_by_key(|candidate| candidate.end);
    found
}

/// Adds the triggers whose anchors are at `offset`.
#[cold]
fn check(text: &[u8], offset: usize, found: &mut Vec<Candidate>) {
    let bytes = [text[offset], text[offset + 1], text[offset + 2], 0];
    let mut link = TABLE.first[hash(bytes)];
    while let Some(id) = usize::from(link).checked_sub(1) {
        let (literal, rule) = trigger(id);
        if let Some(start) = offset.checked_sub(TABLE.anchor[id])
            && let end = start + literal.len()
            && let Some(matched) = text.get(start..end)
            && matched.eq_ignore_ascii_case(literal)
            && is_promising(text, start, end, rule)
        {
            found.push(Candidate {
                id,
                rule,
                start,
                end,
            });
        }
        link = TABLE.next[id];
    }
}

/// Spares the frequent triggers the cost of decoding their surroundings.
fn is_promising(text: &[u8], start: usize, end: usize, rule: Rule) -> bool {
    // An escape is up to six times as long as what it stands for.
    let before = |len: usize| &text[start.saturating_sub(len * 6)..start];
    match rule {
        Rule::Token(shape) => {
            let body_end = run(text, end, shape.min, shape.class);
            text[start..end] == *shape.prefix.as_bytes()
                && (body_end - end == shape.min || at(text, body_end) == b'\\')
                && (token::starts_word(text, start) || follows_escape(text, start))
        }
        Rule::Jwt => text[start..end] == *b"eyJ",
        Rule::Name => may_be_assigned(text, start, end),
        Rule::UserOption => {
            let next = at(text, end);
            !(text[start] == b'-' && is_word(next)) && contains(before(CURL_REACH), "curl")
        }
        Rule::PasswordOption => ["mysql", "sshpass", "login"]
            .iter()
            .any(|command| contains(before(WINDOW), command)),
        Rule::Url => {
            let stop = run(text, end, WINDOW, |b| b > b' ' && !b"/@\"\\".contains(&b));
            matches!(text[stop..], [b'@', ..] | [b'\\', b'u' | b'\\', ..]) || stop - end == WINDOW
        }
        Rule::Escape if text[start] == b'\\' => escape::leading(&text[start..])
            .is_some_and(|(c, _)| c.is_ascii_alphanumeric() || "-_.:/ ".contains(c)),
        _ => true,
    }
}

fn follows_escape(text: &[u8], start: usize) -> bool {
    let letters = run_back(text, start, 5, is_alnum);
    text[..letters].ends_with(b"\\")
}

fn may_be_assigned(text: &[u8], start: usize, end: usize) -> bool {
    // The usual case by far: `tokens`, `author`, `passed`.
    if at(text, end).is_ascii_lowercase() {
        return false;
    }
    let name = context::name_around(text, start..end);
    let is_joint = |b| is_quote(b) || b"\\]* \t:=>,".contains(&b);
    let value_start = run(text, name.end, WINDOW, is_joint);
    let joint = &text[name.end..value_start];
    let escaped = joint.ends_with(b"\\") && matches!(at(text, value_start), b'u' | b't' | b'/');
    let name = &text[name];
    if !(escaped || name.starts_with(b"--") || joint.iter().any(|b| b":=>".contains(b))) {
        return false;
    }
    match name::classify(name) {
        Some(Holds::Perhaps) => {
            let encoded = |b| is_encoded(b) || b == b'\\';
            escaped || run(text, value_start, 16, encoded) == value_start + 16
        }
        holds => holds.is_some(),
    }
}
