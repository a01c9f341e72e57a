//! Finds where the members of a JSON object, or the elements of an array, are in the text.

use std::fmt;
use std::ops::Range;

use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

/// The position of an item, which is a member of an object or an element of an array.
pub struct ItemSpan {
    /// The member's key, or `None` for an element of an array.
    pub key: Option<String>,
    /// Where the key starts, or the value if there is no key.
    pub start: usize,
    pub value: Range<usize>,
}

/// Lists the items of the value at `container` in a strict JSON document. A value that is neither
/// an object nor an array has none.
pub fn item_spans(document: &str, container: Range<usize>) -> Vec<ItemSpan> {
    serde_json::Deserializer::from_str(&document[container])
        .deserialize_any(ItemSpanVisitor { document })
        .unwrap_or_default()
}

/// Returns the range that `slice` takes in `document`, from which it must have been borrowed.
pub fn span_within(document: &str, slice: &str) -> Range<usize> {
    let start = slice.as_ptr().addr() - document.as_ptr().addr();
    start..start + slice.len()
}

/// Reads each item as a [`RawValue`], which borrows from the document and so tells its position.
struct ItemSpanVisitor<'a> {
    document: &'a str,
}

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
                start: span_within(self.document, key.get()).start,
                value: span_within(self.document, value.get()),
            });
        }
        Ok(items)
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut seq: A) -> Result<Vec<ItemSpan>, A::Error> {
        let mut items = Vec::new();
        while let Some(element) = seq.next_element::<&RawValue>()? {
            let value = span_within(self.document, element.get());
            items.push(ItemSpan {
                key: None,
                start: value.start,
                value,
            });
        }
        Ok(items)
    }
}
