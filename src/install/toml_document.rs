//! Parses TOML to find where things are in it. Edits are then made to the text itself, because
//! writing through `toml_edit` would change the file's line endings.

use std::ops::Range;

use anyhow::{Result, anyhow};
use toml_edit::{Document, Table};

use super::text;

/// Parses a document, keeping the byte range of each item.
pub fn parse(text: &str) -> Result<Document<&str>> {
    // The parser's own message quotes the line, which may hold an API key.
    Document::parse(text).map_err(|error| {
        let line = text::line_number(text, error.span().unwrap_or_default().start);
        anyhow!("it is not valid TOML: {} at line {line}", error.message())
    })
}

/// Returns the range from a table's `[header]` to the end of its last value.
pub fn table_span(table: &Table) -> Option<Range<usize>> {
    let header = table.span()?;
    let values = table.get_values();
    let value_spans = values.iter().filter_map(|(_, value)| value.span());
    let end = value_spans.map(|span| span.end).max().unwrap_or(header.end);
    Some(header.start..end)
}
