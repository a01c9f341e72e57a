//! The editor's chats: keys of `cursorDiskKV` in `globalStorage/state.vscdb`. A chat is a
//! "composer", and each of its messages a "bubble".

use std::path::Path;

use anyhow::Result;

use super::{bubbles, folders};
use crate::agents::kit::sqlite::{self, RowExtractor};
use crate::agents::{Discovery, Event, Extract, Format, Framing, ListedSession, Reader, Source};

/// The file can be many gigabytes, so this stays in the index of keys. A key that is written again
/// gets a new row id. Drafts, which have no bubble, are left out.
const COMPOSERS: &str = "
    WITH composer AS MATERIALIZED (
        SELECT rowid AS row, substr(key, 14) AS id, octet_length(value) AS size, (
            SELECT count(*) || ' ' || total(bubble.rowid) FROM cursorDiskKV bubble
            WHERE bubble.key > 'bubbleId:' || substr(c.key, 14) || ':'
            AND bubble.key < 'bubbleId:' || substr(c.key, 14) || ';'
        ) AS bubbles
        FROM cursorDiskKV c WHERE key > 'composerData:' AND key < 'composerData;'
    )
    SELECT id, size + 4000 * CAST(bubbles AS INTEGER), row, bubbles FROM composer
    WHERE CAST(bubbles AS INTEGER) > 0
    OR (SELECT instr(CAST(value AS TEXT), '\"bubbleId\"') FROM cursorDiskKV WHERE rowid = row)";

/// Without its messages, and without the keys that it encrypts with.
const COMPOSER: &str = "
    SELECT json_remove(
        CAST(value AS TEXT), '$.conversation', '$.conversationMap',
        '$.blobEncryptionKey', '$.speculativeSummarizationEncryptionKey'
    ) AS value FROM cursorDiskKV WHERE key = 'composerData:' || ?1";

/// Bubbles were first in a list in the composer, then in a map there, and now have rows.
const BUBBLES: &str = "
    WITH composer AS MATERIALIZED (
        SELECT CAST(value AS TEXT) AS data FROM cursorDiskKV WHERE key = 'composerData:' || ?1
    )
    SELECT coalesce(
        (SELECT value FROM cursorDiskKV
         WHERE key = 'bubbleId:' || ?1 || ':' || (header.value ->> '$.bubbleId')),
        data -> ('$.conversationMap.\"' || (header.value ->> '$.bubbleId') || '\"')
    ) AS value FROM composer, json_each(data, '$.fullConversationHeadersOnly') header
    UNION ALL
    SELECT bubble.value FROM composer, json_each(data, '$.conversation') bubble
    WHERE NOT coalesce(json_array_length(data, '$.fullConversationHeadersOnly'), 0)";

pub struct Editor;

impl Format for Editor {
    fn discover(&self, store: &Path, found: &mut Discovery) {
        found.add_database(store.join("globalStorage/state.vscdb"));
    }

    fn list_sessions(&self, file: &Source) -> Result<Vec<ListedSession>> {
        sqlite::list_sessions(&file.log, COMPOSERS)
    }

    fn extract(&self, source: &Source) -> Result<Extract> {
        RowExtractor::extract(&source.log, |rows| {
            rows.add_rows("composerData", COMPOSER, &source.id)?;
            rows.add_rows("bubbleId", BUBBLES, &source.id)
        })
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::JsonLines
    }

    fn new_reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(bubbles::Bubbles::default()))
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        events.extend(folders::of(source).map(Event::Directory));
        Ok(())
    }
}
