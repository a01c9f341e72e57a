//! Extracts the chats of Cursor's editor from the key-value table `cursorDiskKV` in
//! `globalStorage/state.vscdb`. Cursor calls a chat a "composer", and a message a "bubble".

use std::path::Path;

use anyhow::Result;

use super::{bubbles, folders};
use crate::agents::api::{
    Discovery, Event, Extract, Format, Framing, ListedSession, Reader, Source,
};
use crate::agents::kit::sqlite::RowExtractor;
use crate::agents::kit::vscode;

pub const DATABASE_FILE: &str = "globalStorage/state.vscdb";

/// Lists the chats, except for drafts, which have no bubble. A chat's size is estimated at 4000
/// bytes for each bubble.
///
/// The file can be many gigabytes, so the query relies on the index of keys. A key that is written
/// again gets a new row id, which is how a change is noticed.
const SESSIONS_QUERY: &str = "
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
    OR (SELECT instr(CAST(value AS TEXT), '\"bubbleId\"') OR CASE
        WHEN json_valid(CAST(value AS TEXT))
        THEN json_array_length(CAST(value AS TEXT), '$.conversation') END
        FROM cursorDiskKV WHERE rowid = row)";

/// Selects one chat, without its messages and without its encryption keys.
const COMPOSER_QUERY: &str = "
    SELECT json_remove(
        CAST(value AS TEXT), '$.conversation', '$.conversationMap',
        '$.blobEncryptionKey', '$.speculativeSummarizationEncryptionKey'
    ) AS value FROM cursorDiskKV WHERE key = 'composerData:' || ?1";

/// Selects a chat's bubbles in order. Early releases kept them in a list in the composer, later
/// ones in a map there, and current ones give each bubble a row. If the composer has no list at
/// all, its rows are taken in the order in which they were created.
const BUBBLES_QUERY: &str = "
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
    WHERE NOT coalesce(json_array_length(data, '$.fullConversationHeadersOnly'), 0)
    UNION ALL
    SELECT * FROM (
        SELECT value FROM cursorDiskKV
        WHERE key > 'bubbleId:' || ?1 || ':' AND key < 'bubbleId:' || ?1 || ';'
        AND (SELECT json_type(data, '$.fullConversationHeadersOnly') IS NULL
            AND NOT coalesce(json_array_length(data, '$.conversation'), 0) FROM composer)
        ORDER BY CASE WHEN json_valid(CAST(value AS TEXT))
            THEN CAST(value AS TEXT) ->> '$.createdAt' END, cursorDiskKV.rowid
    )";

/// The layout of the editor's store, which has one database for all chats.
pub struct CursorEditorFormat;

impl Format for CursorEditorFormat {
    fn discover(&self, store: &Path, discovery: &mut Discovery) {
        discovery.add_database(store.join(DATABASE_FILE));
    }

    fn list_sessions(&self, file: &Source) -> Result<Vec<ListedSession>> {
        vscode::list_sessions_in(&file.log, "cursorDiskKV", SESSIONS_QUERY)
    }

    fn extract(&self, source: &Source) -> Result<Extract> {
        RowExtractor::extract(&source.log, |rows| {
            rows.add_rows(bubbles::COMPOSER_TABLE, COMPOSER_QUERY, &source.id)?;
            rows.add_rows("bubbleId", BUBBLES_QUERY, &source.id)
        })
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::JsonLines
    }

    fn new_reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(bubbles::CursorEditorReader::default()))
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        events.extend(folders::find_chat_folder(source).map(Event::Directory));
        Ok(())
    }
}
