//! Edits JSON text in place, in the layout that it already has.
//!
//! Values off the edited path are checked but never decoded. Agents written in JavaScript
//! store things that would not survive it, such as half of a surrogate pair.

mod comments;
#[cfg(test)]
mod tests;

use std::fmt;
use std::ops::Range;

use anyhow::{Result, anyhow, ensure};
use serde::Serialize;
use serde::de::{DeserializeOwned, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::ser::{PrettyFormatter, Serializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::text;

/// One step of a path into a document.
#[derive(Clone, Copy, Debug)]
pub enum PathSegment<'a> {
    Key(&'a str),
    /// An index past the end appends.
    Index(usize),
}

pub struct JsonEditor {
    text: String,
    /// The text with its comments blanked.
    without_comments: String,
    /// And the commas that end lists too, which makes it JSON.
    strict: String,
}

/// A member of an object or an element of an array.
#[derive(Clone)]
struct ItemSpan {
    key: Option<String>,
    /// Where the key starts, or the value if there is none.
    start: usize,
    value: Range<usize>,
}

impl JsonEditor {
    /// A blank text counts as an empty object.
    pub fn parse(text: &str, with_comments: bool) -> Result<Self> {
        let mut json = Self::new_unchecked(text.to_owned());
        if text.trim().is_empty() {
            json = Self::new_unchecked("{}\n".to_owned());
        } else if with_comments && json.strict.trim().is_empty() {
            json = Self::new_unchecked(format!("{text}{}{{}}", text::line_ending(text)));
        }
        serde_json::from_str::<&RawValue>(if with_comments {
            &json.strict
        } else {
            &json.text
        })
        .map_err(|error| anyhow!("it is not valid JSON: {error}"))?;
        Ok(json)
    }

    fn new_unchecked(text: String) -> Self {
        let bare = comments::blank_comments(&text);
        let plain = comments::blank_trailing_commas(&bare);
        Self {
            text,
            without_comments: bare,
            strict: plain,
        }
    }

    fn splice(&mut self, span: Range<usize>, with: &str) {
        self.text.replace_range(span, with);
        *self = Self::new_unchecked(std::mem::take(&mut self.text));
    }

    pub fn into_text(self) -> String {
        self.text
    }

    pub fn get<T: DeserializeOwned>(&self, path: &[PathSegment]) -> Option<T> {
        serde_json::from_str(&self.strict[self.span_at(path)?]).ok()
    }

    pub fn has(&self, path: &[PathSegment]) -> bool {
        self.span_at(path).is_some()
    }

    /// How many items the object or array at `path` has.
    pub fn count(&self, path: &[PathSegment]) -> usize {
        self.span_at(path)
            .map_or(0, |found| self.items(&found).len())
    }

    /// Each key once, though a file can repeat one.
    pub fn keys(&self, path: &[PathSegment]) -> Vec<String> {
        let items = self.span_at(path).map(|found| self.items(&found));
        let mut keys: Vec<_> = items.into_iter().flatten().filter_map(|i| i.key).collect();
        keys.sort();
        keys.dedup();
        keys
    }

    /// Creates whatever is missing on the way to `path`.
    pub fn set(&mut self, path: &[PathSegment], value: Value) -> Result<()> {
        let mut span = self.root_span();
        for (depth, &step) in path.iter().enumerate() {
            if &self.text[span.clone()] == "null" {
                return self.replace(span, &wrap_in_path(&path[depth..], value));
            }
            let (opening, kind) = match step {
                PathSegment::Key(_) => ('{', "an object"),
                PathSegment::Index(_) => ('[', "an array"),
            };
            ensure!(
                self.text[span.clone()].starts_with(opening),
                "the value on line {} should be {kind}",
                text::line_number(&self.text, span.start)
            );
            let items = self.items(&span);
            match find_item(&items, step) {
                Some(found) => span = items[found].value.clone(),
                None => return self.append(span, step, &wrap_in_path(&path[depth + 1..], value)),
            }
        }
        self.replace(span, &value)
    }

    /// Also removes each parent that this leaves empty.
    pub fn remove(&mut self, path: &[PathSegment]) {
        let Some((&step, parent)) = path.split_last() else {
            return;
        };
        let Some(span) = self.span_at(parent) else {
            return;
        };
        let items = self.items(&span);
        let Some(found) = find_item(&items, step) else {
            return;
        };
        let (item, is_alone) = (&items[found], items.len() == 1);
        let has_comment =
            |part: Range<usize>| self.text[part.clone()] != self.without_comments[part];
        if is_alone
            && !has_comment(span.start..item.start)
            && !has_comment(item.value.end..span.end)
        {
            return match parent {
                [] => self.splice(span.start + 1..span.end - 1, ""),
                _ => self.remove(parent),
            };
        }
        let own_comma = self.comma_after(item.value.end);
        let mut gone = self.text[..item.start].trim_end().len()..item.value.end;
        if own_comma == Some(gone.end) {
            gone.end += 1;
        }
        let rest = &self.text[gone.end..];
        let ends_line = rest
            .trim_start_matches([' ', '\t'])
            .starts_with(['\r', '\n']);
        // The line break that ends a comment has to stay, and so does the gap after a bracket.
        let follows_comment =
            has_comment(self.without_comments[..gone.start].trim_end().len()..gone.start);
        if !ends_line && (follows_comment || found == 0) {
            gone = item.start..self.text.len() - rest.trim_start().len();
        }
        let earlier_comma = || self.comma_after(items[found.checked_sub(1)?].value.end);
        let comma = own_comma
            .or_else(earlier_comma)
            .filter(|at| !gone.contains(at));
        let mut spans = Vec::from_iter([gone].into_iter().chain(comma.map(|at| at..at + 1)));
        spans.sort_by_key(|span| span.start);
        spans
            .into_iter()
            .rev()
            .for_each(|span| self.splice(span, ""));
    }

    fn comma_after(&self, value_end: usize) -> Option<usize> {
        let rest = self.without_comments[value_end..].trim_start();
        rest.starts_with(',')
            .then_some(self.without_comments.len() - rest.len())
    }

    fn append(&mut self, container: Range<usize>, step: PathSegment, value: &Value) -> Result<()> {
        let last = self.items(&container).pop();
        // After the last item and any comment on it.
        let end = self.text[..container.end - 1].trim_end().len();
        if last.is_none() && end == container.start + 1 {
            return self.replace(container, &wrap_in_path(&[step], value.clone()));
        }
        let beside = last.as_ref().map_or(end, |last| last.start);
        let before = &self.text[..beside];
        let gap = &before[before.trim_end().len()..];
        let ends_in_comment = self.without_comments[..end].trim_end().len() < end;
        let (gap, colon, value) = if gap.contains('\n') || ends_in_comment {
            let gap = [
                text::line_ending(&self.text),
                text::indent_at(&self.text, beside),
            ]
            .concat();
            (gap, ": ", self.format_pretty(value, beside)?)
        } else {
            (gap.to_owned(), ":", value.to_string())
        };
        let needs_comma =
            last.map(|last| (last.value.end, self.comma_after(last.value.end).is_none()));
        let trailing = if matches!(needs_comma, Some((_, false))) {
            ","
        } else {
            ""
        };
        let item = match step {
            PathSegment::Key(key) => format!("{gap}{}{colon}{value}{trailing}", json!(key)),
            PathSegment::Index(_) => format!("{gap}{value}{trailing}"),
        };
        self.splice(end..end, &item);
        if let Some((at, true)) = needs_comma {
            self.splice(at..at, ",");
        }
        Ok(())
    }

    fn replace(&mut self, span: Range<usize>, value: &Value) -> Result<()> {
        let root = self.root_span();
        let value = if span == root || self.text[root].contains('\n') {
            self.format_pretty(value, span.start)?
        } else {
            value.to_string()
        };
        self.splice(span, &value);
        Ok(())
    }

    /// `value` laid out to start on the line that holds `at`.
    fn format_pretty(&self, value: &Value, at: usize) -> Result<String> {
        let unit = self
            .items(&self.root_span())
            .first()
            .map(|first| text::indent_at(&self.text, first.start))
            .filter(|unit| !unit.is_empty())
            .unwrap_or("  ");
        let mut bytes = Vec::new();
        let formatter = PrettyFormatter::with_indent(unit.as_bytes());
        value.serialize(&mut Serializer::with_formatter(&mut bytes, formatter))?;
        let newline = [
            text::line_ending(&self.text),
            text::indent_at(&self.text, at),
        ]
        .concat();
        Ok(String::from_utf8(bytes)?.replace('\n', &newline))
    }

    fn root_span(&self) -> Range<usize> {
        self.span_of_slice(self.strict.trim())
    }

    fn span_at(&self, path: &[PathSegment]) -> Option<Range<usize>> {
        path.iter().try_fold(self.root_span(), |span, &step| {
            let items = self.items(&span);
            Some(items[find_item(&items, step)?].value.clone())
        })
    }

    /// Empty for anything but an object or an array.
    fn items(&self, container: &Range<usize>) -> Vec<ItemSpan> {
        serde_json::Deserializer::from_str(&self.strict[container.clone()])
            .deserialize_any(ItemSpanVisitor(self))
            .unwrap_or_default()
    }

    /// Where a slice that was borrowed from the text lies in it.
    fn span_of_slice(&self, slice: &str) -> Range<usize> {
        let start = slice.as_ptr().addr() - self.strict.as_ptr().addr();
        start..start + slice.len()
    }
}

fn find_item(items: &[ItemSpan], step: PathSegment) -> Option<usize> {
    match step {
        // Of a repeated key, JavaScript takes the last.
        PathSegment::Key(key) => items.iter().rposition(|i| i.key.as_deref() == Some(key)),
        PathSegment::Index(index) => items.get(index)?.key.is_none().then_some(index),
    }
}

fn wrap_in_path(path: &[PathSegment], value: Value) -> Value {
    path.iter().rfold(value, |inner, step| match *step {
        PathSegment::Key(key) => json!({ key: inner }),
        PathSegment::Index(_) => json!([inner]),
    })
}

struct ItemSpanVisitor<'a>(&'a JsonEditor);

impl<'a> Visitor<'a> for ItemSpanVisitor<'a> {
    type Value = Vec<ItemSpan>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object or an array")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Vec<ItemSpan>, A::Error> {
        let mut items = Vec::new();
        while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()? {
            items.push(ItemSpan {
                key: Some(serde_json::from_str(key.get()).unwrap_or_default()),
                start: self.0.span_of_slice(key.get()).start,
                value: self.0.span_of_slice(value.get()),
            });
        }
        Ok(items)
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut seq: A) -> Result<Vec<ItemSpan>, A::Error> {
        let mut items = Vec::new();
        while let Some(element) = seq.next_element::<&RawValue>()? {
            let value = self.0.span_of_slice(element.get());
            items.push(ItemSpan {
                key: None,
                start: value.start,
                value,
            });
        }
        Ok(items)
    }
}
