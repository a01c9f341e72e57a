//! Parses YAML, to learn what a file means and where its keys are. Edits are then made to the text
//! itself, so that everything else stays as the user wrote it.

use std::ops::Range;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;
use serde_saphyr::granit_parser::{Event, Parser, StructureStyle};
use serde_saphyr::options::{DuplicateKeyPolicy, NonFiniteFloatPolicy};

use super::text;

/// Decodes a file as its agent sees it, with aliases and merge keys resolved. One without any
/// content is null.
pub fn decode(text: &str) -> Result<Value> {
    let options = serde_saphyr::options! {
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
    };
    let mut documents: Vec<Value> = serde_saphyr::from_str_multiple_with_options(text, options)
        // The parser's own message quotes the file, which may hold an API key.
        .map_err(|error| match error.location() {
            Some(location) => anyhow!("deja cannot read line {} as YAML", location.line()),
            None => anyhow!("deja cannot read it as YAML"),
        })?;
    ensure!(documents.len() <= 1, "it holds several YAML documents");
    Ok(documents.pop().unwrap_or_default())
}

/// A value as it is written in the file.
#[derive(Default)]
pub struct Node {
    /// The range of bytes, without an anchor or a tag. It is empty if the value is left out.
    pub span: Range<usize>,
    /// This is a mapping or a list in brackets.
    pub is_flow: bool,
    /// The fields of a mapping, without those that it gets through a merge key.
    pub fields: Vec<Field>,
    /// The items of a list.
    pub items: Vec<Node>,
}

/// A key of a mapping, with its value.
pub struct Field {
    pub key: Range<usize>,
    pub value: Node,
}

impl Field {
    pub fn end(&self) -> usize {
        if self.value.span.is_empty() {
            self.key.end
        } else {
            self.value.span.end
        }
    }
}

impl Node {
    /// Finds the positions in the first document of `text`, which [`decode`] must have accepted,
    /// since that bounds the depth.
    pub fn parse(text: &str) -> Result<Self> {
        let mut parser = Parser::new_from_str(text);
        let mut open: Vec<OpenCollection> = Vec::new();
        while let Some(parsed) = parser.next_event() {
            let (event, span) = parsed.context("it is not valid YAML")?;
            let span = span.byte_range().unwrap_or_default();
            let finished = match event {
                Event::MappingStart { style, .. } | Event::SequenceStart { style, .. } => {
                    open.push(OpenCollection {
                        start: span.start,
                        is_flow: style == StructureStyle::Flow,
                        values: Vec::new(),
                    });
                    continue;
                }
                Event::MappingEnd { .. } | Event::SequenceEnd { .. } => {
                    let collection = open.pop().context("it is not valid YAML")?;
                    collection.close(matches!(event, Event::MappingEnd { .. }), span.end)
                }
                Event::Scalar { .. } | Event::Alias { .. } => {
                    // A block scalar takes the blank lines after it, and a value that is left out
                    // can be reported at its colon.
                    let written = text[span.clone()].trim_end();
                    let length = if written == ":" { 0 } else { written.len() };
                    Self {
                        span: span.start..span.start + length,
                        ..Self::default()
                    }
                }
                _ => continue,
            };
            match open.last_mut() {
                Some(parent) => parent.values.push(finished),
                None => return Ok(finished),
            }
        }
        Ok(Self::default())
    }

    /// Returns the field that is written with the key `name`. If there are several, the last counts.
    pub fn field(&self, text: &str, name: &str) -> Option<&Field> {
        let has_name = |field: &&Field| text[field.key.clone()].trim_matches(['"', '\'']) == name;
        self.fields.iter().rfind(has_name)
    }
}

/// A mapping or a list whose end has not been read yet.
struct OpenCollection {
    start: usize,
    is_flow: bool,
    /// In a mapping, keys and values alternate.
    values: Vec<Node>,
}

impl OpenCollection {
    fn close(self, is_mapping: bool, reported_end: usize) -> Node {
        // Without a bracket, the reported end is past the comments that follow.
        let last_written = self.values.iter().rfind(|value| !value.span.is_empty());
        let end = match last_written {
            Some(value) if !self.is_flow => value.span.end,
            _ => reported_end,
        };
        let (keys_and_values, items) = match is_mapping {
            true => (self.values, Vec::new()),
            false => (Vec::new(), self.values),
        };
        let mut values = keys_and_values.into_iter();
        let fields = std::iter::from_fn(|| {
            let (key, value) = (values.next()?.span, values.next()?);
            Some(Field { key, value })
        });
        Node {
            span: self.start..end,
            is_flow: self.is_flow,
            fields: fields.collect(),
            items,
        }
    }
}

/// Appends `block` to the document, which ends at a line `...` if there is one.
pub fn append_block(text: &mut String, block: &str) {
    let is_end_marker = |line: &str| line.split([' ', '\t']).next() == Some("...");
    let marker = text::lines_with_offsets(text).find(|(_, line)| is_end_marker(line));
    let end = marker.map_or(text.len(), |(offset, _)| offset);
    let rest = text.split_off(end);
    text::append_block(text, block);
    *text += &rest;
}
