//! Small questions about byte strings that several rules ask.

/// How far a rule reads before it decides. It reads on only after saying yes, and a yes is never
/// read twice, which keeps the whole scan linear.
pub const LOOKAHEAD: usize = 256;

/// The byte at `index`, or NUL past the end.
pub fn byte_at(text: &[u8], index: usize) -> u8 {
    text.get(index).copied().unwrap_or(0)
}

/// Where the bytes of `class` that begin at `start` end, after `limit` of them at most.
pub fn run_end(text: &[u8], start: usize, limit: usize, class: impl Fn(u8) -> bool) -> usize {
    let rest = text.get(start..).unwrap_or_default();
    start + rest.iter().take(limit).take_while(|&&b| class(b)).count()
}

/// Where the bytes of `class` that end at `end` begin, `limit` of them at most.
pub fn run_start(text: &[u8], end: usize, limit: usize, class: impl Fn(u8) -> bool) -> usize {
    let before = text[..end].iter().rev().take(limit);
    end - before.take_while(|&&b| class(b)).count()
}

pub fn skip_blanks(text: &[u8], start: usize) -> usize {
    run_end(text, start, 64, |b| b == b' ' || b == b'\t')
}

pub fn contains(text: &[u8], needle: &str) -> bool {
    memchr::memmem::find(text, needle.as_bytes()).is_some()
}

/// Whether `word`, in any letter case, is in the space-separated `list`.
pub fn is_one_of(word: &[u8], list: &str) -> bool {
    let mut entries = list.as_bytes().split(|&b| b == b' ');
    entries.any(|entry| word.eq_ignore_ascii_case(entry))
}

pub fn is_alnum(b: u8) -> bool {
    b.is_ascii_alphanumeric()
}

pub fn is_word_byte(b: u8) -> bool {
    is_alnum(b) || b == b'_' || b == b'-'
}

pub fn is_base64_byte(b: u8) -> bool {
    is_alnum(b) || matches!(b, b'+' | b'/' | b'=')
}

/// Either base64 alphabet.
pub fn is_any_base64_byte(b: u8) -> bool {
    is_word_byte(b) || is_base64_byte(b)
}

pub fn is_quote(b: u8) -> bool {
    matches!(b, b'"' | b'\'' | b'`')
}

pub fn has_letter_and_digit(value: &[u8]) -> bool {
    value.iter().any(u8::is_ascii_digit) && value.iter().any(u8::is_ascii_alphabetic)
}

/// Generated text switches between digits, lower and upper case at almost every other byte;
/// identifiers switch once a word.
pub fn looks_random(value: &[u8]) -> bool {
    let switches = value.windows(2).filter(|pair| {
        let (a, b) = (pair[0], pair[1]);
        has_letter_and_digit(&[a, b]) || (a.is_ascii_lowercase() && b.is_ascii_uppercase())
    });
    value.len() >= 12 && switches.count() * 4 >= value.len()
}
