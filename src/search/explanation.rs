//! Tells the user where a search differed from the words that they typed.

use super::english::is_english_word;
use super::query::Query;
use super::request::{SearchMode, SearchRequest};
use super::results::SearchResults;
use crate::index::WordTokenizer;

/// A word that no session has, with the words that were searched for in its place.
pub struct ReplacedWord<'a> {
    pub typed: &'a str,
    pub replacements: Vec<String>,
}

impl SearchResults<'_> {
    pub fn replaced_words(&self) -> impl Iterator<Item = ReplacedWord<'_>> {
        let by_word = self.corrections.chunk_by(|(a, _), (b, _)| a == b);
        by_word.map(|corrections| ReplacedWord {
            typed: &corrections[0].0,
            replacements: corrections
                .iter()
                .map(|(_, word)| self.as_written(word))
                .collect(),
        })
    }

    /// The index holds only stems, such as `sqlalchemi`. For one of those, this returns the word
    /// that a snippet shows.
    fn as_written(&self, word: &str) -> String {
        let mut tokenizer = WordTokenizer::default();
        let snippets = self.hits.iter().flat_map(|hit| &hit.snippets);
        let highlighted = snippets.flat_map(|snippet| {
            let spans = snippet.highlights.iter();
            spans.map(|span| snippet.text[span.clone()].to_lowercase())
        });
        let shortest = highlighted
            .filter(|written| tokenizer.stem(written) == word)
            .min_by_key(String::len);
        shortest
            .filter(|_| !is_english_word(word))
            .unwrap_or_else(|| word.to_owned())
    }

    /// Returns a sentence for each word that was replaced or taken as an exclusion, and one if search
    /// by meaning is on but was not fully used.
    pub fn query_notes(&self) -> Vec<String> {
        let replaced = self.replaced_words().map(|word| {
            let (typed, meant) = (word.typed, word.replacements.join("\" or \""));
            format!("No session has {typed:?}. Did you mean \"{meant}\"? Searching for that.")
        });
        let excluded = self.excluded.iter();
        let excluded = excluded.map(|word| format!("Leaving out sessions that have {word:?}."));
        replaced
            .chain(excluded)
            .chain(self.meaning_notice.clone())
            .collect()
    }

    /// Returns the same facts as [`Self::query_notes`] in one line, if there are any.
    pub fn short_query_note(&self) -> Option<String> {
        let replaced = self.replaced_words().filter(|_| !self.hits.is_empty());
        let mut notes: Vec<_> = replaced
            .map(|word| {
                let (typed, meant) = (word.typed, word.replacements.join("”, “"));
                format!("Searching for “{meant}” in place of “{typed}”")
            })
            .collect();
        if !self.excluded.is_empty() {
            let words = self.excluded.join("”, “");
            notes.push(format!("Leaving out sessions that have “{words}”"));
        }
        notes.extend(self.meaning_notice.clone());
        (!notes.is_empty()).then(|| notes.join(". "))
    }
}

/// If a query has nothing that the index holds, says so and gives a command that can find it.
pub fn explain_unsearchable(request: &SearchRequest) -> Option<String> {
    let text = request.text.trim();
    let has_terms = || {
        !Query::parse(text, &[], &mut WordTokenizer::default())
            .words
            .is_empty()
    };
    if !matches!(request.mode, SearchMode::Query | SearchMode::Words)
        || text.is_empty()
        || has_terms()
    {
        return None;
    }
    let pattern = regex::escape(text).replace('\'', r"\x27");
    Some(format!(
        "The index has words, emoji and common operators, but not this. \
         `deja search --re -- '{pattern}'` looks for it in the full text."
    ))
}
