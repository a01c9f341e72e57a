//! The tantivy fields of a passage. No text is stored, because snippets come from the archive.

use tantivy::schema::{FAST, Field, IndexRecordOption, Schema, TextFieldIndexing, TextOptions};

use super::numbers::SessionNumber;
use super::origin::TextOrigin;
use crate::model::TurnFlags;

/// The name under which `WordTokenizer` is registered with tantivy.
pub const TOKENIZER_NAME: &str = "words";

/// The passage's words, with their positions.
pub const TEXT_FIELD: Field = Field::from_field_id(0);
/// Exact labels by which passages are found or deleted. The `*_tag` functions build them.
pub const TAG_FIELD: Field = Field::from_field_id(1);
const FIRST_COLUMN_FIELD_ID: u32 = 2;

/// A file has at most this many tags, so a longer path matches by its last components only.
const MAX_FILE_TAGS: usize = 12;

/// A number that is stored for every passage, as a tantivy fast field.
#[derive(Clone, Copy)]
pub enum Column {
    /// The packed [`PassageInfo`].
    Info,
    /// The passage's position among its session's conversation text, or among its tool activity.
    Order,
    /// The length of the passage's text.
    Bytes,
    /// The turn's position in the session.
    Turn,
    /// The message's position in the turn.
    Message,
    /// The message's time, in Unix seconds.
    Time,
    /// The hash of a tool call's command or file.
    CallGroup,
}

impl Column {
    /// The names of the fields, in the order of the variants.
    pub const NAMES: [&str; 7] = [
        "owner", "order", "length", "turn", "message", "time", "group",
    ];

    pub fn field(self) -> Field {
        Field::from_field_id(FIRST_COLUMN_FIELD_ID + self as u32)
    }
}

/// Builds the schema. The order in which fields are added gives them the ids declared above.
pub fn build_schema() -> Schema {
    let indexed = |tokenizer, record| {
        let indexing = TextFieldIndexing::default().set_tokenizer(tokenizer);
        let indexing = indexing.set_index_option(record).set_fieldnorms(false);
        TextOptions::default().set_indexing_options(indexing)
    };
    let mut schema = Schema::builder();
    schema.add_text_field(
        "text",
        indexed(TOKENIZER_NAME, IndexRecordOption::WithFreqsAndPositions),
    );
    schema.add_text_field("tag", indexed("raw", IndexRecordOption::Basic));
    for name in Column::NAMES {
        schema.add_u64_field(name, FAST);
    }
    schema.build()
}

/// Returns the tag on every passage of a session.
pub fn session_tag(session: SessionNumber) -> String {
    format!("s{}", session.0)
}

/// Returns the tag on every tool output that reports the error with this signature.
pub fn error_tag(signature: u32) -> String {
    format!("e{signature}")
}

/// Returns the tag on a session's title and last part, which are replaced when the session grows.
pub fn tail_tag(session: SessionNumber) -> String {
    format!("t{}", session.0)
}

/// Returns a tag for each suffix of a path, shortest first: `/cart.py`, `/src/cart.py` and so on.
pub fn file_tags(path: &str) -> impl Iterator<Item = String> {
    let path = path.replace('\\', "/").to_lowercase();
    let names = path.rsplit('/').filter(|name| !matches!(*name, "" | "."));
    let suffixes = names
        .take(MAX_FILE_TAGS)
        .scan(String::new(), |suffix, name| {
            *suffix = format!("/{name}{suffix}");
            Some(suffix.clone())
        });
    suffixes.collect::<Vec<_>>().into_iter()
}

/// A passage's session, origin and flags. Ranking needs them for every posting, so they are
/// packed into one number that costs one column read. The session's number gets 25 bits, which
/// is enough for 33 million sessions.
#[derive(Clone, Copy, Default)]
pub struct PassageInfo(pub(super) u32);

impl PassageInfo {
    const ORIGIN_MASK: u32 = 0b1111;
    const UNDONE_BIT: u32 = 4;
    const INHERITED_BIT: u32 = 5;
    const FAILED_BIT: u32 = 6;
    const SESSION_SHIFT: u32 = 7;

    pub fn new(
        session: SessionNumber,
        origin: TextOrigin,
        flags: TurnFlags,
        has_failed: bool,
    ) -> Self {
        let flags = u32::from(has_failed) << Self::FAILED_BIT
            | u32::from(flags.is_inherited) << Self::INHERITED_BIT
            | u32::from(flags.is_undone) << Self::UNDONE_BIT;
        Self((session.0 as u32) << Self::SESSION_SHIFT | flags | origin as u32)
    }

    pub fn session(self) -> SessionNumber {
        SessionNumber((self.0 >> Self::SESSION_SHIFT) as usize)
    }

    pub fn origin(self) -> TextOrigin {
        // A damaged index can hold a value that is out of range.
        let last = TextOrigin::ALL.len() as u32 - 1;
        TextOrigin::ALL[(self.0 & Self::ORIGIN_MASK).min(last) as usize]
    }

    /// Returns whether the passage's turn was retracted by an undo or a rewind.
    pub fn is_undone(self) -> bool {
        self.has_bit(Self::UNDONE_BIT)
    }

    /// Returns whether the passage is a failed tool call, or the output of one.
    pub fn has_failed(self) -> bool {
        self.has_bit(Self::FAILED_BIT)
    }

    /// Returns whether a fork copied the passage from its parent.
    pub fn is_inherited(self) -> bool {
        self.has_bit(Self::INHERITED_BIT)
    }

    fn has_bit(self, bit: u32) -> bool {
        self.0 & (1 << bit) != 0
    }
}
