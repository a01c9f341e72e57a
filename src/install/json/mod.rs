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
pub enum At<'a> {
    Key(&'a str),
    /// An index past the end appends.
    Index(usize),
}

pub struct Json {
    text: String,
    /// The text with its comments blanked.
    bare: String,
    /// And the commas that end lists too, which makes it JSON.
    plain: String,
}

/// A member of an object or an element of an array.
#[derive(Clone)]
struct Item {
    key: Option<String>,
    /// Where the key starts, or the value if there is none.
    start: usize,
    value: Range<usize>,
}

impl Json {
    /// A blank text counts as an empty object.
    pub fn parse_as(text: &str, with_comments: bool) -> Result<Self> {
        let mut json = Self::unchecked(text.to_owned());
        if text.trim().is_empty() {
            json = Self::unchecked("{}\n".to_owned());
        } else if with_comments && json.plain.trim().is_empty() {
            json = Self::unchecked(format!("{text}{}{{}}", text::newline(text)));
        }
        serde_json::from_str::<&RawValue>(if with_comments {
            &json.plain
        } else {
            &json.text
        })
        .map_err(|error| anyhow!("it is not valid JSON: {error}"))?;
        Ok(json)
    }

    fn unchecked(text: String) -> Self {
        let bare = comments::blank(&text);
        let plain = comments::blank_last_commas(&bare);
        Self { text, bare, plain }
    }

    fn splice(&mut self, span: Range<usize>, with: &str) {
        self.text.replace_range(span, with);
        *self = Self::unchecked(std::mem::take(&mut self.text));
    }

    pub fn into_text(self) -> String {
        self.text
    }

    pub fn get<T: DeserializeOwned>(&self, path: &[At]) -> Option<T> {
        serde_json::from_str(&self.plain[self.find(path)?]).ok()
    }

    pub fn has(&self, path: &[At]) -> bool {
        self.find(path).is_some()
    }

    /// How many items the object or array at `path` has.
    pub fn count(&self, path: &[At]) -> usize {
        self.find(path).map_or(0, |found| self.items(&found).len())
    }

    /// Each key once, though a file can repeat one.
    pub fn keys(&self, path: &[At]) -> Vec<String> {
        let items = self.find(path).map(|found| self.items(&found));
        let mut keys: Vec<_> = items.into_iter().flatten().filter_map(|i| i.key).collect();
        keys.sort();
        keys.dedup();
        keys
    }

    /// Creates whatever is missing on the way to `path`.
    pub fn set(&mut self, path: &[At], value: Value) -> Result<()> {
        let mut span = self.root();
        for (depth, &step) in path.iter().enumerate() {
            if &self.text[span.clone()] == "null" {
                return self.replace(span, &nest(&path[depth..], value));
            }
            let (opening, kind) = match step {
                At::Key(_) => ('{', "an object"),
                At::Index(_) => ('[', "an array"),
            };
            ensure!(
                self.text[span.clone()].starts_with(opening),
                "the value on line {} should be {kind}",
                text::line_number(&self.text, span.start)
            );
            let items = self.items(&span);
            match position(&items, step) {
                Some(found) => span = items[found].value.clone(),
                None => return self.append(span, step, &nest(&path[depth + 1..], value)),
            }
        }
        self.replace(span, &value)
    }

    /// Also removes each parent that this leaves empty.
    pub fn remove(&mut self, path: &[At]) {
        let Some((&step, parent)) = path.split_last() else {
            return;
        };
        let Some(span) = self.find(parent) else {
            return;
        };
        let items = self.items(&span);
        let Some(found) = position(&items, step) else {
            return;
        };
        let (item, is_alone) = (&items[found], items.len() == 1);
        let has_comment = |part: Range<usize>| self.text[part.clone()] != self.bare[part];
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
        let follows_comment = has_comment(self.bare[..gone.start].trim_end().len()..gone.start);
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
        let rest = self.bare[value_end..].trim_start();
        rest.starts_with(',')
            .then_some(self.bare.len() - rest.len())
    }

    fn append(&mut self, container: Range<usize>, step: At, value: &Value) -> Result<()> {
        let last = self.items(&container).pop();
        // After the last item and any comment on it.
        let end = self.text[..container.end - 1].trim_end().len();
        if last.is_none() && end == container.start + 1 {
            return self.replace(container, &nest(&[step], value.clone()));
        }
        let beside = last.as_ref().map_or(end, |last| last.start);
        let before = &self.text[..beside];
        let gap = &before[before.trim_end().len()..];
        let ends_in_comment = self.bare[..end].trim_end().len() < end;
        let (gap, colon, value) = if gap.contains('\n') || ends_in_comment {
            let gap = [text::newline(&self.text), text::indent(&self.text, beside)].concat();
            (gap, ": ", self.pretty(value, beside)?)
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
            At::Key(key) => format!("{gap}{}{colon}{value}{trailing}", json!(key)),
            At::Index(_) => format!("{gap}{value}{trailing}"),
        };
        self.splice(end..end, &item);
        if let Some((at, true)) = needs_comma {
            self.splice(at..at, ",");
        }
        Ok(())
    }

    fn replace(&mut self, span: Range<usize>, value: &Value) -> Result<()> {
        let root = self.root();
        let value = if span == root || self.text[root].contains('\n') {
            self.pretty(value, span.start)?
        } else {
            value.to_string()
        };
        self.splice(span, &value);
        Ok(())
    }

    /// `value` laid out to start on the line that holds `at`.
    fn pretty(&self, value: &Value, at: usize) -> Result<String> {
        let unit = self
            .items(&self.root())
            .first()
            .map(|first| text::indent(&self.text, first.start))
            .filter(|unit| !unit.is_empty())
            .unwrap_or("  ");
        let mut bytes = Vec::new();
        let formatter = PrettyFormatter::with_indent(unit.as_bytes());
        value.serialize(&mut Serializer::with_formatter(&mut bytes, formatter))?;
        let newline = [text::newline(&self.text), text::indent(&self.text, at)].concat();
        Ok(String::from_utf8(bytes)?.replace('\n', &newline))
    }

    fn root(&self) -> Range<usize> {
        self.span(self.plain.trim())
    }

    fn find(&self, path: &[At]) -> Option<Range<usize>> {
        path.iter().try_fold(self.root(), |span, &step| {
            let items = self.items(&span);
            Some(items[position(&items, step)?].value.clone())
        })
    }

    /// Empty for anything but an object or an array.
    fn items(&self, container: &Range<usize>) -> Vec<Item> {
        serde_json::Deserializer::from_str(&self.plain[container.clone()])
            .deserialize_any(Items(self))
            .unwrap_or_default()
    }

    /// Where a slice that was borrowed from the text lies in it.
    fn span(&self, slice: &str) -> Range<usize> {
        let start = slice.as_ptr().addr() - self.plain.as_ptr().addr();
        start..start + slice.len()
    }
}

fn position(items: &[Item], step: At) -> Option<usize> {
    match step {
        // Of a repeated key, JavaScript takes the last.
        At::Key(key) => items.iter().rposition(|i| i.key.as_deref() == Some(key)),
        At::Index(index) => items.get(index)?.key.is_none().then_some(index),
    }
}

fn nest(path: &[At], value: Value) -> Value {
    path.iter().rfold(value, |inner, step| match *step {
        At::Key(key) => json!({ key: inner }),
        At::Index(_) => json!([inner]),
    })
}

struct Items<'a>(&'a Json);

impl<'a> Visitor<'a> for Items<'a> {
    type Value = Vec<Item>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object or an array")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Vec<Item>, A::Error> {
        let mut items = Vec::new();
        while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()? {
            items.push(Item {
                key: Some(serde_json::from_str(key.get()).unwrap_or_default()),
                start: self.0.span(key.get()).start,
                value: self.0.span(value.get()),
            });
        }
        Ok(items)
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut seq: A) -> Result<Vec<Item>, A::Error> {
        let mut items = Vec::new();
        while let Some(element) = seq.next_element::<&RawValue>()? {
            let value = self.0.span(element.get());
            items.push(Item {
                key: None,
                start: value.start,
                value,
            });
        }
        Ok(items)
    }
}
