//! Edits JSON text in place, keeping its layout and its comments.
//!
//! Values off the edited path are validated but never decoded. Agents written in JavaScript store
//! things that would not survive decoding, such as half of a surrogate pair.

mod comments;
mod items;
#[cfg(test)]
mod tests;

use std::ops::Range;

use anyhow::{Result, anyhow, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::ser::{PrettyFormatter, Serializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::text;
use items::{ItemSpan, item_spans, span_within};

/// One step of a path into a document. The empty path is the root value.
#[derive(Clone, Copy, Debug)]
pub enum PathSegment<'a> {
    Key(&'a str),
    /// An index into an array. When setting a value, one past the end appends.
    Index(usize),
}

/// A JSON document as text. Its three versions have the same length, so a span, which is a range
/// of bytes, means the same in each.
pub struct JsonEditor {
    text: String,
    /// The text with spaces in place of its comments.
    without_comments: String,
    /// The text with spaces in place of its comments and trailing commas, which serde can parse.
    strict: String,
}

impl JsonEditor {
    /// Validates a document. A blank one counts as an empty object. `allows_comments` also allows
    /// trailing commas.
    pub fn parse(text: &str, allows_comments: bool) -> Result<Self> {
        let mut json = Self::new_unchecked(text.to_owned());
        if text.trim().is_empty() {
            json = Self::new_unchecked("{}\n".to_owned());
        } else if allows_comments && json.strict.trim().is_empty() {
            // The text has only comments, so an empty object is added below them.
            json = Self::new_unchecked(format!("{text}{}{{}}", text::line_ending(text)));
        }
        let to_validate = if allows_comments {
            &json.strict
        } else {
            &json.text
        };
        serde_json::from_str::<&RawValue>(to_validate)
            .map_err(|error| anyhow!("it is not valid JSON: {error}"))?;
        Ok(json)
    }

    fn new_unchecked(text: String) -> Self {
        let without_comments = comments::blank_comments(&text);
        let strict = comments::blank_trailing_commas(&without_comments);
        Self {
            text,
            without_comments,
            strict,
        }
    }

    pub fn into_text(self) -> String {
        self.text
    }

    /// Decodes the value at `path`, or returns `None` if it is missing or has another type.
    pub fn get<T: DeserializeOwned>(&self, path: &[PathSegment]) -> Option<T> {
        serde_json::from_str(&self.strict[self.span_at(path)?]).ok()
    }

    /// Returns whether there is a value at `path`.
    pub fn has(&self, path: &[PathSegment]) -> bool {
        self.span_at(path).is_some()
    }

    /// Returns the number of items in the object or array at `path`, or 0 if there is none.
    pub fn count(&self, path: &[PathSegment]) -> usize {
        self.span_at(path).map_or(0, |span| self.items(&span).len())
    }

    /// Returns the keys of the object at `path`, sorted and without duplicates.
    pub fn keys(&self, path: &[PathSegment]) -> Vec<String> {
        let items = self
            .span_at(path)
            .map(|span| self.items(&span))
            .unwrap_or_default();
        let mut keys: Vec<_> = items.into_iter().filter_map(|item| item.key).collect();
        keys.sort();
        keys.dedup();
        keys
    }

    /// Sets the value at `path`, and creates the objects and arrays on the way that are missing or
    /// null. It fails if a value on the way has another type.
    pub fn set(&mut self, path: &[PathSegment], value: Value) -> Result<()> {
        let mut span = self.root_span();
        for (depth, &segment) in path.iter().enumerate() {
            if &self.text[span.clone()] == "null" {
                return self.replace_value(span, &wrap_in_path(&path[depth..], value));
            }
            let (opening_bracket, expected) = match segment {
                PathSegment::Key(_) => ('{', "an object"),
                PathSegment::Index(_) => ('[', "an array"),
            };
            ensure!(
                self.text[span.clone()].starts_with(opening_bracket),
                "the value on line {} should be {expected}",
                text::line_number(&self.text, span.start)
            );
            let items = self.items(&span);
            let Some(index) = find_item(&items, segment) else {
                return self.append_item(span, segment, &wrap_in_path(&path[depth + 1..], value));
            };
            span = items[index].value.clone();
        }
        self.replace_value(span, &value)
    }

    /// Removes the value at `path`, if there is one. A parent that this leaves empty is removed
    /// too, unless it holds a comment or is the root.
    pub fn remove(&mut self, path: &[PathSegment]) {
        let Some((&segment, parent_path)) = path.split_last() else {
            return;
        };
        let Some(parent) = self.span_at(parent_path) else {
            return;
        };
        let items = self.items(&parent);
        let Some(index) = find_item(&items, segment) else {
            return;
        };
        let leaves_parent_empty = items.len() == 1
            && !self.has_comment(parent.start..items[index].start)
            && !self.has_comment(items[index].value.end..parent.end);
        if !leaves_parent_empty {
            self.remove_item(&items, index);
        } else if parent_path.is_empty() {
            self.splice(parent.start + 1..parent.end - 1, "");
        } else {
            self.remove(parent_path);
        }
    }

    /// Removes one of a container's items and one comma: its own, or else that of the item before.
    fn remove_item(&mut self, items: &[ItemSpan], index: usize) {
        let own_comma = self.comma_after(items[index].value.end);
        let item_span = self.span_to_remove(&items[index], own_comma, index == 0);
        let previous_comma = || self.comma_after(items[index.checked_sub(1)?].value.end);
        // Whichever comes later is removed first, which keeps the other's position valid.
        match own_comma.or_else(previous_comma) {
            Some(comma) if comma >= item_span.end => {
                self.splice(comma..comma + 1, "");
                self.splice(item_span, "");
            }
            Some(comma) if comma < item_span.start => {
                self.splice(item_span, "");
                self.splice(comma..comma + 1, "");
            }
            _ => self.splice(item_span, ""),
        }
    }

    /// Returns the span of an item with the whitespace on one side of it, and with its comma if
    /// that follows directly.
    fn span_to_remove(
        &self,
        item: &ItemSpan,
        own_comma: Option<usize>,
        is_first: bool,
    ) -> Range<usize> {
        let start = self.text[..item.start].trim_end().len();
        let mut end = item.value.end;
        if own_comma == Some(end) {
            end += 1;
        }
        let rest = &self.text[end..];
        let ends_line = rest
            .trim_start_matches([' ', '\t'])
            .starts_with(['\r', '\n']);
        let follows_comment =
            self.has_comment(self.without_comments[..start].trim_end().len()..start);
        if !ends_line && (follows_comment || is_first) {
            // The line break that ends a comment has to stay, and so does the gap after a bracket.
            // The whitespace after the item goes instead.
            return item.start..self.text.len() - rest.trim_start().len();
        }
        start..end
    }

    /// Adds an item at the end of an object or an array, laid out like the item before it.
    fn append_item(
        &mut self,
        container: Range<usize>,
        segment: PathSegment,
        value: &Value,
    ) -> Result<()> {
        let last_item = self.items(&container).pop();
        // The new item goes after the last one and after any comment on it.
        let insert_at = self.text[..container.end - 1].trim_end().len();
        if last_item.is_none() && insert_at == container.start + 1 {
            return self.replace_value(container, &wrap_in_path(&[segment], value.clone()));
        }
        let neighbour_start = last_item.as_ref().map_or(insert_at, |item| item.start);
        let mut new_item = self.format_item(segment, value, neighbour_start, insert_at)?;
        match last_item {
            // The container has a trailing comma, so the new item gets one too.
            Some(item) if self.comma_after(item.value.end).is_some() => {
                new_item.push(',');
                self.splice(insert_at..insert_at, &new_item);
            }
            Some(item) => {
                self.splice(insert_at..insert_at, &new_item);
                self.splice(item.value.end..item.value.end, ",");
            }
            None => self.splice(insert_at..insert_at, &new_item),
        }
        Ok(())
    }

    /// Formats a new item with the whitespace before it. It gets a line of its own if the item at
    /// `neighbour_start` has one, or if a comment ends at `insert_at`.
    fn format_item(
        &self,
        segment: PathSegment,
        value: &Value,
        neighbour_start: usize,
        insert_at: usize,
    ) -> Result<String> {
        let before_neighbour = &self.text[..neighbour_start];
        let neighbour_gap = &before_neighbour[before_neighbour.trim_end().len()..];
        let follows_comment = self.without_comments[..insert_at].trim_end().len() < insert_at;
        let (gap, colon, value) = if neighbour_gap.contains('\n') || follows_comment {
            let value = self.format_pretty(value, neighbour_start)?;
            (self.line_break_at(neighbour_start), ": ", value)
        } else {
            (neighbour_gap.to_owned(), ":", value.to_string())
        };
        Ok(match segment {
            PathSegment::Key(key) => format!("{gap}{}{colon}{value}", json!(key)),
            PathSegment::Index(_) => format!("{gap}{value}"),
        })
    }

    /// Replaces the value at `span`. A document that is on one line stays so, unless all of it is
    /// replaced.
    fn replace_value(&mut self, span: Range<usize>, value: &Value) -> Result<()> {
        let root = self.root_span();
        let formatted = if span == root || self.text[root].contains('\n') {
            self.format_pretty(value, span.start)?
        } else {
            value.to_string()
        };
        self.splice(span, &formatted);
        Ok(())
    }

    /// Formats a value with the document's indentation, to start on the line that holds `offset`.
    fn format_pretty(&self, value: &Value, offset: usize) -> Result<String> {
        let indent_unit = self
            .items(&self.root_span())
            .first()
            .map(|first| text::indent_at(&self.text, first.start))
            .filter(|indent| !indent.is_empty())
            .unwrap_or("  ");
        let mut bytes = Vec::new();
        let formatter = PrettyFormatter::with_indent(indent_unit.as_bytes());
        value.serialize(&mut Serializer::with_formatter(&mut bytes, formatter))?;
        Ok(String::from_utf8(bytes)?.replace('\n', &self.line_break_at(offset)))
    }

    /// Returns the document's line ending, followed by the indent of the line that holds `offset`.
    fn line_break_at(&self, offset: usize) -> String {
        [
            text::line_ending(&self.text),
            text::indent_at(&self.text, offset),
        ]
        .concat()
    }

    /// Replaces a span of the text, and derives the other two versions again.
    fn splice(&mut self, span: Range<usize>, replacement: &str) {
        self.text.replace_range(span, replacement);
        *self = Self::new_unchecked(std::mem::take(&mut self.text));
    }

    fn root_span(&self) -> Range<usize> {
        span_within(&self.strict, self.strict.trim())
    }

    fn span_at(&self, path: &[PathSegment]) -> Option<Range<usize>> {
        path.iter().try_fold(self.root_span(), |span, &segment| {
            let items = self.items(&span);
            Some(items[find_item(&items, segment)?].value.clone())
        })
    }

    fn items(&self, container: &Range<usize>) -> Vec<ItemSpan> {
        item_spans(&self.strict, container.clone())
    }

    /// Returns the offset of the comma that follows a value, past any whitespace and comments.
    fn comma_after(&self, value_end: usize) -> Option<usize> {
        let rest = self.without_comments[value_end..].trim_start();
        rest.starts_with(',')
            .then_some(self.without_comments.len() - rest.len())
    }

    fn has_comment(&self, span: Range<usize>) -> bool {
        self.text[span.clone()] != self.without_comments[span]
    }
}

/// Returns the index of the item that `segment` names.
fn find_item(items: &[ItemSpan], segment: PathSegment) -> Option<usize> {
    match segment {
        // If a key is repeated, the last one counts, as in JavaScript.
        PathSegment::Key(key) => items
            .iter()
            .rposition(|item| item.key.as_deref() == Some(key)),
        PathSegment::Index(index) => items.get(index)?.key.is_none().then_some(index),
    }
}

/// Nests a value in new objects and arrays, so that it ends up at `path`.
fn wrap_in_path(path: &[PathSegment], value: Value) -> Value {
    path.iter().rfold(value, |inner, segment| match *segment {
        PathSegment::Key(key) => json!({ key: inner }),
        PathSegment::Index(_) => json!([inner]),
    })
}
