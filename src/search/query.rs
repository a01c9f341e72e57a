//! Parses the query language: words, `"phrases"` and `-exclusions`. No input is a syntax error,
//! because anything that is not an operator is read as text.

mod tokens;

use std::ops::Range;

use self::tokens::split_tokens;
use super::common_words::is_stop_word;
use super::period::find_bounds_in_text;
use crate::index::{PhraseTerm, TermKind, WordTokenizer};
use crate::util::text::truncate_bytes;

pub const MAX_QUERY_BYTES: usize = 16 << 10;
/// A pasted log can have thousands of words, but its first ones say what it is about.
const MAX_WORDS: usize = 96;
/// In a longer query, `-race` is a flag in a pasted command and not a word to exclude.
const MAX_TOKENS_WITH_EXCLUSIONS: usize = 10;

/// Korean writes these particles at the end of a noun, and the noun may occur with any other.
const KOREAN_PARTICLES: [&str; 15] = [
    "에서", "으로", "부터", "까지", "은", "는", "을", "를", "이", "가", "에", "의", "로", "와",
    "과",
];
/// These are particles even in a word of two syllables. The others often end a noun of that length.
const SURE_KOREAN_PARTICLES: [char; 4] = ['은', '는', '을', '를'];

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
    /// Whether the word is a flag, or part of an identifier or a path.
    pub is_code: bool,
    /// Where the word is in the text that was split.
    span: Range<usize>,
}

impl QueryWord {
    /// Returns whether the word has a position of its own, and so a place in a phrase.
    pub fn takes_position(&self) -> bool {
        matches!(
            self.kind,
            TermKind::Word | TermKind::Character | TermKind::CharacterPair
        )
    }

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
    /// How the text reads if it is a command's flag. Quotes after the `-` rule that out.
    pub as_flag: Option<FlagReading>,
}

/// The index terms of a `-word` that is read as a command's flag.
pub struct FlagReading {
    /// The word with its dash.
    pub flag: String,
    /// The word before it in the query, which would be the command or one of its arguments.
    pub previous: Option<String>,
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
    /// Parses a typed query, with its operators. A `-word` whose word is in `flags` is searched
    /// for, and not excluded.
    pub fn parse(text: &str, flags: &[String], tokenizer: &mut WordTokenizer) -> Self {
        let tokens = split_tokens(text);
        let looks_pasted = tokens.len() > MAX_TOKENS_WITH_EXCLUSIONS || text.trim().contains('\n');
        let allows_exclusions = !looks_pasted && tokens.iter().any(|token| !token.is_negated);

        let mut query = Self::default();
        let mut ranked_text = String::new();
        let mut previous_term = None;
        for token in tokens {
            let phrase = parse_phrase(token.text, tokenizer);
            let last_term = phrase.last().map(|term| term.text.clone());
            let previous = std::mem::replace(&mut previous_term, last_term);
            let is_flag = !token.is_quoted && flags.iter().any(|flag| flag == token.text);
            if token.is_negated && allows_exclusions && !is_flag && !phrase.is_empty() {
                let flag = flag_term(token.text, tokenizer).filter(|_| !token.is_quoted);
                query.excluded.push(Exclusion {
                    typed: token.text.to_owned(),
                    phrase,
                    as_flag: flag.map(|flag| FlagReading { flag, previous }),
                });
                continue;
            }
            let dash = if token.is_negated { "-" } else { "" };
            ranked_text.extend([dash, token.text, " "]);
            if token.is_quoted && query.required.len() < MAX_WORDS && !phrase.is_empty() {
                query.required.push(phrase);
            } else {
                query.unquoted_word_count += phrase.len();
            }
        }
        let mut words = split_words(&ranked_text, tokenizer);
        // An operator is the subject only if it stands alone, or is all that was typed. Between
        // words, three dots stand for text that was left out.
        let has_words = words.iter().any(QueryWord::takes_position);
        words.retain(|word| {
            word.kind != TermKind::Operator
                || !has_words
                || !looks_pasted && word.term != "..." && stands_alone(&ranked_text, &word.span)
        });
        // A session from the time "since March" has no reason to contain those words.
        if let Some(bounds) = find_bounds_in_text(&ranked_text) {
            for word in words
                .iter_mut()
                .filter(|word| bounds.contains(&word.span.start))
            {
                word.is_stop_word = true;
            }
        }
        query.words = choose_searched_words(words, &ranked_text);
        query
    }

    /// Reads text that has no operators, such as a prompt.
    pub fn from_plain_text(text: &str, tokenizer: &mut WordTokenizer) -> Self {
        let mut words = split_words(text, tokenizer);
        // In running text, symbols are punctuation and decoration.
        words.retain(|word| word.takes_position() || word.kind == TermKind::Identifier);
        let words = choose_searched_words(words, text);
        Self {
            unquoted_word_count: words.len(),
            words,
            ..Self::default()
        }
    }
}

/// Limits the number of words, and settles which of them are stop words.
fn choose_searched_words(mut words: Vec<QueryWord>, text: &str) -> Vec<QueryWord> {
    words.truncate(MAX_WORDS);
    let is_same_run = |a: &QueryWord, b: &QueryWord| {
        a.kind == TermKind::CharacterPair && b.kind == a.kind && b.span.start < a.span.end
    };
    for run in words.chunk_by_mut(is_same_run) {
        if run[0].kind == TermKind::CharacterPair {
            set_korean_particle_aside(run, text);
        }
    }
    // A query such as "how did it" has nothing but stop words to search for.
    let is_signed = |word: &QueryWord| word.kind == TermKind::SignedWord;
    if words
        .iter()
        .all(|word| word.is_stop_word || is_signed(word))
    {
        words.iter_mut().for_each(|word| word.is_stop_word = false);
    }
    words
}

/// Given the pairs of characters of one word, stops searching for those that reach into a particle.
fn set_korean_particle_aside(pairs: &mut [QueryWord], text: &str) {
    if let [only] = pairs {
        if let Some(noun) = only.term.strip_suffix(SURE_KOREAN_PARTICLES) {
            only.term = noun.to_owned();
            only.kind = TermKind::Character;
        }
        return;
    }
    let word = &text[pairs[0].span.start..pairs[pairs.len() - 1].span.end];
    let particle = KOREAN_PARTICLES.iter().find(|end| word.ends_with(**end));
    let syllables = particle.map_or(0, |particle| particle.chars().count());
    let noun_pairs = pairs.len().saturating_sub(syllables).max(1);
    for pair in &mut pairs[noun_pairs..] {
        pair.is_stop_word = true;
    }
}

fn stands_alone(text: &str, span: &Range<usize>) -> bool {
    let is_edge = |c: Option<char>| c.is_none_or(|c| c.is_whitespace() || "`'".contains(c));
    is_edge(text[..span.start].chars().next_back()) && is_edge(text[span.end..].chars().next())
}

/// Returns the term that a word has in the index when it is written as a flag.
fn flag_term(word: &str, tokenizer: &mut WordTokenizer) -> Option<String> {
    let words = split_words(&format!("-{word}"), tokenizer);
    let first = words.into_iter().next()?;
    (first.kind == TermKind::SignedWord).then_some(first.term)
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
        let typed = &text[term.span.clone()];
        let (before, after) = (&text[..term.span.start], &text[term.span.end..]);
        let is_joined = |c: char| c.is_ascii_alphanumeric() || "_-/\\$@#=".contains(c);
        let has_extension = after
            .strip_prefix('.')
            .is_some_and(|rest| rest.starts_with(char::is_alphanumeric));
        words.push(QueryWord {
            term: term.text.to_owned(),
            typed: typed.to_owned(),
            kind: term.kind,
            position,
            is_stop_word: is_stop_word(typed),
            is_code: before.ends_with(is_joined)
                || before.ends_with('.')
                || after.starts_with(is_joined)
                || has_extension,
            span: term.span,
        });
    });
    words
}

/// Returns a text's terms in order. An identifier contributes its parts, but not its whole.
fn parse_phrase(text: &str, tokenizer: &mut WordTokenizer) -> Phrase {
    let words = split_words(text, tokenizer);
    // The characters around an operator may differ in a session, so words are enough to match.
    let has_words = words.iter().any(QueryWord::takes_position);
    words
        .into_iter()
        .filter(|word| !has_words || word.takes_position() || word.kind == TermKind::Emoji)
        .take(MAX_WORDS)
        .map(|word| PhraseTerm {
            text: word.term,
            position: word.position,
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parse(text: &str) -> (Vec<String>, usize, Vec<String>) {
        let query = Query::parse(text, &[], &mut WordTokenizer::default());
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
        fn no_text_is_a_syntax_error(text in prop_oneof![any::<String>(), "[-\"“ a折값을에서=>🚀\n]{0,20}"]) {
            let query = Query::parse(&text, &[], &mut WordTokenizer::default());
            prop_assert!(query.words.len() <= MAX_WORDS);
            prop_assert!(query.required.iter().all(|phrase| !phrase.is_empty()));
        }
    }
}
