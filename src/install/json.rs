//! Edits JSON text in place, in the layout that it already has.
//!
//! Values off the edited path are checked but never decoded. Agents written in JavaScript
//! store things that would not survive it, such as half of a surrogate pair.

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
    pub fn parse(text: &str) -> Result<Self> {
        let text = if text.trim().is_empty() { "{}\n" } else { text };
        serde_json::from_str::<&RawValue>(text)
            .map_err(|error| anyhow!("it is not valid JSON: {error}"))?;
        Ok(Self {
            text: text.to_owned(),
        })
    }

    pub fn into_text(self) -> String {
        self.text
    }

    pub fn get<T: DeserializeOwned>(&self, path: &[At]) -> Option<T> {
        serde_json::from_str(&self.text[self.find(path)?]).ok()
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
        let gone = match (found.checked_sub(1), items.get(found + 1)) {
            (Some(previous), _) => items[previous].value.end..items[found].value.end,
            (None, Some(next)) => items[found].start..next.start,
            (None, None) if parent.is_empty() => span.start + 1..span.end - 1,
            (None, None) => return self.remove(parent),
        };
        self.text.replace_range(gone, "");
    }

    fn append(&mut self, container: Range<usize>, step: At, value: &Value) -> Result<()> {
        let Some(last) = self.items(&container).pop() else {
            return self.replace(container, &nest(&[step], value.clone()));
        };
        let before = &self.text[..last.start];
        let gap = &before[before.trim_end().len()..];
        let (colon, value) = if gap.contains('\n') {
            (": ", self.pretty(value, last.start)?)
        } else {
            (":", value.to_string())
        };
        let item = match step {
            At::Key(key) => format!(",{gap}{}{colon}{value}", json!(key)),
            At::Index(_) => format!(",{gap}{value}"),
        };
        self.text.insert_str(last.value.end, &item);
        Ok(())
    }

    fn replace(&mut self, span: Range<usize>, value: &Value) -> Result<()> {
        let root = self.root();
        let value = if span == root || self.text[root].contains('\n') {
            self.pretty(value, span.start)?
        } else {
            value.to_string()
        };
        self.text.replace_range(span, &value);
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
        self.span(self.text.trim())
    }

    fn find(&self, path: &[At]) -> Option<Range<usize>> {
        path.iter().try_fold(self.root(), |span, &step| {
            let items = self.items(&span);
            Some(items[position(&items, step)?].value.clone())
        })
    }

    /// Empty for anything but an object or an array.
    fn items(&self, container: &Range<usize>) -> Vec<Item> {
        serde_json::Deserializer::from_str(&self.text[container.clone()])
            .deserialize_any(Items(self))
            .unwrap_or_default()
    }

    /// Where a slice that was borrowed from the text lies in it.
    fn span(&self, slice: &str) -> Range<usize> {
        let start = slice.as_ptr().addr() - self.text.as_ptr().addr();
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

#[cfg(test)]
mod tests {
    use super::At::{Index, Key};
    use super::*;

    fn set(text: &str, path: &[At]) -> Result<String> {
        let mut json = Json::parse(text)?;
        json.set(path, json!({"x": 1}))?;
        Ok(json.into_text())
    }

    #[test]
    fn a_new_entry_follows_the_layout_and_leaves_no_trace() {
        let path = [Key("a"), Key("new")];
        for (before, after) in [
            (r#"{"a":{"b":1e3}}"#, r#"{"a":{"b":1e3,"new":{"x":1}}}"#),
            (
                r#"{ "cut": "\ud83d" }"#,
                r#"{ "cut": "\ud83d", "a":{"new":{"x":1}} }"#,
            ),
            (
                "{\r\n\t\"a\": {\r\n\t\t\"b\": []\r\n\t}\r\n}",
                "{\r\n\t\"a\": {\r\n\t\t\"b\": [],\r\n\t\t\"new\": {\r\n\t\t\t\"x\": 1\r\n\t\t}\r\n\t}\r\n}",
            ),
            (
                r#"{"a":{"b":1},"a":{"c":2}}"#,
                r#"{"a":{"b":1},"a":{"c":2,"new":{"x":1}}}"#,
            ),
        ] {
            assert_eq!(set(before, &path).unwrap(), after);
            let mut json = Json::parse(after).unwrap();
            json.remove(&path);
            assert_eq!(json.into_text(), before);
        }
    }

    #[test]
    fn null_gives_way_and_other_values_do_not() {
        let path = [Key("a"), Index(0)];
        assert_eq!(set(r#"{"a":null}"#, &path).unwrap(), r#"{"a":[{"x":1}]}"#);
        let error = set("{\n\"a\": 3}", &path).unwrap_err();
        assert_eq!(error.to_string(), "the value on line 2 should be an array");
    }

    #[test]
    fn the_first_of_several_items_takes_its_comma_along() {
        let mut json = Json::parse("[\n  1,\n  2\n]").unwrap();
        json.remove(&[Index(0)]);
        assert_eq!(json.into_text(), "[\n  2\n]");
    }
}
