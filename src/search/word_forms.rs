//! Finds the other grammatical forms of a word that is not English.
//!
//! The index stems only English, because one word seldom reveals its language. A search looks for
//! the indexed terms that have the same stem as the query's word in a language that fits.

use std::collections::BTreeSet;

use anyhow::Result;
use frostem::{Algorithm, Stemmer};

use super::english::is_english_word;
use super::query::QueryWord;
use crate::index::{IndexReader, Posting, WordTokenizer, fold_word};

const MIN_STEM_LETTERS: usize = 3;
/// A form is at most this many letters longer than its stem.
const MAX_ENDING_LETTERS: usize = 10;
const MAX_SHORT_ENDING_LETTERS: usize = 3;
const MAX_FORMS: usize = 32;
/// A word's language is judged from this many of its passages.
const SAMPLE_SIZE: usize = 8;

/// Index terms that are frequent in English, and rare in the other languages.
const ENGLISH_MARKERS: [&str; 10] = [
    "the", "and", "to", "of", "it", "for", "with", "that", "this", "whi",
];

/// A language that is written in Latin letters.
struct Language {
    stemmer: Algorithm,
    /// Index terms that are frequent in the language, and rare in English and in code.
    markers: &'static [&'static str],
}

#[rustfmt::skip]
const LATIN_LANGUAGES: [Language; 10] = [
    Language { stemmer: Algorithm::German, markers: &["der", "die", "das", "und", "nicht", "ist", "mit", "den", "ein"] },
    Language { stemmer: Algorithm::French, markers: &["le", "les", "la", "des", "une", "est", "pour", "pas"] },
    Language { stemmer: Algorithm::Spanish, markers: &["el", "los", "las", "la", "que", "una", "para", "por"] },
    Language { stemmer: Algorithm::Portuguese, markers: &["que", "nao", "uma", "para", "da", "das", "em"] },
    Language { stemmer: Algorithm::Italian, markers: &["il", "che", "di", "della", "gli", "una", "la", "le"] },
    Language { stemmer: Algorithm::Dutch, markers: &["het", "een", "niet", "van", "voor"] },
    Language { stemmer: Algorithm::Swedish, markers: &["och", "att", "ett", "det", "som"] },
    Language { stemmer: Algorithm::Polish, markers: &["nie", "sie", "jest", "dla", "na"] },
    Language { stemmer: Algorithm::Czech, markers: &["je", "se", "na", "jak", "neni"] },
    Language { stemmer: Algorithm::Turkish, markers: &["bir", "bu", "icin", "ile", "neden"] },
];

/// The particles and endings that a language attaches to a noun, as the index spells them.
struct Affixes {
    /// The articles come first, because only they can safely be taken off a typed word.
    prefixes: &'static [&'static str],
    article_count: usize,
    suffixes: &'static [&'static str],
}

const ARABIC: Affixes = Affixes {
    prefixes: &["وال", "بال", "فال", "كال", "لل", "ال", "و", "ب", "ل"],
    article_count: 6,
    suffixes: &["ات", "ون", "ين", "ان", "ها", "هم", "نا", "يه", "ه", "ي"],
};
const HEBREW: Affixes = Affixes {
    prefixes: &["וה", "ה", "שה", "מה", "ו", "ב", "ל", "מ", "ש"],
    article_count: 2,
    suffixes: &["ימ", "ות", "ה", "ת", "י"],
};

/// Returns the other indexed forms of a word. `postings` are those of the word's own term.
pub fn find_other_forms(
    word: &QueryWord,
    postings: &[Posting],
    reader: &IndexReader,
    tokenizer: &mut WordTokenizer,
) -> Result<Vec<String>> {
    let folded = fold_word(&word.typed);
    if folded.chars().count() < MIN_STEM_LETTERS || folded.contains(char::is_numeric) {
        return Ok(Vec::new());
    }
    let with_stemmers = |algorithms: &[Algorithm]| -> Result<_> {
        let mut forms = BTreeSet::new();
        for &algorithm in algorithms {
            forms.extend(find_with_same_stem(&folded, algorithm, reader)?);
        }
        Ok(forms)
    };
    let mut forms = match folded.chars().next() {
        Some('a'..='z') if word.is_code => BTreeSet::new(),
        Some('a'..='z') => find_latin_forms(word, &folded, postings, reader, tokenizer)?,
        Some('\u{370}'..='\u{3ff}') => with_stemmers(&[Algorithm::Greek])?,
        Some('\u{400}'..='\u{4ff}') => with_stemmers(&[Algorithm::Russian, Algorithm::Ukrainian])?,
        Some('\u{590}'..='\u{5ff}') => find_with_affixes(&folded, &HEBREW, reader)?,
        Some('\u{600}'..='\u{6ff}') => find_with_affixes(&folded, &ARABIC, reader)?,
        Some('\u{900}'..='\u{97f}') => with_stemmers(&[Algorithm::Hindi])?,
        _ => BTreeSet::new(),
    };
    forms.remove(&word.term);
    Ok(forms.into_iter().take(MAX_FORMS).collect())
}

/// Finds the forms of a word in Latin letters. The passages that hold the word, or else those that
/// hold the form, must show that it is not English.
fn find_latin_forms(
    word: &QueryWord,
    folded: &str,
    postings: &[Posting],
    reader: &IndexReader,
    tokenizer: &mut WordTokenizer,
) -> Result<BTreeSet<String>> {
    let mut forms = BTreeSet::new();
    let usage = Sample::of(postings, reader);
    let has_accents = !word.typed.is_ascii();
    if !has_accents && !postings.is_empty() && usage.is_english_or_code()? {
        return Ok(forms);
    }
    let may_be_english = !has_accents && is_english_word(folded);
    for language in &LATIN_LANGUAGES {
        let is_in_language = usage.is_in(language)?;
        // A short English prompt may have no marker, so an English word needs positive evidence.
        if may_be_english && !postings.is_empty() && !is_in_language {
            continue;
        }
        let mut candidates = find_with_same_stem(folded, language.stemmer, reader)?;
        if language.stemmer == Algorithm::German {
            // Without the keys for them, people type ä, ö and ü with an e.
            let plain = folded
                .replace("ae", "a")
                .replace("oe", "o")
                .replace("ue", "u");
            if plain != folded {
                candidates.insert(tokenizer.stem(&plain).to_owned());
            }
        }
        for term in candidates {
            if term == word.term || forms.contains(&term) {
                continue;
            }
            let sample = Sample::of(&reader.find_term(&term)?, reader);
            let fits = sample.is_in(language)?
                || (is_in_language || !may_be_english && !is_english_word(&term))
                    && !sample.is_english_or_code()?;
            if fits {
                forms.insert(term);
            }
        }
    }
    Ok(forms)
}

/// Some of the passages of conversation that hold a term.
struct Sample<'r> {
    passages: Vec<Posting>,
    reader: &'r IndexReader,
}

impl<'r> Sample<'r> {
    fn of(postings: &[Posting], reader: &'r IndexReader) -> Self {
        let is_spoken = |posting: &&Posting| posting.info.origin().is_conversation();
        let step = postings
            .iter()
            .filter(is_spoken)
            .count()
            .div_ceil(SAMPLE_SIZE);
        let spoken = postings.iter().filter(is_spoken);
        Self {
            passages: spoken.step_by(step.max(1)).copied().collect(),
            reader,
        }
    }

    /// Returns whether a good part of the passages is English, or only tool activity has the term.
    fn is_english_or_code(&self) -> Result<bool> {
        let english = self
            .reader
            .count_with_any_term(&self.passages, &ENGLISH_MARKERS)?;
        Ok(2 * english >= self.passages.len())
    }

    fn is_in(&self, language: &Language) -> Result<bool> {
        let count = self
            .reader
            .count_with_any_term(&self.passages, language.markers)?;
        Ok(2 * count > self.passages.len())
    }
}

/// Returns the indexed terms that share a stem with a folded word.
fn find_with_same_stem(
    word: &str,
    algorithm: Algorithm,
    reader: &IndexReader,
) -> Result<BTreeSet<String>> {
    let stemmer = Stemmer::new(algorithm);
    let stem_of = |word: &str| fold_word(&stemmer.stem(&restore_marks(word, algorithm)));
    // A stemmer may take the end of a short word's root for an ending.
    let stem = Some(stem_of(word)).filter(|stem| stem.chars().count() >= MIN_STEM_LETTERS);
    let stem = stem.as_deref().unwrap_or(word);
    let stem_length = stem.chars().count();
    // The last letter of a stem may differ between forms, or be lost to the English stemmer.
    let prefix_length = (stem_length - 1).max(MIN_STEM_LETTERS + 1);
    let prefix: String = stem.chars().take(prefix_length).collect();
    let lost_endings: &[&str] = match word.is_ascii() {
        true => &["", "e", "es"],
        false => &[""],
    };
    let mut forms = BTreeSet::new();
    reader.for_each_term_with_prefix(&prefix, |term| {
        let is_form = |ending: &&str| {
            let other_stem = stem_of(&format!("{term}{ending}"));
            // The Greek stemmer takes some plurals for verbs, and shortens them more than the noun.
            let is_root = |root: &str| has_short_ending(word, root) && has_short_ending(term, root);
            other_stem == stem
                || other_stem == word
                || algorithm == Algorithm::Greek && (is_root(stem) || is_root(&other_stem))
        };
        if term.chars().count() <= stem_length + MAX_ENDING_LETTERS
            && !term.contains(|c: char| c.is_ascii_digit())
            && (term == stem || lost_endings.iter().any(is_form))
        {
            forms.insert(term.to_owned());
        }
    })?;
    Ok(forms)
}

fn has_short_ending(word: &str, root: &str) -> bool {
    root.chars().count() > MIN_STEM_LETTERS
        && word
            .strip_prefix(root)
            .is_some_and(|ending| ending.chars().count() <= MAX_SHORT_ENDING_LETTERS)
}

/// Puts back the marks that folding removed, where a stemmer needs them to recognise an ending.
fn restore_marks(word: &str, algorithm: Algorithm) -> String {
    let endings: &[(&str, &str)] = match algorithm {
        Algorithm::Portuguese => &[("coes", "ção"), ("cao", "ção"), ("oes", "ão"), ("ao", "ão")],
        Algorithm::French => &[("ees", "ées"), ("ee", "ée")],
        Algorithm::Polish => &[("ow", "ów")],
        Algorithm::Turkish => return restore_vowel_harmony(word),
        _ => &[],
    };
    let restore =
        |(plain, marked): &(&str, &str)| Some([word.strip_suffix(plain)?, marked].concat());
    endings.iter().find_map(restore).unwrap_or(word.to_owned())
}

/// The vowels of a Turkish word agree with each other, so its last `a` or `e` tells which of the
/// folded vowels had marks.
fn restore_vowel_harmony(word: &str) -> String {
    let is_front = word.rfind('e') > word.rfind('a');
    let is_back = word.rfind('a') > word.rfind('e');
    let restore = |letter| match letter {
        'i' if is_back => 'ı',
        'u' if is_front => 'ü',
        'o' if is_front => 'ö',
        _ => letter,
    };
    word.chars().map(restore).collect()
}

/// Returns the indexed terms that differ from a folded word only in a particle or an ending.
fn find_with_affixes(
    word: &str,
    affixes: &Affixes,
    reader: &IndexReader,
) -> Result<BTreeSet<String>> {
    let is_long_enough = |root: &&str| root.chars().count() >= MIN_STEM_LETTERS;
    let articles = affixes.prefixes[..affixes.article_count].iter();
    let without_article = articles
        .filter_map(|article| word.strip_prefix(article))
        .find(is_long_enough);
    let mut forms = BTreeSet::new();
    // What looks like an article may be the start of the root, so both readings are tried.
    for noun in without_article.into_iter().chain([word]) {
        let suffixes = affixes.suffixes.iter();
        let root = suffixes
            .filter_map(|suffix| noun.strip_suffix(suffix))
            .find(is_long_enough);
        for prefix in affixes.prefixes.iter().chain(&[""]) {
            let start = [prefix, root.unwrap_or(noun)].concat();
            reader.for_each_term_with_prefix(&start, |term| {
                let ending = &term[start.len()..];
                if ending.is_empty() || affixes.suffixes.contains(&ending) {
                    forms.insert(term.to_owned());
                }
            })?;
        }
    }
    Ok(forms)
}
