//! Tells whether a text is about the same thing as a search hit, by the words that they share.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use super::routine_words::{WordClass, classify};
use crate::index::WordTokenizer;
use crate::util::text::truncate_bytes;

/// Only this much of a text is compared.
const MAX_TEXT_BYTES: usize = 16 << 10;

/// A word that was searched for says more about the topic than one that only stands near it.
const MAIN_WORD_WEIGHT: usize = 2;
const CONTEXT_WORD_WEIGHT: usize = 1;
/// A text that shares this much weight with a topic is about it.
const MIN_RELATED_WEIGHT: usize = 4;

/// The words that say what a piece of work is about.
#[derive(Default)]
pub struct Topic {
    /// The weight of each index term.
    weights: HashMap<String, usize>,
    tokenizer: RefCell<WordTokenizer>,
}

/// How many of a text's subject words are in a topic.
pub struct Overlap {
    pub shared: usize,
    pub total: usize,
}

impl Overlap {
    /// Returns whether the text names the topic at least as much as it names anything else.
    pub fn is_mostly_shared(&self) -> bool {
        self.shared > 0 && 2 * self.shared >= self.total
    }
}

impl Topic {
    pub fn new(main_words: &str) -> Self {
        let mut topic = Self::default();
        let terms = topic.terms(main_words, |class| class != WordClass::General);
        let weighted = terms.into_iter().map(|term| (term, MAIN_WORD_WEIGHT));
        topic.weights.extend(weighted);
        topic
    }

    /// Adds the subject words of a text that is known to be about the topic.
    pub fn add_context(&mut self, text: &str) {
        for term in self.terms(text, |class| class == WordClass::Subject) {
            self.weights.entry(term).or_insert(CONTEXT_WORD_WEIGHT);
        }
    }

    /// Returns the total weight of the topic's words that a text has.
    pub fn score(&self, text: &str) -> usize {
        let terms = self.terms(text, |_| true);
        terms.iter().filter_map(|term| self.weights.get(term)).sum()
    }

    pub fn is_related(&self, text: &str) -> bool {
        let half = self.weights.values().sum::<usize>().div_ceil(2);
        self.score(text) >= half.clamp(1, MIN_RELATED_WEIGHT)
    }

    pub fn overlap(&self, text: &str) -> Overlap {
        let terms = self.terms(text, |class| class == WordClass::Subject);
        let shared = terms.iter().filter(|term| self.weights.contains_key(*term));
        Overlap {
            shared: shared.count(),
            total: terms.len(),
        }
    }

    fn terms(&self, text: &str, is_wanted: impl Fn(WordClass) -> bool) -> HashSet<String> {
        let text = truncate_bytes(text, MAX_TEXT_BYTES);
        let mut terms = HashSet::new();
        self.tokenizer.borrow_mut().for_each_term(text, |term| {
            let word = &text[term.span];
            if !terms.contains(term.text)
                && word.contains(char::is_alphabetic)
                && is_wanted(classify(&word.to_lowercase()))
            {
                terms.insert(term.text.to_owned());
            }
        });
        terms
    }
}
