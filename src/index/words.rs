//! Text into terms, the same way for the index, for queries and for highlighting.

use std::ops::Range;

use frostem::{Algorithm, Stemmer};
use tantivy::tokenizer::{Token, TokenStream, Tokenizer};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// A longer run of letters and digits is encoded data, which nobody searches for.
const MAX_RUN: usize = 96;
const MAX_CACHED_STEMS: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TermKind {
    /// A word, or one part of an identifier. Each takes a position.
    Word,
    /// A whole identifier such as `parseTurnId` or `parse_turn_id`, at its first part's position.
    Identifier,
    /// One character of a script that is written without spaces. Each takes a position.
    Character,
    /// Two such characters, at the position of the first.
    CharacterPair,
}

pub struct Term<'a> {
    pub text: &'a str,
    pub kind: TermKind,
    pub position: usize,
    pub span: Range<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum Script {
    None,
    Latin,
    Unspaced,
    Other,
}

fn script(c: char) -> Script {
    match c {
        _ if c.is_ascii_alphanumeric() => Script::Latin,
        _ if c.is_ascii() || !(c.is_alphanumeric() || is_combining_mark(c)) => Script::None,
        ..='\u{36f}' | '\u{1e00}'..='\u{1eff}' | '\u{fb00}'..='\u{fb06}' => Script::Latin,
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

#[derive(Clone, Default)]
pub struct WordTokenizer {
    stems: foldhash::HashMap<Box<str>, Box<str>>,
    folded: String,
    parts: Vec<Range<usize>>,
    /// If set, only words that start in one of these ways are stemmed.
    starts: Option<Vec<[u8; 2]>>,
}

impl WordTokenizer {
    /// Finds just these terms reliably, and is several times faster for it.
    pub fn for_terms<'t>(terms: impl Iterator<Item = &'t str>) -> Self {
        let starts = terms.filter_map(|term| term.as_bytes().first_chunk().copied());
        Self {
            starts: Some(starts.collect()),
            ..Self::default()
        }
    }

    pub fn for_each_term(&mut self, text: &str, mut visit: impl FnMut(Term)) {
        let (mut at, mut position) = (0, 0);
        while let Some(first) = text[at..].chars().next() {
            at = match script(first) {
                Script::None => at + first.len_utf8(),
                Script::Unspaced => self.unspaced(text, at, &mut position, &mut visit),
                script => self.run(text, at, script, &mut position, &mut visit),
            };
        }
    }

    /// Reads a word or an identifier, and returns where it ends.
    fn run(
        &mut self,
        text: &str,
        start: usize,
        of: Script,
        position: &mut usize,
        visit: &mut impl FnMut(Term),
    ) -> usize {
        let mut parts = std::mem::take(&mut self.parts);
        parts.clear();
        let (mut part, mut end, mut previous) = (start, start, ' ');
        let mut chars = text[start..].chars();
        while let Some(c) = chars.next() {
            if c.is_ascii_lowercase() && of == Script::Latin {
                // The common case needs no further look.
            } else if script(c) == of || !c.is_ascii() && is_combining_mark(c) {
                if c.is_uppercase() && end > part && starts_part(previous, chars.as_str()) {
                    parts.push(part..end);
                    part = end;
                }
            } else if matches!(c, '_' | '-')
                && chars.clone().next().is_some_and(|n| script(n) == of)
            {
                parts.push(part..end);
                part = end + 1;
            } else {
                break;
            }
            end += c.len_utf8();
            previous = c;
        }
        parts.push(part..end);

        // Long names have separators or long words. Base64 has neither.
        let is_data = end - start > MAX_RUN && (parts.len() == 1 || parts.len() * 4 > end - start);
        if parts.len() > 1 && end - start <= MAX_RUN {
            let (form, span) = (TermKind::Identifier, start..end);
            visit(Term {
                text: self.fold(&text[start..end]),
                kind: form,
                position: *position,
                span,
            });
        }
        for span in parts
            .drain(..)
            .filter(|span| !is_data && span.len() <= MAX_RUN)
        {
            let text = self.stem(&text[span.clone()]);
            visit(Term {
                text,
                kind: TermKind::Word,
                position: *position,
                span,
            });
            *position += 1;
        }
        self.parts = parts;
        end
    }

    fn unspaced(
        &mut self,
        text: &str,
        start: usize,
        position: &mut usize,
        visit: &mut impl FnMut(Term),
    ) -> usize {
        let rest = &text[start..];
        let run = &rest[..rest
            .find(|c| script(c) != Script::Unspaced)
            .unwrap_or(rest.len())];
        self.folded.clear();
        self.folded.extend(run.nfkc());
        // Composing moves the characters, and then only the whole run can be pointed at.
        let unmoved = self.folded == run;
        let span = |part: Range<usize>| match unmoved {
            true => start + part.start..start + part.end,
            false => start..start + run.len(),
        };
        let mut before = None;
        for (at, c) in self.folded.char_indices() {
            let end = at + c.len_utf8();
            if let Some(first) = before.replace(at) {
                let (text, span) = (&self.folded[first..end], span(first..end));
                visit(Term {
                    text,
                    kind: TermKind::CharacterPair,
                    position: *position - 1,
                    span,
                });
            }
            let (text, span) = (&self.folded[at..end], span(at..end));
            visit(Term {
                text,
                kind: TermKind::Character,
                position: *position,
                span,
            });
            *position += 1;
        }
        start + run.len()
    }

    /// Lower case, without accents or separators.
    fn fold(&mut self, word: &str) -> &str {
        self.folded.clear();
        if word.is_ascii() {
            let letters = word.bytes().filter(u8::is_ascii_alphanumeric);
            self.folded
                .extend(letters.map(|b| char::from(b.to_ascii_lowercase())));
        } else {
            let plain = word
                .nfkd()
                .filter(|c| !matches!(c, '\u{300}'..='\u{36f}' | '_' | '-'));
            self.folded.extend(plain.flat_map(char::to_lowercase));
        }
        &self.folded
    }

    pub fn stem(&mut self, word: &str) -> &str {
        self.fold(word);
        if self.folded.len() < 3 || !self.folded.bytes().all(|b| b.is_ascii_lowercase()) {
            return &self.folded;
        }
        if let Some(starts) = &self.starts {
            // Stemming keeps the first two letters, except in words such as "dying".
            let base = super::irregular::base_form(&self.folded).as_bytes();
            let fits = |[first, second]: &[u8; 2]| {
                base[0] == *first && (base[1] == *second || base[1] == b'y')
            };
            if !starts.iter().any(fits) {
                return &self.folded;
            }
        }
        if let Some(stem) = self.stems.get(self.folded.as_str()) {
            self.folded.clear();
            self.folded.push_str(stem);
            return &self.folded;
        }
        if self.stems.len() >= MAX_CACHED_STEMS {
            self.stems.clear();
        }
        let base = super::irregular::base_form(&self.folded);
        let stem = Stemmer::new(Algorithm::English).stem(base).as_ref().into();
        self.stems
            .entry(self.folded.as_str().into())
            .or_insert(stem)
    }
}

/// Whether a capital starts a part: `parse|Turn` and `HTTP|Server`, but not `URLs`.
fn starts_part(previous: char, after: &str) -> bool {
    let mut lower = after
        .chars()
        .take(2)
        .take_while(|c| c.is_lowercase() && script(*c) == script(previous));
    match (lower.next(), lower.next()) {
        _ if previous.is_lowercase() => true,
        (Some('s'), None) | (None, _) => false,
        _ => true,
    }
}

impl Tokenizer for WordTokenizer {
    type TokenStream<'a> = Stream<'a>;

    fn token_stream<'a>(&'a mut self, text: &'a str) -> Stream<'a> {
        Stream {
            words: self,
            text,
            token: Token::default(),
            pending: None,
        }
    }
}

pub struct Stream<'a> {
    words: &'a mut WordTokenizer,
    text: &'a str,
    token: Token,
    pending: Option<std::vec::IntoIter<Token>>,
}

impl TokenStream for Stream<'_> {
    /// The indexer calls only this, which needs no list of tokens.
    fn process(&mut self, sink: &mut dyn FnMut(&Token)) {
        let token = &mut self.token;
        self.words.for_each_term(self.text, |term| {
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
        let next = self.pending.as_mut().and_then(Iterator::next);
        next.map(|token| self.token = token).is_some()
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
