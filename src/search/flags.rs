//! Tells the flag in `rm -rf build` from the exclusion in `tax -kafka`, by what the history holds.

use anyhow::Result;

use super::query::{Exclusion, Query};
use crate::index::{IndexReader, PhraseTerm, WordTokenizer};

/// Parses a typed query. Each `-word` is an exclusion, unless the history has it as a flag.
pub fn parse_query(
    text: &str,
    reader: &IndexReader,
    tokenizer: &mut WordTokenizer,
) -> Result<Query> {
    let query = Query::parse(text, &[], tokenizer);
    let mut flags = Vec::new();
    for exclusion in &query.excluded {
        if is_known_flag(exclusion, reader)? {
            flags.push(exclusion.typed.clone());
        }
    }
    Ok(match flags.is_empty() {
        true => query,
        false => Query::parse(text, &flags, tokenizer),
    })
}

/// Returns whether the history has the flag after the same word as the query, or has the word more
/// often with a dash than without.
fn is_known_flag(exclusion: &Exclusion, reader: &IndexReader) -> Result<bool> {
    let Some(reading) = &exclusion.as_flag else {
        return Ok(false);
    };
    let flag_count = reader.find_term(&reading.flag)?.len();
    if flag_count == 0 {
        return Ok(false);
    }
    if let Some(previous) = &reading.previous {
        let command = [(previous, 0), (&reading.flag, 1)].map(|(text, position)| PhraseTerm {
            text: text.clone(),
            position,
        });
        if !reader.find_phrase(&command)?.is_empty() {
            return Ok(true);
        }
    }
    Ok(2 * flag_count > reader.find_phrase(&exclusion.phrase)?.len())
}
