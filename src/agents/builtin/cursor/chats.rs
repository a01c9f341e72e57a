//! Reads the chats of Cursor's command line: `chats/<workspace>/<chat>/store.db`. Each message is
//! a blob named by its digest, and a root blob in protobuf lists those digests in order.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;

use super::messages::{CursorMessage, CursorMessageReader};
use crate::agents::api::{
    Discovery, Event, Extent, Extract, Format, Framing, ListedSession, Reader, Source,
};
use crate::agents::kit::lenient_serde::LenientString;
use crate::agents::kit::metadata_file::read_json;
use crate::agents::kit::paths::folder_name;
use crate::agents::kit::sqlite::{RowExtractor, RowRecord};
use crate::agents::kit::time::LenientTime;
use crate::util::text::to_hex;

pub const DATABASE_FILE: &str = "store.db";

/// Selects the chat's name and start time. The one value in the table `meta` is JSON in
/// hexadecimal. It can hold an encryption key, so nothing else is taken from it.
const META_QUERY: &str = "
    SELECT json ->> '$.name' AS name, json ->> '$.createdAt' AS created
    FROM (SELECT CAST(unhex(value) AS TEXT) AS json FROM meta) WHERE ?1 IS NOT NULL";
/// Selects the blob that lists the chat's messages.
const ROOT_BLOB_QUERY: &str = "
    SELECT data FROM blobs
    WHERE id IN (SELECT CAST(unhex(value) AS TEXT) ->> '$.latestRootBlobId' FROM meta)";

// Protobuf's wire types, which are the low three bits of a field's tag.
const WIRE_TYPE_MASK: usize = 0b111;
const WIRE_VARINT: usize = 0;
const WIRE_FIXED_64: usize = 1;
const WIRE_LENGTH_DELIMITED: usize = 2;
const WIRE_FIXED_32: usize = 5;
/// The tag of the root blob's field 1, which is repeated for each message's digest.
const DIGEST_TAG: usize = 1 << 3 | WIRE_LENGTH_DELIMITED;
const MAX_VARINT_BYTES: usize = 10;

/// The layout of the command line's store, which has one database for each chat.
pub struct CursorCliFormat;

/// The `meta.json` beside a chat's database.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ChatMetadataFile {
    cwd: LenientString,
}

impl Format for CursorCliFormat {
    fn discover(&self, store: &Path, discovery: &mut Discovery) {
        discovery.for_each_entry(&store.join("chats"), |workspace, discovery| {
            discovery.for_each_entry(workspace, |chat, discovery| {
                discovery.add_database(chat.join(DATABASE_FILE));
            });
        });
    }

    fn list_sessions(&self, file: &Source) -> Result<Vec<ListedSession>> {
        Ok(vec![ListedSession {
            extent: Extent::Extracted,
            ..ListedSession::whole_file(&folder_name(&file.log, 1), file)
        }])
    }

    fn extract(&self, source: &Source) -> Result<Extract> {
        RowExtractor::extract(&source.log, |rows| {
            rows.add_rows("meta", META_QUERY, &source.id)?;
            for digest in message_digests(&rows.query_blob(ROOT_BLOB_QUERY)?) {
                let id = to_hex(digest);
                rows.add_rows("blobs", "SELECT * FROM blobs WHERE id = ?1", &id)?;
            }
            Ok(())
        })
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::JsonLines
    }

    fn new_reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(CursorCliReader::default()))
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        events.extend(source.modified().map(Event::Updated));
        let metadata: ChatMetadataFile = read_json(&source.log.with_file_name("meta.json"))?;
        events.extend(metadata.cwd.non_empty().map(Event::Directory));
        Ok(())
    }
}

/// Returns the digests that a root blob lists, up to the first damage in it.
fn message_digests(mut root_blob: &[u8]) -> Vec<&[u8]> {
    let mut digests = Vec::new();
    while let Some((tag, value)) = take_protobuf_field(&mut root_blob) {
        if tag == DIGEST_TAG {
            digests.push(value);
        }
    }
    digests
}

/// Removes the first field from `bytes`, and returns its tag and its value. A varint's value is
/// skipped and returned as empty.
fn take_protobuf_field<'a>(bytes: &mut &'a [u8]) -> Option<(usize, &'a [u8])> {
    let tag = take_varint(bytes)?;
    let length = match tag & WIRE_TYPE_MASK {
        WIRE_VARINT => take_varint(bytes).map(|_| 0)?,
        WIRE_FIXED_64 => 8,
        WIRE_LENGTH_DELIMITED => take_varint(bytes)?,
        WIRE_FIXED_32 => 4,
        _ => return None,
    };
    Some((tag, bytes.split_off(..length)?))
}

/// Removes a varint from the start of `bytes`. It has seven bits in each byte, the lowest first,
/// and only its last byte has the top bit clear.
fn take_varint(bytes: &mut &[u8]) -> Option<usize> {
    let last = bytes
        .iter()
        .take(MAX_VARINT_BYTES)
        .position(|byte| byte & 0x80 == 0)?;
    let digits = bytes.split_off(..=last)?.iter().rev();
    Some(digits.fold(0, |value, byte| value << 7 | usize::from(byte & 0x7f)))
}

/// A row of [`META_QUERY`], or a row of `blobs` with a message in `data`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct MetaOrBlobRow {
    name: LenientString,
    created: LenientTime,
    data: Option<CursorMessage>,
}

/// Turns the rows that were extracted from a chat's database into events.
#[derive(Default)]
struct CursorCliReader {
    messages: CursorMessageReader,
}

impl Reader for CursorCliReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let record: RowRecord = serde_json::from_str(record)?;
        let row: MetaOrBlobRow = record.columns()?;
        let title = row.name.non_empty().filter(|name| name != "New Agent");
        events.extend(title.map(Event::Title));
        events.extend(row.created.0.map(Event::Started));
        if let Some(message) = row.data {
            self.messages.read_message(message, events);
        } else if record.table == "blobs" {
            events.push(Event::unknown("blobs/empty"));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn digests_are_found_among_other_fields_and_before_damage(
            digests: Vec<[u8; 32]>,
            damage: Vec<u8>,
        ) {
            let other = [&[0x10, 0xac, 0x02, 0x1a, 0x80, 0x01][..], &[0x0a; 128]].concat();
            let fields = digests.iter().map(|digest| [&other[..], &[0x0a, 32], digest].concat());
            let message = Vec::from_iter(fields.flatten().chain(damage));
            prop_assert_eq!(&message_digests(&message)[..digests.len()], &digests[..]);
        }
    }
}
