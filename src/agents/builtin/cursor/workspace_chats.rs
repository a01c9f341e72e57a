//! Extracts the chats that Cursor kept in each workspace's own database until early 2025: the tabs
//! of the chat panel, and the first composers, which had their messages inline.

use std::path::Path;

use anyhow::Result;

use super::bubbles::{COMPOSER_TABLE, CursorEditorReader};
use crate::agents::api::{
    Discovery, Event, Extract, Format, Framing, ListedSession, Reader, Source,
};
use crate::agents::kit::sqlite::RowExtractor;
use crate::agents::kit::vscode;

/// Defines the table `chat`, with each tab's or composer's id, its other fields and its bubbles.
const CHATS: &str = "
    WITH chat AS (
        SELECT tab.value ->> '$.tabId' AS id, tab.value AS fields,
            tab.value -> '$.bubbles' AS bubbles
        FROM ItemTable item, json_each(CAST(item.value AS TEXT), '$.tabs') tab
        WHERE item.key = 'workbench.panel.aichat.view.aichat.chatdata'
        UNION ALL
        SELECT composer.value ->> '$.composerId', composer.value, composer.value -> '$.conversation'
        FROM ItemTable item, json_each(CAST(item.value AS TEXT), '$.allComposers') composer
        WHERE item.key = 'composer.composerData'
    )";

/// Lists the chats, except for unused tabs, which have one bubble without text.
const SESSIONS_QUERY: &str = "
    SELECT id, octet_length(fields), fields ->> '$.lastSendTime' FROM chat
    WHERE id IS NOT NULL AND (json_array_length(bubbles) > 1 OR bubbles ->> '$[0].text' <> '')";

const CHAT_QUERY: &str = "
    SELECT json_remove(fields, '$.bubbles', '$.conversation') AS value FROM chat WHERE id = ?1";

const BUBBLES_QUERY: &str =
    "SELECT bubble.value FROM chat, json_each(chat.bubbles) bubble WHERE chat.id = ?1";

/// The layout of `workspaceStorage/<workspace>/state.vscdb`.
pub struct CursorWorkspaceFormat;

impl Format for CursorWorkspaceFormat {
    fn discover(&self, store: &Path, discovery: &mut Discovery) {
        discovery.for_each_entry(&store.join("workspaceStorage"), |workspace, discovery| {
            discovery.add_database(workspace.join(vscode::STATE_DATABASE));
        });
    }

    fn list_sessions(&self, file: &Source) -> Result<Vec<ListedSession>> {
        vscode::list_sessions_in(&file.log, "ItemTable", &format!("{CHATS} {SESSIONS_QUERY}"))
    }

    fn extract(&self, source: &Source) -> Result<Extract> {
        RowExtractor::extract(&source.log, |rows| {
            rows.add_rows(COMPOSER_TABLE, &format!("{CHATS} {CHAT_QUERY}"), &source.id)?;
            rows.add_rows("bubbleId", &format!("{CHATS} {BUBBLES_QUERY}"), &source.id)
        })
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::JsonLines
    }

    fn new_reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(CursorEditorReader::default()))
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        events.extend(vscode::workspace_of_file(&source.log)?.map(Event::Directory));
        Ok(())
    }
}
