//! Splits Markdown into plain sentences, and looks for phrases in them.

use crate::util::sentences::sentence_ends;
use crate::util::text::{cut_at_sentence, to_single_line, truncate_bytes};

/// Only this much of a message is split into sentences.
const MAX_SCANNED_BYTES: usize = 16 << 10;
/// This much more than the limit is flattened, so that the last sentence's end can be seen.
const FLATTEN_MARGIN_BYTES: usize = 300;

/// Phrases in lowercase and without punctuation, separated by `|`.
#[derive(Clone, Copy)]
pub struct Phrases(pub &'static str);

impl Phrases {
    fn iter(self) -> impl Iterator<Item = &'static str> {
        self.0.split('|')
    }

    pub fn includes(self, word: &str) -> bool {
        self.iter().any(|phrase| phrase == word)
    }
}

/// A text's words in lowercase, with single spaces between them. "Don't!" becomes `dont`.
pub struct Words(String);

impl Words {
    pub fn new(text: &str) -> Self {
        let text = text.to_lowercase().replace(['\'', '’'], "");
        let words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
        Self(Vec::from_iter(words.filter(|word| !word.is_empty())).join(" "))
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.split_whitespace()
    }

    pub fn contains(&self, phrases: Phrases) -> bool {
        self.after_each(phrases).next().is_some()
    }

    /// Returns the words that follow each occurrence of any of the phrases.
    pub fn after_each(&self, phrases: Phrases) -> impl Iterator<Item = &str> {
        let present = phrases.iter().filter(|phrase| self.0.contains(phrase));
        present.flat_map(move |phrase| {
            let starts = self.0.match_indices(phrase);
            starts.filter_map(move |(start, _)| self.after_phrase_at(start, phrase))
        })
    }

    pub fn starts_with(&self, phrases: Phrases) -> bool {
        let mut phrases = phrases.iter();
        phrases.any(|phrase| self.after_phrase_at(0, phrase).is_some())
    }

    /// Drops the leading words that are among `skipped`.
    pub fn without_leading(&self, skipped: Phrases) -> Self {
        let rest = self.iter().skip_while(|word| skipped.includes(word));
        Self(Vec::from_iter(rest).join(" "))
    }

    fn after_phrase_at(&self, start: usize, phrase: &str) -> Option<&str> {
        let rest = self.0[start..].strip_prefix(phrase)?;
        let is_whole_words = (start == 0 || self.0[..start].ends_with(' '))
            && (rest.is_empty() || rest.starts_with(' '));
        // Chinese has no spaces between words.
        (is_whole_words || !phrase.is_ascii()).then_some(rest)
    }
}

/// Returns the sentences of a text without their markup. Code blocks, tables, quotations and
/// headings are left out.
pub fn sentences(markdown: &str) -> Vec<String> {
    let mut paragraphs: Vec<String> = Vec::new();
    let mut is_in_code_block = false;
    let mut can_continue = false;
    for line in truncate_bytes(markdown, MAX_SCANNED_BYTES).lines() {
        let line = line.trim();
        is_in_code_block ^= line.starts_with("```") && line.matches("```").count() == 1;
        let is_prose = !is_in_code_block
            && !line.starts_with(['|', '>'])
            && !line.starts_with("```")
            && heading_text(line).is_none()
            && line.contains(char::is_alphanumeric);
        if is_prose {
            let plain = without_bold(list_item_text(line).unwrap_or(line));
            match paragraphs.last_mut() {
                Some(last) if can_continue && line.starts_with(char::is_lowercase) => {
                    last.extend([" ", &plain]);
                }
                _ => paragraphs.push(plain),
            }
        }
        can_continue = is_prose;
    }
    let split = |paragraph: &String| {
        let ends = sentence_ends(paragraph).into_iter();
        let mut start = 0;
        Vec::from_iter(ends.chain([paragraph.len()]).filter_map(|end| {
            let sentence = paragraph[std::mem::replace(&mut start, end)..end].trim();
            (!sentence.is_empty()).then(|| sentence.to_owned())
        }))
    };
    paragraphs.iter().flat_map(split).collect()
}

/// Removes the marks of bold text, but not the `**` of a glob in inline code.
pub fn without_bold(line: &str) -> String {
    let pieces = line.split('`').enumerate().map(|(position, piece)| {
        let is_code = position % 2 == 1;
        if is_code {
            piece.to_owned()
        } else {
            piece.replace("**", "")
        }
    });
    Vec::from_iter(pieces).join("`")
}

pub fn heading_text(line: &str) -> Option<&str> {
    let text = line.strip_prefix('#')?.trim_start_matches('#');
    Some(text.strip_prefix(' ')?.trim())
}

/// Returns a list item without its bullet or number, or `None` if the line is no list item.
pub fn list_item_text(line: &str) -> Option<&str> {
    let (marker, text) = line.trim_start().split_once(' ')?;
    let is_number = marker
        .strip_suffix(['.', ')'])
        .is_some_and(|number| number.parse::<u8>().is_ok());
    (is_number || ["-", "*", "+", "•"].contains(&marker)).then(|| text.trim())
}

pub fn is_question(sentence: &str) -> bool {
    let sentence = sentence.trim_end_matches([')', '*', '_', ' ']);
    sentence.ends_with(['?', '？'])
}

/// Returns as many whole sentences of a text as fit on one line of `max_bytes`.
pub fn one_line(text: &str, max_bytes: usize) -> String {
    let line = to_single_line(text, max_bytes + FLATTEN_MARGIN_BYTES);
    cut_at_sentence(&line, max_bytes).into_owned()
}

/// Joins sentences into one line of `max_bytes`. One without punctuation, such as a list item, gets
/// a full stop if another follows it.
pub fn join_sentences(sentences: impl IntoIterator<Item = String>, max_bytes: usize) -> String {
    let mut line = String::new();
    for sentence in sentences {
        if line.len() > max_bytes {
            break;
        }
        let is_unpunctuated = line.ends_with(|c: char| c.is_alphanumeric() || c == '`');
        line.extend([if is_unpunctuated { ". " } else { " " }, &sentence]);
    }
    one_line(&line, max_bytes)
}
