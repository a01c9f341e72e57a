//! Splits a JSON document into the items of one of its lists, as byte ranges, so that the original
//! bytes can still be archived.

use std::collections::HashMap;
use std::ops::Range;

use serde_json::value::RawValue;

/// A larger document is not read, because a document is held in memory whole.
pub const MAX_DOCUMENT_BYTES: usize = 256 << 20;

/// A JSON document, separated into its list of records and everything else.
pub struct SplitDocument {
    /// The document with its list emptied.
    pub header: String,
    /// The byte range of each list item in the original text.
    pub items: Vec<Range<usize>>,
}

impl SplitDocument {
    /// Splits `text` at the list that the keys in `path` lead to. If there is no such list, the
    /// whole document is the header.
    pub fn parse(text: &str, path: &[&str]) -> serde_json::Result<Self> {
        let range_in_text = |value: &RawValue| {
            let start = value.get().as_ptr().addr() - text.as_ptr().addr();
            start..start + value.get().len()
        };
        let whole: &RawValue = serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
        let list = path.iter().try_fold(whole, |object, key| {
            let fields: HashMap<String, &RawValue> = serde_json::from_str(object.get()).ok()?;
            fields.get(*key).copied()
        });
        let Some(list) = list.filter(|list| list.get().starts_with('[')) else {
            let (header, items) = (whole.get().to_owned(), Vec::new());
            return Ok(Self { header, items });
        };
        let items: Vec<&RawValue> = serde_json::from_str(list.get())?;
        let (whole, list) = (range_in_text(whole), range_in_text(list));
        let (before, after) = (&text[whole.start..list.start], &text[list.end..whole.end]);
        Ok(Self {
            header: format!("{before}[]{after}"),
            items: items.into_iter().map(range_in_text).collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_list_is_found_in_a_document_as_editors_save_it() {
        let text =
            "\u{feff}{\"a\": {\r\n \"list\": [ {\"x\": \"]\\ud83d\"},\r\n 2 ]}, \"z\": 1}\r\n";
        let document = SplitDocument::parse(text, &["a", "list"]).unwrap();
        assert_eq!(document.header, "{\"a\": {\r\n \"list\": []}, \"z\": 1}");
        let items = document.items.into_iter().map(|item| &text[item]);
        assert_eq!(Vec::from_iter(items), ["{\"x\": \"]\\ud83d\"}", "2"]);
        assert!(SplitDocument::parse(text, &["z"]).unwrap().items.is_empty());
        assert!(SplitDocument::parse(&text[..20], &[]).is_err());
    }
}
