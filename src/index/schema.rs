//! The fields of a passage in tantivy. No text is stored: snippets come from the archive.

use tantivy::schema::{FAST, Field, IndexRecordOption, Schema, TextFieldIndexing, TextOptions};

use super::TextOrigin;
use super::numbers::SessionNumber;
use crate::model::TurnFlags;

pub const TOKENIZER: &str = "words";

pub const TEXT: Field = Field::from_field_id(0);
/// Terms by which passages are deleted or filtered.
pub const TAG: Field = Field::from_field_id(1);

/// The numeric columns, which follow those two fields in this order.
pub const COLUMNS: [&str; 7] = [
    "owner", "order", "length", "turn", "message", "time", "group",
];

pub fn column(position: usize) -> Field {
    Field::from_field_id(2 + position as u32)
}

pub fn schema() -> Schema {
    let indexed = |tokenizer, record| {
        let indexing = TextFieldIndexing::default().set_tokenizer(tokenizer);
        let indexing = indexing.set_index_option(record).set_fieldnorms(false);
        TextOptions::default().set_indexing_options(indexing)
    };
    let mut schema = Schema::builder();
    schema.add_text_field(
        "text",
        indexed(TOKENIZER, IndexRecordOption::WithFreqsAndPositions),
    );
    schema.add_text_field("tag", indexed("raw", IndexRecordOption::Basic));
    for name in COLUMNS {
        schema.add_u64_field(name, FAST);
    }
    schema.build()
}

pub fn session_tag(session: SessionNumber) -> String {
    format!("s{}", session.0)
}

pub fn error_tag(signature: u32) -> String {
    format!("e{signature}")
}

pub fn tail_tag(session: SessionNumber) -> String {
    format!("t{}", session.0)
}

/// A path matches by any of its endings: `cart.py`, `src/cart.py` and so on.
pub fn file_tags(path: &str) -> impl Iterator<Item = String> {
    let path = path.replace('\\', "/").to_lowercase();
    let names = path.rsplit('/').filter(|name| !matches!(*name, "" | "."));
    let endings = names.take(12).scan(String::new(), |ending, name| {
        *ending = format!("/{name}{ending}");
        Some(ending.clone())
    });
    endings.collect::<Vec<_>>().into_iter()
}

/// All that ranking needs for every posting, packed so that it costs one column read.
#[derive(Clone, Copy)]
pub struct PassageInfo(pub u64);

impl PassageInfo {
    pub fn new(session: SessionNumber, origin: TextOrigin, flags: TurnFlags, failed: bool) -> Self {
        let flags = u64::from(failed) << 6
            | u64::from(flags.is_inherited) << 5
            | u64::from(flags.is_undone) << 4;
        Self((session.0 as u64) << 7 | flags | origin as u64)
    }

    pub fn session(self) -> SessionNumber {
        SessionNumber((self.0 >> 7) as usize)
    }

    pub fn origin(self) -> TextOrigin {
        TextOrigin::ALL[(self.0 & 15).min(TextOrigin::ALL.len() as u64 - 1) as usize]
    }

    pub fn is_undone(self) -> bool {
        self.0 & 1 << 4 != 0
    }

    pub fn has_failed(self) -> bool {
        self.0 & 1 << 6 != 0
    }

    pub fn is_inherited(self) -> bool {
        self.0 & 1 << 5 != 0
    }
}
