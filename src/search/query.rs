//! Parses the query language: words, `"phrases"` and `-exclusions`. No input is a syntax error,
//! because anything that is not an operator is read as text.

use super::common_words::is_stop_word;
use crate::index::{PhraseTerm, TermKind, WordTokenizer};
use crate::util::text::truncate_bytes;

pub const MAX_QUERY_BYTES: usize = 16 << 10;
/// A pasted log can have thousands of words, but its first ones say what it is about.
const MAX_WORDS: usize = 96;
/// In a longer query, `-race` is a flag in a pasted command and not a word to exclude.
const MAX_TOKENS_WITH_EXCLUSIONS: usize = 10;
const QUOTES: [char; 3] = ['"', '“', '”'];

/// A sequence of terms to find together. It may have just one.
pub type Phrase = Vec<PhraseTerm>;

/// One word of a query.
pub struct QueryWord {
    /// The word as it is looked up in the index.
    pub term: String,
    /// The word as the user wrote it.
    pub typed: String,
    pub kind: TermKind,
    /// The number of words before this one.
    pub position: u32,
    /// A stop word, such as "the", is searched for only as part of a phrase.
    pub is_stop_word: bool,
}

impl QueryWord {
    pub fn to_phrase_term(&self) -> PhraseTerm {
        PhraseTerm {
            text: self.term.clone(),
            position: self.position,
        }
    }
}

/// A word or phrase that a matching session must not contain.
pub struct Exclusion {
    /// The text as the user wrote it, without the `-` and the quotes.
    pub typed: String,
    pub phrase: Phrase,
}

/// A parsed query.
#[derive(Default)]
pub struct Query {
    /// The words to rank by, including those in quotes.
    pub words: Vec<QueryWord>,
    /// The quoted phrases, which a matching session must contain.
    pub required: Vec<Phrase>,
    pub excluded: Vec<Exclusion>,
    pub unquoted_word_count: usize,
}

impl Query {
    /// Parses a typed query, with its operators.
    pub fn parse(text: &str, tokenizer: &mut WordTokenizer) -> Self {
        let tokens = split_tokens(text);
        let looks_pasted = tokens.len() > MAX_TOKENS_WITH_EXCLUSIONS || text.trim().contains('\n');
        let allows_exclusions = !looks_pasted && tokens.iter().any(|token| !token.is_negated);

        let mut query = Self::default();
        let mut ranked_text = String::new();
        for token in tokens {
            let phrase = parse_phrase(token.text, tokenizer);
            if token.is_negated && allows_exclusions && !phrase.is_empty() {
                let typed = token.text.to_owned();
                query.excluded.push(Exclusion { typed, phrase });
                continue;
            }
            ranked_text.extend([token.text, " "]);
            if token.is_quoted && query.required.len() < MAX_WORDS && !phrase.is_empty() {
                query.required.push(phrase);
            } else {
                query.unquoted_word_count += phrase.len();
            }
        }
        query.words = Self::from_plain_text(&ranked_text, tokenizer).words;
        query
    }

    /// Reads text that has no operators, such as a prompt.
    pub fn from_plain_text(text: &str, tokenizer: &mut WordTokenizer) -> Self {
        let mut words = split_words(text, tokenizer);
        words.truncate(MAX_WORDS);
        // A query such as "how did it" has nothing but stop words to search for.
        if words.iter().all(|word| word.is_stop_word) {
            words.iter_mut().for_each(|word| word.is_stop_word = false);
        }
        Self {
            unquoted_word_count: words.len(),
            words,
            ..Self::default()
        }
    }
}

/// Returns the index terms of a text's words, sorted and without duplicates or stop words.
pub fn subject_terms(text: &str) -> Vec<String> {
    let query = Query::from_plain_text(text, &mut WordTokenizer::default());
    let mut terms: Vec<_> = query
        .words
        .into_iter()
        .filter(|word| !word.is_stop_word)
        .map(|word| word.term)
        .collect();
    terms.sort_unstable();
    terms.dedup();
    terms
}

fn split_words(text: &str, tokenizer: &mut WordTokenizer) -> Vec<QueryWord> {
    let mut words: Vec<QueryWord> = Vec::new();
    tokenizer.for_each_term(truncate_bytes(text, MAX_QUERY_BYTES), |term| {
        let position = term.position as u32;
        // In scripts without spaces, a character is kept by itself only if it is in no pair.
        if let Some(previous) = words.last() {
            match (previous.kind, term.kind) {
                (TermKind::CharacterPair, TermKind::Character)
                    if previous.position + 1 == position =>
                {
                    return;
                }
                (TermKind::Character, TermKind::CharacterPair) if previous.position == position => {
                    words.pop();
                }
                _ => {}
            }
        }
        let typed = &text[term.span];
        words.push(QueryWord {
            term: term.text.to_owned(),
            typed: typed.to_owned(),
            kind: term.kind,
            position,
            is_stop_word: is_stop_word(typed),
        });
    });
    words
}

/// Returns a text's terms in order. An identifier contributes its parts, but not its whole.
fn parse_phrase(text: &str, tokenizer: &mut WordTokenizer) -> Phrase {
    split_words(text, tokenizer)
        .into_iter()
        .filter(|word| word.kind != TermKind::Identifier)
        .take(MAX_WORDS)
        .map(|word| PhraseTerm {
            text: word.term,
            position: word.position,
        })
        .collect()
}

/// A quoted phrase, or a run of characters without whitespace.
struct QueryToken<'a> {
    /// The text without its quotes or leading `-`.
    text: &'a str,
    is_quoted: bool,
    is_negated: bool,
}

fn split_tokens(query: &str) -> Vec<QueryToken<'_>> {
    let mut tokens = Vec::new();
    let mut rest = truncate_bytes(query, MAX_QUERY_BYTES).trim_start();
    while !rest.is_empty() {
        let negated = strip_negation(rest);
        let body = negated.unwrap_or(rest);
        let quoted = split_quoted(body);
        let (text, after) = quoted.unwrap_or_else(|| split_at_whitespace(body));
        tokens.push(QueryToken {
            text,
            is_quoted: quoted.is_some(),
            is_negated: negated.is_some(),
        });
        rest = after.trim_start();
    }
    tokens
}

/// Removes a leading `-` that marks an exclusion. `--force` and `-v` are flags, and `-1` is a
/// number, so for those it returns `None`.
fn strip_negation(text: &str) -> Option<&str> {
    let rest = text.strip_prefix('-')?;
    let (word, _) = split_at_whitespace(rest);
    let is_word = word.starts_with(char::is_alphabetic) && word.len() > 1;
    (rest.starts_with(QUOTES) || is_word).then_some(rest)
}

/// Returns a leading quoted phrase and the text after it. Only quotes at the edges of words
/// count, so `f("x")` is plain text.
fn split_quoted(text: &str) -> Option<(&str, &str)> {
    let (phrase, after) = text.strip_prefix(QUOTES)?.split_once(QUOTES)?;
    (!after.starts_with(char::is_alphanumeric)).then_some((phrase, after))
}

fn split_at_whitespace(text: &str) -> (&str, &str) {
    text.split_at(text.find(char::is_whitespace).unwrap_or(text.len()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parse(text: &str) -> (Vec<String>, usize, Vec<String>) {
        let query = Query::parse(text, &mut WordTokenizer::default());
        let terms = query.words.into_iter().map(|word| word.term).collect();
        let excluded = query
            .excluded
            .into_iter()
            .map(|exclusion| exclusion.typed)
            .collect();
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
