//! Describes where an agent's records hold text that is logged while it streams, and finds the
//! fragments of that text in a record.

use std::ops::Range;

use memchr::memmem::Finder;

use super::json::string_ranges;

/// One kind of text, such as replies or tool arguments, that an agent spreads over several JSON
/// strings.
pub struct StreamedText {
    /// A record can have such text only if it has one of these strings, as a key or a value. An
    /// empty list stands for every record.
    pub record_types: &'static [&'static str],
    /// The last keys of the path to a fragment, joined by dots. Lists add nothing to a path, and
    /// `*` stands for any key.
    pub paths: &'static [&'static str],
    /// Each fragment repeats the text so far, instead of holding only what is new.
    pub is_cumulative: bool,
    /// The key, in an object around a fragment, whose value tells simultaneous texts apart.
    pub id_key: Option<&'static str>,
    /// A record with one of these strings ends the text before it. If the string has an id, it ends
    /// only the text with that id.
    pub ends_at: &'static [&'static str],
}

impl StreamedText {
    /// Describes a text whose fragments follow one another.
    pub const fn deltas(
        record_types: &'static [&'static str],
        paths: &'static [&'static str],
    ) -> Self {
        Self {
            record_types,
            paths,
            is_cumulative: false,
            id_key: None,
            ends_at: &[],
        }
    }

    /// Describes a text that is written again from its start each time it grows.
    pub const fn cumulative(
        record_types: &'static [&'static str],
        paths: &'static [&'static str],
    ) -> Self {
        Self {
            is_cumulative: true,
            ..Self::deltas(record_types, paths)
        }
    }

    pub const fn identified_by(mut self, key: &'static str) -> Self {
        self.id_key = Some(key);
        self
    }

    pub const fn ending_at(mut self, strings: &'static [&'static str]) -> Self {
        self.ends_at = strings;
        self
    }
}

/// What one record holds of one kind of streamed text. An id is empty if there is none.
#[derive(Default)]
pub struct RecordFragments<'r> {
    /// The ids of the texts that end before this record.
    pub ended_ids: Vec<&'r [u8]>,
    /// The id of each fragment's text, and the range inside the fragment's quotes.
    pub fragments: Vec<(&'r [u8], Range<usize>)>,
}

/// Finds the fragments of one kind of streamed text.
pub struct FragmentFinder {
    pub kind: &'static StreamedText,
    record_types: Vec<Finder<'static>>,
    endings: Vec<Finder<'static>>,
}

impl FragmentFinder {
    pub fn new(kind: &'static StreamedText) -> Self {
        let quoted = |string: &&str| Finder::new(&format!("\"{string}\"")).into_owned();
        Self {
            kind,
            record_types: kind.record_types.iter().map(quoted).collect(),
            endings: kind.ends_at.iter().map(quoted).collect(),
        }
    }

    /// Looks through one line of JSON, which may be damaged. Endings are looked for only if
    /// `has_open_text` is set.
    pub fn find<'r>(&self, record: &'r [u8], has_open_text: bool) -> RecordFragments<'r> {
        let has_any = |finders: &[Finder]| finders.iter().any(|f| f.find(record).is_some());
        let has_type = self.record_types.is_empty() || has_any(&self.record_types);
        let mut found = RecordFragments::default();
        if !(has_type || (has_open_text && has_any(&self.endings))) {
            return found;
        }
        let outline = RecordOutline::new(record, self.kind.id_key);
        for string in &outline.strings {
            let is_at = |path: &&str| outline.is_at_path(string, path);
            let is_ending = |ending: &&str| ending.as_bytes() == &record[string.range.clone()];
            if has_type && self.kind.paths.iter().any(is_at) {
                let fragment = (outline.id_of(string), string.range.clone());
                found.fragments.push(fragment);
            } else if self.kind.ends_at.iter().any(is_ending) {
                found.ended_ids.push(outline.id_of(string));
            }
        }
        found
    }
}

/// The objects and strings of a record. Unlike a parsed value, it says where each string is.
struct RecordOutline<'r> {
    /// The first object stands for the record's surroundings, and is its own parent.
    objects: Vec<OutlinedObject<'r>>,
    strings: Vec<OutlinedString<'r>>,
}

#[derive(Default)]
struct OutlinedObject<'r> {
    parent: usize,
    /// The key under which the parent holds this object.
    key: &'r [u8],
    /// The value of the id key in this object, or else in the nearest one around it.
    id: &'r [u8],
}

struct OutlinedString<'r> {
    object: usize,
    /// The key under which the object holds this string, or `None` if the string is itself a key.
    key: Option<&'r [u8]>,
    range: Range<usize>,
}

impl<'r> RecordOutline<'r> {
    fn new(record: &'r [u8], id_key: Option<&str>) -> Self {
        let mut objects = vec![OutlinedObject::default()];
        let mut strings = Vec::new();
        let (mut object, mut key, mut gap_start) = (0, &b""[..], 0);
        for range in string_ranges(record, 0) {
            for byte in &record[gap_start..range.start] {
                if *byte == b'{' {
                    let (parent, id) = (object, &b""[..]);
                    object = objects.len();
                    objects.push(OutlinedObject { parent, key, id });
                } else if *byte == b'}' {
                    (object, key) = (objects[object].parent, objects[object].key);
                }
            }
            gap_start = record.len().min(range.end + 1);
            let value = record[gap_start..].trim_ascii_start().strip_prefix(b":");
            if let Some(value) = value {
                key = &record[range.clone()];
                if id_key.is_some_and(|id_key| id_key.as_bytes() == key) {
                    let id = value.split(|byte| b",}".contains(byte)).next();
                    objects[object].id = id.unwrap_or_default().trim_ascii();
                }
            }
            let key = value.is_none().then_some(key);
            strings.push(OutlinedString { object, key, range });
        }
        for index in 1..objects.len() {
            if objects[index].id.is_empty() {
                objects[index].id = objects[objects[index].parent].id;
            }
        }
        Self { objects, strings }
    }

    fn id_of(&self, string: &OutlinedString) -> &'r [u8] {
        self.objects[string.object].id
    }

    /// Returns whether the string is a value whose keys end with those of `path`.
    fn is_at_path(&self, string: &OutlinedString, path: &str) -> bool {
        let Some(mut key) = string.key else {
            return false;
        };
        let mut object = &self.objects[string.object];
        path.rsplit('.').all(|wanted| {
            let is_wanted = wanted == "*" || wanted.as_bytes() == key;
            (key, object) = (object.key, &self.objects[object.parent]);
            is_wanted
        })
    }
}
