//! Tells scripts apart, and folds away the differences between characters that people do not type:
//! case, accents, vowel marks, width and invisible characters.

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// A character with more marks than this is noise, and the rest are not read as part of it.
const MAX_MARKS: usize = 8;

/// The writing system of a character. A word ends where the script changes.
#[derive(Clone, Copy, PartialEq)]
pub enum Script {
    /// Whitespace, punctuation and symbols, which are not part of any word.
    Separator,
    Latin,
    /// A script that is indexed by characters, because spaces do not mark all its words.
    Unspaced,
    Other,
}

#[inline]
pub fn script_of(c: char) -> Script {
    match c {
        _ if c.is_ascii_alphanumeric() => Script::Latin,
        _ if c.is_ascii() => Script::Separator,
        _ => script_of_non_ascii(c),
    }
}

fn script_of_non_ascii(c: char) -> Script {
    match c {
        // Unicode counts this apostrophe and these emoji as letters, and selectors as marks.
        'ʼ' | 'ℹ' | '\u{1f170}'..='\u{1f189}' | '\u{fe00}'..='\u{fe0f}' => Script::Separator,
        _ if !(c.is_alphanumeric() || is_combining_mark(c)) => Script::Separator,
        ..='\u{36f}' | '\u{1e00}'..='\u{1eff}' | '\u{fb00}'..='\u{fb06}' => Script::Latin,
        // Full-width digits and letters.
        '\u{ff10}'..='\u{ff5a}' => Script::Latin,
        // Thai, Lao, Burmese and Khmer; then Hangul, kana and Han.
        '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{11ff}' | '\u{1780}'..='\u{17ff}' => {
            Script::Unspaced
        }
        '\u{2e80}'..='\u{9fff}' | '\u{ac00}'..='\u{d7ff}' | '\u{f900}'..='\u{faff}' => {
            Script::Unspaced
        }
        '\u{ff66}'..='\u{ffdc}' | '\u{20000}'..='\u{3ffff}' => Script::Unspaced,
        _ => Script::Other,
    }
}

/// Returns whether `c` belongs to the word of this script that precedes it.
#[inline]
pub fn continues_word(c: char, script: Script) -> bool {
    script_of(c) == script || !c.is_ascii() && is_combining_mark(c)
}

/// Returns whether `c` is a soft hyphen, a zero-width character or a mark of writing direction.
pub fn is_invisible(c: char) -> bool {
    matches!(
        c,
        '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}'
    )
}

fn is_variation_selector(c: char) -> bool {
    matches!(c, '\u{fe00}'..='\u{fe0f}' | '\u{e0100}'..='\u{e01ef}')
}

/// Returns the length of the unspaced character that `text` starts with, including its marks.
pub fn unspaced_length(text: &str) -> Option<usize> {
    let mut chars = text.chars();
    let first = chars.next().filter(|c| script_of(*c) == Script::Unspaced)?;
    let is_attached = |c: &char| match c {
        '\u{4e00}'..='\u{9fff}' => false,
        // The later letters of a decomposed Hangul syllable, Thai and Lao "am", and the voicing
        // marks of half-width kana.
        '\u{1160}'..='\u{11ff}' | '\u{e33}' | '\u{eb3}' | '\u{ff9e}' | '\u{ff9f}' => true,
        _ => is_combining_mark(*c) || is_invisible(*c),
    };
    let marks = chars.take_while(is_attached).take(MAX_MARKS);
    Some(first.len_utf8() + marks.map(char::len_utf8).sum::<usize>())
}

/// Appends the normal form of one unspaced character with its marks.
pub fn push_unspaced(character: &str, output: &mut String) {
    let mut chars = character.chars();
    match (chars.next(), chars.next()) {
        (Some('\u{4e00}'..='\u{9fff}' | '\u{ac00}'..='\u{d7a3}'), None) => {
            output.push_str(character);
        }
        _ => {
            let is_shown = |c: &char| !is_invisible(*c) && !is_variation_selector(*c);
            output.extend(character.chars().filter(is_shown).nfkc());
        }
    }
}

/// Returns a word as the index spells it before stemming.
pub fn fold_word(word: &str) -> String {
    let mut folded = String::new();
    push_folded(word, &mut folded);
    folded
}

/// Appends a word in lower case, without separators or optional marks, and with plain letters in
/// place of their variants.
pub fn push_folded(word: &str, output: &mut String) {
    for c in word.nfkd().flat_map(char::to_lowercase) {
        match c {
            '_' | '-' => {}
            _ if c.is_ascii() => output.push(c),
            // These two are letters of their own, and word endings depend on them.
            '\u{306}' if output.ends_with('и') => replace_last(output, 'й'),
            '\u{308}' if output.ends_with('і') => replace_last(output, 'ї'),
            _ if is_optional_mark(c) || is_invisible(c) || is_variation_selector(c) => {}
            'ß' => output.push_str("ss"),
            'æ' => output.push_str("ae"),
            'œ' => output.push_str("oe"),
            'þ' => output.push_str("th"),
            _ => output.push(plain_letter(c)),
        }
    }
}

fn replace_last(text: &mut String, letter: char) {
    text.pop();
    text.push(letter);
}

/// Returns whether writers often leave the mark out. The vowel signs of Indian scripts are not
/// optional, so they are not listed.
fn is_optional_mark(c: char) -> bool {
    match c {
        '\u{300}'..='\u{36f}' => true,
        // The tatweel only stretches an Arabic word, and the nukta is a dot below in Hindi.
        '\u{640}' | '\u{93c}' => true,
        // Hebrew and Arabic.
        '\u{591}'..='\u{6ff}' => is_combining_mark(c),
        _ => false,
    }
}

/// Returns the letter that is typed for a variant which Unicode does not decompose.
fn plain_letter(c: char) -> char {
    let digit = |zero: char| char::from_digit(c as u32 - zero as u32, 10).unwrap_or(c);
    match c {
        'đ' | 'ð' => 'd',
        'ħ' => 'h',
        'ı' => 'i',
        'ł' => 'l',
        'ø' => 'o',
        'ŧ' => 't',
        'ς' => 'σ',
        'ґ' => 'г',
        // Arabic alef wasla, teh marbuta and alef maksura, and the Persian yeh and kaf.
        '\u{671}' => '\u{627}',
        '\u{629}' => '\u{647}',
        '\u{649}' | '\u{6cc}' => '\u{64a}',
        '\u{6a9}' => '\u{643}',
        '\u{660}'..='\u{669}' => digit('\u{660}'),
        '\u{6f0}'..='\u{6f9}' => digit('\u{6f0}'),
        // Each final form of a Hebrew letter comes just before its ordinary form.
        '\u{5da}' | '\u{5dd}' | '\u{5df}' | '\u{5e3}' | '\u{5e5}' => {
            char::from_u32(c as u32 + 1).unwrap_or(c)
        }
        _ => c,
    }
}
