//! Splits text into search terms, in the same way for the index, for queries and for highlighting.

use std::ops::Range;

use frostem::{Algorithm, Stemmer};
use tantivy::tokenizer::{Token, TokenStream, Tokenizer};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::irregular_forms::base_form;

/// A longer run of letters and digits is encoded data, which nobody searches for.
const MAX_WORD_BYTES: usize = 96;
/// A long identifier whose parts are shorter than this on average is taken for base64.
const MIN_AVERAGE_PART_BYTES: usize = 4;
const MIN_STEMMED_BYTES: usize = 3;
const MAX_CACHED_STEMS: usize = 100_000;

/// What a term was made from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TermKind {
    /// A word, or one part of an identifier. It takes one position.
    Word,
    /// A whole identifier such as `parseTurnId` or `parse_turn_id`, at its first part's position.
    Identifier,
    /// One character of a script that is written without spaces. It takes one position.
    Character,
    /// Two adjacent characters of such a script, at the position of the first.
    CharacterPair,
}

/// A search term found in a text.
pub struct Term<'a> {
    /// The normalised form, which is what the index holds.
    pub text: &'a str,
    pub kind: TermKind,
    /// The number of words before this one.
    pub position: usize,
    /// The bytes of the original text that the term came from.
    pub span: Range<usize>,
}

/// The writing system of a character. A word ends where the script changes.
#[derive(Clone, Copy, PartialEq)]
enum Script {
    /// Whitespace, punctuation and symbols, which are not part of any word.
    Separator,
    Latin,
    /// A script that is indexed by characters, because spaces do not mark all its words.
    Unspaced,
    Other,
}

fn script_of(c: char) -> Script {
    match c {
        _ if c.is_ascii_alphanumeric() => Script::Latin,
        _ if c.is_ascii() || !(c.is_alphanumeric() || is_combining_mark(c)) => Script::Separator,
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

/// Turns text into terms. It keeps buffers and a cache of stems, so reuse one where possible.
#[derive(Clone, Default)]
pub struct WordTokenizer {
    stem_cache: foldhash::HashMap<Box<str>, Box<str>>,
    /// A buffer for the normalised form of the current word.
    normalized: String,
    /// A buffer for the spans of the current identifier's parts.
    parts: Vec<Range<usize>>,
    /// If set, a word is stemmed only if its stem could start with one of these letter pairs.
    wanted_prefixes: Option<Vec<[u8; 2]>>,
}

impl WordTokenizer {
    /// Returns a tokenizer that is several times faster, because it stems only the words that
    /// could become one of these terms.
    pub fn for_terms<'t>(terms: impl Iterator<Item = &'t str>) -> Self {
        let prefixes = terms.filter_map(|term| term.as_bytes().first_chunk().copied());
        Self {
            wanted_prefixes: Some(prefixes.collect()),
            ..Self::default()
        }
    }

    /// Visits the terms of a text, in the order of their positions.
    pub fn for_each_term(&mut self, text: &str, mut visit: impl FnMut(Term)) {
        let mut offset = 0;
        let mut position = 0;
        while let Some(first) = text[offset..].chars().next() {
            offset = match script_of(first) {
                Script::Separator => offset + first.len_utf8(),
                Script::Unspaced => self.read_unspaced(text, offset, &mut position, &mut visit),
                script => self.read_word(text, offset, script, &mut position, &mut visit),
            };
        }
    }

    /// Visits the terms of the word or identifier at `start`, and returns where it ends.
    fn read_word(
        &mut self,
        text: &str,
        start: usize,
        script: Script,
        position: &mut usize,
        visit: &mut impl FnMut(Term),
    ) -> usize {
        let mut parts = std::mem::take(&mut self.parts);
        parts.clear();
        let end = split_identifier(text, start, script, &mut parts);
        let length = end - start;

        if parts.len() > 1 && length <= MAX_WORD_BYTES {
            visit(Term {
                text: self.normalize(&text[start..end]),
                kind: TermKind::Identifier,
                position: *position,
                span: start..end,
            });
        }
        // A long name splits into real words. Encoded data has one part, or many tiny ones.
        let is_encoded_data = length > MAX_WORD_BYTES
            && (parts.len() == 1 || parts.len() * MIN_AVERAGE_PART_BYTES > length);
        for span in parts.drain(..) {
            if is_encoded_data || span.len() > MAX_WORD_BYTES {
                continue;
            }
            visit(Term {
                text: self.stem(&text[span.clone()]),
                kind: TermKind::Word,
                position: *position,
                span,
            });
            *position += 1;
        }
        self.parts = parts;
        end
    }

    /// Visits each character and each adjacent pair in the run of unspaced script at `start`, and
    /// returns where the run ends.
    fn read_unspaced(
        &mut self,
        text: &str,
        start: usize,
        position: &mut usize,
        visit: &mut impl FnMut(Term),
    ) -> usize {
        let rest = &text[start..];
        let run_length = rest.find(|c| script_of(c) != Script::Unspaced);
        let run = &rest[..run_length.unwrap_or(rest.len())];
        self.normalized.clear();
        self.normalized.extend(run.nfkc());
        // If normalising changed the text, its offsets no longer apply, so spans cover the run.
        let is_unchanged = self.normalized == run;
        let original_span = |span: Range<usize>| match is_unchanged {
            true => start + span.start..start + span.end,
            false => start..start + run.len(),
        };
        let mut previous_offset = None;
        for (offset, c) in self.normalized.char_indices() {
            let end = offset + c.len_utf8();
            if let Some(pair_start) = previous_offset.replace(offset) {
                visit(Term {
                    text: &self.normalized[pair_start..end],
                    kind: TermKind::CharacterPair,
                    position: *position - 1,
                    span: original_span(pair_start..end),
                });
            }
            visit(Term {
                text: &self.normalized[offset..end],
                kind: TermKind::Character,
                position: *position,
                span: original_span(offset..end),
            });
            *position += 1;
        }
        start + run.len()
    }

    /// Returns the word in lower case, without accents or separators.
    fn normalize(&mut self, word: &str) -> &str {
        self.normalized.clear();
        if word.is_ascii() {
            let letters = word.bytes().filter(u8::is_ascii_alphanumeric);
            self.normalized
                .extend(letters.map(|b| char::from(b.to_ascii_lowercase())));
        } else {
            let letters = word
                .nfkd()
                .filter(|c| !matches!(c, '\u{300}'..='\u{36f}' | '_' | '-'));
            self.normalized.extend(letters.flat_map(char::to_lowercase));
        }
        &self.normalized
    }

    /// Returns the term for one word: its English stem, or just its normalised form if it is very
    /// short or has characters other than the letters a to z.
    pub fn stem(&mut self, word: &str) -> &str {
        self.normalize(word);
        if self.normalized.len() < MIN_STEMMED_BYTES
            || !self.normalized.bytes().all(|b| b.is_ascii_lowercase())
            || !self.may_stem_to_wanted_term()
        {
            return &self.normalized;
        }
        if let Some(stem) = self.stem_cache.get(self.normalized.as_str()) {
            self.normalized.clear();
            self.normalized.push_str(stem);
            return &self.normalized;
        }
        if self.stem_cache.len() >= MAX_CACHED_STEMS {
            self.stem_cache.clear();
        }
        let base = base_form(&self.normalized);
        let stem = Stemmer::new(Algorithm::English).stem(base).as_ref().into();
        self.stem_cache
            .entry(self.normalized.as_str().into())
            .or_insert(stem)
    }

    /// Returns whether the current word's stem could be one that [`Self::for_terms`] asked for.
    fn may_stem_to_wanted_term(&self) -> bool {
        let Some(prefixes) = &self.wanted_prefixes else {
            return true;
        };
        // Stemming keeps the first two letters, except in words such as "dying".
        let base = base_form(&self.normalized).as_bytes();
        prefixes
            .iter()
            .any(|&[first, second]| base[0] == first && (base[1] == second || base[1] == b'y'))
    }
}

/// Splits the identifier at `start` at underscores, hyphens and changes of case. Appends the spans
/// of its parts to `parts`, and returns where it ends. A plain word has one part.
#[inline]
fn split_identifier(
    text: &str,
    start: usize,
    script: Script,
    parts: &mut Vec<Range<usize>>,
) -> usize {
    let mut part_start = start;
    let mut end = start;
    let mut previous = ' ';
    let mut chars = text[start..].chars();
    while let Some(c) = chars.next() {
        if c.is_ascii_lowercase() && script == Script::Latin {
            // This is the common case, and it always continues the current part.
        } else if script_of(c) == script || !c.is_ascii() && is_combining_mark(c) {
            if c.is_uppercase() && end > part_start && capital_starts_part(previous, chars.as_str())
            {
                parts.push(part_start..end);
                part_start = end;
            }
        } else if matches!(c, '_' | '-')
            && chars
                .clone()
                .next()
                .is_some_and(|next| script_of(next) == script)
        {
            parts.push(part_start..end);
            part_start = end + 1;
        } else {
            break;
        }
        end += c.len_utf8();
        previous = c;
    }
    parts.push(part_start..end);
    end
}

/// Returns whether a capital letter between `previous` and `after` starts a new part. It does in
/// `parse|Turn` and `HTTP|Server`, but not in `URLs`.
fn capital_starts_part(previous: char, after: &str) -> bool {
    let mut lowercase_after = after
        .chars()
        .take(2)
        .take_while(|c| c.is_lowercase() && script_of(*c) == script_of(previous));
    match (lowercase_after.next(), lowercase_after.next()) {
        _ if previous.is_lowercase() => true,
        (Some('s'), None) | (None, _) => false,
        _ => true,
    }
}

impl Tokenizer for WordTokenizer {
    type TokenStream<'a> = WordStream<'a>;

    fn token_stream<'a>(&'a mut self, text: &'a str) -> WordStream<'a> {
        WordStream {
            tokenizer: self,
            text,
            token: Token::default(),
            pending: None,
        }
    }
}

/// Presents the terms of one text to tantivy as tokens.
pub struct WordStream<'a> {
    tokenizer: &'a mut WordTokenizer,
    text: &'a str,
    token: Token,
    /// The tokens that `advance` has yet to return. They are collected on its first call.
    pending: Option<std::vec::IntoIter<Token>>,
}

impl TokenStream for WordStream<'_> {
    /// tantivy's indexer calls only this method, so indexing never collects a list of tokens.
    fn process(&mut self, sink: &mut dyn FnMut(&Token)) {
        let token = &mut self.token;
        self.tokenizer.for_each_term(self.text, |term| {
            token.text.clear();
            token.text.push_str(term.text);
            token.position = term.position;
            sink(token);
        });
    }

    fn advance(&mut self) -> bool {
        if self.pending.is_none() {
            let mut tokens = Vec::new();
            self.process(&mut |token| tokens.push(token.clone()));
            self.pending = Some(tokens.into_iter());
        }
        let Some(token) = self.pending.as_mut().and_then(Iterator::next) else {
            return false;
        };
        self.token = token;
        true
    }

    fn token(&self) -> &Token {
        &self.token
    }

    fn token_mut(&mut self) -> &mut Token {
        &mut self.token
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn terms(text: &str) -> String {
        let mut found = Vec::new();
        WordTokenizer::default().for_each_term(text, |term| {
            found.push(format!("{}@{}", term.text, term.position))
        });
        found.join(" ")
    }

    #[test]
    fn identifiers_match_whole_and_in_parts() {
        let expected = "parseturnid@0 pars@0 turn@1 id@2";
        for spelling in [
            "parseTurnId",
            "parse_turn_id",
            "--parse-turn-id",
            "ParseTurnID",
        ] {
            assert_eq!(terms(spelling), expected);
        }
        assert_eq!(
            terms("HTTPServer URLs"),
            "httpserver@0 http@0 server@1 url@2"
        );
        assert_eq!(terms("src/cart.py:SA5011"), "src@0 cart@1 py@2 sa5011@3");
    }

    #[test]
    fn text_splits_where_the_script_changes() {
        let expected = "修@0 修改@0 改@1 youer@2 服@3 服务@3 务@4 务端@4 端@5";
        assert_eq!(terms("修改youer服务端"), expected);
        assert_eq!(terms("Café ＡＰＩключ"), terms("cafe\u{301} api Ключ"));
        assert_eq!(
            terms("ｶﾞｽ 한글"),
            terms(&"ガス 한글".nfd().collect::<String>())
        );
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn spans_are_in_the_text_and_positions_never_go_back(
            text in prop_oneof![any::<String>(), "[aZ_é\u{301}折ｶﾞ한 ß-]{0,30}"]
        ) {
            let mut last = 0;
            WordTokenizer::default().for_each_term(&text, |term| {
                assert!(text.get(term.span).is_some());
                assert!(term.position >= last);
                last = term.position;
            });
        }
    }
}
