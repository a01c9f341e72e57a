//! The query language. No input is a syntax error: what is no operator is text.

use std::ops::Range;

use super::common::is_function_word;
use crate::index::{TermKind, WordTokenizer};

/// A pasted log can have thousands. The first ones say what it is about.
const MAX_WORDS: usize = 96;
pub const MAX_BYTES: usize = 16 << 10;
/// In longer text, `-race` is a flag in a pasted command and not a word to exclude.
const MAX_WORDS_WITH_EXCLUSIONS: usize = 10;

/// Terms, each with its distance from the first. One term alone is the simplest phrase.
pub type Phrase = Vec<(String, u32)>;

#[derive(Clone)]
pub struct Word {
    pub term: String,
    pub typed: String,
    pub form: TermKind,
    pub position: u32,
    pub is_function: bool,
}

#[derive(Default)]
pub struct Query {
    pub words: Vec<Word>,
    pub required: Vec<Phrase>,
    pub excluded: Vec<(String, Phrase)>,
    /// How many words stand outside quotes.
    pub loose: usize,
}

impl Query {
    /// Reads `"phrases"` and `-exclusions`.
    pub fn parse(text: &str, words: &mut WordTokenizer) -> Self {
        let mut query = Self::default();
        let pieces = pieces(text);
        let is_typed = pieces.len() <= MAX_WORDS_WITH_EXCLUSIONS && !text.trim().contains('\n');
        let may_exclude = is_typed && pieces.iter().any(|piece| !piece.negated);
        let mut wanted = String::new();
        for piece in pieces {
            let text = &text[piece.text];
            let phrase = phrase(text, words);
            if piece.negated && may_exclude && !phrase.is_empty() {
                query.excluded.push((text.to_owned(), phrase));
                continue;
            }
            wanted.extend([text, " "]);
            match piece.quoted {
                true if query.required.len() < MAX_WORDS => {
                    query
                        .required
                        .extend((!phrase.is_empty()).then_some(phrase));
                }
                _ => query.loose += phrase.len(),
            }
        }
        query.words = Self::prose(&wanted, words).words;
        query
    }

    /// Takes every character as text, as for a prompt.
    pub fn prose(text: &str, words: &mut WordTokenizer) -> Self {
        let mut found = split(text, words);
        found.truncate(MAX_WORDS);
        // "to be or not to be" has nothing else to go by.
        if found.iter().all(|word| word.is_function) {
            found.iter_mut().for_each(|word| word.is_function = false);
        }
        Self {
            loose: found.len(),
            words: found,
            ..Self::default()
        }
    }
}

fn split(text: &str, words: &mut WordTokenizer) -> Vec<Word> {
    let mut found: Vec<Word> = Vec::new();
    words.for_each_term(crate::util::text::truncate_bytes(text, MAX_BYTES), |term| {
        let before = found.last().map(|word| (word.form, word.position));
        // A character counts alone only if it is in no pair.
        match (term.kind, before) {
            (TermKind::Character, Some((TermKind::CharacterPair, at)))
                if at + 1 == term.position as u32 =>
            {
                return;
            }
            (TermKind::CharacterPair, Some((TermKind::Character, at)))
                if at == term.position as u32 =>
            {
                drop(found.pop())
            }
            _ => {}
        }
        let typed = &text[term.span];
        found.push(Word {
            term: term.text.to_owned(),
            typed: typed.to_owned(),
            form: term.kind,
            position: term.position as u32,
            is_function: is_function_word(typed),
        });
    });
    found
}

fn phrase(text: &str, words: &mut WordTokenizer) -> Phrase {
    let parts = split(text, words)
        .into_iter()
        .filter(|word| word.form != TermKind::Identifier);
    parts
        .take(MAX_WORDS)
        .map(|word| (word.term, word.position))
        .collect()
}

struct Piece {
    text: Range<usize>,
    quoted: bool,
    negated: bool,
}

fn pieces(text: &str) -> Vec<Piece> {
    const QUOTES: [char; 3] = ['"', '“', '”'];
    let text = crate::util::text::truncate_bytes(text, MAX_BYTES);
    let (mut pieces, mut rest) = (Vec::new(), text.trim_start());
    while !rest.is_empty() {
        let after_dash = rest.strip_prefix('-').filter(|after| {
            let word = after.split(char::is_whitespace).next().unwrap_or_default();
            // `--force` and `-v` are flags, and `-1` is a number.
            after.starts_with(QUOTES) || word.starts_with(char::is_alphabetic) && word.len() > 1
        });
        let body = after_dash.unwrap_or(rest);
        // Only quotes at the edges of words count, so `f("x")` is plain text.
        let quoted = body.strip_prefix(QUOTES).and_then(|inside| {
            let (phrase, after) = inside.split_once(QUOTES)?;
            (!after.starts_with(char::is_alphanumeric)).then_some((inside, phrase, after))
        });
        let word = body.split_at(body.find(char::is_whitespace).unwrap_or(body.len()));
        let (from, piece, after) = quoted.unwrap_or((body, word.0, word.1));
        let start = text.len() - from.len();
        pieces.push(Piece {
            text: start..start + piece.len(),
            quoted: quoted.is_some(),
            negated: after_dash.is_some(),
        });
        rest = after.trim_start();
    }
    pieces
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parse(text: &str) -> (Vec<String>, usize, Vec<String>) {
        let query = Query::parse(text, &mut WordTokenizer::default());
        let terms = query.words.into_iter().map(|word| word.term).collect();
        let excluded = query.excluded.into_iter().map(|(typed, _)| typed).collect();
        (terms, query.required.len(), excluded)
    }

    #[test]
    fn operators_are_read_only_where_they_are_meant() {
        let (terms, required, excluded) = parse(r#"tax "half up" -kafka -"dead letter""#);
        assert_eq!((terms.join(" "), required), ("tax half up".to_owned(), 1));
        assert_eq!(excluded, ["kafka", "dead letter"]);
        for plain in [
            r#"f("x") want """#,
            "ls -l --all -1",
            "-alone",
            "\"unclosed quote",
        ] {
            let (terms, required, excluded) = parse(plain);
            assert!(
                !terms.is_empty() && required == 0 && excluded.is_empty(),
                "{plain}"
            );
        }
    }

    #[test]
    fn unspaced_text_becomes_pairs_and_a_lone_character_stays() {
        assert_eq!(parse("服务端 税").0, ["服务", "务端", "税"]);
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn no_text_is_a_syntax_error(text in prop_oneof![any::<String>(), "[-\"“ a折\n]{0,20}"]) {
            let query = Query::parse(&text, &mut WordTokenizer::default());
            prop_assert!(query.words.len() <= MAX_WORDS);
            prop_assert!(query.required.iter().all(|phrase| !phrase.is_empty()));
        }
    }
}
