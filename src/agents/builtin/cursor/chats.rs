//! The command line's chats: `chats/<workspace>/<chat>/store.db`, in which a root blob lists the
//! digests of the messages.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;

use super::transcripts::{Messages, Said};
use crate::agents::kit::lenient_serde::{LenientString, folder_name, read_json};
use crate::agents::kit::sqlite::{RowExtractor, RowRecord};
use crate::agents::kit::time::LenientTime;
use crate::agents::{
    Discovery, Event, Extent, Extract, Format, Framing, ListedSession, Reader, Source,
};

pub const FILE: &str = "store.db";

/// The one value of `meta` is JSON in hexadecimal. It can hold a key, so only these are taken.
const META: &str = "
    SELECT json ->> '$.name' AS name, json ->> '$.createdAt' AS created
    FROM (SELECT CAST(unhex(value) AS TEXT) AS json FROM meta) WHERE ?1 IS NOT NULL";
const ROOT: &str = "
    SELECT data FROM blobs
    WHERE id IN (SELECT CAST(unhex(value) AS TEXT) ->> '$.latestRootBlobId' FROM meta)";

pub struct Chats;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Beside {
    cwd: LenientString,
}

impl Format for Chats {
    fn discover(&self, store: &Path, found: &mut Discovery) {
        found.for_each_entry(&store.join("chats"), |workspace, found| {
            found.for_each_entry(workspace, |chat, found| found.add_database(chat.join(FILE)));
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
            rows.add_rows("meta", META, &source.id)?;
            for digest in listed(&rows.query_blob(ROOT)?) {
                let id: String = digest.iter().map(|byte| format!("{byte:02x}")).collect();
                rows.add_rows("blobs", "SELECT * FROM blobs WHERE id = ?1", &id)?;
            }
            Ok(())
        })
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::JsonLines
    }

    fn new_reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(Blobs(Messages::default())))
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        events.extend(source.modified().map(Event::Updated));
        let beside: Beside = read_json(&source.log.with_file_name("meta.json"))?;
        events.extend(beside.cwd.non_empty().map(Event::Directory));
        Ok(())
    }
}

/// The values of field 1 in a protobuf message, as far as it is sound.
fn listed(mut message: &[u8]) -> Vec<&[u8]> {
    fn varint(bytes: &mut &[u8]) -> Option<usize> {
        let last = bytes.iter().take(10).position(|byte| byte & 0x80 == 0)?;
        let digits = bytes.split_off(..=last)?.iter().rev();
        Some(digits.fold(0, |value, byte| value << 7 | usize::from(byte & 0x7f)))
    }
    let fields = std::iter::from_fn(|| {
        let tag = varint(&mut message)?;
        let length = match tag & 7 {
            0 => varint(&mut message).map(|_| 0)?,
            1 => 8,
            2 => varint(&mut message)?,
            5 => 4,
            _ => return None,
        };
        Some((tag, message.split_off(..length)?))
    });
    let first = fields.filter(|&(tag, _)| tag == 1 << 3 | 2);
    first.map(|(_, value)| value).collect()
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Columns {
    name: LenientString,
    created: LenientTime,
    data: Option<Said>,
}

struct Blobs(Messages);

impl Reader for Blobs {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let columns: Columns = serde_json::from_str::<RowRecord>(record)?.columns()?;
        let title = columns.name.non_empty().filter(|name| name != "New Agent");
        events.extend(title.map(Event::Title));
        events.extend(columns.created.0.map(Event::Started));
        if let Some(said) = columns.data {
            self.0.message(said, events);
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
            prop_assert_eq!(&listed(&message)[..digests.len()], &digests[..]);
        }
    }
}
