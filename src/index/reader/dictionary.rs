//! Looks in the index's dictionary of terms, without reading their passages.

use anyhow::Result;
use tantivy::Term;

use super::IndexReader;
use crate::index::infix::InfixMatcher;
use crate::index::schema::TEXT_FIELD;

impl IndexReader {
    /// Returns whether the term is in the dictionary. Its passages may all have been deleted.
    pub fn may_have_term(&self, text: &str) -> Result<bool> {
        for segment in &self.segments {
            if segment.text_index.terms().get(text)?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Visits each term that starts with `prefix`, once for every segment that has it.
    pub fn for_each_term_with_prefix(
        &self,
        prefix: &str,
        mut visit: impl FnMut(&str),
    ) -> Result<()> {
        let end = prefix_range_end(prefix);
        for segment in &self.segments {
            let range = segment.text_index.terms().range().ge(prefix).lt(&end);
            let mut terms = range.into_stream()?;
            while terms.advance() {
                if let Ok(term) = std::str::from_utf8(terms.key()) {
                    visit(term);
                }
            }
        }
        Ok(())
    }

    /// Visits each term of letters that contains `infix`, once for every segment that has it.
    /// This walks much of the dictionary, so it is slower than the other lookups.
    pub fn for_each_term_containing(&self, infix: &str, mut visit: impl FnMut(&str)) -> Result<()> {
        let Some(matcher) = InfixMatcher::new(infix) else {
            return Ok(());
        };
        for segment in &self.segments {
            let mut terms = segment.text_index.terms().search(&matcher).into_stream()?;
            while terms.advance() {
                if let Ok(term) = std::str::from_utf8(terms.key()) {
                    visit(term);
                }
            }
        }
        Ok(())
    }

    /// Returns how many passages contain a term, including deleted ones.
    pub fn term_frequency(&self, text: &str) -> Result<usize> {
        let term = Term::from_field_text(TEXT_FIELD, text);
        let counts = self
            .segments
            .iter()
            .map(|segment| segment.text_index.doc_freq(&term));
        Ok(counts.sum::<Result<u32, _>>()? as usize)
    }

    /// Returns the most frequent term that starts with `prefix`, and its frequency. Only the top
    /// term of each segment is considered.
    pub fn most_frequent_term_with_prefix(&self, prefix: &str) -> Result<Option<(String, usize)>> {
        let end = prefix_range_end(prefix);
        let mut candidates = Vec::new();
        for segment in &self.segments {
            let range = segment.text_index.terms().range().ge(prefix).lt(&end);
            let mut terms = range.into_stream()?;
            let mut best_term = Vec::new();
            let mut best_frequency = 0;
            while terms.advance() {
                if terms.value().doc_freq > best_frequency {
                    best_frequency = terms.value().doc_freq;
                    best_term = terms.key().to_vec();
                }
            }
            if best_frequency > 0 {
                let term = String::from_utf8(best_term)?;
                candidates.push((self.term_frequency(&term)?, term));
            }
        }
        let best = candidates.into_iter().max();
        Ok(best.map(|(frequency, term)| (term, frequency)))
    }
}

/// Returns a key that sorts after every term with this prefix. UTF-8 never uses the byte 0xff.
fn prefix_range_end(prefix: &str) -> Vec<u8> {
    [prefix.as_bytes(), &[0xff]].concat()
}
